//! A pass through every operation, to show that a deployment serves them all.

use redisson_lock::{Client, Error, Owner};
use testkit::{Deployment, eventually_async};

use crate::rig::{
    Kind, assert_cleared, assert_fails, assert_timed_out, await_renewal, connect_with, every_kind,
    ms, secs, soon,
};

/// Uses every kind of lock, semaphore and latch, under names that start with `app:`.
pub async fn everything(redis: &Deployment, config: redisson_lock::Config) {
    let (ours, theirs) = pair(config).await;
    tokio::join!(
        every_kind(async |kind| one_kind(kind, &ours, &theirs).await),
        counters(&ours, &theirs)
    );
    assert_cleared(redis, "app:").await;
}

/// Uses the lock of `get_lock` alone.
pub async fn plain_lock(redis: &Deployment, config: redisson_lock::Config) {
    let (ours, theirs) = pair(config).await;
    one_kind(Kind::Plain, &ours, &theirs).await;
    assert_cleared(redis, "app:").await;
}

async fn pair(config: redisson_lock::Config) -> (Client, Client) {
    let config = config.with_watchdog_timeout(secs(5));
    (connect_with(config.clone()).await, connect_with(config).await)
}

async fn one_kind(kind: Kind, ours: &Client, theirs: &Client) {
    let name = kind.name("app:job");
    let (lock, rival) =
        (kind.lock(ours, &name).with_owner(&Owner::new()), kind.rival().lock(theirs, &name));
    let guard = lock.lock().await.unwrap();
    if kind.is_reentrant() {
        let inner = lock.lock().await.unwrap();
        assert_eq!(inner.hold_count().await.unwrap(), 2, "{kind:?}");
        inner.unlock().await.unwrap();
    }
    assert_fails!(rival.try_lock().await, Error::Busy { .. });
    assert_timed_out(rival.try_lock_for(secs(1)).await);
    let releasing = async {
        await_renewal(&lock).await;
        guard.unlock().await.unwrap();
    };
    let (next, ()) = tokio::join!(soon("the waiter is served", rival.lock()), releasing);
    let next = next.unwrap();
    assert!(kind.rival().lock(ours, &name).force_unlock().await.unwrap(), "{kind:?}");
    assert_fails!(next.unlock().await, Error::Lost { .. });

    let mut guard = lock.lock().await.unwrap();
    if !kind.is_combined() {
        let owner = guard.owner().to_owned();
        guard.expire_in(secs(600)).await.unwrap();
        guard = kind.lock(theirs, &name).adopt(&owner).await.unwrap();
    }
    guard.expire_in(ms(100)).await.unwrap();
    eventually_async("the lease runs out", async || !lock.is_locked().await.unwrap()).await;
    rival.lock().await.unwrap().unlock().await.unwrap();
}

async fn counters(ours: &Client, theirs: &Client) {
    let seats = ours.get_semaphore("app:seats");
    assert!(seats.try_set_permits_with_ttl(1, secs(600)).await.unwrap());
    assert!(seats.expire(None).await.unwrap() && seats.exists().await.unwrap());
    let seat = seats.acquire(1).await.unwrap();
    assert_timed_out(theirs.get_semaphore("app:seats").try_acquire_for(1, secs(1)).await);
    seat.release().await.unwrap();
    // The last request of the wait that timed out may take the permit, and then gives it back.
    let mut drained = 0;
    eventually_async("it is drained", async || {
        drained = seats.drain_permits().await.unwrap();
        drained != 0
    })
    .await;
    assert_eq!(drained, 1);
    assert!(seats.delete().await.unwrap());

    let slots = ours.get_permit_expirable_semaphore("app:slots");
    slots.set_permits(1).await.unwrap();
    let slot = slots.acquire(1).await.unwrap();
    assert!(slots.expire(Some(secs(600))).await.unwrap());
    slot.extend(secs(20)).await.unwrap();
    assert_timed_out(
        theirs.get_permit_expirable_semaphore("app:slots").try_acquire_for(1, secs(1)).await,
    );
    slot.release().await.unwrap();
    assert_eq!(slots.available_permits().await.unwrap(), 1);
    assert!(slots.delete().await.unwrap());

    let (latch, waiter) =
        (ours.get_count_down_latch("app:start"), theirs.get_count_down_latch("app:start"));
    assert!(latch.try_set_count(2).await.unwrap());
    latch.count_down().await.unwrap();
    let (opened, counted) =
        tokio::join!(soon("the latch opens", waiter.wait()), latch.count_down());
    opened.and(counted).unwrap();
}

/// Takes the paths of the plain lock that only mishaps lead to: a lost reply, and a foreign key.
pub async fn recovery(redis: &Deployment) {
    let relay = testkit::Relay::in_front_of(redis);
    let client = crate::rig::connect(&relay.url()).await;
    relay.on_request(&["lock.acquire"], testkit::Fault::CutBeforeReply);
    client.get_lock("app:retried").lock().await.unwrap().unlock().await.unwrap();
    redis.cmd("app:text", &["SET", "app:text", "text"]);
    assert_fails!(client.get_lock("app:text").try_lock().await, Error::ForeignKey { .. });
    redis.cmd("app:hash", &["HSET", "app:hash", "name", "Ada", "town", "London"]);
    assert_fails!(client.get_lock("app:hash").try_lock().await, Error::ForeignKey { .. });
}
