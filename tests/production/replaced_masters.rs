//! A master that lacks a replica may have been replaced by it. It grants without that replica only once
//! others have confirmed that it is still the master.

use std::time::Instant;

use redisson_lock::{Client, Error};
use testkit::{
    Deployment, Fault, Options, Partition, Relay, SENTINEL_SERVICE, Server, Topology, eventually,
    eventually_async,
};

use crate::rig::{assert_fails, config, connect, connect_with, hold_as_java, ms, secs, soon};
use crate::setup::await_grant;

/// The replica may have been promoted since the sentinels were asked, as when the client was paused.
#[tokio::test]
async fn a_replica_that_is_gone_is_awaited_until_the_master_is_confirmed_after_that() {
    let redis = Deployment::start(Topology::Sentinel { replicas: 2 }, &Options::new());
    let (relay, master) = (Relay::in_front_of(&redis), redis.master_of(""));
    let promoted = redis.replicas_of("")[0];
    let client = connect(&relay.url()).await;
    let (looks, waits) = (relay.watch(&["SENTINEL", "MASTER"]), relay.watch(&["WAIT", "2"]));
    eventually_async("both replicas are awaited, and the client has looked again", async || {
        client.get_lock("warm").lock().await.unwrap().unlock().await.unwrap();
        waits.is_sprung() && looks.is_sprung()
    })
    .await;

    let count = relay.on_request(&["INFO", "replication"], Fault::HoldRequest);
    eventually_async("it counts the replicas after a look", async || count.is_sprung()).await;
    redis.sentinels().iter().for_each(|sentinel| relay.silence(sentinel));
    promoted.cmd(&["REPLICAOF", "NO", "ONE"]);
    eventually("the master has one left", || master.info("connected_slaves").unwrap() == "1");
    count.deliver();
    let result = tokio::time::timeout(secs(5), client.get_lock("job").lock()).await;
    assert!(!matches!(result, Ok(Ok(_))), "granted on a master that may have been replaced");
}

/// `SENTINEL FAILOVER` needs only the sentinel that gets it. The others hear of it a second later.
#[tokio::test]
async fn a_sentinel_that_does_not_answer_gets_time_to_announce_a_failover() {
    let redis = Deployment::start(Topology::Sentinel { replicas: 2 }, &Options::new());
    let (relay, promoted) = (Relay::in_front_of(&redis), redis.replicas_of("")[0]);
    let client = connect_with(config(&relay.url()).with_replica_ack_timeout(ms(500))).await;
    let waits = relay.watch(&["WAIT", "2"]);
    eventually_async("both replicas are awaited", async || {
        client.get_lock("warm").lock().await.unwrap().unlock().await.unwrap();
        waits.is_sprung()
    })
    .await;

    redis.sentinels()[0].kill();
    let before = Instant::now();
    promoted.cmd(&["REPLICAOF", "NO", "ONE"]);
    drop(await_grant(&client, "job").await);
    assert!(before.elapsed() >= ms(1500), "granted after {:?}", before.elapsed());
}

/// From this side of a partition, a replica that the other sentinels have promoted looks the same.
#[tokio::test]
async fn a_new_client_awaits_a_replica_that_is_down_while_most_sentinels_are_too() {
    let redis = Deployment::start(Topology::Sentinel { replicas: 2 }, &Options::new());
    let [left, others @ ..] = redis.sentinels() else { panic!("three sentinels") };
    redis.replicas_of("")[0].kill();
    others.iter().for_each(Server::kill);
    eventually("the sentinel knows that it is down", || {
        let replicas = left.cmd(&["SENTINEL", "REPLICAS", SENTINEL_SERVICE]);
        replicas.items().iter().any(|replica| replica.map()["flags"].contains("s_down"))
    });
    let lock = connect(&redis.url()).await.get_lock("job");
    assert_fails!(lock.try_lock().await, Error::Unacknowledged { .. });
}

/// A replica is promoted before the client's first count, which then finds one replica too few.
async fn a_replica_is_promoted_before_the_first_count(replicas: usize) {
    let redis = Deployment::start(Topology::Sentinel { replicas }, &Options::new());
    let (relay, master) = (Relay::in_front_of(&redis), redis.master_of(""));
    let promoted = redis.replicas_of("")[0];
    let count = relay.on_request(&["INFO", "replication"], Fault::HoldRequest);
    let locking = async {
        let client = Client::connect(&relay.url()).await?;
        client.get_lock("job").try_lock().await
    };
    let failing_over = async {
        eventually_async("it counts the replicas after a look", async || count.is_sprung()).await;
        redis.sentinels().iter().for_each(|sentinel| relay.silence(sentinel));
        promoted.cmd(&["REPLICAOF", "NO", "ONE"]);
        let left = Some((replicas - 1).to_string());
        eventually("the master has lost it", || master.info("connected_slaves") == left);
        count.deliver();
    };
    let (result, ()) = tokio::join!(locking, failing_over);
    assert!(result.is_err(), "granted on a master that may have been replaced");
}

#[tokio::test]
async fn a_master_grants_alone_only_if_it_is_confirmed_after_its_first_count() {
    a_replica_is_promoted_before_the_first_count(1).await;
}

