//! In a cluster a message goes to every node, so a hand-over sends one only if somebody needs it.

use std::{pin::pin, time::Duration};

use futures_util::poll;
use redisson_lock::Client;
use testkit::{Deployment, Options, Recorder, Topology, eventually_async};

use crate::cluster::{has_sharded_pubsub, unreplicated};
use crate::rig::{channel_of, connect, secs};

/// Passes `name` from a hold of 60 s to a local waiter that asks for `lease`. Returns how many classic
/// messages that took, or `None` if the release and the acquire did not share a call.
async fn hand_over(
    redis: &Deployment,
    client: &Client,
    name: &str,
    lease: Duration,
) -> Option<u64> {
    let master = redis.master_of(name);
    let (first, second) =
        (client.get_lock(name).with_lease(secs(60)), client.get_lock(name).with_lease(lease));
    let counts = || ["evalsha", "publish"].map(|command| master.calls(command));
    let (before, guard) = (counts(), first.lock().await.unwrap());
    let mut waiter = pin!(second.lock());
    assert!(poll!(&mut waiter).is_pending());
    let (released, granted) = tokio::join!(guard.unlock(), waiter);
    let after = counts();
    released.unwrap();
    granted.unwrap().unlock().await.unwrap();
    (after[0] - before[0] == 2).then_some(after[1] - before[1])
}

/// The messages of a hand-over. After a long hold, as on a stalled machine, there is a gap instead.
async fn messages(redis: &Deployment, lease: Duration) -> u64 {
    let (client, mut number, mut messages) = (connect(&redis.url()).await, 0, None);
    eventually_async("a lock is handed over", async || {
        number += 1;
        messages = hand_over(redis, &client, &format!("job:{number}"), lease).await;
        messages.is_some()
    })
    .await;
    messages.unwrap()
}

#[tokio::test]
async fn it_is_announced_only_if_the_new_lease_ends_sooner() {
    let redis = unreplicated();
    // A server that cannot count both kinds of listener announces every release.
    assert_eq!(messages(&redis, secs(90)).await, u64::from(!has_sharded_pubsub(&redis)));
    assert_eq!(messages(&redis, secs(10)).await, 1);
}

#[tokio::test]
async fn it_is_announced_where_listeners_cannot_be_counted() {
    let options = Options::new().config("rename-command PUBSUB \"\"");
    let redis = Deployment::start(Topology::Cluster { replicas: 0 }, &options);
    assert_eq!(messages(&redis, secs(90)).await, 1);
}

#[tokio::test]
async fn a_listener_on_the_node_hears_both_releases() {
    let redis = unreplicated();
    let client = connect(&redis.url()).await;
    let mut listeners =
        vec![("classic", Recorder::classic(redis.master_of("classic"), &channel_of("classic")))];
    if has_sharded_pubsub(&redis) {
        let listener = Recorder::sharded(redis.master_of("sharded"), &channel_of("sharded"));
        listeners.push(("sharded", listener));
    }
    for (name, mut listener) in listeners {
        hand_over(&redis, &client, name, secs(90)).await;
        assert_eq!(listener.take(), ["0", "0"], "{name}");
    }
}

#[tokio::test]
async fn another_node_hears_the_release_when_the_acquire_behind_it_fails() {
    let redis = unreplicated();
    let (client, master) = (connect(&redis.url()).await, redis.master_of("job"));
    let elsewhere = redis.master_of(&redis.name_on_other_shard("job", "other"));
    let mut far = Recorder::classic(elsewhere, &channel_of("job"));
    master.cmd(&["SET", "redisson_lock_token:{job}", "not a token"]);
    let (plain, fenced) = (client.get_lock("job"), client.get_fenced_lock("job"));
    let guard = plain.lock().await.unwrap();
    let mut waiter = pin!(fenced.lock());
    assert!(poll!(&mut waiter).is_pending());
    let (released, refused) = tokio::join!(guard.unlock(), waiter);
    assert!(released.is_ok() && refused.is_err());
    eventually_async("it hears the release", async || far.take() == ["0"]).await;
}
