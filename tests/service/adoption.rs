//! A hold that is taken in one request and released in another.

use futures_util::future::join_all;
use redisson_lock::{Error, Guard, Lock, Owner};
use testkit::{Fault, Kind, Relay, Server, eventually_async};

use crate::rig::{
    assert_fails, await_renewal, config, connect, connect_leasing, connect_with, every_kind, ms,
    secs,
};

const STRANGER: &str = "0b8f6c52-7d1e-4a39-9c44-2f5e8a6d3b17:1";

/// Takes the lock and leaves it for a while. Returns the owner and the token.
async fn leave(lock: &Lock, seconds: u64) -> (String, Option<u64>) {
    let guard: Guard = lock.lock().await.unwrap();
    let left = (guard.owner().to_owned(), guard.token());
    guard.expire_in(secs(seconds)).await.unwrap();
    left
}

#[tokio::test]
async fn another_client_takes_charge_and_releases() {
    let server = Server::start();
    let (first, second) = (connect(&server.url()).await, connect(&server.url()).await);
    every_kind(async |kind| {
        let [here, there] = [&first, &second].map(|client| kind.lock(client, &kind.name("cart")));
        let (owner, token) = leave(&here, 600).await;
        if kind.is_combined() {
            assert_fails!(there.adopt(&owner).await, Error::Invalid { .. }, "one by one");
            return;
        }
        assert_fails!(there.adopt(STRANGER).await, Error::Lost { .. }, "no such hold");
        let guard = tokio::spawn(there.adopt(&owner)).await.unwrap().unwrap();
        assert_eq!(guard.token(), token);
        assert_fails!(here.adopt(&owner).await, Error::Lost { .. }, "was adopted");
        let rival = kind.rival().lock(&first, &kind.name("cart"));
        assert_fails!(rival.try_lock().await, Error::Busy { .. });

        // It can be passed on again, and back to where it came from.
        let owner = guard.owner().to_owned();
        guard.expire_in(secs(600)).await.unwrap();
        assert_eq!(here.holder().await.unwrap().unwrap().owner, owner);
        here.adopt(&owner).await.unwrap().unlock().await.unwrap();
        let next = rival.try_lock().await.unwrap();
        assert_fails!(there.adopt(&owner).await, Error::Lost { .. });
        next.unlock().await.unwrap();
    })
    .await;
}

#[tokio::test]
async fn of_many_adoptions_one_succeeds_and_none_while_the_hold_has_a_guard() {
    let server = Server::start();
    let (first, second) = (connect(&server.url()).await, connect(&server.url()).await);
    every_kind(async |kind| {
        if kind.is_combined() {
            return;
        }
        let locks = [&first, &second].map(|client| kind.lock(client, &kind.name("cart")));
        let guard = locks[0].lock().await.unwrap();
        let owner = guard.owner().to_owned();
        for lock in &locks {
            assert_fails!(lock.adopt(&owner).await, Error::Lost { .. }, "`expire_in`");
        }
        assert!(guard.is_held().await.unwrap(), "{kind:?}");

        guard.expire_in(secs(600)).await.unwrap();
        let results = join_all(locks.iter().cycle().take(8).map(|lock| lock.adopt(&owner))).await;
        let (guards, errors): (Vec<_>, Vec<_>) = results.into_iter().partition(Result::is_ok);
        assert_eq!(guards.len(), 1, "{kind:?}");
        errors.into_iter().for_each(|error| drop(assert_fails!(error, Error::Lost { .. })));
        for guard in guards {
            guard.unwrap().unlock().await.unwrap();
        }
        assert!(!locks[0].is_locked().await.unwrap(), "{kind:?}");
    })
    .await;
}

/// Otherwise it would cut the lease short under a guard that counts on it.
#[tokio::test]
async fn a_late_copy_of_expire_in_does_not_reach_the_adopted_hold() {
    let server = Server::start();
    let adopter = connect_leasing(&server.url(), secs(600)).await;
    every_kind(async |kind| {
        if kind.is_combined() {
            return;
        }
        let (name, relay) = (kind.name("cart"), Relay::to(&server));
        let request = relay.watch(&[&name, "*expire_in"]);
        let (owner, _) = leave(&kind.lock(&connect(&relay.url()).await, &name), 60).await;
        let lock = kind.lock(&adopter, &name);
        let _guard = lock.adopt(&owner).await.unwrap();
        request.replay(&server);
        assert!(lock.remaining_lease().await.unwrap() > Some(secs(60)), "{kind:?}");
    })
    .await;
}

