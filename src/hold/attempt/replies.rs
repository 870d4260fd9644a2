//! What an attempt makes of each reply, and of having none by its deadline.

use std::{sync::Arc, time::Duration};

use super::Attempt;
use crate::{
    Result,
    clock::Tick,
    hold::{
        lease::Lease,
        pause::Pause,
        wait::{LEAST_ROUND_TRIP, SILENCE},
    },
    protocol::{Access, Reply},
    redis::{Answer, Fault, Job, Outcome},
};

/// How often a grant is asked for again when its lease had run out by the time it arrived.
const MOST_LATE_GRANTS: u32 = 2;

impl Attempt<'_> {
    /// Returns a grant, or prepares the next try.
    pub(super) fn digest(&mut self, outcome: Outcome) -> Result<Option<(Answer, Lease)>> {
        let target = self.claim.target.clone();
        let answer = outcome.map_err(|failure| {
            let tried = self.job.as_ref().is_some_and(|job| job.has_failed());
            if failure.fault == Fault::Unreachable && tried && self.lines_up() {
                // Each of them would wait out the whole outage in its turn.
                self.gate().fail_parked(&failure);
            }
            failure.harmless(&target.name)
        })?;
        self.left_traces |= answer.repeated;
        let standing_back = std::mem::take(&mut self.standing_back);
        self.pause = match answer.reply {
            Reply::Done(_) => return self.accept(answer),
            Reply::Busy { .. } if !self.lines_up() => return Err(target.busy()),
            Reply::Busy { .. } if self.placing => None,
            Reply::Busy { retry_in, by_rust } => {
                self.refusals += 1;
                self.note_refusal(&answer, by_rust, standing_back);
                Some(self.pause_after_refusal(answer.sent, retry_in, by_rust))
            }
            Reply::Yielded => Some(self.stand_back()),
            Reply::Absent => return Err(target.lost("the hold that it builds on is gone")),
            reply => return Err(target.rejected(reply)),
        };
        if self.queues_in_redis() {
            (self.left_traces, self.placed) = (true, answer.sent);
        }
        if !std::mem::replace(&mut self.contended, true) {
            crate::hold::observe::waiting(&target);
        }
        let job = self.prepare(false);
        let grace_ends = Tick::now() + self.pause.as_ref().map_or(Duration::ZERO, Pause::grace);
        let mut gate = self.gate();
        gate.park(self.claim.ticket, &job, target.traits, grace_ends);
        if self.pause.is_none() && gate.is_front(self.claim.ticket) {
            gate.advance();
        }
        Ok(None)
    }

    fn note_refusal(&self, answer: &Answer, by_rust: bool, after_gap: bool) {
        let submitted = self.job.as_ref().and_then(|job| job.submitted()).unwrap_or(answer.sent);
        let mut gate = self.gate();
        if after_gap {
            gate.courtesy().stood_back(true);
        }
        // A refusal for a hold of our own is no sign that anybody else has had a turn. Permits are asked
        // for together, so their own grant may not be known yet.
        let is_permits = matches!(self.claim.target.traits.access, Access::Permits(_));
        if !is_permits && !gate.was_held_since(submitted) {
            gate.courtesy().refused(by_rust, answer.sent);
        }
    }

    /// Takes a grant that has lease left, and otherwise asks again, which renews it.
    fn accept(&mut self, answer: Answer) -> Result<Option<(Answer, Lease)>> {
        let target = self.claim.target.clone();
        let watchdog = target.engine.transport.config.watchdog_timeout;
        let lease = Lease::new(self.request.terms, target.traits.expiry, watchdog, answer.sent);
        if lease.is_valid(Tick::now()) {
            return Ok(Some((answer, lease)));
        }
        self.left_traces = true;
        self.late_grants += 1;
        if self.late_grants > MOST_LATE_GRANTS {
            return Err(
                target.lost("its lease ran out before the grant arrived (use a longer lease)")
            );
        }
        let job = self.prepare(false);
        self.gate().send(self.claim.ticket, &job, target.traits);
        Ok(None)
    }

    /// The deadline has passed. The lock is busy only if Redis is answering.
    pub(super) async fn overtime(&mut self) -> Result<(Answer, Lease)> {
        if self.standing_back {
            let mut gate = self.gate();
            gate.courtesy().end_gap();
            gate.launch(self.claim.ticket);
        }
        let (target, now) = (self.claim.target.clone(), Tick::now());
        let first_request = self.job.clone().filter(|_| self.refusals == 0 && !self.placing);
        if let Some((job, sent)) =
            first_request.and_then(|job| Some((job.clone(), job.submitted()?)))
        {
            let outcome = job.outcome_by(sent + LEAST_ROUND_TRIP).await;
            let answer = outcome.map_err(|failure| failure.harmless(&target.name))?;
            return self.digest(Ok(answer))?.ok_or_else(|| target.busy());
        }
        let troubled = |job: &Arc<Job>| {
            job.pending_since().is_some_and(|since| {
                let patience = if since <= self.started { LEAST_ROUND_TRIP } else { SILENCE };
                job.has_failed() || now - since >= patience
            })
        };
        let front = self.gate().front_job();
        match [self.job.clone(), front].into_iter().flatten().find(troubled) {
            Some(job) => Err(job.overdue().harmless(&target.name)),
            None => Err(target.busy()),
        }
    }
}
