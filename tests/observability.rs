//! Events and metrics. Both are recorded for the whole process, since each client has its own thread,
//! so each test looks only at the name of its own lock, or at the addresses of its own servers.

use std::{
    io,
    net::SocketAddr,
    sync::{Mutex, Once},
    time::Duration,
};

use redisson_lock::{Client, Config, Error};
use testkit::{Deployment, Options, Relay, Server, Topology, eventually_async};

static LOG: Mutex<String> = Mutex::new(String::new());

struct Log;

impl io::Write for Log {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        LOG.lock().unwrap().push_str(str::from_utf8(bytes).unwrap());
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// The logged lines about `name` that have `words`.
fn lines(name: &str, words: &str) -> Vec<String> {
    let (log, field) = (LOG.lock().unwrap(), format!("lock={name:?}"));
    log.lines()
        .filter(|line| line.contains(&field) && line.contains(words))
        .map(Into::into)
        .collect()
}

/// The levels of the logged lines that have `message`, and one of `servers` as their `server`.
fn levels(servers: &[SocketAddr], message: &str) -> Vec<String> {
    let log = LOG.lock().unwrap().replace('"', "");
    let is_ours = |line: &&str| servers.iter().any(|addr| line.contains(&format!("server={addr}")));
    let lines = log.lines().filter(is_ours).filter(|line| line.contains(message));
    // Each line starts with the time.
    lines.map(|line| line.split_whitespace().nth(1).unwrap().to_owned()).collect()
}

/// Takes and releases a lock, again and again, until `message` is logged about one of `servers`.
async fn lock_until_logged(client: &Client, servers: &[SocketAddr], message: &str) {
    eventually_async(&format!("{message:?} is logged"), async || {
        cycle(client).await.is_ok() && !levels(servers, message).is_empty()
    })
    .await;
}

async fn cycle(client: &Client) -> Result<(), Error> {
    client.get_lock("cycled").try_lock().await?.unlock().await
}

fn config(url: &str) -> Config {
    static RECORDING: Once = Once::new();
    RECORDING.call_once(|| {
        tracing_subscriber::fmt().with_max_level(tracing::Level::DEBUG).with_writer(|| Log).init();
        #[cfg(feature = "metrics")]
        measured::install();
    });
    let config = Config::from_url(url).unwrap();
    #[cfg(feature = "metrics")]
    let config = config.with_metrics_group(str::to_owned);
    config
}

/// One plain grant, one refusal, one wait in vain, one that is dropped, and one that succeeds.
async fn contend(name: &str) {
    let server = Server::start();
    let lock = Client::with_config(config(&server.url())).await.unwrap().get_lock(name);
    let (guard, briefly) = (lock.lock().await.unwrap(), Duration::from_millis(600));
    assert!(matches!(lock.try_lock().await, Err(Error::Busy { .. })));
    assert!(matches!(lock.try_lock_for(briefly).await, Err(Error::Busy { .. })));
    tokio::select! {
        result = lock.lock() => panic!("{result:?}"),
        () = eventually_async("it waits", async || lines(name, ": waiting").len() == 2) => {}
    }
    let (next, _) = tokio::join!(biased; lock.lock(), guard.unlock());
    next.unwrap().unlock().await.unwrap();
}

async fn lose_in_an_outage(name: &str) {
    let server = Server::start();
    let relay = Relay::to(&server);
    let config = config(&relay.url()).with_watchdog_timeout(Duration::from_secs(2));
    let guard = Client::with_config(config).await.unwrap().get_lock(name).lock().await.unwrap();
    relay.go_silent();
    guard.lost().await;
    eventually_async("the loss is told", async || !lines(name, "hold lost").is_empty()).await;
}

/// Freezes one replica of two until the client does without it, and lets it catch up again.
/// Returns the addresses of the nodes.
async fn freeze_a_replica_for_a_while() -> Vec<SocketAddr> {
    let redis = Deployment::start(Topology::Replicated { replicas: 2 }, &Options::new());
    let (client, nodes) = (Client::with_config(config(&redis.url())).await.unwrap(), redis.seeds());
    cycle(&client).await.unwrap();
    redis.nodes()[2].pause();
    lock_until_logged(&client, &nodes, "replica out of sync").await;
    for _ in 0..20 {
        cycle(&client).await.unwrap();
    }
    assert_eq!(levels(&nodes, "replica in sync"), [""; 0]);
    redis.nodes()[2].resume();
    lock_until_logged(&client, &nodes, "replica in sync").await;
    client.shutdown().await;
    nodes
}

#[tokio::test]
async fn waits_and_their_outcomes_are_logged() {
    contend("logged").await;
    let count = |words| lines("logged", words).len();
    assert_eq!(count(r#"acquire{lock="logged" kind="lock"}: redisson_lock"#), 3);
    assert_eq!(
        [": waiting", ": acquired", "contended=true", "hold ended"].map(count),
        [3, 2, 1, 2]
    );
    assert_eq!([r#"outcome="busy""#, r#"outcome="cancelled""#, "WARN"].map(count), [2, 1, 0]);
}

#[tokio::test]
async fn a_wait_for_another_client_is_logged_once() {
    let server = Server::start();
    let connect = async || Client::with_config(config(&server.url())).await.unwrap();
    let _guard = connect().await.get_spin_lock("remote").lock().await.unwrap();
    let waiter = connect().await.get_spin_lock("remote");
    tokio::select! {
        guard = waiter.lock() => panic!("{guard:?}"),
        () = eventually_async("it has asked often", async || server.calls("evalsha") > 10) => {}
    }
    assert_eq!(lines("remote", ": waiting").len(), 1);
}

#[tokio::test]
async fn failed_renewals_and_the_loss_are_warnings() {
    lose_in_an_outage("cut\noff").await;
    let warnings = lines("cut\noff", "WARN");
    assert!(warnings[0].contains("renewal failed"), "{warnings:?}");
    assert_eq!(warnings.iter().filter(|line| line.contains("hold lost")).count(), 1);
}

#[tokio::test]
async fn each_outage_and_each_recovery_is_logged_once() {
    let server = Server::start();
    let relay = Relay::to(&server);
    let client = Client::with_config(config(&relay.url())).await.unwrap();
    let logged = |message| levels(&[relay.addr()], message);
    // A hold and a subscription, so that an outage closes every kind of connection.
    let (guard, subscribed) =
        (client.get_lock("kept").lock().await.unwrap(), relay.watch(&["SUBSCRIBE"]));
    let outages = async {
        eventually_async("the holder listens", async || subscribed.is_sprung()).await;
        for outages in 1..=2 {
            let enough = relay.total_connections() + 5;
            relay.refuse();
            eventually_async("several reconnects have failed", async || {
                cycle(&client).await.is_err() && relay.total_connections() >= enough
            })
            .await;
            assert_eq!(logged("connection lost"), ["WARN"].repeat(outages));
            assert_eq!(logged("connection restored").len(), outages - 1);

            let subscribed = relay.watch(&["SUBSCRIBE"]);
            relay.come_back();
            eventually_async("it has recovered", async || {
                cycle(&client).await.is_ok() && subscribed.is_sprung()
            })
            .await;
            assert_eq!(logged("connection restored"), ["INFO"].repeat(outages));
        }
    };
    tokio::select! {
        lost = guard.lost() => panic!("{lost}"),
        () = outages => {}
    }
    client.shutdown().await;
    assert_eq!(logged("connection lost").len(), 2, "a shutdown is no outage");
}

#[tokio::test]
async fn a_new_master_is_logged_once() {
    for start in [Deployment::replicated, Deployment::sentinel, Deployment::cluster] {
        let redis = start();
        let nodes: Vec<_> = redis.nodes().iter().map(Server::addr).collect();
        let client = Client::with_config(config(&redis.url())).await.unwrap();
        cycle(&client).await.unwrap();
        assert_eq!(levels(&nodes, "new master"), [""; 0]);
        let new = [redis.failover("cycled").addr()];
        lock_until_logged(&client, &new, "new master").await;
        client.shutdown().await;
        assert_eq!(levels(&nodes, "new master"), ["INFO"], "{:?}", redis.topology());
    }
}

#[tokio::test]
async fn a_replica_that_falls_behind_and_catches_up_is_logged_once_each() {
    let nodes = freeze_a_replica_for_a_while().await;
    assert_eq!(levels(&nodes, "replica out of sync"), ["WARN"]);
    assert_eq!(levels(&nodes, "replica in sync"), ["INFO"]);
}

#[tokio::test]
async fn a_client_logs_its_id_and_warns_once_of_a_server_that_evicts() {
    let evicting = Options::new().config("maxmemory 1gb").config("maxmemory-policy volatile-ttl");
    for (options, expected) in [(evicting, &["WARN"][..]), (Options::new(), &[])] {
        let server = Server::with(&options);
        let client = Client::with_config(config(&server.url())).await.unwrap();
        let line = format!("connecting client_id={:?}", client.id());
        assert!(LOG.lock().unwrap().contains(&line), "no {line}");
        for _ in 0..3 {
            let is_named = async || server.cmd(&["CLIENT", "LIST"]).text().contains(client.id());
            eventually_async("it has connected", is_named).await;
            let has_warned = async || !levels(&[server.addr()], "can evict").is_empty();
            eventually_async("it warns", async || expected.is_empty() || has_warned().await).await;
            server.cmd(&["CLIENT", "KILL", "TYPE", "normal"]);
        }
        assert_eq!(levels(&[server.addr()], "can evict held locks"), expected);
    }
}

#[cfg(feature = "metrics")]
mod measured {
    use std::{collections::BTreeMap, sync::OnceLock};

    use metrics_util::debugging::{DebugValue, DebuggingRecorder, Snapshotter};

    use super::*;

    static RECORDED: OnceLock<Snapshotter> = OnceLock::new();

    pub fn install() {
        let recorder = DebuggingRecorder::new();
        RECORDED.get_or_init(|| recorder.snapshotter());
        recorder.install().unwrap();
    }

    /// Each series as `name label,label`, with its value or its number of samples. A snapshot resets
    /// them, so they are summed here.
    fn series() -> BTreeMap<String, f64> {
        static TOTALS: Mutex<BTreeMap<String, f64>> = Mutex::new(BTreeMap::new());
        let mut totals = TOTALS.lock().unwrap();
        for (key, _, help, value) in RECORDED.get().unwrap().snapshot().into_vec() {
            assert!(help.is_some(), "{key:?}");
            let labels: Vec<_> = key.key().labels().map(|label| label.value()).collect();
            let name = key.key().name().strip_prefix("redisson_lock_").unwrap();
            *totals.entry(format!("{name} {}", labels.join(","))).or_default() += match value {
                DebugValue::Counter(count) => count as f64,
                DebugValue::Gauge(level) => level.0,
                DebugValue::Histogram(samples) => samples.len() as f64,
            };
        }
        totals.clone()
    }

    #[tokio::test]
    async fn waits_holds_and_contention_are_counted() {
        contend("counted").await;
        let series = series();
        let ours = series.iter().filter(|(name, _)| name.contains("counted"));
        assert_eq!(
            ours.map(|(name, &value)| (&**name, value)).collect::<Vec<_>>(),
            [
                ("contended_total lock,counted", 4.),
                ("held lock,counted", 0.),
                ("hold_seconds lock,counted", 2.),
                ("wait_seconds lock,counted,acquired", 2.),
                ("wait_seconds lock,counted,busy", 2.),
                ("wait_seconds lock,counted,cancelled", 1.),
                ("waiting lock,counted", 0.),
            ]
        );
    }

    #[tokio::test]
    async fn the_waiters_are_counted_until_they_leave() {
        let server = Server::start();
        let lock = Client::with_config(config(&server.url())).await.unwrap().get_lock("crowded");
        let (guard, mut waiters) = (lock.lock().await.unwrap(), tokio::task::JoinSet::new());
        let mut wait =
            |lock: redisson_lock::Lock| waiters.spawn(async move { drop(lock.lock().await) });
        let cancelled = [(); 3].map(|()| wait(lock.clone()));
        let waiting = || series().get("waiting lock,crowded").copied();
        eventually_async("three wait", async || waiting() == Some(3.)).await;
        cancelled[0].abort();
        eventually_async("two wait", async || waiting() == Some(2.)).await;
        drop(guard);
        while waiters.join_next().await.is_some() {}
        assert_eq!(waiting(), Some(0.));
    }

    #[tokio::test]
    async fn a_lost_hold_is_counted_and_no_longer_held() {
        lose_in_an_outage("gone").await;
        eventually_async("it is counted", async || series().contains_key("lost_total lock,gone"))
            .await;
        let series = series();
        assert_eq!((series["lost_total lock,gone"], series["held lock,gone"]), (1., 0.));
        assert!(series["renewal_failures_total lock,gone"] >= 1.);
    }

    #[tokio::test]
    async fn replicas_that_leave_and_rejoin_are_counted() {
        freeze_a_replica_for_a_while().await;
        let series = series();
        for counter in ["replicas_left_total", "replicas_rejoined_total"] {
            // The other tests' replicas count too.
            let counted = |(name, &count): (&String, _)| name.starts_with(counter) && count >= 1.;
            assert!(series.iter().any(counted), "no {counter} in {series:?}");
        }
    }

    #[tokio::test]
    async fn by_default_no_label_has_the_name() {
        let server = Server::start();
        config(&server.url());
        let client = Client::connect(&server.url()).await.unwrap();
        let _guard = client.get_fair_lock("customer:42").lock().await.unwrap();
        let series = series();
        assert_eq!(series["held fair"], 1.);
        assert!(series.keys().all(|name| !name.contains("customer")));
    }
}
