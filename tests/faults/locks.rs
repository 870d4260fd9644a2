//! Every operation of every kind of lock, with its request or reply lost, late or repeated.

use redisson_lock::{Error, Guard, Lock, Owner};
use testkit::{Fault, eventually_async};

use crate::rig::{
    Kind, assert_cleared, assert_fails, assert_timed_out, every_kind, hold_as_java, keys_of, ms,
    secs,
};
use crate::stage::{Stage, single, under_every_fault};

under_every_fault!(
    a_hold_keeps_its_count_and_spares_its_successor,
    a_lease_ends_where_it_was_last_set,
    a_hold_is_adopted_once_and_late_copies_spare_it,
    an_adoption_spares_the_java_threads_next_hold,
    queries_tell_the_truth,
    a_forced_unlock_breaks_one_hold,
    a_waiter_is_served_or_leaves_no_trace,
    fencing_tokens_rise_by_one,
    a_downgrade_keeps_the_read_hold
);

async fn on_every_kind(fault: Fault, case: impl AsyncFn(&Stage<'_>, Kind, Lock)) {
    let redis = single();
    every_kind(async |kind| {
        let stage = Stage::new(&redis, kind.name("job"), fault).await;
        case(&stage, kind, kind.lock(&stage.victim, &stage.name)).await;
        stage.land_late_copies();
        assert_cleared(&redis, &stage.name).await;
        stage.close().await;
    })
    .await;
}

/// The lock, or its first member, as the observer sees it.
fn observed(stage: &Stage<'_>, kind: Kind) -> Lock {
    if kind.is_combined() { Kind::Plain } else { kind }.lock(&stage.observer, &stage.name)
}

async fn assert_held(stage: &Stage<'_>, kind: Kind, count: u32) {
    let holder = observed(stage, kind).holder().await.unwrap();
    let holder = holder.unwrap_or_else(|| panic!("{kind:?} is not held"));
    assert!(holder.owner.starts_with(stage.victim.id()), "{kind:?}: {holder:?}");
    assert_eq!(holder.count, count, "{kind:?}");
}

/// Takes the lock for the observer, and checks that no late copy disturbs that hold.
async fn assert_successor_is_spared(stage: &Stage<'_>, kind: Kind) {
    let successor = kind.rival().lock(&stage.observer, &stage.name).try_lock().await;
    let successor = successor.unwrap_or_else(|error| panic!("a ghost holder remains: {error}"));
    stage.land_late_copies();
    assert_eq!(successor.hold_count().await.unwrap(), 1, "{kind:?}");
    successor.unlock().await.unwrap();
}

/// As in Redisson, a forced unlock leaves these keys to run out.
fn remove_broken_readers_timeouts(stage: &Stage<'_>) {
    for key in
        keys_of(stage.redis, &stage.name).iter().filter(|key| key.contains(":rwlock_timeout:"))
    {
        assert!(stage.redis.cmd(key, &["PTTL", key]).int() > 0);
        stage.redis.cmd(key, &["DEL", key]);
    }
}

async fn a_hold_keeps_its_count_and_spares_its_successor(fault: Fault) {
    on_every_kind(fault, async |stage, kind, lock| {
        let lock = lock.with_owner(&Owner::new());
        let outer = stage.faulty("acquire", lock.lock()).await.unwrap();
        assert_held(stage, kind, 1).await;
        if kind.is_reentrant() {
            let inner = stage.faulty("set_count", lock.lock()).await.unwrap();
            assert_held(stage, kind, 2).await;
            stage.faulty("set_count", inner.unlock()).await.unwrap();
            assert_held(stage, kind, 1).await;
            let again = lock.lock().await.unwrap();
            stage.land_late_copies();
            assert_held(stage, kind, 2).await;
            again.unlock().await.unwrap();
        }
        stage.faulty("release", outer.unlock()).await.unwrap();
        assert_eq!(keys_of(stage.redis, &stage.name), [""; 0]);
        assert_successor_is_spared(stage, kind).await;

        let dropped = lock.lock().await.unwrap();
        stage.land_late_copies();
        assert_held(stage, kind, 1).await;
        let dropping = async {
            drop(dropped);
            assert_cleared(stage.redis, &stage.name).await;
        };
        stage.faulty("release", dropping).await;
    })
    .await;
}

async fn a_lease_ends_where_it_was_last_set(fault: Fault) {
    on_every_kind(fault, async |stage, kind, lock| {
        let assert_lease = async |seconds: u64| {
            let mut leases = vec![observed(stage, kind).remaining_lease().await.unwrap().unwrap()];
            for key in keys_of(stage.redis, &stage.name) {
                leases.extend(u64::try_from(stage.redis.cmd(&key, &["PTTL", &key]).int()).map(ms));
            }
            let expected = secs(seconds - 40)..secs(seconds + 1);
            assert!(
                leases.iter().all(|left| expected.contains(left)),
                "{kind:?}: {leases:?} for {seconds} s"
            );
        };
        let guard = stage.faulty("acquire", lock.with_lease(secs(200)).lock()).await.unwrap();
        assert_lease(200).await;
        for seconds in [400, 800] {
            stage.faulty("renew", guard.extend(secs(seconds))).await.unwrap();
            assert_lease(seconds).await;
        }
        stage.faulty("expire_in", async { guard.expire_in(secs(100)).await }).await.unwrap();
        assert_lease(100).await;
        assert!(kind.lock(&stage.observer, &stage.name).force_unlock().await.unwrap());
        remove_broken_readers_timeouts(stage);
    })
    .await;
}

async fn a_hold_is_adopted_once_and_late_copies_spare_it(fault: Fault) {
    on_every_kind(fault, async |stage, kind, lock| {
        if kind.is_combined() {
            return;
        }
        let mut guard = lock.lock().await.unwrap();
        for _ in 0..2 {
            let owner = guard.owner().to_owned();
            stage.faulty("expire_in", async { guard.expire_in(secs(45)).await }).await.unwrap();
            guard = stage.faulty("adopt", lock.adopt(&owner)).await.unwrap();
            assert_fails!(observed(stage, kind).adopt(&owner).await, Error::Lost { .. });
            assert_held(stage, kind, 1).await;
            assert!(lock.remaining_lease().await.unwrap() > Some(secs(45)), "{kind:?}");
        }
        guard.unlock().await.unwrap();
        assert_successor_is_spared(stage, kind).await;
    })
    .await;
}

/// Unlike a Rust owner, a Java thread is the same owner each time.
async fn an_adoption_spares_the_java_threads_next_hold(fault: Fault) {
    let redis = single();
    let (stage, server) = (Stage::new(&redis, "job".into(), fault).await, redis.master_of("job"));
    let lock = stage.victim.get_lock("job");
    hold_as_java(server, "job");
    let owner = lock.holder().await.unwrap().unwrap().owner;
    stage.faulty("adopt", lock.adopt(&owner)).await.unwrap().unlock().await.unwrap();
    hold_as_java(server, "job");
    stage.land_late_copies();
    assert_eq!(server.cmd(&["HKEYS", "job"]).texts(), [owner]);
    stage.close().await;
}

async fn queries_tell_the_truth(fault: Fault) {
    on_every_kind(fault, async |stage, kind, lock| {
        let guard = lock.lock().await.unwrap();
        assert!(stage.faulty("holders", lock.is_locked()).await.unwrap(), "{kind:?}");
        assert!(
            stage.faulty("holders", lock.remaining_lease()).await.unwrap().is_some(),
            "{kind:?}"
        );
        assert!(stage.faulty("holders", lock.holder()).await.unwrap().is_some(), "{kind:?}");
        assert!(stage.faulty("count", guard.is_held()).await.unwrap(), "{kind:?}");
        assert_eq!(stage.faulty("count", guard.hold_count()).await.unwrap(), 1, "{kind:?}");
        guard.unlock().await.unwrap();
    })
    .await;
}

async fn a_forced_unlock_breaks_one_hold(fault: Fault) {
    on_every_kind(fault, async |stage, kind, lock| {
        let theirs = kind.lock(&stage.observer, &stage.name).lock().await.unwrap();
        match stage.faulty("force", lock.force_unlock()).await {
            Ok(broke) => assert!(broke, "{kind:?} was broken, yet reported as free"),
            // A blind retry could break the next holder's lock, so the caller decides.
            Err(Error::OutcomeUnknown { .. }) => drop(lock.force_unlock().await.unwrap()),
            Err(error) => panic!("{error}"),
        }
        assert!(!theirs.is_held().await.unwrap(), "{kind:?}");
        let next = kind.lock(&stage.observer, &stage.name).try_lock().await.unwrap();
        stage.land_late_copies();
        next.unlock().await.unwrap();
        remove_broken_readers_timeouts(stage);
    })
    .await;
}

async fn a_waiter_is_served_or_leaves_no_trace(fault: Fault) {
    on_every_kind(fault, async |stage, kind, lock| {
        let theirs = kind.rival().lock(&stage.observer, &stage.name).lock().await.unwrap();
        let held = keys_of(stage.redis, &stage.name);
        assert_fails!(stage.faulty("acquire", lock.try_lock()).await, Error::Busy { .. });
        assert_timed_out(stage.faulty("acquire", lock.try_lock_for(secs(1))).await);
        let has_left = async || keys_of(stage.redis, &stage.name) == held;
        eventually_async("the waiter has left", has_left).await;
        if kind.is_fair() {
            let giving_up = async {
                assert_timed_out(lock.try_lock_for(secs(1)).await);
                eventually_async("the waiter has left again", has_left).await;
            };
            stage.faulty("withdraw", giving_up).await;
        }
        theirs.unlock().await.unwrap();
        stage.land_late_copies();
        assert_successor_is_spared(stage, kind).await;

        let theirs = kind.rival().lock(&stage.observer, &stage.name).lock().await.unwrap();
        let attempts = stage.relay.watch(&[&stage.name]);
        let releasing = async {
            eventually_async("the waiter has asked", async || attempts.is_sprung()).await;
            theirs.unlock().await.unwrap();
        };
        let (guard, ()) = tokio::join!(stage.faulty("acquire", lock.lock()), releasing);
        let guard = guard.unwrap();
        // A majority may have done without the first member.
        if kind != Kind::Red {
            assert_held(stage, kind, 1).await;
        }
        assert_eq!(guard.hold_count().await.unwrap(), 1, "{kind:?}");
        guard.unlock().await.unwrap();
    })
    .await;
}

async fn fencing_tokens_rise_by_one(fault: Fault) {
    let redis = single();
    let stage = Stage::new(&redis, "ledger".into(), fault).await;
    let lock = stage.victim.get_fenced_lock("ledger");
    let latest = async || stage.observer.get_fenced_lock("ledger").current_token().await.unwrap();
    // Ahead of the server's clock, so that each grant adds one, and a replay that added more would show.
    let start: u64 = 1 << 52;
    redis.cmd("", &["SET", "redisson_lock_token:{ledger}", &start.to_string()]);
    for token in start + 1..=start + 3 {
        let guard = stage.faulty("acquire", lock.lock()).await.unwrap();
        assert_eq!((guard.token(), latest().await), (Some(token), token));
        stage.faulty("release", guard.unlock()).await.unwrap();
    }
    let guard = stage.observer.get_fenced_lock("ledger").lock().await.unwrap();
    let seen = stage
        .faulty_on("redisson_lock_token:{ledger}", "number", lock.current_token())
        .await
        .unwrap();
    assert_eq!((guard.token(), seen, latest().await), (Some(start + 4), start + 4, start + 4));
    guard.unlock().await.unwrap();
}

async fn a_downgrade_keeps_the_read_hold(fault: Fault) {
    let redis = single();
    let stage = Stage::new(&redis, "doc".into(), fault).await;
    let (lock, owner) = (stage.victim.get_read_write_lock("doc"), Owner::new());
    let theirs = stage.observer.get_read_write_lock("doc");
    let writing: Guard =
        stage.faulty("acquire", lock.write_lock().with_owner(&owner).lock()).await.unwrap();
    let reading =
        stage.faulty("acquire", lock.read_lock().with_owner(&owner).lock()).await.unwrap();
    stage.faulty("release", writing.unlock()).await.unwrap();

    assert_eq!(reading.hold_count().await.unwrap(), 1);
    assert_fails!(theirs.write_lock().try_lock().await, Error::Busy { .. });
    let other_reader = theirs.read_lock().try_lock().await.unwrap();
    stage.faulty("release", reading.unlock()).await.unwrap();
    other_reader.unlock().await.unwrap();
    stage.land_late_copies();
    assert_eq!(keys_of(&redis, "doc"), [""; 0]);
}
