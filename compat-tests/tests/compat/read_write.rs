//! Readers of both languages share one hash.

use std::time::Duration;

use compat_tests::Redisson;
use futures_util::future::join_all;
use testkit::PATIENCE;
use tokio::time::sleep;

use crate::support::{
    Kind::{Plain, Read, Write},
    LONG, SHORT,
    Side::{self, Java, Rust},
    Stage, assert_remains_of, both_ways, once_settled,
};

for_versions!(
    a_reader_outlasts_the_other_sides_reader,
    a_write_release_wakes_every_reader,
    a_rust_downgrade_wakes_java_readers,
    a_java_downgrade_admits_rust_readers,
    a_rust_reader_leaves_a_java_readers_lease_alone,
    a_java_reader_and_a_renewed_rust_reader_both_last,
    only_java_reads_over_a_plain_lock,
);

fn a_reader_outlasts_the_other_sides_reader(version: Redisson) {
    Stage::new(version).each(both_ways(Side::BOTH), async |scene, (creator, leaver)| {
        let mut readers =
            [scene.holder(creator, Read).await, scene.holder(creator.other(), Read).await];
        if creator != leaver {
            readers.reverse();
        }
        for mut reader in readers {
            assert_eq!(reader.hold_count().await, 1);
            assert_remains_of(scene.ask("PTTL").int(), LONG);
            assert!(!scene.admits(Java, Write).await && !scene.admits(Rust, Write).await);
            assert!(reader.unlock().await);
        }
        assert_eq!(scene.keys(), [""; 0]);
    });
}

fn a_write_release_wakes_every_reader(version: Redisson) {
    Stage::new(version).each(Side::BOTH, async |scene, side| {
        let mut writer = scene.holder(side, Write).await;
        let mut readers = Vec::new();
        for _ in 0..3 {
            let reader = scene.actor(side.other(), Read).await.wait();
            reader.until_asleep(scene).await;
            readers.push(reader);
        }
        let woken = once_settled(scene, PATIENCE, async {
            writer.unlock().await;
            join_all(readers.into_iter().map(|reader| reader.finish())).await
        });
        let _readers = woken.await.expect("a reader slept on");
        assert_eq!(scene.ask("HLEN").int(), 4);
    });
}

fn a_rust_downgrade_wakes_java_readers(version: Redisson) {
    Stage::new(version).run(async |scene| {
        let mut writer = scene.holder(Rust, Write).await;
        let mut downgraded = writer.also(scene, Read).await;
        assert!(downgraded.try_lock().await);
        let second = scene.actor(Java, Read).await.wait();
        second.until_asleep(scene).await;
        let first = scene.actor(Java, Read).await.wait();
        let first = first.woken_by(scene, writer.unlock()).await;
        for mut reader in [first, second.finish().await, downgraded] {
            assert!(!scene.admits(Java, Write).await);
            assert!(reader.unlock().await);
        }
        assert_eq!(scene.keys(), [""; 0]);
    });
}

fn a_java_downgrade_admits_rust_readers(version: Redisson) {
    Stage::new(version).rechecking().run(async |scene| {
        let mut writer = scene.holder(Java, Write).await;
        let mut downgraded = writer.also(scene, Read).await;
        assert!(downgraded.try_lock().await);
        let reader = scene.actor(Rust, Read).await.wait();
        reader.until_asleep(scene).await;
        // Java announces no downgrade, so this one is for the timer.
        assert!(writer.unlock().await);
        assert!(reader.finish().await.unlock().await);
        assert!(!scene.admits(Rust, Write).await);
        assert!(downgraded.unlock().await);
    });
}

fn a_rust_reader_leaves_a_java_readers_lease_alone(version: Redisson) {
    let cases = [(SHORT, LONG), (LONG * 2, LONG), (SHORT, Duration::from_secs(1))];
    for (watchdog, java_lease) in cases {
        Stage::new(version).watchdog(watchdog).run(async |scene| {
            let (mut java, mut rust) =
                (scene.actor(Java, Read).await, scene.actor(Rust, Read).await);
            assert!(rust.try_lock_with(None).await);
            assert!(java.try_lock_with(Some(java_lease)).await);
            if watchdog == SHORT {
                // Long enough for a renewal.
                sleep(SHORT / 2).await;
            }
            assert!(rust.unlock().await);
            if java_lease == LONG {
                assert_remains_of(scene.ask("PTTL").int(), LONG);
            } else {
                assert_eq!(scene.keys(), [""; 0]);
            }
        });
    }
}

fn a_java_reader_and_a_renewed_rust_reader_both_last(version: Redisson) {
    Stage::new(version).watchdog(SHORT).each(Side::BOTH, async |scene, leaver| {
        let mut readers =
            [scene.actor(leaver, Read).await, scene.actor(leaver.other(), Read).await];
        for reader in &mut readers {
            assert!(reader.try_lock_with(None).await);
        }
        sleep(SHORT * 3 / 2).await;
        for mut reader in readers {
            assert!(!scene.admits(Java, Write).await);
            assert!(reader.unlock().await);
        }
    });
}

fn only_java_reads_over_a_plain_lock(version: Redisson) {
    Stage::new(version).each(Side::BOTH, async |scene, side| {
        let _holder = scene.holder(side.other(), Plain).await;
        assert_eq!(scene.actor(side, Read).await.try_lock().await, side == Java);
    });
}
