//! How a hold begins and ends in the queue: by a release in Redis, or by a hand-over within a
//! [`Streak`].

use std::sync::Arc;

use bytes::Bytes;
use tokio::sync::SetOnce;

use super::{
    Queue, Update,
    waiter::{Grant, Status},
};
use crate::{
    clock::Tick,
    lock::{context::Cleanup, resource::Resource, telemetry},
    protocol::{Access, Reply, Step},
    redis::{Answer, Failure, Fault, Outcome, Request},
    state::{Holding, Persistence, Streak, Ticket},
};

/// What a holder's last request does.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::lock) enum Leaving {
    /// It releases the lock, and is not sent if a waiter can take the field over instead.
    PassOn,
    Release,
    /// It leaves the lock to run out.
    Expire,
}

/// The streak that the current exclusive holder is part of.
pub(super) struct RunningStreak {
    state: Streak,
    resource: Arc<Resource>,
    field: Bytes,
    lost: Arc<SetOnce<()>>,
    confirmation: Confirmation,
    /// The unsent releases of earlier holders. Each gets the outcome of the first request that is sent
    /// after it, which shows whether the field was still there.
    unlocks: Vec<Arc<Request>>,
}

enum Confirmation {
    Idle,
    Sent(Arc<Request>),
    /// Nobody else is let in.
    Failed,
}

impl RunningStreak {
    pub fn confirmation_due(&self) -> Tick {
        match self.confirmation {
            Confirmation::Idle => self.state.confirmation_due(),
            Confirmation::Sent(_) | Confirmation::Failed => Tick::NEVER,
        }
    }
}

impl Queue {
    /// A holder leaves with `request`. Returns that, for its outcome. A hold that was lost has given its
    /// `holding` back before.
    pub fn release(
        self: &Arc<Self>,
        resource: &Arc<Resource>,
        holding: Option<Holding>,
        leaving: Leaving,
        request: Request,
        cleanup: Cleanup,
    ) -> Arc<Request> {
        self.update(|update| update.release(resource, holding, leaving, request, cleanup))
    }

    /// A hold is over without a request: it is `lost`, or else left as it is in Redis.
    pub fn end_hold(self: &Arc<Self>, holding: Holding, lost: bool) {
        let outcome = match lost {
            true => Ok(Answer { reply: Reply::Absent, sent: Tick::now(), repeated: false }),
            false => Err(Failure::new(Fault::Unreachable, "no confirmation came")),
        };
        self.update(|update| update.end_hold(holding, Some(outcome)));
    }
}

