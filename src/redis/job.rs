//! One operation on its way through Redis, across all its retries.

use std::{
    future::poll_fn,
    sync::Arc,
    task::{Poll, Waker},
    time::Duration,
};

use parking_lot::Mutex;

use super::{Failure, Fault};
use crate::{
    clock::Tick,
    protocol::{Effect, Operation, Reply, Voice},
};

/// How often a change is repeated while no replica acknowledges it.
const MOST_UNACKNOWLEDGED: u8 = 4;

pub(crate) type Outcome = Result<Answer, Failure>;

#[derive(Clone, Debug)]
pub(crate) struct Answer {
    pub reply: Reply,
    /// Just before the copy that got this reply was sent.
    pub sent: Tick,
    /// Whether an earlier copy may have run.
    pub repeated: bool,
}

/// Whether a copy may have run that this outcome does not account for.
pub(crate) fn leaves_doubt(outcome: &Outcome) -> bool {
    outcome.as_ref().map_or_else(|failure| failure.uncertain, |answer| answer.repeated)
}

/// Finishes once; the first outcome wins.
pub(crate) struct Job {
    pub operation: Operation,
    /// For how long after its submission it is retried.
    patience: Duration,
    state: Mutex<State>,
}

type Sequel = Box<dyn FnOnce(&Outcome) + Send>;

#[derive(Default)]
struct State {
    outcome: Option<Outcome>,
    waker: Option<Waker>,
    sequel: Option<Sequel>,
    /// Set while the process should not end without this job.
    debt: Option<Arc<()>>,
    submitted: Option<Tick>,
    last_failure: Option<Failure>,
    manner: Manner,
    tries: u32,
    in_flight: u8,
    unacknowledged: u8,
    /// Whether a copy other than the latest may have run, and whether one of those will never answer.
    uncertain: bool,
    unanswered: bool,
    /// When a copy was sent that found nothing, while another has yet to answer.
    absent_at: Option<Tick>,
    cancelled: bool,
    rescued: bool,
    awaits_replicas: bool,
    /// Whether a copy was allowed to withhold its message.
    hushed: bool,
    awaited: bool,
    embargoed: bool,
}

/// How the next copy is sent.
#[derive(Clone, Copy, Default)]
pub(super) struct Manner {
    /// Leaves a tombstone first.
    pub fenced: bool,
    /// Skipped if more listeners than this heard a release in the same call.
    pub courtesy: Option<u32>,
    /// In a call of its own.
    pub alone: bool,
    /// After `ASKING`.
    pub asking: bool,
    pub voice: Voice,
}

/// Keeps a job's outcome from its caller until this is dropped, or the caller's deadline passes.
pub(super) struct Embargo(Arc<Job>);

impl Drop for Embargo {
    fn drop(&mut self) {
        self.0.state.lock().embargoed = false;
        self.0.take_waker().into_iter().for_each(Waker::wake);
    }
}

impl State {
    fn failure(&self, failure: Failure) -> Failure {
        Failure { uncertain: self.uncertain || self.in_flight > 0, ..failure }
    }
}

impl Job {
    pub fn new(operation: Operation, patience: Duration) -> Arc<Self> {
        Arc::new(Self { operation, patience, state: Mutex::default() })
    }

    /// Makes it fence off everything that this client has sent on its name before.
    pub fn fence(&self) {
        self.state.lock().manner.fenced = true;
    }

    /// Notes whether a caller waits for this release.
    pub fn set_awaited(&self, awaited: bool) {
        self.state.lock().awaited = awaited;
    }

    pub fn yield_above(&self, listeners: u32) {
        self.state.lock().manner.courtesy = Some(listeners);
    }

    /// Runs `sequel` with the outcome, on whichever thread finishes the job, or here if one has.
    pub fn then(&self, debt: Option<Arc<()>>, sequel: impl FnOnce(&Outcome) + Send + 'static) {
        let mut state = self.state.lock();
        if let Some(outcome) = state.outcome.clone() {
            drop(state);
            sequel(&outcome);
        } else {
            state.sequel = Some(Box::new(sequel));
            state.debt = debt;
        }
    }

