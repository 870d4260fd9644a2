//! A busy cluster client withholds the messages that nobody listens for, and no others.
//!
//! Whether a release falls in a spell depends on timing. So each test checks every release that it makes,
//! and goes on until one has taken the path that the test is about.

use std::time::Instant;

use futures_util::{FutureExt, future::join_all};
use redisson_lock::{Client, Guard, PubSubMode};
use testkit::{
    Deployment, Fault, Options, Recorder, Relay, Server, Trap, eventually, eventually_async,
};

use crate::cluster::has_sharded_pubsub;
use crate::rig::{channel_of, config, connect_with, ms};

struct Stage<'a> {
    redis: &'a Deployment,
    relay: Relay,
    mode: PubSubMode,
}

/// A lock that a new client holds.
struct Scene<'a> {
    relay: &'a Relay,
    client: Client,
    name: String,
    channel: String,
    /// The lock and another in its slot, since a release that travels alone is never hushed.
    guards: Vec<Guard>,
}

impl<'a> Stage<'a> {
    fn new(redis: &'a Deployment) -> Self {
        let mode = if has_sharded_pubsub(redis) { PubSubMode::Both } else { PubSubMode::Classic };
        Self { redis, relay: Relay::in_front_of(redis), mode }
    }

    async fn scene(&self) -> Scene<'_> {
        let name = format!("job:{}", self.relay.total_connections());
        let client = connect_with(config(&self.relay.url()).with_pubsub_mode(self.mode)).await;
        let guards = hold(&client, [name.clone(), format!("{{{name}}}beside")]).await;
        Scene { relay: &self.relay, client, channel: channel_of(&name), name, guards }
    }

    /// Plays new scenes until `play` says that one went as intended.
    async fn until(&self, what: &str, play: impl AsyncFn(Scene<'_>) -> bool) {
        eventually_async(what, async || play(self.scene().await).await).await;
    }

    fn far_listener(&self, scene: &Scene<'_>) -> Recorder {
        Recorder::classic(self.other_master(&scene.name), &scene.channel)
    }

    fn other_master(&self, name: &str) -> &Server {
        self.redis.master_of(&self.redis.name_on_other_shard(name, "other"))
    }
}

async fn hold(client: &Client, names: impl IntoIterator<Item = String>) -> Vec<Guard> {
    let take = async |name| client.get_lock(name).lock().await.unwrap();
    join_all(names.into_iter().map(take)).await
}

impl Scene<'_> {
    /// Releases a burst of other locks, and then a trickle until a spell has begun or seems not to.
    async fn provoke(&self) {
        self.provoke_after(|_| {}).await;
    }

    /// Calls `prepare` with the name, once the other locks are held.
    async fn provoke_after(&self, prepare: impl FnOnce(&str)) {
        let names = (0..400).map(|number| format!("{{{}}}{number}", self.name));
        let mut trickle = hold(&self.client, names).await;
        prepare(&self.name);
        let hushed = self.relay.watch(&["lock.hush"]);
        drop(trickle.split_off(200));
        while !hushed.is_sprung() && !trickle.is_empty() {
            trickle.truncate(trickle.len() - 2);
            tokio::time::sleep(ms(1)).await;
        }
    }

    async fn unlock(&mut self) {
        for result in join_all(self.guards.drain(..).map(Guard::unlock)).await {
            result.unwrap();
        }
    }

    /// Watches for a request with `word` that names the lock's channel.
    fn watch(&self, word: &str) -> Trap {
        self.relay.watch(&[word, &self.channel])
    }
}

async fn assert_hears(listener: &mut Recorder) {
    eventually_async("the listener hears the release", async || !listener.take().is_empty()).await;
}

#[tokio::test]
async fn nothing_is_published_while_nobody_listens() {
    let redis = Deployment::cluster();
    let stage = Stage::new(&redis);
    let play = async |mut scene: Scene<'_>| {
        let (master, asked) = (redis.master_of(&scene.name), scene.watch("NUMSUB"));
        scene.provoke().await;
        // The reply follows those of the trickle.
        assert!(scene.client.get_lock(&scene.name).is_locked().await.unwrap());
        let published = || master.calls("publish") + master.calls("spublish");
        let before = published();
        scene.unlock().await;
        assert_eq!(master.cmd(&["EXISTS", &scene.name]).int(), 0);
        asked.is_sprung() && published() == before
    };
    stage.until("a release goes unannounced", play).await;
}

