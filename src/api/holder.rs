//! Who holds a lock, and what can be told from an owner's id.

use std::time::{Duration, SystemTime};

use crate::{
    Process,
    protocol::{HolderField, is_rust_owner},
};

/// September 2001. Release 0.1.0 counted its owners from 1, so a smaller number is no time.
const EARLIEST_MICROSECONDS: u64 = 1_000_000_000_000_000;

/// Who holds a lock, as [`Lock::holder`](crate::Lock::holder) or
/// [`Client::inspect`](crate::Client::inspect) read it.
///
/// ```
/// # use {redisson_lock::*, std::time::Duration};
/// # async fn example(lock: Lock) -> Result<()> {
/// if let Some(Holder { owner, remaining, .. }) = lock.holder().await? {
///     println!("{owner} has it for another {remaining:?}");
/// }
/// # Ok(()) }
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Holder {
    /// `<client uuid>:<number>`. In Java the number is the thread's id.
    pub owner: String,
    /// How often the owner has entered.
    pub count: u32,
    /// The time until the lock expires; `Duration::MAX` if somebody has removed its TTL.
    pub remaining: Duration,
    /// For how long a Rust holder has had it. That is this machine's time less the holder's when it
    /// took the lock, or zero, so it is off by as much as their clocks differ.
    pub held: Option<Duration>,
    /// A Rust holder's process, from [`Client::inspect`](crate::Client::inspect) and
    /// [`list_locks`](crate::Client::list_locks) only. `None` if the holder is no longer connected, if it
    /// may not use `CLIENT ID` and `CLIENT SETNAME`, or if this client may not use `CLIENT LIST`.
    pub process: Option<Process>,
}

impl Holder {
    pub(super) fn new(holder: HolderField) -> Self {
        let (owner, HolderField { count, remaining, .. }) = (holder.owner(), holder);
        Self { held: held_by(&owner), owner, count, remaining, process: None }
    }

    /// Whether an owner, be it a holder or in a fair lock's queue, is of this library and not of Redisson.
    ///
    /// ```
    /// assert!(!redisson_lock::Holder::is_rust_owner("0c6f1c5e-7a0b-4c57-9a51-3d1f2b6e8a10:57"));
    /// ```
    pub fn is_rust_owner(owner: &str) -> bool {
        is_rust_owner(owner)
    }

    /// The holder's [`Client::id`](crate::Client::id), or in Java its `redisson.getId()`. A timestamp lock
    /// that Java holds has none.
    ///
    /// ```
    /// # fn example(client: redisson_lock::Client, holder: redisson_lock::Holder) {
    /// let ours = holder.client_id() == Some(client.id());
    /// # }
    /// ```
    pub fn client_id(&self) -> Option<&str> {
        Some(self.owner.split_once(':')?.0)
    }

    /// A Java holder's `Thread.getId()`, which a thread dump shows after the `#`.
    ///
    /// ```
    /// # fn example(holder: redisson_lock::Holder) {
    /// if let Some(thread) = holder.java_thread() {
    ///     println!("look for #{thread} in the output of jstack");
    /// }
    /// # }
    /// ```
    pub fn java_thread(&self) -> Option<i64> {
        self.owner.split_once(':').filter(|_| !Self::is_rust_owner(&self.owner))?.1.parse().ok()
    }
}

/// A Rust owner's number is the Unix time in microseconds at which it asked for the lock and got it.
fn held_by(owner: &str) -> Option<Duration> {
    let number = owner.split_once(':').filter(|_| Holder::is_rust_owner(owner))?.1.parse().ok()?;
    let now = SystemTime::UNIX_EPOCH.elapsed().ok()?;
    (number >= EARLIEST_MICROSECONDS).then(|| now.saturating_sub(Duration::from_micros(number)))
}
