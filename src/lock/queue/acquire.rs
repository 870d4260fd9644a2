//! A waiter's way through the queue: arriving, asking, the reply, and giving up.

use std::{
    sync::Arc,
    task::{Context, Poll},
    time::Duration,
};

use super::{
    Leaving, Queue, Update,
    waiter::{Grant, Mode, Status, Waiter},
};
use crate::{
    clock::Tick,
    error::{Error, Result},
    lock::{
        context::Cleanup,
        telemetry,
        wait::{CallSite, FIRST_ANSWER, SILENCE},
    },
    protocol::{Access, Reply, Step},
    redis::{Answer, Failure, Fault, Outcome, Request, leaves_doubt},
    state::{Refusal, Ticket, backoff, jitter},
};

/// The first waiter for a fair lock shows this often that its client is alive: a third of `ALIVE_MS` in `lua/fair.lua`.
const SIGN_OF_LIFE: Duration = Duration::from_secs(2);
/// With more subscriptions than this, each waiter rechecks less often, to keep waiting cheap.
const RECHECKS_PER_INTERVAL: usize = 500;
/// Rechecks fall on multiples of this, so that those of many waiters travel together.
const RECHECK_GRID: Duration = Duration::from_millis(100);

const NOT_ADOPTABLE: &str = "there is no such hold to adopt: it has ended, was adopted, was not left \
    with `expire_in`, or both reads and writes";

impl Queue {
    /// Adds a call.
    pub fn enqueue(self: &Arc<Self>, waiter: Box<Waiter>) -> Ticket {
        self.update(|update| {
            let state = &mut *update.state;
            state.last_ticket += 1;
            let (ticket, waits) = (state.last_ticket, waiter.mode == Mode::Wait);
            // Checked under the lock, so that a shutdown finds every waiter. One that is missing is told
            // that the client is closed.
            if self.context.check_open().is_err() {
                return ticket;
            } else if waits {
                state.order.push(ticket, waiter.resource.traits, waiter.arrived);
            }
            state.waiters.insert(ticket, waiter);
            if waits {
                update.send_acquires()
            } else {
                update.ask_out_of_turn(ticket)
            }
            update.keep_place(ticket);
            ticket
        })
    }

    /// Takes the call's grant once it has one that `is_usable`; `Ok(None)` if that is not. Sets `waits`
    /// once it has been refused, or stands behind other callers.
    pub fn poll_grant(
        &self,
        ticket: Ticket,
        site: CallSite,
        waits: &mut bool,
        is_usable: impl FnOnce(&Grant) -> bool,
        cx: &Context<'_>,
    ) -> Poll<Result<Option<Grant>, Option<Error>>> {
        let mut state = self.state.lock();
        let Some(waiter) = state.waiters.get_mut(&ticket) else { return Poll::Ready(Err(None)) };
        *waits |= waiter.refusals > 0 || matches!(waiter.status, Status::Sleeping);
        match &waiter.status {
            Status::Sleeping | Status::Asking(_) => {
                waiter.waker = Some(cx.waker().clone());
                Poll::Pending
            }
            Status::Failed(error) => Poll::Ready(Err(Some(error.clone()))),
            Status::Abandoned(..) => Poll::Ready(Err(None)),
            Status::Granted(grant) if !is_usable(grant) => Poll::Ready(Ok(None)),
            Status::Granted(_) => {
                state.last_holder = Some(site);
                Poll::Ready(Ok(match state.waiters.remove(&ticket).map(|waiter| waiter.status) {
                    Some(Status::Granted(grant)) => Some(Grant {
                        delays_shutdown: Some(self.context.delay_shutdown()),
                        ..grant
                    }),
                    _ => None,
                }))
            }
        }
    }

    /// Renews a sleeping waiter's place in a fair queue.
    pub fn keep_place(self: &Arc<Self>, ticket: Ticket) {
        self.update(|update| update.keep_place(ticket));
    }

