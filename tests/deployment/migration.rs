//! Slots that move between masters: MOVED, ASK and TRYAGAIN.

use std::time::Duration;

use futures_util::future::join_all;
use redisson_lock::{Error, Hold, Owner};
use testkit::{Deployment, Fault, Migration, Relay, Server, eventually_async};

use crate::cluster::{has_sharded_pubsub, unreplicated};
use crate::rig::{
    Kind, assert_cleared, assert_fails, assert_timed_out, await_renewal, config, connect,
    connect_leasing, connect_with, every_kind, keys_of, listeners, meanwhile, ms, secs, soon,
};

fn has_answered(node: &Server, error: &str) -> bool {
    node.info(&format!("errorstat_{error}")).is_some()
}

#[tokio::test]
async fn holds_follow_a_slot_that_has_moved() {
    let redis = unreplicated();
    // Never looks at the cluster by itself, so only MOVED can tell it.
    let client = connect_with(config(&redis.url()).with_scan_interval(secs(600))).await;
    let guards =
        every_kind(async |kind| kind.lock(&client, &kind.name("{slot}")).lock().await.unwrap())
            .await;
    let old = redis.master_of("slot");
    redis.reshard("slot");
    for guard in guards {
        guard.unlock().await.unwrap();
    }
    assert!(has_answered(old, "MOVED"));
    assert_cleared(&redis, "{slot}").await;
}

async fn on_a_half_migrated_slot(move_some: impl Fn(&Migration<'_>)) {
    let redis = unreplicated();
    let (client, rival) =
        (connect_leasing(&redis.url(), secs(4)).await, connect(&redis.url()).await);
    let holds = every_kind(async |kind| {
        let lock = kind.lock(&client, &kind.name("{slot}")).with_owner(&Owner::new());
        (kind, lock.lock().await.unwrap(), lock)
    })
    .await;
    let migration = redis.begin_migration("slot");
    move_some(&migration);

    join_all(holds.into_iter().map(async |(kind, guard, lock)| {
        await_renewal(&lock).await;
        if kind.is_reentrant() {
            let inner = lock.try_lock_for(secs(10)).await.unwrap();
            await_renewal(&lock).await;
            assert_eq!(inner.hold_count().await.unwrap(), 2, "{kind:?}");
            inner.unlock().await.unwrap();
        }
        let refused = kind.rival().lock(&rival, &kind.name("{slot}")).try_lock_for(ms(300)).await;
        assert_timed_out(refused);
        guard.unlock().await.unwrap();
        assert_eq!(keys_of(&redis, &kind.name("{slot}")), [""; 0]);
    }))
    .await;
    migration.finish();
    assert_cleared(&redis, "{slot}").await;
}

#[tokio::test]
async fn a_hold_that_has_yet_to_move_is_renewed_re_entered_and_released() {
    on_a_half_migrated_slot(|_| {}).await;
}

#[tokio::test]
async fn a_hold_that_has_moved_ahead_of_its_slot_is_renewed_re_entered_and_released() {
    on_a_half_migrated_slot(|migration| migration.move_keys()).await;
}

#[tokio::test]
async fn holds_on_both_sides_of_one_migration_are_renewed_re_entered_and_released() {
    on_a_half_migrated_slot(|migration| {
        for kind in [Kind::Plain, Kind::Fenced, Kind::Fair, Kind::Write, Kind::Multi] {
            migration.move_key(&kind.name("{slot}"));
        }
    })
    .await;
}

/// Moves either the lock or its other key, and leaves the migration there.
fn part_keys<'a>(redis: &'a Deployment, name: &str, lock_first: bool) -> Migration<'a> {
    let keys = redis.keys().into_iter().filter(|key| key.contains(name));
    let moving: Vec<_> = keys.filter(|key| (key == name) == lock_first).collect();
    let migration = redis.begin_migration(name);
    assert_eq!(moving.len(), 1, "{moving:?}");
    migration.move_key(&moving[0]);
    migration
}

const LEASE: Duration = secs(4);

/// Waits until the lease that the hold has now would have run out.
async fn outlive_lease(hold: &Hold) {
    if let Ok(lost) = tokio::time::timeout(LEASE + ms(200), hold.lost()).await {
        panic!("{lost}");
    }
}

#[tokio::test]
async fn a_hold_whose_keys_are_apart_is_renewed_re_entered_and_released() {
    let redis = unreplicated();
    let client = connect_leasing(&redis.url(), LEASE).await;
    let cases = [Kind::Read, Kind::Timestamp].map(|kind| [(kind, true), (kind, false)]).concat();
    let case = async |(kind, lock_first): (Kind, bool)| {
        let name = kind.name(&format!("{lock_first}"));
        let lock = kind.lock(&client, &name).with_owner(&Owner::new());
        let guard = lock.lock().await.unwrap();
        let migration = part_keys(&redis, &name, lock_first);
        let inner = lock.try_lock_for(secs(10)).await.unwrap();
        outlive_lease(&guard).await;
        assert_eq!(inner.hold_count().await.unwrap(), 2, "{name}");
        for node in [migration.source, migration.target] {
            assert_eq!(node.keys().iter().filter(|key| key.contains(&name)).count(), 1, "{name}");
        }
        inner.unlock().await.unwrap();
        guard.unlock().await.unwrap();
        migration.finish();
        kind.rival().lock(&client, &name).try_lock().await.unwrap().unlock().await.unwrap();
    };
    join_all(cases.into_iter().map(case)).await;
}

