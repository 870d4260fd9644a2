//! A server that stalls, restarts, forgets its scripts or runs out of memory.

use std::time::Instant;

use futures_util::future::join_all;
use redisson_lock::{Client, Error, ExpirablePermit, Guard, Hold};
use testkit::{Options, Topology, eventually_async};

use crate::rig::{
    Kind, assert_cleared, assert_fails, await_permit_renewal, await_renewal, config, connect,
    connect_leasing, connect_with, every_kind, keys_of, ms, secs, sole_permit, soon,
};
use crate::stage::{deploy, link_to, single};

/// A hold of every kind of lock, and the only permit of the expirable semaphore `slots`.
struct Holds {
    guards: Vec<Guard>,
    permit: ExpirablePermit,
}

impl Holds {
    async fn take(client: &Client) -> Self {
        let take = async |kind: Kind| kind.lock(client, &kind.name("job")).lock().await.unwrap();
        Self { guards: every_kind(take).await, permit: sole_permit(client, "slots").await }
    }

    async fn assert_renewed_and_released(self, client: &Client) {
        tokio::join!(
            every_kind(async |kind| await_renewal(&kind.lock(client, &kind.name("job"))).await),
            await_permit_renewal(client, "slots", &self.permit)
        );
        for guard in self.guards {
            guard.unlock().await.unwrap();
        }
        self.permit.release().await.unwrap();
        let slots = client.get_permit_expirable_semaphore("slots");
        assert_eq!(slots.available_permits().await.unwrap(), 1);
    }

    async fn assert_lost(self) {
        let assert_told = async |hold: &Hold| {
            // Well within the lease, which would end the hold anyway.
            let told = tokio::time::timeout(secs(8), hold.lost()).await;
            let told = told.expect("the next renewal notices");
            assert!(matches!(told, Error::Lost { .. }), "{told}");
        };
        assert_told(&self.permit).await;
        assert_fails!(self.permit.release().await, Error::Lost { .. });
        for guard in self.guards {
            assert_told(&guard).await;
            assert_fails!(guard.unlock().await, Error::Lost { .. });
        }
    }
}

