use std::{
    fmt,
    ops::Deref,
    sync::{Arc, OnceLock},
    time::Duration,
};

use crate::{
    Error, Result,
    lock::{Entries, Quorum, ScopeHolds},
    protocol::{Access, owner_in},
};

/// One entry into a lock. Dropping it releases that entry, and the last to go frees the lock.
///
/// A drop does not wait for Redis; [`unlock`](Self::unlock) does, and says whether the hold lasted.
///
/// ```
/// # use {redisson_lock::*, std::time::Duration};
/// # async fn example(lock: Lock) -> Result<()> {
/// let guard = lock.lock().await?;
/// tokio::spawn(async move {
///     // The guard can move to another task.
///     guard.unlock().await
/// });
/// # Ok(()) }
/// ```
#[must_use = "the lock is released as soon as the guard is dropped"]
pub struct Guard {
    hold: Hold,
    pub(super) entries: Entries,
    /// One for all its scopes, so that the `run`s in concurrent scopes take turns.
    scope: OnceLock<Arc<ScopeHolds>>,
}

impl Guard {
    pub(crate) fn new(entries: Entries) -> Self {
        Self { hold: Hold(entries.quorum()), entries, scope: OnceLock::new() }
    }

    /// Does `work` so that a [`run`](crate::Lock::run) on this lock inside it re-enters: the body of
    /// Java's `lock(); try { … } finally { unlock(); }`.
    ///
    /// Unlike `run`, it lets the work reach its end and gives its value even if the hold is lost;
    /// [`unlock`](Self::unlock) then reports the loss. A `run` inside still fails or stops on a loss.
    /// A [`lock`](crate::Lock::lock) inside is [`Error::Deadlock`], and tasks that the work spawns do
    /// not re-enter.
    ///
    /// ```
    /// # use {redisson_lock::*, std::time::Duration};
    /// # async fn example(lock: Lock) -> Result<()> {
    /// let guard = lock.lock().await?;
    /// let reserved = guard.scope(async { lock.run(|_hold| async { 3 }).await }).await;
    /// guard.unlock().await?;
    /// # Ok(()) }
    /// ```
    pub fn scope<F: Future>(&self, work: F) -> impl Future<Output = F::Output> {
        let holds = self.scope.get_or_init(|| ScopeHolds::of(&self.entries));
        holds.clone().enter(work)
    }

    /// Releases it, and waits for Redis up to the response timeout.
    ///
    /// [`Error::Lost`] means that the hold had ended before. After any other error, and if this future
    /// is dropped, the release is still retried.
    ///
    /// ```
    /// # use {redisson_lock::*, std::time::Duration};
    /// # async fn example(guard: Guard) -> Result<()> {
    /// if let Err(Error::Lost { .. }) = guard.unlock().await {
    ///     println!("the work was not protected to its end");
    /// }
    /// # Ok(()) }
    /// ```
    pub async fn unlock(self) -> Result<()> {
        self.entries.release(None).await
    }

    /// Stops renewing, and lets the lock run out after `time` instead of releasing it.
    ///
    /// If the owner has other guards, they keep it, and the last of them leaves what remains of `time`.
    /// A write hold does not run out before its owner's read hold. The request is made by this call,
    /// whether or not it is awaited. Until the hold runs out, [`adopt`](crate::Lock::adopt) can take charge
    /// of it again. After [`Error::Invalid`] it cannot, and the lock runs out with the lease that it has.
    ///
    /// ```
    /// # use {redisson_lock::*, std::time::Duration};
    /// # async fn example(guard: Guard) -> Result<()> {
    /// // Nobody runs this job again within a minute.
    /// guard.expire_in(Duration::from_secs(60)).await?;
    /// # Ok(()) }
    /// ```
    pub fn expire_in(self, time: Duration) -> impl Future<Output = Result<()>> + Send + use<> {
        self.entries.release(Some(time))
    }
}

impl Deref for Guard {
    type Target = Hold;

    fn deref(&self) -> &Hold {
        &self.hold
    }
}

impl fmt::Debug for Guard {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Guard").field(&self.hold).finish()
    }
}

/// A view of a hold, which can neither acquire nor release. A clone does not keep the lock.
///
/// ```
/// # use {redisson_lock::*, std::time::Duration};
/// # async fn example(guard: Guard) -> Result<()> {
/// let hold: Hold = (*guard).clone();
/// drop(guard);
/// assert!(!hold.is_valid());
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct Hold(pub(crate) Quorum);

