//! A streak is a run of local holds for which the client keeps one field in Redis, so that the lock
//! passes from one to the next without a round trip. Every promise stands during it.

use std::collections::{BTreeMap, VecDeque};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::{Duration, Instant};

use futures_util::FutureExt;
use futures_util::future::{join_all, select_all};
use redisson_lock::{Client, Error, Guard, Hold, Lock, Owner};
use testkit::{Deployment, Fault, Recorder, Relay, eventually_async, shown_owner};
use tokio::task::{JoinHandle, yield_now};
use tokio::time::sleep;

use crate::rig::{
    assert_cleared, assert_fails, assert_timed_out, channel_of, config, connect, connect_leasing,
    connect_with, keys_of, ms, secs, soon,
};
use crate::setup::{link_to, within_seconds};

/// Long, so that a busy machine adds little to it.
const TRIP: Duration = ms(50);

/// Long enough that no lease runs out within a test, and hides a hold that was left behind.
const LEASE: Duration = secs(90);

async fn distant_client() -> (Deployment, Relay, Client) {
    let redis = Deployment::single();
    let relay = link_to(&redis, TRIP);
    let config = config(&relay.url()).with_watchdog_timeout(LEASE).with_response_timeout(secs(30));
    let client = connect_with(config).await;
    (redis, relay, client)
}

/// A waiter that has got the lock.
struct Entered {
    guard: Guard,
    /// The handle with which its owner re-enters.
    lock: Lock,
    at: Instant,
}

/// A hold that has ended.
struct Ended {
    hold: Hold,
    lock: Lock,
}

/// Tasks that wait for one lock, each as an owner of its own, the oldest first.
struct Waiters {
    lock: Lock,
    tasks: VecDeque<JoinHandle<Entered>>,
}

impl Waiters {
    fn on(lock: Lock) -> Self {
        Self { lock, tasks: VecDeque::new() }
    }

    /// Starts a waiter on `lock`, and lets its call begin.
    async fn add(&mut self, lock: Lock) {
        let lock = lock.with_owner(&Owner::new());
        self.tasks.push_back(tokio::spawn(async move {
            let guard = lock.lock().await.unwrap();
            Entered { guard, lock, at: Instant::now() }
        }));
        yield_now().await;
    }

    async fn fill_up_to(&mut self, waiters: usize) {
        while self.tasks.len() < waiters {
            self.add(self.lock.clone()).await;
        }
    }

    /// The next to enter, or `None` if nobody waits.
    async fn next(&mut self) -> Option<Entered> {
        self.tasks.front()?;
        let (entered, index, _) =
            within_seconds("a waiter enters", select_all(&mut self.tasks)).await;
        self.tasks.remove(index);
        Some(entered.unwrap())
    }

    /// Drops the calls of the oldest `waiters`, or their guards if they have entered.
    fn cancel(&mut self, waiters: usize) {
        self.tasks.drain(..waiters.min(self.tasks.len())).for_each(|task| task.abort());
    }

    /// Passes the lock along `waiters` tasks, and stops at a hold that has the field of the one
    /// before it. Returns the two. The other tasks still wait.
    async fn start_streak(&mut self, waiters: usize) -> (Ended, Entered) {
        let mut previous = None::<Ended>;
        for round in 1..=60 {
            self.fill_up_to(waiters).await;
            let entered = self.next().await.unwrap();
            if let Some(ended) =
                previous.filter(|it| shown_owner(&it.hold) == shown_owner(&entered.guard))
            {
                return (ended, entered);
            }
            if round % 4 == 0 {
                // Leaves time for a confirmation to come back.
                sleep(TRIP * 3 / 2).await;
            }
            previous = Some(Ended { hold: entered.guard.clone(), lock: entered.lock });
        }
        panic!("no streak: each of 60 holds had a field of its own");
    }
}

/// Checks that Redis, and so Java, sees one holder, which is `guard`'s and has entered `count` times.
async fn assert_holder(redis: &Deployment, Entered { guard, lock, .. }: &Entered, count: u32) {
    let hash = redis.cmd("job", &["HGETALL", "job"]).map();
    assert_eq!(hash, BTreeMap::from([(shown_owner(guard), count.to_string())]));
    let holder = lock.holder().await.unwrap().unwrap();
    assert_eq!((holder.owner, holder.count), (shown_owner(guard), count));
    assert_eq!(guard.hold_count().await.unwrap(), count);
}

fn ttl(redis: &Deployment) -> Duration {
    ms(redis.cmd("job", &["PTTL", "job"]).int().try_into().expect("the lock has a TTL"))
}

