//! An address that was learned from a cluster or a sentinel counts only while the same node is there.

use std::time::Instant;

use redisson_lock::{Client, Error};
use testkit::{
    Deployment, Fault, Options, Relay, SENTINEL_SERVICE, Server, Topology, eventually,
    eventually_async, stranger,
};

use crate::cluster::unreplicated;
use crate::rig::{assert_fails, config, connect_with, hold_as_java, ms, secs, soon};

/// Above any epoch that a deployment reaches within a test.
const HIGH_EPOCH: u32 = 1000;

/// A client that scans often, so that it soon meets a stranger.
async fn connect(url: &str) -> Client {
    connect_with(config(url).with_scan_interval(ms(50)).with_outage_timeout(secs(3))).await
}

async fn connect_by_node(seed: &Server) -> Client {
    connect(&format!("redis-cluster://{}", seed.addr())).await
}

async fn connect_by_sentinel(seed: &Server) -> Client {
    connect(&format!("redis-sentinel://{}/0?sentinelServiceName={SENTINEL_SERVICE}", seed.addr()))
        .await
}

/// Asks for `name` through some sixty scans. The client must not get it, nor write to `stranger`.
async fn assert_never_granted(client: &Client, name: &str, stranger: &Server) {
    let start = Instant::now();
    while start.elapsed() < secs(3) {
        assert!(client.get_lock(name).try_lock().await.is_err(), "{name} was granted");
        assert_eq!(stranger.keys(), [""; 0]);
        tokio::time::sleep(ms(20)).await;
    }
}

/// Waits until the client is granted `name`, which must be on `server`.
async fn assert_granted_on(client: &Client, name: &str, server: &Server) {
    eventually_async("the client is served", async || {
        let Ok(guard) = client.get_lock(name).try_lock().await else { return false };
        assert_eq!(server.cmd(&["HKEYS", name]).texts(), [guard.owner()]);
        true
    })
    .await;
}

/// Kills a master of three, and gives its port to another cluster.
async fn stays_with_its_cluster(redis: &Deployment, client: &Client, dead: &Server) {
    let names: Vec<_> = (0..20).map(|number| format!("job:{number}")).collect();
    let lives_there = |name: &&String| redis.master_of(name).port() == dead.port();
    let orphan = names.iter().find(lives_there).unwrap();
    let healthy = redis.name_on_other_shard(orphan, "healthy");
    let master = redis.master_of(&healthy);
    hold_as_java(master, &healthy);
    // The client now has a connection to the node that will die.
    client.get_lock(orphan).lock().await.unwrap().unlock().await.unwrap();

    dead.kill();
    let stranger = stranger::cluster(dead, HIGH_EPOCH);
    tokio::join!(
        assert_never_granted(client, &healthy, &stranger),
        assert_never_granted(client, orphan, &stranger)
    );
    assert_granted_on(client, &format!("{{{healthy}}}2"), master).await;
}

#[tokio::test]
async fn another_cluster_on_a_learned_address_is_ignored() {
    let redis = unreplicated();
    let client = connect_by_node(&redis.nodes()[0]).await;
    stays_with_its_cluster(&redis, &client, &redis.nodes()[1]).await;
}

#[tokio::test]
async fn another_cluster_on_the_configured_address_is_ignored_while_known_nodes_answer() {
    let redis = unreplicated();
    let client = connect_by_node(&redis.nodes()[0]).await;
    stays_with_its_cluster(&redis, &client, &redis.nodes()[0]).await;
}

#[tokio::test]
async fn another_cluster_on_a_learned_address_is_ignored_when_no_known_node_answers() {
    let redis = unreplicated();
    let client = connect_by_node(&redis.nodes()[0]).await;
    redis.nodes().iter().for_each(Server::kill);
    let stranger = stranger::cluster(&redis.nodes()[1], HIGH_EPOCH);
    assert_never_granted(&client, "job", &stranger).await;
}

