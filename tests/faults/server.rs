//! A server that stalls, restarts, forgets its scripts or runs out of memory.

use std::time::Instant;

use redisson_lock::{Client, Error, Guard};
use testkit::{Deployment, Options, Topology, eventually_async};

use crate::rig::{
    Kind, assert_cleared, assert_fails, await_renewal, config, connect, connect_leasing,
    connect_with, every_kind, keys_of, ms, secs, soon,
};

async fn hold_every_kind(client: &Client) -> Vec<Guard> {
    every_kind(async |kind| kind.lock(client, &kind.name("job")).lock().await.unwrap()).await
}

async fn assert_renewed_and_released(client: &Client, guards: Vec<Guard>) {
    every_kind(async |kind| await_renewal(&kind.lock(client, &kind.name("job"))).await).await;
    for guard in guards {
        guard.unlock().await.unwrap();
    }
}

async fn assert_lost(guards: Vec<Guard>) {
    for guard in guards {
        // Well within the lease, which would end the hold anyway.
        let told =
            tokio::time::timeout(secs(8), guard.lost()).await.expect("the next renewal notices");
        assert!(matches!(told, Error::Lost { .. }), "{told}");
        assert_fails!(guard.unlock().await, Error::Lost { .. });
    }
}

#[tokio::test]
async fn a_stalled_server_does_not_stretch_a_deadline_and_its_late_grant_is_undone() {
    let redis = Deployment::single();
    let server = redis.master_of("");
    // A client each, so that every request is on its way when the server stalls.
    let patient = async || connect_with(config(&redis.url()).with_response_timeout(secs(30))).await;
    let clients = every_kind(async |_| patient().await).await;
    let (seats, slots) = (
        patient().await.get_semaphore("seats"),
        patient().await.get_permit_expirable_semaphore("slots"),
    );
    seats.try_set_permits(3).await.unwrap();
    slots.try_set_permits(3).await.unwrap();

    server.cmd(&["CLIENT", "PAUSE", "60000", "WRITE"]);
    let (start, wait) = (Instant::now(), ms(500));
    let locks = every_kind(async |kind| {
        let lock = kind.lock(&clients[kind as usize], &kind.name("job"));
        assert_fails!(lock.try_lock_for(wait).await, Error::Unreachable { .. });
    });
    let (_, seat, slot) =
        tokio::join!(locks, seats.try_acquire_for(2, wait), slots.try_acquire_for(2, wait));
    assert_fails!(seat, Error::Unreachable { .. }, "seats");
    assert_fails!(slot, Error::Unreachable { .. }, "slots");
    assert!(start.elapsed() < secs(3), "{:?}", start.elapsed());
    let stalled = || server.info("blocked_clients").unwrap().parse::<usize>().unwrap();
    eventually_async("every request has reached the server", async || {
        stalled() >= clients.len() + 2
    })
    .await;
    server.cmd(&["CLIENT", "UNPAUSE"]);
    eventually_async("they have all run", async || stalled() == 0).await;
    assert_cleared(&redis, "job").await;
    eventually_async("the permits are back", async || {
        seats.available_permits().await.unwrap() == 3
            && slots.available_permits().await.unwrap() == 3
    })
    .await;
}

#[tokio::test]
async fn a_grant_that_arrives_after_its_lease_is_not_handed_out() {
    let redis = Deployment::single();
    let client = connect(&redis.url()).await;
    redis.cmd("", &["CLIENT", "PAUSE", "2000", "WRITE"]);
    every_kind(async |kind| {
        match kind.lock(&client, &kind.name("job")).with_lease(ms(1500)).lock().await {
            Ok(guard) => assert!(guard.is_valid(), "{kind:?}"),
            Err(error) => {
                assert!(matches!(error, Error::Lost { .. } | Error::Unreachable { .. }), "{error}")
            }
        }
    })
    .await;
    client.shutdown().await;
}