#[tokio::test]
async fn many_waiters_need_far_fewer_requests_than_holds() {
    const WORKERS: usize = 64;
    const ROUNDS: usize = 5;
    let (redis, relay, client) = distant_client().await;
    relay.set_round_trip(ms(20));
    let (lock, requests) = (client.get_lock("job"), relay.watch(&["job"]));
    let occupied = AtomicBool::new(false);
    let workers = join_all((0..WORKERS).map(async |_| {
        for _ in 0..ROUNDS {
            let guard = lock.lock().await.unwrap();
            assert!(!occupied.swap(true, SeqCst), "two holders at once");
            yield_now().await;
            occupied.store(false, SeqCst);
            guard.unlock().await.unwrap();
        }
    }));
    soon("every worker is done", workers).await;
    let (requests, holds) = (requests.hits(), WORKERS * ROUNDS);
    assert!(requests < holds / 3, "{requests} requests for {holds} holds");
    assert_eq!(keys_of(&redis, "job"), [""; 0]);
}

#[tokio::test]
async fn an_owner_that_was_asked_for_cannot_adopt_a_later_hold() {
    let (_redis, _relay, client) = distant_client().await;
    let mut waiters = Waiters::on(client.get_lock("job"));
    let (_, Entered { guard, .. }) = waiters.start_streak(100).await;
    let owner = guard.owner().to_owned();
    drop(guard);
    let later = waiters.next().await.unwrap();
    assert_fails!(client.get_lock("job").adopt(&owner).await, Error::Lost { .. });
    later.guard.unlock().await.unwrap();
}

/// Forces the lock open during a streak, and lets the client hear nothing for `silence`.
async fn a_forced_unlock_ends_the_streak(silence: Duration) {
    // The last good reply is half a trip away, and counts for three more. The rest is for noise.
    const BOUND: Duration = TRIP.saturating_mul(8);
    // Together the holds would last far longer than that.
    const HOLD: Duration = ms(15);
    let (redis, relay, client) = distant_client().await;
    let operator = connect(&redis.url()).await.get_lock("job");
    let mut waiters = Waiters::on(client.get_lock("job"));
    let (_, first) = waiters.start_streak(100).await;
    let field = shown_owner(&first.guard);

    relay.go_silent();
    assert!(operator.force_unlock().await.unwrap());
    let coming_back = async {
        sleep(silence).await;
        relay.come_back();
    };
    let entering = async {
        let mut unlocks = vec![tokio::spawn(first.guard.unlock())];
        loop {
            let Entered { guard, .. } = waiters.next().await.expect("a new grant");
            if shown_owner(&guard) != field {
                break (unlocks, guard);
            }
            // Counted in holds, which a pause of this thread does not add to.
            assert!(HOLD * (unlocks.len() as u32) < BOUND, "{} waiters entered", unlocks.len());
            sleep(HOLD).await;
            unlocks.push(tokio::spawn(guard.unlock()));
        }
    };
    let ((unlocks, granted_anew), ()) = tokio::join!(entering, coming_back);
    for unlock in unlocks {
        assert_fails!(unlock.await.unwrap(), Error::Lost { .. });
    }
    granted_anew.unlock().await.unwrap();
}

#[tokio::test]
async fn after_a_forced_unlock_waiters_enter_only_briefly_and_are_told() {
    a_forced_unlock_ends_the_streak(Duration::ZERO).await;
}

#[tokio::test]
async fn a_confirmation_grows_too_old_even_if_no_later_one_fails() {
    a_forced_unlock_ends_the_streak(TRIP * 24).await;
}

#[tokio::test]
async fn a_waiter_does_not_enter_on_a_confirmation_from_before_its_call() {
    let (_redis, relay, client) = distant_client().await;
    let mut waiters = Waiters::on(client.get_lock("job"));
    let (_, holder) = waiters.start_streak(8).await;
    relay.go_silent();
    waiters.cancel(8);
    waiters.fill_up_to(1).await;
    drop(holder);
    sleep(TRIP * 10).await;
    assert!(!waiters.tasks[0].is_finished(), "it entered though Redis never heard of its call");
    relay.come_back();
    waiters.next().await.unwrap().guard.unlock().await.unwrap();
}

#[tokio::test]
async fn a_waiter_does_not_enter_on_a_confirmation_that_was_under_way_when_its_call_began() {
    let redis = Deployment::single();
    let relay = link_to(&redis, TRIP);
    let lock = connect_leasing(&relay.url(), secs(9)).await.get_lock("job");
    let rival = connect(&redis.url()).await.get_lock("job");
    let guard = lock.lock().await.unwrap();
    // The request that confirms the early waiter, or failing that the next renewal.
    let confirmation = relay.on_request(&["job"], Fault::HoldReply);
    let mut early = Waiters::on(lock.clone());
    early.fill_up_to(1).await;
    eventually_async("Redis has confirmed", async || confirmation.reply().is_some()).await;

    // Without a message, so that only a later request can tell the client.
    redis.cmd("job", &["DEL", "job"]);
    let theirs = rival.try_lock().await.unwrap();
    let handing_over = async {
        early.cancel(1);
        confirmation.deliver();
        sleep(TRIP * 3 / 4).await;
        drop(guard);
    };
    assert_timed_out(tokio::join!(biased; lock.try_lock_for(secs(1)), handing_over).0);
    theirs.unlock().await.unwrap();
}

