//! Multi-locks that race each other, wait in fair queues, or have very many members.

use std::sync::Barrier;

use futures_util::future::join_all;
use redisson_lock::{Client, Error};
use testkit::{Deployment, PATIENCE, eventually_async};
use tokio::runtime::Handle;

use crate::rig::{config, connect, connect_with, keys_of, meanwhile, ms, secs, soon};
use crate::setup::{link_to, within_seconds};

/// A thread for each client tries the same free multi-lock at the same moment, round after round.
fn assert_one_wins(clients: [&Client; 2]) {
    const ROUNDS: usize = 400;
    let (runtime, barrier) = (Handle::current(), Barrier::new(2));
    let race = |client: &Client| -> Vec<_> {
        let round = |round| {
            let members = ["a", "b", "c"].map(|name| client.get_lock(format!("{name}:{round}")));
            let lock = client.get_multi_lock(members);
            barrier.wait();
            let result = runtime.block_on(lock.try_lock());
            // The winner keeps its guard until both have their answer.
            barrier.wait();
            result.map(drop)
        };
        (0..ROUNDS).map(round).collect()
    };
    let [first, second] = std::thread::scope(|scope| {
        clients.map(|client| scope.spawn(|| race(client))).map(|thread| thread.join().unwrap())
    });
    let has_one_winner = |round: &(_, _)| {
        matches!(round, (Ok(()), Err(Error::Busy { .. })) | (Err(Error::Busy { .. }), Ok(())))
    };
    let wrong: Vec<_> = first.into_iter().zip(second).filter(|it| !has_one_winner(it)).collect();
    assert!(wrong.is_empty(), "{} of {ROUNDS} rounds ended like {:?}", wrong.len(), wrong[0]);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn one_of_two_threads_gets_a_free_multi_lock() {
    let redis = Deployment::single();
    let client = connect(&redis.url()).await;
    meanwhile(|| assert_one_wins([&client, &client]));
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn one_of_two_clients_gets_a_free_multi_lock() {
    let redis = Deployment::single();
    let (first, second) = (connect(&redis.url()).await, connect(&redis.url()).await);
    meanwhile(|| assert_one_wins([&first, &second]));
}

#[tokio::test]
async fn a_multi_lock_of_fair_locks_that_always_have_waiters_gets_its_turn() {
    const NAMES: [&str; 2] = ["a", "b"];
    let redis = Deployment::single();
    let relay = link_to(&redis, ms(1));
    let (client, others) = (connect(&relay.url()).await, connect(&relay.url()).await);
    let contending = join_all(NAMES.repeat(4).into_iter().map(async |name| {
        loop {
            others.get_fair_lock(name).run(|_| tokio::time::sleep(ms(20))).await.unwrap();
        }
    }));
    let taking = async {
        let both = client.get_multi_lock(NAMES.map(|name| client.get_fair_lock(name)));
        for _ in 0..3 {
            // Lets the queues fill.
            tokio::time::sleep(ms(200)).await;
            let guard = within_seconds("the multi-lock gets its turn", both.lock()).await;
            guard.unwrap().unlock().await.unwrap();
        }
    };
    tokio::select! {
        _ = contending => unreachable!("they contend for ever"),
        () = taking => {}
    }
}

/// If callers waited for one member while they held a later one, the heads of the two queues would keep
/// waiting for each other, for longer each time.
#[tokio::test]
async fn callers_that_wait_for_different_members_all_get_through() {
    const CALLERS: usize = 24;
    let redis = Deployment::single();
    let relay = link_to(&redis, ms(1));
    let (client, other) = (connect(&relay.url()).await, connect(&relay.url()).await);
    let both = client.get_multi_lock(["a", "b"].map(|name| client.get_fair_lock(name)));
    let (mut callers, mut guards) = (tokio::task::JoinSet::new(), Vec::new());
    for name in ["b", "a"] {
        guards.push(other.get_fair_lock(name).lock().await.unwrap());
        for both in vec![both.clone(); CALLERS] {
            callers.spawn(async move { both.run(|_| tokio::time::sleep(ms(1))).await.unwrap() });
        }
        let queue = format!("redisson_lock_queue:{{{name}}}");
        let is_full = async || redis.cmd("", &["LLEN", &queue]).int() == CALLERS as i64;
        eventually_async("they wait for that member", is_full).await;
    }
    drop(guards);
    soon("all have had the lock", callers.join_all()).await;
}

#[tokio::test]
async fn run_takes_and_releases_thousands_of_members() {
    const MEMBERS: usize = 15_000;
    let redis = Deployment::single();
    let patient = config(&redis.url()).with_response_timeout(PATIENCE);
    let client = connect_with(patient.with_watchdog_timeout(secs(90))).await;
    let members = (0..MEMBERS).map(|number| client.get_lock(format!("job:{number}")));
    let lock = client.get_multi_lock(members);
    let held = lock.run(async |_| keys_of(&redis, "job").len()).await.unwrap();
    assert_eq!((held, keys_of(&redis, "job").len()), (MEMBERS, 0));
}
