//! Redisson beside us on replicated servers, Sentinel and Cluster.

use std::sync::Arc;

use compat_tests::Redisson;
use redisson_lock::PubSubMode;
use testkit::{Deployment, Options, Topology, eventually_async};
use tokio::task::spawn_blocking;

use crate::{
    locks::contend,
    support::{Kind, Side, Stage, both_ways, cluster, exclusive_kinds, sentinel},
    synchronizers::{SYNCHRONIZERS, let_through},
    wake_up::{hand_over, pairs},
};

for_versions!(
    on_a_cluster,
    on_sentinel,
    on_replicated_servers,
    nothing_is_granted_while_java_locks_on_a_second_master,
);

fn every_kind_wakes_the_other_side(stage: &Stage<'_>, version: Redisson) {
    stage.each(both_ways(pairs(version)), async |scene, (kinds, side)| {
        hand_over(scene, kinds, side).await;
    });
    stage.each(both_ways(SYNCHRONIZERS), async |scene, (synchronizer, side)| {
        let_through(scene, synchronizer, side).await;
    });
}

fn every_kind_is_shared(redis: &Deployment, version: Redisson) {
    let mut stage = Stage::on(redis, version);
    if version == Redisson::V3_21 {
        // If a replica takes over a second to acknowledge, this version repeats an unlock, which throws.
        stage = stage.java("checkSlaves=false");
    }
    stage.each(exclusive_kinds(version), async |scene, kind| contend(scene, kind, 15).await);
    every_kind_wakes_the_other_side(&stage, version);
}

fn on_a_cluster(version: Redisson) {
    every_kind_is_shared(cluster(), version);
}

fn on_sentinel(version: Redisson) {
    every_kind_is_shared(sentinel(), version);
}

fn on_replicated_servers(version: Redisson) {
    every_kind_is_shared(&Deployment::replicated(), version);
}

/// The master crashes, and Java locks on a promoted replica. Then the former master is back, empty, and
/// the other replica still follows it.
fn nothing_is_granted_while_java_locks_on_a_second_master(version: Redisson) {
    let redis = Deployment::start(Topology::Replicated { replicas: 2 }, &Options::new());
    let [former, promoted, _] = redis.nodes() else { panic!("three nodes") };
    let mut stage = Stage::on(&redis, version);
    if version >= Redisson::V3_21 {
        // The promoted one has no replica to acknowledge Java's lock.
        stage = stage.java("checkSlaves=false");
    }
    stage.run(async |scene| {
        former.kill();
        promoted.cmd(&["REPLICAOF", "NO", "ONE"]);
        let java = scene.in_java("lock").await;
        // Its calls fail until it has heard of the new master.
        eventually_async("Java holds the lock", async || {
            java.start("tryLock(0, 600, SECONDS)").outcome().await.as_deref() == Ok("true")
        })
        .await;
        let lock = scene.in_rust(Kind::Plain);
        let is_busy = async || lock.try_lock().await.is_err_and(|error| error.is_busy());
        eventually_async("Rust has found Java's hold", is_busy).await;

        former.restart();
        eventually_async("Rust has seen both masters", async || {
            let error = lock.try_lock().await.expect_err("both languages hold the lock");
            error.to_string().contains(&format!("{} is a master too", former.addr()))
        })
        .await;

        former.cmd(&["REPLICAOF", "127.0.0.1", &promoted.port().to_string()]);
        eventually_async("Rust is answered again", is_busy).await;
    });
}

#[test]
fn each_pub_sub_family_wakes_both_ways() {
    let mut families = vec![("OFF", PubSubMode::Classic, "CHANNELS")];
    // Older servers have only the one.
    if cluster().nodes()[0].version() >= (7, 0) {
        families.push(("ON", PubSubMode::Sharded, "SHARDCHANNELS"));
    }
    for (java_mode, matching, listing) in families {
        let stage = Stage::on(cluster(), Redisson::NEWEST).java(&format!("sharded={java_mode}"));
        stage.run(async |scene| {
            let mut holder = scene.holder(Side::Rust, Kind::Plain).await;
            let waiting = scene.actor(Side::Java, Kind::Plain).await.wait();
            waiting.until_asleep(scene).await;
            assert!(scene.has_listener(listing), "Java did not subscribe as it was told to");
            waiting.woken_by(scene, holder.unlock()).await;
        });
        every_kind_wakes_the_other_side(&stage, Redisson::NEWEST);
        let restricted = stage.rust(|config| config.with_pubsub_mode(matching));
        every_kind_wakes_the_other_side(&restricted, Redisson::NEWEST);
    }
}

fn a_hold_and_its_waiter_survive_a_failover(redis: Deployment) {
    let redis = Arc::new(redis);
    let stage = Stage::on(&redis, Redisson::NEWEST);
    for side in Side::BOTH {
        stage.run(async |scene| {
            let mut holder = scene.actor(side, Kind::Plain).await;
            assert!(holder.try_lock_with(None).await);
            let waiting = scene.actor(side.other(), Kind::Plain).await.wait();
            waiting.until_asleep(scene).await;
            let (servers, name) = (redis.clone(), scene.name.clone());
            spawn_blocking(move || servers.failover(&name).port()).await.unwrap();
            // Until Redisson has heard of the new master, its writes fail.
            let probe = scene.java.get("lock", &format!("{}probe", scene.tag())).await;
            eventually_async("Java can write", async || {
                probe.start("forceUnlock()").outcome().await.is_ok()
            })
            .await;
            assert_eq!(holder.hold_count().await, 1);
            // A Java waiter that misses the message while it subscribes again sleeps for a lease.
            let listens =
                async || scene.has_listener("CHANNELS") || scene.has_listener("SHARDCHANNELS");
            eventually_async("the waiter listens", listens).await;
            assert!(!waiting.is_finished());
            assert!(holder.unlock().await);
            assert!(waiting.finish().await.unlock().await);
        });
    }
}

#[test]
fn both_sides_follow_a_sentinel_failover() {
    a_hold_and_its_waiter_survive_a_failover(Deployment::sentinel());
}

#[test]
fn both_sides_follow_a_cluster_failover() {
    a_hold_and_its_waiter_survive_a_failover(Deployment::cluster());
}
