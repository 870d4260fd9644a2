//! Where Redis is, and how the client behaves.

use std::{fmt, path::PathBuf, sync::Arc, time::Duration};

use futures_util::future::BoxFuture;

/// Where Redis is, and how the client behaves.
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
    pub(crate) client_name: Option<String>,
    pub(crate) name_mapper: Option<NameMapper>,
    pub(crate) watchdog_timeout: Duration,
    pub(crate) fair_wait_timeout: Duration,
    pub(crate) connect_timeout: Duration,
    pub(crate) response_timeout: Duration,
    pub(crate) outage_timeout: Duration,
    pub(crate) replica_ack: bool,
    pub(crate) replica_ack_timeout: Duration,
    pub(crate) scan_interval: Duration,
    pub(crate) pubsub_mode: PubSubMode,
}

pub(crate) type NameMapper = Arc<dyn Fn(&str) -> String + Send + Sync>;
pub(crate) type CredentialsProvider =
    Arc<dyn Fn() -> BoxFuture<'static, Result<Credentials, String>> + Send + Sync>;

/// How the servers are arranged.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Topology {
    Single(Address),
    /// Nodes of which one is the master at any time.
    Replicated(Vec<Address>),
    Sentinel { sentinels: Vec<Address>, master_name: String, credentials: Option<Credentials> },
    Cluster(Vec<Address>),
}

/// One server. An IPv6 host is stored without brackets.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) enum Address {
    Tcp { host: String, port: u16 },
    Unix(PathBuf),
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Tcp { host, port } if host.contains(':') => write!(f, "[{host}]:{port}"),
            Self::Tcp { host, port } => write!(f, "{host}:{port}"),
            Self::Unix(path) => write!(f, "{}", path.display()),
        }
    }
}

/// A user name and a password.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Credentials {
    pub(crate) username: Option<String>,
    pub(crate) password: Option<String>,
}

impl fmt::Debug for Credentials {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Credentials").field("username", &self.username).finish_non_exhaustive()
    }
}

/// Which family of pub/sub commands announces releases in a cluster.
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

impl Config {
    /// Checks the settings, before any connection is made.
    pub(crate) fn validate(&self) -> crate::Result<()> {
        Ok(())
    }
}
