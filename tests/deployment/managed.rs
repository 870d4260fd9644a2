//! What managed services do to Redis, imitated.

use std::net::SocketAddr;
use std::sync::{LazyLock, Mutex};
use std::time::Instant;

use futures_util::future::join_all;
use redisson_lock::{Client, Error, PubSubMode};
use testkit::{
    Deployment, Fault, Options, Relay, Reply, Topology, Trap, eventually, eventually_async,
};

use crate::cluster::{has_sharded_pubsub, unreplicated};
use crate::rig::{assert_fails, config, connect, connect_with, listeners, ms, secs, soon};
use crate::workout;

const REPLICATED: Topology = Topology::Replicated { replicas: 1 };

/// The warnings of the whole process, since some come from the library's own threads.
struct Warnings(&'static Mutex<Vec<u8>>);

impl std::io::Write for Warnings {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        self.0.lock().unwrap().write(bytes)
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}

/// Starts recording. The result counts the warnings that name `server` and have a text.
fn warnings_about(server: SocketAddr) -> impl Fn(&str) -> usize {
    static LOG: Mutex<Vec<u8>> = Mutex::new(Vec::new());
    static RECORDING: LazyLock<()> = LazyLock::new(|| {
        tracing_subscriber::fmt()
            .with_max_level(tracing::Level::WARN)
            .with_writer(|| Warnings(&LOG))
            .init();
    });
    LazyLock::force(&RECORDING);
    let (address, start) = (server.to_string(), LOG.lock().unwrap().len());
    move |text| {
        let log = LOG.lock().unwrap();
        String::from_utf8_lossy(&log[start..])
            .lines()
            .filter(|line| line.contains(&address) && line.contains(text))
            .count()
    }
}

/// A command is either unknown to the server or denied to the user.
fn without(command: &str) -> [Options; 2] {
    [
        Options::new().config(format!("rename-command {command} \"\"")),
        Options::new().user("app", "secret", &format!("~* &* +@all -{command}")),
    ]
}

#[tokio::test]
async fn without_wait_it_works_and_says_so_once() {
    for options in without("wait") {
        let redis = Deployment::start(REPLICATED, &options);
        let warnings = warnings_about(redis.master_of("").addr());
        workout::everything(&redis, config(&redis.url())).await;
        assert_eq!(warnings("WAIT"), 2, "one for each client");
    }
}

#[tokio::test]
async fn a_list_of_nodes_that_cannot_tell_their_roles_is_refused_with_the_remedy() {
    let options = Options::new().user("app", "secret", "~* &* +@all -info -wait");
    let redis = Deployment::start(REPLICATED, &options);
    assert_fails!(Client::connect(&redis.url()).await, Error::Refused { .. }, "allow INFO");
}

#[tokio::test]
async fn without_info_it_finds_the_master_and_still_awaits_the_replica() {
    for options in without("info") {
        let redis = Deployment::start(REPLICATED, &options);
        let replica = redis.master_of("");
        redis.failover("");
        workout::everything(&redis, config(&redis.url())).await;

        let client = connect_with(config(&redis.url()).with_replica_ack_timeout(ms(300))).await;
        client.get_lock("job").lock().await.unwrap().unlock().await.unwrap();
        replica.pause();
        assert_fails!(client.get_lock("job").try_lock().await, Error::Unacknowledged { .. });
    }
}

#[tokio::test]
async fn without_info_a_replica_that_is_slow_at_first_is_still_awaited() {
    let redis = Deployment::start(REPLICATED, &Options::new().config("rename-command INFO ''"));
    let (master, replica) = (redis.master_of(""), redis.replicas_of("")[0]);
    // A stall can use up the 1.5 s for which a slow replica is expected.
    eventually_async("the replica is back in time", async || {
        replica.pause();
        master.cmd(&["SET", "unseen", "by the replica"]);
        let (relay, started) = (Relay::to(master), Instant::now());
        let (counts, awaited) =
            (relay.watch(&["WAIT", "16"]), relay.watch(&["WAIT", "1", "20000"]));
        let counted = eventually_async("the client has counted twice", async || counts.hits() > 2);
        let config = config(&relay.url()).with_replica_ack_timeout(secs(20));
        let mut connecting = std::pin::pin!(connect_with(config));
        // Newer servers count even a paused replica for a connection that has not written.
        let connected = tokio::select! {
            client = &mut connecting => Some(client),
            () = counted => None,
        };
        replica.resume();
        let client = if let Some(client) = connected { client } else { connecting.await };
        let in_time = started.elapsed() < ms(1400);
        client.get_lock("job").lock().await.unwrap().unlock().await.unwrap();
        assert!(awaited.is_sprung() || !in_time);
        in_time
    })
    .await;
}

#[tokio::test]
async fn without_time_only_the_operations_that_need_it_fail() {
    for options in without("time") {
        let redis = Deployment::start(Topology::Single, &options);
        let client = connect(&redis.url()).await;
        let (held, free) = (client.get_lock("held").lock().await.unwrap(), client.get_lock("free"));
        let (stamp, permits) =
            (client.get_timestamp_lock("stamp"), client.get_permit_expirable_semaphore("permits"));
        let (taken, stamp_read, stamp_taken, permits_read, permit_taken, released) = tokio::join!(
            free.try_lock(),
            stamp.is_locked(),
            stamp.try_lock(),
            permits.available_permits(),
            permits.try_acquire(1),
            held.unlock(),
        );
        assert_fails!(stamp_read, Error::Refused { .. });
        assert_fails!(stamp_taken, Error::Refused { .. });
        assert_fails!(permits_read, Error::Refused { .. });
        assert_fails!(permit_taken, Error::Refused { .. });
        released.unwrap();
        taken.unwrap().unlock().await.unwrap();
        assert_eq!(redis.keys(), [""; 0]);
    }
}

#[tokio::test]
async fn without_pubsub_client_config_or_script_commands() {
    let commands = ["PUBSUB", "CLIENT", "CONFIG", "SCRIPT", "HELLO"];
    let options = commands.iter().fold(Options::new(), |options, name| {
        options.config(format!("rename-command {name} \"\""))
    });
    let redis = Deployment::start(Topology::Cluster { replicas: 0 }, &options);
    workout::everything(&redis, config(&redis.url()).with_client_name("orders")).await;
}

#[tokio::test]
async fn without_channel_rights_it_polls_and_says_so_once() {
    for rules in ["~* resetchannels +@all", "~* &* +@all -@pubsub"] {
        for topology in [Topology::Single, Topology::Cluster { replicas: 0 }] {
            let redis = Deployment::start(topology, &Options::new().user("app", "secret", rules));
            let nodes: Vec<_> = redis.seeds().into_iter().map(warnings_about).collect();
            workout::everything(&redis, config(&redis.url())).await;
            let warnings: usize = nodes.iter().map(|warnings| warnings("poll")).sum();
            assert_eq!(warnings, 1, "only one of the clients waits: {topology:?}, {rules}");
        }
    }
}

/// `disturb` moves the slot, delivers a sharded waiter's subscription, and returns the reply.
async fn moved_is_not_taken_for_missing_rights(disturb: fn(&Deployment, &Trap) -> Reply) {
    let redis = unreplicated();
    let relay = Relay::in_front_of(&redis);
    let warnings = warnings_about(relay.entrance_to(redis.master_of("job").addr()));
    let guard = connect(&redis.url()).await.get_lock("job").lock().await.unwrap();
    let settings = config(&relay.url()).with_scan_interval(secs(600));
    let settings = settings.with_pubsub_mode(PubSubMode::Sharded).with_response_timeout(secs(30));
    let lock = connect_with(settings).await.get_lock("job");
    let subscription = relay.on_request(&["SSUBSCRIBE"], Fault::HoldRequest);
    let waiter = tokio::spawn(async move { lock.lock().await });
    eventually_async("the waiter subscribes", async || subscription.is_sprung()).await;
    let reply = disturb(&redis, &subscription);
    if has_sharded_pubsub(&redis) {
        assert!(matches!(&reply, Reply::Error(text) if text.starts_with("MOVED")), "{reply:?}");
        let listens = async || listeners(&redis, "job", "SHARDNUMSUB") == 1;
        eventually_async("the waiter listens on the slot's master", listens).await;
        assert_eq!(warnings("poll"), 0);
    }
    guard.unlock().await.unwrap();
    soon("the waiter is served", waiter).await.unwrap().unwrap().unlock().await.unwrap();
}

#[tokio::test]
async fn a_subscription_follows_its_slot_without_a_warning() {
    moved_is_not_taken_for_missing_rights(|redis, subscription| {
        redis.reshard("job");
        subscription.deliver()
    })
    .await;
}

#[tokio::test]
async fn a_subscription_is_tried_again_if_its_slot_is_back_before_the_client_looks() {
    moved_is_not_taken_for_missing_rights(|redis, subscription| {
        let home = redis.master_of("job").port();
        redis.reshard("job");
        let reply = subscription.deliver();
        redis.reshard("job");
        assert_eq!(redis.master_of("job").port(), home);
        reply
    })
    .await;
}

#[tokio::test]
async fn a_name_outside_the_users_prefix_is_refused_and_spares_its_batch() {
    let redis = Deployment::start(
        Topology::Single,
        &Options::new().user("app", "secret", "~app:* &* +@all"),
    );
    let client = connect(&redis.url()).await;
    let locks: Vec<_> = (0..40)
        .map(|number| client.get_lock(format!("{}:{number}", ["app", "other"][number % 2])))
        .collect();
    for (lock, result) in locks.iter().zip(join_all(locks.iter().map(|lock| lock.try_lock())).await)
    {
        if lock.name().starts_with("app:") {
            result.unwrap().unlock().await.unwrap();
        } else {
            assert_fails!(result, Error::Refused { .. }, lock.name(), "NOPERM");
        }
    }
    workout::plain_lock(&redis, config(&redis.url())).await;
}

#[tokio::test]
async fn one_address_in_front_of_many_slots() {
    // Like a sharding proxy, a cluster of one node serves every key but refuses to mix slots.
    let redis = Deployment::start(Topology::Single, &Options::new().config("cluster-enabled yes"));
    let server = &redis.nodes()[0];
    let slots: Vec<String> = (0..16_384).map(|slot: u16| slot.to_string()).collect();
    server.cmd(
        &["CLUSTER", "ADDSLOTS"]
            .into_iter()
            .chain(slots.iter().map(String::as_str))
            .collect::<Vec<_>>(),
    );
    eventually("the node serves", || {
        server.cmd(&["CLUSTER", "INFO"]).field("cluster_state") == Some("ok")
    });
    workout::everything(&redis, config(&redis.url()).with_outage_timeout(secs(5))).await;
    assert_eq!(server.info("errorstat_CROSSSLOT"), None, "no call had names of two slots");
}
