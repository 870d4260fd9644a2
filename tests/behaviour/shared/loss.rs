//! A hold that ends early: who learns of it, and what its guard can still do.

use std::{future::pending, time::Duration};

use redisson_lock::{Hold, Owner};
use testkit::eventually_async;
use tokio::time::sleep;

use crate::harness::{Case, Kind, LEASE, LONG, Suite, assert_mentions, fails, ms};

async fn force_from_elsewhere(case: &Case<'_>) {
    assert!(case.kind.lock(&case.other, &case.name).force_unlock().await.unwrap());
}

/// Whether a holder has no channel that is about it alone, and so asks at each recheck.
fn holder_asks(kind: Kind) -> bool {
    kind.polls() || kind.is_fair() || kind == Kind::Group
}

async fn force_while_the_holder_awaits_its_loss(case: &Case<'_>) {
    let guard = case.lock().lock().await.unwrap();
    let hold = guard.clone();
    let lost = tokio::spawn(async move { hold.lost().await });
    if holder_asks(case.kind) {
        // Nothing outside shows that it has begun to ask.
        sleep(ms(200)).await;
    } else {
        case.until_waiting().await;
    }
    assert!(!lost.is_finished());
    force_from_elsewhere(case).await;
    assert_mentions(&lost.await.unwrap().to_string(), &[&case.name, "forced"]);
    assert!(!guard.is_valid());
    fails!(guard.unlock().await, Lost);
}

#[test]
fn a_forced_unlock_reaches_a_holder_by_its_message() {
    let suite = Suite::over(|kind| kind.is_lock() && !holder_asks(kind)).without_rechecks();
    suite.with_losses().run(force_while_the_holder_awaits_its_loss);
}

#[test]
fn a_forced_unlock_reaches_a_holder_without_a_channel_by_a_recheck() {
    let suite = Suite::over(|kind| kind.is_lock() && holder_asks(kind));
    suite.with_losses().run(force_while_the_holder_awaits_its_loss);
}

#[test]
fn renewal_notices_a_deleted_key_and_does_not_bring_it_back() {
    Suite::over(Kind::has_lease).with_watchdog(LEASE).with_losses().run(async |case| {
        let taken = case.subject().take().await;
        case.erase();
        eventually_async("the guard is invalid", async || !taken.hold().is_valid()).await;
        case.assert_free().await;
        assert_mentions(&fails!(taken.release().await, Lost), &["no longer in Redis"]);
    });
}

#[test]
fn asking_redis_notices_a_loss_for_good() {
    Suite::over(Kind::has_lease).with_losses().run(async |case| {
        let taken = case.subject().take().await;
        case.erase();
        assert!(!taken.hold().is_held().await.unwrap());
        assert!(!taken.hold().is_valid());
        assert_eq!(taken.hold().hold_count().await.unwrap(), 0);
    });
}

#[test]
fn a_run_stops_its_work_when_the_hold_is_lost() {
    Suite::locks().with_losses().run(async |case| {
        let work = async |_| {
            force_from_elsewhere(case).await;
            pending::<()>().await;
        };
        fails!(case.lock().run(work).await, Lost);
        let overdue = case.lock().with_lease(ms(300));
        fails!(overdue.run(|_| pending::<()>()).await, Lost);
        case.rival().cycle().await;
    });
}

#[test]
fn a_run_whose_hold_did_not_last_to_the_end_gives_no_value() {
    Suite::locks().with_losses().run(async |case| {
        fails!(case.lock().run(async |_| case.erase()).await, Lost);
        let overdue = case.lock().with_lease(ms(300));
        fails!(overdue.run(async |_| std::thread::sleep(ms(300))).await, Lost);
        case.rival().cycle().await;
    });
}

#[test]
fn reentering_a_lost_hold_is_lost_and_takes_nothing() {
    Suite::over(Kind::is_reentrant).with_losses().run(async |case| {
        let mine = case.lock().with_owner(&Owner::new());
        let outer = mine.lock().await.unwrap();
        force_from_elsewhere(case).await;
        fails!(mine.lock().await, Lost);
        assert!(!outer.is_valid());
        case.assert_free().await;
        drop(outer);
        mine.lock().await.unwrap().unlock().await.unwrap();
    });
}

#[test]
fn a_stale_guard_never_touches_a_newer_hold() {
    Suite::locks().with_losses().run(async |case| {
        let minute = Duration::from_secs(60);
        for action in ["unlock", "drop", "extend", "expire_in"] {
            let stale = case.lock().lock().await.unwrap();
            force_from_elsewhere(case).await;
            let newer = case.lock().with_lease(minute).try_lock().await.unwrap();
            match action {
                "unlock" => drop(fails!(stale.unlock().await, Lost)),
                "extend" => drop(fails!(stale.extend(LONG).await, Lost)),
                "expire_in" => drop(fails!(stale.expire_in(ms(1)).await, Lost)),
                _ => drop(stale),
            }
            sleep(ms(5)).await;
            let left = case.lock().remaining_lease().await.unwrap().unwrap_or_default();
            assert!((minute / 2..minute + ms(20)).contains(&left), "{left:?} after {action}");
            newer.unlock().await.unwrap();
        }
    });
}

#[test]
fn other_clients_traffic_is_not_taken_for_a_loss() {
    Suite::locks().with_losses().run(async |case| {
        let work = async |hold: Hold| {
            for _ in 0..5 {
                let channel = format!("redisson_lock__channel:{{{}}}", case.keys()[0]);
                case.cmd(&["PUBLISH", &channel, "0"]);
                case.assert_taken().await;
                sleep(ms(60)).await;
            }
            hold.is_valid()
        };
        assert!(case.lock().run(work).await.unwrap());
    });
}