    /// No further copy is sent. One that is on its way still gets its answer.
    pub fn cancel(&self) {
        let mut state = self.state.lock();
        state.cancelled = true;
        if state.in_flight == 0 && state.outcome.is_none() {
            drop(state);
            self.fail(Failure::cancelled());
        }
    }

    pub fn submitted(&self) -> Option<Tick> {
        self.state.lock().submitted
    }

    pub fn outcome(&self) -> impl Future<Output = Outcome> {
        poll_fn(|cx| {
            let mut state = self.state.lock();
            if let Some(outcome) = state.outcome.as_ref().filter(|_| !state.embargoed) {
                return Poll::Ready(outcome.clone());
            }
            state.waker = Some(cx.waker().clone());
            Poll::Pending
        })
    }

    /// The outcome, or what keeps it if there is none by `deadline`. The job goes on.
    pub async fn outcome_by(&self, deadline: Tick) -> Outcome {
        deadline.limit(self.outcome()).await.unwrap_or_else(|| {
            let state = self.state.lock();
            let absent = |sent| Ok(Answer { reply: Reply::Absent, sent, repeated: true });
            let known = state.outcome.clone().or(state.absent_at.map(absent));
            drop(state);
            known.unwrap_or_else(|| Err(self.overdue()))
        })
    }

    /// When it was submitted, if it has been and is unfinished.
    pub fn pending_since(&self) -> Option<Tick> {
        let state = self.state.lock();
        state.submitted.filter(|_| state.outcome.is_none())
    }

    pub fn has_failed(&self) -> bool {
        self.state.lock().last_failure.is_some()
    }

    /// Why there is no outcome yet.
    pub fn overdue(&self) -> Failure {
        let state = self.state.lock();
        state.failure(match &state.last_failure {
            _ if state.awaits_replicas => Failure::unacknowledged(),
            Some(failure) => failure.clone(),
            None => Failure::new(Fault::Unreachable, "no answer in time"),
        })
    }

    pub fn answer(&self, reply: Reply, sent: Tick) {
        if reply != Reply::Absent {
            return self.finish(|state| Ok(Answer { reply, sent, repeated: state.uncertain }));
        }
        // Another copy may be why it is absent. If that one will answer too, its answer tells.
        let mut state = self.state.lock();
        if state.in_flight > 1 && !state.unanswered {
            state.in_flight -= 1;
            state.absent_at = Some(sent);
        } else {
            drop(state);
            self.finish(|state| Ok(Answer { reply, sent, repeated: state.unanswered }));
        }
    }

    pub fn fail(&self, failure: Failure) {
        self.finish(|state| Err(state.failure(failure)));
    }

    fn finish(&self, outcome: impl FnOnce(&State) -> Outcome) {
        let mut state = self.state.lock();
        if state.outcome.is_some() {
            return;
        }
        let outcome = outcome(&state);
        let sequel = state.sequel.take().map(|sequel| (sequel, outcome.clone()));
        state.outcome = Some(outcome);
        let embargoed = state.embargoed;
        let (waker, _debt) = (state.waker.take_if(|_| !embargoed), state.debt.take());
        drop(state);
        if let Some((sequel, outcome)) = sequel {
            sequel(&outcome);
        }
        if let Some(waker) = waker {
            waker.wake();
        }
    }

    /// Fails it without its sequel, for when nothing can be sent any more.
    pub(super) fn discard(&self, failure: Failure) {
        let _sequel = self.state.lock().sequel.take();
        self.fail(failure);
    }

    pub(super) fn submit(&self, now: Tick) {
        self.state.lock().submitted.get_or_insert(now);
    }

