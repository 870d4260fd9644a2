//! One call's way to a grant: through the gate, to Redis, and round again while it is refused.

use std::{sync::Arc, time::Duration};

use bytes::Bytes;
use tracing::Instrument;

use super::{
    Target, Terms, Wait,
    gate::Entry,
    lease::Lease,
    observe,
    pause::{Pause, Reason},
    tenure::{Claim, Share, Tenure},
    wait::{LEAST_ROUND_TRIP, Site},
};
use crate::{
    Result,
    clock::Tick,
    protocol::{Family, Place, Reply, Step},
    redis::{Answer, Fault, Job, Outcome, Side},
};

/// After this long behind a guard of its own task, a waiter says so.
const SUSPICIOUS: Duration = Duration::from_secs(1);
/// How often a grant is asked for again when its lease had run out by the time it arrived.
const MOST_LATE_GRANTS: u32 = 2;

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
    let (answer, _) = attempt.finish().await?;
    attempt.granted(&answer);
    attempt.gate().leave(attempt.claim.ticket);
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
    _counted: Arc<()>,
}

impl<'a> Attempt<'a> {
    fn new(target: &Arc<Target>, request: Request<'a>) -> Result<Self> {
        target.check()?;
        request.terms.check(&target.name)?;
        let (engine, started) = (&target.engine, Tick::now());
        let (gate, ticket) = engine.gates.join(&target.gate_key);
        let number = engine.next_number();
        let owner = target.kind.owner(&engine.id, number);
        Ok(Self {
            claim: Claim { target: target.clone(), gate, ticket, number, owner },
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
            warned: false,
            succeeded: false,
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
        match self.request.wait.deadline.limit(self.contend()).await {
            Some(result) => result,
            None => self.overtime().await,
        }
    }

    fn start(&mut self) {
        let Claim { target, gate, ticket, .. } = self.claim.clone();
        if !self.lines_up() {
            return target.engine.transport.submit(Side::Caller, &[&self.prepare(false)]);
        }
        let mut gate = gate.open(&target.engine);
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

    /// Awaits the job's outcome, and sends the job when it is parked at the front and its pause is over.
    async fn outcome(&mut self) -> Outcome {
        loop {
            let Some(job) = self.job.clone() else { unreachable!("an attempt starts with a job") };
            if !self.contended {
                match job.outcome_or_nudge().await {
                    Some(outcome) => return outcome,
                    None => continue,
                }
            }
            let (parked, front, own_guard) = {
                let (gate, ticket) = (self.gate(), self.claim.ticket);
                (gate.is_parked(ticket), gate.is_front(ticket), gate.held_by(self.site))
            };
            if parked && front && self.pause.is_none() {
                // Nudged: the one ahead took the last permits, or is a reader.
                self.pause = Some(self.pause_after_refusal(self.started, None, false));
            }
            let pause = self.pause.as_ref().filter(|_| parked && front);
            let keeps_place = parked && !front && self.queues_in_redis();
            let suspect = own_guard.filter(|_| !self.warned);
            let alarm = [
                keeps_place.then(|| self.placed + (self.allowance() / 3).max(LEAST_ROUND_TRIP)),
                suspect.map(|_| self.started + SUSPICIOUS),
            ];
            let alarm = alarm.into_iter().flatten().min().unwrap_or(Tick::NEVER);
            let paused = async {
                match pause {
                    Some(pause) => pause.over().await,
                    None => std::future::pending().await,
                }
            };
            tokio::select! {
                biased;
                event = alarm.limit(job.outcome_or_nudge()) => match event {
                    Some(Some(outcome)) => return outcome,
                    Some(None) => {}
                    None => self.ring(keeps_place),
                },
                heard = paused => {
                    if heard && std::mem::take(&mut self.standing_back) {
                        self.gate().courtesy().stood_back(true);
                    }
                    self.gate().launch(self.claim.ticket);
                }
            }
        }
    }

    fn ring(&mut self, keeps_place: bool) {
        let Claim { target, gate, ticket, .. } = self.claim.clone();
        let mut gate = gate.open(&target.engine);
        let own_guard = gate
            .held_by(self.site)
            .filter(|_| !self.warned && self.started.elapsed() >= SUSPICIOUS);
        if keeps_place && gate.is_parked(ticket) {
            gate.send(ticket, &self.prepare(true), target.traits);
        }
        drop(gate);
        if let Some(guard) = own_guard {
            self.warned = true;
            observe::waits_on_itself(&target, guard.location, self.site.location);
        }
    }

    /// Returns a grant, or prepares the next try.
    fn digest(&mut self, outcome: Outcome) -> Result<Option<(Answer, Lease)>> {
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
            Reply::Done(_) => {
                if standing_back {
                    self.gate().courtesy().stood_back(false);
                }
                return self.accept(answer);
            }
            Reply::Busy { .. } if !self.lines_up() => return Err(target.busy()),
            Reply::Busy { .. } if self.placing => None,
            Reply::Busy { retry_in, by_rust } => {
                self.refusals += 1;
                let mut gate = self.gate();
                if standing_back {
                    gate.courtesy().stood_back(true);
                }
                gate.courtesy().refused(by_rust, answer.sent);
                drop(gate);
                Some(self.pause_after_refusal(answer.sent, retry_in, by_rust))
            }
            Reply::Yielded => Some(self.stand_back()),
            Reply::Absent => return Err(target.lost("the hold that it builds on is gone")),
            reply => return Err(target.rejected(reply)),
        };
        if self.queues_in_redis() {
            (self.left_traces, self.placed) = (true, answer.sent);
        }
        self.contended = true;
        let job = self.prepare(false);
        let mut gate = self.gate();
        gate.park(self.claim.ticket, &job, target.traits);
        if self.pause.is_none() && gate.is_front(self.claim.ticket) {
            gate.advance();
        }
        Ok(None)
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

    fn pause_after_refusal(&self, asked: Tick, retry_in: Option<Duration>, by_rust: bool) -> Pause {
        let name = self.claim.target.kind.channel(&self.claim.owner);
        let mut gate = self.gate();
        let crowded = gate.courtesy().heard() >= 2 || self.refusals >= 3;
        Pause {
            channel: name.map(|name| gate.listen(name, Tick::now()).0),
            reason: Reason::Refused { asked, retry_in, refusals: self.refusals },
            hesitate: by_rust && crowded && !self.queues_in_redis(),
        }
    }

    fn stand_back(&mut self) -> Pause {
        self.standing_back = true;
        let target = &self.claim.target;
        let mut gate = self.gate();
        let (heard, grace) = (gate.courtesy().heard(), gate.courtesy().grace(target.traits));
        let name = target.kind.channel(&self.claim.owner).filter(|_| heard > 0);
        let (channel, echoed) = name.map(|name| gate.listen(name, Tick::now())).unzip();
        Pause {
            channel,
            reason: Reason::StandingBack { echoed: echoed.unwrap_or(0), grace },
            hesitate: heard >= 2,
        }
    }

    /// The deadline has passed. The lock is busy only if Redis is answering.
    async fn overtime(&mut self) -> Result<(Answer, Lease)> {
        if self.standing_back {
            self.gate().launch(self.claim.ticket);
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
            job.pending_since()
                .is_some_and(|since| job.has_failed() || now - since >= LEAST_ROUND_TRIP)
        };
        let front = self.gate().front_job();
        match [self.job.clone(), front].into_iter().flatten().find(troubled) {
            Some(job) => Err(job.overdue().harmless(&target.name)),
            None => Err(target.busy()),
        }
    }

    /// Hands the claim on to its holder. Returns the number in the grant.
    fn granted(&mut self, answer: &Answer) -> u64 {
        let number = if let Reply::Done(number) = answer.reply { number.max(0) as u64 } else { 0 };
        self.succeeded = true;
        let access = self.claim.target.traits.access;
        self.gate().granted(self.claim.ticket, access, number, self.site, Tick::now());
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
            let unanswered =
                outcome.as_ref().map_or_else(|failure| failure.uncertain, |answer| answer.repeated);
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
