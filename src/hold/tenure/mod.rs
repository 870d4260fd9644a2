//! One outermost hold, from its grant to its release or loss, with its re-entries.

mod renewal;
mod share;

use std::{sync::Arc, time::Duration};

use bytes::Bytes;
use parking_lot::{Mutex, MutexGuard};
use tokio::sync::Notify;

pub(crate) use self::share::Share;
use super::{Target, Wait, gate::Gate, lease::Lease, observe};
use crate::{
    Result,
    clock::Tick,
    protocol::{Reply, Step},
    redis::{Job, Outcome, Side},
};

const GONE: &str = "it is no longer in Redis (forced open, deleted, evicted or lost in a failover)";

/// Whose hold on what: made before the first request, so that there is always something to undo.
#[derive(Clone)]
pub(super) struct Claim {
    pub target: Arc<Target>,
    pub gate: Arc<Gate>,
    pub ticket: u64,
    /// Never used again by this client.
    pub number: u64,
    pub owner: Bytes,
}

pub(crate) struct Tenure {
    pub(super) claim: Claim,
    /// The number in the grant: a fenced lock's token.
    pub grant: u64,
    since: Tick,
    state: Mutex<State>,
    pub(super) ending: Notify,
}

pub(super) struct State {
    pub lease: Lease,
    /// Its place in the keeper's schedule.
    pub due: Tick,
    /// The renewal that is on its way on each [`Side`].
    pub renewals: [Option<Arc<Job>>; 2],
    /// Set once, and then it is invalid for good.
    pub ended: Option<&'static str>,
    /// The count that Redis should have.
    shares: u32,
    /// Requests on their way that store the count.
    recounts: u32,
    /// Until when `expire_in` wants it kept.
    keep_until: Option<Tick>,
}

impl Tenure {
    pub(super) fn begin(
        claim: Claim,
        lease: Lease,
        grant: u64,
        asked: Tick,
        contended: bool,
    ) -> Result<Share> {
        let (due, since) = (lease.due(), Tick::now());
        let state = State {
            lease,
            due,
            renewals: [None, None],
            ended: None,
            shares: 1,
            recounts: 0,
            keep_until: None,
        };
        let tenure =
            Arc::new(Self { claim, grant, since, state: Mutex::new(state), ending: Notify::new() });
        let target = tenure.target();
        target.engine.schedule.insert(due, &tenure);
        observe::acquired(target, since - asked, contended);
        let share = Share::of(&tenure);
        // Checked after it is on the schedule, where a shutdown would find it.
        target.engine.transport.check_open().map_err(|closed| closed.harmless(&target.name))?;
        Ok(share)
    }

    pub fn target(&self) -> &Arc<Target> {
        &self.claim.target
    }

    pub fn owner(&self) -> &Bytes {
        &self.claim.owner
    }

    /// Its state, if it is valid. The clock is read under the lock, so that no late renewal can make
    /// valid what somebody has seen invalid.
    pub(super) fn live(&self) -> Result<MutexGuard<'_, State>, &'static str> {
        let state = self.state.lock();
        match state.ended {
            Some(cause) => Err(cause),
            None if state.lease.is_valid(Tick::now()) => Ok(state),
            None => {
                let cause = state.lease.why_over();
                drop(state);
                Err(self.lose(cause))
            }
        }
    }

    pub fn check(&self) -> Result<()> {
        self.live().map(drop).map_err(|cause| self.target().lost(cause))
    }

    pub fn is_valid(&self) -> bool {
        self.live().is_ok()
    }

    /// Whether a guard of it lives, though it may be lost.
    pub(super) fn has_shares(&self) -> bool {
        self.state.lock().shares > 0
    }

