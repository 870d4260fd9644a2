use std::{fmt, panic::Location, time::Duration};

use futures_util::{FutureExt, future::join_all};

use super::{Guard, Hold, Holder, Owner};
use crate::{
    Error, Result,
    lock::{self, Member, Members},
    protocol::{Reply, owner_in},
};

/// A handle to a named lock of any kind. It holds nothing, and is cheap to clone.
///
/// Each call of [`lock`](Self::lock) is a new owner, so calls exclude each other even on one handle.
/// To re-enter, call [`run`](Self::run) inside a `run` or a [`Guard::scope`], or use
/// [`with_owner`](Self::with_owner).
///
/// Any of its futures may be dropped at any time: a grant that was on its way is released. Those that
/// give a guard do not borrow the handle, so they can be spawned.
///
/// ```
/// # use {redisson_lock::*, std::time::Duration};
/// # async fn example(client: Client) -> Result<()> {
/// let lock = client.get_lock("product:42");
/// let guard = lock.lock().await?;
/// // Java and Rust are both kept out here.
/// guard.unlock().await?;
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct Lock {
    pub(crate) members: Members,
}

impl Lock {
    /// The name, before the name mapper; for a multi-lock, those of its members.
    ///
    /// ```
    /// # use {redisson_lock::*, std::time::Duration};
    /// # async fn example(client: Client) -> Result<()> {
    /// assert_eq!(client.get_lock("job").name(), "job");
    /// # Ok(()) }
    /// ```
    pub fn name(&self) -> &str {
        &self.members.name
    }

    fn with(mut self, change: impl Fn(&mut Member)) -> Self {
        self.members.list.iter_mut().for_each(change);
        self
    }

    /// Makes its holds end after `lease`, without renewal: Redisson's `leaseTime`.
    ///
    /// It must be between 1 ms and 100 years. On re-entry, the outermost hold's lease rules.
    ///
    /// ```
    /// # use {redisson_lock::*, std::time::Duration};
    /// # async fn example(lock: Lock) -> Result<()> {
    /// let guard = lock.with_lease(Duration::from_secs(10)).lock().await?;
    /// # Ok(()) }
    /// ```
    #[must_use]
    pub fn with_lease(self, lease: Duration) -> Self {
        self.with(|member| member.handle.options.fixed = Some(lease))
    }

    /// Makes its holds end after `most`, though they are renewed until then, so that neither a
    /// crash nor a hung job keeps the lock for long.
    ///
    /// ```
    /// # use {redisson_lock::*, std::time::Duration};
    /// # async fn example(lock: Lock) -> Result<()> {
    /// lock.with_max_hold(Duration::from_secs(600)).run(|_hold| async { /* report */ }).await?;
    /// # Ok(()) }
    /// ```
    #[must_use]
    pub fn with_max_hold(self, most: Duration) -> Self {
        self.with(|member| member.handle.options.max_hold = Some(most))
    }

    /// Keeps the lock taken until `least` after the grant, however soon the guard is unlocked or
    /// dropped, or the process dies. Until then it is busy for this caller too.
    ///
    /// A job that every instance starts on the same tick is then done once. Choose a time above the
    /// difference between their clocks, and below the time between two ticks.
    ///
    /// ```
    /// # use {redisson_lock::*, std::time::Duration};
    /// # async fn example(lock: Lock) -> Result<()> {
    /// let lock = lock.with_min_hold(Duration::from_secs(30));
    /// lock.try_run(Duration::ZERO, |_hold| async { /* report */ }).await?;
    /// # Ok(()) }
    /// ```
    #[must_use]
    pub fn with_min_hold(self, least: Duration) -> Self {
        self.with(|member| member.handle.options.min_hold = Some(least))
    }

    /// Makes its calls lock as `owner`, and so re-enter: Redisson's explicit thread id.
    ///
    /// ```
    /// # use {redisson_lock::*, std::time::Duration};
    /// # async fn example(lock: Lock) -> Result<()> {
    /// let mine = lock.with_owner(&Owner::new());
    /// let (outer, inner) = (mine.lock().await?, mine.lock().await?);
    /// # Ok(()) }
    /// ```
    #[must_use]
    pub fn with_owner(self, owner: &Owner) -> Self {
        self.with(|member| member.owner = Some(owner.0.clone()))
    }