#[tokio::test]
async fn cancelling_waiters_at_any_point_passes_the_lock_on_or_releases_it() {
    const WAITERS: usize = 6;
    let (redis, _relay, client) = distant_client().await;
    // The latest waiters' confirmation is unsent, on its way, on its way back, fresh, or too old.
    let pauses = [0, 1, 3, 6, 20].map(|quarters| TRIP * quarters / 4);
    let cases = pauses.into_iter().flat_map(|pause| {
        let counts = [1, WAITERS - 1, WAITERS].into_iter();
        counts
            .flat_map(move |count| [None, Some(ms(0)), Some(TRIP / 2)].map(|at| (pause, count, at)))
    });
    join_all(cases.enumerate().map(async |(case, (pause, cancelled, after_the_release))| {
        let name = format!("job:{case}.");
        let mut waiters = Waiters::on(client.get_lock(&name));
        let (_, holder) = waiters.start_streak(WAITERS / 2).await;
        waiters.fill_up_to(WAITERS).await;
        if !pause.is_zero() {
            sleep(pause).await;
        }
        if after_the_release.is_none() {
            waiters.cancel(cancelled);
            yield_now().await;
        }
        drop(holder);
        if let Some(delay) = after_the_release {
            // Without a delay, the next waiter is given the lock and never runs again.
            if !delay.is_zero() {
                sleep(delay).await;
            }
            waiters.cancel(cancelled);
        }
        while let Some(Entered { guard, .. }) = waiters.next().await {
            guard.unlock().await.unwrap();
        }
    }))
    .await;
    assert_cleared(&redis, "job").await;
}

#[tokio::test]
async fn re_entry_is_counted_for_each_hold_alone() {
    let (redis, _relay, client) = distant_client().await;
    let mut waiters = Waiters::on(client.get_lock("job"));
    let (earlier, holder) = waiters.start_streak(8).await;
    assert_holder(&redis, &holder, 1).await;
    // It had the same field, but is another owner.
    assert_fails!(earlier.lock.try_lock().await, Error::Busy { .. });
    let inner = holder.lock.lock().await.unwrap();
    assert_holder(&redis, &holder, 2).await;
    inner.unlock().await.unwrap();
    assert_holder(&redis, &holder, 1).await;
    drop(holder);

    // The hold ends while its count is on its way down.
    let (_, holder) = waiters.start_streak(8).await;
    drop(holder.lock.lock().await.unwrap());
    drop(holder);
    assert_holder(&redis, &waiters.next().await.unwrap(), 1).await;

    // And while it is on its way up.
    let (_, holder) = waiters.start_streak(8).await;
    drop(tokio::time::timeout(TRIP / 5, holder.lock.lock()).await);
    drop(holder);
    let next = waiters.next().await.unwrap();
    sleep(TRIP).await;
    assert_holder(&redis, &next, 1).await;
}

#[tokio::test]
async fn the_lock_passes_on_only_when_the_last_guard_of_an_owner_goes() {
    let (_redis, _relay, client) = distant_client().await;
    let mut waiters = Waiters::on(client.get_lock("job"));
    let (_, Entered { guard: outer, lock, .. }) = waiters.start_streak(8).await;
    let inner = lock.lock().await.unwrap();
    outer.unlock().await.unwrap();
    assert_eq!(inner.hold_count().await.unwrap(), 1);
    assert!(!waiters.tasks.iter().any(JoinHandle::is_finished), "two holders at once");
    inner.unlock().await.unwrap();
    waiters.next().await.unwrap().guard.unlock().await.unwrap();
}

#[tokio::test]
async fn a_hold_that_has_ended_never_touches_a_later_one_with_its_field() {
    let (redis, _relay, client) = distant_client().await;
    let mut waiters = Waiters::on(client.get_lock("job"));
    let (Ended { hold: stale, .. }, holder) = waiters.start_streak(8).await;
    assert!(!stale.is_valid() && stale.valid_for().is_zero());
    assert!(matches!(stale.lost().now_or_never(), Some(Error::Lost { .. })));
    assert!(!stale.is_held().await.unwrap());
    assert_eq!(stale.hold_count().await.unwrap(), 0);
    assert_fails!(stale.extend(secs(900)).await, Error::Lost { .. });
    drop(stale);

    assert!(holder.guard.is_valid() && holder.guard.valid_for() <= LEASE);
    assert_holder(&redis, &holder, 1).await;
    assert!(ttl(&redis) <= LEASE);
    holder.guard.unlock().await.unwrap();
}

