//! One queue for both languages.

use std::time::Duration;

use compat_tests::{Peer, Redisson};
use testkit::{PATIENCE, eventually_async};
use tokio::time::sleep;

use crate::support::{
    Actor, Kind, LONG, SHORT, Scene,
    Side::{self, Java, Rust},
    Stage, Waiting, assert_remains_of, both_ways, kinds, now_ms, once_settled,
};

for_versions!(
    waiters_are_served_in_order_of_arrival,
    a_newcomer_does_not_pass_the_other_sides_waiter,
    a_waiter_is_recorded_as_redisson_records_it,
    a_live_rust_waiter_keeps_its_place_through_a_long_hold,
    a_cancelled_rust_waiter_leaves_and_wakes_java,
    a_cancelled_rust_waiter_does_not_pass_its_turn_over_java,
    a_java_waiter_that_gives_up_costs_rust_nothing,
    a_killed_java_waiter_keeps_its_place_until_its_deadline,
);

/// Redisson's set of the times until which its waiters are known to be alive, from 4.9.0.
fn alive_set(scene: &Scene<'_>) -> String {
    format!("redisson_lock_alive:{}", scene.tag())
}

/// Queues one waiter for each of `sides`, in that order.
async fn line_up(scene: &Scene<'_>, kind: Kind, sides: &[Side]) -> Vec<Waiting<Actor>> {
    let (mut waiters, ahead) = (Vec::new(), scene.queue().len());
    for &side in sides {
        waiters.push(scene.actor(side, kind).await.wait());
        scene.until_queued(ahead + waiters.len()).await;
    }
    waiters
}

/// Each waiter holds until it is told to let go, so one that is served early blocks the rest.
async fn serve_in_order(scene: &Scene<'_>, mut holder: Actor, waiters: Vec<Waiting<Actor>>) {
    let mut queue = scene.queue();
    for waiter in waiters {
        assert!(holder.unlock().await);
        holder = waiter.finish().await;
        // A Rust hold is numbered as it is granted, so only its client is the waiter's.
        let (owners, waiter) = (scene.ask("HKEYS").texts(), queue.remove(0));
        let same = waiter.strip_prefix(scene.rust.id()).map_or(&*waiter, |_| scene.rust.id());
        assert!(matches!(&owners[..], [owner] if owner.starts_with(same)), "{owners:?}, {waiter}");
        assert_eq!(scene.queue(), queue);
    }
    assert!(holder.unlock().await);
    assert_eq!(scene.keys(), [""; 0]);
}

fn deadline(scene: &Scene<'_>, owner: &str) -> i64 {
    scene.on_key("ZSCORE", &format!("redisson_lock_timeout:{}", scene.tag()), &[owner]).int()
}

fn waiters_are_served_in_order_of_arrival(version: Redisson) {
    let kinds = kinds(version).filter(|kind| kind.is_fair());
    let cases = kinds.flat_map(|kind| (0..6).map(move |seed| (kind, seed)));
    Stage::new(version).each(cases, async |scene, (kind, seed)| {
        let mut sides = Side::BOTH.repeat(5);
        fastrand::Rng::with_seed(seed).shuffle(&mut sides);
        let holder = scene.holder(sides[0], kind).await;
        let waiters = line_up(scene, kind, &sides[1..]).await;
        serve_in_order(scene, holder, waiters).await;
    });
}

fn a_newcomer_does_not_pass_the_other_sides_waiter(version: Redisson) {
    Stage::new(version).each(Side::BOTH, async |scene, side| {
        let _holder = scene.holder(Java, Kind::Fair).await;
        let mut newcomer = scene.actor(side.other(), Kind::Fair).await;
        let waiting = scene.actor(side, Kind::Fair).await.wait();
        waiting.until_asleep(scene).await;
        let queue = scene.queue();
        // The lock is free, and the head has not been told.
        let barged = once_settled(scene, PATIENCE, async {
            scene.ask("DEL");
            (newcomer.try_lock_with(None).await, scene.queue())
        });
        assert_eq!(barged.await, Some((false, queue)));
    });
}

fn a_waiter_is_recorded_as_redisson_records_it(version: Redisson) {
    Stage::new(version).each(both_ways(Side::BOTH), async |scene, (holder, side)| {
        let _holder = scene.holder(holder, Kind::Fair).await;
        let _waiters = line_up(scene, Kind::Fair, &[side, side.other()]).await;
        let keys = ["redisson_lock_queue", "redisson_lock_timeout"]
            .map(|key| format!("{key}:{}", scene.tag()));
        let mut expected = Vec::from_iter((version >= Redisson::V4_9).then(|| alive_set(scene)));
        expected.extend(keys);
        assert_eq!(scene.keys()[1..], expected);
        let allowance = |side| {
            Duration::from_secs(if (side, version) == (Java, Redisson::V3_11) { 5 } else { 300 })
        };
        let (queue, first) = (scene.queue(), LONG + allowance(side));
        assert_remains_of(deadline(scene, &queue[0]) - now_ms(), first);
        assert_remains_of(deadline(scene, &queue[1]) - now_ms(), first + allowance(side.other()));
    });
}

