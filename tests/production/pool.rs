//! While one connection waits for replicas, others carry the calls that need not wait for it.

use futures_util::future::try_join_all;
use redisson_lock::Client;
use testkit::{Deployment, Fault, Gateway, PATIENCE, Relay, Server, eventually_async};

use crate::rig::{config, connect_with, ms, secs, soon};
use crate::setup::link_to;

/// Makes calls that overlap, at different times.
async fn overlapping_calls(client: &Client) {
    let cycle = async |number: u64| {
        tokio::time::sleep(ms(number)).await;
        client.get_lock(format!("busy:{number}")).lock().await?.unlock().await
    };
    try_join_all((0..7).map(cycle)).await.unwrap();
}

async fn connect_patiently(url: &str) -> Client {
    connect_with(config(url).with_response_timeout(PATIENCE * 2).with_scan_interval(secs(600)))
        .await
}

/// How many connections have been used for grants.
fn in_use(master: &Server) -> usize {
    let clients = master.cmd(&["CLIENT", "LIST"]);
    clients
        .text()
        .lines()
        .filter(|line| line.contains("cmd=wait") || line.contains("cmd=eval"))
        .count()
}

async fn with_several_connections(redis: &Deployment) -> (Relay, Client) {
    let relay = link_to(redis, ms(10));
    let client = connect_patiently(&relay.url()).await;
    eventually_async("it uses several connections", async || {
        overlapping_calls(&client).await;
        in_use(redis.master_of("")) == 4
    })
    .await;
    (relay, client)
}

#[tokio::test]
async fn a_grant_does_not_wait_for_the_acknowledgement_of_another() {
    let redis = Deployment::replicated();
    let (relay, client) = with_several_connections(&redis).await;
    let wait = relay.on_request(&["WAIT"], Fault::HoldReply);
    let first = tokio::spawn(client.get_lock("first").lock());
    eventually_async("the first grant awaits its replica", async || wait.is_sprung()).await;

    let _second = soon("the second is granted", client.get_lock("second").lock()).await.unwrap();
    assert!(redis.nodes()[1].keys().contains(&"second".to_owned()));
    assert!(!first.is_finished());
    wait.deliver();
    first.await.unwrap().unwrap().unlock().await.unwrap();
}

#[tokio::test]
async fn a_try_does_not_pass_the_release_of_a_guard_that_was_dropped() {
    let redis = Deployment::replicated();
    let (relay, client) = with_several_connections(&redis).await;
    let guard = client.get_lock("job").lock().await.unwrap();
    let release = relay.on_request(&["job", "lock.release"], Fault::HoldRequest);
    drop(guard);
    eventually_async("the release is on its way", async || release.is_sprung()).await;

    let again = tokio::spawn(client.get_lock("job").try_lock());
    for _ in 0..5 {
        overlapping_calls(&client).await;
    }
    release.deliver();
    again.await.unwrap().unwrap().unlock().await.unwrap();
}

#[tokio::test]
async fn without_replicas_one_connection_carries_all_calls() {
    let redis = Deployment::single();
    let relay = link_to(&redis, ms(10));
    let client = connect_patiently(&relay.url()).await;
    for _ in 0..5 {
        overlapping_calls(&client).await;
    }
    assert!(relay.total_connections() <= 2, "one for commands and one for monitoring");
}

/// After the client has connected to `redis`, its address leads to `other`.
async fn further_connections_are_not_used(redis: &Deployment, other: &Server) {
    let gateway = Gateway::to(redis.master_of("").addr());
    gateway.set_round_trip(ms(10));
    let client = connect_patiently(&format!("redis://{}", gateway.addr())).await;
    let (before, scripts) =
        (gateway.total_connections(), || other.calls("eval") + other.calls("evalsha"));
    gateway.lead_to(other.addr());
    eventually_async("it has tried three more", async || {
        overlapping_calls(&client).await;
        gateway.total_connections() >= before + 3
    })
    .await;
    for _ in 0..5 {
        overlapping_calls(&client).await;
    }
    assert_eq!(scripts(), 0);
}

#[tokio::test]
async fn a_further_connection_that_reaches_another_master_is_not_used() {
    let other = Deployment::replicated();
    further_connections_are_not_used(&Deployment::replicated(), other.master_of("")).await;
}

#[tokio::test]
async fn a_further_connection_that_reaches_a_replica_is_not_used() {
    let redis = Deployment::replicated();
    further_connections_are_not_used(&redis, &redis.nodes()[1]).await;
}
