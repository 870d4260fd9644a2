//! Holds on several locks, of which some number must stand. A single lock is one of one.

use std::{sync::Arc, time::Duration};

use futures_util::{StreamExt, future::select_all, stream::FuturesUnordered};
use smallvec::SmallVec;

use super::tenure::{Share, Tenure};
use crate::{Error, Result, clock::Tick};

/// How long the rest are waited for once enough have answered.
const STRAGGLERS: Duration = Duration::from_millis(250);

/// A view of a hold.
#[derive(Clone)]
pub(crate) struct Holding {
    /// Never empty.
    pub tenures: SmallVec<[Arc<Tenure>; 1]>,
    pub needed: usize,
}

/// One count of a hold. Dropping it releases the members, last first, so that whoever is handed the
/// first finds the others free.
pub(crate) struct Shares {
    shares: SmallVec<[Share; 1]>,
    needed: usize,
}

impl Shares {
    pub(super) fn new(shares: SmallVec<[Share; 1]>, needed: usize) -> Self {
        Self { shares, needed }
    }

    pub fn holding(&self) -> Holding {
        Holding {
            tenures: self.shares.iter().map(|share| share.tenure.clone()).collect(),
            needed: self.needed,
        }
    }

    /// Gives them up now, and returns Redis's answer to that. With `keep`, they run out instead.
    pub fn release(
        mut self,
        keep: Option<Duration>,
    ) -> impl Future<Output = Result<()>> + Send + 'static {
        // Dropping the guard over a bad argument would free a lock that was meant to stay taken.
        let flaw = keep.and_then(|keep| self.shares[0].check_keep(keep).err());
        let partings: SmallVec<[_; 1]> = if flaw.is_some() {
            self.forget_all();
            SmallVec::new()
        } else {
            self.shares.drain(..).rev().map(|share| share.part(keep)).collect()
        };
        let needed = self.needed;
        async move {
            flaw.map_or(Ok(()), Err)?;
            enough(partings.into_iter().map(|parting| parting.confirmed()), needed).await
        }
    }

    /// Stops keeping them, and leaves them in Redis as they are.
    pub fn forget(mut self) {
        self.forget_all();
    }

    fn forget_all(&mut self) {
        self.shares.drain(..).for_each(Share::forget);
    }
}

impl From<Share> for Shares {
    fn from(share: Share) -> Self {
        Self::new([share].into(), 1)
    }
}

impl Drop for Shares {
    fn drop(&mut self) {
        while self.shares.pop().is_some() {}
    }
}

impl Holding {
    pub fn check(&self) -> Result<()> {
        let mut lost = self.tenures.iter().filter_map(|tenure| tenure.check().err());
        lost.nth(self.tenures.len() - self.needed).map_or(Ok(()), Err)
    }

    pub fn valid_for(&self) -> Duration {
        let until =
            |tenure: &Arc<Tenure>| tenure.live().ok().map(|state| state.lease.valid_until());
        let mut ends: SmallVec<[_; 1]> = self.tenures.iter().map(until).collect();
        ends.sort_unstable();
        ends[ends.len() - self.needed].map_or(Duration::ZERO, |end| end - Tick::now())
    }

    pub async fn lost(&self) -> Error {
        if let [only] = &self.tenures[..] {
            return only.lost().await;
        }
        let mut watches: Vec<_> =
            self.tenures.iter().map(|tenure| Box::pin(tenure.lost())).collect();
        loop {
            let (error, _, rest) = select_all(watches).await;
            if rest.len() < self.needed {
                return error;
            }
            watches = rest;
        }
    }

    pub async fn extend(&self, lease: Duration) -> Result<()> {
        enough(self.tenures.iter().map(|tenure| tenure.extend(lease)), self.needed).await
    }

    /// The count that enough members have in Redis.
    pub async fn count(&self) -> Result<u32> {
        let results =
            gather(self.tenures.iter().map(|tenure| tenure.count()), self.needed, STRAGGLERS).await;
        let mut counts: Vec<u32> = results.iter().flatten().flatten().copied().collect();
        counts.sort_unstable_by(|a, b| b.cmp(a));
        match results.into_iter().flatten().find_map(Result::err) {
            Some(error) if counts.len() < self.needed => Err(error),
            _ => Ok(counts.get(self.needed - 1).copied().unwrap_or(0)),
        }
    }
}

/// Succeeds if `needed` of the calls do.
async fn enough<F: Future<Output = Result<()>>>(
    mut calls: impl ExactSizeIterator<Item = F>,
    needed: usize,
) -> Result<()> {
    if calls.len() == 1
        && let Some(only) = calls.next()
    {
        return only.await;
    }
    let results = Box::pin(gather(calls, needed, STRAGGLERS)).await;
    if results.iter().flatten().flatten().count() >= needed {
        return Ok(());
    }
    // A loss says more than a server that does not answer.
    let errors = results.into_iter().flatten().filter_map(Result::err);
    errors.min_by_key(|error| !matches!(error, Error::Lost { .. })).map_or(Ok(()), Err)
}

/// Runs the calls together. Once `needed` have succeeded, or too many have failed for that, the rest
/// get `grace`; those that miss it are dropped, and are `None`.
pub(super) async fn gather<T, F: Future<Output = Result<T>>>(
    calls: impl Iterator<Item = F>,
    needed: usize,
    grace: Duration,
) -> Vec<Option<Result<T>>> {
    let mut calls: FuturesUnordered<_> = calls.enumerate().map(numbered).collect();
    let mut results: Vec<_> = std::iter::repeat_with(|| None).take(calls.len()).collect();
    let (mut succeeded, mut deadline) = (0, Tick::NEVER);
    while let Some(Some((index, result))) = deadline.limit(calls.next()).await {
        succeeded += usize::from(result.is_ok());
        results[index] = Some(result);
        if succeeded >= needed || succeeded + calls.len() < needed {
            deadline = deadline.min(Tick::now() + grace);
        }
    }
    results
}

async fn numbered<F: Future>((index, call): (usize, F)) -> (usize, F::Output) {
    (index, call.await)
}