    /// Makes it invalid, and stops its renewal. Returns the first cause that was given.
    fn end(
        &self,
        mut state: MutexGuard<'_, State>,
        cause: &'static str,
    ) -> Result<(), &'static str> {
        if let Some(earlier) = state.ended {
            return Err(earlier);
        }
        state.ended = Some(cause);
        let scheduled = self.target().engine.schedule.remove(state.due, self.claim.number);
        let renewals = std::mem::take(&mut state.renewals);
        drop((state, scheduled));
        renewals.iter().flatten().for_each(|renewal| renewal.cancel());
        self.ending.notify_waiters();
        observe::ended(self.target(), self.since);
        Ok(())
    }

    /// The hold is over, though its guards live. Returns the first cause that was given.
    pub(super) fn lose(&self, cause: &'static str) -> &'static str {
        if let Err(earlier) = self.end(self.state.lock(), cause) {
            return earlier;
        }
        observe::lost(self.target(), cause);
        let mut gate = self.claim.gate.open(&self.target().engine);
        gate.vacate(self.claim.ticket);
        gate.advance();
        cause
    }

    /// Ends it and releases it under its guards.
    pub(super) fn revoke(self: &Arc<Self>, cause: &'static str) {
        if self.end(self.state.lock(), cause).is_ok() {
            let job = self.owed(Step::Release, Duration::ZERO);
            self.target().engine.transport.submit(Side::Caller, &[&job]);
        }
    }

    fn owed(&self, step: Step<'_>, lease: Duration) -> Arc<Job> {
        self.target().owed(self.target().kind.step(self.owner(), step), lease)
    }

    /// Adds a count. `None` if the last one has gone, so that a new hold is needed.
    pub(super) async fn reenter(self: &Arc<Self>, wait: Wait) -> Option<Result<Share>> {
        let (share, job) = match self.live() {
            Ok(mut state) => {
                state.shares += 1;
                (Share::of(self), self.recount(state))
            }
            Err(_) if !self.has_shares() => return None,
            Err(cause) => return Some(Err(self.target().lost(cause))),
        };
        let target = self.target();
        let outcome = job.outcome_by(wait.for_request(&target.engine.transport.config)).await;
        Some(
            outcome
                .map_err(|failure| failure.harmless(&target.name))
                .and_then(|_| self.check())
                .map(|()| share),
        )
    }

    /// Stores the count in Redis.
    fn recount(self: &Arc<Self>, mut state: MutexGuard<'_, State>) -> Arc<Job> {
        let (target, count, tenure) = (self.target(), state.shares, self.clone());
        let job =
            Job::new(target.kind.step(self.owner(), Step::SetCount(count)), target.patience());
        state.recounts += 1;
        job.then(target.engine.transport.debt(), move |outcome| {
            let stored = tenure.is_still_there(outcome);
            if let Ok(mut state) = tenure.live() {
                state.recounts -= 1;
                // A retry may have landed after a newer count.
                if stored && state.recounts == 0 && state.shares != count {
                    tenure.recount(state);
                }
            }
        });
        target.engine.transport.submit(Side::Caller, &[&job]);
        job
    }

    /// Whether Redis has confirmed the hold. If it has denied it, the hold is lost.
    pub(super) fn is_still_there(&self, outcome: &Outcome) -> bool {
        match outcome.as_ref().map(|answer| &answer.reply) {
            Ok(Reply::Done(_)) => true,
            Ok(_) => {
                self.lose(GONE);
                false
            }
            Err(_) => false,
        }
    }

    /// The count in Redis; 0 once the hold has ended.
    pub async fn count(&self) -> Result<u32> {
        let target = self.target();
        if !self.is_valid() {
            return Ok(0);
        }
        let outcome = target.send(target.kind.step(self.owner(), Step::Count)).await;
        self.is_still_there(&outcome);
        match outcome.map_err(|failure| failure.harmless(&target.name))?.reply {
            Reply::Done(count) if self.is_valid() => Ok(u32::try_from(count).unwrap_or(u32::MAX)),
            _ => Ok(0),
        }
    }
}
