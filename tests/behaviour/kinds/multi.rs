//! Multi-locks, and their majority form.

use futures_util::future::{join_all, try_join_all};
use redisson_lock::{Client, Lock, Owner};
use testkit::{Server, eventually_async};

use crate::harness::{
    BRIEF, Case, Kind, LONG, Room, Subject, Suite, assert_mentions, fails, ms, patient_config,
};

fn members(case: &Case, client: &Client) -> Vec<Lock> {
    case.keys().iter().map(|key| client.get_lock(key)).collect()
}

async fn locked(locks: &[Lock]) -> Vec<bool> {
    try_join_all(locks.iter().map(Lock::is_locked)).await.unwrap()
}

/// Each lock is taken several times, all at once.
async fn assert_all_get_through(locks: &[Lock]) {
    let room = Room::default();
    let runs = locks.iter().cycle().take(locks.len() * 6).map(|lock| lock.run(|_| room.visit()));
    try_join_all(runs).await.unwrap();
    assert_eq!((room.most_at_once(), room.visits() as usize), (1, locks.len() * 6));
}

#[test]
fn opposite_orders_cannot_deadlock() {
    Suite::only(Kind::Multi).run(async |case| {
        let both_orders = |client: &Client| {
            let (forward, backward) = (members(case, client), members(case, client));
            [client.get_multi_lock(forward), client.get_multi_lock(backward.into_iter().rev())]
        };
        assert_all_get_through(&[both_orders(&case.client), both_orders(&case.other)].concat())
            .await;
    });
}

#[test]
fn members_may_be_of_any_kind_and_client() {
    Suite::over(|kind| kind.is_lock() && !matches!(kind, Kind::Read | Kind::Red)).run(
        async |case| {
            let mixed = |one: &Client, another: &Client| {
                let extra = another.get_fair_lock(format!("{}extra", case.name));
                one.get_multi_lock([case.kind.lock(one, &case.name), extra])
            };
            let (ours, theirs) =
                (mixed(&case.client, &case.other), mixed(&case.other, &case.client));
            assert_all_get_through(&[ours, theirs]).await;
        },
    );
}

#[test]
fn a_repeated_member_counts_once() {
    Suite::over(|kind| kind.is_lock() && kind != Kind::Red).run(async |case| {
        let repeated = [case.lock(), case.rival_lock(), case.lock()];
        let guard = case.client.get_multi_lock(repeated).try_lock().await.unwrap();
        assert_eq!(guard.hold_count().await.unwrap(), 1);
        fails!(case.lock().try_lock().await, Busy);
        guard.unlock().await.unwrap();
        case.assert_free().await;
    });
}

#[test]
fn a_wait_that_fails_or_is_cancelled_frees_what_it_took() {
    Suite::only(Kind::Multi).run(async |case| {
        let theirs = members(case, &case.other);
        let _last = theirs[2].lock().await.unwrap();
        fails!(case.lock().try_lock().await, Busy);
        fails!(case.lock().try_lock_for(BRIEF).await, Busy);
        let waiter = case.subject().spawn_waiter();
        case.until_waiting().await;
        // While it waits for one member it keeps no other.
        theirs[0].lock().await.unwrap().unlock().await.unwrap();
        waiter.abort();
        eventually_async("they are free", async || locked(&theirs).await == [false, false, true])
            .await;
    });
}

#[test]
fn the_hold_is_lost_with_one_member_and_the_others_are_still_released() {
    Suite::only(Kind::Multi).run(async |case| {
        let (guard, theirs) = (case.lock().lock().await.unwrap(), members(case, &case.other));
        assert_eq!(locked(&theirs).await, [true; 3]);
        theirs[1].force_unlock().await.unwrap();
        assert_mentions(&guard.lost().await.to_string(), &[theirs[1].name()]);
        assert!(!guard.is_valid() && !guard.is_held().await.unwrap());
        fails!(guard.unlock().await, Lost);
        case.rival().cycle().await;
    });
}