#[tokio::test]
async fn a_restart_that_forgets_the_locks_tells_holders_and_serves_waiters() {
    let redis = Deployment::single();
    let (client, rival) =
        (connect_leasing(&redis.url(), secs(12)).await, connect(&redis.url()).await);
    let guards = hold_every_kind(&client).await;
    let waiters = every_kind(async |kind| {
        soon("a waiter is served", kind.rival(&rival, &kind.name("job")).lock()).await.unwrap()
    });
    let restarting = async {
        let queue = format!("redisson_lock_queue:{{{}}}", Kind::Fair.name("job"));
        eventually_async("the waiters wait", async || redis.keys().contains(&queue)).await;
        redis.master_of("").restart();
        assert_lost(guards).await;
    };
    let (successors, ()) = tokio::join!(waiters, restarting);
    for successor in successors {
        successor.unlock().await.unwrap();
    }
    assert_cleared(&redis, "job").await;
}

#[tokio::test]
async fn a_restart_that_keeps_the_locks_loses_nothing() {
    let redis = Deployment::start(Topology::Single, &Options::new().config("appendonly yes"));
    let client = connect_leasing(&redis.url(), secs(9)).await;
    let guards = hold_every_kind(&client).await;
    redis.master_of("").restart();
    assert_renewed_and_released(&client, guards).await;
    assert_eq!(keys_of(&redis, "job"), [""; 0]);
}

#[tokio::test]
async fn every_step_survives_a_script_flush() {
    let redis = Deployment::single();
    let client = connect_leasing(&redis.url(), secs(4)).await;
    let flush = || redis.cmd("", &["SCRIPT", "FLUSH"]);
    flush();
    let guards = hold_every_kind(&client).await;
    flush();
    // Only the renewals can load the script again here.
    tokio::time::sleep(ms(4200)).await;
    for guard in guards {
        flush();
        guard.unlock().await.unwrap();
    }
    let latch = client.get_count_down_latch("start");
    latch.try_set_count(2).await.unwrap();
    flush();
    latch.count_down().await.unwrap();
    assert_eq!(latch.count().await.unwrap(), 1);
}

#[tokio::test]
async fn a_full_server_refuses_new_holds_but_renews_and_releases_old_ones() {
    let redis = Deployment::single();
    let client = connect_leasing(&redis.url(), secs(4)).await;

    let mut holds = Vec::new();
    for lock in Kind::ALL.map(|kind| kind.lock(&client, &kind.name("old"))) {
        holds.push((lock.lock().await.unwrap(), lock));
    }
    let seats = client.get_semaphore("seats");
    seats.try_set_permits(3).await.unwrap();
    let seat = seats.acquire(1).await.unwrap();

    redis.cmd("", &["CONFIG", "SET", "maxmemory", "1"]);
    for kind in Kind::ALL {
        assert_fails!(
            kind.lock(&client, &kind.name("new")).lock().await,
            Error::Refused { .. },
            "OOM"
        );
    }
    assert_fails!(seats.acquire(1).await, Error::Refused { .. }, "OOM");
    assert_eq!(keys_of(&redis, "new"), [""; 0]);
    futures_util::future::join_all(holds.into_iter().map(async |(guard, lock)| {
        await_renewal(&lock).await;
        guard.unlock().await.unwrap();
    }))
    .await;
    assert_eq!(keys_of(&redis, "old"), [""; 0]);

    redis.cmd("", &["CONFIG", "SET", "maxmemory", "0"]);
    seat.release().await.unwrap();
    assert_eq!(seats.available_permits().await.unwrap(), 3);
}

#[tokio::test]
async fn an_evicted_lock_is_noticed_and_not_revived() {
    let redis =
        Deployment::start(Topology::Single, &Options::new().config("maxmemory-policy allkeys-lru"));
    let client = connect_leasing(&redis.url(), secs(12)).await;
    let guards = hold_every_kind(&client).await;
    redis.cmd("", &["CONFIG", "SET", "maxmemory", "1"]);
    eventually_async("everything is evicted", async || redis.keys().is_empty()).await;
    redis.cmd("", &["CONFIG", "SET", "maxmemory", "0"]);
    assert_lost(guards).await;
    assert_eq!(keys_of(&redis, "job"), [""; 0]);
}