    /// Notes that a copy is about to be sent, or returns `None` if none should be. A batch that is
    /// followed by `WAIT` is `replicated`, and one that is sent during a spell is `hushing`.
    pub(super) fn depart(&self, now: Tick, replicated: bool, hushing: bool) -> Option<Manner> {
        let mut state = self.state.lock();
        // A receipt may have expired by the time that a stalled runtime gets to the retry.
        if state.outcome.is_some()
            || state.cancelled
            || state.uncertain && self.is_late(&state, now)
        {
            return None;
        }
        state.uncertain |= state.in_flight > 0;
        state.in_flight += 1;
        state.tries += 1;
        let mut manner = state.manner;
        // A replay that wrote nothing would have its WAIT answered at once.
        manner.fenced |= state.uncertain
            && match self.operation.effect {
                Effect::Reads => false,
                Effect::Removes => replicated,
                Effect::Writes | Effect::Breaks => true,
            };
        if state.hushed && state.uncertain {
            manner.voice = Voice::Insistent;
        } else if hushing && !state.uncertain && self.operation.unlock_channel().is_some() {
            (manner.voice, state.hushed) = (Voice::Hushed, true);
        }
        (state.manner.courtesy, state.manner.asking) = (None, false);
        Some(manner)
    }

    /// Notes that a copy came back without an answer, and whether it may have run.
    pub(super) fn bounce(&self, may_have_run: bool) {
        let mut state = self.state.lock();
        state.in_flight = state.in_flight.saturating_sub(1);
        state.uncertain |= may_have_run;
        state.unanswered |= may_have_run;
        state.awaits_replicas = false;
    }

    /// Notes that a part of it may have run and will never answer.
    pub(super) fn doubt(&self) {
        let mut state = self.state.lock();
        (state.uncertain, state.unanswered) = (true, true);
    }

    /// Notes that the master has answered, so that a delay from here on is the replicas'.
    pub(super) fn await_replicas(&self) {
        self.state.lock().awaits_replicas = true;
    }

    pub(super) fn adjust(&self, change: impl FnOnce(&mut Manner)) {
        change(&mut self.state.lock().manner);
    }

    /// Returns the number of tries so far if it should be sent again; otherwise fails it.
    pub(super) fn may_retry(&self, failure: Option<&Failure>, now: Tick) -> Option<u32> {
        let mut state = self.state.lock();
        if let Some(failure) = failure {
            state.unacknowledged += u8::from(failure.fault == Fault::Unacknowledged);
            state.last_failure = Some(failure.clone());
        }
        let hopeless = state.outcome.is_some()
            || state.cancelled
            || self.is_late(&state, now)
            || state.unacknowledged >= MOST_UNACKNOWLEDGED
            || state.uncertain && self.operation.effect == Effect::Breaks;
        let tries = state.tries;
        drop(state);
        if hopeless {
            self.fail(self.overdue());
        }
        (!hopeless).then_some(tries)
    }

    fn is_late(&self, state: &State, now: Tick) -> bool {
        state.submitted.is_some_and(|submitted| now >= submitted + self.patience)
    }

    /// Takes over the duty to wake whoever awaits it.
    pub(super) fn take_waker(&self) -> Option<Waker> {
        self.state.lock().waker.take()
    }

    /// `None` unless a caller is waiting for it.
    pub(super) fn embargo(self: &Arc<Self>) -> Option<Embargo> {
        let mut state = self.state.lock();
        (state.awaited && state.outcome.is_none()).then(|| {
            state.embargoed = true;
            Embargo(self.clone())
        })
    }

    pub(super) fn is_uncertain(&self) -> bool {
        self.state.lock().uncertain
    }

    pub(super) fn is_cancelled(&self) -> bool {
        self.state.lock().cancelled
    }

    pub(super) fn is_in_flight(&self) -> bool {
        self.state.lock().in_flight > 0
    }

    pub(super) fn is_owed(&self) -> bool {
        self.state.lock().debt.is_some()
    }

    /// True once, for a job that is owed and was submitted more than `age` ago.
    pub(super) fn needs_rescue(&self, now: Tick, age: Duration) -> bool {
        let mut state = self.state.lock();
        let due = state.debt.is_some() && state.submitted.is_some_and(|at| now >= at + age);
        due && !std::mem::replace(&mut state.rescued, true)
    }
}
