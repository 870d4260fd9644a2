//! Many operations travel in few calls. Each test counts on a server of its own.

use std::time::Duration;

use futures_util::future::try_join_all;
use redisson_lock::{Client, Guard};
use testkit::{Deployment, Relay, Server, eventually_async};

use crate::harness::{LONG, fails, patient_config};

const LOCKS: u64 = 500;

fn script_calls(server: &Server) -> u64 {
    server.calls("evalsha") + server.calls("eval")
}

async fn lock_many(client: &Client) -> Vec<Guard> {
    let lock = async |number| client.get_lock(format!("job:{number}")).lock().await;
    try_join_all((0..LOCKS).map(lock)).await.unwrap()
}

#[tokio::test]
async fn operations_that_are_ready_together_share_calls_and_acknowledgements() {
    let redis = Deployment::replicated();
    // A server that answers as fast as the calls are made would get them one by one.
    let relay = Relay::in_front_of(&redis);
    relay.set_round_trip(Duration::from_millis(20));
    let client = Client::with_config(patient_config(&relay.url(), LONG)).await.unwrap();
    let cycle = async || {
        try_join_all(lock_many(&client).await.into_iter().map(Guard::unlock)).await.unwrap()
    };
    let master = redis.master_of("job");
    // `EVAL` is for the probes, and for the first call on each of up to four connections.
    let counts = || (master.calls("evalsha"), master.calls("wait"));
    let (mut calls, mut waits) = (0, 0);
    // Names share calls once they have been used a few times.
    eventually_async("a cycle takes few calls", async || {
        let before = counts();
        cycle().await;
        (calls, waits) = (counts().0 - before.0 + 4, counts().1 - before.1);
        calls <= 2 * LOCKS / 10
    })
    .await;
    assert!((1..=calls).contains(&waits), "{waits} WAITs for {calls} calls");
}

#[tokio::test]
async fn renewals_share_calls() {
    const LEASE: Duration = Duration::from_secs(6);
    let server = Server::start();
    let client = Client::with_config(patient_config(&server.url(), LEASE)).await.unwrap();
    let guards = lock_many(&client).await;
    let counts = || (script_calls(&server), server.calls("pexpire"));
    // The first round also has the probes, and one that is answered late is repeated name by name.
    eventually_async("a round of renewals takes few calls", async || {
        let before = counts();
        eventually_async("all are renewed", async || counts().1 >= before.1 + LOCKS).await;
        counts().0 - before.0 <= LOCKS / 10
    })
    .await;
    assert!(guards.iter().all(|guard| guard.is_valid()));
}

#[tokio::test]
async fn a_lone_cycle_is_two_calls_and_leaves_no_key() {
    let server = Server::start();
    let lock = Client::connect(&server.url()).await.unwrap().get_lock("job");
    lock.is_locked().await.unwrap();
    let before = script_calls(&server);
    lock.lock().await.unwrap().unlock().await.unwrap();
    assert_eq!((script_calls(&server) - before, server.keys()), (2, Vec::new()));
}

#[tokio::test]
async fn a_release_and_the_next_local_acquire_share_a_call() {
    let server = Server::start();
    let lock = Client::connect(&server.url()).await.unwrap().get_lock("job");
    try_join_all((0..LOCKS).map(|_| lock.run(async |_| ()))).await.unwrap();
    let calls = script_calls(&server);
    assert!(calls < LOCKS * 3 / 2, "{calls} calls");
}

#[tokio::test]
async fn a_foreign_key_in_a_batch_fails_only_itself() {
    let server = Server::start();
    server.cmd(&["SET", "taken", "text"]);
    let client = Client::connect(&server.url()).await.unwrap();
    let [before, foreign, after] = ["before", "taken", "after"].map(|name| client.get_lock(name));
    let results = tokio::join!(before.lock(), foreign.lock(), after.lock());
    fails!(results.1, ForeignKey);
    tokio::try_join!(results.0.unwrap().unlock(), results.2.unwrap().unlock()).unwrap();
}
