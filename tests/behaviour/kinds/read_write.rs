//! Readers and writers.

use std::{pin::pin, sync::Arc};

use futures_util::{
    FutureExt,
    future::{join_all, try_join_all},
};
use redisson_lock::{Client, Lock, Owner};
use testkit::eventually_async;
use tokio::task::JoinSet;

use crate::harness::{
    BRIEF, Case, Kind, LEASE, LONG, Room, Subject, Suite, assert_mentions, fails, ms,
};

fn sides(case: &Case, client: &Client) -> (Lock, Lock) {
    let both = client.get_read_write_lock(&case.name);
    (both.read_lock(), both.write_lock())
}

fn owned_sides(case: &Case) -> (Lock, Lock) {
    let ((read, write), owner) = (sides(case, &case.client), Owner::new());
    (read.with_owner(&owner), write.with_owner(&owner))
}

#[test]
fn readers_share_and_the_last_one_lets_the_writer_in() {
    Suite::only(Kind::Read).run(async |case| {
        let locks = [case.lock(), sides(case, &case.other).0];
        let reads = locks.iter().cycle().take(10).map(|lock| lock.try_lock());
        let readers = try_join_all(reads).await.unwrap();
        assert!(!case.rival_lock().is_locked().await.unwrap());
        for reader in readers {
            case.assert_taken().await;
            reader.unlock().await.unwrap();
        }
        case.assert_free().await;
    });
}

#[test]
fn a_writers_release_lets_all_waiting_readers_in_together() {
    Suite::only(Kind::Write).run(async |case| {
        let writer = case.lock().lock().await.unwrap();
        let locks = [sides(case, &case.client).0, sides(case, &case.other).0];
        let readers = try_join_all(locks.iter().cycle().take(10).map(|lock| lock.lock()));
        let release = async {
            case.until_waiting().await;
            writer.unlock().await
        };
        assert_eq!(tokio::try_join!(readers, release).unwrap().0.len(), 10);
    });
}

#[test]
fn a_downgrade_wakes_readers_and_keeps_writers_out() {
    Suite::only(Kind::Read).without_rechecks().run(async |case| {
        let (read, write) = owned_sides(case);
        let (writer, reader) = (write.lock().await.unwrap(), read.try_lock().await.unwrap());
        let waiter = Subject::Lock(sides(case, &case.other).0).spawn_waiter();
        case.until_waiting().await;
        assert!(!waiter.is_finished());
        writer.unlock().await.unwrap();
        waiter.await.unwrap().unwrap().release().await.unwrap();
        case.assert_taken().await;
        reader.unlock().await.unwrap();
    });
}

#[test]
fn a_downgraded_hold_is_still_renewed() {
    Suite::only(Kind::Read).with_watchdog(LEASE).run(async |case| {
        let (read, write) = owned_sides(case);
        let (writer, reader) = (write.lock().await.unwrap(), read.lock().await.unwrap());
        writer.unlock().await.unwrap();
        fails!(case.rival().try_take(LEASE + ms(300)).await, Busy);
        reader.unlock().await.unwrap();
    });
}

#[test]
fn a_writer_may_read_past_its_own_clients_waiters_and_stays_a_writer() {
    Suite::only(Kind::Write).run(async |case| {
        let (read, write) = sides(case, &case.client);
        let mut waiter = None;
        let work = async |_| {
            waiter = Some(case.local_rival().spawn_waiter());
            case.until_waiting().await;
            read.run(|_| write.run(async |_| ())).await.unwrap().unwrap();
            fails!(sides(case, &case.other).0.try_lock().await, Busy);
        };
        write.run(work).await.unwrap();
        waiter.unwrap().await.unwrap().unwrap();
    });
}

#[test]
fn an_upgrade_fails_at_once_and_keeps_the_read_hold() {
    Suite::only(Kind::Read).run(async |case| {
        let (read, write) = owned_sides(case);
        let reader = read.lock().await.unwrap();
        assert_mentions(&fails!(write.lock().await, Deadlock), &[&case.name, "upgrade"]);
        reader.unlock().await.unwrap();
        write.try_lock().await.unwrap().unlock().await.unwrap();

        let (read, write) = sides(case, &case.client);
        fails!(read.run(|_| write.run(async |_| ())).await.unwrap(), Deadlock);
    });
}