#[tokio::test]
async fn a_permit_whose_keys_are_apart_is_renewed_and_released() {
    let redis = unreplicated();
    let client = connect_leasing(&redis.url(), LEASE).await;
    let case = async |(name, counter_first)| {
        let seats = client.get_permit_expirable_semaphore(name);
        seats.try_set_permits(3).await.unwrap();
        let (kept, given_back) = (seats.acquire(1).await.unwrap(), seats.acquire(2).await.unwrap());
        // The receipt of `try_set_permits` is a third key.
        for receipt in redis.keys().iter().filter(|key| key.contains(name) && key.contains(":rl:"))
        {
            redis.cmd(name, &["DEL", receipt]);
        }
        let migration = part_keys(&redis, name, counter_first);
        outlive_lease(&kept).await;
        given_back.release().await.unwrap();
        migration.finish();
        assert_eq!(seats.available_permits().await.unwrap(), 2);
        kept.release().await.unwrap();
        assert_eq!(seats.available_permits().await.unwrap(), 3);
    };
    join_all([("seats", true), ("desks", false)].map(case)).await;
}

#[tokio::test]
async fn a_timestamp_hold_whose_keys_are_apart_leaves_another_holders_value_alone() {
    let redis = unreplicated();
    let client = connect_leasing(&redis.url(), LEASE).await;
    let guard = client.get_timestamp_lock("job").lock().await.unwrap();
    let other = redis.cmd("job", &["INCR", "job"]).int().to_string();
    let migration = part_keys(&redis, "job", false);
    assert_fails!(guard.extend(secs(60)).await, Error::Lost { .. });
    assert_fails!(guard.unlock().await, Error::Lost { .. });
    assert_eq!(migration.source.cmd(&["GET", "job"]).text(), other);
}

#[tokio::test]
async fn a_timestamp_renewal_in_parts_survives_the_loss_of_any_request_or_reply() {
    let redis = unreplicated();
    let relay = Relay::in_front_of(&redis);
    let client = connect(&relay.url()).await;
    for part in ["apart.value", "apart.plan", "apart.swap"] {
        for fault in [Fault::CutBeforeRequest, Fault::CutBeforeReply] {
            let name = format!("{part}:{fault:?}");
            let lock = client.get_timestamp_lock(&name);
            let guard = lock.lock().await.unwrap();
            // With the part's key on the source, no redirect comes before the fault.
            let migration = part_keys(&redis, &name, part == "apart.plan");
            let trap = relay.on_request(&[part], fault);
            guard.extend(secs(600)).await.unwrap();
            assert!(trap.is_sprung());
            migration.finish();
            assert!(lock.remaining_lease().await.unwrap().unwrap() > secs(500), "{name}");
            assert_eq!(guard.hold_count().await.unwrap(), 1, "{name}");
            guard.unlock().await.unwrap();
            assert!(!lock.is_locked().await.unwrap(), "{name}");
        }
    }
}

#[tokio::test]
async fn a_read_hold_whose_keys_are_apart_is_lost_with_either() {
    let redis = unreplicated();
    let client = connect_leasing(&redis.url(), LEASE).await;
    let case = async |(name, lock_first)| {
        let guard = Kind::Read.lock(&client, name).lock().await.unwrap();
        let migration = part_keys(&redis, name, lock_first);
        let key = migration.source.keys().into_iter().find(|key| key.contains(name)).unwrap();
        migration.source.cmd(&["DEL", &key]);
        assert_fails!(guard.extend(secs(60)).await, Error::Lost { .. });
    };
    join_all([("book", true), ("page", false)].map(case)).await;
}

#[tokio::test]
async fn a_new_lock_on_a_migrating_slot_is_taken_on_the_target() {
    let redis = unreplicated();
    let client = connect(&redis.url()).await;
    let migration = redis.begin_migration("job");
    let guard = client.get_lock("job").try_lock().await.unwrap();
    assert!(has_answered(migration.source, "ASK"));
    assert_eq!(migration.target.keys(), ["job"]);
    assert_fails!(connect(&redis.url()).await.get_lock("job").try_lock().await, Error::Busy { .. });
    migration.finish();
    guard.unlock().await.unwrap();
}

