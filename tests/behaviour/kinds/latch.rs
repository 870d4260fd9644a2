//! The count-down latch.

use futures_util::future::{join_all, try_join_all};
use redisson_lock::CountDownLatch;
use testkit::Topology;

use crate::harness::{
    BRIEF, Case, FOREVER, NO_WAIT, Suite, assert_mentions, at_every_await, drop_after, fails, timed,
};

fn handles(case: &Case) -> [CountDownLatch; 2] {
    [&case.client, &case.other].map(|client| client.get_count_down_latch(&case.name))
}

#[test]
fn it_is_open_until_it_is_set_and_again_at_zero() {
    Suite::topologies().run(async |case| {
        let [ours, theirs] = handles(case);
        ours.wait_for(NO_WAIT).await.unwrap();
        ours.count_down().await.unwrap();
        assert!(!ours.delete().await.unwrap());

        assert!(ours.try_set_count(2).await.unwrap() && !theirs.try_set_count(5).await.unwrap());
        theirs.count_down().await.unwrap();
        assert_eq!(ours.count().await.unwrap(), 1);
        fails!(ours.wait_for(NO_WAIT).await, Busy);
        let (result, waited) = timed(ours.wait_for(BRIEF)).await;
        assert!(fails!(result, Busy).contains(&case.name) && waited >= BRIEF);
        theirs.count_down().await.unwrap();
        ours.wait().await.unwrap();
        assert_eq!(ours.count().await.unwrap(), 0);
    });
}

#[test]
fn simultaneous_count_downs_each_count_once() {
    Suite::topologies().run(async |case| {
        let both = handles(case);
        both[0].try_set_count(101).await.unwrap();
        try_join_all(both.iter().cycle().take(100).map(|latch| latch.count_down())).await.unwrap();
        assert_eq!(both[0].count().await.unwrap(), 1);
        assert!(both[0].delete().await.unwrap());
    });
}

#[test]
fn reaching_zero_or_deleting_it_wakes_every_waiter() {
    Suite::topologies().without_rechecks().run(async |case| {
        let both = handles(case);
        for deletes in [false, true] {
            assert!(both[0].try_set_count(1).await.unwrap());
            let waiters = try_join_all(both.iter().cycle().take(10).map(|latch| latch.wait()));
            let open = async {
                case.until_waiting().await;
                if deletes { both[1].delete().await.map(drop) } else { both[1].count_down().await }
            };
            tokio::try_join!(waiters, open).unwrap();
        }
    });
}

#[test]
fn a_wait_can_be_dropped_at_every_await() {
    Suite::topologies().run(async |case| {
        let [ours, theirs] = handles(case);
        at_every_await(async |steps| {
            assert!(ours.try_set_count(1).await.unwrap());
            let open = async {
                tokio::time::sleep(crate::harness::ms(10)).await;
                theirs.count_down().await.unwrap();
            };
            let ours = ours.clone();
            let waiter = tokio::spawn(drop_after(steps, async move { ours.wait().await.unwrap() }));
            tokio::join!(waiter, open).0.unwrap()
        })
        .await;
    });
}

#[test]
fn shutdown_fails_its_waiters_and_leaves_the_count() {
    Suite::topologies().with_own_clients().run(async |case| {
        let [ours, theirs] = handles(case);
        ours.try_set_count(1).await.unwrap();
        let shutdown = async {
            case.until_waiting().await;
            case.client.shutdown().await;
        };
        for result in
            tokio::join!(join_all([FOREVER; 3].map(|wait| ours.wait_for(wait))), shutdown).0
        {
            fails!(result, Closed);
        }
        fails!(ours.count_down().await, Closed);
        assert!(theirs.delete().await.unwrap());
    });
}

#[test]
fn counts_are_exact_up_to_javas_largest_long_and_refused_beyond() {
    Suite::topologies().run(async |case| {
        let ([ours, _], most) = (handles(case), i64::MAX as u64);
        assert_mentions(&fails!(ours.try_set_count(most + 1).await, Invalid), &[&case.name, "64"]);
        assert!(ours.try_set_count(most).await.unwrap());
        ours.count_down().await.unwrap();
        assert_eq!(ours.count().await.unwrap(), most - 1);
        assert!(ours.delete().await.unwrap());
    });
}

#[test]
fn bad_names_are_refused() {
    Suite::topologies().run(async |case| {
        fails!(case.client.get_count_down_latch("").wait().await, Invalid);
        let braced = case.client.get_count_down_latch(format!("{{{}}}x", case.name)).wait().await;
        match case.site.redis.topology() {
            Topology::Cluster { .. } => assert_mentions(&fails!(braced, Invalid), &["slot"]),
            _ => braced.unwrap(),
        }
    });
}
