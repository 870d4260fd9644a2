//! A name's wait queue in action. [`WaitQueue`] decides who asks Redis when. This sends those requests,
//! listens for release messages, and wakes the callers.
//!
//! Everything happens in [`Queue::update`], on whichever thread has news: a caller that arrives, leaves or
//! releases, or the I/O thread with a reply, a message or a timer. A caller is woken only for its result.

mod acquire;
mod release;
mod waiter;

use std::{collections::BTreeMap, sync::Arc, task::Waker, time::Duration};

use bytes::Bytes;
use parking_lot::{Mutex, MutexGuard};
use smallvec::SmallVec;

use self::release::RunningStreak;
pub(crate) use self::waiter::Mode;
pub(super) use self::{
    release::Leaving,
    waiter::{Grant, Waiter},
};
use super::{
    context::Context,
    schedule::{Key, Schedule},
    wait::CallSite,
};
use crate::{
    clock::Tick,
    protocol::Family,
    redis::{Outcome, Request, Subscription},
    state::{Ticket, WaitQueue},
};

/// A queue and its subscription outlive their use by this long, so that a busy lock keeps them.
const LINGER: Duration = Duration::from_millis(150);

pub(super) struct Queue {
    pub name: (Family, Bytes),
    context: Arc<Context>,
    schedule: Arc<Schedule<Arc<Queue>>>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    order: WaitQueue,
    /// Every call that has neither collected its result nor been cleaned up after.
    waiters: BTreeMap<Ticket, Box<Waiter>>,
    last_ticket: Ticket,
    /// How many holds have yet to give their `Holding` back, and who took the latest.
    holders: u32,
    last_holder: Option<CallSite>,
    streak: Option<Box<RunningStreak>>,
    /// With the time of the last refusal.
    subscription: Option<(Subscription, Tick)>,
    /// For a fair lock: the first waiter, and when it must next show that it is alive.
    sign_of_life: Option<(Ticket, Tick)>,
    /// When to free what an idle queue does not need; `NEVER` once that is done.
    tidy_at: Tick,
    timer: Option<Key>,
}

/// A queue while it is locked, with what must be done when it is unlocked.
struct Update<'a> {
    queue: &'a Arc<Queue>,
    state: MutexGuard<'a, State>,
    now: Tick,
    /// They leave together, so a release and the next acquire share a round trip.
    requests: SmallVec<Arc<Request>, 2>,
    wakers: SmallVec<Waker, 1>,
    finished: Vec<(Arc<Request>, Outcome)>,
}

impl Queue {
    pub fn new(
        name: (Family, Bytes),
        context: Arc<Context>,
        schedule: Arc<Schedule<Arc<Self>>>,
    ) -> Arc<Self> {
        Arc::new(Self { name, context, schedule, state: Mutex::default() })
    }

    /// Applies `change`, and then does whatever has become due.
    fn update<T>(self: &Arc<Self>, change: impl FnOnce(&mut Update<'_>) -> T) -> T {
        self.update_in_background(|update| {
            update.state.tidy_at = update.now + LINGER;
            change(update)
        })
    }

    /// As `update`, for a message or a timer, which do not keep an idle queue alive.
    fn update_in_background<T>(self: &Arc<Self>, change: impl FnOnce(&mut Update<'_>) -> T) -> T {
        let (state, now) = (self.state.lock(), Tick::now());
        let (requests, wakers, finished) = Default::default();
        let mut update = Update { queue: self, state, now, requests, wakers, finished };
        let result = change(&mut update);
        update.send_acquires();
        update.send_sign_of_life();
        update.send_confirmation();
        update.set_timer();
        let Update { state, requests, wakers, finished, .. } = update;
        // Submitted under the lock, so that requests leave in the order in which they were decided.
        if !requests.is_empty() {
            self.context.redis.submit(requests);
        }
        drop(state);
        wakers.into_iter().for_each(Waker::wake);
        finished.into_iter().for_each(|(request, outcome)| request.finish(outcome));
        result
    }

    /// The queue's entry on the schedule is due.
    pub fn on_timer(self: &Arc<Self>, key: Key) {
        self.schedule.remove(key);
        self.update_in_background(|update| {
            let (state, now) = (&mut *update.state, update.now);
            state.timer.take_if(|timer| *timer == key);
            let is_needed = state.order.needs_messages();
            state.subscription.take_if(|(_, refused)| !is_needed && now - *refused >= LINGER);
            if now >= state.tidy_at {
                state.tidy_at = Tick::NEVER;
                state.order.shrink();
                // An empty map keeps a node, which a million held locks would pay for.
                if state.waiters.is_empty() {
                    state.waiters = BTreeMap::new();
                }
            }
        });
    }

    /// Whether nobody local has had or wanted the lock for a while.
    pub fn is_idle(&self) -> bool {
        let state = self.state.lock();
        let has_waiters = !state.waiters.is_empty() || !state.order.is_empty();
        state.tidy_at == Tick::NEVER && state.holders == 0 && !has_waiters
    }

    /// When a caller that does not wait may ask.
    pub fn gap_ends(&self) -> Tick {
        self.state.lock().order.fairness.gap_ends_for_tries
    }

    /// Where the latest local hold was taken, if `waiter`'s task took it.
    pub fn held_by(&self, waiter: CallSite) -> Option<CallSite> {
        self.state.lock().last_holder.filter(|holder| holder.caller == waiter.caller)
    }
}

impl Update<'_> {
    /// The timer is only moved to an earlier time. If it fires too early, it is set again.
    fn set_timer(&mut self) {
        let state = &mut *self.state;
        let ask_at = state.order.next_to_ask().map_or(Tick::NEVER, |(_, at)| at);
        let confirm_at =
            state.streak.as_ref().map_or(Tick::NEVER, |streak| streak.confirmation_due());
        let alive_at = state.sign_of_life.map_or(Tick::NEVER, |(_, due)| due);
        let due = ask_at.min(alive_at).min(confirm_at).min(state.tidy_at);
        if due < state.timer.map_or(Tick::NEVER, |timer| timer.due) {
            let key = self.queue.schedule.new_key(due);
            self.queue.schedule.insert(key, self.queue.clone(), state.timer.replace(key));
        }
    }

    /// Listens on `channel` from now on, in place of any other.
    fn listen(&mut self, channel: Bytes) -> &Subscription {
        let kept = self.state.subscription.take().filter(|(kept, _)| *kept.channel() == channel);
        let subscription = kept.map_or_else(
            || {
                let queue = Arc::downgrade(self.queue);
                self.queue.context.redis.subscribe(channel, move || {
                    if let Some(queue) = queue.upgrade() {
                        queue
                            .update_in_background(|update| update.state.order.notified(update.now));
                    }
                })
            },
            |(kept, _)| kept,
        );
        &self.state.subscription.insert((subscription, self.now)).0
    }
}
