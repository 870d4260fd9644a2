//! A Java waiter that listens on a replica gets the message that a busy cluster client withheld.

use std::time::Duration;

use compat_tests::Redisson;
use futures_util::future::try_join_all;
use redisson_lock::{Client, Config, PubSubMode};
use testkit::{Deployment, Relay, eventually_async};

use crate::support::{Kind, LONG, Scene, Side, Stage, fresh_name};

/// Releases a lock that Java waits for among many others. Returns whether its message was sent late,
/// which depends on timing.
async fn release_in_a_crowd(scene: &Scene<'_>, relay: &Relay) -> bool {
    let guard = scene.in_rust(Kind::Plain).with_lease(LONG).lock().await.unwrap();
    let waiting = scene.actor(Side::Java, Kind::Plain).await.wait();
    waiting.until_asleep(scene).await;
    let take = async |number| scene.rust.get_lock(format!("{}{number}", scene.tag())).lock().await;
    let mut crowd = try_join_all((0..400).map(take)).await.unwrap();
    let (hushed, late) = (relay.watch(&["lock.hush"]), relay.watch(&["lock.tell", &scene.name]));
    crowd.truncate(200);
    while !hushed.is_sprung() && crowd.len() > 2 {
        crowd.truncate(crowd.len() - 2);
        tokio::time::sleep(Duration::from_millis(1)).await;
    }
    drop((guard, crowd));
    assert!(waiting.finish().await.unlock().await);
    late.is_sprung()
}

#[test]
fn a_java_waiter_on_a_replica_is_woken() {
    let redis = Deployment::cluster();
    let relay = Relay::in_front_of(&redis);
    let mut families = vec![("OFF", PubSubMode::Classic)];
    if redis.nodes()[0].version() >= (7, 0) {
        families.push(("ON", PubSubMode::Both));
    }
    for (sharded, mode) in families {
        let config = Config::from_url(&relay.url()).unwrap().with_pubsub_mode(mode);
        let stage = Stage::on(&redis, Redisson::NEWEST).java("listen=SLAVE");
        stage.java(&format!("sharded={sharded}")).run(async |scene| {
            eventually_async("a message is sent late", async || {
                // A client that has had a spell rests before the next.
                scene.rust = Client::with_config(config.clone()).await.unwrap();
                scene.name = fresh_name();
                release_in_a_crowd(scene, &relay).await
            })
            .await;
        });
    }
}