impl Hold {
    /// Whether the hold can still be trusted. It does no I/O, turns false before the lease can expire
    /// in Redis, and stays false.
    ///
    /// ```
    /// # use {redisson_lock::*, std::time::Duration};
    /// # async fn example(guard: Guard) -> Result<()> {
    /// while guard.is_valid() {
    ///     // one short step of the work
    /// }
    /// # Ok(()) }
    /// ```
    pub fn is_valid(&self) -> bool {
        self.0.check().is_ok()
    }

    /// For how long it stays [valid](Self::is_valid) if no further renewal succeeds; zero once it is
    /// not. It does no I/O.
    pub fn valid_for(&self) -> Duration {
        self.0.valid_for()
    }

    /// Finishes with an [`Error::Lost`] when the hold ends, for whatever reason.
    ///
    /// While it is awaited, a forced unlock is noticed at once, or within a second for the kinds that
    /// announce none. Otherwise the next renewal notices it.
    ///
    /// ```
    /// # use {redisson_lock::*, std::time::Duration};
    /// # async fn example(guard: Guard) -> Result<()> {
    /// # let work = async {};
    /// tokio::select! {
    ///     () = work => guard.unlock().await?,
    ///     lost = guard.lost() => return Err(lost),
    /// }
    /// # Ok(()) }
    /// ```
    pub async fn lost(&self) -> Error {
        self.0.lost().await
    }

    /// Asks Redis whether the hold stands: `isHeldByCurrentThread`.
    ///
    /// ```
    /// # use {redisson_lock::*, std::time::Duration};
    /// # async fn example(guard: Guard) -> Result<()> {
    /// assert!(guard.is_held().await?);
    /// # Ok(()) }
    /// ```
    pub async fn is_held(&self) -> Result<bool> {
        Ok(self.hold_count().await? > 0)
    }

    /// Asks Redis how often the owner has entered, or 0 if the hold has ended: `getHoldCount`.
    ///
    /// ```
    /// # use {redisson_lock::*, std::time::Duration};
    /// # async fn example(guard: Guard) -> Result<()> {
    /// assert_eq!(guard.hold_count().await?, 1);
    /// # Ok(()) }
    /// ```
    pub async fn hold_count(&self) -> Result<u32> {
        self.0.count().await
    }

    /// Makes the hold last at least `time` from now, past a fixed lease or a maximum hold too.
    ///
    /// ```
    /// # use {redisson_lock::*, std::time::Duration};
    /// # async fn example(guard: Guard) -> Result<()> {
    /// guard.extend(Duration::from_secs(120)).await?;
    /// # Ok(()) }
    /// ```
    pub async fn extend(&self, time: Duration) -> Result<()> {
        self.0.extend(time).await
    }

    /// A fenced lock's token, higher than that of any earlier hold in either language. Re-entry keeps
    /// it. `None` for other kinds and for multi-locks.
    ///
    /// ```
    /// # use {redisson_lock::*, std::time::Duration};
    /// # async fn example(client: Client) -> Result<()> {
    /// let guard = client.get_fenced_lock("ledger").lock().await?;
    /// let token = guard.token().expect("a fenced lock has tokens");
    /// # Ok(()) }
    /// ```
    pub fn token(&self) -> Option<u64> {
        let [only] = &self.0.members[..] else { return None };
        (only.token > 0).then_some(only.token)
    }

    /// The owner as Redis has it, `<client uuid>:<number>`; for a multi-lock, that of one member.
    /// Empty for permits.
    ///
    /// Local callers that follow each other can share an owner. Once it has been asked for, no
    /// later hold has it, so it is safe to hand on for adoption. That costs the next caller a round
    /// trip; `Debug` shows the owner without that.
    ///
    /// ```
    /// # use {redisson_lock::*, std::time::Duration};
    /// # async fn example(guard: Guard) -> Result<()> {
    /// println!("holding as {}", guard.owner());
    /// # Ok(()) }
    /// ```
    pub fn owner(&self) -> &str {
        self.0.members[0].keep_field();
        self.peek_owner()
    }

    fn peek_owner(&self) -> &str {
        match &self.0.members[0] {
            permits if matches!(permits.resource.traits.access, Access::Permits(_)) => "",
            lock => owner_in(str::from_utf8(&lock.field).unwrap_or_default()),
        }
    }
}

impl fmt::Debug for Hold {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = &self.0.members[0].resource.name;
        f.debug_struct("Hold")
            .field("name", name)
            .field("owner", &self.peek_owner())
            .field("valid", &self.is_valid())
            .finish()
    }
}