#[tokio::test]
async fn a_hold_with_a_fixed_lease_or_a_cap_neither_joins_a_streak_nor_goes_on() {
    let (redis, _relay, client) = distant_client().await;
    let plain = || client.get_lock("job");
    for (lock, lease) in [
        (plain().with_lease(secs(30)), secs(30)),
        (plain().with_lease(secs(900)), secs(900)),
        (plain().with_max_hold(secs(30)), secs(30)),
    ] {
        let mut waiters = Waiters::on(plain());
        let (_, holder) = waiters.start_streak(3).await;
        waiters.add(lock).await;
        waiters.fill_up_to(6).await;
        // Lets Redis confirm them all.
        sleep(TRIP * 3 / 2).await;
        drop(holder);

        let mut holds = Vec::new();
        while let Some(Entered { guard, .. }) = waiters.next().await {
            let (valid_for, ttl) = (guard.valid_for(), ttl(&redis));
            assert!(valid_for <= ttl + secs(5), "valid for {valid_for:?} with a TTL of {ttl:?}");
            holds.push((shown_owner(&guard), ttl));
        }
        let having = |lease: Duration| -> Vec<_> {
            holds.iter().filter(|(_, ttl)| (lease - secs(20)..=lease).contains(ttl)).collect()
        };
        let (limited, renewed) = (having(lease), having(LEASE));
        assert_eq!((limited.len(), renewed.len()), (1, 5), "{holds:?}");
        assert!(renewed.iter().all(|(field, _)| *field != limited[0].0), "{holds:?}");
    }
}

#[tokio::test]
async fn an_extension_does_not_pass_to_the_next_hold() {
    let (redis, _relay, client) = distant_client().await;
    let mut waiters = Waiters::on(client.get_lock("job"));
    // The hold ends after the extension's reply, or while the extension is on its way.
    for patience in [secs(30), TRIP / 5] {
        let (_, holder) = waiters.start_streak(8).await;
        if let Ok(extended) = tokio::time::timeout(patience, holder.guard.extend(secs(900))).await {
            extended.unwrap();
            assert!(ttl(&redis) > LEASE);
        }
        drop(holder);
        let next = waiters.next().await.unwrap();
        assert_holder(&redis, &next, 1).await;
        assert!(ttl(&redis) <= LEASE && next.guard.valid_for() <= LEASE, "{:?}", ttl(&redis));
    }
}

#[tokio::test]
async fn expire_in_keeps_the_waiters_of_a_streak_out() {
    const TIME: Duration = secs(1);
    let (_redis, _relay, client) = distant_client().await;
    let mut waiters = Waiters::on(client.get_lock("job"));
    let (_, holder) = waiters.start_streak(8).await;
    let asked = Instant::now();
    holder.guard.expire_in(TIME).await.unwrap();
    let waited = waiters.next().await.unwrap().at - asked;
    assert!(waited >= TIME, "a waiter entered after {waited:?}");
}

#[tokio::test]
async fn fencing_tokens_rise_with_each_hold() {
    let (_redis, _relay, client) = distant_client().await;
    let mut waiters = Waiters::on(client.get_fenced_lock("job"));
    waiters.fill_up_to(20).await;
    let mut tokens = Vec::new();
    while let Some(Entered { guard, .. }) = waiters.next().await {
        tokens.push(guard.token().unwrap());
    }
    assert!(
        tokens.len() == 20 && tokens.is_sorted_by(|earlier, later| earlier < later),
        "{tokens:?}"
    );
}

#[tokio::test]
async fn the_last_guard_of_a_streak_frees_the_lock_and_announces_it() {
    let (redis, _relay, client) = distant_client().await;
    let mut announcements = Recorder::classic(&redis.nodes()[0], &channel_of("job"));
    for is_dropped in [true, false] {
        let mut waiters = Waiters::on(client.get_lock("job"));
        let (_, mut last) = waiters.start_streak(8).await;
        while !waiters.tasks.is_empty() {
            drop(last);
            last = waiters.next().await.unwrap();
        }
        announcements.take();
        if is_dropped {
            drop(last);
            assert_cleared(&redis, "job").await;
        } else {
            last.guard.unlock().await.unwrap();
        }
        assert_eq!(keys_of(&redis, "job"), [""; 0]);
        assert!(announcements.take().contains(&"0".to_owned()));
    }
}
