//! The fair lock's queue.

use std::{future::pending, time::Duration};

use futures_util::future::BoxFuture;
use redisson_lock::{Client, Guard, Lock, Owner, Result};
use testkit::eventually_async;
use tokio::time::sleep;

use crate::harness::{
    BRIEF, Case, Child, Kind, LONG, NO_WAIT, Orders, Subject, Suite, Waiter, fails, ms, timed,
};

fn fair() -> Suite {
    Suite::over(Kind::is_fair)
}

fn queue(case: &Case) -> Vec<String> {
    case.cmd(&["LRANGE", &format!("redisson_lock_queue:{{{}}}", case.name), "0", "-1"]).texts()
}

async fn until_queued(case: &Case<'_>, waiters: usize) {
    eventually_async("the queue has that length", async || queue(case).len() == waiters).await;
}

/// Starts a waiter, and returns once it has the last place.
async fn enqueue(case: &Case<'_>, subject: &Subject) -> Waiter {
    let ahead = queue(case).len();
    let waiter = subject.spawn_waiter();
    until_queued(case, ahead + 1).await;
    waiter
}

/// A first waiter that is polled only until it has its place, so that it does not take its turn.
async fn sleeping_head<'a>(case: &Case<'_>, lock: &'a Lock) -> BoxFuture<'a, Result<Guard>> {
    let mut waiter = Box::pin(lock.lock());
    tokio::select! {
        early = &mut waiter => panic!("{early:?}"),
        () = until_queued(case, 1) => waiter,
    }
}

/// One out of turn would keep the lock, and this would never end.
async fn serve_in_order(waiters: impl IntoIterator<Item = Waiter>) {
    for waiter in waiters {
        waiter.await.unwrap().unwrap().release().await.unwrap();
    }
}

#[test]
fn waiters_are_served_in_their_order_of_arrival_across_clients() {
    fair().run(async |case| {
        let (taken, mut waiters) = (case.subject().take().await, Vec::new());
        for client in [1, 0, 0, 1, 1, 1, 0, 1, 0, 0] {
            waiters.push(enqueue(case, &[case.subject(), case.rival()][client]).await);
        }
        taken.release().await.unwrap();
        serve_in_order(waiters).await;
    });
}

#[test]
fn a_newcomer_does_not_overtake_even_when_the_lock_is_free() {
    fair().run(async |case| {
        let (taken, lock) = (case.subject().take().await, case.rival_lock());
        let first = sleeping_head(case, &lock).await;
        taken.release().await.unwrap();
        fails!(case.subject().try_take(NO_WAIT).await, Busy);
        first.await.unwrap().unlock().await.unwrap();
    });
}

#[test]
fn a_try_takes_no_place_and_a_wait_that_ends_gives_its_place_up() {
    fair().run(async |case| {
        let _taken = case.subject().take().await;
        fails!(case.rival().try_take(NO_WAIT).await, Busy);
        assert_eq!(queue(case), [""; 0]);
        let rival = case.rival();
        fails!(tokio::join!(rival.try_take(BRIEF), until_queued(case, 1)).0, Busy);
        until_queued(case, 0).await;
    });
}

#[test]
fn the_holder_reenters_past_the_queue() {
    Suite::only(Kind::Fair).run(async |case| {
        let mine = case.lock().with_owner(&Owner::new());
        let outer = mine.lock().await.unwrap();
        let waiters = [enqueue(case, &case.rival()).await, enqueue(case, &case.subject()).await];
        drop((outer, mine.try_lock().await.unwrap()));
        serve_in_order(waiters).await;
    });
}

#[test]
fn a_cancelled_waiter_leaves_at_once_and_the_others_keep_their_order() {
    fair().run(async |case| {
        let (taken, mut waiters) = (case.subject().take().await, Vec::new());
        for subject in [case.rival(), case.subject()].iter().cycle().take(6) {
            waiters.push(enqueue(case, subject).await);
        }
        let mut places = queue(case);
        for index in [5, 2, 0] {
            waiters.remove(index).abort();
            places.remove(index);
            until_queued(case, places.len()).await;
            assert_eq!(queue(case), places);
        }
        taken.release().await.unwrap();
        serve_in_order(waiters).await;
    });
}

#[test]
fn a_waiter_that_is_cancelled_at_its_turn_wakes_the_next() {
    fair().without_rechecks().run(async |case| {
        let (taken, lock) = (case.subject().take().await, case.rival_lock());
        let first = sleeping_head(case, &lock).await;
        let next = enqueue(case, &case.subject()).await;
        taken.release().await.unwrap();
        case.until_waiting().await;
        drop(first);
        serve_in_order([next]).await;
    });
}

#[test]
fn live_waiters_keep_their_places_through_a_long_hold() {
    Suite::only(Kind::Fair).run(async |case| {
        let config = case.site.config.clone().with_fair_wait_timeout(ms(1500));
        let hasty =
            Subject::new(case.kind, &Client::with_config(config).await.unwrap(), &case.name);
        let (taken, mut waiters) = (case.subject().take().await, Vec::new());
        for subject in [&hasty, &case.rival(), &hasty, &case.subject()] {
            waiters.push(enqueue(case, subject).await);
        }
        let places = queue(case);
        // Longer than their allowance, and than a sign of life lasts.
        sleep(Duration::from_secs(7)).await;
        case.assert_taken().await;
        assert_eq!(queue(case), places);
        taken.release().await.unwrap();
        serve_in_order(waiters).await;
    });
}

#[test]
fn killed_waiters_hold_up_a_live_one_for_ten_seconds_at_most() {
    const CLIENTS: usize = 5;
    const WAITERS: usize = 140;
    #[tokio::main(flavor = "current_thread")]
    async fn program(orders: Orders) {
        for _ in 0..CLIENTS {
            let subject = orders.connect().await;
            (0..WAITERS).for_each(|_| drop(subject.spawn_waiter()));
        }
        orders.ready();
        pending::<()>().await;
    }
    if let Some(orders) = Orders::received() {
        return program(orders);
    }
    Suite::only(Kind::Fair).run(async |case| {
        let taken = case.subject().take().await;
        let test = "killed_waiters_hold_up_a_live_one_for_ten_seconds_at_most";
        let child = Child::start(case, module_path!(), test, LONG);
        until_queued(case, CLIENTS * WAITERS).await;
        let live = enqueue(case, &case.rival()).await;
        drop(child);
        taken.release().await.unwrap();
        let (next, delay) = timed(live).await;
        assert!(delay <= Duration::from_secs(10), "{delay:?}");
        next.unwrap().unwrap().release().await.unwrap();
    });
}
