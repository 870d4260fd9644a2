//! Events and metrics. Both are recorded for the whole process, since the keeper has its own thread,
//! so each test looks only at the name of its own lock.

use std::{
    io,
    sync::{Mutex, Once},
    time::Duration,
};

use redisson_lock::{Client, Config, Error};
use testkit::{Relay, Server, eventually_async};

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
    assert!(waiter.try_lock_for(Duration::from_millis(500)).await.is_err());
    assert_eq!(lines("remote", ": waiting").len(), 1);
}

#[tokio::test]
async fn failed_renewals_and_the_loss_are_warnings() {
    lose_in_an_outage("cut\noff").await;
    let warnings = lines("cut\noff", "WARN");
    assert!(warnings[0].contains("renewal failed"), "{warnings:?}");
    assert_eq!(warnings.iter().filter(|line| line.contains("hold lost")).count(), 1);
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
            ]
        );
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