    /// The call's time is up. If Redis has not answered it yet, it asks now, past any waiters before it, so
    /// that waiting never fails where not waiting would succeed. Returns until when to await that answer.
    pub fn stop_waiting(self: &Arc<Self>, ticket: Ticket) -> Tick {
        self.update(|update| {
            let Some(waiter) = update.waiter(ticket).filter(|waiter| waiter.refusals == 0) else {
                return Tick::default();
            };
            if waiter.mode == Mode::Wait {
                waiter.mode = Mode::Try;
            }
            match &waiter.status {
                Status::Asking(request) => request.created + FIRST_ANSWER,
                Status::Sleeping => {
                    update.state.order.remove(ticket);
                    update.ask_out_of_turn(ticket);
                    update.now + FIRST_ANSWER
                }
                _ => Tick::default(),
            }
        })
    }

    /// Why the call has no grant. The lock is busy only if Redis or a local hold has shown that, and Redis
    /// has not fallen silent since. `None` means busy.
    pub fn why_overdue(&self, ticket: Ticket) -> Option<Failure> {
        let state = self.state.lock();
        let request = |ticket| match &state.waiters.get(&ticket)?.status {
            Status::Asking(request) | Status::Abandoned(request, _) => Some(request),
            _ => None,
        };
        let waiter = state.waiters.get(&ticket)?;
        let was_taken = waiter.refusals > 0 || state.order.was_taken(waiter.arrived);
        let is_in_trouble = |request: &&Arc<Request>| {
            !was_taken || request.has_failed() || request.created.elapsed() >= SILENCE
        };
        let mut requests =
            [Some(ticket), state.order.first_asking()].into_iter().flatten().filter_map(request);
        requests.find(is_in_trouble)?.outcome_now().err()
    }

    /// The caller has gone without a grant. Whatever it did in Redis is undone.
    pub fn abandon(self: &Arc<Self>, ticket: Ticket) {
        self.update(|update| update.abandon(ticket));
    }

    /// Abandons every call, and wakes the callers.
    pub fn close(self: &Arc<Self>) {
        self.update(|update| {
            // Last first, so that none is handed the lock of another.
            let tickets: Vec<_> = update.state.waiters.keys().rev().copied().collect();
            tickets.into_iter().for_each(|ticket| update.abandon(ticket));
        });
    }
}