#[tokio::test]
async fn a_hold_that_was_left_can_be_ended_by_its_owner() {
    let server = Server::start();
    let client = connect(&server.url()).await;
    every_kind(async |kind| {
        if !kind.is_combined() {
            let lock = kind.lock(&client, &kind.name("cart"));
            let (owner, _) = leave(&lock, 600).await;
            assert!(lock.force_unlock_owner(&owner).await.unwrap(), "{kind:?}");
            assert!(!lock.is_locked().await.unwrap(), "{kind:?}");
        }
    })
    .await;
}

#[tokio::test]
async fn an_adoption_without_an_answer_is_retried_and_one_that_is_dropped_is_undone() {
    let server = Server::start();
    every_kind(async |kind| {
        if kind.is_combined() {
            return;
        }
        let (name, relay) = (kind.name("cart"), Relay::to(&server));
        let lock = kind.lock(&connect(&relay.url()).await, &name);
        let (owner, _) = leave(&lock, 600).await;
        let holder = async || lock.holder().await.unwrap().unwrap();

        let trap = relay.on_request(&[&name, "*adopt"], Fault::HoldReply);
        tokio::select! {
            guard = lock.adopt(&owner) => panic!("{guard:?}"),
            () = eventually_async("it has run", async || trap.reply().is_some()) => {}
        }
        trap.deliver();
        eventually_async("it is given back", async || holder().await.owner == owner).await;
        assert!(holder().await.remaining > secs(500), "{kind:?}");

        let trap = relay.on_request(&[&name, "*adopt"], Fault::CutBeforeReply);
        lock.adopt(&owner).await.unwrap().unlock().await.unwrap();
        assert!(trap.is_sprung() && !lock.is_locked().await.unwrap(), "{kind:?}");
    })
    .await;
}

#[tokio::test]
async fn an_adopted_hold_is_renewed_and_re_entered() {
    let server = Server::start();
    let lock = connect_leasing(&server.url(), secs(3)).await.get_lock("cart");
    let (owner, _) = leave(&lock, 3).await;
    let mine = lock.clone().with_owner(&Owner::new());
    let guard = mine.adopt(&owner).await.unwrap();
    await_renewal(&lock).await;
    assert_fails!(mine.adopt(&owner).await, Error::Deadlock { .. });
    let inner = mine.try_lock().await.unwrap();
    let count = guard.scope(lock.run_fallible(ms(0), async |hold| hold.hold_count().await));
    assert_eq!(count.await.unwrap(), 3);
    guard.unlock().await.unwrap();
    assert_eq!(server.cmd(&["HGET", "cart", inner.owner()]).int(), 1);
    inner.unlock().await.unwrap();
    assert!(!lock.is_locked().await.unwrap());
}

#[tokio::test]
async fn a_malformed_owner_or_another_kind_adopts_nothing() {
    let server = Server::start();
    let client = connect(&server.url()).await;
    let (reader, _) = leave(&Kind::Read.lock(&client, "prices"), 600).await;
    let (writer, _) = leave(&Kind::Write.lock(&client, "stock"), 600).await;
    for owner in ["", "mode", "me:1", &STRANGER[..37], &format!("{writer}:write")] {
        assert_fails!(client.get_lock("stock").adopt(owner).await, Error::Invalid { .. });
    }
    for kind in [Kind::Plain, Kind::Fair, Kind::Fenced, Kind::Write] {
        assert_fails!(kind.lock(&client, "prices").adopt(&reader).await, Error::Lost { .. });
    }
    assert_fails!(Kind::Read.lock(&client, "stock").adopt(&writer).await, Error::Lost { .. });
}

