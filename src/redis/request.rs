//! One operation on its way through Redis, across all its retries. The caller and the I/O thread share it.

use std::{
    future::poll_fn,
    sync::Arc,
    task::{Poll, Waker},
    time::Duration,
};

use parking_lot::Mutex;

use super::failure::{Failure, Fault};
use crate::{
    clock::Tick,
    protocol::{Operation, Reply},
    state::{Persistence, Retry, Tombstone},
};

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
    outcome.as_ref().map_or_else(|failure| failure.in_doubt, |answer| answer.repeated)
}

/// Which of a master's two send queues takes a request. Renewals have their own, with its own connection,
/// so that they never queue behind a backlog.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Route {
    Commands,
    Renewals,
}

pub(crate) struct Request {
    pub(super) operation: Operation,
    pub route: Route,
    /// Whether even its first copy leaves a tombstone.
    supersedes: bool,
    pub created: Tick,
    state: Mutex<State>,
}

type Callback = Box<dyn FnOnce(&Outcome) + Send>;

struct State {
    retry: Retry,
    last_failure: Option<Failure>,
    progress: Progress,
}

enum Progress {
    Pending { callback: Option<Callback>, waker: Option<Waker> },
    Finished(Outcome),
}

impl Request {
    /// A request that is retried for as long as `patience`.
    pub fn new(operation: Operation, persistence: Persistence, patience: Duration) -> Self {
        let created = Tick::now();
        let retry = Retry::new(operation.effect, persistence, created + patience);
        let progress = Progress::Pending { callback: None, waker: None };
        let state = Mutex::new(State { retry, last_failure: None, progress });
        Self { operation, route: Route::Commands, supersedes: false, created, state }
    }

    pub fn by(self, route: Route) -> Self {
        Self { route, ..self }
    }

    /// Makes it leave a tombstone, so that nothing that this client has sent on its name runs after it.
    pub fn superseding(self) -> Self {
        Self { supersedes: true, ..self }
    }

    /// Has the I/O thread run `callback` with the outcome, before it wakes whoever awaits that.
    pub fn then(mut self, callback: impl FnOnce(&Outcome) + Send + 'static) -> Arc<Self> {
        self.state.get_mut().progress =
            Progress::Pending { callback: Some(Box::new(callback)), waker: None };
        Arc::new(self)
    }

    pub fn outcome(&self) -> impl Future<Output = Outcome> {
        poll_fn(|cx| match &mut self.state.lock().progress {
            Progress::Finished(outcome) => Poll::Ready(outcome.clone()),
            Progress::Pending { waker, .. } => {
                *waker = Some(cx.waker().clone());
                Poll::Pending
            }
        })
    }

    /// The outcome if there is one, or else what keeps it.
    pub fn outcome_now(&self) -> Outcome {
        let state = self.state.lock();
        match &state.progress {
            Progress::Finished(outcome) => outcome.clone(),
            Progress::Pending { .. } => Err(state.overdue()),
        }
    }

    pub fn is_finished(&self) -> bool {
        matches!(self.state.lock().progress, Progress::Finished(_))
    }

    /// Whether a copy of it, or the connection that it waits for, has failed.
    pub fn has_failed(&self) -> bool {
        self.state.lock().last_failure.is_some()
    }

    /// Gives it its outcome, unless it has one.
    pub fn finish(&self, outcome: Outcome) {
        let mut state = self.state.lock();
        let Progress::Pending { callback, .. } = &mut state.progress else { return };
        if let Some(callback) = callback.take() {
            parking_lot::MutexGuard::unlocked(&mut state, || callback(&outcome));
        }
        let before = std::mem::replace(&mut state.progress, Progress::Finished(outcome));
        drop(state);
        if let Progress::Pending { waker: Some(waker), .. } = before {
            waker.wake();
        }
    }

    pub(super) fn answer(&self, reply: Reply, sent: Tick) {
        let repeated = self.retry(|retry| retry.is_in_doubt());
        self.finish(Ok(Answer { reply, sent, repeated }));
    }

    /// Ends it with the last failure that it met.
    pub(super) fn give_up(&self) {
        self.finish(self.outcome_now());
    }

    /// Ends it with `failure`.
    pub(super) fn fail(&self, failure: Failure) {
        self.note(failure);
        self.give_up();
    }

    /// Remembers a failure, for the error that it may end with.
    pub(super) fn note(&self, failure: Failure) {
        self.state.lock().last_failure = Some(failure);
    }

    /// It waits for a connection, which may have been `refused`. Returns whether it should go on waiting,
    /// and otherwise ends it.
    pub(super) fn outlasts(&self, refused: bool, now: Tick) -> bool {
        let goes_on = self.retry(|retry| {
            retry.may_send(now) && (!refused || retry.persistence() == Persistence::Cleanup)
        });
        if !goes_on {
            self.give_up();
        }
        goes_on
    }

    /// Notes that a copy leaves now. If none may, it ends the request and returns `None`.
    pub(super) fn send(&self, now: Tick) -> Option<Tombstone> {
        let tombstone = self.retry(|retry| retry.send(now));
        if tombstone.is_none() {
            self.give_up();
        }
        tombstone.map(|usual| if self.supersedes { Tombstone::Leave } else { usual })
    }

    pub(super) fn retry<T>(&self, act: impl FnOnce(&mut Retry) -> T) -> T {
        act(&mut self.state.lock().retry)
    }
}

impl State {
    fn overdue(&self) -> Failure {
        let failure = match &self.last_failure {
            _ if self.retry.is_awaiting_replicas() => Failure::unacknowledged(),
            Some(failure) => failure.clone(),
            None => Failure::new(Fault::Unreachable, "no answer in time"),
        };
        Failure { in_doubt: self.retry.may_have_run(), ..failure }
    }
}
