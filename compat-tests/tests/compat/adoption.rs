//! A hold that one owner takes and another releases.

use compat_tests::Redisson;

use crate::support::{Kind, LONG, Side, Stage, kinds};

for_versions!(rust_takes_charge_of_a_java_hold, a_rust_hold_keeps_java_out_while_it_is_handed_on);
for_versions!(from V3_21: a_java_hold_brings_its_token);

fn rust_takes_charge_of_a_java_hold(version: Redisson) {
    Stage::new(version).each(kinds(version), async |scene, kind| {
        let mut java = scene.holder(Side::Java, kind).await;
        assert_eq!(java.try_lock().await, kind.is_reentrant());
        let waiter = scene.actor(Side::Java, kind.rival()).await;
        let lock = scene.in_rust(kind);
        let owner = lock.holder().await.unwrap().unwrap().owner;

        let guard = lock.adopt(&owner).await.unwrap();
        assert_eq!(guard.hold_count().await.unwrap(), 1);
        // The Java thread may serve another request by now, and must not re-enter.
        assert_eq!(java.hold_count().await, 0);
        assert_eq!(java.try_lock().await, kind == Kind::Read);
        assert_eq!(java.unlock().await, kind == Kind::Read);
        assert!(lock.adopt(&owner).await.unwrap_err().is_lost());
        assert!(!scene.admits(Side::Java, kind.rival()).await);

        let waiting = waiter.wait();
        guard.unlock().await.unwrap();
        let mut successor = waiting.finish().await;
        assert!(!java.unlock().await);
        assert!(lock.adopt(&owner).await.unwrap_err().is_lost());
        assert!(successor.unlock().await);
    });
}

fn a_rust_hold_keeps_java_out_while_it_is_handed_on(version: Redisson) {
    Stage::new(version).each(kinds(version), async |scene, kind| {
        let assert_taken = async || {
            // A Java reader that leaves deletes the lock unless it finds another reader's lease.
            assert_eq!(scene.admits(Side::Java, kind).await, kind == Kind::Read);
            assert!(!scene.admits(Side::Java, kind.rival()).await);
        };
        let lock = scene.in_rust(kind);
        let guard = lock.lock().await.unwrap();
        let owner = guard.owner().to_owned();
        guard.expire_in(LONG).await.unwrap();
        assert_taken().await;
        let guard = lock.adopt(&owner).await.unwrap();
        assert_taken().await;
        guard.unlock().await.unwrap();
        assert!(scene.admits(Side::Java, kind.rival()).await);
    });
}

fn a_java_hold_brings_its_token(version: Redisson) {
    Stage::new(version).run(async |scene| {
        let (java, rust) = (scene.in_java("fenced").await, scene.in_rust(Kind::Fenced));
        let token = java.ask(&format!("lockAndGetToken({}, SECONDS)", LONG.as_secs())).await;
        let owner = rust.holder().await.unwrap().unwrap().owner;
        assert!(owner.ends_with(&format!(":{}", java.thread_id().await)));
        let guard = rust.adopt(&owner).await.unwrap();
        assert_eq!(guard.token(), Some(token));
        guard.unlock().await.unwrap();
        assert!(java.ask::<u64>("lockAndGetToken()").await > token);
        java.call("unlock()").await;
    });
}
