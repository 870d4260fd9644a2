//! A grant waits for the replicas that are in sync, and one that falls behind holds nobody up.

use std::time::{Duration, Instant};

use futures_util::future::{join_all, try_join_all};
use redisson_lock::{Client, Guard, Result};
use testkit::{Deployment, Gateway, Options, Server, Topology, eventually, eventually_async};

use crate::rig::{config, connect, connect_leasing, connect_with, ms, secs};
use crate::setup::{assert_kept, await_grant, fill, link_to, loading_slowly};

const LEASE: Duration = secs(7);

/// The default time that replicas have to acknowledge.
const ACK_TIMEOUT: Duration = secs(1);

fn with_replicas(replicas: usize) -> Deployment {
    Deployment::start(Topology::Replicated { replicas }, &Options::new())
}

/// Makes the last node replicate the first over a link with this round trip.
fn move_last_replica_away(redis: &Deployment, round_trip: Duration) -> Gateway {
    let [master, .., replica] = redis.nodes() else { panic!("a master and a replica") };
    let link = Gateway::to(master.addr());
    follow(replica, link.addr().port());
    let replicas = redis.nodes().len() - 1;
    eventually("every replica acknowledges again", || {
        let mut raw = master.raw();
        raw.cmd(&["INCR", "written"]);
        replica.info("master_link_status").as_deref() == Some("up")
            && raw.cmd(&["WAIT", &replicas.to_string(), "100"]).int() == replicas as i64
    });
    link.set_round_trip(round_trip);
    link
}

fn follow(replica: &Server, port: u16) {
    replica.cmd(&["REPLICAOF", "127.0.0.1", &port.to_string()]);
}

fn has(server: &Server, key: &str) -> bool {
    server.cmd(&["EXISTS", key]).int() == 1
}

/// Starts a call on a free name every `interval`, whether or not the earlier ones have ended.
/// Returns how long each took, and its result.
async fn steady_calls(
    client: &Client,
    calls: u32,
    interval: Duration,
    wait: Duration,
) -> Vec<(Duration, Result<Guard>)> {
    join_all((0..calls).map(async |number| {
        tokio::time::sleep(interval * number).await;
        let start = Instant::now();
        let result = client.get_lock(format!("free:{number}")).try_lock_for(wait).await;
        (start.elapsed(), result)
    }))
    .await
}

#[track_caller]
fn assert_all_granted(calls: &[(Duration, Result<Guard>)]) {
    let errors: Vec<_> = calls.iter().filter_map(|(_, result)| result.as_ref().err()).collect();
    assert!(errors.is_empty(), "{} of {} failed: {}", errors.len(), calls.len(), errors[0]);
}

#[tokio::test]
async fn one_frozen_replica_of_two_costs_one_timeout() {
    let redis = with_replicas(2);
    let relay = link_to(&redis, ms(1));
    let client = connect(&relay.url()).await;
    client.get_lock("warm").lock().await.unwrap().unlock().await.unwrap();

    redis.nodes()[2].pause();
    let calls = steady_calls(&client, 120, ms(50), Duration::ZERO).await;
    // Those of the first two seconds may have met the timeout.
    let later = &calls[40..];
    assert_all_granted(later);
    let slow = later.iter().filter(|(took, _)| *took > ACK_TIMEOUT / 2).count();
    assert!(slow < later.len() / 4, "{slow} of {} calls were slow", later.len());
    assert!(has(&redis.nodes()[1], "free:119"));
}

#[tokio::test]
async fn one_frozen_replica_of_two_loses_no_hold() {
    let redis = with_replicas(2);
    let relay = link_to(&redis, ms(1));
    let client = connect_leasing(&relay.url(), LEASE).await;
    let mut guards = Vec::new();
    // In many steps, so that their renewals fall due at different times.
    for step in 0..50 {
        let take = async |number| client.get_lock(format!("job:{step}:{number}")).lock().await;
        guards.extend(try_join_all((0..40).map(take)).await.unwrap());
        tokio::time::sleep(ms(40)).await;
    }
    redis.nodes()[2].pause();
    assert_kept(guards, LEASE).await;
}