#[tokio::test]
async fn a_listener_on_any_other_node_hears_the_release() {
    let redis = Deployment::cluster();
    let mut stage = Stage::new(&redis);
    // The mode, and whether the listener is on the lock's replica and uses sharded pub/sub.
    let mut cases = vec![(PubSubMode::Classic, false, false), (stage.mode, true, false)];
    if has_sharded_pubsub(&redis) {
        cases.extend([PubSubMode::Both, PubSubMode::Sharded].map(|mode| (mode, true, true)));
    }
    for (mode, on_replica, sharded) in cases {
        stage.mode = mode;
        let play = async |mut scene: Scene<'_>| {
            let replica = redis.replicas_of(&scene.name)[0];
            let mut listener = match (on_replica, sharded) {
                (false, _) => stage.far_listener(&scene),
                (true, false) => Recorder::classic(replica, &scene.channel),
                (true, true) => Recorder::sharded(replica, &scene.channel),
            };
            let asked = scene.watch(if sharded { "SHARDNUMSUB" } else { "NUMSUB" });
            scene.provoke().await;
            scene.unlock().await;
            assert_hears(&mut listener).await;
            asked.is_sprung()
        };
        stage.until("a round finds the listener", play).await;
    }
}

#[tokio::test]
async fn a_listener_on_the_locks_own_node_hears_it_at_once() {
    let redis = Deployment::cluster();
    let stage = Stage::new(&redis);
    let families = [Recorder::classic, Recorder::sharded];
    for listen in &families[..1 + usize::from(has_sharded_pubsub(&redis))] {
        let play = async |mut scene: Scene<'_>| {
            let mut listener = listen(redis.master_of(&scene.name), &scene.channel);
            let (hushed, late) = (scene.watch("lock.hush"), scene.watch("lock.tell"));
            scene.provoke().await;
            scene.unlock().await;
            assert_eq!(listener.take(), ["0"]);
            assert!(!late.is_sprung());
            hushed.is_sprung()
        };
        stage.until("a release is sent during a spell", play).await;
    }
}

#[tokio::test]
async fn if_a_node_is_silent_the_message_is_sent_before_the_last_unlock_returns() {
    let redis = Deployment::cluster();
    let stage = Stage::new(&redis);
    let play = async |mut scene: Scene<'_>| {
        let lost = stage.relay.on_request(&["NUMSUB", &scene.channel], Fault::DropRequest);
        let (hushed, late) = (scene.watch("lock.hush"), scene.watch("lock.tell"));
        scene.provoke().await;
        let started = Instant::now();
        scene.unlock().await;
        // It waits 100 ms for the late messages, which a stalled machine may use up.
        let in_time = started.elapsed() < ms(100);
        assert!(!lost.is_sprung() || late.is_sprung() || !in_time);
        // A round that comes later must not find this release.
        let asked = lost.is_sprung();
        scene.client.shutdown().await;
        assert!(!hushed.is_sprung() || late.is_sprung());
        assert_eq!(lost.is_sprung(), asked);
        asked && in_time
    };
    stage.until("a question is lost", play).await;
}

#[tokio::test]
async fn a_release_whose_reply_or_acknowledgement_is_lost_is_announced_by_its_retry() {
    let redis = Deployment::cluster();
    for loses_reply in [true, false] {
        let stage = Stage::new(&redis);
        let play = async |mut scene: Scene<'_>| {
            let (mut listener, hushed) = (stage.far_listener(&scene), scene.watch("lock.hush"));
            scene.provoke().await;
            assert!(scene.client.get_lock(&scene.name).is_locked().await.unwrap());
            let words = if loses_reply { vec!["lock.hush", &scene.channel] } else { vec!["WAIT"] };
            let (cut, asked) =
                (stage.relay.on_request(&words, Fault::CutBeforeReply), scene.watch("NUMSUB"));
            scene.unlock().await;
            assert_hears(&mut listener).await;
            hushed.is_sprung() && cut.is_sprung() && !asked.is_sprung()
        };
        stage.until("the connection is cut behind a hushed release", play).await;
    }
}