#[tokio::test]
async fn one_side_of_an_owner_that_reads_and_writes_is_not_adopted() {
    let server = Server::start();
    let (first, second) = (connect(&server.url()).await, connect(&server.url()).await);
    for left in [Kind::Write, Kind::Read] {
        let (name, owner) = (left.name("doc"), Owner::new());
        let lock = async |kind: Kind| kind.lock(&first, &name).with_owner(&owner).lock().await;
        let (writer, reader) = (lock(Kind::Write).await.unwrap(), lock(Kind::Read).await.unwrap());
        let (leaving, staying) =
            if left == Kind::Write { (writer, reader) } else { (reader, writer) };
        let owner = leaving.owner().to_owned();
        leaving.expire_in(secs(600)).await.unwrap();

        let theirs = left.lock(&second, &name);
        assert_fails!(theirs.adopt(&owner).await, Error::Lost { .. }, "both reads and writes");
        staying.unlock().await.unwrap();
        theirs.adopt(&owner).await.unwrap().unlock().await.unwrap();
    }
}

#[tokio::test]
async fn an_adoption_that_meets_a_foreign_token_changes_nothing() {
    let server = Server::start();
    let lock = connect(&server.url()).await.get_fenced_lock("cart");
    let (owner, _) = leave(&lock, 600).await;
    server.cmd(&["SET", "redisson_lock_token:{cart}", "text"]);
    assert_fails!(lock.adopt(&owner).await, Error::ForeignKey { .. });
    assert_eq!(lock.holder().await.unwrap().unwrap().owner, owner);
}

#[tokio::test]
async fn a_reader_that_has_re_entered_keeps_its_longest_lease() {
    let server = Server::start();
    let lock = Kind::Read.lock(&connect(&server.url()).await, "doc");
    server.cmd(&["HSET", "doc", "mode", "read", STRANGER, "2"]);
    server.cmd(&["EXPIRE", "doc", "600"]);
    for (entry, seconds) in [(1, "60"), (2, "600")] {
        server.cmd(&[
            "SET",
            &format!("{{doc}}:{STRANGER}:rwlock_timeout:{entry}"),
            "1",
            "EX",
            seconds,
        ]);
    }
    let guard = lock.adopt(STRANGER).await.unwrap();
    let timeout_key = format!("{{doc}}:{}:rwlock_timeout:1", guard.owner());
    assert!(server.cmd(&["TTL", &timeout_key]).int() > 500);
}

/// `WAIT` covers only what its own connection has written.
#[tokio::test]
async fn a_second_copy_of_an_adoption_writes_again() {
    let server = Server::start();
    let relay = Relay::to(&server);
    let client = connect(&relay.url()).await;
    for kind in Kind::LOCKS.into_iter().filter(|kind| !kind.is_combined()) {
        let lock = kind.lock(&client, &kind.name("cart"));
        let (owner, _) = leave(&lock, 600).await;
        let request = relay.watch(&[lock.name(), "*adopt"]);
        let guard = lock.adopt(&owner).await.unwrap();
        assert_eq!(guard.hold_count().await.unwrap(), 1);
        let changes = server.info("rdb_changes_since_last_save");
        request.replay(&server);
        assert_ne!(server.info("rdb_changes_since_last_save"), changes, "{kind:?}");
        guard.unlock().await.unwrap();
    }
}

#[tokio::test]
async fn a_cancelled_or_failed_adoption_leaves_the_hold_to_its_owner() {
    let server = Server::start();
    let relay = Relay::to(&server);
    let client = connect_with(config(&relay.url()).with_response_timeout(secs(2))).await;
    let lock = client.get_lock("cart");
    server.cmd(&["HSET", "cart", STRANGER, "2"]);
    server.cmd(&["EXPIRE", "cart", "600"]);
    assert!(lock.is_locked().await.unwrap());

    let trap = relay.on_request(&["lock.adopt"], Fault::HoldReply);
    tokio::select! {
        guard = lock.adopt(STRANGER) => panic!("{guard:?}"),
        () = eventually_async("it has run", async || trap.reply().is_some()) => {}
    }
    trap.deliver();
    relay.go_silent();
    assert_fails!(lock.adopt(STRANGER).await, Error::Unreachable { .. });
    relay.come_back();
    eventually_async("it answers", async || client.ping().await.is_ok()).await;
    client.shutdown().await;
    assert_eq!(server.cmd(&["HGET", "cart", STRANGER]).int(), 2);
}