    /// Waits for the lock for as long as it takes.
    ///
    /// It rides out a server that does not answer for the
    /// [outage timeout](crate::Config::with_outage_timeout), and then fails.
    ///
    /// ```
    /// # use {redisson_lock::*, std::time::Duration};
    /// # async fn example(lock: Lock) -> Result<()> {
    /// let guard = lock.lock().await?;
    /// guard.unlock().await?;
    /// # Ok(()) }
    /// ```
    #[track_caller]
    pub fn lock(&self) -> impl Future<Output = Result<Guard>> + Send + use<> {
        self.try_lock_for(Duration::MAX)
    }

    /// Takes the lock if it is free; otherwise [`Error::Busy`].
    ///
    /// Just after this client has released it, the call may first leave other clients a gap in which
    /// to take it: two round trips and a millisecond.
    ///
    /// ```
    /// # use {redisson_lock::*, std::time::Duration};
    /// # async fn example(lock: Lock) -> Result<()> {
    /// match lock.try_lock().await {
    ///     Err(Error::Busy { .. }) => println!("somebody else is on it"),
    ///     guard => guard?.unlock().await?,
    /// }
    /// # Ok(()) }
    /// ```
    #[track_caller]
    pub fn try_lock(&self) -> impl Future<Output = Result<Guard>> + Send + use<> {
        self.try_lock_for(Duration::ZERO)
    }

    /// Waits up to `wait` for the lock; then [`Error::Busy`].
    ///
    /// The wait bounds the whole call, but Redis is always asked once, if need be at the end of the
    /// wait, and gets 250 ms for that answer.
    /// A wait of zero is [`try_lock`](Self::try_lock).
    ///
    /// ```
    /// # use {redisson_lock::*, std::time::Duration};
    /// # async fn example(lock: Lock) -> Result<()> {
    /// let guard = lock.try_lock_for(Duration::from_secs(5)).await?;
    /// # Ok(()) }
    /// ```
    #[track_caller]
    pub fn try_lock_for(
        &self,
        wait: Duration,
    ) -> impl Future<Output = Result<Guard>> + Send + use<> {
        self.clone().into_guard(wait)
    }

    #[track_caller]
    pub(crate) fn into_guard(self, wait: Duration) -> impl Future<Output = Result<Guard>> + Send {
        let location = Location::caller();
        async move { self.members.lock(wait, location).await.map(Guard::new) }
    }

    /// Takes charge of the hold that `owner` took and has left, in Rust or in Java, on any machine. It
    /// does the work of Java's `unlockAsync(threadId)`. [`Error::Lost`] if `owner` has left no such hold.
    ///
    /// `owner` is what [`Hold::owner`] gave, or in Java `redisson.getId() + ":" + threadId`. Rust leaves
    /// a hold by [`expire_in`](Guard::expire_in); one that still has a guard cannot be adopted. Java
    /// leaves it by locking with a `leaseTime` and not unlocking. Redis does not show whether a Java
    /// thread is still at work, and that thread is not told, so it must have finished. While an owner has
    /// both sides of a read-write lock, neither can be adopted.
    ///
    /// The hold moves to a new owner, so of several adoptions only one succeeds. To hand it on again,
    /// use the new guard's `owner()`. If the call fails or is dropped, `owner` gets the hold back,
    /// though its lease may have been renewed.
    ///
    /// Use the kind of lock that took the hold. The guard is like any other: it renews the hold, has a
    /// fenced lock's token, and can be re-entered. It stands for the whole hold, so the count becomes 1
    /// however often `owner` had entered. A multi-lock is [`Error::Invalid`]; adopt its members one by one.
    ///
    /// ```
    /// # use {redisson_lock::*, std::time::Duration};
    /// # async fn example(lock: Lock) -> Result<()> {
    /// let guard = lock.lock().await?;
    /// let owner = guard.owner().to_owned();
    /// guard.expire_in(Duration::from_secs(900)).await?;
    ///
    /// // In a later request, on any machine:
    /// lock.adopt(&owner).await?.unlock().await?;
    /// # Ok(()) }
    /// ```
    #[track_caller]
    pub fn adopt(&self, owner: &str) -> impl Future<Output = Result<Guard>> + Send + use<> {
        let (members, owner, location) =
            (self.members.clone(), owner.to_owned(), Location::caller());
        async move { members.adopt(owner, location).await.map(Guard::new) }
    }

    /// Waits for the lock, does `work` under it, and releases it.
    ///
    /// If the hold is lost, the work is dropped at its next await and the result is
    /// [`Error::Lost`]. A `run` on the same name inside the work re-enters;
    /// tasks that the work spawns do not. For work that must reach its end, use [`Guard::scope`].
    ///
    /// ```
    /// # use {redisson_lock::*, std::time::Duration};
    /// # async fn example(lock: Lock) -> Result<()> {
    /// let inner = |hold: Hold| async move { hold.hold_count().await };
    /// let count = lock.run(|_hold| lock.run(inner)).await???;
    /// assert_eq!(count, 2);
    /// # Ok(()) }
    /// ```
    #[track_caller]
    pub fn run<F: Future>(
        &self,
        work: impl FnOnce(Hold) -> F,
    ) -> impl Future<Output = Result<F::Output>> {
        self.try_run(Duration::MAX, work)
    }

