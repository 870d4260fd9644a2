//! Who re-enters, and who is told that it waits on itself.

use redisson_lock::{Hold, Owner};
use testkit::eventually_async;
use tokio::time::sleep;

use crate::harness::{
    Case, Kind, NO_WAIT, Room, Suite, assert_mentions, fails, ms, warnings_about,
};

fn reentrant() -> Suite {
    Suite::over(Kind::is_reentrant)
}

async fn assert_count(case: &Case<'_>, hold: &Hold, count: u32) {
    assert_eq!(hold.hold_count().await.unwrap(), count);
    // A timestamp lock is no hash, and a majority may do without any one member.
    if !matches!(case.kind, Kind::Timestamp | Kind::Red) {
        let stored = case.cmd(&["HVALS", &case.keys()[0]]).texts();
        assert!(stored.contains(&count.to_string()), "{stored:?} lacks the count {count}");
    }
}

#[test]
fn nested_runs_reenter_three_deep() {
    reentrant().run(async |case| {
        let lock = case.lock();
        let innermost = async |hold: Hold| {
            assert_count(case, &hold, 3).await;
            hold.owner().to_owned()
        };
        let middle = async |hold: Hold| {
            // Another handle: it is the name and the client that count.
            let owner = case.lock().try_run(NO_WAIT, innermost).await.unwrap();
            assert_count(case, &hold, 2).await;
            owner
        };
        let outer = async |hold: Hold| {
            let owner = lock.run(middle).await.unwrap();
            assert!(owner == hold.owner() || case.kind == Kind::Red);
            assert_count(case, &hold, 1).await;
            case.assert_taken().await;
            42
        };
        assert_eq!(lock.run(outer).await.unwrap(), 42);
        case.assert_free().await;
    });
}

#[test]
fn a_run_reenters_through_a_run_on_another_name() {
    reentrant().run(async |case| {
        let (lock, between) = (case.lock(), case.client.get_lock(format!("{}between", case.name)));
        let inner = || lock.try_run(NO_WAIT, async |hold| hold.hold_count().await.unwrap());
        let count = lock.run(|_| between.run(|_| inner())).await;
        assert_eq!(count.unwrap().unwrap().unwrap(), 2);
    });
}

#[test]
fn concurrent_nested_runs_take_turns() {
    reentrant().run(async |case| {
        let (lock, room) = (case.lock(), Room::default());
        let branch = || lock.run(|_| lock.run(|_| room.visit()));
        let branches = async |_| tokio::try_join!(branch(), branch(), branch()).unwrap();
        let (a, b, c) = lock.run(branches).await.unwrap();
        a.and(b).and(c).unwrap();
        assert_eq!((room.most_at_once(), room.visits()), (1, 3));
    });
}

#[test]
fn spawned_tasks_and_other_clients_inherit_nothing() {
    Suite::over(|kind| kind.is_lock() && kind != Kind::Read).run(async |case| {
        let work = async |_| {
            let lock = case.lock();
            let task = tokio::spawn(async move { lock.try_run(NO_WAIT, async |_| ()).await });
            fails!(task.await.unwrap(), Busy);
            fails!(case.rival_lock().try_run(NO_WAIT, async |_| ()).await, Busy);
        };
        case.lock().run(work).await.unwrap();
    });
}

#[test]
fn asking_for_a_guard_inside_a_run_fails_and_points_to_run() {
    Suite::locks().run(async |case| {
        let lock = case.lock();
        let work = async |hold: Hold| {
            assert_mentions(&fails!(lock.lock().await, Deadlock), &[&case.name, "`run`"]);
            fails!(lock.try_lock().await, Deadlock);
            fails!(case.lock().with_owner(&Owner::new()).lock().await, Deadlock);
            assert_count(case, &hold, 1).await;
        };
        lock.run(work).await.unwrap();
    });
}