#[tokio::test]
async fn a_new_client_awaits_a_replica_that_it_has_never_seen() {
    a_replica_is_promoted_before_the_first_count(2).await;
}

#[tokio::test]
async fn a_new_client_does_without_a_dead_replica_once_the_master_is_confirmed() {
    for topology in [Topology::Sentinel { replicas: 2 }, Topology::Cluster { replicas: 2 }] {
        let redis = Deployment::start(topology, &Options::new().failure_timeout(secs(600)));
        redis.replicas_of("job")[0].kill();
        let client = connect(&redis.url()).await;
        drop(await_grant(&client, "{job}").await);
    }
}

/// The shard fails over twice while the client is idle. Its first master has heard only of the second.
#[tokio::test]
async fn a_cluster_node_does_not_grant_alone_on_the_word_of_a_redirect() {
    let options = Options::new().partitionable().failure_timeout(secs(600));
    let redis = Deployment::start(Topology::Cluster { replicas: 2 }, &options);
    let client = connect_with(config(&redis.url()).with_scan_interval(secs(600))).await;
    client.get_lock("{job}warm").lock().await.unwrap().unlock().await.unwrap();

    let (first, replicas) = (redis.master_of("job"), redis.replicas_of("job"));
    let second = redis.failover("job");
    let third = replicas.into_iter().find(|node| node.port() != second.port()).unwrap();
    let is_outdated = |node: &&Server| [first.port(), second.port()].contains(&node.port());
    let others: Vec<_> = redis.nodes().iter().filter(|node| !is_outdated(node)).collect();
    let redirects = |from: &Server, to: &Server| {
        format!("{:?}", from.try_cmd(&["DEL", "job"])).contains(&to.addr().to_string())
    };
    eventually("the failover is known", || redirects(first, second) && redirects(third, second));
    let _cut_off =
        [Partition::between(&[first, second], &others), Partition::between(&[first], &[second])];
    second.cmd(&["CLIENT", "KILL", "TYPE", "replica"]);
    third.cmd(&["CLUSTER", "FAILOVER", "TAKEOVER"]);
    eventually("the others know the third master", || {
        others.iter().all(|node| node.port() == third.port() || redirects(node, third))
    });
    hold_as_java(third, "job");

    let (lock, waits) = (client.get_lock("job"), second.calls("wait"));
    eventually_async("the client finds Java's hold", async || {
        let error = lock.try_lock().await.expect_err("granted on a master that was replaced");
        matches!(error, Error::Busy { .. })
    })
    .await;
    assert!(second.calls("wait") > waits, "the client never tried the second master");
}

/// Redisson locks on each of the two in turn. That is tested in `compat-tests`.
#[tokio::test]
async fn a_list_of_nodes_grants_nothing_while_its_former_master_is_back_as_one() {
    let redis = Deployment::replicated();
    let client = connect_with(config(&redis.url()).with_watchdog_timeout(secs(600))).await;
    let former = redis.crash_master("");
    let (master, (_, guard)) = (redis.master_of(""), await_grant(&client, "held").await);

    former.restart();
    await_rival(&client).await;
    let cause = format!("{} is a master too", former.addr());
    assert_fails!(client.get_lock("job").try_lock().await, Error::Unreachable { .. }, &cause);
    assert_fails!(Client::connect(&redis.url()).await, Error::Refused { .. }, "more than one");

    former.cmd(&["REPLICAOF", "127.0.0.1", &master.port().to_string()]);
    drop(await_grant(&client, "after").await);
    guard.unlock().await.unwrap();
}

#[tokio::test]
async fn one_of_two_masters_counts_while_it_is_slow_but_not_once_it_is_dead() {
    for slow in 0..2 {
        let redis = Deployment::replicated();
        let client = connect(&redis.url()).await;
        redis.nodes()[1].cmd(&["REPLICAOF", "NO", "ONE"]);
        await_rival(&client).await;

        // Longer than a look waits for it.
        redis.nodes()[slow].cmd(&["CLIENT", "PAUSE", "2500"]);
        assert_fails!(client.get_lock("other").try_lock().await, Error::Unreachable { .. });
        redis.nodes()[slow].kill();
        drop(soon("the other one grants", client.get_lock("after").lock()).await.unwrap());
    }
}

#[tokio::test]
async fn a_slow_master_counts_also_if_the_one_in_use_has_become_a_replica() {
    for slow in 1..3 {
        let redis = Deployment::start(Topology::Replicated { replicas: 2 }, &Options::new());
        let [former, second, third] = redis.nodes() else { panic!("three nodes") };
        let client = connect(&redis.url()).await;
        for promoted in [second, third] {
            promoted.cmd(&["REPLICAOF", "NO", "ONE"]);
        }
        former.cmd(&["REPLICAOF", "127.0.0.1", &second.port().to_string()]);
        await_rival(&client).await;

        redis.nodes()[slow].cmd(&["CLIENT", "PAUSE", "2500"]);
        assert_fails!(client.get_lock("other").try_lock().await, Error::Unreachable { .. });
    }
}

async fn await_rival(client: &Client) {
    eventually_async("the client has seen two masters", async || {
        let result = client.get_lock("job").try_lock().await;
        result.is_err_and(|error| error.to_string().contains("a master too"))
    })
    .await;
}
