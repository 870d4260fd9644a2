//! What holds for every kind of lock, whichever language holds it and whichever asks.

use std::time::{Duration, Instant};

use compat_tests::Redisson;
use redisson_lock::Error;
use testkit::{PATIENCE, eventually_async};
use tokio::time::{sleep, timeout};

use crate::support::{
    Kind, LONG, SHORT, Scene, Stage, assert_remains_of, both_ways, exclusive_kinds, kinds,
};

for_versions!(
    both_sides_count_without_losing_an_update,
    the_other_side_is_kept_out_until_the_last_release,
    a_renewed_hold_outlives_its_lease,
    an_overdue_holder_gives_way_and_spares_its_successor,
    either_side_breaks_the_others_lock,
    exclusive_kinds_on_one_name_exclude_each_other,
    each_side_reads_the_others_owner,
    a_forced_unlock_from_java_reaches_lost_by_its_message,
);

/// Two Java threads and two Rust tasks share a counter under a lock of this kind.
pub async fn contend(scene: &Scene<'_>, kind: Kind, rounds: u32) {
    let java = [scene.in_java(kind.in_java()).await, scene.in_java(kind.in_java()).await];
    scene.count_under(&java, &scene.in_rust(kind), rounds).await;
    let mut left = scene.keys();
    left.retain(|key| !key.starts_with("redisson_lock_token"));
    assert_eq!(left, [""; 0]);
}

fn both_sides_count_without_losing_an_update(version: Redisson) {
    Stage::new(version).each(exclusive_kinds(version), async |scene, kind| {
        contend(scene, kind, 50).await;
    });
}

fn the_other_side_is_kept_out_until_the_last_release(version: Redisson) {
    Stage::new(version).each(both_ways(kinds(version)), async |scene, (kind, side)| {
        let onlooker = scene.actor(side.other(), kind).await;
        let mut holder = scene.holder(side, kind).await;
        assert_remains_of(onlooker.remaining().await, LONG);
        for _ in 0..2 {
            assert_eq!(holder.try_lock().await, kind.is_reentrant());
        }
        for count in (1..=if kind.is_reentrant() { 3 } else { 1 }).rev() {
            assert_eq!(holder.hold_count().await, count);
            assert!(scene.ask("HVALS").texts().contains(&count.to_string()));
            assert!(onlooker.is_locked().await);
            assert!(!scene.admits(side.other(), kind.rival()).await);
            assert!(holder.unlock().await);
        }
        assert!(!onlooker.is_locked().await);
        assert_eq!(onlooker.remaining().await, -2);
        assert!(scene.admits(side.other(), kind.rival()).await);
    });
}

fn a_renewed_hold_outlives_its_lease(version: Redisson) {
    let stage = Stage::new(version).watchdog(SHORT);
    stage.each(both_ways(kinds(version)), async |scene, (kind, side)| {
        let mut holder = scene.actor(side, kind).await;
        assert!(holder.try_lock_with(None).await);
        sleep(SHORT * 3 / 2).await;
        assert!(!scene.admits(side.other(), kind.rival()).await);
        assert!(scene.ask("PTTL").int() <= SHORT.as_millis() as i64);
        assert!(holder.unlock().await);
        assert!(scene.admits(side.other(), kind.rival()).await);
    });
}

fn an_overdue_holder_gives_way_and_spares_its_successor(version: Redisson) {
    const LEASE: Duration = Duration::from_millis(1500);
    Stage::new(version).each(both_ways(kinds(version)), async |scene, (kind, side)| {
        let mut overdue = scene.actor(side, kind).await;
        let start = Instant::now();
        assert!(overdue.try_lock_with(Some(LEASE)).await);
        let successor = scene.actor(side.other(), kind.rival()).await;
        let mut successor = successor.outwait(kind, version).finish().await;
        // Redis counts in whole ms.
        assert!(start.elapsed() > LEASE - Duration::from_millis(2));
        assert!(!overdue.unlock().await);
        assert_eq!(successor.hold_count().await, 1);
        assert_remains_of(scene.ask("PTTL").int(), LONG);
        assert!(successor.unlock().await);
    });
}

fn either_side_breaks_the_others_lock(version: Redisson) {
    Stage::new(version).each(both_ways(kinds(version)), async |scene, (kind, side)| {
        let mut holder = scene.holder(side, kind).await;
        let breaker = scene.actor(side.other(), kind).await;
        assert!(breaker.force_unlock().await);
        assert!(!breaker.force_unlock().await);
        let successor = scene.holder(side.other(), kind.rival()).await;
        assert_eq!(holder.hold_count().await, 0);
        assert!(!holder.unlock().await);
        assert_eq!(successor.hold_count().await, 1);
    });
}

fn exclusive_kinds_on_one_name_exclude_each_other(version: Redisson) {
    let kinds = || exclusive_kinds(version).filter(|&kind| kind != Kind::Write);
    Stage::new(version).each(both_ways(kinds()), async |scene, (held, side)| {
        let _holder = scene.holder(side, held).await;
        for wanted in kinds() {
            assert!(!scene.admits(side.other(), wanted).await, "{wanted:?} got in");
        }
    });
}

fn each_side_reads_the_others_owner(version: Redisson) {
    Stage::new(version).run(async |scene| {
        let (java, rust) = (scene.in_java("lock").await, scene.in_rust(Kind::Plain));
        for _ in 0..2 {
            java.call("lock(600, SECONDS)").await;
        }
        let holder = rust.holder().await.unwrap().unwrap();
        assert_eq!(scene.ask("HKEYS").texts(), [holder.owner.as_str()]);
        assert!(holder.owner.ends_with(&format!(":{}", java.thread_id().await)));
        assert_eq!(holder.count, 2);
        java.call("forceUnlock()").await;

        // The number in a Rust owner is no Java thread's, even where the two are equal.
        let guard = rust.lock().await.unwrap();
        assert_eq!(scene.ask("HKEYS").texts(), [guard.owner()]);
        let (client, number) = guard.owner().split_once(':').unwrap();
        assert_eq!(client, scene.rust.id());
        assert!(!java.ask::<bool>(&format!("isHeldByThread({number})")).await);
    });
}

fn a_forced_unlock_from_java_reaches_lost_by_its_message(version: Redisson) {
    // A long watchdog timeout, so that no renewal can bring the news.
    Stage::new(version).watchdog(LONG).run(async |scene| {
        let java = scene.in_java("lock").await;
        let guard = scene.in_rust(Kind::Plain).lock().await.unwrap();
        let mut lost = std::pin::pin!(guard.lost());
        tokio::select! {
            error = &mut lost => panic!("{error}"),
            () = eventually_async("the holder listens", async || scene.has_listener("CHANNELS")) => {}
        }
        assert!(java.ask::<bool>("forceUnlock()").await);
        let error = timeout(PATIENCE, lost).await.expect("the holder was not told");
        assert!(matches!(error, Error::Lost { .. }), "{error}");
        assert!(!guard.is_valid());
    });
}
