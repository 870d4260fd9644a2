//! A client that passes a lock among its own workers never starves another.

use std::{sync::Arc, time::Duration};

use redisson_lock::{Client, Error};
use testkit::{PATIENCE, Relay, Server, eventually_async};
use tokio::{task::JoinSet, time::sleep};

use crate::harness::{Case, Kind, NO_WAIT, Room, Suite, ms};

/// How many workers loop, and whether they drop their guards in place of awaiting the release.
const LOADS: [(usize, bool); 4] = [(4, false), (4, true), (1, false), (1, true)];

/// A visit takes a millisecond or more, so this is forty of the longest streaks. A poller needs luck.
const MOST_PASSED: u32 = 4000;

/// Runs `outsider` beside each load on the case's first client, which must keep going too.
async fn beside_each_load(case: &Case<'_>, outsider: impl AsyncFn()) {
    for (count, drops) in LOADS {
        let (room, mut workers) = (Arc::new(Room::default()), JoinSet::new());
        for _ in 0..count {
            let (subject, room) = (case.subject(), room.clone());
            workers.spawn(async move {
                loop {
                    let taken = subject.take().await;
                    room.visit().await;
                    if !drops {
                        taken.release().await.unwrap();
                    }
                }
            });
        }
        for _ in 0..2 {
            let before = room.visits();
            eventually_async("the workers run", async || room.visits() > before + 4).await;
            let asked = room.visits();
            let served = tokio::time::timeout(PATIENCE, outsider()).await;
            let passed = room.visits() - asked;
            assert!(
                served.is_ok() && passed <= MOST_PASSED,
                "{count} workers (dropping guards: {drops}) took it {passed} times meanwhile"
            );
        }
        assert!(workers.try_join_next().is_none(), "a worker failed");
        workers.shutdown().await;
    }
}

#[test]
fn a_waiter_on_another_client_gets_its_turn() {
    // The non-reentrant kinds wait exactly as their reentrant forms do.
    Suite::over(|kind| kind.is_reentrant() || !kind.is_lock()).heavy().run(async |case| {
        beside_each_load(case, async || case.rival().cycle().await).await;
    });
}

#[test]
fn a_poller_that_nobody_can_see_gets_its_turn() {
    let kinds =
        [Kind::Plain, Kind::Spin, Kind::Write, Kind::Timestamp, Kind::Counting, Kind::Expirable];
    Suite::over(|kind| kinds.contains(&kind)).heavy().run(async |case| {
        let poll = async || loop {
            match case.rival().try_take(NO_WAIT).await {
                Err(Error::Busy { .. }) => sleep(ms(3)).await,
                taken => break taken.unwrap().release().await.unwrap(),
            }
        };
        beside_each_load(case, poll).await;
    });
}

/// Workers ask over and over, and drop what they get. Both clients are 10 ms from the server, so
/// only a gap that is meant for the other is long enough for it.
async fn beside_a_distant_loop(workers: usize, wait: Duration, hold: Duration) {
    let server = Server::start();
    let relay = Relay::to(&server);
    relay.set_round_trip(ms(10));
    let lock = async || Client::connect(&relay.url()).await.unwrap().get_lock("job");
    let (ours, theirs, mut tasks) = (lock().await, lock().await, JoinSet::new());
    for lock in vec![ours; workers] {
        tasks.spawn(async move {
            loop {
                let taken = lock.try_lock_for(wait).await;
                sleep(if taken.is_ok() { hold } else { ms(1) }).await;
            }
        });
    }
    for _ in 0..3 {
        eventually_async("the workers have it", async || theirs.is_locked().await.unwrap()).await;
        theirs.try_lock_for(PATIENCE / 4).await.unwrap().unlock().await.unwrap();
    }
}

#[tokio::test]
async fn permits_that_are_released_together_leave_gaps() {
    let server = Server::start();
    let (near, far) = (Relay::to(&server), Relay::to(&server));
    near.set_round_trip(ms(20));
    far.set_round_trip(ms(40));
    let seats =
        async |relay: &Relay| Client::connect(&relay.url()).await.unwrap().get_semaphore("seats");
    let (ours, theirs, mut tasks) = (seats(&near).await, seats(&far).await, JoinSet::new());
    ours.try_set_permits(4).await.unwrap();
    let together = Arc::new(tokio::sync::Barrier::new(4));
    for seats in vec![ours; 8] {
        let together = together.clone();
        tasks.spawn(async move {
            loop {
                let _permit = seats.acquire(1).await.unwrap();
                sleep(ms(60)).await;
                together.wait().await;
            }
        });
    }
    for _ in 0..3 {
        eventually_async("the workers have them", async || {
            theirs.available_permits().await.unwrap() == 0
        })
        .await;
        theirs.try_acquire_for(4, PATIENCE / 4).await.unwrap().release().await.unwrap();
    }
}

#[tokio::test]
async fn a_loop_of_tries_leaves_gaps() {
    for workers in [1, 4] {
        beside_a_distant_loop(workers, NO_WAIT, ms(20)).await;
    }
}

#[tokio::test]
async fn a_loop_of_long_holds_leaves_gaps_that_suit_the_link() {
    beside_a_distant_loop(1, PATIENCE, ms(250)).await;
}
