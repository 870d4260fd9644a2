//! Holds on several locks, of which some number must stand. A single lock is one of one.

use std::{sync::Arc, time::Duration};

use futures_util::{FutureExt, StreamExt, stream::FuturesUnordered};
use smallvec::SmallVec;

use super::{context::Context, entry::Entry, held::HeldLock, owner::OwnerState};
use crate::{
    clock::Tick,
    error::{Error, Result},
    state::check_lease,
};

/// How long the rest are waited for once enough have answered.
const STRAGGLERS: Duration = Duration::from_millis(250);

/// A view of a hold.
#[derive(Clone)]
pub(crate) struct Quorum {
    /// Never empty.
    pub members: SmallVec<Arc<HeldLock>, 1>,
    pub needed: usize,
}

/// An entry, and the state in which its owner remembers the hold, unless it is an owner of its own.
pub(super) type OwnedEntry = (Entry, Option<Arc<OwnerState>>);

/// One count of a hold on each member. Dropping it releases them last first, so that whoever is handed
/// the first finds the others free.
pub(crate) struct Entries {
    pub(super) list: SmallVec<OwnedEntry, 1>,
    pub(super) needed: usize,
}

impl Entries {
    pub fn quorum(&self) -> Quorum {
        Quorum {
            members: self.list.iter().map(|(entry, _)| entry.held.clone()).collect(),
            needed: self.needed,
        }
    }

    /// Gives them up now, and returns Redis's answer to that. With `keep`, they run out instead.
    pub fn release(
        mut self,
        keep: Option<Duration>,
    ) -> impl Future<Output = Result<()>> + Send + 'static {
        let (resource, needed) = (self.list[0].0.held.resource.clone(), self.needed);
        let checked =
            keep.map_or(Ok(()), |keep| check_lease(&resource.name, "time to expire in", keep));
        // Dropping the guard over a bad argument would free a lock that was meant to stay taken.
        if checked.is_err() {
            self.forget_all();
        }
        let unlocks: SmallVec<_, 1> =
            self.list.drain(..).rev().map(|(entry, _)| entry.unlock(keep)).collect();
        async move {
            checked?;
            enough(&resource.context, unlocks.into_iter().map(|unlock| unlock.confirmed()), needed)
                .await
                .map(drop)
        }
    }

    /// Stops keeping them, and leaves them in Redis as they are.
    pub fn forget(mut self) {
        self.forget_all();
    }

    fn forget_all(&mut self) {
        self.list.drain(..).for_each(|(entry, _)| entry.forget());
    }
}

impl From<Entry> for Entries {
    fn from(entry: Entry) -> Self {
        Self { list: [(entry, None)].into(), needed: 1 }
    }
}

impl Drop for Entries {
    fn drop(&mut self) {
        while self.list.pop().is_some() {}
    }
}

impl Quorum {
    pub fn context(&self) -> &Context {
        &self.members[0].resource.context
    }

    pub fn check(&self) -> Result<()> {
        let mut lost = self.members.iter().filter_map(|held| held.check().err());
        lost.nth(self.members.len() - self.needed).map_or(Ok(()), Err)
    }

    pub fn valid_for(&self) -> Duration {
        let until = |held: &Arc<HeldLock>| held.live().ok().map(|state| state.lease.valid_until());
        let mut ends: SmallVec<_, 1> = self.members.iter().map(until).collect();
        ends.sort_unstable();
        ends[ends.len() - self.needed].map_or(Duration::ZERO, |end| end - Tick::now())
    }

    pub async fn lost(&self) -> Error {
        let mut losses: FuturesUnordered<_> = self.members.iter().map(|held| held.lost()).collect();
        loop {
            if let Some(error) = losses.next().await.filter(|_| losses.len() < self.needed) {
                return error;
            }
        }
    }

    pub async fn extend(&self, lease: Duration) -> Result<()> {
        enough(self.context(), self.members.iter().map(|held| held.extend(lease)), self.needed)
            .await
            .map(drop)
    }

    /// The count that enough members have in Redis.
    pub async fn count(&self) -> Result<u32> {
        let counts =
            self.members.iter().map(|held| held.count(held.resource.context.response_deadline()));
        let mut counts = enough(self.context(), counts, self.needed).await?;
        counts.sort_unstable();
        Ok(counts[counts.len() - self.needed])
    }
}

/// The values of the calls that succeed, if they are at least `needed`.
pub(super) async fn enough<T, F: Future<Output = Result<T>>>(
    context: &Context,
    mut calls: impl ExactSizeIterator<Item = F>,
    needed: usize,
) -> Result<SmallVec<T, 1>> {
    if calls.len() == 1
        && let Some(only) = calls.next()
    {
        return only.await.map(|value| [value].into());
    }
    let (values, errors) = Box::pin(gather(context, calls, needed, STRAGGLERS)).await;
    // A loss says more than a server that does not answer.
    match errors
        .into_iter()
        .map(|(_, error)| error)
        .min_by_key(|error| !matches!(error, Error::Lost { .. }))
    {
        Some(error) if values.len() < needed => Err(error),
        _ => Ok(values.into()),
    }
}

/// Runs the calls together. Once `needed` have succeeded, or too many have failed for that, the rest get
/// `grace`, and are dropped if they miss it. Returns the values, and the errors with their calls' indices,
/// both in the order of the calls.
pub(super) async fn gather<T, F: Future<Output = Result<T>>>(
    context: &Context,
    calls: impl Iterator<Item = F>,
    needed: usize,
    grace: Duration,
) -> (Vec<T>, Vec<(usize, Error)>) {
    let mut calls: FuturesUnordered<_> = calls.enumerate().map(numbered).collect();
    let (mut values, mut errors, mut deadline) = (Vec::new(), Vec::new(), Tick::NEVER);
    while let Some(Some((index, result))) = context.timers.until(deadline, calls.next()).await {
        match result {
            Ok(value) => values.push((index, value)),
            Err(error) => errors.push((index, error)),
        }
        if values.len() >= needed || values.len() + calls.len() < needed {
            deadline = deadline.min(Tick::now() + grace);
        }
    }
    values.sort_unstable_by_key(|&(index, _)| index);
    errors.sort_unstable_by_key(|&(index, _)| index);
    (values.into_iter().map(|(_, value)| value).collect(), errors)
}

fn numbered<F: Future>((index, call): (usize, F)) -> impl Future<Output = (usize, F::Output)> {
    call.map(move |output| (index, output))
}
