//! The `with_` methods, apart from those for TLS.

use std::{fmt::Display, io, net::IpAddr, sync::Arc, time::Duration};

use futures_util::{FutureExt, TryFutureExt};

use super::{Codec, Config, Credentials, Need, PubSubMode, Topology};

impl Config {
    /// The lease of a renewed hold, and so how long a crashed holder blocks others. The default is
    /// 30 s and the least is 100 ms. Redisson calls it `lockWatchdogTimeout`.
    ///
    /// ```
    /// # use std::time::Duration;
    /// # let config = redisson_lock::Config::from_url("redis://127.0.0.1")?;
    /// let config = config.with_watchdog_timeout(Duration::from_secs(10));
    /// # Ok::<(), redisson_lock::Error>(())
    /// ```
    #[must_use]
    pub fn with_watchdog_timeout(mut self, timeout: Duration) -> Self {
        self.watchdog_timeout = timeout;
        self
    }

    /// How long a fair lock's queue waits for a waiter whose turn has come. The default is 300 s.
    /// Keep it equal to Redisson's `fairLockWaitTimeout`.
    ///
    /// ```
    /// # use std::time::Duration;
    /// # let config = redisson_lock::Config::from_url("redis://127.0.0.1")?;
    /// let config = config.with_fair_wait_timeout(Duration::from_secs(60));
    /// # Ok::<(), redisson_lock::Error>(())
    /// ```
    #[must_use]
    pub fn with_fair_wait_timeout(mut self, timeout: Duration) -> Self {
        self.fair_wait_timeout = timeout;
        self
    }

    /// How long opening a connection may take. The default is 10 s.
    ///
    /// ```
    /// # use std::time::Duration;
    /// # let config = redisson_lock::Config::from_url("redis://127.0.0.1")?;
    /// let config = config.with_connect_timeout(Duration::from_secs(2));
    /// # Ok::<(), redisson_lock::Error>(())
    /// ```
    #[must_use]
    pub fn with_connect_timeout(mut self, timeout: Duration) -> Self {
        self.connect_timeout = timeout;
        self
    }

    /// How long one reply may take, which also bounds calls that do not wait for a lock. The
    /// default is 3 s. Redisson calls it `timeout`.
    ///
    /// ```
    /// # use std::time::Duration;
    /// # let config = redisson_lock::Config::from_url("redis://127.0.0.1")?;
    /// let config = config.with_response_timeout(Duration::from_secs(1));
    /// # Ok::<(), redisson_lock::Error>(())
    /// ```
    #[must_use]
    pub fn with_response_timeout(mut self, timeout: Duration) -> Self {
        self.response_timeout = timeout;
        self
    }

    /// How long a waiting call rides out an unreachable server. The default is 30 s.
    ///
    /// ```
    /// # use std::time::Duration;
    /// # let config = redisson_lock::Config::from_url("redis://127.0.0.1")?;
    /// let config = config.with_outage_timeout(Duration::from_secs(120));
    /// # Ok::<(), redisson_lock::Error>(())
    /// ```
    #[must_use]
    pub fn with_outage_timeout(mut self, timeout: Duration) -> Self {
        self.outage_timeout = timeout;
        self
    }

    /// How long replicas have to acknowledge a change. The default is 1 s. Redisson calls it
    /// `slavesSyncTimeout`.
    ///
    /// ```
    /// # use std::time::Duration;
    /// # let config = redisson_lock::Config::from_url("redis://127.0.0.1")?;
    /// let config = config.with_replica_ack_timeout(Duration::from_secs(2));
    /// # Ok::<(), redisson_lock::Error>(())
    /// ```
    #[must_use]
    pub fn with_replica_ack_timeout(mut self, timeout: Duration) -> Self {
        self.replica_ack_timeout = timeout;
        self
    }

    /// How often the client asks which nodes are masters. The default is 1 s.
    ///
    /// ```
    /// # use std::time::Duration;
    /// # let config = redisson_lock::Config::from_url("redis://127.0.0.1")?;
    /// let config = config.with_scan_interval(Duration::from_secs(5));
    /// # Ok::<(), redisson_lock::Error>(())
    /// ```
    #[must_use]
    pub fn with_scan_interval(mut self, interval: Duration) -> Self {
        self.scan_interval = interval;
        self
    }

    /// How often host names are looked up again, so that the client follows a name that moves. The
    /// default is 5 s, and `None` keeps the first answer. Use the value that Java has for
    /// `dnsMonitoringInterval`.
    ///
    /// ```
    /// # let config = redisson_lock::Config::from_url("redis://127.0.0.1")?;
    /// let config = config.with_dns_monitoring_interval(std::time::Duration::from_secs(1));
    /// # Ok::<(), redisson_lock::Error>(())
    /// ```
    #[must_use]
    pub fn with_dns_monitoring_interval(mut self, interval: impl Into<Option<Duration>>) -> Self {
        self.dns_monitoring_interval = interval.into();
        self
    }

