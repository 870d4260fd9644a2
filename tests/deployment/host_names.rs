//! A host name means what it resolves to now, as it does for Redisson.

use std::io;
use std::net::IpAddr;
use std::sync::Arc;

use redisson_lock::{Client, Error};
use testkit::{Deployment, Options, SENTINEL_SERVICE, Server, eventually_async, stranger};
use tokio::sync::watch;

use crate::cluster::unreplicated;
use crate::rig::{assert_fails, config, connect_with, hold_as_java, ms, secs, soon};

/// Two unrelated servers with one port, and a client whose host name first leads to `old`.
struct Scene {
    old: Server,
    new: Server,
    client: Client,
    /// `None` makes look-ups fail.
    answer: watch::Sender<Option<Vec<IpAddr>>>,
    look_ups: Arc<watch::Sender<u32>>,
}

impl Scene {
    async fn new() -> Self {
        let old = Server::start();
        let new = Server::on_port_of(&old, &Options::new().second_ip());
        let (answer, current) = watch::channel(Some(vec![old.addr().ip()]));
        let look_ups = Arc::new(watch::Sender::new(0));
        let counter = look_ups.clone();
        let resolve = move |_host| {
            counter.send_modify(|count| *count += 1);
            std::future::ready(current.borrow().clone().ok_or(io::Error::other("no name server")))
        };
        // No renewal is due within a test, so none can be what finds a hold missing.
        let config = config(&format!("redis://localhost:{}", old.port()))
            .with_watchdog_timeout(secs(600))
            .with_dns_monitoring_interval(ms(50))
            .with_resolver(resolve);
        Self { client: connect_with(config).await, old, new, answer, look_ups }
    }

    /// Changes the answer, and returns once the client has had it several times.
    async fn resolve_to(&self, servers: Option<&[&Server]>) {
        let ips = servers.map(|servers| servers.iter().map(|server| server.addr().ip()).collect());
        self.answer.send_replace(ips);
        let enough = *self.look_ups.borrow() + 4;
        eventually_async("the name is looked up again", async || *self.look_ups.borrow() >= enough)
            .await;
    }

    /// Checks that a hold outlasts this answer, and that the client also reconnects to `old`.
    async fn assert_stays_despite(&self, servers: Option<&[&Server]>) {
        let guard = self.client.get_lock("held").lock().await.unwrap();
        self.resolve_to(servers).await;
        for _ in 0..3 {
            let next = self.client.get_lock("next").lock().await.unwrap();
            assert_eq!(self.old.cmd(&["HKEYS", "next"]).texts(), [next.owner()]);
            next.unlock().await.unwrap();
            self.old.cmd(&["CLIENT", "KILL", "USER", "default"]);
        }
        assert!(guard.is_valid() && guard.is_held().await.unwrap());
        assert_eq!(self.new.keys(), [""; 0]);
    }
}

#[tokio::test]
async fn the_client_follows_a_name_that_moves_and_tells_its_holders() {
    let scene = Scene::new().await;
    let guard = scene.client.get_lock("ours").lock().await.unwrap();
    hold_as_java(&scene.new, "theirs");
    scene.resolve_to(Some(&[&scene.new])).await;

    eventually_async("the hold is no longer valid", async || !guard.is_valid()).await;
    assert!(matches!(guard.lost().await, Error::Lost { .. }));
    assert_fails!(guard.unlock().await, Error::Lost { .. });
    assert_fails!(scene.client.get_lock("theirs").try_lock().await, Error::Busy { .. });
    let next = scene.client.get_lock("ours").try_lock().await.unwrap();
    assert_eq!(scene.new.cmd(&["HKEYS", "ours"]).texts(), [next.owner()]);
}

#[tokio::test]
async fn a_waiter_moves_with_the_name() {
    let scene = Scene::new().await;
    [&scene.old, &scene.new].into_iter().for_each(|server| hold_as_java(server, "job"));
    let lock = scene.client.get_lock("job");
    let waiter = tokio::spawn(async move { lock.lock().await });
    let listens =
        |server: &Server| !server.cmd(&["PUBSUB", "CHANNELS", "*job*"]).items().is_empty();
    eventually_async("it listens on the old server", async || listens(&scene.old)).await;
    scene.resolve_to(Some(&[&scene.new])).await;
    eventually_async("it listens on the new server", async || listens(&scene.new)).await;

    for server in [&scene.old, &scene.new] {
        server.cmd(&["DEL", "job"]);
        server.cmd(&["PUBLISH", &crate::rig::channel_of("job"), "0"]);
    }
    let guard = soon("the waiter is served", waiter).await.unwrap().unwrap();
    assert_eq!(scene.new.cmd(&["HKEYS", "job"]).texts(), [guard.owner()]);
}

#[tokio::test]
async fn a_failed_or_empty_look_up_changes_nothing() {
    for answer in [None, Some(&[][..])] {
        Scene::new().await.assert_stays_despite(answer).await;
    }
}

#[tokio::test]
async fn an_address_that_stays_in_the_answer_is_kept() {
    let scene = Scene::new().await;
    scene.assert_stays_despite(Some(&[&scene.new, &scene.old])).await;
}

/// The seed's name moves from `old` to `new`, which is on its port and leads to `master`. The old
/// deployment stays as it is.
async fn follows_its_seed(url: &str, old: &Server, new: &Server, master: &Server) {
    let (answer, current) = watch::channel(old.addr().ip());
    let config = config(url)
        .with_watchdog_timeout(secs(600))
        .with_dns_monitoring_interval(ms(50))
        .with_resolver(move |_host| std::future::ready(Ok(vec![*current.borrow()])));
    let client = connect_with(config).await;
    let guard = client.get_lock("ours").lock().await.unwrap();
    hold_as_java(master, "theirs");

    answer.send_replace(new.addr().ip());
    eventually_async("the hold is no longer valid", async || !guard.is_valid()).await;
    assert_fails!(client.get_lock("theirs").try_lock().await, Error::Busy { .. });
    let next = client.get_lock("next").lock().await.unwrap();
    assert_eq!(master.cmd(&["HKEYS", "next"]).texts(), [next.owner()]);
}

#[tokio::test]
async fn the_name_of_a_cluster_node_moves_to_another_cluster() {
    let redis = unreplicated();
    let old = &redis.nodes()[0];
    let new = stranger::cluster_with(old, Options::new().second_ip(), 1);
    follows_its_seed(&format!("redis-cluster://localhost:{}", old.port()), old, &new, &new).await;
}

#[tokio::test]
async fn the_name_of_a_sentinel_moves_to_that_of_another_master() {
    let (redis, other) = (Deployment::sentinel(), Deployment::replicated());
    let (old, master) = (&redis.sentinels()[0], other.master_of(""));
    let new = stranger::sentinel_with(old, &Options::new().second_ip(), master, 0);
    let url = format!(
        "redis-sentinel://localhost:{}/0?sentinelServiceName={SENTINEL_SERVICE}",
        old.port()
    );
    follows_its_seed(&url, old, &new, master).await;
}
