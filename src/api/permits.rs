use std::{collections::BTreeSet, fmt, ops::Deref, panic::Location, sync::Arc, time::Duration};

use bytes::Bytes;
use uuid::Uuid;

use super::{
    Guard, Hold,
    semaphore::{count, time_left},
};
use crate::{
    Result,
    lock::{ClientState, Entries, Handle, Mode, Wait},
    protocol::{Permits, Reply, Semaphore, TakeIds},
    state::check_lease,
};

/// More in one call would keep Redis for too long.
const MOST_AT_ONCE: u32 = 1000;

/// A handle to permits that have ids and leases: Redisson's `RPermitExpirableSemaphore`.
///
/// By default a permit is renewed while it is held, so a crash returns it and a long job keeps it.
/// Ids are the 32 hex digits that Java has, and can be passed between the languages. Any other text
/// counts as the id of a permit that is gone.
///
/// ```
/// # use {redisson_lock::*, std::time::Duration};
/// # async fn example(client: Client) -> Result<()> {
/// let licences = client.get_permit_expirable_semaphore("licences");
/// licences.try_set_permits(10).await?;
/// let permit = licences.acquire(1).await?;
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct PermitExpirableSemaphore {
    handle: Handle,
    protocol: Arc<Permits>,
}

/// Permits taken from a [`PermitExpirableSemaphore`]. Dropping it gives them back.
///
/// ```
/// # use {redisson_lock::*, std::time::Duration};
/// # async fn example(licences: PermitExpirableSemaphore, id: &str) -> Result<()> {
/// let permit = licences.acquire(1).await?;
/// assert!(permit.is_valid());
/// # Ok(()) }
/// ```
#[must_use = "the permits are given back as soon as this is dropped"]
#[derive(Debug)]
pub struct ExpirablePermit {
    guard: Guard,
    ids: Vec<String>,
}

/// An id as Redis has it. Text that is no id becomes all zeros, which no permit has, so it is not found.
fn raw(id: &str) -> Bytes {
    let parsed = Uuid::try_parse(id).ok().filter(|_| id.len() == 2 * Permits::ID_LEN);
    Bytes::copy_from_slice(parsed.unwrap_or_default().as_bytes())
}

impl PermitExpirableSemaphore {
    pub(super) fn new(client: &Arc<ClientState>, name: &str) -> Self {
        let (handle, counter) = Handle::new(client, name, Semaphore::new);
        Self { handle, protocol: Arc::new(Permits::new(counter)) }
    }

    /// The name, before the name mapper.
    ///
    /// ```
    /// # use {redisson_lock::*, std::time::Duration};
    /// # async fn example(client: Client) -> Result<()> {
    /// assert_eq!(client.get_permit_expirable_semaphore("licences").name(), "licences");
    /// # Ok(()) }
    /// ```
    pub fn name(&self) -> &str {
        &self.handle.resource.name
    }

    /// Makes its permits end after `lease`, without renewal.
    ///
    /// ```
    /// # use {redisson_lock::*, std::time::Duration};
    /// # async fn example(licences: PermitExpirableSemaphore, id: &str) -> Result<()> {
    /// let permit = licences.with_lease(Duration::from_secs(60)).acquire(1).await?;
    /// # Ok(()) }
    /// ```
    #[must_use]
    pub fn with_lease(mut self, lease: Duration) -> Self {
        self.handle.options.fixed = Some(lease);
        self
    }

    /// Waits for `permits`, 1 to 1,000, for as long as it takes. If the future is dropped, it takes none.
    ///
    /// A small request passes a larger one that cannot be served yet, but does not starve it.
    ///
    /// ```
    /// # use {redisson_lock::*, std::time::Duration};
    /// # async fn example(licences: PermitExpirableSemaphore, id: &str) -> Result<()> {
    /// let permit = licences.acquire(1).await?;
    /// # Ok(()) }
    /// ```
    #[track_caller]
    pub fn acquire(
        &self,
        permits: u32,
    ) -> impl Future<Output = Result<ExpirablePermit>> + Send + use<> {
        self.try_acquire_for(permits, Duration::MAX)
    }

    /// Takes `permits` if they are there; otherwise [`Error::Busy`](crate::Error::Busy).
    ///
    /// ```
    /// # use {redisson_lock::*, std::time::Duration};
    /// # async fn example(licences: PermitExpirableSemaphore, id: &str) -> Result<()> {
    /// let room = licences.try_acquire(1).await.is_ok();
    /// # Ok(()) }
    /// ```
    #[track_caller]
    pub fn try_acquire(
        &self,
        permits: u32,
    ) -> impl Future<Output = Result<ExpirablePermit>> + Send + use<> {
        self.try_acquire_for(permits, Duration::ZERO)
    }

