//! A request that is still waiting to be sent must not undo what its caller has done or heard since.

use std::time::Duration;

use redisson_lock::{Client, Error, Hold};
use testkit::{Deployment, Fault, Relay, Server, Trap, eventually_async};
use tokio::task::JoinSet;

use crate::rig::{
    Kind, config, connect, connect_leasing, connect_with, every_kind, ms, secs, soon,
};

/// What `expire_in` asks for. Leases and extensions are longer.
const KEPT: Duration = secs(3);

/// Turns the next few renewals of `name` away, so that their retry waits for a while.
fn turn_renewals_away(relay: &Relay, name: &str) -> [Trap; 4] {
    let loading = Fault::ErrorBeforeRequest("LOADING Redis is loading the dataset in memory");
    [(); 4].map(|()| relay.on_request(&[name, "*renew"], loading))
}

/// Watches the lease for longer than a retry waits.
async fn assert_runs_out(redis: &Deployment, kind: Kind, name: &str) {
    let lock = kind.lock(&connect(&redis.url()).await, name);
    eventually_async("the lease runs out", async || {
        let left = lock.remaining_lease().await.unwrap();
        assert!(left <= Some(KEPT), "{kind:?} has {left:?} left");
        left.is_none()
    })
    .await;
}

#[tokio::test]
async fn the_retry_of_an_extension_does_not_undo_expire_in() {
    let redis = Deployment::single();
    every_kind(async |kind| {
        let (name, relay) = (kind.name("job"), Relay::in_front_of(&redis));
        let client = connect_leasing(&relay.url(), secs(600)).await;
        let guard = kind.lock(&client, &name).lock().await.unwrap();
        let (hold, refusals) = (Hold::clone(&guard), turn_renewals_away(&relay, &name));
        let expiring = async {
            eventually_async("the extension is refused", async || refusals[0].is_sprung()).await;
            guard.expire_in(KEPT).await.unwrap();
        };
        // The extension may succeed before the hold ends, or fail because it has.
        let _ = tokio::join!(hold.extend(secs(900)), expiring);
        assert_runs_out(&redis, kind, &name).await;
    })
    .await;
}

#[tokio::test]
async fn the_retry_of_a_renewal_does_not_undo_expire_in() {
    let redis = Deployment::single();
    every_kind(async |kind| {
        let (name, relay) = (kind.name("job"), Relay::in_front_of(&redis));
        let client = connect_leasing(&relay.url(), secs(9)).await;
        let guard = kind.lock(&client, &name).lock().await.unwrap();
        let refusals = turn_renewals_away(&relay, &name);
        eventually_async("a renewal is refused", async || refusals[0].is_sprung()).await;
        guard.expire_in(KEPT).await.unwrap();
        assert_runs_out(&redis, kind, &name).await;
    })
    .await;
}

/// The renewal is due first, but waits for its connection, and so would leave in a later batch.
#[tokio::test]
async fn a_renewal_that_is_still_queued_does_not_undo_expire_in() {
    let redis = Deployment::single();
    every_kind(async |kind| {
        let (name, relay) = (kind.name("job"), Relay::in_front_of(&redis));
        // Each connection asks for the role as it opens. With rare scans nothing else does.
        let roles = relay.watch(&["INFO", "replication"]);
        let config = config(&relay.url()).with_scan_interval(secs(600));
        let client = connect_with(config.with_watchdog_timeout(secs(12))).await;
        let guard = kind.lock(&client, &name).lock().await.unwrap();
        eventually_async("commands and monitoring are connected", async || roles.hits() >= 2).await;
        let opening = relay.on_request(&["INFO", "replication"], Fault::HoldReply);
        eventually_async("a renewal waits", async || opening.is_sprung()).await;
        guard.expire_in(KEPT).await.unwrap();
        opening.deliver();
        assert_runs_out(&redis, kind, &name).await;
    })
    .await;
}

/// A caller may repeat a call that was `Unreachable`. Here many do so through short outages, so that
/// some reach their deadline at the moment when the connection is back.
#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_count_down_that_is_called_unreachable_never_applies() {
    const OUTAGES: usize = 40;
    const CALLERS: usize = 400;
    let server = Server::start();
    let fill = "for n = 0, ARGV[1] do redis.call('set', 'latch:' .. n, 10) end";
    server.cmd(&["EVAL", fill, "0", &(OUTAGES * CALLERS).to_string()]);
    let (relay, mut repeated) = (Relay::to(&server), Vec::new());
    // With so little time for a reply, the first attempt to connect may fail.
    let client = Client::new(config(&relay.url()).with_response_timeout(ms(20))).unwrap();
    eventually_async("it is connected", async || client.ping().await.is_ok()).await;
    for outage in 0..OUTAGES {
        relay.refuse();
        let mut callers = JoinSet::new();
        for caller in 0..CALLERS {
            let name = format!("latch:{}", outage * CALLERS + caller);
            let latch = client.get_count_down_latch(&name);
            callers.spawn(async move {
                let mut repeats = 0;
                // Bounded, since on a busy machine the repeats could prolong the outage for ever.
                while repeats < 10
                    && matches!(latch.count_down().await, Err(Error::Unreachable { .. }))
                {
                    repeats += 1;
                }
                (repeats > 0).then_some(name)
            });
        }
        tokio::time::sleep(ms(30)).await;
        relay.come_back();
        repeated.extend(soon("the outage ends", callers.join_all()).await.into_iter().flatten());
    }
    client.shutdown().await;
    assert!(!repeated.is_empty());
    let mut redis = server.raw();
    repeated.retain(|name| redis.cmd(&["GET", name]).int() < 9);
    assert_eq!(repeated, [""; 0], "these were counted down twice");
}
