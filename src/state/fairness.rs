//! When this client must stop passing a lock among its own callers, so that other clients get a turn.
//!
//! A local waiter follows a local holder at once, so without this nobody else would ever find the lock
//! free. A *streak* is the time for which the client has had the lock with no real pause. When it has
//! gone on for too long, the next release leaves a *gap* in which no local caller asks.
//!
//! | Other clients | Streak | Gap |
//! |---|---|---|
//! | None is seen, though pollers and listeners on other nodes may exist | 100 ms | Time for one to react |
//! | One listens for the release | 8 ms | The same |
//! | One has had the lock in the last half second, and listens | 8 ms | As long as the streak |
//! | The same, but it does not wait, or listens on another node | 8 ms | Three times as long |
//!
//! On a slow link all of these grow with the round trip. A kind whose waiters all poll is left free for a
//! tenth of the time at least.

use std::time::Duration;

use crate::{
    clock::Tick,
    protocol::{Access, Family, Traits},
};

const STREAK_ALONE: Duration = Duration::from_millis(100);
const STREAK_CONTENDED: Duration = Duration::from_millis(8);
/// For how long another client's hold is remembered.
const MEMORY: Duration = Duration::from_millis(500);
/// A slower link does not lengthen streaks, gaps and the freshness of a reply any further.
const SLOWEST_ROUND_TRIP: Duration = Duration::from_millis(25);

#[derive(Debug, Default)]
pub(crate) struct Fairness {
    streak_began: Option<Tick>,
    last_release: Tick,
    pub gap_ends_for_waiters: Tick,
    /// A caller that does not wait leaves only the time to react. Without that, a loop of tries would
    /// starve the others.
    pub gap_ends_for_tries: Tick,
    /// Whether other clients listened at the last release or confirmation.
    pub has_listeners: bool,
    contended_until: Tick,
    round_trip: Option<Duration>,
}

impl Fairness {
    /// Notes how long a request took. The estimate falls at once and rises slowly, so that one stall
    /// does not count.
    pub fn measured(&mut self, took: Duration) {
        self.round_trip = Some(self.round_trip.map_or(took, |before| took.min(before * 9 / 8)));
    }

    pub fn round_trip(&self) -> Duration {
        self.round_trip.unwrap_or_default().min(SLOWEST_ROUND_TRIP)
    }

    fn round_trips(&self, count: u32) -> Duration {
        self.round_trip() * count
    }

    /// How long another client needs to hear of a release and ask, with room for a slower one.
    fn reaction(&self) -> Duration {
        self.round_trips(2) + Duration::from_millis(1)
    }

    fn contended_streak(&self) -> Duration {
        STREAK_CONTENDED.max(self.round_trips(4))
    }

    /// Redis has granted a request that was `sent` while the client held nothing of the lock, or if
    /// not `was_free`, some of it.
    pub fn granted(&mut self, traits: Traits, sent: Tick, was_free: bool) {
        let (pause, began) = (sent - self.last_release, self.streak_began.unwrap_or(sent));
        // A listener must have had time to react. Pollers come at random times, so for them it is
        // enough that the lock is free for a tenth of the time.
        let enough = if traits.announced {
            self.reaction()
        } else {
            self.reaction().min((self.last_release - began) / 10)
        };
        self.streak_began = Some(if was_free && pause >= enough { sent } else { began });
    }

    pub fn is_streak_over(&self, traits: Traits, now: Tick) -> bool {
        let longest = if traits.family == Family::Fair {
            // Redis keeps the order.
            return false;
        } else if self.has_listeners || now < self.contended_until {
            self.contended_streak()
        } else {
            STREAK_ALONE.max(self.round_trips(20))
        };
        self.streak_began.is_some_and(|began| now - began >= longest)
    }

    /// A hold that lasted `held` is released in Redis. Begins a gap if the streak is over.
    pub fn released(&mut self, traits: Traits, held: Duration, now: Tick) {
        self.last_release = now;
        if !self.is_streak_over(traits, now) {
            return;
        }
        self.streak_began = None;
        let mut gap = self.reaction();
        if !traits.announced {
            gap = gap.max(STREAK_ALONE / 10);
        }
        if now < self.contended_until {
            // A client that is not seen to wait has only these gaps, and makes slow use of them.
            let is_unseen = traits.announced && !self.has_listeners;
            gap = gap.max(self.contended_streak() * if is_unseen { 3 } else { 1 });
        }
        if traits.access == Access::Shared && (self.has_listeners || now < self.contended_until) {
            // A writer gets in only when the other readers, too, are done.
            gap += held.min(SLOWEST_ROUND_TRIP * 2);
        }
        (self.gap_ends_for_tries, self.gap_ends_for_waiters) = (now + self.reaction(), now + gap);
    }

    /// Another client has the lock.
    pub fn saw_other_holder(&mut self, now: Tick) {
        self.streak_began = None;
        self.contended_until = now + MEMORY;
    }

    /// Lets the waiters ask as soon as a caller that does not wait may.
    pub fn shorten_gap(&mut self) {
        self.gap_ends_for_waiters = self.gap_ends_for_tries;
    }
}
