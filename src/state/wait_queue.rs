//! This client's waiters for one name, and which of them asks Redis when.
//!
//! Exclusion is Redis's alone. The queue gives order, and spares Redis the requests that it would
//! refuse. It keeps an estimate of how much of the lock is free, and lets waiters ask in their order of
//! arrival while they fit. If the first does not fit, it asks only on a sign that the estimate is out of
//! date: a message, or the time for a recheck.
//!
//! To treat all kinds alike, a lock counts as `WHOLE` permits, of which a reader takes one and an
//! exclusive holder all.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use super::fairness::Fairness;
use crate::{
    clock::Tick,
    protocol::{Access, Traits},
};

const WHOLE: i64 = 1 << 40;

/// After a local grant, the first waiter counts on the local release to send its acquire along. It asks
/// by itself only after this long, since the hold may be gone from Redis.
const TRUST_EXCLUSIVE_HOLDER: Duration = Duration::from_millis(50);
/// The same behind readers or the last permits, where another client may also make room.
const TRUST_SHARING_HOLDERS: Duration = Duration::from_millis(2);

/// Tickets rise in the order of arrival.
pub(crate) type Ticket = u64;

/// Redis's answer to an acquire that it did not grant.
pub(crate) struct Refusal {
    pub sent: Tick,
    /// The permits that were free; 0 for a lock.
    pub free: i64,
    /// When to ask again if no message comes.
    pub recheck_at: Tick,
}

/// A local hold, as the queue counts it. It must be given back once.
#[derive(Debug)]
pub(crate) struct Holding {
    pub traits: Traits,
    since: Tick,
    /// See [`WaitQueue::generation`].
    generation: u32,
    /// Whether it was let past a larger request.
    passed: bool,
}

#[derive(Debug)]
struct Waiter {
    traits: Traits,
    arrived: Tick,
    was_refused: bool,
    /// Set while it has another request on its way, and those behind it must wait for that.
    blocked: bool,
}

#[derive(Debug)]
struct Asking {
    waiter: Waiter,
    /// [`WaitQueue::released`] when its acquire was sent.
    released: i64,
    passed: bool,
}

#[derive(Debug, Default)]
pub(crate) struct WaitQueue {
    waiting: BTreeMap<Ticket, Waiter>,
    /// Those of them that wait for a semaphore, smallest request first.
    by_permits: BTreeSet<(u32, Ticket)>,
    asking: BTreeMap<Ticket, Asking>,
    /// The estimate of what is free in Redis. `None` until Redis has answered.
    free: Option<i64>,
    /// What the acquires on their way want, what the local holders have, and how much of those two
    /// belongs to requests that were let past a larger one.
    asked: i64,
    held: i64,
    passed: i64,
    /// The sum of all local releases. A reply does not know of those that were sent after its request.
    released: i64,
    /// Rises with each exclusive grant, which proves that all earlier local holds are gone from Redis.
    generation: u32,
    last_grant: Tick,
    last_message: Tick,
    /// When the last refused acquire was sent.
    last_refusal: Tick,
    recheck_at: Tick,
    pub fairness: Fairness,
}

fn cost(traits: Traits) -> i64 {
    match traits.access {
        Access::Exclusive => WHOLE,
        Access::Shared => 1,
        Access::Permits(permits) => permits.into(),
    }
}

impl WaitQueue {
    pub fn push(&mut self, ticket: Ticket, traits: Traits, arrived: Tick) {
        self.insert(ticket, Waiter { traits, arrived, was_refused: false, blocked: false });
    }

    fn insert(&mut self, ticket: Ticket, waiter: Waiter) {
        if let Access::Permits(permits) = waiter.traits.access {
            self.by_permits.insert((permits, ticket));
        }
        self.waiting.insert(ticket, waiter);
    }

    /// Takes out a waiter that has no acquire on its way.
    pub fn remove(&mut self, ticket: Ticket) {
        self.take(ticket);
    }

    fn take(&mut self, ticket: Ticket) -> Option<Waiter> {
        let waiter = self.waiting.remove(&ticket)?;
        if let Access::Permits(permits) = waiter.traits.access {
            self.by_permits.remove(&(permits, ticket));
        }
        Some(waiter)
    }