    /// Waits up to `wait` for `permits`; then [`Error::Busy`](crate::Error::Busy).
    ///
    /// ```
    /// # use {redisson_lock::*, std::time::Duration};
    /// # async fn example(licences: PermitExpirableSemaphore, id: &str) -> Result<()> {
    /// let permit = licences.try_acquire_for(1, Duration::from_secs(5)).await?;
    /// # Ok(()) }
    /// ```
    #[track_caller]
    pub fn try_acquire_for(
        &self,
        permits: u32,
        wait: Duration,
    ) -> impl Future<Output = Result<ExpirablePermit>> + Send + use<> {
        let (this, location) = (self.clone(), Location::caller());
        async move {
            if !(1..=MOST_AT_ONCE).contains(&permits) {
                return Err(this.handle.resource.invalid(format!(
                    "{permits} permits were asked for; one call takes 1 to 1,000"
                )));
            }
            let (handle, wait) = this.taking(permits, wait, location);
            Ok(ExpirablePermit::new(handle.acquire(wait).await?.into()))
        }
    }

    /// Takes charge of a live permit that somebody else acquired, with this handle's lease or renewal.
    /// One that has expired or was released is [`Error::Lost`](crate::Error::Lost).
    ///
    /// This grants nothing new: the permit keeps its id, and as in Java, whoever knows the id can renew or
    /// release it. So hand an id to one party at a time.
    ///
    /// ```
    /// # use {redisson_lock::*, std::time::Duration};
    /// # async fn example(licences: PermitExpirableSemaphore, id: &str) -> Result<()> {
    /// let permit = licences.adopt(id).await?; // `id` came from Java
    /// # Ok(()) }
    /// ```
    #[track_caller]
    pub fn adopt(&self, id: &str) -> impl Future<Output = Result<ExpirablePermit>> + Send + use<> {
        let (this, id, location) = (self.clone(), id.to_owned(), Location::caller());
        async move {
            let (handle, wait) = this.taking(1, Duration::ZERO, location);
            Ok(ExpirablePermit::new(handle.acquire_as(Mode::Adopt(raw(&id)), wait).await?.into()))
        }
    }

    fn taking(
        &self,
        count: u32,
        wait: Duration,
        location: &'static Location<'static>,
    ) -> (Handle, Wait) {
        let wait = Wait::new(wait, &self.handle.resource.context.config, location);
        (self.handle.with_kind(TakeIds { permits: self.protocol.clone(), count }), wait)
    }

    /// Gives back the permit `id`, whoever took it. Returns false if it had expired or was released.
    ///
    /// ```
    /// # use {redisson_lock::*, std::time::Duration};
    /// # async fn example(licences: PermitExpirableSemaphore, id: &str) -> Result<()> {
    /// let was_live = licences.release(id).await?;
    /// # Ok(()) }
    /// ```
    pub async fn release(&self, id: &str) -> Result<bool> {
        self.release_all(&[id]).await
    }

    /// Makes the permit `id` end after `lease`, or with `None` never. Returns whether it was live.
    ///
    /// ```
    /// # use {redisson_lock::*, std::time::Duration};
    /// # async fn example(licences: PermitExpirableSemaphore, id: &str) -> Result<()> {
    /// licences.update_lease(id, Some(Duration::from_secs(60))).await?;
    /// # Ok(()) }
    /// ```
    pub async fn update_lease(&self, id: &str, lease: Option<Duration>) -> Result<bool> {
        lease.map_or(Ok(()), |lease| check_lease(self.name(), "lease", lease))?;
        Ok(self.handle.resource.call(self.protocol.set_lease(&raw(id), lease)).await?
            != Reply::Absent)
    }

    /// The time that the permit `id` has left: `Duration::MAX` if it never ends, `None` unless it is live.
    ///
    /// ```
    /// # use {redisson_lock::*, std::time::Duration};
    /// # async fn example(licences: PermitExpirableSemaphore, id: &str) -> Result<()> {
    /// let live = licences.remaining_lease(id).await?.is_some();
    /// # Ok(()) }
    /// ```
    pub async fn remaining_lease(&self, id: &str) -> Result<Option<Duration>> {
        self.handle.resource.call(self.protocol.remaining(&raw(id))).await.map(time_left)
    }

