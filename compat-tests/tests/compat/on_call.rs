//! Java's holders and waiters, as somebody on call sees them and ends their holds.

use compat_tests::{Peer, Redisson};
use redisson_lock::{Client, Config, CounterKind, Finding, Severity};
use testkit::{Deployment, Options, Topology, eventually_async};

use crate::support::{
    Kind, Scene,
    Side::{Java, Rust},
    Stage, cluster, kinds, sentinel,
};

for_versions!(
    a_java_holder_has_a_client_and_a_thread,
    listeners_are_counted_in_both_languages,
    only_the_named_java_threads_hold_is_ended,
    javas_semaphores_and_latches_are_read,
);

fn a_java_holder_has_a_client_and_a_thread(version: Redisson) {
    Stage::new(version).run(async |scene| {
        let lock = scene.in_java("lock").await;
        lock.call("lock()").await;
        let holder = scene.rust.inspect(&scene.name).await.unwrap().unwrap().holders.remove(0);
        assert_eq!(holder.java_thread(), Some(lock.thread_id().await.parse().unwrap()));
        assert_eq!(holder.client_id(), Some(&*scene.java.id().await));
        assert_eq!((holder.held, holder.process), (None, None));
    });
}

/// Two threads of one JVM and a Rust client wait.
async fn two_clients_listen(scene: &mut Scene<'_>, kind: Kind) {
    let _holder = scene.holder(Java, kind).await;
    let listeners = async || scene.rust.inspect(&scene.name).await.unwrap().unwrap().listeners;
    assert_eq!(listeners().await, Some(0));
    for _ in 0..2 {
        scene.actor(Java, kind).await.wait().until_asleep(scene).await;
    }
    eventually_async("Java is counted", async || listeners().await == Some(1)).await;
    let rust = scene.actor(Rust, kind).await.wait();
    eventually_async("both are counted", async || listeners().await == Some(2)).await;
    rust.cancel().await;
    eventually_async("Java is left", async || listeners().await == Some(1)).await;
}

const LISTENED_TO: [Kind; 3] = [Kind::Plain, Kind::Fair, Kind::Write];

fn listeners_are_counted_in_both_languages(version: Redisson) {
    for stage in
        [Stage::new(version), Stage::on(sentinel(), version), Stage::on(cluster(), version)]
    {
        stage.each(LISTENED_TO, two_clients_listen);
    }
}

#[test]
fn listeners_are_counted_on_a_clusters_replicas_in_each_family() {
    let redis = Deployment::start(Topology::Cluster { replicas: 1 }, &Options::new());
    for sharded in ["sharded=OFF", "sharded=AUTO"] {
        let stage = Stage::on(&redis, Redisson::NEWEST).java("listen=SLAVE").java(sharded);
        stage.each(LISTENED_TO, two_clients_listen);
    }
}

fn only_the_named_java_threads_hold_is_ended(version: Redisson) {
    Stage::new(version).each(kinds(version), async |scene, kind| {
        let (lock, mut first) = (scene.in_rust(kind), scene.holder(Java, kind).await);
        let owner = lock.holder().await.unwrap().unwrap().owner;
        let waiting = scene.actor(Java, kind.rival()).await.wait();
        if !kind.polls() {
            waiting.until_asleep(scene).await;
        }
        // The waiter would sleep for the long lease if it were not woken.
        assert!(lock.force_unlock_owner(&owner).await.unwrap());
        let mut second = waiting.finish().await;
        assert!(!lock.force_unlock_owner(&owner).await.unwrap());
        assert!(!first.unlock().await && second.unlock().await);
    });
}

fn javas_semaphores_and_latches_are_read(version: Redisson) {
    Stage::new(version).each(["expirable", "latch"], async |scene, kind| {
        let object = scene.in_java(kind).await;
        let (_waiting, expected) = if kind == "latch" {
            object.call("trySetCount(3)").await;
            (object.start("await()"), (CounterKind::Latch, 3, None, Some(1)))
        } else {
            object.call("trySetPermits(1)").await;
            object.call("acquire(600, SECONDS)").await;
            (object.start("acquire()"), (CounterKind::Semaphore, 0, Some(1), Some(1)))
        };
        eventually_async("it is read", async || {
            let seen = scene.rust.inspect_counter(&scene.name).await.unwrap().unwrap();
            (seen.kind, seen.value, seen.permits_held, seen.listeners) == expected
        })
        .await;
    });
}

#[tokio::test]
async fn a_check_sees_redisson_in_this_database_or_only_in_another() {
    let redis = Deployment::single();
    let java = Peer::shared(Redisson::NEWEST).connect(&redis.url(), &[]).await;
    let severity_in = async |database| {
        let config = Config::from_url(&redis.url()).unwrap().with_database(database);
        let findings = Client::with_config(config).await.unwrap().check("").await.unwrap();
        let about_java = |finding: &&Finding| finding.topic == "redisson";
        findings.iter().find(about_java).unwrap().severity
    };
    assert_eq!([severity_in(0).await, severity_in(1).await], [Severity::Ok, Severity::Warning]);
    let lock = java.get("lock", "order:42").await;
    lock.call("lock()").await;
    assert_eq!([severity_in(0).await, severity_in(2).await], [Severity::Ok, Severity::Failure]);
    lock.call("unlock()").await;
}