    /// Looks host names up with `resolve` instead of the system's resolver. It runs on the client's
    /// I/O thread, so it must not block.
    ///
    /// ```
    /// # let config = redisson_lock::Config::from_url("redis://cache.internal")?;
    /// let config = config.with_resolver(|_host| async { Ok(vec![[127, 0, 0, 1].into()]) });
    /// # Ok::<(), redisson_lock::Error>(())
    /// ```
    #[must_use]
    pub fn with_resolver<F, Fut>(mut self, resolve: F) -> Self
    where
        F: Fn(String) -> Fut + Send + Sync + 'static,
        Fut: Future<Output = io::Result<Vec<IpAddr>>> + Send + 'static,
    {
        self.resolver = Some(Arc::new(move |host| resolve(host).boxed()));
        self
    }

    /// Turns each host and port that a cluster or a sentinel announces into one that this client can
    /// reach, as behind Docker or NAT. Redisson calls it `natMapper`.
    ///
    /// ```
    /// # let config = redisson_lock::Config::from_url("redis-cluster://127.0.0.1:7000")?;
    /// let config = config.with_address_mapper(|_host, port| ("127.0.0.1".to_owned(), port));
    /// # Ok::<(), redisson_lock::Error>(())
    /// ```
    #[must_use]
    pub fn with_address_mapper(
        mut self,
        map: impl Fn(&str, u16) -> (String, u16) + Send + Sync + 'static,
    ) -> Self {
        self.address_mapper = Some(Arc::new(map));
        self.unmet.remove(&Need::AddressMapper);
        self
    }

    /// Makes [`Client::with_config`](crate::Client::with_config) return at once and connect in the
    /// background. The default is off. Redisson calls it `lazyInitialization`.
    ///
    /// ```
    /// # let config = redisson_lock::Config::from_url("redis://127.0.0.1")?;
    /// let config = config.with_lazy_initialization(true);
    /// # Ok::<(), redisson_lock::Error>(())
    /// ```
    #[must_use]
    pub fn with_lazy_initialization(mut self, lazy: bool) -> Self {
        self.lazy_initialization = lazy;
        self
    }

    /// Whether a grant counts only once the master's replicas have it, where it has any. The default
    /// is on. Redisson calls it `checkLockSyncedSlaves`.
    ///
    /// ```
    /// # let config = redisson_lock::Config::from_url("redis://127.0.0.1")?;
    /// let config = config.with_replica_ack(false);
    /// # Ok::<(), redisson_lock::Error>(())
    /// ```
    #[must_use]
    pub fn with_replica_ack(mut self, required: bool) -> Self {
        self.replica_ack = required;
        self
    }

    /// How often a waiter asks Redis again although no release message has come. Messages get lost,
    /// and a lock that is deleted sends none. The default is 1 s.
    ///
    /// ```
    /// # let config = redisson_lock::Config::from_url("redis://127.0.0.1")?;
    /// let config = config.with_recheck_interval(std::time::Duration::from_secs(5));
    /// # Ok::<(), redisson_lock::Error>(())
    /// ```
    #[must_use]
    pub fn with_recheck_interval(mut self, interval: Duration) -> Self {
        self.recheck_interval = interval;
        self
    }

    /// Which pub/sub commands announce releases in a cluster. The default is both families.
    ///
    /// ```
    /// # let config = redisson_lock::Config::from_url("redis://127.0.0.1")?;
    /// let config = config.with_pubsub_mode(redisson_lock::PubSubMode::Classic);
    /// # Ok::<(), redisson_lock::Error>(())
    /// ```
    #[must_use]
    pub fn with_pubsub_mode(mut self, mode: PubSubMode) -> Self {
        self.pubsub_mode = mode;
        self
    }

    /// The database number. Locks in different databases do not exclude each other.
    ///
    /// ```
    /// # let config = redisson_lock::Config::from_url("redis://127.0.0.1")?;
    /// let config = config.with_database(2);
    /// # Ok::<(), redisson_lock::Error>(())
    /// ```
    #[must_use]
    pub fn with_database(mut self, database: u32) -> Self {
        self.database = database;
        self.origins.database = Some("Config::with_database".to_owned());
        self
    }

    /// The credentials for data nodes, in place of any given before.
    ///
    /// ```
    /// # use redisson_lock::Credentials;
    /// # let config = redisson_lock::Config::from_url("redis://127.0.0.1")?;
    /// let config = config.with_credentials(Credentials::new("orders", "p@ss/word"));
    /// # Ok::<(), redisson_lock::Error>(())
    /// ```
    #[must_use]
    pub fn with_credentials(mut self, credentials: Credentials) -> Self {
        self.credentials = credentials;
        self.credentials_provider = None;
        self.unmet.remove(&Need::Credentials);
        self
    }

