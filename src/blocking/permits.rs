use std::{ops::Deref, time::Duration};

use super::{Hold, driver};
use crate::Result;

/// A handle to permits that have ids and leases: Redisson's `RPermitExpirableSemaphore`.
///
/// ```no_run
/// # let client: redisson_lock::blocking::Client = todo!();
/// let slots = client.get_permit_expirable_semaphore("slots");
/// slots.try_set_permits(4)?;
/// let _permit = slots.acquire(1)?; // renewed while it is held
/// # Ok::<_, redisson_lock::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct PermitExpirableSemaphore {
    pub(super) inner: crate::PermitExpirableSemaphore,
}

/// Permits taken from a [`PermitExpirableSemaphore`]. Dropping it gives them back, and waits for Redis.
///
/// ```no_run
/// # let slots: redisson_lock::blocking::PermitExpirableSemaphore = todo!();
/// let ids = slots.acquire(1)?.into_ids();
/// assert!(slots.release(&ids[0])?); // or in another process, in either language
/// # Ok::<_, redisson_lock::Error>(())
/// ```
#[must_use = "the permits are given back as soon as this is dropped"]
#[derive(Debug)]
pub struct ExpirablePermit {
    hold: Hold,
    inner: Option<crate::ExpirablePermit>,
}

impl PermitExpirableSemaphore {
    /// The name, before the name mapper.
    pub fn name(&self) -> &str {
        self.inner.name()
    }

    /// Makes its permits end after `lease`, without renewal.
    #[must_use]
    pub fn with_lease(self, lease: Duration) -> Self {
        Self { inner: self.inner.with_lease(lease) }
    }

    /// Waits for `permits`, 1 to 1,000, for as long as it takes.
    pub fn acquire(&self, permits: u32) -> Result<ExpirablePermit> {
        self.try_acquire_for(permits, Duration::MAX)
    }

    /// Takes `permits` if they are there; otherwise [`Error::Busy`](crate::Error::Busy).
    pub fn try_acquire(&self, permits: u32) -> Result<ExpirablePermit> {
        self.try_acquire_for(permits, Duration::ZERO)
    }

    /// Waits up to `wait` for `permits`; then [`Error::Busy`](crate::Error::Busy).
    pub fn try_acquire_for(&self, permits: u32, wait: Duration) -> Result<ExpirablePermit> {
        driver::call(self.name(), self.inner.try_acquire_for(permits, wait))
            .map(ExpirablePermit::new)
    }

    /// Takes charge of a live permit that somebody else acquired.
    ///
    /// See the async [`adopt`](crate::PermitExpirableSemaphore::adopt).
    pub fn adopt(&self, id: &str) -> Result<ExpirablePermit> {
        driver::call(self.name(), self.inner.adopt(id)).map(ExpirablePermit::new)
    }

    forward! { PermitExpirableSemaphore:
        /// Gives back the permit `id`, whoever took it. Returns whether it was live.
        fn release(id: &str) -> bool;
        /// Makes the permit `id` end after `lease`, or with `None` never. Returns whether it was live.
        fn update_lease(id: &str, lease: Option<Duration>) -> bool;
        /// The time that the permit `id` has left; `None` unless it is live.
        fn remaining_lease(id: &str) -> Option<Duration>;
        /// Sets the number of permits, unless it has been set. Returns whether it did.
        fn try_set_permits(permits: u32) -> bool;
        /// Sets the total of available and acquired permits.
        fn set_permits(permits: u32) -> ();
        /// Adds permits, or with a negative number removes some.
        fn add_permits(permits: i32) -> ();
        /// The permits that can be taken now.
        fn available_permits() -> i64;
        /// The permits that are taken and live.
        fn acquired_permits() -> i64;
        /// The total of available and acquired permits.
        fn permits() -> i64;
        /// Removes the semaphore and its permits. Returns whether it was there.
        fn delete() -> bool;
    }
}

impl ExpirablePermit {
    fn new(permit: crate::ExpirablePermit) -> Self {
        Self { hold: Hold { inner: permit.clone() }, inner: Some(permit) }
    }

    /// The id of the permit, or of the first of several.
    pub fn id(&self) -> &str {
        &self.ids()[0]
    }

    /// The ids of all its permits.
    pub fn ids(&self) -> &[String] {
        self.inner.as_ref().map_or(&[], crate::ExpirablePermit::ids)
    }

    /// Gives them back. [`Error::Lost`](crate::Error::Lost) means that they had ended before.
    pub fn release(mut self) -> Result<()> {
        self.give_back()
    }

    /// Stops renewing, and leaves them taken for whoever gets the ids, until their lease ends.
    pub fn into_ids(mut self) -> Vec<String> {
        self.inner.take().map(crate::ExpirablePermit::into_ids).unwrap_or_default()
    }

    fn give_back(&mut self) -> Result<()> {
        self.inner.take().map_or(Ok(()), |permit| driver::finish(self.name(), permit.release()))
    }
}

impl Drop for ExpirablePermit {
    fn drop(&mut self) {
        let _ = self.give_back();
    }
}

impl Deref for ExpirablePermit {
    type Target = Hold;

    fn deref(&self) -> &Hold {
        &self.hold
    }
}
