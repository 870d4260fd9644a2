//! The counts of a hold, and how it ends when the last of them goes.

use std::{sync::Arc, time::Duration};

use super::{GONE, Tenure};
use crate::{
    Error, Result,
    clock::Tick,
    hold::{check_lease, observe, seat::Seat},
    protocol::{Access, Reply, Step},
    redis::{Job, Outcome, Side},
};

const RELEASED: &str = "it was released";

/// One count of a hold. Dropping the last releases it.
pub(crate) struct Share {
    pub tenure: Arc<Tenure>,
    /// Keeps the owner's memory of the hold.
    pub(in crate::hold) seat: Option<Arc<Seat>>,
    left: bool,
}

/// A release, or a lower count, on its way.
pub(in crate::hold) struct Parting {
    tenure: Arc<Tenure>,
    job: Option<Arc<Job>>,
    last: bool,
    /// Why the hold had ended before, if it had.
    ended: Option<&'static str>,
}

impl Tenure {
    fn leave(self: &Arc<Self>, keep_until: Option<Tick>) -> Parting {
        let ended = self.live().err();
        let mut state = self.state.lock();
        state.shares -= 1;
        state.keep_until = state.keep_until.max(keep_until);
        let (tenure, last) = (self.clone(), state.shares == 0);
        if !last {
            let ended = state.ended;
            return Parting {
                tenure,
                job: ended.is_none().then(|| self.recount(state)),
                last,
                ended,
            };
        }
        let now = Tick::now();
        let lease = state.lease.valid_until() - now;
        let keep = state
            .keep_until
            .map(|until| until - now)
            .filter(|keep| !keep.is_zero() && ended.is_none());
        let ended = self.end(state, RELEASED).err();
        let job = match keep {
            Some(keep) => self.expire(keep),
            None => self.release(lease),
        };
        Parting { tenure, job: Some(job), last, ended }
    }

    fn release(self: &Arc<Self>, lease: Duration) -> Arc<Job> {
        let (target, tenure) = (self.target(), self.clone());
        let job =
            Job::new(target.kind.step(self.owner(), Step::Release), target.patience_for(lease));
        job.then(target.engine.transport.debt(), move |outcome| tenure.released(outcome));
        job.set_awaited(true);
        self.claim.gate.open(&target.engine).release(
            self.claim.ticket,
            &job,
            target.traits,
            self.since,
        );
        job
    }

    /// Tells the gate who heard the release.
    fn released(&self, outcome: &Outcome) {
        let target = self.target();
        let answer = match outcome {
            Ok(answer) => answer,
            Err(failure) => return observe::release_failed(target, failure),
        };
        let mut heard = if let Reply::Done(heard) = answer.reply { heard as u32 } else { 0 };
        if heard > 0
            && let Some(channel) = target.kind.channel(self.owner())
        {
            heard = heard.saturating_sub(target.engine.transport.subscriptions(&channel));
        }
        let (now, held) = (Tick::now(), answer.sent - self.since);
        // A writer gets in only when the other readers, too, are done.
        let readers = if target.traits.access == Access::Shared { held } else { Duration::ZERO };
        self.claim.gate.open(&target.engine).courtesy().released(
            now,
            heard,
            held,
            (now - answer.sent) * 2 + readers,
        );
    }

    fn expire(&self, keep: Duration) -> Arc<Job> {
        let (engine, job) = (&self.target().engine, self.owed(Step::ExpireIn(keep), keep));
        // A renewal or an extension may still be on its way, on another connection.
        job.fence();
        engine.transport.submit(Side::Caller, &[&job]);
        self.walk_away();
        job
    }

    fn walk_away(&self) {
        self.claim.gate.open(&self.target().engine).walk_away(self.claim.ticket);
    }
}

impl Share {
    pub(super) fn of(tenure: &Arc<Tenure>) -> Self {
        Self { tenure: tenure.clone(), seat: None, left: false }
    }

    /// Gives up this count now. With `keep`, the hold runs out no sooner than that from now.
    pub(in crate::hold) fn part(mut self, keep: Option<Duration>) -> Parting {
        self.left = true;
        self.tenure.leave(keep.map(|keep| Tick::now() + keep))
    }

    /// Stops keeping the hold, and leaves it in Redis as it is. One that has other shares goes on.
    pub fn forget(mut self) {
        let mut state = self.tenure.state.lock();
        if state.shares == 1 {
            (self.left, state.shares) = (true, 0);
            let _ = self.tenure.end(state, "it was left to run out");
            self.tenure.walk_away();
        }
    }

    pub(in crate::hold) fn check_keep(&self, keep: Duration) -> Result<()> {
        check_lease(&self.tenure.target().name, "time to expire in", keep)
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        if !self.left {
            self.tenure.leave(None);
            self.tenure.target().engine.transport.settle_if_parting();
        }
    }
}

impl Drop for Parting {
    fn drop(&mut self) {
        self.job.iter().for_each(|job| job.set_awaited(false));
    }
}

impl Parting {
    /// Waits for Redis's answer, up to the response timeout. The request is retried beyond that.
    pub async fn confirmed(self) -> Result<()> {
        let target = self.tenure.target();
        let outcome = match &self.job {
            Some(job) => Some(job.outcome_by(target.response_deadline()).await),
            None => None,
        };
        let lost = |cause| -> Result<(), Error> { Err(target.lost(cause)) };
        match (self.ended, outcome) {
            (Some(cause), _) => lost(cause),
            (None, Some(Err(failure))) => Err(failure.lasting(&target.name)),
            (None, Some(Ok(answer))) => match answer.reply {
                Reply::Done(_) => Ok(()),
                // The first copy did it, or the last guard has gone meanwhile.
                Reply::Absent if self.last && answer.repeated => Ok(()),
                Reply::Absent if !self.last && self.tenure.live().err() == Some(RELEASED) => Ok(()),
                Reply::Absent => lost(GONE),
                Reply::Foreign(_) if target.traits.access == Access::Exclusive => lost(GONE),
                reply => Err(target.rejected(reply)),
            },
            (None, None) => Ok(()),
        }
    }
}