    /// The credentials for sentinels. Without them, the client tries a sentinel anonymously, then
    /// with the credentials for data nodes.
    ///
    /// ```
    /// # use redisson_lock::Credentials;
    /// # let config = redisson_lock::Config::from_url("redis-sentinel://127.0.0.1?sentinelServiceName=main")?;
    /// let config = config.with_sentinel_credentials(Credentials::password("secret"));
    /// # Ok::<(), redisson_lock::Error>(())
    /// ```
    #[must_use]
    pub fn with_sentinel_credentials(mut self, credentials: Credentials) -> Self {
        if let Topology::Sentinel { credentials: slot, .. } = &mut self.topology {
            *slot = Some(credentials);
            self.unmet.remove(&Need::SentinelCredentials);
        } else {
            let cause = "sentinel credentials need sentinels; use a redis-sentinel:// URL";
            self.unmet.insert(Need::SentinelCredentials, cause.to_owned());
        }
        self
    }

    /// Asks `provider` for credentials before each new connection to a data node, so that they can
    /// rotate. The text of its error is shown to the caller, so keep secrets out of it.
    ///
    /// ```
    /// # use redisson_lock::Credentials;
    /// # let config = redisson_lock::Config::from_url("redis://127.0.0.1")?;
    /// let config = config.with_credentials_provider(|| async {
    ///     std::env::var("REDIS_TOKEN").map(|token| Credentials::new("orders", token))
    /// });
    /// # Ok::<(), redisson_lock::Error>(())
    /// ```
    #[must_use]
    pub fn with_credentials_provider<F, Fut, E>(mut self, provider: F) -> Self
    where
        F: Fn() -> Fut + Send + Sync + 'static,
        Fut: Future<Output = Result<Credentials, E>> + Send + 'static,
        E: Display,
    {
        self.credentials_provider =
            Some(Arc::new(move || provider().map_err(|error| error.to_string()).boxed()));
        self.unmet.remove(&Need::Credentials);
        self
    }

    /// The name that `CLIENT LIST` shows: printable ASCII without spaces.
    ///
    /// ```
    /// # let config = redisson_lock::Config::from_url("redis://127.0.0.1")?;
    /// let config = config.with_client_name("orders");
    /// # Ok::<(), redisson_lock::Error>(())
    /// ```
    #[must_use]
    pub fn with_client_name(mut self, name: impl Into<String>) -> Self {
        self.client_name = Some(name.into());
        self
    }

    /// Turns each name into the key that is used in Redis. It must do what the `map` method of the
    /// Java service's `nameMapper` does, or the two sides lock different keys.
    ///
    /// ```
    /// # let config = redisson_lock::Config::from_url("redis://127.0.0.1")?;
    /// let config = config.with_name_mapper(|name| format!("shop:{name}"));
    /// # Ok::<(), redisson_lock::Error>(())
    /// ```
    #[must_use]
    pub fn with_name_mapper(
        mut self,
        map: impl Fn(&str) -> String + Send + Sync + 'static,
    ) -> Self {
        self.name_mapper = Some(Arc::new(map));
        self.origins.name_mapper = Some("Config::with_name_mapper".to_owned());
        self.unmet.remove(&Need::NameMapper);
        self
    }

    /// The codec of the Java service's Redisson client. A file gives it, and a URL does not.
    ///
    /// ```
    /// # let config = redisson_lock::Config::from_url("redis://127.0.0.1")?;
    /// let config = config.with_codec(redisson_lock::Codec::Kryo5);
    /// # Ok::<(), redisson_lock::Error>(())
    /// ```
    #[must_use]
    pub fn with_codec(mut self, codec: Codec) -> Self {
        self.codec = Some(codec);
        self.origins.codec = Some("Config::with_codec".to_owned());
        self
    }

    /// Adds the label `group` to every metric, made from the lock's name. Each value is a time series
    /// of its own, so keep them few. Needs the `metrics` feature.
    ///
    /// ```
    /// # let config = redisson_lock::Config::from_url("redis://127.0.0.1")?;
    /// let config = config.with_metrics_group(|name| name.split(':').take(1).collect());
    /// # Ok::<(), redisson_lock::Error>(())
    /// ```
    #[cfg(feature = "metrics")]
    #[must_use]
    pub fn with_metrics_group(
        mut self,
        group: impl Fn(&str) -> String + Send + Sync + 'static,
    ) -> Self {
        self.metrics_group = Some(Arc::new(group));
        self
    }
}
