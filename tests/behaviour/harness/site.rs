//! A deployment as one test uses it: the runtime, clients and connections that its cases share.

use std::{
    sync::{
        LazyLock, Mutex, OnceLock,
        atomic::{AtomicU32, Ordering::Relaxed},
    },
    time::{Duration, Instant},
};

use redisson_lock::{Client, Config};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use testkit::{Deployment, PATIENCE, Raw, Reply};
use tokio::runtime::Runtime;

use super::{
    ms,
    venue::{Access, VENUES, Venue},
    warnings,
};

/// The worker threads of a runtime. A test's body has a thread of its own.
pub const WORKERS: usize = 2;

/// No test breaks these servers, so all can share them.
static STARTED: LazyLock<[OnceLock<Venue>; VENUES.len()]> = LazyLock::new(|| {
    // The usual soft limit of 1,024 files is too low for so many clients.
    let most = getrlimit(Resource::Nofile).maximum;
    let current = Some(most.unwrap_or(u64::MAX).min(10_240));
    setrlimit(Resource::Nofile, Rlimit { current, maximum: most }).unwrap();
    warnings::record();
    Default::default()
});

pub struct Site {
    /// Every name of this test contains it, and no other test's does.
    pub prefix: String,
    pub redis: &'static Deployment,
    pub access: &'static Access,
    pub config: Config,
    pub clients: [Client; 2],
    pub runtime: Runtime,
    masters: Vec<Mutex<Raw>>,
}

impl Site {
    pub fn new(venue: usize, settings: impl Fn(Config) -> Config) -> Self {
        static SITES: AtomicU32 = AtomicU32::new(0);
        let Venue { redis, access, config } = STARTED[venue].get_or_init(VENUES[venue].1);
        let (config, runtime) = (settings(config.clone()), runtime());
        let connect = |_| runtime.block_on(Client::with_config(config.clone())).unwrap();
        Self {
            prefix: format!("test-{}.", SITES.fetch_add(1, Relaxed)),
            clients: std::array::from_fn(connect),
            masters: redis.masters().into_iter().map(|master| master.raw().into()).collect(),
            redis,
            access,
            config,
            runtime,
        }
    }

    /// Asks one master after the other.
    pub fn ask_masters(&self, command: &[&str]) -> impl Iterator<Item = Reply> {
        self.masters.iter().map(|master| master.lock().unwrap().try_cmd(command).unwrap())
    }

    /// Runs a command on the master of its key.
    #[track_caller]
    pub fn cmd(&self, command: &[&str]) -> Reply {
        if let Some(proxy) = self.redis.proxy() {
            // Any of its servers would accept the key.
            return self.masters[proxy.shard_of(command[1])].lock().unwrap().cmd(command);
        }
        let served = self.ask_masters(command).find(|reply| !matches!(reply, Reply::Error(_)));
        let Some(reply) = served else { panic!("no master accepts {command:?}") };
        reply
    }

    fn list(&self, command: &[&str], part: &str) -> Vec<String> {
        let pattern = format!("*{part}*");
        let command = [command, &[&pattern]].concat();
        // Redis 6 knows no sharded channels.
        let lists = self.ask_masters(&command).filter(|reply| !matches!(reply, Reply::Error(_)));
        lists.flat_map(|list| list.texts()).collect()
    }

    pub fn keys_with(&self, part: &str) -> Vec<String> {
        self.list(&["KEYS"], part)
    }

    pub fn channels_with(&self, part: &str) -> Vec<String> {
        ["CHANNELS", "SHARDCHANNELS"].map(|which| self.list(&["PUBSUB", which], part)).concat()
    }

    /// Waits until neither Redis nor the clients have anything of this test that would stay.
    pub fn assert_nothing_left(&self, after_losses: bool) {
        let start = Instant::now();
        loop {
            let mut left: Vec<_> = self.clients.iter().filter_map(unless_idle).collect();
            if left.is_empty() || start.elapsed() >= PATIENCE {
                left.extend(
                    self.keys_with(&self.prefix)
                        .into_iter()
                        .filter(|key| !self.may_stay(key, after_losses)),
                );
                left.extend(self.channels_with(&self.prefix));
            }
            if left.is_empty() {
                return;
            }
            assert!(start.elapsed() < PATIENCE, "left behind: {left:?}");
            std::thread::sleep(ms(25));
        }
    }

    fn may_stay(&self, key: &str, after_losses: bool) -> bool {
        if key.contains(":rl:") || after_losses && key.contains(":rwlock_timeout:") {
            self.cmd(&["PTTL", key]).int() != -1
        } else if key.ends_with("Counting.") || key.ends_with("Expirable.") {
            self.cmd(&["GET", key]).int() == 1
        } else {
            key.starts_with("redisson_lock_token:")
        }
    }
}

pub fn runtime() -> Runtime {
    let mut builder = tokio::runtime::Builder::new_multi_thread();
    builder.worker_threads(WORKERS).enable_all().build().unwrap()
}

/// Settings under which a busy machine is not taken for a dead server.
pub fn patient_config(url: &str, watchdog: Duration) -> Config {
    Config::from_url(url)
        .unwrap()
        .with_watchdog_timeout(watchdog)
        .with_response_timeout(PATIENCE / 2)
        .with_replica_ack_timeout(PATIENCE / 4)
}

/// One of the counts in a client's `Debug`.
pub fn census(client: &Client, of: &str) -> usize {
    let text = format!("{client:?}");
    let (_, rest) = text.split_once(&format!("{of}: ")).expect("the count is shown");
    rest.split([',', ' ']).next().unwrap().parse().unwrap()
}

/// The client's `Debug`, if it still has anything.
pub fn unless_idle(client: &Client) -> Option<String> {
    let counts = ["holds", "queues", "subscriptions", "receipts"].map(|of| census(client, of));
    (counts != [0; 4]).then(|| format!("{client:?}"))
}