#[tokio::test]
async fn a_call_whose_keys_are_apart_waits_for_the_migration() {
    let redis = unreplicated();
    let client = connect(&redis.url()).await;
    let (lock, seats) = (client.get_fenced_lock("{slot}job"), client.get_semaphore("{slot}seats"));
    let earlier = lock.run(async |hold| hold.token()).await.unwrap();
    seats.try_set_permits(3).await.unwrap();
    let migration = redis.begin_migration("slot");
    migration.move_key("{slot}seats");

    let finishing = async {
        let put_off = async || {
            [migration.source, migration.target].iter().any(|node| has_answered(node, "TRYAGAIN"))
        };
        eventually_async("the cluster says TRYAGAIN", put_off).await;
        migration.finish();
    };
    let (guard, permit, ()) = tokio::join!(lock.lock(), seats.acquire(1), finishing);
    assert!(guard.unwrap().token() > earlier);
    assert_eq!(seats.available_permits().await.unwrap(), 2);
    permit.unwrap().release().await.unwrap();
}

#[tokio::test]
async fn a_waiter_listens_on_the_new_master_of_its_slot() {
    let redis = unreplicated();
    let family = if has_sharded_pubsub(&redis) { "SHARDNUMSUB" } else { "NUMSUB" };
    let guard = connect(&redis.url()).await.get_lock("job").lock().await.unwrap();
    let lock = connect(&redis.url()).await.get_lock("job");
    let waiter = tokio::spawn(async move { lock.lock().await });
    for _ in 0..2 {
        eventually_async("the waiter listens", async || listeners(&redis, "job", family) == 1)
            .await;
        redis.reshard("job");
    }
    eventually_async("the waiter listens", async || listeners(&redis, "job", family) == 1).await;
    guard.unlock().await.unwrap();
    soon("the waiter is served", waiter).await.unwrap().unwrap().unlock().await.unwrap();
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn no_caller_gets_anothers_reply_while_slots_move() {
    let redis = unreplicated();
    let client = connect(&redis.url()).await;
    let (stop, stopped) = tokio::sync::watch::channel(false);
    let workers: Vec<_> = (1..=12u64)
        .map(|worker| {
            // Each has tokens of its own, so a reply that went astray would show. They are
            // ahead of the server's clock, so each grant adds one.
            let (name, first) =
                (format!("{{slot{}}}{worker}", worker % 4), (1 << 52) + worker * 1_000_000);
            redis.cmd(&name, &["SET", &format!("redisson_lock_token:{name}"), &first.to_string()]);
            let (lock, stopped) = (client.get_fenced_lock(name), stopped.clone());
            tokio::spawn(async move {
                let mut token = first;
                while token == first || !*stopped.borrow() {
                    let guard = lock.lock().await.unwrap();
                    token += 1;
                    assert_eq!(guard.token(), Some(token));
                    guard.unlock().await.unwrap();
                    tokio::time::sleep(ms(2)).await;
                }
            })
        })
        .collect();
    for round in 0..8 {
        let migration = meanwhile(|| redis.begin_migration(&format!("slot{}", round % 2)));
        tokio::time::sleep(ms(100)).await;
        meanwhile(|| migration.move_keys());
        tokio::time::sleep(ms(100)).await;
        meanwhile(|| migration.finish());
    }
    stop.send(true).unwrap();
    for worker in workers {
        soon("a worker ends", worker).await.unwrap();
    }
    assert_cleared(&redis, "{slot").await;
}

#[tokio::test]
async fn a_read_hold_whose_keys_are_apart_gets_its_new_lease_once_they_are_together() {
    let redis = unreplicated();
    let client = connect_with(config(&redis.url()).with_response_timeout(secs(2))).await;
    let guard = Kind::Read.lock(&client, "doc").lock().await.unwrap();
    let migration = redis.begin_migration("doc");
    migration.move_key("doc");
    // Its outcome is unknown if a copy is on its way as its time runs out.
    let result = guard.expire_in(secs(600)).await;
    assert_fails!(result, (Error::Unreachable { .. } | Error::OutcomeUnknown { .. }), "TRYAGAIN");
    migration.finish();
    eventually_async("its lease is the new one", async || {
        let timeout_keys = keys_of(&redis, ":rwlock_timeout:");
        matches!(&timeout_keys[..], [key] if redis.cmd("doc", &["TTL", key]).int() > 500)
    })
    .await;
}

#[tokio::test]
async fn a_tombstone_on_the_source_is_not_made_again_on_the_target() {
    let redis = unreplicated();
    let relay = Relay::in_front_of(&redis);
    let lock = connect(&relay.url()).await.get_lock("job");
    // A retry leaves a tombstone.
    relay.on_request(&["lock.acquire"], Fault::CutBeforeReply);
    lock.lock().await.unwrap().unlock().await.unwrap();
    let migration = redis.begin_migration("job");
    assert_eq!(migration.source.keys().len(), 1);

    let guard = lock.lock().await.unwrap();
    let cut = relay.on_request(&["lock.expire_in"], Fault::CutBeforeRequest);
    guard.expire_in(secs(600)).await.unwrap();
    assert!(cut.is_sprung());
    assert_eq!(migration.target.keys(), ["job"], "MIGRATE refuses a key that both nodes have");
    migration.finish();
    assert!(lock.remaining_lease().await.unwrap().unwrap() > secs(500));
}
