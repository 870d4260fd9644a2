//! Redisson and this library behind a proxy that routes a script by its first key.

use compat_tests::{JavaObject, Redisson};
use futures_util::future::{join_all, try_join_all};
use redisson_lock::{Error, Guard};
use testkit::{Deployment, Keyless, Routing};

use crate::support::{LONG, SHORT, Scene, Stage};

for_versions!(no_name_that_java_holds_is_granted, renewals_land_where_java_looks);

/// Plays `test` behind each kind of proxy, with forty names and Java's locks of those names.
fn behind_each_proxy(
    version: Redisson,
    test: impl AsyncFn(&Scene<'_>, &[String], &[JavaObject]) + Sync,
) {
    for (routing, keyless) in [
        (Routing::Fnv, Keyless::Refused),
        (Routing::Fnv, Keyless::Answered),
        (Routing::Slots, Keyless::Passed),
        (Routing::Containing(":id:2"), Keyless::Passed),
    ] {
        let redis = Deployment::sharded(routing, keyless);
        let stage = Stage::on(&redis, version).rust(|config| config.with_watchdog_timeout(SHORT));
        stage.each([(routing, keyless)], async |scene, _| {
            let names: Vec<_> =
                (0..40).map(|number| format!("{}:id:{number}", scene.name)).collect();
            let java = join_all(names.iter().map(|name| scene.java.get("lock", name))).await;
            test(scene, &names, &java).await;
        });
    }
}

fn no_name_that_java_holds_is_granted(version: Redisson) {
    behind_each_proxy(version, async |scene, names, java| {
        // With a fixed lease, because Redisson's batched renewals go astray here.
        let lock = format!("lock({}, SECONDS)", LONG.as_secs());
        join_all(java.iter().map(|java| java.call(&lock))).await;
        let try_lock = async |name| scene.rust.get_lock(name).try_lock().await;
        // In later rounds the names are frequent enough to share a call, if the client thinks that safe.
        for _ in 0..8 {
            let results = join_all(names.iter().map(try_lock)).await;
            assert_eq!(results.iter().flatten().count(), 0, "granted beside Java");
            assert!(results.iter().all(|result| matches!(result, Err(Error::Busy { .. }))));
        }
    });
}

fn renewals_land_where_java_looks(version: Redisson) {
    behind_each_proxy(version, async |scene, names, java| {
        // One at a time, so that only the renewals could share a call.
        let mut guards = Vec::new();
        for name in names {
            guards.push(scene.rust.get_lock(name).lock().await.unwrap());
        }
        tokio::time::sleep(SHORT + SHORT / 6).await;
        let try_lock = format!("tryLock(0, {}, SECONDS)", LONG.as_secs());
        let granted_to_java = async || {
            let results = join_all(java.iter().map(|java| java.ask::<bool>(&try_lock))).await;
            results.into_iter().filter(|&granted| granted).count()
        };
        assert_eq!(granted_to_java().await, 0, "granted to Java beside us");
        try_join_all(guards.into_iter().map(Guard::unlock)).await.unwrap();
        assert_eq!(granted_to_java().await, names.len());
    });
}
