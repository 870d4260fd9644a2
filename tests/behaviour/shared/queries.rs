//! Looking at a lock, and breaking it.

use redisson_lock::Owner;

use crate::harness::{Kind, LONG, Suite, fails, ms};

#[test]
fn a_free_lock_has_no_holder() {
    Suite::locks().run(async |case| {
        let lock = case.lock();
        assert!(!lock.is_locked().await.unwrap());
        assert_eq!(lock.holder().await.unwrap(), None);
        assert_eq!(lock.remaining_lease().await.unwrap(), None);
        assert!(!lock.force_unlock().await.unwrap());
        assert_eq!(lock.name(), case.keys().join(", "));
    });
}

#[test]
fn another_client_sees_the_owner_its_count_and_the_time_left() {
    // A majority may do without the member that is described.
    Suite::over(|kind| kind.is_lock() && kind != Kind::Red).run(async |case| {
        let mine = case.lock().with_owner(&Owner::new());
        let mut guards = vec![mine.lock().await.unwrap()];
        if case.kind.is_reentrant() {
            guards.push(mine.lock().await.unwrap());
        }
        let seen = case.kind.lock(&case.other, &case.name);
        let holder = seen.holder().await.unwrap().unwrap();
        assert!(seen.is_locked().await.unwrap());
        assert_eq!((&*holder.owner, holder.count as usize), (guards[0].owner(), guards.len()));
        assert!((LONG / 2..LONG + ms(20)).contains(&holder.remaining), "{holder:?}");
        let (client, number) = holder.owner.split_once(':').unwrap();
        assert!(client == case.client.id() && number.parse::<i64>().is_ok(), "{holder:?}");
        assert_eq!(guards[0].token().is_some(), case.kind == Kind::Fenced);
    });
}

#[test]
fn a_forced_unlock_ends_every_entry_and_lets_a_waiter_in() {
    Suite::locks().with_losses().run(async |case| {
        let guard = case.lock().lock().await.unwrap();
        let waiter = case.rival().spawn_waiter();
        case.until_waiting().await;
        let evicted = case.lock().evict().await.unwrap();
        // Each member of a RedLock has its own owner, and one that answers late is not reported.
        let is_ours = |owner: &str| match case.kind {
            Kind::Red => owner.starts_with(case.client.id()),
            _ => owner == guard.owner(),
        };
        assert!(evicted.iter().any(|holder| is_ours(&holder.owner)), "{evicted:?}");
        waiter.await.unwrap().unwrap().release().await.unwrap();
        fails!(guard.unlock().await, Lost);
    });
}

#[test]
fn a_grant_is_on_the_replicas_when_it_is_returned() {
    Suite::over(|kind| kind.is_lock() && kind != Kind::Red).run(async |case| {
        let key = &case.keys()[0];
        let mut nodes = case.site.redis.replicas_of(key);
        nodes.push(case.site.redis.master_of(key));
        let mut nodes: Vec<_> = nodes.into_iter().map(|node| node.raw()).collect();
        // Only a cluster knows this command, and there a replica needs it.
        nodes.iter_mut().for_each(|node| drop(node.try_cmd(&["READONLY"])));
        let _guard = case.lock().lock().await.unwrap();
        assert!(nodes.iter_mut().all(|node| node.cmd(&["EXISTS", key]).int() == 1));
    });
}