    /// As [`run`](Self::run), but waits only as [`try_lock_for`](Self::try_lock_for) does.
    ///
    /// ```
    /// # use {redisson_lock::*, std::time::Duration};
    /// # async fn example(lock: Lock) -> Result<()> {
    /// let sum = lock.try_run(Duration::from_secs(5), |_hold| async { 1 + 1 }).await?;
    /// # Ok(()) }
    /// ```
    #[track_caller]
    pub fn try_run<F: Future>(
        &self,
        wait: Duration,
        work: impl FnOnce(Hold) -> F,
    ) -> impl Future<Output = Result<F::Output>> {
        lock::run(&self.members, wait, Location::caller(), |quorum| work(Hold(quorum)))
    }

    /// As [`try_run`](Self::try_run), for work that can fail: the lock's errors are converted to the
    /// work's, so there is one `Result`. A wait of `Duration::MAX` has no limit.
    ///
    /// If the work fails and the hold was lost as well, the error is the loss.
    ///
    /// ```
    /// # use {redisson_lock::*, std::time::Duration};
    /// async fn read_stock(lock: &Lock) -> Result<u32, Box<dyn std::error::Error>> {
    ///     lock.run_fallible(Duration::from_secs(5), |_hold| async { Ok("3".parse()?) }).await
    /// }
    /// ```
    #[track_caller]
    pub fn run_fallible<T, E: From<Error>, F: Future<Output = Result<T, E>>>(
        &self,
        wait: Duration,
        work: impl FnOnce(Hold) -> F,
    ) -> impl Future<Output = Result<T, E>> {
        self.try_run(wait, work).map(|result| result?)
    }

    /// Whether anybody holds it; for a multi-lock, enough of its members to keep a caller out.
    ///
    /// ```
    /// # use {redisson_lock::*, std::time::Duration};
    /// # async fn example(lock: Lock) -> Result<()> {
    /// let guard = lock.lock().await?;
    /// assert!(lock.is_locked().await?);
    /// # Ok(()) }
    /// ```
    pub async fn is_locked(&self) -> Result<bool> {
        let spare = self.members.list.len().saturating_sub(self.members.needed);
        Ok(self
            .members
            .holders(|kind| kind.holders())
            .await?
            .iter()
            .filter(|holders| !holders.is_empty())
            .count()
            > spare)
    }

    /// The time until it expires, or `None` if it is free.
    ///
    /// ```
    /// # use {redisson_lock::*, std::time::Duration};
    /// # async fn example(lock: Lock) -> Result<()> {
    /// let left = lock.remaining_lease().await?.unwrap_or_default();
    /// # Ok(()) }
    /// ```
    pub async fn remaining_lease(&self) -> Result<Option<Duration>> {
        Ok(self.holder().await?.map(|holder| holder.remaining))
    }

    /// Its holder, in one read. Of several readers or members, it gives one.
    ///
    /// ```
    /// # use {redisson_lock::*, std::time::Duration};
    /// # async fn example(lock: Lock) -> Result<()> {
    /// let guard = lock.lock().await?;
    /// assert_eq!(lock.holder().await?.unwrap().owner, guard.owner());
    /// # Ok(()) }
    /// ```
    pub async fn holder(&self) -> Result<Option<Holder>> {
        Ok(self
            .members
            .holders(|kind| kind.holders())
            .await?
            .into_iter()
            .flatten()
            .next()
            .map(Holder::new))
    }

    /// Frees it whoever holds it, and returns whether anybody did. Other data under its name is
    /// [`Error::ForeignKey`], and stays.
    ///
    /// A request without an answer is never repeated, since that could hit the next holder: it is
    /// [`Error::OutcomeUnknown`].
    ///
    /// ```
    /// # use {redisson_lock::*, std::time::Duration};
    /// # async fn example(lock: Lock) -> Result<()> {
    /// if lock.force_unlock().await? {
    ///     println!("somebody had it");
    /// }
    /// # Ok(()) }
    /// ```
    pub async fn force_unlock(&self) -> Result<bool> {
        Ok(!self.evict().await?.is_empty())
    }

