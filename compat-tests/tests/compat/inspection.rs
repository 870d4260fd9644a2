//! What Java holds, as `inspect` and `list_locks` show it.

use compat_tests::Redisson;
use redisson_lock::LockKind;

use crate::support::{Kind, Side::Java, Stage};

for_versions!(javas_holders_are_listed, javas_fair_waiters_are_shown);

fn javas_holders_are_listed(version: Redisson) {
    let cases =
        [("lock", LockKind::Exclusive), ("read", LockKind::Read), ("write", LockKind::Write)];
    Stage::new(version).each(cases, async |scene, (in_java, kind)| {
        let lock = scene.in_java(in_java).await;
        lock.call("lock()").await;
        lock.call("lock()").await;
        let listed = scene.rust.list_locks(&scene.name).await.unwrap();
        let [status] = &listed[..] else { panic!("{listed:?}") };
        let [holder] = &status.holders[..] else { panic!("{status:?}") };
        assert_eq!((status.kind, holder.count), (kind, 2));
        assert!(holder.owner.ends_with(&format!(":{}", lock.thread_id().await)), "{holder:?}");
    });
}

fn javas_fair_waiters_are_shown(version: Redisson) {
    Stage::new(version).run(async |scene| {
        let mut holder = scene.holder(Java, Kind::Fair).await;
        let waiter = scene.actor(Java, Kind::Fair).await.wait();
        scene.until_queued(1).await;
        let status = scene.rust.inspect(&scene.name).await.unwrap().unwrap();
        assert_eq!((status.kind, status.waiters), (LockKind::Fair, scene.queue()));
        assert!(holder.unlock().await);
        assert!(waiter.finish().await.unlock().await);
    });
}
