//! A grant counts only once a replica has it.

use futures_util::future::join_all;
use redisson_lock::Error;
use testkit::{Deployment, Fault, Options, Relay, Topology, eventually_async};

use crate::rig::{
    assert_cleared, assert_fails, assert_timed_out, config, connect, connect_leasing, connect_with,
    every_kind, keys_of, ms, secs, soon,
};

const SHARD: &str = "{shard}";

async fn an_unacknowledged_grant_is_undone(redis: &Deployment, config: redisson_lock::Config) {
    // The calls end before the master may grant alone, which is 1.5 s after a `WAIT` has timed out.
    let config = config.with_replica_ack_timeout(ms(300)).with_response_timeout(ms(1500));
    let client = connect_with(config.with_outage_timeout(secs(2))).await;
    let replica = redis.replicas_of(SHARD)[0];
    let (seats, slots) = (
        client.get_semaphore("seats{shard}"),
        client.get_permit_expirable_semaphore("slots{shard}"),
    );
    for key in ["seats{shard}", "slots{shard}"] {
        redis.cmd(key, &["SET", key, "3"]);
    }
    assert_eq!(seats.available_permits().await.unwrap(), 3);

    replica.pause();
    let locks = every_kind(async |kind| {
        let name = kind.name(SHARD);
        assert_fails!(
            kind.lock(&client, &name).try_lock().await,
            Error::Unacknowledged { .. },
            &name
        );
    });
    let (_, seat, slot) = tokio::join!(locks, seats.try_acquire(2), slots.try_acquire(2));
    assert_fails!(seat, Error::Unacknowledged { .. });
    assert_fails!(slot, Error::Unacknowledged { .. });
    assert_cleared(redis, "{shard}:").await;
    let all_back = async || {
        ["seats{shard}", "slots{shard}"].iter().all(|key| redis.cmd(key, &["GET", key]).int() == 3)
    };
    eventually_async("the permits are back", all_back).await;

    replica.resume();
    // The master may have begun to grant alone meanwhile.
    let master = redis.master_of(SHARD);
    eventually_async("the replica is awaited again", async || {
        let waits = master.calls("wait");
        let result = client.get_lock("again{shard}").run(async |_| ()).await;
        result.is_ok() && master.calls("wait") > waits
    })
    .await;
    let guard = client.get_lock(SHARD).try_lock_for(secs(20)).await.unwrap();
    assert!(replica.keys().contains(&SHARD.to_owned()));
    guard.unlock().await.unwrap();
    assert!(all_back().await);
}

#[tokio::test]
async fn it_is_on_in_a_list_of_nodes() {
    let redis = Deployment::replicated();
    an_unacknowledged_grant_is_undone(&redis, config(&redis.url())).await;
}

#[tokio::test]
async fn it_is_on_under_sentinels() {
    let redis = Deployment::sentinel();
    an_unacknowledged_grant_is_undone(&redis, config(&redis.url())).await;
}

#[tokio::test]
async fn it_is_on_in_a_cluster() {
    let redis = Deployment::cluster();
    an_unacknowledged_grant_is_undone(&redis, config(&redis.url())).await;
}

#[tokio::test]
async fn it_is_on_for_a_master_given_alone() {
    let redis = Deployment::replicated();
    an_unacknowledged_grant_is_undone(&redis, config(&redis.nodes()[0].url())).await;
}

#[tokio::test]
async fn it_is_off_where_turned_off() {
    let redis = Deployment::replicated();
    redis.nodes()[1].pause();
    for url in [redis.nodes()[0].url(), redis.url()] {
        let client = connect_with(config(&url).with_replica_ack(false)).await;
        client.get_lock("job").try_lock().await.unwrap().unlock().await.unwrap();
    }
    assert_eq!(redis.nodes()[0].calls("wait"), 0);
}

/// Each look at the nodes waits a second for the frozen one. The intervals have one begin just before the
/// `WAIT` ends. It cannot confirm the master, and the call has no time for both it and the next.
#[tokio::test]
async fn one_replica_of_two_is_enough() {
    let redis = Deployment::start(Topology::Replicated { replicas: 2 }, &Options::new());
    let settings = config(&redis.url())
        .with_scan_interval(ms(1100))
        .with_replica_ack_timeout(ms(1200))
        .with_response_timeout(ms(3150));
    let client = connect_with(settings).await;
    redis.nodes()[2].pause();
    let guard = client.get_lock("job").try_lock().await.unwrap();
    assert!(redis.nodes()[1].keys().contains(&"job".to_owned()));
    guard.unlock().await.unwrap();
}

