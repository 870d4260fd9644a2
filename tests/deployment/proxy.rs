//! Behind a proxy that routes a script by its first key, each name is looked for where Java has it.

use futures_util::future::{join_all, try_join_all};
use redisson_lock::{Client, Error, Guard};
use testkit::{Deployment, Keyless, Routing, eventually_async, key_slot};

use crate::rig::{
    assert_cleared, assert_fails, await_renewal, config, connect, connect_leasing, connect_with,
    hold_as_java, secs,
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
                taken_renewed_and_released_in_place(&start()).await;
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

async fn taken_renewed_and_released_in_place(redis: &Deployment) {
    let client = connect_leasing(&redis.url(), secs(4)).await;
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
    assert_cleared(redis, "job:").await;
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

/// Such a proxy looks like a plain Redis for as long as only the first server's names are used.
#[tokio::test]
async fn a_proof_for_one_prefix_does_not_cover_another() {
    let pairs = [
        ("us:job:", "eu:job:"),
        ("shop:1:job:", "shop:2:job:"),
        ("app:us_", "app:eu_"),
        ("us-", "eu-"),
    ];
    for (usual, other) in pairs {
        let redis = Deployment::sharded(Routing::Prefix(other), Keyless::Passed);
        let client = connect(&redis.url()).await;
        let names = |prefixes: &[&str]| -> Vec<_> {
            (0..40).zip(prefixes.iter().cycle()).map(|(n, prefix)| format!("{prefix}{n}")).collect()
        };
        eventually_async("the first server has been probed", async || {
            all_are_refused(&redis, &client, &names(&[usual])).await;
            redis.master_of(usual).calls("eval") > 64
        })
        .await;
        all_are_refused(&redis, &client, &names(&[usual, other])).await;
    }
}

#[tokio::test]
async fn a_route_within_a_prefix_shows_in_the_names_that_are_probed() {
    let (redis, names) = (Deployment::sharded(Routing::Prefix("job:2"), Keyless::Passed), names());
    names.iter().for_each(|name| hold_as_java(redis.master_of(name), name));
    // Only the first batch of a prefix is probed, so all the calls are made before the client has connected.
    let first = redis.master_of("job:0");
    first.pause();
    let client = connect_with(config(&redis.url()).with_lazy_initialization(true)).await;
    let tries = join_all(names.iter().map(async |name| client.get_lock(name).try_lock().await));
    let (results, ()) = tokio::join!(biased; tries, async { first.resume() });
    results.into_iter().for_each(|result| drop(assert_fails!(result, Error::Busy { .. })));
}

#[tokio::test]
async fn without_shared_calls_any_route_is_followed() {
    let redis = Deployment::sharded(Routing::Prefix("job:2"), Keyless::Passed);
    let client = connect_with(config(&redis.url()).with_shared_calls(false)).await;
    all_are_refused(&redis, &client, &names()[3..20]).await;
    all_are_refused(&redis, &client, &names()).await;
}
