//! Multi-locks meet only on their members, whatever each side's algorithm.

use compat_tests::{JavaObject, Peer, Redisson};
use redisson_lock::{Client, Lock};
use testkit::{Server, eventually_async};

use crate::support::{Actor, Kind, Scene, Side, Stage};

for_versions!(
    multi_locks_in_opposite_orders_exclude_each_other,
    a_multi_lock_holds_all_its_members_or_none,
    a_majority_of_servers_decides_a_red_lock,
);

/// Java's lock over the scene's name and two more, and Rust's over the same in the other order.
async fn multi_locks(scene: &Scene<'_>, version: Redisson) -> (JavaObject, Lock) {
    let names = [format!("{}a", scene.name), scene.name.clone(), format!("{}z", scene.name)];
    let mut members = Vec::new();
    for name in &names {
        members.push(scene.java.get("lock", name).await);
    }
    let rust = scene.rust.get_multi_lock(names.iter().rev().map(|name| scene.rust.get_lock(name)));
    (Peer::shared(version).combine("multi", &members).await, rust)
}

fn actor(side: Side, java: &JavaObject, rust: &Lock) -> Actor {
    match side {
        Side::Java => Actor::java(java.clone()),
        Side::Rust => Actor::rust(rust.clone()),
    }
}

fn multi_locks_in_opposite_orders_exclude_each_other(version: Redisson) {
    Stage::new(version).run(async |scene| {
        let (java, rust) = multi_locks(scene, version).await;
        scene.count_under(&[java, multi_locks(scene, version).await.0], &rust, 25).await;
        assert_eq!(scene.keys(), [""; 0]);
    });
}

fn a_multi_lock_holds_all_its_members_or_none(version: Redisson) {
    Stage::new(version).each(Side::BOTH, async |scene, side| {
        let (java, rust) = multi_locks(scene, version).await;
        let mut member = scene.holder(side.other(), Kind::Plain).await;
        let mut multi = actor(side, &java, &rust);
        assert!(!multi.try_lock_with(None).await);
        testkit::eventually_async("the others are free", async || {
            scene.keys() == [scene.name.as_str()]
        })
        .await;

        let mut multi = multi.wait().woken_by(scene, member.unlock()).await;
        assert_eq!(scene.keys().len(), 3);
        assert!(!member.try_lock().await);
        assert!(!actor(side.other(), &java, &rust).try_lock_with(None).await);
        assert!(multi.unlock().await);
        assert_eq!(scene.keys(), [""; 0]);
    });
}

fn a_majority_of_servers_decides_a_red_lock(version: Redisson) {
    let (servers, jvm) = ([(); 3].map(|()| Server::start()), Peer::shared(version));
    Stage::new(version).run(async |scene| {
        let (mut clients, mut in_java, mut in_rust) = (Vec::new(), Vec::new(), Vec::new());
        for server in &servers {
            let java = jvm.connect(&server.url(), &[]).await;
            let rust = Client::connect(&server.url()).await.unwrap();
            in_java.push(java.get("lock", &scene.name).await);
            in_rust.push(rust.get_lock(&scene.name));
            clients.push((java, rust));
        }
        let (java, rust) =
            (jvm.combine("red", &in_java).await, scene.rust.get_red_lock(in_rust.clone()));
        scene.count_under(std::slice::from_ref(&java), &rust, 25).await;

        // A member that answered late is given back after the call has returned.
        let until_free = async |number: usize| {
            let is_free = async || !in_rust[number].is_locked().await.unwrap();
            eventually_async("the member is free", is_free).await;
        };
        for side in Side::BOTH {
            tokio::join!(until_free(0), until_free(1), until_free(2));
            let mut red = actor(side, &java, &rust);
            let mut members = [0, 2].map(|n| actor(side.other(), &in_java[n], &in_rust[n]));
            for member in &mut members {
                assert!(member.try_lock().await);
            }
            assert!(!red.try_lock_with(None).await, "{side:?} got in on one server of three");
            until_free(1).await;
            assert!(members[0].unlock().await);
            assert!(red.try_lock_with(None).await, "{side:?} was refused with two of three");
            assert!(members[1].unlock().await);
            assert!(!actor(side.other(), &java, &rust).try_lock_with(None).await);
            assert!(red.unlock().await);
        }
    });
}