#[tokio::test]
async fn a_replica_that_has_caught_up_is_awaited_again() {
    let redis = with_replicas(2);
    let _link = move_last_replica_away(&redis, ms(200));
    let (client, distant) = (connect(&redis.url()).await, &redis.nodes()[2]);
    let mut number = 0;
    let mut grants_wait_for_it = async || {
        for _ in 0..3 {
            number += 1;
            let (name, _guard) = await_grant(&client, &format!("job:{number}")).await;
            if !has(distant, &name) {
                return false;
            }
        }
        true
    };
    assert!(grants_wait_for_it().await, "a slow replica is still in sync");

    distant.pause();
    drop(await_grant(&client, "without").await);
    distant.resume();
    eventually_async("grants wait for it again", grants_wait_for_it).await;
}

#[tokio::test]
async fn calls_do_not_queue_behind_each_others_wait_for_a_distant_replica() {
    const TRIP: Duration = ms(200);
    let redis = with_replicas(1);
    let _link = move_last_replica_away(&redis, TRIP);
    let relay = link_to(&redis, ms(1));
    let client = connect(&relay.url()).await;
    let _warm = client.get_lock("warm").lock().await.unwrap();

    let master = &redis.nodes()[0];
    let (begun_before, sent) = (master.calls("wait"), relay.watch(&["WAIT"]));
    let mut most_queued = 0;
    let counting = async {
        loop {
            let sent = sent.hits() as u64 + begun_before;
            most_queued = most_queued.max(sent.saturating_sub(master.calls("wait")));
            tokio::time::sleep(ms(100)).await;
        }
    };
    let mut calls = tokio::select! {
        calls = steady_calls(&client, 300, ms(10), TRIP * 6) => calls,
        never = counting => never,
    };
    assert_all_granted(&calls);
    // One for each connection at most: four for commands, and one for renewals.
    assert!(most_queued <= 5, "{most_queued} WAITs were queued at once");
    calls.sort_by_key(|(took, _)| *took);
    let (fastest, median) = (calls[0].0, calls[calls.len() / 2].0);
    assert!(fastest >= TRIP, "a grant came after {fastest:?}, before the replica could answer");
    assert!(median < TRIP * 3, "half of the calls took {median:?} or more");
}

/// Grants resume within seconds after `fail` has hit the only replica, and a holder keeps its lock.
async fn carries_on(redis: &Deployment, url: &str, fail: impl FnOnce(&Server)) {
    let config = config(url).with_watchdog_timeout(LEASE).with_replica_ack_timeout(ms(500));
    let client = connect_with(config).await;
    let guard = client.get_lock("held{shard}").lock().await.unwrap();
    fail(redis.replicas_of("{shard}")[0]);
    let granting = async {
        let (_, first) = await_grant(&client, "free{shard}").await;
        first.unlock().await.unwrap();
        client.get_lock("next{shard}").try_lock().await.unwrap().unlock().await.unwrap();
    };
    tokio::join!(granting, assert_kept([guard], LEASE));
}

#[tokio::test]
async fn the_only_replica_hangs_in_a_list_of_nodes() {
    let redis = Deployment::replicated();
    carries_on(&redis, &redis.url(), Server::pause).await;
}

#[tokio::test]
async fn the_only_replica_hangs_behind_a_single_address() {
    let redis = Deployment::replicated();
    carries_on(&redis, &redis.nodes()[0].url(), Server::pause).await;
    assert!(redis.nodes()[0].calls("wait") > 0, "the replica was never awaited");
}

#[tokio::test]
async fn the_only_replica_hangs_under_sentinels() {
    let redis = Deployment::sentinel();
    carries_on(&redis, &redis.url(), Server::pause).await;
}

#[tokio::test]
async fn the_only_replica_hangs_in_a_cluster() {
    let redis = Deployment::cluster();
    carries_on(&redis, &redis.url(), Server::pause).await;
}

#[tokio::test]
async fn the_only_replica_loads_after_a_restart() {
    let redis = Deployment::start(Topology::Replicated { replicas: 1 }, &loading_slowly());
    let [master, replica] = redis.nodes() else { panic!("two nodes") };
    fill(master, secs(60));
    let is_loading = || replica.info("loading").as_deref() == Some("1");
    carries_on(&redis, &redis.url(), |replica| {
        replica.restart();
        follow(replica, master.port());
        eventually("the replica loads", is_loading);
    })
    .await;
    assert!(is_loading());
}