    /// Sets the number of permits, unless it has been set. Returns whether it did.
    ///
    /// ```
    /// # use {redisson_lock::*, std::time::Duration};
    /// # async fn example(licences: PermitExpirableSemaphore, id: &str) -> Result<()> {
    /// let first = licences.try_set_permits(10).await?;
    /// # Ok(()) }
    /// ```
    pub async fn try_set_permits(&self, permits: u32) -> Result<bool> {
        let permits = count(&self.handle.resource, permits)?;
        Ok(self
            .handle
            .resource
            .call_once(|receipt| self.protocol.counter.try_set(receipt, permits, None))
            .await?
            == 1)
    }

    /// Sets the total of available and acquired permits.
    ///
    /// ```
    /// # use {redisson_lock::*, std::time::Duration};
    /// # async fn example(licences: PermitExpirableSemaphore, id: &str) -> Result<()> {
    /// licences.set_permits(20).await?;
    /// # Ok(()) }
    /// ```
    pub async fn set_permits(&self, permits: u32) -> Result<()> {
        let permits = count(&self.handle.resource, permits)?;
        self.handle
            .resource
            .call_once(|receipt| self.protocol.set(receipt, permits))
            .await
            .map(drop)
    }

    /// Adds permits, or with a negative number removes some, even to below zero.
    ///
    /// ```
    /// # use {redisson_lock::*, std::time::Duration};
    /// # async fn example(licences: PermitExpirableSemaphore, id: &str) -> Result<()> {
    /// licences.add_permits(5).await?;
    /// # Ok(()) }
    /// ```
    pub async fn add_permits(&self, permits: i32) -> Result<()> {
        self.handle
            .resource
            .call_once(|receipt| self.protocol.counter.add(receipt, permits.into()))
            .await
            .map(drop)
    }

    /// The permits that can be taken now.
    ///
    /// ```
    /// # use {redisson_lock::*, std::time::Duration};
    /// # async fn example(licences: PermitExpirableSemaphore, id: &str) -> Result<()> {
    /// println!("{} free", licences.available_permits().await?);
    /// # Ok(()) }
    /// ```
    pub async fn available_permits(&self) -> Result<i64> {
        self.number(0).await
    }

    /// The permits that are taken and live.
    ///
    /// ```
    /// # use {redisson_lock::*, std::time::Duration};
    /// # async fn example(licences: PermitExpirableSemaphore, id: &str) -> Result<()> {
    /// println!("{} in use", licences.acquired_permits().await?);
    /// # Ok(()) }
    /// ```
    pub async fn acquired_permits(&self) -> Result<i64> {
        self.number(1).await
    }

    /// The total of available and acquired permits.
    ///
    /// ```
    /// # use {redisson_lock::*, std::time::Duration};
    /// # async fn example(licences: PermitExpirableSemaphore, id: &str) -> Result<()> {
    /// println!("{} in all", licences.permits().await?);
    /// # Ok(()) }
    /// ```
    pub async fn permits(&self) -> Result<i64> {
        self.number(2).await
    }

    async fn number(&self, index: usize) -> Result<i64> {
        let reply = self.handle.resource.call(self.protocol.numbers()).await?;
        let number = if let Reply::List(list) = &reply {
            list.get(index).and_then(|text| text.parse().ok())
        } else {
            None
        };
        number.ok_or_else(|| self.handle.resource.rejected(reply))
    }

    /// Gives back 1 to 1,000 permits, or none unless all are live. Returns whether it did.
    ///
    /// An id that is repeated counts once.
    ///
    /// ```
    /// # use {redisson_lock::*, std::time::Duration};
    /// # async fn example(licences: PermitExpirableSemaphore) -> Result<()> {
    /// let all = licences.release_all(&licences.acquire(3).await?.into_ids()).await?;
    /// # Ok(()) }
    /// ```
    pub async fn release_all(&self, ids: &[impl AsRef<str> + Sync]) -> Result<bool> {
        if !(1..=MOST_AT_ONCE as usize).contains(&ids.len()) {
            let cause = format!("{} permit ids were given; one call takes 1 to 1,000", ids.len());
            return Err(self.handle.resource.invalid(cause));
        }
        let ids: BTreeSet<_> = ids.iter().map(|id| raw(id.as_ref())).collect();
        let ids = ids.into_iter().flatten().collect();
        Ok(self
            .handle
            .resource
            .call_once(|receipt| self.protocol.release_id(receipt, &ids))
            .await?
            == 1)
    }