    /// As [`force_unlock`](Self::force_unlock), but returns whose holds it ended.
    ///
    /// ```
    /// # use {redisson_lock::*, std::time::Duration};
    /// # async fn example(lock: Lock) -> Result<()> {
    /// for holder in lock.evict().await? {
    ///     println!("took it from {}", holder.owner);
    /// }
    /// # Ok(()) }
    /// ```
    pub async fn evict(&self) -> Result<Vec<Holder>> {
        let ended = self.members.holders(|kind| kind.force_unlock()).await?;
        Ok(ended.into_iter().flatten().map(Holder::new).collect())
    }

    /// Ends the hold of `owner`, as [`Holder::owner`] has it, and wakes the waiters. Returns whether it
    /// had one. Anybody else's hold stays, so it is safe although the holder may have changed.
    ///
    /// A Java thread is the same owner each time that it locks. So, as with
    /// [`force_unlock`](Self::force_unlock), a request without an answer is never repeated.
    ///
    /// ```
    /// # use {redisson_lock::*, std::time::Duration};
    /// # async fn example(lock: Lock) -> Result<()> {
    /// if let Some(stuck) = lock.holder().await? {
    ///     lock.force_unlock_owner(&stuck.owner).await?;
    /// }
    /// # Ok(()) }
    /// ```
    pub async fn force_unlock_owner(&self, owner: &str) -> Result<bool> {
        // A release takes its owner on trust, and would remove a field of any hash.
        let holders = self.members.holders(|kind| kind.holders()).await?;
        let Some(holder) = holders.iter().flatten().find(|holder| holder.owner() == owner) else {
            return Ok(false);
        };
        let releases = self.members.list.iter().map(|Member { handle, kind, .. }| {
            handle.resource.call(kind.force_release(owner_in(&holder.field).to_owned().into()))
        });
        let replies: Result<Vec<_>> = join_all(releases).await.into_iter().collect();
        Ok(replies?.iter().any(|reply| matches!(reply, Reply::Done(_))))
    }

    /// A fenced lock's latest token, whoever got it, or 0: Redisson's `getToken`.
    ///
    /// ```
    /// # use {redisson_lock::*, std::time::Duration};
    /// # async fn example(client: Client) -> Result<()> {
    /// let lock = client.get_fenced_lock("ledger");
    /// let guard = lock.lock().await?;
    /// assert_eq!(guard.token(), Some(lock.current_token().await?));
    /// # Ok(()) }
    /// ```
    pub async fn current_token(&self) -> Result<u64> {
        let Member { handle, kind, .. } = self.members.first()?;
        let resource = &handle.resource;
        let token = kind.token().filter(|_| self.members.list.len() == 1);
        let reply = resource
            .call(token.ok_or_else(|| resource.invalid("only a fenced lock has tokens"))?)
            .await?;
        Ok(resource.number(reply)?.max(0) as u64)
    }
}

impl fmt::Debug for Lock {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Lock").field("name", &self.name()).finish_non_exhaustive()
    }
}

/// The two sides of a read-write lock.
///
/// An owner that writes may also read, and keep reading after it stops writing. An owner that only
/// reads cannot start to write: that is [`Error::Deadlock`]. While a writer of
/// this client waits, its new readers wait behind it.
///
/// ```
/// # use {redisson_lock::*, std::time::Duration};
/// # async fn example(client: Client) -> Result<()> {
/// let (prices, me) = (client.get_read_write_lock("prices"), Owner::new());
/// let writing = prices.write_lock().with_owner(&me).lock().await?;
/// let reading = prices.read_lock().with_owner(&me).lock().await?;
/// writing.unlock().await?; // Other readers may join now.
/// # Ok(()) }
/// ```
#[derive(Clone, Debug)]
pub struct ReadWriteLock {
    pub(super) read: Lock,
    pub(super) write: Lock,
}

impl ReadWriteLock {
    /// The side that many can hold at once.
    ///
    /// ```
    /// # use {redisson_lock::*, std::time::Duration};
    /// # async fn example(prices: ReadWriteLock) -> Result<()> {
    /// let lock = prices.read_lock();
    /// let (one, another) = (lock.lock().await?, lock.lock().await?);
    /// # Ok(()) }
    /// ```
    pub fn read_lock(&self) -> Lock {
        self.read.clone()
    }

    /// The side that excludes everybody else.
    ///
    /// ```
    /// # use {redisson_lock::*, std::time::Duration};
    /// # async fn example(prices: ReadWriteLock) -> Result<()> {
    /// prices.write_lock().run(|_hold| async { /* update */ }).await?;
    /// # Ok(()) }
    /// ```
    pub fn write_lock(&self) -> Lock {
        self.write.clone()
    }
}
