//! Behind a proxy that routes a script by its first key, each name is looked for where Java has it.

use std::time::Duration;

use futures_util::future::{join_all, try_join_all};
use redisson_lock::{Client, Error, Guard};
use testkit::{Deployment, Keyless, Routing, eventually_async, key_slot};

use crate::rig::{
    assert_cleared, assert_fails, await_renewal, config, connect, connect_leasing, hold_as_java,
    secs,
};
use crate::workout;

macro_rules! behind {
    ($($proxy:ident: $routing:ident, $keyless:ident;)+) => {$(
        mod $proxy {
            use super::*;

            fn start() -> Deployment {
                Deployment::sharded(Routing::$routing, Keyless::$keyless)
            }

            #[tokio::test]
            async fn names_that_java_holds_are_refused() {
                let redis = start();
 all_are_refused(&redis, &connect(&redis.url()).await, &names()).await;
            }

            #[tokio::test]
            async fn holds_stay_on_their_own_servers() {
                let redis = start();
                let client = connect_leasing(&redis.url(), secs(4)).await;
                taken_renewed_and_released_in_place(&redis, &client).await;
                assert_cleared(&redis, "job:").await;
            }

            #[tokio::test]
            async fn every_operation_works() {
                let redis = start();
                workout::everything(&redis, config(&redis.url())).await;
            }
        }
    )+};
}

behind! {
    refusing_info: Fnv, Refused;
    answering_info: Fnv, Answered;
    passing_info_on: Fnv, Passed;
    routing_by_slot: Slots, Passed;
    refusing_keys_of_several_servers: CheckedSlots, Answered;
}

fn names() -> Vec<String> {
    (0..40).map(|number| format!("job:{number}")).collect()
}

async fn all_are_refused(redis: &Deployment, client: &Client, names: &[String]) {
    names.iter().for_each(|name| hold_as_java(redis.master_of(name), name));
    // In later rounds the client has had the time to draw a wrong conclusion about its server.
    for _ in 0..5 {
        let results =
            join_all(names.iter().map(async |name| client.get_lock(name).try_lock().await)).await;
        let granted = results.iter().flatten().count();
        assert_eq!(granted, 0, "of {} locks that Java holds", names.len());
        results.into_iter().for_each(|result| drop(assert_fails!(result, Error::Busy { .. })));
    }
}

async fn taken_renewed_and_released_in_place(redis: &Deployment, client: &Client) {
    let locks: Vec<_> = names().iter().map(|name| client.get_lock(name)).collect();
    let guards = try_join_all(locks.iter().map(|lock| lock.lock())).await.unwrap();
    let assert_in_place = || {
        for (lock, guard) in locks.iter().zip(&guards) {
            let owners = redis.cmd(lock.name(), &["HKEYS", lock.name()]).texts();
            assert_eq!(owners, [guard.owner()], "on the server of {}", lock.name());
        }
    };
    assert_in_place();
    join_all(locks.iter().map(await_renewal)).await;
    assert_in_place();
    try_join_all(guards.into_iter().map(Guard::unlock)).await.unwrap();
    for lock in &locks {
        assert_eq!(redis.cmd(lock.name(), &["EXISTS", lock.name()]).int(), 0, "{}", lock.name());
    }
}

#[tokio::test]
async fn one_cluster_slot_does_not_mean_one_server() {
    let redis = Deployment::sharded(Routing::Fnv, Keyless::Passed);
    let candidates = (0..).map(|number| format!("job:{number}"));
    let names: Vec<_> =
        candidates.filter(|name| key_slot(name) == key_slot("job")).take(12).collect();
    let first = redis.master_of(&names[0]).port();
    assert!(names.iter().any(|name| redis.master_of(name).port() != first));
    all_are_refused(&redis, &connect(&redis.url()).await, &names).await;
}

/// A proxy that passes for a plain Redis, since only `job:2` and `job:20` to `job:29` go elsewhere, and a
/// client that has so far used only other names, often enough for them to share calls.
async fn misled(lease: Duration) -> (Deployment, Client) {
    let redis = Deployment::sharded(Routing::Containing("job:2"), Keyless::Passed);
    let client = connect_leasing(&redis.url(), lease).await;
    let usual: Vec<_> = (300..340).map(|number| format!("job:{number}")).collect();
    eventually_async("the server and the names have been probed", async || {
        all_are_refused(&redis, &client, &usual).await;
        redis.master_of(&usual[0]).calls("eval") > 64 + 20
    })
    .await;
    (redis, client)
}

#[tokio::test]
async fn a_proof_for_some_names_does_not_cover_others_like_them() {
    let (redis, client) = misled(secs(30)).await;
    let mixed = (300..340).zip(0..40).flat_map(|(usual, new)| [usual, new]);
    all_are_refused(&redis, &client, &Vec::from_iter(mixed.map(|number| format!("job:{number}"))))
        .await;
}

#[tokio::test]
async fn renewals_and_releases_that_a_shared_call_takes_astray_are_sent_again() {
    let (redis, client) = misled(secs(4)).await;
    taken_renewed_and_released_in_place(&redis, &client).await;
}

/// A release that is sent again comes late, and an acquire of its name could pass it.
#[tokio::test]
async fn releases_stop_sharing_calls_once_one_has_gone_astray() {
    let (redis, client) = misled(secs(30)).await;
    let calls = || redis.nodes().iter().map(|node| node.calls("evalsha")).sum::<u64>();
    let calls_to_release = async |names: &[String]| {
        let lock = async |name| client.get_lock(name).lock().await;
        let (guards, before) = (try_join_all(names.iter().map(lock)).await.unwrap(), calls());
        try_join_all(guards.into_iter().map(Guard::unlock)).await.unwrap();
        calls() - before
    };
    // Each name is new, so that no probe finds the proxy out. Every other one is on the second server.
    let mut numbers = 0..;
    let mut new_names = |starts: [u32; 2]| {
        let names = numbers.by_ref().zip(starts.into_iter().cycle()).take(40);
        Vec::from_iter(names.map(|(number, start)| format!("job:{start}:{number}")))
    };
    eventually_async("releases share calls", async || {
        calls_to_release(&new_names([1, 1])).await < 40
    })
    .await;
    eventually_async("each release has its own call", async || {
        calls_to_release(&new_names([1, 2])).await;
        // Many times over, since releases that leave one by one share no call either.
        for _ in 0..10 {
            if calls_to_release(&new_names([1, 1])).await < 40 {
                return false;
            }
        }
        true
    })
    .await;
}