#[test]
fn a_short_reader_does_not_cut_a_long_ones_lease() {
    Suite::only(Kind::Read).run(async |case| {
        let long = case.lock().with_lease(LONG).lock().await.unwrap();
        let short = sides(case, &case.other).0.with_lease(LEASE);
        let stays = short.lock().await.unwrap();
        short.lock().await.unwrap().unlock().await.unwrap();
        short.lock().await.unwrap().expire_in(ms(1)).await.unwrap();
        assert!(case.lock().remaining_lease().await.unwrap().unwrap() > LONG / 2);
        drop(stays);
        long.unlock().await.unwrap();
    });
}

#[test]
fn a_long_reader_does_not_prolong_a_short_ones_lease() {
    // With many readers, a release judges their leases by a sample.
    Suite::only(Kind::Read).run(async |case| {
        for count in [1, 20] {
            let short = sides(case, &case.other).0.with_lease(LEASE);
            let _overdue = try_join_all((0..count).map(|_| short.lock())).await.unwrap();
            case.lock().lock().await.unwrap().unlock().await.unwrap();
            let left = case.lock().remaining_lease().await.unwrap().unwrap_or_default();
            assert!(left <= LEASE + ms(20), "{left:?}");
            case.clear();
        }
    });
}

#[test]
fn overlapping_readers_do_not_starve_their_clients_writer() {
    Suite::only(Kind::Read).run(async |case| {
        let (room, mut readers) = (Arc::new(Room::default()), JoinSet::new());
        let (lock, visited) = (case.lock(), room.clone());
        readers.spawn(async move {
            // Each hold ends only once the next has begun or has had to wait, so there is no gap.
            let mut _held;
            loop {
                _held = lock.try_lock_for(BRIEF).await;
                visited.visit().await;
            }
        });
        eventually_async("the readers run", async || room.visits() > 5).await;
        case.local_rival().cycle().await;
        let before = room.visits();
        eventually_async("the readers go on", async || room.visits() > before + 5).await;
    });
}

#[test]
fn a_reader_reenters_past_a_waiting_writer_but_a_new_one_waits() {
    Suite::only(Kind::Read).run(async |case| {
        let (read, _) = owned_sides(case);
        let outer = read.lock().await.unwrap();
        let writer = case.local_rival().spawn_waiter();
        case.until_waiting().await;
        let inner = read.lock().await.unwrap();
        fails!(case.lock().try_lock_for(BRIEF).await, Busy);
        drop((outer, inner));
        writer.await.unwrap().unwrap();
    });
}

#[test]
fn a_cancelled_writer_lets_the_readers_behind_it_in() {
    Suite::only(Kind::Read).run(async |case| {
        let _first = case.subject().take().await;
        let writer = case.local_rival().spawn_waiter();
        case.until_waiting().await;
        let reader = case.subject();
        let mut readers = pin!(join_all([(); 3].map(|()| reader.take())));
        assert!(readers.as_mut().now_or_never().is_none());
        writer.abort();
        readers.await;
    });
}

#[test]
fn neither_side_is_granted_beside_a_plain_lock_of_the_same_name() {
    Suite::over(|kind| matches!(kind, Kind::Read | Kind::Write)).run(async |case| {
        let plain = case.other.get_lock(&case.name);
        let guard = plain.lock().await.unwrap();
        fails!(case.lock().try_lock().await, Busy);
        assert_eq!(case.cmd(&["HLEN", &case.name]).int(), 1);
        guard.unlock().await.unwrap();
        let _guard = case.lock().lock().await.unwrap();
        fails!(plain.try_lock().await, Busy);
    });
}

#[test]
fn forcing_one_side_spares_the_other() {
    Suite::over(|kind| matches!(kind, Kind::Read | Kind::Write)).run(async |case| {
        let (guard, (read, write)) = (case.lock().lock().await.unwrap(), sides(case, &case.other));
        let opposite = if case.kind == Kind::Read { write } else { read };
        assert!(!opposite.force_unlock().await.unwrap());
        guard.unlock().await.unwrap();
    });
}
