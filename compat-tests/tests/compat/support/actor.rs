//! One caller of one lock, in either language, so that a test is written once for both directions.

use std::time::Duration;

use compat_tests::{JavaObject, Redisson};
use redisson_lock::{Error, Guard, Lock, Owner};

use super::{Kind, LONG, Scene, Waiting, java_notices_expiry};

pub enum Actor {
    Java(JavaObject),
    Rust { lock: Lock, owner: Owner, guards: Vec<Guard> },
}

impl Actor {
    pub fn java(lock: JavaObject) -> Self {
        Self::Java(lock)
    }

    pub fn rust(lock: Lock) -> Self {
        Self::rust_as(lock, Owner::new())
    }

    fn rust_as(lock: Lock, owner: Owner) -> Self {
        Self::Rust { lock: lock.with_owner(&owner), owner, guards: Vec::new() }
    }

    /// The same thread or owner, with a handle of another kind.
    pub async fn also(&self, scene: &Scene<'_>, kind: Kind) -> Self {
        match self {
            Self::Java(lock) => Self::Java(scene.in_java(kind.in_java()).await.on_thread_of(lock)),
            Self::Rust { owner, .. } => Self::rust_as(scene.in_rust(kind), owner.clone()),
        }
    }

    /// Takes the lock with a long lease, if that needs no wait.
    pub async fn try_lock(&mut self) -> bool {
        self.try_lock_with(Some(LONG)).await
    }

    /// Takes the lock with a fixed lease or else a renewed one, if that needs no wait.
    pub async fn try_lock_with(&mut self, lease: Option<Duration>) -> bool {
        match self {
            Self::Java(lock) => {
                let call = match lease {
                    Some(lease) => format!("tryLock(0, {}, MILLISECONDS)", lease.as_millis()),
                    None => "tryLock()".to_owned(),
                };
                match lock.start(&call).outcome().await {
                    Ok(granted) => granted.parse().unwrap(),
                    Err(error) if error.contains("non-reentrant") => false,
                    Err(error) => panic!("{call} threw {error}"),
                }
            }
            Self::Rust { lock, guards, .. } => {
                let lock = lease.into_iter().fold(lock.clone(), Lock::with_lease);
                match lock.try_lock().await {
                    Ok(guard) => guards.push(guard),
                    Err(Error::Busy { .. } | Error::Deadlock { .. }) => return false,
                    Err(error) => panic!("{error}"),
                }
                true
            }
        }
    }

    /// Starts to wait for the lock. The actor comes back holding it, with a long lease.
    pub fn wait(self) -> Waiting<Self> {
        match self {
            Self::Java(lock) => {
                let call = format!("lock({}, SECONDS)", LONG.as_secs());
                Waiting::java(&lock.clone(), &call, |_| Self::Java(lock))
            }
            Self::Rust { lock, owner, mut guards } => Waiting::rust(async move {
                guards.push(lock.clone().with_lease(LONG).lock().await.unwrap());
                Self::Rust { lock, owner, guards }
            }),
        }
    }

    /// Like [`wait`](Self::wait), for a lock of `kind` that will be freed by expiry.
    pub fn outwait(mut self, kind: Kind, version: Redisson) -> Waiting<Self> {
        if matches!(self, Self::Rust { .. }) || java_notices_expiry(kind, version) {
            return self.wait();
        }
        Waiting::rust(async move {
            while !self.try_lock().await {
                tokio::time::sleep(Duration::from_millis(50)).await;
            }
            self
        })
    }

    /// Releases once. False if the caller was told that it had lost the lock.
    pub async fn unlock(&mut self) -> bool {
        match self {
            Self::Java(lock) => match lock.start("unlock()").outcome().await {
                Ok(_) => true,
                Err(error) if error.contains("IllegalMonitorStateException") => false,
                Err(error) => panic!("unlock threw {error}"),
            },
            Self::Rust { guards, .. } => match guards.pop().expect("a guard").unlock().await {
                Ok(()) => true,
                Err(Error::Lost { .. }) => false,
                Err(error) => panic!("{error}"),
            },
        }
    }

    pub async fn force_unlock(&self) -> bool {
        match self {
            Self::Java(lock) => {
                // Redisson 3.11.4 throws if it is still starting the renewal of a hold. Its one Netty
                // thread has done that by the time that it handles another reply.
                lock.call("isLocked()").await;
                lock.ask("forceUnlock()").await
            }
            Self::Rust { lock, .. } => lock.force_unlock().await.unwrap(),
        }
    }

    pub async fn is_locked(&self) -> bool {
        match self {
            Self::Java(lock) => lock.ask("isLocked()").await,
            Self::Rust { lock, .. } => lock.is_locked().await.unwrap(),
        }
    }

    /// The lock's time to live in ms, or -2 if it is free.
    pub async fn remaining(&self) -> i64 {
        match self {
            Self::Java(lock) => lock.ask("remainTimeToLive()").await,
            Self::Rust { lock, .. } => {
                lock.remaining_lease().await.unwrap().map_or(-2, |left| left.as_millis() as i64)
            }
        }
    }

    /// The count that Redis has for this caller.
    pub async fn hold_count(&self) -> u64 {
        match self {
            Self::Java(lock) => lock.ask("getHoldCount()").await,
            Self::Rust { guards, .. } => match guards.last() {
                Some(guard) => guard.hold_count().await.unwrap().into(),
                None => 0,
            },
        }
    }
}
