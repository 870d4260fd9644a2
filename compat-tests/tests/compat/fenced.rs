//! One sequence of fencing tokens for both languages.

use compat_tests::Redisson;
use redisson_lock::Owner;

use crate::support::{Kind, Stage};

for_versions!(from V3_21: tokens_rise_across_both_sides, only_java_raises_the_token_on_re_entry);

fn tokens_rise_across_both_sides(version: Redisson) {
    // Beyond 2^32, to catch a narrow integer on either side.
    Stage::new(version).each([0, 1 << 40], async |scene, start: u64| {
        let (java, rust) = (scene.in_java("fenced").await, scene.in_rust(Kind::Fenced));
        if start > 0 {
            scene.on_key(
                "SET",
                &format!("redisson_lock_token:{}", scene.tag()),
                &[&start.to_string()],
            );
        }
        for token in (start + 1..start + 10).step_by(2) {
            assert_eq!(java.ask::<u64>("lockAndGetToken()").await, token);
            assert!(rust.try_lock().await.is_err());
            assert_eq!(rust.current_token().await.unwrap(), token);
            java.call("unlock()").await;

            let guard = rust.lock().await.unwrap();
            assert_eq!(guard.token(), Some(token + 1));
            assert!(!java.ask::<bool>("tryLock()").await);
            assert_eq!(java.ask::<u64>("getToken()").await, token + 1);
            if token % 4 == 1 {
                guard.unlock().await.unwrap();
            } else {
                assert!(java.ask::<bool>("forceUnlock()").await);
            }
        }
    });
}

fn only_java_raises_the_token_on_re_entry(version: Redisson) {
    Stage::new(version).run(async |scene| {
        let rust = scene.in_rust(Kind::Fenced).with_owner(&Owner::new());
        let java = scene.in_java("fenced").await;
        for guard in [rust.lock().await.unwrap(), rust.lock().await.unwrap()] {
            assert_eq!(guard.token(), Some(1));
            guard.unlock().await.unwrap();
        }
        for token in [2, 3] {
            assert_eq!(java.ask::<u64>("lockAndGetToken()").await, token);
        }
        java.call("forceUnlock()").await;
    });
}
