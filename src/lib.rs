//! Distributed locks on Redis that exclude Java services using Redisson.

mod api;
pub mod blocking;
mod clock;
mod config;
mod error;
mod hold;
mod protocol;
mod redis;

pub use api::{
    Client, CountDownLatch, ExpirablePermit, Guard, Hold, Holder, Lock, LockKind, LockStatus,
    Owner, Permit, PermitExpirableSemaphore, ReadWriteLock, Semaphore,
};
pub use config::{Config, Credentials, PubSubMode};
pub use error::{Error, Result};