#[tokio::test]
async fn a_cluster_that_was_rebuilt_on_the_configured_address_is_followed_whatever_its_epoch() {
    let redis = unreplicated();
    let client = connect_by_node(&redis.nodes()[0]).await;
    let guard = client.get_lock("held").lock().await.unwrap();
    redis.nodes().iter().for_each(Server::kill);
    let rebuilt = stranger::cluster(&redis.nodes()[0], 1);
    assert_granted_on(&client, "job", &rebuilt).await;
    assert_fails!(soon("the release ends", guard.unlock()).await, Error::Lost { .. });
}

#[tokio::test]
async fn of_two_clusters_in_the_list_the_first_is_used_whatever_its_epoch() {
    let clusters = [1, HIGH_EPOCH].map(|epoch| {
        let dead = Server::start();
        dead.kill();
        stranger::cluster(&dead, epoch)
    });
    for [first, second] in [[&clusters[0], &clusters[1]], [&clusters[1], &clusters[0]]] {
        let url = format!("redis-cluster://{}?node={}", first.addr(), second.addr());
        assert_granted_on(&connect(&url).await, "job", first).await;
    }
}

#[tokio::test]
async fn other_sentinels_on_learned_addresses_are_ignored() {
    let (redis, foreign) = (Deployment::sentinel(), Deployment::replicated());
    let (master, foreign_master) = (redis.master_of(""), foreign.master_of(""));
    let [configured, learned @ ..] = redis.sentinels() else { panic!("three sentinels") };
    let client = connect_by_sentinel(configured).await;
    hold_as_java(master, "job");

    let mut strangers = Vec::new();
    // First they are a minority, then a majority, and at last the only ones that answer.
    for dead in learned {
        dead.kill();
        strangers.push(stranger::sentinel(dead, foreign_master, HIGH_EPOCH));
        assert_never_granted(&client, "job", foreign_master).await;
    }
    configured.kill();
    assert_never_granted(&client, "job", foreign_master).await;
    assert_granted_on(&client, "free", master).await;
}

#[tokio::test]
async fn a_listed_sentinel_that_knows_nobody_is_ignored() {
    let (redis, gone) = (Deployment::sentinel(), [(); 2].map(|()| Server::start()));
    gone.iter().for_each(Server::kill);
    let lonely = stranger::sentinel(&gone[0], &gone[1], 0);
    let client = connect(&format!("{}&node={}", redis.url(), lonely.addr())).await;
    assert_granted_on(&client, "job", redis.master_of("")).await;
}

#[tokio::test]
async fn another_server_on_the_address_of_the_sentinels_master_is_ignored() {
    let redis = Deployment::sentinel();
    let [master, replica] = redis.nodes() else { panic!("two nodes") };
    let relay = Relay::in_front_of(&redis);
    let client = connect(&relay.url()).await;
    client.get_lock("warm").lock().await.unwrap().unlock().await.unwrap();

    // The client hears nothing of the failover, after which Java locks on the former replica.
    redis.sentinels().iter().for_each(Server::kill);
    master.kill();
    replica.cmd(&["REPLICAOF", "NO", "ONE"]);
    hold_as_java(replica, "job");
    // With a replica of its own, the stranger can acknowledge a grant.
    let stranger = stranger::server(master);
    let follow = format!("replicaof {} {}", stranger.addr().ip(), stranger.port());
    let follower = Server::with(&Options::new().config(follow));
    eventually("it has a replica", || follower.info("master_link_status").unwrap() == "up");
    assert_never_granted(&client, "job", &stranger).await;

    // The same if an error takes the place of the stranger's id.
    let errors = [(); 8]
        .map(|()| relay.on_request(&["INFO", "server"], Fault::ErrorBeforeRequest("ERR timeout")));
    eventually_async("it has met one", async || errors[1].is_sprung()).await;
    assert_never_granted(&client, "job", &stranger).await;
}

#[tokio::test]
async fn a_master_that_restarts_is_no_stranger_once_the_sentinels_vouch_for_it() {
    let options = Options::new().failure_timeout(secs(600));
    let redis = Deployment::start(Topology::Sentinel { replicas: 1 }, &options);
    let (client, master) = (connect(&redis.url()).await, redis.master_of(""));
    assert_granted_on(&client, "before", master).await;
    master.restart();
    assert_granted_on(&client, "after", master).await;
}
