//! The kinds, and one face for all that can be taken and given back.

use std::time::Duration;

use redisson_lock::{
    Client, ExpirablePermit, Guard, Hold, Lock, Permit, PermitExpirableSemaphore, Result, Semaphore,
};
use tokio::task::JoinHandle;

use super::FOREVER;
use Kind::*;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Plain,
    Fair,
    Fenced,
    Spin,
    NonReentrant,
    NonReentrantFair,
    Read,
    Write,
    Timestamp,
    Multi,
    Red,
    /// A semaphore with one permit.
    Counting,
    /// A permit-expirable semaphore with one permit.
    Expirable,
}

impl Kind {
    pub const ALL: [Self; 13] = [
        Plain,
        Fair,
        Fenced,
        Spin,
        NonReentrant,
        NonReentrantFair,
        Read,
        Write,
        Timestamp,
        Multi,
        Red,
        Counting,
        Expirable,
    ];

    pub fn is_lock(self) -> bool {
        !matches!(self, Counting | Expirable)
    }

    pub fn has_lease(self) -> bool {
        self != Counting
    }

    pub fn is_reentrant(self) -> bool {
        self.is_lock() && !matches!(self, NonReentrant | NonReentrantFair)
    }

    pub fn is_fair(self) -> bool {
        matches!(self, Fair | NonReentrantFair)
    }

    pub fn polls(self) -> bool {
        matches!(self, Spin | Timestamp)
    }

    /// The kind that a holder of this one keeps out.
    pub fn rival(self) -> Self {
        if self == Read { Write } else { self }
    }

    /// The keys that hold it.
    pub fn keys(self, name: &str) -> Vec<String> {
        match self {
            Multi | Red => ["a", "b", "c"].map(|member| format!("{name}{member}")).into(),
            _ => vec![name.to_owned()],
        }
    }

    pub fn lock(self, client: &Client, name: &str) -> Lock {
        let members = || self.keys(name).into_iter().map(|key| client.get_lock(key));
        match self {
            Plain => client.get_lock(name),
            Fair => client.get_fair_lock(name),
            Fenced => client.get_fenced_lock(name),
            Spin => client.get_spin_lock(name),
            NonReentrant => client.get_non_reentrant_lock(name),
            NonReentrantFair => client.get_non_reentrant_fair_lock(name),
            Read => client.get_read_write_lock(name).read_lock(),
            Write => client.get_read_write_lock(name).write_lock(),
            Timestamp => client.get_timestamp_lock(name),
            Multi => client.get_multi_lock(members()),
            Red => client.get_red_lock(members()),
            Counting | Expirable => panic!("{self:?} is not a lock"),
        }
    }

    pub fn subject(self, client: &Client, name: &str) -> Subject {
        match self {
            Counting => Subject::Counting(client.get_semaphore(name)),
            Expirable => Subject::Expirable(client.get_permit_expirable_semaphore(name)),
            _ => Subject::Lock(self.lock(client, name)),
        }
    }
}

/// A lock, or a semaphore whose permits are taken one at a time.
#[derive(Clone, Debug)]
pub enum Subject {
    Lock(Lock),
    Counting(Semaphore),
    Expirable(PermitExpirableSemaphore),
}

#[derive(Debug)]
pub enum Taken {
    Lock(Guard),
    Counting(Permit),
    Expirable(ExpirablePermit),
}

pub type Waiter = JoinHandle<Result<Taken>>;

impl Subject {
    pub fn with_lease(self, lease: Duration) -> Self {
        match self {
            Self::Lock(lock) => Self::Lock(lock.with_lease(lease)),
            Self::Expirable(permits) => Self::Expirable(permits.with_lease(lease)),
            Self::Counting(_) => panic!("a semaphore has no lease"),
        }
    }

    pub async fn try_take(&self, wait: Duration) -> Result<Taken> {
        match self {
            Self::Lock(lock) => lock.try_lock_for(wait).await.map(Taken::Lock),
            Self::Counting(permits) => permits.try_acquire_for(1, wait).await.map(Taken::Counting),
            Self::Expirable(permits) => {
                permits.try_acquire_for(1, wait).await.map(Taken::Expirable)
            }
        }
    }

    pub async fn take(&self) -> Taken {
        self.try_take(FOREVER).await.unwrap()
    }

    /// Takes it and gives it back.
    pub async fn cycle(&self) {
        self.take().await.release().await.unwrap();
    }

    /// Waits for it in a task.
    pub fn spawn_waiter(&self) -> Waiter {
        let subject = self.clone();
        tokio::spawn(async move { subject.try_take(FOREVER).await })
    }
}

impl Taken {
    pub async fn release(self) -> Result<()> {
        match self {
            Self::Lock(guard) => guard.unlock().await,
            Self::Counting(permit) => permit.release().await,
            Self::Expirable(permit) => permit.release().await,
        }
    }

    pub fn hold(&self) -> &Hold {
        match self {
            Self::Lock(guard) => guard,
            Self::Expirable(permit) => permit,
            Self::Counting(_) => panic!("a semaphore's permit has no hold"),
        }
    }
}