fn a_live_rust_waiter_keeps_its_place_through_a_long_hold(version: Redisson) {
    let stage =
        Stage::new(version).watchdog(SHORT).rust(|config| config.with_fair_wait_timeout(SHORT));
    stage.each(Side::BOTH, async |scene, side| {
        let mut holder = scene.actor(side, Kind::Fair).await;
        assert!(holder.try_lock_with(None).await);
        let mut waiters = line_up(scene, Kind::Fair, &[Rust, Rust]).await;
        let queue = scene.queue();
        let first_deadline = deadline(scene, &queue[1]);
        while now_ms() < first_deadline + 500 {
            // Every Java call purges the heads whose deadlines have passed.
            assert!(!scene.actor(Java, Kind::Fair).await.try_lock_with(None).await);
            assert_eq!(scene.queue(), queue);
            sleep(Duration::from_millis(200)).await;
        }
        waiters.extend(line_up(scene, Kind::Fair, &[Java]).await);
        serve_in_order(scene, holder, waiters).await;
    });
}

fn a_cancelled_rust_waiter_leaves_and_wakes_java(version: Redisson) {
    Stage::new(version).run(async |scene| {
        let _holder = scene.holder(Java, Kind::Fair).await;
        let mut waiters = line_up(scene, Kind::Fair, &[Rust, Java]).await;
        waiters[0].until_asleep(scene).await;
        let (java, rust) = (waiters.remove(1), waiters.remove(0));
        let leaving = async {
            scene.ask("DEL");
            rust.cancel().await;
        };
        assert!(java.woken_by(scene, leaving).await.unlock().await);
        assert_eq!(scene.keys(), [""; 0]);
    });
}

fn a_cancelled_rust_waiter_does_not_pass_its_turn_over_java(version: Redisson) {
    Stage::new(version).run(async |scene| {
        let _holder = scene.holder(Java, Kind::Fair).await;
        let mut waiters = line_up(scene, Kind::Fair, &[Rust, Java, Rust]).await;
        waiters[1].until_asleep(scene).await;
        let queue = scene.queue();
        // The lock is free, and the head is dropped before it hears of that.
        scene.ask("DEL");
        waiters.remove(0).cancel().await;
        eventually_async("a waiter is served", async || waiters.iter().any(Waiting::is_finished))
            .await;
        assert_eq!(scene.ask("HKEYS").texts(), queue[1..2], "of {queue:?}");
        serve_in_order(scene, waiters.remove(0).finish().await, waiters).await;
    });
}

fn a_java_waiter_that_gives_up_costs_rust_nothing(version: Redisson) {
    Stage::new(version).run(async |scene| {
        let holder = scene.holder(Java, Kind::Fair).await;
        let java = scene.in_java("fair").await;
        let impatient = java.start("tryLock(4, SECONDS)");
        scene.until_queued(1).await;
        let waiters = line_up(scene, Kind::Fair, &[Rust, Java, Rust]).await;
        let behind = scene.queue().split_off(1);
        assert_eq!(impatient.value().await, "false");
        assert_eq!(scene.queue(), behind);
        serve_in_order(scene, holder, waiters).await;
    });
}

fn a_killed_java_waiter_keeps_its_place_until_its_deadline(version: Redisson) {
    let jvm = Peer::start(version);
    Stage::new(version).rechecking().watchdog(SHORT).run(async |scene| {
        let watchdog = format!("watchdog={}", SHORT.as_millis());
        let victim = jvm.connect(&scene.redis.url(), &[&watchdog]).await;
        let mut holder = scene.actor(Rust, Kind::Fair).await;
        assert!(holder.try_lock_with(None).await);
        let doomed = victim.get("fair", &scene.name).await;
        // Without a wait of its own, its deadline in the queue is five minutes away.
        let has_alive_set = version >= Redisson::V4_9;
        doomed.start(if has_alive_set { "lock()" } else { "tryLock(4, SECONDS)" });
        scene.until_queued(1).await;
        jvm.kill();
        let head = scene.queue().remove(0);
        let deadline = if has_alive_set {
            scene.on_key("ZSCORE", &alive_set(scene), &[&head]).text().parse().unwrap()
        } else {
            deadline(scene, &head)
        };
        let waiter = scene.actor(Rust, Kind::Fair).await.wait();
        assert!(holder.unlock().await);
        assert!(waiter.finish().await.unlock().await);
        assert!(now_ms() >= deadline);
        assert_eq!(scene.keys(), [""; 0]);
    });
}

/// Each Java acquire lowers the deadlines in the queue, so that of a live waiter can be past.
#[test]
fn a_java_waiter_that_is_known_to_be_alive_keeps_its_place_past_its_deadline() {
    Stage::new(Redisson::V4_9).watchdog(LONG).run(async |scene| {
        let holder = scene.holder(Rust, Kind::Fair).await;
        let mut waiters = line_up(scene, Kind::Fair, &[Java]).await;
        waiters[0].until_asleep(scene).await;
        let queue = scene.queue();
        scene.on_key("ZADD", &format!("redisson_lock_timeout:{}", scene.tag()), &["1", &queue[0]]);
        assert!(!scene.admits(Rust, Kind::Fair).await);
        assert_eq!(scene.queue(), queue);
        waiters.extend(line_up(scene, Kind::Fair, &[Rust]).await);
        serve_in_order(scene, holder, waiters).await;
    });
}
