//! Holders never overlap.

use std::sync::Arc;

use redisson_lock::Error;
use tokio::task::JoinSet;

use crate::harness::{Kind, NO_WAIT, Room, Suite, fails};

fn exclusive_locks() -> Suite {
    Suite::over(|kind| kind.is_lock() && kind != Kind::Read)
}

#[test]
fn a_holder_keeps_out_its_own_client_and_others() {
    Suite::all().run(async |case| {
        let taken = case.subject().try_take(NO_WAIT).await.unwrap();
        for rival in [case.rival(), case.local_rival()] {
            assert!(fails!(rival.try_take(NO_WAIT).await, Busy).contains(&case.name));
        }
        taken.release().await.unwrap();
        let taken = case.rival().try_take(NO_WAIT).await.unwrap();
        fails!(case.subject().try_take(NO_WAIT).await, Busy);
        taken.release().await.unwrap();
    });
}

#[test]
fn tasks_that_share_a_handle_never_overlap() {
    Suite::all().run(async |case| {
        let (room, mut workers) = (Arc::new(Room::default()), JoinSet::new());
        let (ours, theirs) = (Arc::new(case.local_rival()), Arc::new(case.rival()));
        // One reader at most, since readers may overlap each other.
        let handles = [&Arc::new(case.subject()), &ours, &ours, &ours, &theirs, &theirs, &theirs];
        for handle in handles {
            let (handle, room) = (handle.clone(), room.clone());
            workers.spawn(async move {
                for round in 0..6 {
                    let taken = handle.take().await;
                    room.visit().await;
                    if round % 2 == 0 {
                        taken.release().await.unwrap();
                    }
                }
            });
        }
        workers.join_all().await;
        assert_eq!((room.most_at_once(), room.visits()), (1, 42));
    });
}

#[test]
fn the_branches_of_a_join_never_overlap() {
    exclusive_locks().run(async |case| {
        let (lock, room) = (case.lock(), Room::default());
        let guarded = async || {
            let guard = lock.lock().await?;
            room.visit().await;
            guard.unlock().await
        };
        let run = || lock.run(|_| room.visit());
        tokio::try_join!(guarded(), run(), guarded(), run()).unwrap();
        assert_eq!((room.most_at_once(), room.visits()), (1, 4));
    });
}

#[test]
fn of_simultaneous_tries_only_one_wins() {
    // The callers of a multi-lock can each get a part, and then all give up.
    Suite::over(|kind| !matches!(kind, Kind::Read | Kind::Multi | Kind::Red)).run(async |case| {
        let handles = [case.subject(), case.rival()];
        let tries = handles.iter().cycle().take(8).map(|handle| handle.try_take(NO_WAIT));
        let results = futures_util::future::join_all(tries).await;
        let busy = results.iter().filter(|result| matches!(result, Err(Error::Busy { .. })));
        assert_eq!((results.iter().flatten().count(), busy.count()), (1, 7), "{results:?}");
    });
}

#[test]
fn unusual_names_are_just_text() {
    Suite::locks().run(async |case| {
        for odd in ["{tag}x", "größe 锁 🔒", "a b\r\n'\"]] \0 %s *"] {
            let name = format!("{}{odd}", case.name);
            let guard = case.kind.lock(&case.client, &name).try_lock().await.unwrap();
            assert!(case.kind.keys(&name).iter().any(|key| case.cmd(&["EXISTS", key]).int() == 1));
            let rival = case.kind.rival().lock(&case.other, &name);
            let message = fails!(rival.try_lock().await, Busy);
            assert!(!message.contains(char::is_control), "{message:?}");
            let (next, released) = tokio::join!(rival.lock(), guard.unlock());
            released.and(next.unwrap().unlock().await).unwrap();
        }
    });
}