#[tokio::test]
async fn a_release_that_lands_after_its_spell_is_announced() {
    let redis = Deployment::cluster();
    let stage = Stage::new(&redis);
    let play = async |mut scene: Scene<'_>| {
        let (mut listener, asked) = (stage.far_listener(&scene), scene.watch("NUMSUB"));
        let late =
            stage.relay.on_request(&["lock.hush", &scene.channel], Fault::DelayReply(ms(150)));
        scene.provoke().await;
        scene.unlock().await;
        assert_hears(&mut listener).await;
        late.is_sprung() && !asked.is_sprung()
    };
    stage.until("a reply outlasts its spell", play).await;
}

#[tokio::test]
async fn the_messages_of_dropped_guards_outlast_the_client() {
    let redis = Deployment::cluster();
    let stage = Stage::new(&redis);
    for shuts_down in [true, false] {
        let play = async |mut scene: Scene<'_>| {
            let (mut listener, asked) = (stage.far_listener(&scene), scene.watch("NUMSUB"));
            scene.provoke().await;
            scene.guards.clear();
            if shuts_down {
                scene.client.shutdown().await;
            }
            drop(scene);
            assert_hears(&mut listener).await;
            asked.is_sprung()
        };
        stage.until("a round finds the listener", play).await;
    }
}

#[tokio::test]
async fn an_unlock_that_was_given_up_does_not_take_the_place_of_the_last_one() {
    let redis = Deployment::cluster();
    let stage = Stage::new(&redis);
    let play = async |mut scene: Scene<'_>| {
        let (hushed, asked) = (scene.watch("lock.hush"), scene.watch("NUMSUB"));
        let late = scene.watch("lock.tell");
        scene.provoke().await;
        let started = Instant::now();
        let (beside, guard) = (scene.guards.pop().unwrap(), scene.guards.pop().unwrap());
        let (unlocked, ()) = tokio::join!(biased; guard.unlock(), async {
            assert!(beside.unlock().now_or_never().is_none());
        });
        unlocked.unwrap();
        assert!(
            !hushed.is_sprung()
                || asked.is_sprung()
                || late.is_sprung()
                || started.elapsed() >= ms(100)
        );
        asked.is_sprung()
    };
    stage.until("a round asks about the release", play).await;
}

#[tokio::test]
async fn a_late_message_reaches_the_shard_that_a_slot_is_leaving() {
    let redis = Deployment::cluster();
    let stage = Stage::new(&redis);
    let listen = if has_sharded_pubsub(&redis) { Recorder::sharded } else { Recorder::classic };
    let play = async |mut scene: Scene<'_>| {
        let mut listener = listen(redis.replicas_of(&scene.name)[0], &scene.channel);
        let late = scene.watch("lock.tell");
        scene.provoke_after(|name| _ = redis.begin_migration(name)).await;
        scene.unlock().await;
        assert_hears(&mut listener).await;
        late.is_sprung()
    };
    stage.until("a message is sent late", play).await;
}

#[tokio::test]
async fn nothing_is_withheld_while_the_cluster_has_a_node_that_it_does_not_list() {
    let redis = Deployment::cluster();
    let slotless = Server::with(&Options::new().config("cluster-enabled yes"));
    for node in redis.nodes() {
        node.cmd(&["CLUSTER", "MEET", "127.0.0.1", &slotless.port().to_string()]);
    }
    eventually("the new node knows the others", || {
        slotless.cmd(&["CLUSTER", "INFO"]).field("cluster_known_nodes") == Some("7")
    });
    let stage = Stage::new(&redis);
    let (hushed, asked) = (stage.relay.watch(&["lock.hush"]), stage.relay.watch(&["PUBSUB"]));
    for _ in 0..3 {
        stage.scene().await.provoke().await;
    }
    assert!(!hushed.is_sprung() && !asked.is_sprung());
}