#[test]
fn a_run_on_a_member_reenters_and_a_multi_lock_reenters_its_member() {
    Suite::only(Kind::Multi).run(async |case| {
        let (all, one) = (case.lock(), members(case, &case.client).remove(1));
        let count = async |_| one.holder().await.unwrap().unwrap().count;
        assert_eq!(all.run(|_| one.run(count)).await.unwrap().unwrap(), 2);
        assert_eq!(one.run(|_| all.run(count)).await.unwrap().unwrap(), 2);
    });
}

#[test]
fn an_empty_list_is_refused() {
    Suite::topologies().on_one_server().run(async |case| {
        for empty in [case.client.get_multi_lock([]), case.client.get_red_lock([])] {
            assert_mentions(&fails!(empty.lock().await, Invalid), &["at least one"]);
            fails!(empty.run(async |_| ()).await, Invalid);
            fails!(empty.is_locked().await, Invalid);
            fails!(empty.force_unlock().await, Invalid);
            fails!(case.client.get_multi_lock([case.lock(), empty]).lock().await, Invalid);
        }
    });
}

#[test]
fn a_majority_is_enough_and_the_hold_is_lost_without_one() {
    Suite::only(Kind::Red).run(async |case| {
        let theirs = members(case, &case.other);
        let minority = theirs[0].lock().await.unwrap();
        let guard = case.lock().try_lock().await.unwrap();
        minority.unlock().await.unwrap();
        case.assert_taken().await;
        assert!(guard.is_held().await.unwrap());
        theirs[2].force_unlock().await.unwrap();
        assert_mentions(&guard.lost().await.to_string(), &[&case.name]);
        fails!(guard.unlock().await, Lost);
    });
}

#[test]
fn a_reentry_of_a_majority_takes_no_member_that_the_outer_hold_lacks() {
    Suite::only(Kind::Red).run(async |case| {
        let (theirs, mine) = (members(case, &case.other), case.lock().with_owner(&Owner::new()));
        let minority = theirs[0].lock().await.unwrap();
        let outer = mine.lock().await.unwrap();
        minority.unlock().await.unwrap();
        let inner = mine.lock().await.unwrap();
        assert_eq!(inner.hold_count().await.unwrap(), 2);
        // The outer hold's request for it may have come late, and is then undone.
        eventually_async("it is free", async || locked(&theirs).await == [false, true, true]).await;

        theirs[1].force_unlock().await.unwrap();
        outer.lost().await;
        fails!(mine.lock().await, Lost);
    });
}

#[test]
fn a_majority_waiter_gets_in_when_enough_members_are_free() {
    Suite::only(Kind::Red).run(async |case| {
        let theirs = members(case, &case.other);
        let (_stays, goes) = tokio::try_join!(theirs[0].lock(), theirs[1].lock()).unwrap();
        let waiter = case.subject().spawn_waiter();
        case.until_waiting().await;
        assert!(!waiter.is_finished());
        goes.unlock().await.unwrap();
        waiter.await.unwrap().unwrap().release().await.unwrap();
    });
}

/// One name on each of the servers.
async fn across(servers: &[Server]) -> Lock {
    let connect = async |server: &Server| {
        let config = patient_config(&server.url(), LONG).with_response_timeout(ms(2000));
        Client::with_config(config).await.unwrap()
    };
    let clients = join_all(servers.iter().map(connect)).await;
    clients[0].get_red_lock(clients.iter().map(|client| client.get_lock("job")))
}

#[tokio::test]
async fn a_red_lock_across_servers_outlives_a_minority_of_them() {
    let servers = [(); 3].map(|()| Server::start());
    let locks = [across(&servers).await, across(&servers).await];
    assert_all_get_through(&locks).await;

    servers[0].kill();
    let guard = locks[0].lock().await.unwrap();
    let waiter = Subject::Lock(locks[1].clone()).spawn_waiter();
    assert!(guard.is_held().await.unwrap() && !waiter.is_finished());
    guard.unlock().await.unwrap();
    waiter.await.unwrap().unwrap().release().await.unwrap();

    servers[1].kill();
    fails!(locks[0].try_lock().await, Unreachable);
    let freed = async || servers[2].cmd(&["EXISTS", "job"]).int() == 0;
    eventually_async("the minority is given back", freed).await;
}