#[test]
fn an_owner_reenters_and_its_last_guard_releases_in_any_order() {
    reentrant().run(async |case| {
        let owner = Owner::new();
        let mine = || case.lock().with_owner(&owner.clone());
        let first = mine().lock().await.unwrap();
        let second = mine().try_lock().await.unwrap();
        let elsewhere = mine();
        let third = tokio::spawn(async move { elsewhere.lock().await }).await.unwrap().unwrap();
        assert_count(case, &first, 3).await;
        assert!(first.owner() == third.owner() || case.kind == Kind::Red);
        let stranger = case.kind.rival().lock(&case.client, &case.name).with_owner(&Owner::new());
        fails!(stranger.try_lock().await, Busy);

        first.unlock().await.unwrap();
        assert_count(case, &second, 2).await;
        drop(third);
        eventually_async("the count falls", async || second.hold_count().await.unwrap() == 1).await;
        case.assert_taken().await;
        second.unlock().await.unwrap();
        case.assert_free().await;
    });
}

#[test]
fn simultaneous_calls_of_one_owner_share_one_hold() {
    reentrant().run(async |case| {
        let mine = case.lock().with_owner(&Owner::new());
        let calls = (0..8).map(|_| mine.try_lock());
        let guards = futures_util::future::try_join_all(calls).await.unwrap();
        assert_count(case, &guards[0], 8).await;
        let unlocks = guards.into_iter().map(|guard| guard.unlock());
        futures_util::future::try_join_all(unlocks).await.unwrap();
        case.assert_free().await;
    });
}

#[test]
fn a_run_with_an_owner_reenters_that_owners_guard() {
    reentrant().run(async |case| {
        let mine = case.lock().with_owner(&Owner::new());
        let guard = mine.lock().await.unwrap();
        let work = async |hold: Hold| {
            let _inner = mine.lock().await.unwrap();
            assert_count(case, &hold, 3).await;
        };
        mine.run(work).await.unwrap();
        assert_count(case, &guard, 1).await;
    });
}

#[test]
fn a_non_reentrant_lock_refuses_its_holder_at_once() {
    Suite::over(|kind| kind.is_lock() && !kind.is_reentrant()).run(async |case| {
        let mine = case.lock().with_owner(&Owner::new());
        let guard = mine.lock().await.unwrap();
        assert_mentions(&fails!(mine.lock().await, Deadlock), &[&case.name, "not reentrant"]);
        assert_count(case, &guard, 1).await;
        guard.unlock().await.unwrap();
        mine.lock().await.unwrap().unlock().await.unwrap();

        let lock = case.lock();
        fails!(lock.run(|_| lock.run(async |_| ())).await.unwrap(), Deadlock);
    });
}

#[test]
fn waiting_behind_ones_own_guard_warns_once_with_both_call_sites() {
    Suite::locks().on_one_server().run(async |case| {
        let (lock, rival) = (case.lock(), case.kind.rival().lock(&case.client, &case.name));
        let (guard, guard_line) = (lock.lock().await.unwrap(), line!());
        let (waiter, waiter_line) = (rival.lock(), line!());
        let release_later = async {
            eventually_async("it warns", async || !warnings_about(&case.name).is_empty()).await;
            // Time for a second warning, if there were one.
            sleep(ms(1500)).await;
            guard.unlock().await
        };
        drop(tokio::try_join!(waiter, release_later).unwrap());
        let [warning] = &warnings_about(&case.name)[..] else {
            panic!("{:?}", warnings_about(&case.name));
        };
        let site = |line| format!("{}:{line}:", file!());
        assert_mentions(warning, &[&site(guard_line), &site(waiter_line)]);
    });
}

#[test]
fn waiting_behind_another_task_warns_of_nothing() {
    Suite::locks().on_one_server().run(async |case| {
        let taken = case.subject().spawn_waiter().await.unwrap().unwrap();
        fails!(case.local_rival().try_take(ms(1500)).await, Busy);
        assert_eq!(warnings_about(&case.name), [""; 0]);
        drop(taken);
    });
}
