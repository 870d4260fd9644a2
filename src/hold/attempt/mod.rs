//! One call's way to a grant: through the gate, to Redis, and round again while it is refused.

mod replies;
mod waiting;

use std::{sync::Arc, time::Duration};

use bytes::Bytes;
use tracing::Instrument;

use super::{
    Target, Terms, Wait,
    gate::Entry,
    lease::Lease,
    lookout, observe,
    pause::Pause,
    tenure::{Claim, Share, Tenure},
    wait::{SUSPICIOUS, Site},
};
use crate::{
    Result,
    clock::Tick,
    protocol::{Family, Place, Reply, Step},
    redis::{Answer, Job, Side, leaves_doubt},
};

#[derive(Clone, Copy)]
pub(crate) struct Request<'a> {
    pub terms: Terms,
    pub wait: Wait,
    /// The caller's own write hold, under which it wants to read.
    pub writer: Option<&'a Bytes>,
}

/// Takes a new hold. If this future is dropped, whatever it did in Redis is undone.
pub(crate) async fn acquire(target: &Arc<Target>, request: Request<'_>) -> Result<Share> {
    let mut attempt = Attempt::new(target, request)?;
    let (answer, lease) = attempt.finish().instrument(observe::acquire_span(target)).await?;
    let left = attempt.granted(&answer);
    Tenure::begin(attempt.claim.clone(), lease, left, attempt.started, attempt.contended)
}

/// Waits as `acquire` does, for something that is not held afterwards.
pub(crate) async fn pass(target: &Arc<Target>, wait: Wait) -> Result<()> {
    let mut attempt =
        Attempt::new(target, Request { terms: Terms::default(), wait, writer: None })?;
    let (answer, _) = attempt.finish().instrument(observe::acquire_span(target)).await?;
    attempt.granted(&answer);
    observe::passed(target, attempt.started.elapsed());
    attempt.gate().walk_away(attempt.claim.ticket);
    Ok(())
}

struct Attempt<'a> {
    claim: Claim,
    request: Request<'a>,
    site: Site,
    started: Tick,
    /// The job whose outcome says what Redis has of this attempt.
    job: Option<Arc<Job>>,
    /// Whether that job only keeps a place in a fair queue, and when the last such job was made.
    placing: bool,
    placed: Tick,
    /// Whether Redis may have a place or a grant, whatever `job` says.
    left_traces: bool,
    /// What the next acquire waits for when it is at the front.
    pause: Option<Pause>,
    standing_back: bool,
    refusals: u32,
    late_grants: u32,
    contended: bool,
    warned: bool,
    succeeded: bool,
    error: Option<Box<crate::Error>>,
    _counted: Arc<()>,
}

impl<'a> Attempt<'a> {
    fn new(target: &Arc<Target>, request: Request<'a>) -> Result<Self> {
        target.check()?;
        request.terms.check(&target.name)?;
        let (engine, started) = (&target.engine, Tick::now());
        let gate = engine.gates.join(&target.gate_key);
        let number = engine.next_number();
        let owner = target.kind.owner(&engine.id, number);
        Ok(Self {
            // It gets its ticket as it starts.
            claim: Claim { target: target.clone(), gate, ticket: 0, number, owner },
            request,
            site: Site::here(request.wait.location),
            started,
            job: None,
            placing: false,
            placed: started,
            left_traces: false,
            pause: None,
            standing_back: false,
            refusals: 0,
            late_grants: 0,
            contended: false,
            // A majority waits briefly many times, and warns for them all.
            warned: request.wait.deadline <= started + SUSPICIOUS,
            succeeded: false,
            error: None,
            _counted: engine.attempts.clone(),
        })
    }

