use std::{fmt, sync::Arc};

use super::{CountDownLatch, Lock, PermitExpirableSemaphore, ReadWriteLock, Semaphore};
use crate::{
    Config, Result,
    hold::{Engine, Member, Members, Target, Terms},
    protocol::{Exclusive, Fair, LockKind, Names, Read, Timestamp, Write},
};

/// A connection to Redis with one identity, like a `RedissonClient`. Clones share both.
///
/// Its commands run on the tokio runtime that it was connected on, which needs I/O and time enabled.
/// A thread of its own renews the holds. The `get_` methods do no I/O: a name that cannot be used
/// (empty, or over 64 KiB) is reported by the handle's calls.
#[derive(Clone)]
pub struct Client {
    pub(crate) engine: Arc<Engine>,
}

impl Client {
    /// Connects with the default settings. See [`Config::from_url`] for the forms of URL.
    pub async fn connect(url: &str) -> Result<Self> {
        Self::with_config(Config::from_url(url)?).await
    }

    /// Connects. A server that cannot be reached, or refuses the login, is an error at once.
    pub async fn with_config(config: Config) -> Result<Self> {
        Ok(Self { engine: Engine::connect(config).await? })
    }

    /// The UUID that this client's owners start with in Redis.
    pub fn id(&self) -> &str {
        &self.engine.id
    }

    fn lock<K: LockKind + 'static>(
        &self,
        name: &str,
        make: fn(Names) -> K,
        reentrant: bool,
    ) -> Lock {
        let (target, kind) = Target::new(&self.engine, name, make);
        Lock {
            members: Member { target, kind, terms: Terms::default(), owner: None, reentrant }
                .into(),
        }
    }

    /// The reentrant lock: Redisson's `getLock`.
    pub fn get_lock(&self, name: impl AsRef<str>) -> Lock {
        self.lock(name.as_ref(), Exclusive::plain, true)
    }

    /// A lock that Java and Rust waiters get in their order of arrival: `getFairLock`.
    pub fn get_fair_lock(&self, name: impl AsRef<str>) -> Lock {
        self.lock(name.as_ref(), Fair::new, true)
    }

    /// A lock whose holds have a rising [`token`](crate::Hold::token): `getFencedLock`.
    pub fn get_fenced_lock(&self, name: impl AsRef<str>) -> Lock {
        self.lock(name.as_ref(), Exclusive::fenced, true)
    }

    /// A lock that uses no pub/sub, so that its waiters poll: `getSpinLock`.
    pub fn get_spin_lock(&self, name: impl AsRef<str>) -> Lock {
        self.lock(name.as_ref(), Exclusive::spin, true)
    }

    /// A lock whose owner gets [`Error::Deadlock`](crate::Error::Deadlock) if it locks again:
    /// `getNonReentrantLock`.
    pub fn get_non_reentrant_lock(&self, name: impl AsRef<str>) -> Lock {
        self.lock(name.as_ref(), Exclusive::plain, false)
    }

    /// The fair form of [`get_non_reentrant_lock`](Self::get_non_reentrant_lock).
    pub fn get_non_reentrant_fair_lock(&self, name: impl AsRef<str>) -> Lock {
        self.lock(name.as_ref(), Fair::new, false)
    }

    /// A lock for Java code that predates Redisson: a string whose value is its expiry in Unix ms,
    /// taken with `SETNX` or `GETSET`. Its waiters poll.
    pub fn get_timestamp_lock(&self, name: impl AsRef<str>) -> Lock {
        self.lock(name.as_ref(), Timestamp::new, true)
    }

    /// Many readers or one writer: `getReadWriteLock`.
    pub fn get_read_write_lock(&self, name: impl AsRef<str>) -> ReadWriteLock {
        let name = name.as_ref();
        ReadWriteLock {
            read: self.lock(name, Read::new, true),
            write: self.lock(name, Write::new, true),
        }
    }

    /// A lock that is held when all of `locks` are: `getMultiLock`. They may be of any kinds and
    /// clients, in any order; one that is repeated counts once.
    pub fn get_multi_lock(&self, locks: impl IntoIterator<Item = Lock>) -> Lock {
        Lock { members: Members::combine(locks.into_iter().map(|lock| lock.members), false) }
    }

    /// A lock that is held while more than half of `locks` are: `getRedLock`. Each is usually the
    /// same name on a server of its own.
    pub fn get_red_lock(&self, locks: impl IntoIterator<Item = Lock>) -> Lock {
        Lock { members: Members::combine(locks.into_iter().map(|lock| lock.members), true) }
    }

    /// Permits without owners or leases: `getSemaphore`.
    pub fn get_semaphore(&self, name: impl AsRef<str>) -> Semaphore {
        Semaphore::new(&self.engine, name.as_ref())
    }

    /// Permits with ids and leases: `getPermitExpirableSemaphore`.
    pub fn get_permit_expirable_semaphore(
        &self,
        name: impl AsRef<str>,
    ) -> PermitExpirableSemaphore {
        PermitExpirableSemaphore::new(&self.engine, name.as_ref())
    }

    /// A count that callers wait to reach zero: `getCountDownLatch`.
    pub fn get_count_down_latch(&self, name: impl AsRef<str>) -> CountDownLatch {
        CountDownLatch::new(&self.engine, name.as_ref())
    }

    /// Closes the client and all its clones.
    ///
    /// Waiters fail with [`Error::Closed`](crate::Error::Closed). Every hold turns invalid and is then
    /// released, so finish the work under your guards first. It waits for Redis up to the response
    /// timeout. A client that is simply dropped closes when its last guard has gone.
    pub async fn shutdown(&self) {
        self.engine.shutdown().await;
    }
}

/// Shows how many holds, local queues, subscriptions and receipts it has now.
impl fmt::Debug for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut client = f.debug_struct("Client");
        client.field("id", &self.id());
        for (name, count) in self.engine.census() {
            client.field(name, &count);
        }
        client.finish()
    }
}
