//! The semaphore.

use std::{pin::pin, time::Duration};

use futures_util::{future::try_join_all, poll};
use redisson_lock::{Result, Semaphore};
use testkit::eventually_async;

use crate::harness::{BRIEF, Case, LONG, Room, Suite, assert_mentions, fails, ms};

async fn with_permits(case: &Case<'_>, permits: u32) -> [Semaphore; 2] {
    let both = [&case.client, &case.other].map(|client| client.get_semaphore(&case.name));
    assert!(both[0].try_set_permits(permits).await.unwrap());
    both
}

/// Checks the permits at the end of a test, and removes them.
async fn finish(semaphore: &Semaphore, permits: i64) {
    let balanced = async || semaphore.available_permits().await.unwrap() == permits;
    eventually_async("the permits add up", balanced).await;
    assert!(semaphore.delete().await.unwrap());
}

#[test]
fn the_bare_operations_count_as_javas_do() {
    Suite::topologies().run(async |case| {
        let absent = case.client.get_semaphore(&case.name);
        assert_eq!(absent.available_permits().await.unwrap(), 0);
        assert_eq!(absent.drain_permits().await.unwrap(), 0);
        assert!(!absent.release_if_exists(1).await.unwrap() && !absent.delete().await.unwrap());
        fails!(absent.try_acquire(1).await, Busy);
        absent.acquire(0).await.unwrap().release().await.unwrap();

        let [ours, theirs] = with_permits(case, 5).await;
        assert!(!theirs.try_set_permits(9).await.unwrap());
        ours.acquire(3).await.unwrap().forget();
        fails!(ours.try_acquire(3).await, Busy);
        theirs.release(2).await.unwrap();
        assert!(theirs.release_if_exists(2).await.unwrap());
        assert_eq!(ours.drain_permits().await.unwrap(), 6);
        ours.add_permits(-2).await.unwrap();
        assert_eq!(case.cmd(&["GET", &case.name]).int(), -2);
        finish(&ours, -2).await;
    });
}

#[test]
fn a_guard_gives_back_all_that_it_took() {
    Suite::topologies().run(async |case| {
        let [ours, _] = with_permits(case, 5).await;
        let (dropped, released) = tokio::try_join!(ours.acquire(2), ours.acquire(3)).unwrap();
        released.release().await.unwrap();
        assert_eq!(ours.available_permits().await.unwrap(), 3);
        drop(dropped);
        finish(&ours, 5).await;
    });
}

#[test]
fn no_more_get_in_than_there_are_permits() {
    Suite::topologies().run(async |case| {
        let (both, room) = (with_permits(case, 3).await, Room::default());
        let visit = async |(number, semaphore): (u32, &Semaphore)| -> Result<()> {
            let permits = if number % 5 == 0 { 3 } else { 1 };
            let _permit = semaphore.acquire(permits).await?;
            futures_util::future::join_all((0..permits).map(|_| room.visit())).await;
            Ok(())
        };
        try_join_all((0..60).zip(both.iter().cycle()).map(visit)).await.unwrap();
        assert!(room.most_at_once() <= 3 && room.visits() == 12 * 3 + 48);
        finish(&both[0], 3).await;
    });
}

#[test]
fn one_release_wakes_as_many_waiters_as_it_has_permits() {
    Suite::topologies().without_rechecks().run(async |case| {
        let [ours, theirs] = with_permits(case, 0).await;
        let waiters = try_join_all([1, 2, 1, 3].map(|permits| ours.acquire(permits)));
        let release = async {
            case.until_waiting().await;
            theirs.release(7).await
        };
        let (permits, ()) = tokio::try_join!(waiters, release).unwrap();
        permits.into_iter().for_each(|permit| permit.forget());
        finish(&ours, 0).await;
    });
}

#[test]
fn a_small_request_passes_a_larger_one_that_cannot_be_served() {
    Suite::topologies().run(async |case| {
        let [ours, _] = with_permits(case, 1).await;
        let small = async {
            case.until_waiting().await;
            for wait in [Duration::ZERO, BRIEF, Duration::MAX] {
                ours.try_acquire_for(1, wait).await.unwrap().release().await.unwrap();
            }
        };
        tokio::select! {
            large = ours.acquire(2) => panic!("{large:?}"),
            () = small => {}
        }
        finish(&ours, 1).await;
    });
}

#[test]
fn numbers_that_java_cannot_hold_are_refused() {
    Suite::topologies().run(async |case| {
        let (most, too_many) = (i32::MAX as u32, i32::MAX as u32 + 1);
        let [ours, _] = with_permits(case, most).await;
        assert_mentions(&fails!(ours.acquire(too_many).await, Invalid), &[&case.name, "32 bits"]);
        fails!(ours.try_set_permits(too_many).await, Invalid);
        fails!(ours.release(too_many).await, Invalid);
        assert_mentions(&fails!(ours.release(1).await, Invalid), &[&case.name, "32 bits"]);
        fails!(ours.release_if_exists(1).await, Invalid);
        ours.acquire(most).await.unwrap().forget();
        ours.add_permits(i32::MIN).await.unwrap();
        fails!(ours.add_permits(-1).await, Invalid);
        finish(&ours, i32::MIN.into()).await;
    });
}

#[test]
fn a_waiter_behind_the_last_permit_gets_one_that_another_client_adds() {
    Suite::topologies().run(async |case| {
        let [ours, theirs] = with_permits(case, 0).await;
        let (mut first, mut second) = (pin!(ours.acquire(1)), pin!(ours.acquire(1)));
        let channel = format!("redisson_sc:{{{}}}", case.name);
        eventually_async("the first has been refused, and listens", async || {
            assert!(poll!(&mut first).is_pending());
            !case.site.channels_with(&channel).is_empty()
        })
        .await;
        assert!(poll!(&mut second).is_pending());
        theirs.release(1).await.unwrap();
        // It is kept, so no local release takes the second waiter's acquire along.
        let kept = first.await.unwrap();
        theirs.release(1).await.unwrap();
        drop((second.await.unwrap(), kept));
        finish(&ours, 2).await;
    });
}

#[test]
fn a_ttl_is_set_kept_removed_and_ends_the_semaphore() {
    Suite::topologies().run(async |case| {
        let seats = case.client.get_semaphore(&case.name);
        let left = async || seats.remaining_ttl().await.unwrap();
        assert!(!seats.exists().await.unwrap() && !seats.expire(Some(LONG)).await.unwrap());
        for bad in [Duration::ZERO, Duration::MAX] {
            fails!(seats.try_set_permits_with_ttl(1, bad).await, Invalid);
            fails!(seats.expire(Some(bad)).await, Invalid);
        }
        assert!(seats.try_set_permits_with_ttl(1, LONG).await.unwrap());
        assert!(!seats.try_set_permits_with_ttl(9, ms(1)).await.unwrap());
        let seat = seats.acquire(1).await.unwrap();
        assert!(seats.exists().await.unwrap());
        seat.release().await.unwrap();
        assert!((LONG / 2..=LONG).contains(&left().await.unwrap()));
        assert!(seats.expire(None).await.unwrap());
        assert_eq!(left().await, Some(Duration::MAX));
        assert!(seats.expire(Some(ms(1))).await.unwrap());
        eventually_async("it expires", async || left().await.is_none()).await;
    });
}
