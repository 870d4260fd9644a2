//! The entries into a hold, one for each guard, and how the hold is released when the last goes.

use std::{sync::Arc, time::Duration};

use parking_lot::MutexGuard;

use super::{
    exit,
    held::{GONE, HeldLock, State},
    queue::Leaving,
    wait::Wait,
};
use crate::{
    clock::Tick,
    error::Result,
    protocol::{Access, Reply, Step},
    redis::Request,
    state::Persistence,
};

const RELEASED: &str = "it was released";

/// One count of a hold. Dropping the last releases it.
pub(crate) struct Entry {
    pub held: Arc<HeldLock>,
    has_left: bool,
}

/// A release, or a lower count, on its way.
pub(super) struct Unlock {
    held: Arc<HeldLock>,
    request: Option<Arc<Request>>,
    was_last: bool,
    /// Why the hold had ended before, if it had.
    ended: Option<&'static str>,
}

impl Entry {
    /// The entry that a new hold already counts.
    pub(super) fn first(held: Arc<HeldLock>) -> Self {
        Self { held, has_left: false }
    }

    /// Enters a hold again. `None` if its last entry has gone, so that a new hold is needed.
    pub(super) async fn reenter(held: &Arc<HeldLock>, wait: Wait) -> Option<Result<Self>> {
        let (resource, context) = (&held.resource, &held.resource.context);
        let (entry, request) = match held.live() {
            Ok(mut state) => {
                state.entries += 1;
                (Self::first(held.clone()), store_count(held, state))
            }
            Err(_) if held.state.lock().entries == 0 => return None,
            Err(cause) => return Some(Err(resource.lost(cause))),
        };
        let outcome = context.outcome_by(&request, wait.for_request(&context.config)).await;
        let stored = outcome.map_err(|failure| failure.harmless(&resource.name));
        Some(stored.and_then(|_| held.check()).map(|()| entry))
    }

    /// Replaces the count that an adopted hold's former owner has left in Redis.
    pub(super) fn reset_count(&self) {
        if let Ok(state) = self.held.live() {
            store_count(&self.held, state);
        }
    }

    /// Gives up this count now. With `keep`, the hold runs out no sooner than that from now.
    pub(super) fn unlock(mut self, keep: Option<Duration>) -> Unlock {
        self.leave(keep.map_or(Tick::default(), |keep| Tick::now() + keep))
    }

    fn leave(&mut self, keep_until: Tick) -> Unlock {
        self.has_left = true;
        let held = &self.held;
        let mut state = held.live().unwrap_or_else(|_| held.state.lock());
        state.entries -= 1;
        state.keep_until = state.keep_until.max(keep_until);
        let (was_last, ended) = (state.entries == 0, state.ended);
        let request = match (was_last, ended) {
            (true, _) => Some(release(held, state, RELEASED)),
            (false, None) => Some(store_count(held, state)),
            (false, Some(_)) => {
                drop(state);
                None
            }
        };
        exit::wait_when_runtime_ends();
        Unlock { held: held.clone(), request, was_last, ended }
    }

    /// Stops keeping the hold, and leaves it in Redis as it is. One that has other entries goes on.
    pub fn forget(mut self) {
        let mut state = self.held.state.lock();
        if state.entries > 1 {
            return drop(state);
        }
        (self.has_left, state.entries) = (true, 0);
        if state.ended.is_none() {
            self.held.end(&mut state, "it was left to run out");
        }
        let holding = state.holding.take();
        drop(state);
        holding.into_iter().for_each(|holding| self.held.queue.end_hold(holding, false));
    }
}

impl Drop for Entry {
    fn drop(&mut self) {
        if !self.has_left {
            self.leave(Tick::default());
        }
    }
}

/// Ends the hold, for `cause` unless it has ended before, and releases it or leaves it to run out.
pub(super) fn release(
    held: &HeldLock,
    mut state: MutexGuard<'_, State>,
    cause: &'static str,
) -> Arc<Request> {
    let (resource, now) = (&held.resource, Tick::now());
    // Taken before the hold ends, so that a shutdown sees either the hold or its release.
    let cleanup = resource.context.cleanup();
    let may_pass_on =
        state.ended.is_none() && state.may_pass_on && state.recounts == 0 && state.entries == 0;
    if state.ended.is_none() {
        held.end(&mut state, cause);
    }
    let (keep, lease, holding) =
        (state.keep_until - now, state.lease.valid_until() - now, state.holding.take());
    drop(state);
    let request = |step, ttl| resource.cleanup(resource.kind.step(&held.field, step), ttl);
    let (leaving, request) = if keep.is_zero() {
        (
            if may_pass_on { Leaving::PassOn } else { Leaving::Release },
            request(Step::Release, lease),
        )
    } else {
        (Leaving::Expire, request(Step::ExpireIn(keep), keep))
    };
    held.queue.release(resource, holding, leaving, request, cleanup)
}

/// Stores the number of entries in Redis.
fn store_count(held: &Arc<HeldLock>, mut state: MutexGuard<'_, State>) -> Arc<Request> {
    let (resource, count) = (&held.resource, state.entries);
    let operation = resource.kind.step(&held.field, Step::SetCount(count));
    let (held, cleanup) = (held.clone(), resource.context.cleanup());
    state.recounts += 1;
    let request =
        Request::new(operation, Persistence::Cleanup, resource.patience()).then(move |outcome| {
            let (stored, _cleanup) = (held.is_confirmed_by(outcome), cleanup);
            if let Ok(mut state) = held.live() {
                state.recounts -= 1;
                state.may_pass_on &= stored;
                // A retry may have arrived after a newer count.
                if stored && state.recounts == 0 && state.entries != count {
                    store_count(&held, state);
                }
            }
        });
    resource.context.redis.submit([request.clone()]);
    request
}

impl Unlock {
    /// Waits for Redis's answer, up to the response timeout. The request is retried beyond that.
    pub async fn confirmed(self) -> Result<()> {
        let (resource, context) = (&self.held.resource, &self.held.resource.context);
        let outcome = match &self.request {
            Some(request) => Some(context.outcome_by(request, context.response_deadline()).await),
            None => None,
        };
        let answer = match (self.ended, outcome) {
            (Some(cause), _) => return Err(resource.lost(cause)),
            (None, None) => return Ok(()),
            (None, Some(outcome)) => outcome.map_err(|failure| failure.lasting(&resource.name))?,
        };
        match answer.reply {
            Reply::Done(_) => Ok(()),
            // An earlier copy did it, or the last guard has gone meanwhile.
            Reply::Absent if self.was_last && answer.repeated => Ok(()),
            Reply::Absent if !self.was_last && self.held.live().err() == Some(RELEASED) => Ok(()),
            Reply::Absent => Err(resource.lost(GONE)),
            Reply::Foreign(_) if resource.traits.access == Access::Exclusive => {
                Err(resource.lost(GONE))
            }
            reply => Err(resource.rejected(reply)),
        }
    }
}