#[tokio::test]
async fn a_retried_grant_is_acknowledged_like_the_first() {
    let redis = Deployment::replicated();
    let relay = Relay::in_front_of(&redis);
    assert!(!connect(&redis.url()).await.get_lock("warm").is_locked().await.unwrap());
    let settings =
        config(&relay.url()).with_replica_ack_timeout(ms(300)).with_outage_timeout(secs(2));
    let clients = every_kind(async |_| connect_with(settings.clone()).await).await;
    redis.nodes()[1].pause();
    every_kind(async |kind| {
        let name = kind.name("job");
        // The retry comes on a new connection, whose WAIT covers only what that has written.
        let first = relay.on_request(&[&name], Fault::CutBeforeReply);
        assert_fails!(
            kind.lock(&clients[kind as usize], &name).try_lock().await,
            Error::Unacknowledged { .. }
        );
        assert!(first.is_sprung());
    })
    .await;
    redis.nodes()[1].resume();
    join_all(clients.iter().map(|client| client.shutdown())).await;
}

#[tokio::test]
async fn a_renewal_that_no_replica_has_does_not_prolong_the_hold() {
    let redis = Deployment::replicated();
    let guard = connect_leasing(&redis.url(), secs(3)).await.get_lock("job").lock().await.unwrap();
    redis.nodes()[1].pause();
    assert!(matches!(soon("the hold ends", guard.lost()).await, Error::Lost { .. }));
}

#[tokio::test]
async fn an_unacknowledged_release_or_forced_unlock_says_so_and_stands() {
    let redis = Deployment::replicated();
    let client = connect(&redis.url()).await;
    let holds = every_kind(async |kind| {
        let [released, forced] =
            ["released", "forced"].map(|name| kind.lock(&client, &kind.name(name)));
        (released.lock().await.unwrap(), forced.lock().await.unwrap(), forced)
    })
    .await;
    redis.nodes()[1].pause();
    let _broken = join_all(holds.into_iter().map(async |(guard, broken, lock)| {
        let (released, forced) = tokio::join!(guard.unlock(), lock.force_unlock());
        assert_fails!(released, Error::Unacknowledged { .. }, "released");
        assert_fails!(forced, Error::Unacknowledged { .. }, "forced");
        broken
    }))
    .await;
    let mut left = [keys_of(&redis, "released"), keys_of(&redis, "forced")].concat();
    // As in Redisson, a forced unlock leaves a reader's timeout key to run out.
    left.retain(|key| !key.starts_with("{forced:Read.}:"));
    assert_eq!(left, [""; 0]);
    redis.nodes()[1].resume();
}

#[tokio::test]
async fn a_fair_waiter_that_gives_up_awaits_the_replica() {
    let redis = Deployment::replicated();
    let (master, relay) = (redis.master_of(""), Relay::in_front_of(&redis));
    // A fixed lease, so that no renewal sends a WAIT.
    let holder = connect(&redis.url()).await.get_fair_lock("job").with_lease(secs(600));
    let guard = holder.lock().await.unwrap();
    let client = connect_with(config(&relay.url()).with_response_timeout(secs(30))).await;
    // A second copy follows if the first takes long.
    let [withdrawal, _copy] =
        [(); 2].map(|()| relay.on_request(&["*withdraw"], Fault::HoldRequest));
    let (lock, queued) = (client.get_fair_lock("job"), "redisson_lock_queue:{job}".to_owned());
    let watching = async {
        eventually_async("the waiter gives up", async || withdrawal.is_sprung()).await;
        assert!(master.keys().contains(&queued));
        let before = master.calls("wait");
        withdrawal.deliver();
        eventually_async("a WAIT follows", async || master.calls("wait") > before).await;
    };
    assert_timed_out(tokio::join!(lock.try_lock_for(secs(1)), watching).0);
    assert!(!master.keys().contains(&queued));
    guard.unlock().await.unwrap();
}

#[tokio::test]
async fn a_batch_has_one_wait_for_each_master() {
    const LOCKS: u64 = 300;
    for redis in [Deployment::replicated(), Deployment::cluster()] {
        // A server that answers as fast as the calls are made would get them one by one.
        let relay = Relay::in_front_of(&redis);
        let client = connect(&relay.url()).await;
        client.get_lock("warm").lock().await.unwrap().unlock().await.unwrap();
        relay.set_round_trip(ms(100));
        let locks: Vec<_> =
            (0..LOCKS).map(|number| client.get_lock(format!("job{number}"))).collect();
        let guards = join_all(locks.iter().map(|lock| lock.lock())).await;
        let waits: u64 = redis.masters().iter().map(|master| master.calls("wait")).sum();
        assert!((3..LOCKS / 5).contains(&waits), "{waits} WAITs for {LOCKS} locks");
        let replicas = redis.nodes().iter().filter(|node| !node.is_master());
        let copies = replicas.flat_map(testkit::Server::keys).filter(|key| !key.contains(":rl:"));
        assert_eq!(copies.count() as u64, LOCKS);
        assert!(guards.iter().all(Result::is_ok));
        client.shutdown().await;
    }
}
