use super::{CountDownLatch, Lock, PermitExpirableSemaphore, ReadWriteLock, Semaphore, driver};
use crate::{Config, Result};

/// A connection to Redis with one identity, like a `RedissonClient`. Clones share both.
///
/// ```no_run
/// use redisson_lock::blocking::Client;
///
/// let client = Client::connect("redis://127.0.0.1:6379")?;
/// client.get_fair_lock("report").run(|_hold| println!("one at a time"))?;
/// # Ok::<_, redisson_lock::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Client {
    pub(super) inner: crate::Client,
}

/// Writes the methods that make a handle, as the async method of the same name does.
macro_rules! handles {
    ($($(#[$doc:meta])* fn $name:ident -> $handle:ident;)*) => {$(
        $(#[$doc])*
        #[doc = ""]
        #[doc = concat!(
            "See the async [`", stringify!($name), "`](crate::Client::", stringify!($name), ")."
        )]
        pub fn $name(&self, name: impl AsRef<str>) -> $handle {
            $handle { inner: self.inner.$name(name) }
        }
    )*};
}

impl Client {
    /// Connects with the default settings. See [`Config::from_url`] for the forms of URL.
    pub fn connect(url: &str) -> Result<Self> {
        Self::with_config(Config::from_url(url)?)
    }

    /// Connects. A server that cannot be reached, or refuses the login, is an error at once.
    pub fn with_config(config: Config) -> Result<Self> {
        Ok(Self { inner: driver::call("", crate::Client::with_config(config))? })
    }

    /// The UUID that this client's owners start with in Redis.
    pub fn id(&self) -> &str {
        self.inner.id()
    }

    handles! {
        /// The reentrant lock.
        fn get_lock -> Lock;
        /// A lock that waiters get in their order of arrival.
        fn get_fair_lock -> Lock;
        /// A lock whose holds have a rising token.
        fn get_fenced_lock -> Lock;
        /// A lock whose waiters poll.
        fn get_spin_lock -> Lock;
        /// A lock that its thread cannot take twice.
        fn get_non_reentrant_lock -> Lock;
        /// A fair lock that its thread cannot take twice.
        fn get_non_reentrant_fair_lock -> Lock;
        /// A lock for Java code that predates Redisson.
        fn get_timestamp_lock -> Lock;
        /// Many readers or one writer.
        fn get_read_write_lock -> ReadWriteLock;
        /// Permits without owners or leases.
        fn get_semaphore -> Semaphore;
        /// Permits with ids and leases.
        fn get_permit_expirable_semaphore -> PermitExpirableSemaphore;
        /// A count that callers wait to reach zero.
        fn get_count_down_latch -> CountDownLatch;
    }

    /// A lock that is held when all of `locks` are. They may be of any kinds and clients.
    pub fn get_multi_lock(&self, locks: impl IntoIterator<Item = Lock>) -> Lock {
        Lock { inner: self.inner.get_multi_lock(locks.into_iter().map(|lock| lock.inner)) }
    }

    /// A lock that is held while more than half of `locks` are.
    pub fn get_red_lock(&self, locks: impl IntoIterator<Item = Lock>) -> Lock {
        Lock { inner: self.inner.get_red_lock(locks.into_iter().map(|lock| lock.inner)) }
    }

    /// Closes the client and all its clones: waiters fail, and holds end and are released.
    ///
    /// See the async [`shutdown`](crate::Client::shutdown).
    pub fn shutdown(&self) {
        let _ = driver::finish("", async {
            self.inner.shutdown().await;
            Ok(())
        });
    }
}