    pub fn set_blocked(&mut self, ticket: Ticket, blocked: bool) {
        if let Some(waiter) = self.waiting.get_mut(&ticket) {
            waiter.blocked = blocked;
        }
    }

    /// The next waiter that will ask, and when, unless something happens before.
    pub fn next_to_ask(&self) -> Option<(Ticket, Tick)> {
        let (&ticket, first) =
            self.waiting.first_key_value().filter(|(_, first)| !first.blocked)?;
        let room = self.free.unwrap_or(WHOLE) - self.asked;
        let first_asks_at = if cost(first.traits) <= room {
            Some(Tick::default())
        } else if !self.asking.is_empty() {
            None
        } else if first.was_refused && self.last_message < self.last_refusal {
            Some(self.recheck_at)
        } else {
            Some(match self.held {
                0 => Tick::default(),
                1..WHOLE => self.last_grant + TRUST_SHARING_HOLDERS,
                _ => self.last_grant + TRUST_EXCLUSIVE_HOLDER,
            })
        };
        let candidates = [first_asks_at.map(|at| (ticket, at)), self.next_to_pass(first, room)];
        let (ticket, at) = candidates.into_iter().flatten().min_by_key(|&(_, at)| at)?;
        Some((ticket, at.max(self.fairness.gap_ends_for_waiters)))
    }

    /// A request for few permits passes a larger one that does not fit, as in Java. But if the larger
    /// one lacks only permits that such requests have taken, the small one first waits for as long as the
    /// larger had waited before it. That time grows, so the larger one is served in the end.
    fn next_to_pass(&self, first: &Waiter, room: i64) -> Option<(Ticket, Tick)> {
        let &(permits, ticket) = self.by_permits.first()?;
        let arrived = self.waiting.get(&ticket)?.arrived;
        let in_the_way = cost(first.traits) <= room + self.passed;
        let at = if in_the_way { arrived + (arrived - first.arrived) } else { Tick::default() };
        (i64::from(permits) <= room).then_some((ticket, at))
    }

    /// A waiter whose acquire should be sent now. It counts as asking from here on.
    pub fn start_asking(&mut self, now: Tick) -> Option<Ticket> {
        let (ticket, _) = self.next_to_ask().filter(|&(_, at)| at <= now)?;
        let passed = self.waiting.keys().next() != Some(&ticket);
        let waiter = self.take(ticket)?;
        self.asked += cost(waiter.traits);
        self.passed += if passed { cost(waiter.traits) } else { 0 };
        self.asking.insert(ticket, Asking { waiter, released: self.released, passed });
        Some(ticket)
    }

    fn stop_asking(&mut self, ticket: Ticket) -> Option<Asking> {
        let asking = self.asking.remove(&ticket)?;
        self.asked -= cost(asking.waiter.traits);
        self.passed -= if asking.passed { cost(asking.waiter.traits) } else { 0 };
        Some(asking)
    }

    /// An acquire has failed, so nothing is learned. Its waiter is back in its place.
    pub fn unanswered(&mut self, ticket: Ticket) {
        if let Some(asking) = self.stop_asking(ticket) {
            self.insert(ticket, asking.waiter);
        }
    }

    /// An acquire was refused. Its waiter is back in its place, if it had one.
    pub fn refused(&mut self, ticket: Ticket, refusal: &Refusal, now: Tick) {
        self.fairness.measured(now - refusal.sent);
        let Some(Asking { waiter, released, .. }) = self.stop_asking(ticket) else { return };
        let released_since = self.released - released;
        if self.held == 0 && released_since == 0 {
            self.fairness.saw_other_holder(now);
        }
        self.free = Some(match waiter.traits.access {
            Access::Permits(_) => refusal.free + released_since,
            _ if released_since > 0 => WHOLE - self.held,
            _ => 0,
        });
        (self.last_refusal, self.recheck_at) = (refusal.sent, refusal.recheck_at);
        self.insert(ticket, Waiter { was_refused: true, ..waiter });
    }