impl Update<'_> {
    /// Redis has granted a waiter's acquire. That also confirms the waiters behind it, so a streak begins.
    pub(super) fn begin_hold(&mut self, ticket: Ticket, number: i64, sent: Tick) -> Option<Grant> {
        let waiter = self.waiter(ticket)?;
        let (resource, field, may_join) =
            (waiter.resource.clone(), waiter.field.clone(), waiter.may_join_streak());
        if resource.traits.access == Access::Exclusive {
            // If there is an earlier streak, it was lost without anybody noticing.
            let absent = Ok(Answer { reply: Reply::Absent, sent, repeated: false });
            self.lose_streak(&absent);
        }
        let (state, now) = (&mut *self.state, self.now);
        let holding = state.order.granted(ticket, resource.traits, number, sent, now);
        state.holders += 1;
        let streak_lost = (may_join && state.waiters.len() > 1).then(|| {
            let streak = state.streak.insert(Box::new(RunningStreak {
                state: Streak::new(sent, now, state.order.fairness.round_trip()),
                resource,
                field: field.clone(),
                lost: Arc::default(),
                confirmation: Confirmation::Idle,
                unlocks: Vec::new(),
            }));
            streak.lost.clone()
        });
        Some(Grant { field, sent, number, holding, streak_lost, delays_shutdown: None })
    }

    pub(super) fn release(
        &mut self,
        resource: &Arc<Resource>,
        mut holding: Option<Holding>,
        leaving: Leaving,
        request: Request,
        cleanup: Cleanup,
    ) -> Arc<Request> {
        if leaving == Leaving::PassOn && self.hand_over(&mut holding) {
            let unlock = Arc::new(request);
            self.state.streak.iter_mut().for_each(|streak| streak.unlocks.push(unlock.clone()));
            return unlock;
        }
        let unlocks =
            holding.as_ref().map(|holding| self.stop_counting(holding)).unwrap_or_default();
        match holding {
            Some(holding) if leaving == Leaving::Expire => drop(self.state.order.forget(holding)),
            Some(holding) => self.state.order.released(holding, self.now),
            None => {}
        }
        let (queue, resource) = (self.queue.clone(), resource.clone());
        let request = request.then(move |outcome| {
            telemetry::released(&resource, outcome);
            queue.update(|update| update.count_listeners(outcome));
            unlocks.iter().for_each(|unlock| unlock.finish(outcome.clone()));
            drop(cleanup);
        });
        self.requests.push(request.clone());
        request
    }

    /// Passes `holding` on to the first waiter, if that is confirmed. Returns whether it did.
    fn hand_over(&mut self, holding: &mut Option<Holding>) -> bool {
        let (state, now) = (&mut *self.state, self.now);
        if let Some(streak) = state
            .streak
            .as_mut()
            .filter(|streak| !matches!(streak.confirmation, Confirmation::Failed))
            && let Some((ticket, arrived)) =
                holding.as_ref().and_then(|holding| state.order.successor(holding, now))
            && state.waiters.get(&ticket).is_some_and(|waiter| waiter.may_join_streak())
            && let Some(sent) = streak.state.admit(arrived, now)
            && let Some(holding) = holding.take()
        {
            let (holding, streak_lost) =
                (state.order.hand_over(holding, ticket, now), Some(streak.lost.clone()));
            let grant = Grant {
                field: streak.field.clone(),
                sent,
                number: 0,
                holding,
                streak_lost,
                delays_shutdown: None,
            };
            state.last_holder = None;
            self.set_status(ticket, Status::Granted(grant));
            return true;
        }
        false
    }

    /// A hold ends without a request. `outcome` is for the earlier holders of its streak.
    pub(super) fn end_hold(&mut self, holding: Holding, outcome: Option<Outcome>) {
        let unlocks = self.stop_counting(&holding);
        self.finished.extend(unlocks.into_iter().zip(outcome.into_iter().cycle()));
        self.state.order.forget(holding);
    }

    /// Ends the streak that a leaving holder is part of. Returns the unlocks that still await an outcome.
    fn stop_counting(&mut self, holding: &Holding) -> Vec<Arc<Request>> {
        let state = &mut *self.state;
        state.holders -= 1;
        state.last_holder = None;
        let is_its_streak = |streak: &mut Box<RunningStreak>| {
            state.order.is_current(holding) && holding.traits == streak.resource.traits
        };
        let Some(streak) = state.streak.take_if(is_its_streak) else { return Vec::new() };
        if let Confirmation::Sent(request) = &streak.confirmation {
            self.queue.context.redis.cancel(request);
        }
        streak.unlocks
    }

    /// The streak's field is gone from Redis. Its holder and the earlier ones are told.
    fn lose_streak(&mut self, outcome: &Outcome) {
        if let Some(streak) = self.state.streak.take() {
            let _ = streak.lost.set(());
            self.finished
                .extend(streak.unlocks.into_iter().map(|unlock| (unlock, outcome.clone())));
        }
    }

    pub(super) fn send_confirmation(&mut self) {
        let (queue, now) = (self.queue, self.now);
        let Some(streak) =
            self.state.streak.as_mut().filter(|streak| streak.confirmation_due() <= now)
        else {
            return;
        };
        let step = Step::Confirm(queue.context.config.watchdog_timeout);
        let operation = streak.resource.kind.step(&streak.field, step);
        let (queue, field) = (queue.clone(), streak.field.clone());
        let request = Request::new(operation, Persistence::Call, streak.resource.patience()).then(
            move |outcome| queue.update(|update| update.confirmation_answered(&field, outcome)),
        );
        streak.confirmation = Confirmation::Sent(request.clone());
        self.requests.push(request);
    }

    fn confirmation_answered(&mut self, field: &Bytes, outcome: &Outcome) {
        self.count_listeners(outcome);
        let (state, now) = (&mut *self.state, self.now);
        let Some(streak) = state.streak.as_mut().filter(|streak| streak.field == field) else {
            return;
        };
        let answered_until = match outcome {
            Ok(Answer { reply: Reply::Done(_), sent, .. }) => {
                streak.state.confirm(*sent, now, state.order.fairness.round_trip());
                streak.confirmation = Confirmation::Idle;
                *sent
            }
            // A repeated confirmation, unlike a repeated release, cannot have removed the field itself.
            Ok(answer) => {
                return self.lose_streak(&Ok(Answer { repeated: false, ..answer.clone() }));
            }
            Err(_) => {
                streak.confirmation = Confirmation::Failed;
                Tick::NEVER
            }
        };
        let answered = streak.unlocks.extract_if(.., |unlock| unlock.created < answered_until);
        self.finished.extend(answered.map(|unlock| (unlock, outcome.clone())));
    }

    /// A release or a confirmation replies with the number of listeners, this client included.
    fn count_listeners(&mut self, outcome: &Outcome) {
        if let Ok(Answer { reply: Reply::Done(listeners), sent, .. }) = *outcome {
            let own = self
                .state
                .subscription
                .as_ref()
                .map_or(0, |(subscription, _)| subscription.count());
            let fairness = &mut self.state.order.fairness;
            fairness.measured(self.now - sent);
            fairness.has_listeners = listeners > own;
        }
    }
}