#[tokio::test]
async fn a_stalled_server_does_not_stretch_a_deadline_and_its_late_grant_is_undone() {
    let redis = single();
    let relay = link_to(&redis);
    let server = redis.master_of("");
    // A client each, so that every request is on its way when the server stalls.
    let patient = async || connect_with(config(&relay.url()).with_response_timeout(secs(30))).await;
    let clients = every_kind(async |_| patient().await).await;
    let (seats, slots) = (
        patient().await.get_semaphore("seats"),
        patient().await.get_permit_expirable_semaphore("slots"),
    );
    seats.try_set_permits(3).await.unwrap();
    slots.try_set_permits(3).await.unwrap();

    server.cmd(&["CLIENT", "PAUSE", "60000", "WRITE"]);
    let (start, wait) = (Instant::now(), ms(1500));
    let locks = every_kind(async |kind| {
        let lock = kind.lock(&clients[kind as usize], &kind.name("job"));
        assert_fails!(lock.try_lock_for(wait).await, Error::Unreachable { .. });
    });
    let (_, seat, slot) =
        tokio::join!(locks, seats.try_acquire_for(2, wait), slots.try_acquire_for(2, wait));
    assert_fails!(seat, Error::Unreachable { .. }, "seats");
    assert_fails!(slot, Error::Unreachable { .. }, "slots");
    assert!(start.elapsed() < wait + ms(2500), "{:?}", start.elapsed());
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
async fn a_stalled_server_holds_up_no_unlock_extension_or_latch_beyond_its_time() {
    let redis = single();
    let relay = link_to(&redis);
    let settings = config(&relay.url()).with_response_timeout(secs(2));
    let client = connect_with(settings.with_outage_timeout(secs(2))).await;
    let latch = client.get_count_down_latch("start");
    latch.try_set_count(1).await.unwrap();
    let guards = every_kind(async |kind| {
        let take = async |name| {
            kind.lock(&client, &kind.name(name)).with_lease(secs(100)).lock().await.unwrap()
        };
        (take("unlocked").await, take("extended").await)
    })
    .await;

    // Longer than `soon` waits.
    redis.cmd("", &["CLIENT", "PAUSE", "60000", "WRITE"]);
    let calls = join_all(guards.into_iter().map(async |(unlocked, extended)| {
        let (unlock, extension) = tokio::join!(unlocked.unlock(), extended.extend(secs(500)));
        assert_fails!(
            unlock,
            (Error::OutcomeUnknown { .. } | Error::Unreachable { .. }),
            "unlocked"
        );
        assert_fails!(extension, (Error::OutcomeUnknown { .. } | Error::Unreachable { .. }));
        assert!(extended.is_valid() && extended.valid_for() < secs(100));
        extended
    }));
    let waiting = async {
        let start = Instant::now();
        assert_fails!(latch.wait_for(ms(500)).await, Error::Unreachable { .. }, "start");
        assert!(start.elapsed() < secs(3), "{:?}", start.elapsed());
    };
    let (kept, ()) = tokio::join!(soon("the calls give up", calls), waiting);

    redis.cmd("", &["CLIENT", "UNPAUSE"]);
    assert_cleared(&redis, "unlocked").await;
    for guard in kept {
        guard.unlock().await.unwrap();
    }
    assert_cleared(&redis, "extended").await;
}

#[tokio::test]
async fn a_grant_that_arrives_after_its_lease_is_not_handed_out() {
    let redis = single();
    let relay = link_to(&redis);
    let client = connect(&relay.url()).await;
    // Loads the script, or the paused call would only come back with NOSCRIPT.
    assert!(!client.get_lock("warm").is_locked().await.unwrap());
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
    let redis = single();
    let relay = link_to(&redis);
    let (client, rival) =
        (connect_leasing(&relay.url(), secs(12)).await, connect(&relay.url()).await);
    let holds = Holds::take(&client).await;
    let waiters = every_kind(async |kind| {
        soon("a waiter is served", kind.rival().lock(&rival, &kind.name("job")).lock())
            .await
            .unwrap()
    });
    let restarting = async {
        let queue = format!("redisson_lock_queue:{{{}}}", Kind::Fair.name("job"));
        eventually_async("the waiters wait", async || redis.keys().contains(&queue)).await;
        redis.master_of("").restart();
        holds.assert_lost().await;
    };
    let (successors, ()) = tokio::join!(waiters, restarting);
    for successor in successors {
        successor.unlock().await.unwrap();
    }
    assert_cleared(&redis, "job").await;
    assert_eq!(keys_of(&redis, "slots"), [""; 0]);
}

#[tokio::test]
async fn a_restart_that_keeps_the_locks_loses_nothing() {
    let options = Options::new().config("appendonly yes").config("appendfsync always");
    let redis = deploy(Topology::Single, options);
    let relay = link_to(&redis);
    let client = connect_leasing(&relay.url(), secs(9)).await;
    let holds = Holds::take(&client).await;
    redis.master_of("").restart();
    holds.assert_renewed_and_released(&client).await;
    assert_eq!(keys_of(&redis, "job"), [""; 0]);
}

#[tokio::test]
async fn every_step_survives_a_script_flush() {
    let redis = single();
    let relay = link_to(&redis);
    let client = connect_leasing(&relay.url(), secs(4)).await;
    let flush = || redis.cmd("", &["SCRIPT", "FLUSH"]);
    flush();
    let holds = Holds::take(&client).await;
    flush();
    // Only the renewals can load the script again here.
    tokio::time::sleep(ms(4200)).await;
    for guard in holds.guards {
        flush();
        guard.unlock().await.unwrap();
    }
    flush();
    holds.permit.release().await.unwrap();
    let latch = client.get_count_down_latch("start");
    latch.try_set_count(2).await.unwrap();
    flush();
    latch.count_down().await.unwrap();
    assert_eq!(latch.count().await.unwrap(), 1);
}

#[tokio::test]
async fn a_full_server_refuses_new_holds_but_renews_and_releases_old_ones() {
    let redis = single();
    let relay = link_to(&redis);
    let client = connect_leasing(&relay.url(), secs(4)).await;
    let holds = Holds::take(&client).await;
    let (seats, spare) =
        (client.get_semaphore("seats"), client.get_permit_expirable_semaphore("spare"));
    seats.try_set_permits(3).await.unwrap();
    spare.try_set_permits(1).await.unwrap();

    redis.cmd("", &["CONFIG", "SET", "maxmemory", "1"]);
    for kind in Kind::LOCKS {
        assert_fails!(
            kind.lock(&client, &kind.name("new")).lock().await,
            Error::Refused { .. },
            "OOM"
        );
    }
    assert_fails!(seats.acquire(1).await, Error::Refused { .. }, "OOM");
    assert_fails!(spare.acquire(1).await, Error::Refused { .. }, "OOM");
    assert_eq!(keys_of(&redis, "new"), [""; 0]);
    holds.assert_renewed_and_released(&client).await;
    assert_eq!(keys_of(&redis, "job"), [""; 0]);
}

#[tokio::test]
async fn an_evicted_lock_is_noticed_and_not_revived() {
    let redis = deploy(Topology::Single, Options::new().config("maxmemory-policy allkeys-lru"));
    let relay = link_to(&redis);
    let client = connect_leasing(&relay.url(), secs(12)).await;
    let holds = Holds::take(&client).await;
    redis.cmd("", &["CONFIG", "SET", "maxmemory", "1"]);
    eventually_async("everything is evicted", async || redis.keys().is_empty()).await;
    redis.cmd("", &["CONFIG", "SET", "maxmemory", "0"]);
    holds.assert_lost().await;
    assert_eq!([keys_of(&redis, "job"), keys_of(&redis, "slots")].concat(), [""; 0]);
}
