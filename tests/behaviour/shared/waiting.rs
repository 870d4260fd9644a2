//! Deadlines and wake-ups.

use std::time::Duration;

use testkit::eventually_async;

use crate::harness::{BRIEF, Kind, LEASE, Suite, census, fails, timed};

#[test]
fn a_wait_ends_at_its_deadline_also_behind_other_waiters() {
    Suite::all().run(async |case| {
        let taken = case.rival().take().await;
        let ahead = case.subject().spawn_waiter();
        case.until_waiting().await;
        let (result, waited) = timed(case.subject().try_take(BRIEF)).await;
        fails!(result, Busy);
        assert!((BRIEF..BRIEF * 10).contains(&waited), "{waited:?}");
        drop(taken);
        ahead.await.unwrap().unwrap();
    });
}

#[test]
fn a_run_that_finds_it_busy_does_no_work() {
    Suite::locks().run(async |case| {
        let _taken = case.rival().take().await;
        for wait in [Duration::ZERO, BRIEF] {
            fails!(case.lock().try_run::<_>(wait, async |_| panic!("it ran")).await, Busy);
        }
    });
}

#[test]
fn the_longest_waits_work() {
    Suite::all().run(async |case| {
        for wait in [Duration::MAX, Duration::from_secs(u64::MAX / 2), Duration::from_secs(1 << 33)]
        {
            let (taken, subject) = (case.rival().take().await, case.subject());
            let release = async {
                case.until_waiting().await;
                taken.release().await
            };
            let (next, ()) = tokio::try_join!(subject.try_take(wait), release).unwrap();
            next.release().await.unwrap();
        }
    });
}

#[test]
fn a_release_wakes_another_clients_waiter() {
    Suite::all().without_rechecks().run(async |case| {
        for _ in 0..3 {
            let taken = case.subject().take().await;
            let waiter = case.rival().spawn_waiter();
            case.until_waiting().await;
            assert!(!waiter.is_finished());
            taken.release().await.unwrap();
            waiter.await.unwrap().unwrap().release().await.unwrap();
        }
    });
}

#[test]
fn a_waiter_gets_it_when_the_key_vanishes_without_a_message() {
    Suite::over(Kind::has_lease).with_losses().run(async |case| {
        let stale = case.subject().take().await;
        let waiter = case.local_rival().spawn_waiter();
        case.until_waiting().await;
        case.erase();
        let next = waiter.await.unwrap().unwrap();
        fails!(stale.release().await, Lost);
        next.release().await.unwrap();
    });
}

#[test]
fn many_waiters_share_one_subscription() {
    Suite::over(|kind| !kind.polls() && kind != Kind::Red).on_one_server().with_own_clients().run(
        async |case| {
            let taken = case.rival().take().await;
            let waiters: Vec<_> = (0..8).map(|_| case.subject().spawn_waiter()).collect();
            case.until_waiting().await;
            eventually_async("one is left", async || census(&case.client, "subscriptions") == 1)
                .await;
            waiters.iter().for_each(|waiter| waiter.abort());
            taken.release().await.unwrap();
        },
    );
}

#[test]
fn the_kinds_that_poll_never_subscribe() {
    Suite::over(Kind::polls).run(async |case| {
        let _taken = case.rival().with_lease(LEASE).take().await;
        let waiter = case.subject().spawn_waiter();
        eventually_async("the lease runs out", async || {
            assert_eq!(census(&case.client, "subscriptions"), 0);
            waiter.is_finished()
        })
        .await;
        waiter.await.unwrap().unwrap().release().await.unwrap();
    });
}