    /// Whether its number of permits has been set, and has not expired or been deleted.
    ///
    /// ```
    /// # use {redisson_lock::*, std::time::Duration};
    /// # async fn example(licences: PermitExpirableSemaphore) -> Result<()> {
    /// let is_set = licences.exists().await?;
    /// # Ok(()) }
    /// ```
    pub async fn exists(&self) -> Result<bool> {
        Ok(self.remaining_ttl().await?.is_some())
    }

    /// Has Redis delete the semaphore after `ttl`, or with `None` never. Returns whether it exists.
    ///
    /// The permits that are held then are lost.
    ///
    /// ```
    /// # use {redisson_lock::*, std::time::Duration};
    /// # async fn example(licences: PermitExpirableSemaphore) -> Result<()> {
    /// licences.expire(Some(Duration::from_secs(3600))).await?;
    /// # Ok(()) }
    /// ```
    pub async fn expire(&self, ttl: Option<Duration>) -> Result<bool> {
        ttl.map_or(Ok(()), |ttl| check_lease(self.name(), "TTL", ttl))?;
        Ok(self.handle.resource.call_once(|receipt| self.protocol.expire(receipt, ttl)).await? == 1)
    }

    /// The time until Redis deletes it: `Duration::MAX` if it has no TTL, `None` if it is absent.
    ///
    /// ```
    /// # use {redisson_lock::*, std::time::Duration};
    /// # async fn example(licences: PermitExpirableSemaphore) -> Result<()> {
    /// let left = licences.remaining_ttl().await?;
    /// # Ok(()) }
    /// ```
    pub async fn remaining_ttl(&self) -> Result<Option<Duration>> {
        self.handle.resource.call(self.protocol.counter.ttl()).await.map(time_left)
    }

    /// Removes the semaphore and its permits. Returns whether it was there.
    ///
    /// ```
    /// # use {redisson_lock::*, std::time::Duration};
    /// # async fn example(licences: PermitExpirableSemaphore, id: &str) -> Result<()> {
    /// licences.delete().await?;
    /// # Ok(()) }
    /// ```
    pub async fn delete(&self) -> Result<bool> {
        Ok(self.handle.resource.call_once(|receipt| self.protocol.delete(receipt)).await? == 1)
    }
}

impl ExpirablePermit {
    fn new(entries: Entries) -> Self {
        let guard = Guard::new(entries);
        let ids = guard.0.members[0].field.as_chunks().0.iter();
        Self { ids: ids.map(|&id| Uuid::from_bytes(id).simple().to_string()).collect(), guard }
    }

    /// The id of the permit, or of the first of several.
    ///
    /// ```
    /// # use {redisson_lock::*, std::time::Duration};
    /// # async fn example(licences: PermitExpirableSemaphore, id: &str) -> Result<()> {
    /// assert_eq!(licences.acquire(1).await?.id().len(), 32);
    /// # Ok(()) }
    /// ```
    pub fn id(&self) -> &str {
        &self.ids[0]
    }

    /// The ids of all its permits.
    ///
    /// ```
    /// # use {redisson_lock::*, std::time::Duration};
    /// # async fn example(licences: PermitExpirableSemaphore, id: &str) -> Result<()> {
    /// assert_eq!(licences.acquire(3).await?.ids().len(), 3);
    /// # Ok(()) }
    /// ```
    pub fn ids(&self) -> &[String] {
        &self.ids
    }

    /// Gives them back, as [`Guard::unlock`] does a lock.
    ///
    /// ```
    /// # use {redisson_lock::*, std::time::Duration};
    /// # async fn example(licences: PermitExpirableSemaphore, id: &str) -> Result<()> {
    /// licences.acquire(1).await?.release().await?;
    /// # Ok(()) }
    /// ```
    pub async fn release(self) -> Result<()> {
        self.guard.unlock().await
    }

    /// Stops renewing, and leaves them taken for whoever gets the ids, until their lease ends.
    ///
    /// ```
    /// # use {redisson_lock::*, std::time::Duration};
    /// # async fn example(licences: PermitExpirableSemaphore, id: &str) -> Result<()> {
    /// let for_java = licences.with_lease(Duration::from_secs(60)).acquire(1).await?.into_ids();
    /// # Ok(()) }
    /// ```
    pub fn into_ids(self) -> Vec<String> {
        self.guard.entries.forget();
        self.ids
    }
}

impl Deref for ExpirablePermit {
    type Target = Hold;

    fn deref(&self) -> &Hold {
        &self.guard
    }
}

impl fmt::Debug for PermitExpirableSemaphore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PermitExpirableSemaphore")
            .field("name", &self.name())
            .finish_non_exhaustive()
    }
}