    /// An acquire that was `sent` then was granted, to a waiter or to a caller that never queued. `left`
    /// is the number of permits that remain.
    pub fn granted(
        &mut self,
        ticket: Ticket,
        traits: Traits,
        left: i64,
        sent: Tick,
        now: Tick,
    ) -> Holding {
        let asking = self.stop_asking(ticket);
        self.fairness.measured(now - sent);
        self.fairness.granted(traits, sent, self.held == 0);
        if traits.access == Access::Exclusive {
            (self.generation, self.held) = (self.generation.wrapping_add(1), 0);
        }
        let passed = asking.as_ref().is_some_and(|asking| asking.passed);
        self.passed += if passed { cost(traits) } else { 0 };
        self.held += cost(traits);
        self.free = Some(match traits.access {
            Access::Exclusive => 0,
            // Where one reader got in, others can, even if a local writer is still counted.
            Access::Shared => WHOLE - 1,
            Access::Permits(_) => left + asking.map_or(0, |asking| self.released - asking.released),
        });
        self.last_grant = now;
        Holding { traits, since: now, generation: self.generation, passed }
    }

    /// A local hold is being released in Redis, or is known to be gone from there.
    pub fn released(&mut self, holding: Holding, now: Tick) {
        let Holding { traits, since, .. } = holding;
        if self.forget(holding) {
            // Of a lock it matters only that there was a release, and `WHOLE` would overflow the sum.
            self.released += if traits.access == Access::Exclusive { 1 } else { cost(traits) };
            self.free = Some(match traits.access {
                Access::Permits(_) => self.free.unwrap_or(0) + cost(traits),
                _ => WHOLE - self.held,
            });
            self.fairness.released(traits, now - since, now);
        }
    }

    /// A local hold is over, but stays in Redis. Returns whether it was still counted.
    pub fn forget(&mut self, holding: Holding) -> bool {
        let is_counted = holding.generation == self.generation;
        if is_counted {
            self.held -= cost(holding.traits);
            self.passed -= if holding.passed { cost(holding.traits) } else { 0 };
        }
        is_counted
    }

    /// The waiter that could take over from the only local holder, and when its call began. `None` if the
    /// lock must be released instead.
    pub fn successor(&self, holding: &Holding, now: Tick) -> Option<(Ticket, Tick)> {
        let (&ticket, first) = self.waiting.first_key_value()?;
        let is_alone = self.is_current(holding) && self.held == WHOLE && self.asking.is_empty();
        let goes_on = !self.fairness.is_streak_over(holding.traits, now);
        (is_alone && goes_on && first.traits == holding.traits).then_some((ticket, first.arrived))
    }

    /// Passes a hold on to its [`successor`](Self::successor).
    pub fn hand_over(&mut self, holding: Holding, to: Ticket, now: Tick) -> Holding {
        self.remove(to);
        self.last_grant = now;
        Holding { since: now, ..holding }
    }

    /// Whether no exclusive grant has come since this one.
    pub fn is_current(&self, holding: &Holding) -> bool {
        holding.generation == self.generation
    }

    /// A message has come, or one may have been missed.
    pub fn notified(&mut self, now: Tick) {
        self.last_message = now;
    }

    /// Whether a local hold or a refusal has shown the lock to be taken, at or after `since`.
    pub fn was_taken(&self, since: Tick) -> bool {
        self.held >= WHOLE || self.last_refusal >= since
    }

    /// Whether a local writer is waiting for local readers to finish. No further reader may pass it then,
    /// not even one that does not wait, or overlapping reads would keep it out for ever.
    pub fn keeps_readers_out(&self) -> bool {
        let asking = self.asking.values().next().map(|asking| &asking.waiter);
        let mut first = self.waiting.values().next().into_iter().chain(asking);
        self.held > 0 && first.any(|waiter| waiter.traits.access == Access::Exclusive)
    }

    /// Whether a waiter depends on the release message.
    pub fn needs_messages(&self) -> bool {
        !self.asking.is_empty()
            || self.waiting.values().next().is_some_and(|first| first.was_refused)
    }

    /// The waiter whose acquire has been on its way for longest.
    pub fn first_asking(&self) -> Option<Ticket> {
        self.asking.keys().next().copied()
    }

    pub fn is_empty(&self) -> bool {
        self.waiting.is_empty() && self.asking.is_empty()
    }

    /// Gives back the memory of a queue that has no waiters.
    pub fn shrink(&mut self) {
        if self.is_empty() {
            (self.waiting, self.by_permits, self.asking) = Default::default();
        }
    }
}
