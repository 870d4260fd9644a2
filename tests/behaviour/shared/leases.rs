//! Renewal, fixed leases, maximum holds, `extend` and `expire_in`.

use std::{
    sync::{Arc, Barrier},
    time::{Duration, Instant},
};

use redisson_lock::Owner;
use testkit::eventually_async;
use tokio::time::sleep;

use crate::harness::{Case, Kind, LEASE, LONG, Suite, WORKERS, assert_mentions, fails, ms, timed};

/// Redis and the test read different clocks, in whole ms.
const ROUNDING: Duration = ms(20);

async fn remaining(case: &Case<'_>) -> Duration {
    case.lock().remaining_lease().await.unwrap().expect("it is held")
}

#[test]
fn it_is_kept_while_every_worker_is_blocked_for_three_leases() {
    // Longer than elsewhere, since dozens of clients shake hands at once.
    const LEASE: Duration = Duration::from_secs(8);
    Suite::over(Kind::has_lease).with_watchdog(LEASE).with_own_clients().run(async |case| {
        let taken = case.subject().take().await;
        let together = Arc::new(Barrier::new(WORKERS + 1));
        let block = move || {
            together.wait();
            std::thread::sleep(LEASE * 3);
        };
        for _ in 0..WORKERS {
            let block = block.clone();
            tokio::spawn(async move { block() });
        }
        block();
        assert!(taken.hold().is_valid());
        case.assert_taken().await;
        taken.release().await.unwrap();
    });
}

#[test]
fn a_fixed_lease_ends_and_the_guard_knows_before_the_next_holder_starts() {
    Suite::over(Kind::has_lease).with_watchdog(LEASE).run(async |case| {
        let (start, lease) = (Instant::now(), LEASE + ms(500));
        let overdue = case.subject().with_lease(lease).take().await;
        let successor = case.rival().take().await;
        assert!(!overdue.hold().is_valid());
        assert!(start.elapsed() + ROUNDING >= lease);
        assert_mentions(&overdue.hold().lost().await.to_string(), &[&case.name, "lease ran out"]);

        fails!(overdue.hold().extend(LONG).await, Lost);
        fails!(overdue.release().await, Lost);
        assert!(successor.hold().is_held().await.unwrap());
        successor.release().await.unwrap();
    });
}

#[test]
fn an_overdue_holder_does_not_hold_up_its_own_client() {
    Suite::over(Kind::has_lease).run(async |case| {
        let overdue = case.subject().with_lease(LEASE / 2).take().await;
        let successor = case.local_rival().take().await;
        assert!(!overdue.hold().is_valid());
        drop(overdue);
        fails!(case.subject().try_take(Duration::ZERO).await, Busy);
        successor.release().await.unwrap();
    });
}

#[test]
fn an_inner_lease_neither_ends_nor_prolongs_the_outer_hold() {
    Suite::over(Kind::is_reentrant).with_watchdog(LEASE).run(async |case| {
        let mine = case.lock().with_owner(&Owner::new());
        let outer = mine.lock().await.unwrap();
        let long = mine.clone().with_lease(LONG).lock().await.unwrap();
        assert!(remaining(case).await <= LEASE + ROUNDING);
        long.unlock().await.unwrap();
        let short = mine.clone().with_lease(ms(50)).lock().await.unwrap();
        sleep(LEASE + ms(200)).await;
        assert!(outer.is_valid() && short.is_valid());
        short.unlock().await.unwrap();
        case.assert_taken().await;
        outer.unlock().await.unwrap();
    });
}

#[test]
fn an_inner_renewed_hold_ends_with_the_outer_lease() {
    Suite::over(Kind::is_reentrant).run(async |case| {
        let mine = case.lock().with_owner(&Owner::new());
        let _outer = mine.clone().with_lease(LEASE).lock().await.unwrap();
        let inner = mine.lock().await.unwrap();
        case.rival().cycle().await;
        assert!(!inner.is_valid());
        fails!(mine.lock().await, Lost);
    });
}

#[test]
fn a_maximum_hold_is_renewed_up_to_its_end() {
    Suite::locks().with_watchdog(LEASE).run(async |case| {
        let (start, most) = (Instant::now(), LEASE * 3 / 2);
        let guard = case.lock().with_max_hold(most).lock().await.unwrap();
        assert!(remaining(case).await <= LEASE + ROUNDING, "a crash would keep it for too long");
        case.rival().cycle().await;
        assert!(!guard.is_valid());
        assert!(start.elapsed() + ROUNDING >= most);
        assert_mentions(&fails!(guard.unlock().await, Lost), &["maximum hold"]);
    });
}

#[test]
fn extend_outlasts_a_fixed_lease_and_never_shortens() {
    Suite::over(Kind::has_lease).run(async |case| {
        let taken = case.subject().with_lease(LEASE).take().await;
        taken.hold().extend(LONG).await.unwrap();
        taken.hold().extend(ms(1)).await.unwrap();
        sleep(LEASE + ms(100)).await;
        assert!(taken.hold().is_valid());
        case.assert_taken().await;
        taken.release().await.unwrap();
    });
}

#[test]
fn renewal_does_not_cut_an_extension_and_an_extension_passes_the_maximum_hold() {
    Suite::locks().with_watchdog(LEASE).run(async |case| {
        let guard = case.lock().with_max_hold(LEASE).lock().await.unwrap();
        guard.extend(LONG).await.unwrap();
        sleep(LEASE + ms(100)).await;
        assert!(guard.is_valid(), "{}", guard.lost().await);
        assert!(remaining(case).await > LONG / 2);
        guard.unlock().await.unwrap();
    });
}

#[test]
fn expire_in_leaves_it_taken_for_that_long_and_no_longer() {
    Suite::locks().run(async |case| {
        let guard = case.lock().lock().await.unwrap();
        let (hold, waiter) = (guard.clone(), case.local_rival().spawn_waiter());
        let (next, waited) = timed(async {
            guard.expire_in(LEASE / 2).await.unwrap();
            assert!(!hold.is_valid());
            waiter.await.unwrap().unwrap()
        })
        .await;
        assert!(waited + ROUNDING >= LEASE / 2, "{waited:?}");
        next.release().await.unwrap();
    });
}

#[test]
fn expire_in_can_lengthen() {
    Suite::locks().with_watchdog(LEASE).run(async |case| {
        case.lock().lock().await.unwrap().expire_in(LONG).await.unwrap();
        let lock = case.kind.lock(&case.other, &case.name);
        // A majority may still be giving back a member that answered late.
        let is_long = async || lock.remaining_lease().await.unwrap().unwrap() > LONG / 2;
        eventually_async("the lease is long", is_long).await;
        case.clear();
    });
}

#[test]
fn expire_in_on_an_inner_guard_leaves_the_outer_hold_alone() {
    Suite::over(Kind::is_reentrant).run(async |case| {
        let mine = case.lock().with_owner(&Owner::new());
        let outer = mine.lock().await.unwrap();
        mine.lock().await.unwrap().expire_in(ms(1)).await.unwrap();
        sleep(ms(20)).await;
        assert_eq!(outer.hold_count().await.unwrap(), 1);
        assert!(remaining(case).await > LONG / 2);
        outer.unlock().await.unwrap();
        case.assert_free().await;
    });
}
