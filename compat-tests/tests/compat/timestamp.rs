//! The timestamp lock, against the hand-written pattern on Spring's `StringRedisTemplate`.

use std::time::Duration;

use compat_tests::{JavaObject, Peer, Redisson};
use redisson_lock::Error;
use tokio::time::sleep;

use crate::support::{Actor, LONG, SHORT, Scene, Side, Stage, assert_remains_of, now_ms};

fn stage() -> Stage<'static> {
    Stage::new(Redisson::NEWEST).watchdog(SHORT)
}

async fn in_java(scene: &Scene<'_>, lease: Duration) -> JavaObject {
    Peer::shared(Redisson::NEWEST).timestamp_lock(&scene.redis.url(), &scene.name, lease).await
}

/// An actor that holds the lock with `lease`, if it can do so at once.
async fn take(scene: &Scene<'_>, side: Side, lease: Duration) -> Option<Actor> {
    let (mut actor, lease) = match side {
        Side::Java => (Actor::java(in_java(scene, lease).await), None),
        Side::Rust => (Actor::rust(scene.rust.get_timestamp_lock(&scene.name)), Some(lease)),
    };
    actor.try_lock_with(lease).await.then_some(actor)
}

#[test]
fn both_sides_count_without_losing_an_update() {
    stage().run(async |scene| {
        let java = [in_java(scene, LONG).await, in_java(scene, LONG).await];
        scene.count_under(&java, &scene.rust.get_timestamp_lock(&scene.name), 50).await;
        assert_eq!(scene.keys(), [""; 0]);
    });
}

#[test]
fn the_value_is_the_expiry_and_a_refusal_leaves_it_alone() {
    stage().each(Side::BOTH, async |scene, side| {
        let mut holder = take(scene, side, LONG).await.unwrap();
        let expiry = scene.ask("GET").int();
        assert_remains_of(expiry - now_ms(), LONG);
        assert!(take(scene, side.other(), LONG * 2).await.is_none());
        assert_eq!(scene.ask("GET").int(), expiry);
        assert!(holder.unlock().await);
        assert_eq!(scene.keys(), [""; 0]);
    });
}

#[test]
fn an_overdue_holder_gives_way_and_spares_its_successor() {
    stage().each(Side::BOTH, async |scene, side| {
        let mut overdue = take(scene, side, Duration::from_secs(1)).await.unwrap();
        let expiry = scene.ask("GET").int();
        let _successor = loop {
            match take(scene, side.other(), LONG).await {
                Some(successor) => break successor,
                None => sleep(Duration::from_millis(20)).await,
            }
        };
        assert!(now_ms() > expiry);
        // The Java pattern's release reports nothing.
        assert_eq!(overdue.unlock().await, side == Side::Java);
        assert_remains_of(scene.ask("GET").int() - now_ms(), LONG);
    });
}

#[test]
fn renewal_keeps_java_out() {
    stage().run(async |scene| {
        let guard = scene.rust.get_timestamp_lock(&scene.name).lock().await.unwrap();
        let java = in_java(scene, LONG).await;
        let mut waiting = java.start("lock()");
        sleep(SHORT * 3 / 2).await;
        assert!(!waiting.is_finished());
        guard.unlock().await.unwrap();
        waiting.value().await;
    });
}

#[test]
fn a_holder_learns_that_a_late_getset_overwrote_it() {
    stage().run(async |scene| {
        let guard = scene.rust.get_timestamp_lock(&scene.name).lock().await.unwrap();
        // The last step of a Java caller that had read an expired value before Rust got in.
        scene.on_key("GETSET", &scene.name, &[&(now_ms() + 60_000).to_string()]);
        assert!(matches!(guard.lost().await, Error::Lost { .. }));
    });
}
