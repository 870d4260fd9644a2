use std::{fmt, panic::Location, time::Duration};

use futures_util::future::join_all;

use super::{Guard, Hold, Owner};
use crate::{
    Result,
    hold::{self, Member, Members},
};

/// A handle to a named lock of any kind. It holds nothing, and is cheap to clone.
///
/// Each call of [`lock`](Self::lock) is a new owner, so calls exclude each other even on one handle.
/// To re-enter, nest [`run`](Self::run) or use [`with_owner`](Self::with_owner).
///
/// Any of its futures may be dropped at any time: a grant that was on its way is released.
#[derive(Clone)]
pub struct Lock {
    pub(crate) members: Members,
}

/// Who holds a lock, as [`Lock::holder`] read it.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Holder {
    /// `<client uuid>:<thread id>`, in either language.
    pub owner: String,
    /// How often the owner has entered.
    pub count: u32,
    /// The time until the lock expires; `Duration::MAX` if somebody has removed its TTL.
    pub remaining: Duration,
}

impl Lock {
    /// The name, before the name mapper; for a multi-lock, those of its members.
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
    #[must_use]
    pub fn with_lease(self, lease: Duration) -> Self {
        self.with(|member| member.terms.fixed = Some(lease))
    }

    /// Makes its holds end after `most`, though they are renewed until then, so that neither a
    /// crash nor a hung job keeps the lock for long.
    #[must_use]
    pub fn with_max_hold(self, most: Duration) -> Self {
        self.with(|member| member.terms.max_hold = Some(most))
    }

    /// Makes its calls lock as `owner`, and so re-enter: Redisson's explicit thread id.
    #[must_use]
    pub fn with_owner(self, owner: &Owner) -> Self {
        self.with(|member| member.owner = Some(owner.0.clone()))
    }

    /// Waits for the lock for as long as it takes.
    ///
    /// It rides out a server that does not answer for the
    /// [outage timeout](crate::Config::with_outage_timeout), and then fails.
    #[track_caller]
    pub fn lock(&self) -> impl Future<Output = Result<Guard>> + Send {
        self.try_lock_for(Duration::MAX)
    }

    /// Takes the lock if it is free; otherwise [`Error::Busy`](crate::Error::Busy).
    #[track_caller]
    pub fn try_lock(&self) -> impl Future<Output = Result<Guard>> + Send {
        self.try_lock_for(Duration::ZERO)
    }

    /// Waits up to `wait` for the lock; then [`Error::Busy`](crate::Error::Busy).
    ///
    /// The wait bounds the whole call, except that its first request always gets 250 ms for an answer.
    /// A wait of zero is [`try_lock`](Self::try_lock).
    #[track_caller]
    pub fn try_lock_for(&self, wait: Duration) -> impl Future<Output = Result<Guard>> + Send {
        let location = Location::caller();
        async move { self.members.lock(wait, location).await.map(Guard::new) }
    }

    /// Waits for the lock, does `work` under it, and releases it.
    ///
    /// If the hold is lost, the work is dropped at its next await and the result is
    /// [`Error::Lost`](crate::Error::Lost). A `run` on the same name inside the work re-enters;
    /// tasks that the work spawns do not.
    #[track_caller]
    pub fn run<F: Future>(
        &self,
        work: impl FnOnce(Hold) -> F,
    ) -> impl Future<Output = Result<F::Output>> {
        self.try_run(Duration::MAX, work)
    }

    /// As [`run`](Self::run), but waits only as [`try_lock_for`](Self::try_lock_for) does.
    #[track_caller]
    pub fn try_run<F: Future>(
        &self,
        wait: Duration,
        work: impl FnOnce(Hold) -> F,
    ) -> impl Future<Output = Result<F::Output>> {
        hold::run(&self.members, wait, Location::caller(), |holding| work(Hold(holding)))
    }

    /// Whether anybody holds it; for a multi-lock, enough of its members to keep a caller out.
    pub async fn is_locked(&self) -> Result<bool> {
        let spare = self.members.list.len().saturating_sub(self.members.needed);
        Ok(self.each(Member::holders).await?.iter().filter(|holders| !holders.is_empty()).count()
            > spare)
    }

    /// The time until it expires, or `None` if it is free.
    pub async fn remaining_lease(&self) -> Result<Option<Duration>> {
        Ok(self.holder().await?.map(|holder| holder.remaining))
    }

    /// Its holder, in one read. Of several readers or members, it gives one.
    pub async fn holder(&self) -> Result<Option<Holder>> {
        Ok(self.each(Member::holders).await?.into_iter().flatten().next())
    }

    /// Frees it whoever holds it, and returns whether anybody did. Other data under its name is
    /// [`Error::ForeignKey`](crate::Error::ForeignKey), and stays.
    ///
    /// A request without an answer is never repeated, since that could hit the next holder: it is
    /// [`Error::OutcomeUnknown`](crate::Error::OutcomeUnknown).
    pub async fn force_unlock(&self) -> Result<bool> {
        Ok(!self.evict().await?.is_empty())
    }

    /// As [`force_unlock`](Self::force_unlock), but returns whose holds it ended.
    pub async fn evict(&self) -> Result<Vec<Holder>> {
        Ok(self.each(Member::force_unlock).await?.concat())
    }

    /// A fenced lock's latest token, whoever got it, or 0: Redisson's `getToken`.
    pub async fn current_token(&self) -> Result<u64> {
        let Member { target, kind, .. } = self.members.first()?;
        let token = kind.token().filter(|_| self.members.list.len() == 1);
        let reply = target
            .call(token.ok_or_else(|| target.invalid("only a fenced lock has tokens"))?)
            .await?;
        Ok(target.number(reply)?.max(0) as u64)
    }

    /// The holders that `ask` gives for each member. A majority lock does without a minority.
    async fn each<'a, F>(&'a self, ask: impl Fn(&'a Member) -> F) -> Result<Vec<Vec<Holder>>>
    where
        F: Future<Output = Result<hold::Holders>>,
    {
        self.members.first()?;
        let mut results = join_all(self.members.list.iter().map(ask)).await;
        if results.iter().flatten().count() >= self.members.needed {
            results.retain(Result::is_ok);
        }
        let holders = |(fields, left): hold::Holders| {
            let remaining = left.unwrap_or(Duration::MAX);
            let holder = |(field, count): (String, u32)| Holder {
                owner: super::guard::owner(&field).into(),
                count,
                remaining,
            };
            fields.into_iter().map(holder).collect()
        };
        results.into_iter().map(|result| result.map(holders)).collect()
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
/// reads cannot start to write: that is [`Error::Deadlock`](crate::Error::Deadlock). While a writer of
/// this client waits, its new readers wait behind it.
#[derive(Clone, Debug)]
pub struct ReadWriteLock {
    pub(super) read: Lock,
    pub(super) write: Lock,
}

impl ReadWriteLock {
    /// The side that many can hold at once.
    pub fn read_lock(&self) -> Lock {
        self.read.clone()
    }

    /// The side that excludes everybody else.
    pub fn write_lock(&self) -> Lock {
        self.write.clone()
    }
}
