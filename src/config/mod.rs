//! Where Redis is, and how the client behaves.

mod address;
mod builders;
mod codec;
mod credentials;
mod explain;
#[cfg(feature = "config-file")]
mod file;
#[cfg(feature = "tls")]
mod tls;
mod url;

use std::{collections::BTreeMap, fmt, io, net::IpAddr, sync::Arc, time::Duration};

use futures_util::future::BoxFuture;

pub(crate) use self::address::Address;
pub use self::{codec::Codec, credentials::Credentials, explain::Setting};
use crate::Error;

/// Where Redis is, and how the client behaves.
///
/// The `with_` methods never fail: a bad setting is an [`Error::Config`] when connecting.
///
/// ```
/// use std::time::Duration;
///
/// let config = redisson_lock::Config::from_url("redis://127.0.0.1:6379/2")?
///     .with_watchdog_timeout(Duration::from_secs(10));
/// # Ok::<(), redisson_lock::Error>(())
/// ```
#[derive(Clone)]
pub struct Config {
    pub(crate) topology: Topology,
    pub(crate) database: u32,
    pub(crate) credentials: Credentials,
    /// Asked before every new connection to a data node, in place of `credentials`.
    pub(crate) credentials_provider: Option<CredentialsProvider>,
    /// Set when every connection must use TLS.
    #[cfg(feature = "tls")]
    pub(crate) tls: Option<Arc<rustls::ClientConfig>>,
    /// What `tls` is built from.
    #[cfg(feature = "tls")]
    tls_material: tls::Material,
    pub(crate) client_name: Option<String>,
    pub(crate) name_mapper: Option<NameMapper>,
    #[cfg(feature = "metrics")]
    pub(crate) metrics_group: Option<NameMapper>,
    pub(crate) watchdog_timeout: Duration,
    pub(crate) fair_wait_timeout: Duration,
    pub(crate) connect_timeout: Duration,
    pub(crate) response_timeout: Duration,
    pub(crate) outage_timeout: Duration,
    pub(crate) replica_ack: bool,
    pub(crate) replica_ack_timeout: Duration,
    pub(crate) scan_interval: Duration,
    /// `None` means that a name is looked up only once.
    pub(crate) dns_monitoring_interval: Option<Duration>,
    pub(crate) resolver: Option<Resolver>,
    pub(crate) address_mapper: Option<AddressMapper>,
    pub(crate) lazy_initialization: bool,
    pub(crate) pubsub_mode: PubSubMode,
    pub(crate) recheck_interval: Duration,
    /// `None` unless the caller or the Java service's file names it.
    pub(crate) codec: Option<Codec>,
    origins: explain::Origins,
    /// Reasons not to connect, each until a `with_` method supplies what is missing.
    unmet: BTreeMap<Need, String>,
}

pub(crate) type NameMapper = Arc<dyn Fn(&str) -> String + Send + Sync>;
pub(crate) type AddressMapper = Arc<dyn Fn(&str, u16) -> (String, u16) + Send + Sync>;
pub(crate) type Resolver =
    Arc<dyn Fn(String) -> BoxFuture<'static, io::Result<Vec<IpAddr>>> + Send + Sync>;
pub(crate) type CredentialsProvider =
    Arc<dyn Fn() -> BoxFuture<'static, Result<Credentials, String>> + Send + Sync>;

/// How the servers are arranged.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Topology {
    Single(Address),
    /// Nodes of which one is the master at any time.
    Replicated(Vec<Address>),
    Sentinel {
        sentinels: Vec<Address>,
        master_name: String,
        credentials: Option<Credentials>,
    },
    Cluster(Vec<Address>),
}

impl Topology {
    /// The addresses that were configured.
    pub fn addresses(&self) -> &[Address] {
        match self {
            Self::Single(address) => std::slice::from_ref(address),
            Self::Replicated(addresses)
            | Self::Cluster(addresses)
            | Self::Sentinel { sentinels: addresses, .. } => addresses,
        }
    }
}

/// Which family of pub/sub commands announces releases in a cluster.
///
/// ```
/// use redisson_lock::{Config, PubSubMode};
///
/// let config = Config::from_url("redis-cluster://10.0.0.1")?.with_pubsub_mode(PubSubMode::Sharded);
/// # Ok::<(), redisson_lock::Error>(())
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum PubSubMode {
    /// Both, which serves every Redisson version.
    #[default]
    Both,
    /// `PUBLISH` only: Redisson before 3.22.0, or with `shardedSubscriptionMode: OFF`.
    Classic,
    /// `SPUBLISH` only: Redisson from 3.22.0 on Redis 7 or later.
    Sharded,
}

impl PubSubMode {
    pub(crate) fn has_classic(self) -> bool {
        self != Self::Sharded
    }

    pub(crate) fn has_sharded(self) -> bool {
        self != Self::Classic
    }
}

/// Something that a `with_` method can supply or get wrong.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Need {
    NameMapper,
    AddressMapper,
    Credentials,
    SentinelCredentials,
    #[cfg(feature = "tls")]
    TlsRoots,
    #[cfg(feature = "tls")]
    TlsIdentity,
    #[cfg(feature = "tls")]
    TlsHostName,
}

