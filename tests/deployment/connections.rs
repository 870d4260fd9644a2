//! IPv6, credentials that change, and the spare connection for large batches.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};

use futures_util::future::try_join_all;
use redisson_lock::{Credentials, Error, Guard};
use testkit::{Deployment, Options, Reply, Server, Topology, eventually_async};

use crate::rig::{assert_fails, await_renewal, config, connect_leasing, connect_with, secs, soon};
use crate::workout;

#[tokio::test]
async fn masters_are_found_at_ipv6_addresses() {
    for topology in [
        Topology::Replicated { replicas: 1 },
        Topology::Sentinel { replicas: 1 },
        Topology::Cluster { replicas: 0 },
    ] {
        let redis = Deployment::start(topology, &Options::new().ipv6());
        workout::everything(&redis, config(&redis.url())).await;
    }
}

#[tokio::test]
async fn a_cluster_redirects_to_an_ipv6_address() {
    let redis = Deployment::start(Topology::Cluster { replicas: 0 }, &Options::new().ipv6());
    let client = connect_with(config(&redis.url()).with_scan_interval(secs(600))).await;
    let migration = redis.begin_migration("job");
    let guard = client.get_lock("job").try_lock().await.unwrap();
    migration.finish();
    guard.unlock().await.unwrap();
}

fn rotate(redis: &Deployment, password: &str) {
    for node in redis.nodes() {
        node.cmd(&["ACL", "SETUSER", "app", "resetpass", &format!(">{password}")]);
        node.cmd(&["CLIENT", "KILL", "USER", "app"]);
    }
}

#[tokio::test]
async fn credentials_rotate_during_a_hold() {
    for topology in [Topology::Single, Topology::Cluster { replicas: 1 }] {
        let redis =
            Deployment::start(topology, &Options::new().user("app", "first", "~* &* +@all"));
        let current = Arc::new(Mutex::new("first"));
        let provided = current.clone();
        let config = config(&redis.url()).with_watchdog_timeout(secs(5)).with_credentials_provider(
            move || {
                std::future::ready(Ok::<_, String>(Credentials::new(
                    "app",
                    *provided.lock().unwrap(),
                )))
            },
        );
        let lock = connect_with(config.clone()).await.get_lock("job");
        let rival = connect_with(config).await.get_lock("job");
        let guard = lock.lock().await.unwrap();
        let waiter = tokio::spawn(async move { rival.lock().await });
        for password in ["second", "third"] {
            await_renewal(&lock).await;
            *current.lock().unwrap() = password;
            rotate(&redis, password);
        }
        await_renewal(&lock).await;
        guard.unlock().await.unwrap();
        soon("the waiter is served", waiter).await.unwrap().unwrap().unlock().await.unwrap();
    }
}

#[tokio::test]
async fn a_password_that_is_withdrawn_ends_the_hold_and_stays_out_of_errors() {
    let redis = Deployment::start(
        Topology::Single,
        &Options::new().user("app", "oldsecret", "~* &* +@all"),
    );
    let lock = connect_leasing(&redis.url(), secs(2)).await.get_lock("job");
    let guard = lock.lock().await.unwrap();
    rotate(&redis, "newsecret");
    let lost = soon("the hold ends", guard.lost()).await;
    let refused = assert_fails!(lock.try_lock().await, Error::Refused { .. }, "password");
    assert!(!format!("{lost} {lost:?} {refused} {refused:?}").contains("secret"));
}

/// The addresses of the connections that have carried an acquire since the last call. The keeper's
/// carries other scripts.
fn acquirers(server: &Server) -> BTreeSet<String> {
    let log = server.cmd(&["SLOWLOG", "GET", "100000"]);
    server.cmd(&["SLOWLOG", "RESET"]);
    let entries = log.items().iter().map(Reply::items);
    let acquires = entries.filter(|entry| entry[3].texts().contains(&"lock.acquire".into()));
    acquires.map(|entry| entry[4].text().into()).collect()
}

#[tokio::test]
async fn large_batches_move_to_a_spare_connection_and_lone_calls_move_back() {
    let logging = Options::new().config("slowlog-log-slower-than 0").config("slowlog-max-len 9999");
    let redis = Deployment::start(Topology::Cluster { replicas: 0 }, &logging);
    let (client, master) = (connect_with(config(&redis.url())).await, redis.master_of("job"));
    let cycle = async || client.get_lock("job").lock().await.unwrap().unlock().await.unwrap();
    cycle().await;
    let mut used = acquirers(master);
    let first = used.first().unwrap().clone();
    eventually_async("a second connection carries a batch", async || {
        // Shows the client how short the link is.
        cycle().await;
        let lock = async |number| client.get_lock(format!("job:{number}")).lock().await;
        let guards = try_join_all((0..600).map(lock)).await.unwrap();
        try_join_all(guards.into_iter().map(Guard::unlock)).await.unwrap();
        used.extend(acquirers(master));
        used.len() > 1
    })
    .await;

    // As a server does with a connection that has been idle for long.
    assert_eq!(master.cmd(&["CLIENT", "KILL", "ADDR", &first]).int(), 1);
    eventually_async("a new connection takes the lone calls", async || {
        cycle().await;
        !acquirers(master).is_subset(&used)
    })
    .await;
    assert_eq!(redis.keys().iter().find(|key| !key.contains(":rl:")), None);
}