    fn gate(&self) -> Entry<'_> {
        self.claim.gate.open(&self.claim.target.engine)
    }

    /// Whether it waits its turn. A reader under its own write hold is what the others wait for.
    fn lines_up(&self) -> bool {
        self.request.wait.patient && self.request.writer.is_none()
    }

    fn queues_in_redis(&self) -> bool {
        self.lines_up() && self.claim.target.traits.family == Family::Fair
    }

    async fn finish(&mut self) -> Result<(Answer, Lease)> {
        self.start();
        if self.contended {
            observe::waiting(&self.claim.target);
        }
        let result = match self.request.wait.deadline.limit(self.contend()).await {
            Some(result) => result,
            None => Box::pin(self.overtime()).await,
        };
        result.inspect_err(|error| self.error = Some(Box::new(error.clone())))
    }

    fn start(&mut self) {
        let (target, gate) = (self.claim.target.clone(), self.claim.gate.clone());
        let mut gate = gate.open(&target.engine);
        let ticket = gate.ticket();
        self.claim.ticket = ticket;
        if !self.lines_up() {
            return target.engine.transport.submit(Side::Caller, &[&self.prepare(false)]);
        }
        self.contended = gate.is_blocked();
        if self.contended && self.queues_in_redis() {
            gate.send(ticket, &self.prepare(true), target.traits);
        } else {
            gate.enter(ticket, &self.prepare(false), target.traits);
        }
    }

    /// Makes the next job: an acquire, or if `placing`, a place in the fair queue.
    fn prepare(&mut self, placing: bool) -> Arc<Job> {
        let Claim { target, owner, .. } = &self.claim;
        let config = &target.engine.transport.config;
        let place = || Place { allowance: self.allowance(), waited: self.placed.elapsed() };
        let place = self.queues_in_redis().then(place);
        let step = match place {
            Some(place) if placing => Step::Queue(place),
            _ => {
                let lease = self.request.terms.first(config.watchdog_timeout);
                Step::Acquire { lease, place, writer: self.request.writer }
            }
        };
        self.placing = placing;
        self.job.insert(Job::new(target.kind.step(owner, step), target.patience())).clone()
    }

    fn allowance(&self) -> Duration {
        let config = &self.claim.target.engine.transport.config;
        config
            .fair_wait_timeout
            .min(self.request.wait.deadline - self.started)
            .max(Duration::from_millis(1))
    }

    async fn contend(&mut self) -> Result<(Answer, Lease)> {
        loop {
            let outcome = self.outcome().await;
            if let Some(grant) = self.digest(outcome)? {
                return Ok(grant);
            }
        }
    }

    /// Hands the claim on to its holder. Returns the number in the grant.
    fn granted(&mut self, answer: &Answer) -> u64 {
        let number = if let Reply::Done(number) = answer.reply { number.max(0) as u64 } else { 0 };
        self.succeeded = true;
        let access = self.claim.target.traits.access;
        if self.gate().granted(self.claim.ticket, access, number, self.site, Tick::now()) {
            lookout::post(&self.claim.target.engine, &self.claim.gate);
        }
        number
    }
}

/// Failure, time-out and cancellation are one path: once the last job is over, undo what it did.
impl Drop for Attempt<'_> {
    fn drop(&mut self) {
        if self.succeeded {
            return;
        }
        let Claim { target, owner, ticket, .. } = self.claim.clone();
        observe::gave_up(&target, self.started.elapsed(), self.contended, self.error.as_deref());
        let (allowance, queues, left_traces) =
            (self.allowance(), self.queues_in_redis(), self.left_traces);
        let transport = target.engine.transport.clone();
        let lease = self.request.terms.first(transport.config.watchdog_timeout);
        self.gate().leave(ticket);
        let Some(job) = self.job.take().filter(|_| target.traits.family != Family::Latch) else {
            return;
        };
        job.cancel();
        job.then(transport.debt(), move |outcome| {
            // Another copy than the one that was answered may have been granted.
            let unanswered = leaves_doubt(outcome);
            let granted =
                outcome.as_ref().is_ok_and(|answer| matches!(answer.reply, Reply::Done(_)));
            let queued = queues
                && outcome.as_ref().is_ok_and(|answer| matches!(answer.reply, Reply::Busy { .. }));
            if unanswered || granted || queued || left_traces {
                let job = target
                    .owed(target.kind.step(&owner, Step::Withdraw { allowance, granted }), lease);
                if unanswered {
                    job.fence();
                }
                target.engine.transport.submit(Side::Caller, &[&job]);
            }
        });
        transport.settle_if_parting();
    }
}