/// Far beyond any use, and far below what overflows a clock or a Lua number.
const LONGEST: Duration = Duration::from_secs(365 * 24 * 60 * 60);

impl Config {
    /// The defaults, which are Redisson's wherever it has the setting.
    fn new(topology: Topology) -> Self {
        Self {
            replica_ack: true,
            topology,
            database: 0,
            credentials: Credentials::default(),
            credentials_provider: None,
            #[cfg(feature = "tls")]
            tls: None,
            #[cfg(feature = "tls")]
            tls_material: tls::Material::default(),
            client_name: None,
            name_mapper: None,
            #[cfg(feature = "metrics")]
            metrics_group: None,
            watchdog_timeout: Duration::from_secs(30),
            fair_wait_timeout: Duration::from_secs(300),
            connect_timeout: Duration::from_secs(10),
            response_timeout: Duration::from_secs(3),
            outage_timeout: Duration::from_secs(30),
            replica_ack_timeout: Duration::from_secs(1),
            scan_interval: Duration::from_secs(1),
            dns_monitoring_interval: Some(Duration::from_secs(5)),
            resolver: None,
            address_mapper: None,
            lazy_initialization: false,
            pubsub_mode: PubSubMode::default(),
            recheck_interval: Duration::from_secs(1),
            codec: None,
            origins: explain::Origins::default(),
            unmet: BTreeMap::new(),
        }
    }

    #[cfg(not(feature = "tls"))]
    fn using_tls(self) -> Result<Self, &'static str> {
        Err("it asks for TLS, which this build lacks; enable the `tls` feature of redisson-lock")
    }

    /// Checks the settings without connecting. Connecting does this first.
    ///
    /// ```
    /// use std::time::Duration;
    ///
    /// let config = redisson_lock::Config::from_url("redis://127.0.0.1")?;
    /// assert!(config.with_response_timeout(Duration::ZERO).validate().is_err());
    /// # Ok::<(), redisson_lock::Error>(())
    /// ```
    pub fn validate(&self) -> crate::Result<()> {
        if !self.unmet.is_empty() {
            let causes: Vec<_> = self.unmet.values().map(String::as_str).collect();
            return Err(invalid(causes.join(". Also, ")));
        }
        for (setting, value, least_ms) in self.durations() {
            check_duration(value, least_ms)
                .map_err(|cause| invalid(format!("{setting} {cause}")))?;
        }
        if let Some(interval) = self.dns_monitoring_interval {
            check_duration(interval, 1)
                .map_err(|cause| invalid(format!("dns_monitoring_interval {cause}")))?;
        }
        if let Some(name) = &self.client_name {
            check_client_name(name).map_err(|cause| invalid(format!("client_name {cause}")))?;
        }
        Ok(())
    }

    /// Each duration with its name and its least value in milliseconds.
    fn durations(&self) -> [(&'static str, Duration, u64); 8] {
        [
            ("watchdog_timeout", self.watchdog_timeout, SHORTEST_WATCHDOG_MS),
            ("fair_wait_timeout", self.fair_wait_timeout, 1),
            ("connect_timeout", self.connect_timeout, 1),
            ("response_timeout", self.response_timeout, 1),
            ("outage_timeout", self.outage_timeout, 1),
            ("replica_ack_timeout", self.replica_ack_timeout, 1),
            ("scan_interval", self.scan_interval, 1),
            ("recheck_interval", self.recheck_interval, 1),
        ]
    }
}

/// A shorter lease leaves a renewal no time for its round trip.
const SHORTEST_WATCHDOG_MS: u64 = 100;

fn check_duration(value: Duration, least_ms: u64) -> Result<Duration, String> {
    if (Duration::from_millis(least_ms)..=LONGEST).contains(&value) {
        Ok(value)
    } else {
        Err(format!("must be from {least_ms} ms to 365 days, not {value:?}"))
    }
}

fn check_client_name(name: &str) -> Result<(), &'static str> {
    if !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_graphic()) {
        Ok(())
    } else {
        Err("must be printable ASCII without spaces, as Redis requires")
    }
}

fn invalid(cause: impl Into<String>) -> Error {
    Error::Config { cause: cause.into() }
}

impl fmt::Debug for Config {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut out = f.debug_struct("Config");
        out.field("topology", &self.topology)
            .field("database", &self.database)
            .field("credentials", &self.credentials)
            .field("credentials_provider", &self.credentials_provider.is_some())
            .field("client_name", &self.client_name)
            .field("name_mapper", &self.name_mapper.is_some())
            .field("dns_monitoring_interval", &self.dns_monitoring_interval)
            .field("resolver", &self.resolver.is_some())
            .field("address_mapper", &self.address_mapper.is_some())
            .field("lazy_initialization", &self.lazy_initialization)
            .field("replica_ack", &self.replica_ack)
            .field("pubsub_mode", &self.pubsub_mode);
        #[cfg(feature = "tls")]
        out.field("tls", &self.tls.is_some());
        for (setting, value, _) in self.durations() {
            out.field(setting, &value);
        }
        out.finish_non_exhaustive()
    }
}
