//! Any future may be dropped at any await. No lease runs out here, so a stray grant would stay.

use std::time::Duration;

use redisson_lock::Owner;
use testkit::eventually_async;
use tokio::{task::JoinSet, time::sleep};

use crate::harness::{Kind, Suite, at_every_await, drop_after, ms};

#[test]
fn a_cycle_on_a_free_lock_can_be_dropped_at_every_await() {
    Suite::all().run(async |case| {
        at_every_await(async |steps| {
            let finished = drop_after(steps, case.subject().cycle()).await;
            case.local_rival().cycle().await;
            finished
        })
        .await;
    });
}

#[test]
fn a_wait_can_be_dropped_at_every_await() {
    Suite::all().run(async |case| {
        for holder in [case.rival(), case.local_rival()] {
            at_every_await(async |steps| {
                let taken = holder.take().await;
                let release = tokio::spawn(async {
                    sleep(ms(10)).await;
                    taken.release().await
                });
                let finished = drop_after(steps, case.subject().cycle()).await;
                release.await.unwrap().unwrap();
                finished
            })
            .await;
        }
    });
}

#[test]
fn nested_runs_can_be_dropped_at_every_await() {
    Suite::over(Kind::is_reentrant).run(async |case| {
        let lock = case.lock();
        at_every_await(async |steps| {
            let nested = async {
                lock.run(|_| lock.run(|_| tokio::task::yield_now())).await.unwrap().unwrap();
            };
            let finished = drop_after(steps, nested).await;
            case.local_rival().cycle().await;
            finished
        })
        .await;
    });
}

#[test]
fn a_dropped_reentry_leaves_the_outer_hold_as_it_was() {
    Suite::over(Kind::is_reentrant).run(async |case| {
        let mine = case.lock().with_owner(&Owner::new());
        let outer = mine.lock().await.unwrap();
        at_every_await(async |steps| {
            let cycle = async { mine.lock().await.unwrap().unlock().await.unwrap() };
            let finished = drop_after(steps, cycle).await;
            eventually_async("the count is 1", async || outer.hold_count().await.unwrap() == 1)
                .await;
            finished
        })
        .await;
        outer.unlock().await.unwrap();
    });
}

#[test]
fn contenders_dropped_at_random_moments_leave_nothing() {
    Suite::all().run(async |case| {
        let mut workers = JoinSet::new();
        let handles = [case.subject(), case.subject(), case.local_rival(), case.rival()];
        for (seed, handle) in (0..).zip(handles.iter().cycle().take(8).cloned()) {
            workers.spawn(async move {
                let mut random = fastrand::Rng::with_seed(seed);
                for _ in 0..15 {
                    let limit = Duration::from_micros(random.u64(..8000));
                    tokio::select! {
                        _ = drop_after(random.usize(1..10), handle.cycle()) => {}
                        () = sleep(limit) => {}
                    }
                }
            });
        }
        workers.join_all().await;
        case.local_rival().cycle().await;
        case.rival().cycle().await;
    });
}

#[test]
fn a_cancelled_waiter_passes_its_turn_on() {
    Suite::all().run(async |case| {
        let taken = case.rival().take().await;
        let first = case.subject().spawn_waiter();
        case.until_waiting().await;
        let second = case.subject().spawn_waiter();
        taken.release().await.unwrap();
        first.abort();
        drop(first.await);
        second.await.unwrap().unwrap().release().await.unwrap();
    });
}