impl Update<'_> {
    pub(super) fn waiter(&mut self, ticket: Ticket) -> Option<&mut Waiter> {
        self.state.waiters.get_mut(&ticket).map(|waiter| &mut **waiter)
    }

    /// Sends the acquires of the waiters whose turn it is.
    pub(super) fn send_acquires(&mut self) {
        while let Some(ticket) = self.state.order.start_asking(self.now) {
            self.ask(ticket);
        }
    }

    fn ask_out_of_turn(&mut self, ticket: Ticket) {
        // The waiters' gap is the longer one. Tries that fell into it would starve them.
        self.state.order.fairness.shorten_gap();
        self.send_acquires();
        let keeps_readers_out = self.state.order.keeps_readers_out();
        let Some(Waiter { mode, resource, .. }) = self.waiter(ticket) else { return };
        if keeps_readers_out && *mode == Mode::Try && resource.traits.access == Access::Shared {
            let busy = resource.busy();
            return self.set_status(ticket, Status::Failed(busy));
        }
        self.ask(ticket);
    }

    fn ask(&mut self, ticket: Ticket) {
        if let Some(request) = self.waiter(ticket).map(Waiter::acquire_request) {
            self.send(ticket, request, Update::acquire_answered);
        }
    }

    /// A fair waiter that sleeps needs a place in Redis. It does not ask for the lock until that is answered.
    fn keep_place(&mut self, ticket: Ticket) {
        let sleeping =
            self.waiter(ticket).filter(|waiter| matches!(waiter.status, Status::Sleeping));
        if let Some(request) = sleeping.and_then(|waiter| waiter.place_request()) {
            self.state.order.set_blocked(ticket, true);
            self.send(ticket, request, Update::place_answered);
        }
    }

    /// Renews the first fair waiter's place, if its rechecks are too rare to show that it is alive.
    pub(super) fn send_sign_of_life(&mut self) {
        let now = self.now;
        if let Some((ticket, _)) = self.state.sign_of_life.take_if(|(_, due)| *due <= now)
            && self.waiter(ticket).is_some()
        {
            self.state.sign_of_life = Some((ticket, now + SIGN_OF_LIFE));
            self.keep_place(ticket);
        }
    }

    fn send(
        &mut self,
        ticket: Ticket,
        request: Request,
        answered: fn(&mut Update<'_>, Ticket, &Outcome),
    ) {
        let queue = self.queue.clone();
        let request =
            request.then(move |outcome| queue.update(|update| answered(update, ticket, outcome)));
        self.requests.push(request.clone());
        self.waiter(ticket)
            .into_iter()
            .for_each(|waiter| waiter.status = Status::Asking(request.clone()));
    }

    fn acquire_answered(update: &mut Update<'_>, ticket: Ticket, outcome: &Outcome) {
        let now = update.now;
        match *outcome {
            Ok(Answer { reply: Reply::Done(number), sent, .. }) => {
                if let Some(grant) = update.begin_hold(ticket, number, sent) {
                    return update.set_status(ticket, Status::Granted(grant));
                }
            }
            Ok(Answer { reply: Reply::Busy { retry_in, free }, sent, .. }) => {
                let recheck_at = update.recheck_at(ticket, retry_in);
                update.state.order.refused(ticket, &Refusal { sent, free, recheck_at }, now);
            }
            _ => update.state.order.unanswered(ticket),
        }
        update.not_granted(ticket, outcome);
    }

    fn place_answered(update: &mut Update<'_>, ticket: Ticket, outcome: &Outcome) {
        update.state.order.set_blocked(ticket, false);
        update.not_granted(ticket, outcome);
    }

    /// The waiter sleeps on, or fails.
    fn not_granted(&mut self, ticket: Ticket, outcome: &Outcome) {
        let Some(waiter) = self.waiter(ticket) else { return };
        waiter.in_doubt |= leaves_doubt(outcome);
        let (resource, waits) = (waiter.resource.clone(), waiter.mode == Mode::Wait);
        let error = match outcome {
            Ok(Answer { reply: Reply::Busy { .. }, sent, .. }) => {
                waiter.place.iter_mut().for_each(|place| place.renewed = Some(*sent));
                waiter.refusals += u32::from(waits);
                if waits {
                    return self.set_status(ticket, Status::Sleeping);
                }
                resource.busy()
            }
            Ok(Answer { reply: Reply::Absent, .. }) if matches!(waiter.mode, Mode::Adopt(_)) => {
                resource.lost(NOT_ADOPTABLE)
            }
            Ok(Answer { reply: Reply::Absent, .. }) => {
                resource.lost("the hold that it builds on is gone")
            }
            Ok(answer) => resource.rejected(answer.reply.clone()),
            Err(failure) => {
                let gave_up =
                    matches!(&waiter.status, Status::Asking(request) if request.has_failed());
                if waits
                    && gave_up
                    && self.state.order.first_asking().is_none()
                    && matches!(failure.fault, Fault::Unreachable | Fault::Unacknowledged)
                {
                    self.fail_sleepers(failure);
                }
                failure.harmless(&resource.name)
            }
        };
        self.set_status(ticket, Status::Failed(error));
    }

    /// The first waiter has waited out an outage in vain. Each of the others would do so in its turn.
    fn fail_sleepers(&mut self, failure: &Failure) {
        let sleepers = self
            .state
            .waiters
            .iter()
            .filter(|(_, waiter)| matches!(waiter.status, Status::Sleeping));
        let errors =
            sleepers.map(|(&ticket, waiter)| (ticket, failure.harmless(&waiter.resource.name)));
        for (ticket, error) in errors.collect::<Vec<_>>() {
            self.set_status(ticket, Status::Failed(error));
        }
    }

    /// Gives a waiter its new status and wakes its caller, or cleans up if the caller has gone.
    pub(super) fn set_status(&mut self, ticket: Ticket, status: Status) {
        let state = &mut *self.state;
        let Some(waiter) = state.waiters.get_mut(&ticket) else { return };
        match (&status, &waiter.place) {
            // Nobody may pass it until it has left the queue in Redis.
            (Status::Failed(_), Some(_)) => state.order.set_blocked(ticket, true),
            (Status::Failed(_), None) => state.order.remove(ticket),
            _ => {}
        }
        // The first refusal wakes the caller too, which then reports that it waits.
        if !matches!(status, Status::Sleeping) || waiter.refusals == 1 {
            self.wakers.extend(waiter.waker.take());
        }
        if let Status::Abandoned(_, cleanup) = std::mem::replace(&mut waiter.status, status) {
            self.clean_up(ticket, cleanup);
        }
    }

    /// When a refused waiter should ask again if no message comes. Messages get lost, and expiry sends none.
    /// `retry_in` is the time after which Redis expects the lock to be free.
    fn recheck_at(&mut self, ticket: Ticket, retry_in: Option<Duration>) -> Tick {
        let (now, context) = (self.now, &self.queue.context);
        let is_waiting = |waiter: &&mut Waiter| {
            waiter.mode == Mode::Wait && matches!(waiter.status, Status::Asking(_))
        };
        let Some(waiter) = self.waiter(ticket).filter(is_waiting) else { return now };
        let name = waiter.place.as_ref().map(|place| place.name.clone());
        let (refusals, channel) =
            (waiter.refusals, waiter.resource.kind.channel(&name.clone().unwrap_or_default()));
        self.state.sign_of_life = name.map(|_| (ticket, now + SIGN_OF_LIFE));
        let recheck = match channel
            .map(|channel| self.listen(channel))
            .filter(|channel| !channel.is_denied())
        {
            None => now + backoff(Duration::from_millis(1), Duration::from_millis(64), refusals),
            Some(subscription) => {
                // Without a subscription only asking finds a release, however many others wait.
                let sharing =
                    if subscription.count() > 0 { context.redis.subscriptions() } else { 0 };
                let factor = (sharing / RECHECKS_PER_INTERVAL).max(1) as u32;
                let interval = jitter(context.config.recheck_interval.saturating_mul(factor));
                (now + interval).round_down(RECHECK_GRID.min(interval / 2))
            }
        };
        recheck.min(now + retry_in.unwrap_or(Duration::MAX))
    }

    fn abandon(&mut self, ticket: Ticket) {
        let context = &self.queue.context;
        let Some(waiter) = self.state.waiters.get_mut(&ticket) else { return };
        self.wakers.extend(waiter.waker.take());
        match &waiter.status {
            Status::Abandoned(..) => {}
            Status::Asking(request) => {
                context.redis.cancel(request);
                waiter.status = Status::Abandoned(request.clone(), context.cleanup());
            }
            _ => self.clean_up(ticket, context.cleanup()),
        }
    }

    /// Removes a waiter that has no request on its way, and undoes what it has in Redis.
    fn clean_up(&mut self, ticket: Ticket, cleanup: Cleanup) {
        let Some(waiter) = self.state.waiters.remove(&ticket) else { return };
        let undo = match &waiter.status {
            Status::Granted(grant) => waiter.undo(&grant.field, Step::Release),
            _ => waiter.withdrawal(),
        };
        let Waiter { resource, mode, status, place, .. } = *waiter;
        match (status, undo) {
            (Status::Granted(grant), None) => self.end_hold(grant.holding, None),
            (Status::Granted(grant), Some(undo)) => {
                let leaving =
                    if matches!(mode, Mode::Adopt(_)) { Leaving::Expire } else { Leaving::PassOn };
                self.release(&resource, Some(grant.holding), leaving, undo, cleanup);
            }
            (_, Some(withdrawal)) => {
                // If the next local waiter asked now, Redis could find this one's place at the head, and
                // let it pass the other clients' waiters that stand between them.
                if place.is_some() {
                    self.state.order.set_blocked(ticket, true)
                } else {
                    self.state.order.remove(ticket)
                }
                let queue = self.queue.clone();
                self.requests.push(withdrawal.then(move |outcome| {
                    telemetry::released(&resource, outcome);
                    queue.update(|update| update.state.order.remove(ticket));
                    drop(cleanup);
                }));
            }
            (_, None) => self.state.order.remove(ticket),
        }
    }
}
