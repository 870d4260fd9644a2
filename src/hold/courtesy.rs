//! When a local waiter may follow a local release at once, and when it stands back for others.
//!
//! A release and the next acquire travel together, so without this nobody else would ever find the
//! lock free. Plain state: the time is passed in.

use std::time::Duration;

use crate::{
    clock::Tick,
    protocol::{Access, Family, Traits},
};

/// No streak of local holds is longer, since some waiters cannot be seen.
const LONGEST_STREAK: Duration = Duration::from_millis(100);
/// The streak after a gap that nobody used, which then grows with each such gap.
const SHORTEST_STREAK: Duration = Duration::from_millis(2);
/// The streak when only other Rust clients have been seen to hold the lock.
const RUST_STREAK: Duration = Duration::from_millis(8);
const GRACE: Duration = Duration::from_millis(2);
const LONGEST_GRACE: Duration = Duration::from_millis(50);
/// Pollers come at random times, so they need a good share of the time.
const POLLED_STREAK: Duration = Duration::from_millis(40);
/// The timer adds about a millisecond.
const POLLED_GRACE: Duration = Duration::from_millis(5);
/// Java's spin lock polls only every 128 ms, so once it has been seen it gets more.
const SPUN_STREAK: Duration = Duration::from_millis(20);
const SPUN_GRACE: Duration = Duration::from_millis(20);
/// For how long another holder is remembered.
const MEMORY: Duration = Duration::from_secs(1);

#[derive(Debug, PartialEq, Eq)]
pub(super) enum Turn {
    Go,
    /// Unless more than this many others hear the release that is on its way.
    GoUnlessHeard(u32),
    StandBack,
}

pub(super) struct Courtesy {
    /// How many others heard the last release.
    heard: u32,
    /// How many of them let the last gap pass, and so count as onlookers.
    onlookers: u32,
    /// Since when the lock has been free: `NEVER` while the release is on its way. Set only from a
    /// local release until the next local acquire.
    freed: Option<Tick>,
    streak_start: Option<Tick>,
    streak_limit: Duration,
    /// When the latest gap ends, for every local caller. `None` once it is known whether it was used.
    gap: Option<Tick>,
    /// How long the others need to react.
    reaction: Duration,
    java_until: Tick,
    rust_until: Tick,
}

impl Default for Courtesy {
    fn default() -> Self {
        Self {
            heard: 0,
            onlookers: 0,
            freed: None,
            streak_start: None,
            streak_limit: LONGEST_STREAK,
            gap: None,
            reaction: Duration::ZERO,
            java_until: Tick::default(),
            rust_until: Tick::default(),
        }
    }
}

impl Courtesy {
    /// A hold that was granted at `since` is being released.
    pub fn releasing(&mut self, since: Tick) {
        self.freed = Some(Tick::NEVER);
        self.streak_start.get_or_insert(since);
    }

    /// The release of a hold that lasted `held` has been answered. Others need `reaction` to use it.
    pub fn released(&mut self, now: Tick, heard: u32, held: Duration, reaction: Duration) {
        // A brief hold whose release was awaited leaves the lock free for much of the time anyway.
        if self.freed.is_some() && heard == 0 && held <= reaction / 2 {
            self.streak_start = None;
        }
        (self.heard, self.reaction) = (heard, reaction.min(LONGEST_GRACE));
        self.onlookers = self.onlookers.min(heard);
        self.freed = self.freed.map(|_| now);
    }

    pub fn turn(&mut self, traits: Traits, now: Tick) -> Turn {
        let turn = self.turn_after_release(traits, now);
        if turn == Turn::StandBack {
            self.gap = Some(now + self.grace(traits, now));
        }
        if self.gap.is_some_and(|ends| now < ends) { Turn::StandBack } else { turn }
    }

    fn turn_after_release(&mut self, traits: Traits, now: Tick) -> Turn {
        let Some(freed) = self.freed.take() else { return Turn::Go };
        if traits.family == Family::Fair || now - freed > self.grace(traits, now) {
            self.streak_start = None;
            return Turn::Go;
        }
        let streak = now - self.streak_start.unwrap_or(now);
        let scarce = traits.access != Access::Shared;
        if traits.messages == 0 {
            if streak >= self.polled(traits, now).0 { Turn::StandBack } else { Turn::Go }
        } else if streak >= self.streak_limit && (scarce || self.onlookers > 0) {
            Turn::StandBack
        } else if now < self.rust_until && now >= self.java_until && streak < RUST_STREAK {
            Turn::Go
        } else if self.heard > self.onlookers {
            Turn::StandBack
        } else if freed == Tick::NEVER {
            Turn::GoUnlessHeard(self.onlookers)
        } else {
            Turn::Go
        }
    }

    /// How long to stand back, if nobody takes the lock and frees it sooner. Begins a gap unless there is one.
    pub fn gap(&mut self, traits: Traits, now: Tick) -> Duration {
        let ends = self.gap.filter(|&ends| now < ends).unwrap_or(now + self.grace(traits, now));
        self.gap = Some(ends);
        ends - now
    }

    /// Cuts the gap short for a caller whose time is up.
    pub fn end_gap(&mut self) {
        self.gap = self.gap.map(|_| Tick::default());
    }

    fn grace(&self, traits: Traits, now: Tick) -> Duration {
        let slow_listeners =
            if self.onlookers > 0 { self.streak_limit / 16 } else { Duration::ZERO };
        self.reaction
            + if traits.messages == 0 { self.polled(traits, now).1 } else { GRACE + slow_listeners }
    }

    /// The streak and the grace of a kind whose waiters poll.
    fn polled(&self, traits: Traits, now: Tick) -> (Duration, Duration) {
        let java_spins = traits.family == Family::Plain && now < self.java_until;
        if java_spins { (SPUN_STREAK, SPUN_GRACE) } else { (POLLED_STREAK, POLLED_GRACE) }
    }

    pub fn follows_release(&self) -> bool {
        self.freed.is_some()
    }

    pub fn heard(&self) -> u32 {
        self.heard
    }

    /// Standing back is over. `used` is whether anybody took the lock meanwhile. Of several callers that
    /// stood back, only the first can tell.
    pub fn stood_back(&mut self, used: bool) {
        if self.gap.take().is_none() {
            return;
        }
        self.streak_start = None;
        self.streak_limit = match (used, self.heard) {
            // Somebody that cannot be seen wants it, so every release leaves a gap.
            (true, 0) => Duration::ZERO,
            (true, _) => LONGEST_STREAK,
            (false, heard) if heard > self.onlookers => SHORTEST_STREAK,
            (false, _) => (self.streak_limit * 2).clamp(SHORTEST_STREAK, LONGEST_STREAK),
        };
        self.onlookers = if used { 0 } else { self.heard };
    }

    /// A local caller has the lock, so a gap that is over without a sign of use was in vain.
    pub fn granted(&mut self, now: Tick) {
        if self.gap.is_some_and(|ends| now >= ends) {
            self.stood_back(false);
        }
    }

    /// Another client has the lock.
    pub fn refused(&mut self, by_rust: bool, now: Tick) {
        self.streak_start = None;
        *if by_rust { &mut self.rust_until } else { &mut self.java_until } = now + MEMORY;
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::protocol::Expiry;

    const PLAIN: Traits = Traits {
        family: Family::Plain,
        access: Access::Exclusive,
        expiry: Expiry::Lease,
        messages: 1,
    };

    fn at(ms: u64) -> Tick {
        Tick::default() + Duration::from_millis(ms)
    }

    /// A hold from `from` to `to`, whose release `heard` others hear.
    fn cycle(courtesy: &mut Courtesy, from: u64, to: u64, heard: u32) -> Turn {
        courtesy.releasing(at(from));
        courtesy.released(at(to), heard, Duration::MAX, Duration::ZERO);
        courtesy.turn(PLAIN, at(to))
    }

    #[test]
    fn a_hand_over_is_conditional_until_a_listener_is_known() {
        let mut courtesy = Courtesy::default();
        courtesy.releasing(at(0));
        assert_eq!(courtesy.turn(PLAIN, at(1)), Turn::GoUnlessHeard(0));
        assert_eq!(cycle(&mut courtesy, 1, 2, 1), Turn::StandBack);
    }

    #[test]
    fn a_streak_ends_although_nobody_listens() {
        let mut courtesy = Courtesy::default();
        assert_eq!(cycle(&mut courtesy, 0, 99, 0), Turn::Go);
        assert_eq!(cycle(&mut courtesy, 99, 100, 0), Turn::StandBack);
        courtesy.stood_back(true);
        assert_eq!(cycle(&mut courtesy, 105, 105, 0), Turn::StandBack);
    }

    #[test]
    fn brief_holds_whose_releases_are_awaited_make_no_streak() {
        let mut courtesy = Courtesy::default();
        for ms in 0..200 {
            courtesy.releasing(at(ms));
            courtesy.released(at(ms + 1), 0, Duration::ZERO, Duration::from_millis(1));
            assert_eq!(courtesy.turn(PLAIN, at(ms + 1)), Turn::Go);
        }
    }

    #[test]
    fn an_onlooker_is_ignored_for_longer_and_longer_but_a_newcomer_is_not() {
        let mut courtesy = Courtesy::default();
        assert_eq!(cycle(&mut courtesy, 0, 1, 1), Turn::StandBack);
        for _ in 0..4 {
            courtesy.gap(PLAIN, at(1));
            courtesy.stood_back(false);
        }
        assert_eq!(cycle(&mut courtesy, 10, 25, 1), Turn::Go);
        assert_eq!(cycle(&mut courtesy, 25, 25, 2), Turn::StandBack);
    }

    #[test]
    fn a_gap_holds_back_every_caller_and_is_judged_once() {
        let mut courtesy = Courtesy::default();
        assert_eq!(cycle(&mut courtesy, 0, 10, 1), Turn::StandBack);
        assert_eq!(courtesy.turn(PLAIN, at(11)), Turn::StandBack);
        assert_eq!(courtesy.gap(PLAIN, at(11)), Duration::from_millis(1));
        assert_eq!(courtesy.turn(PLAIN, at(12)), Turn::Go);
        courtesy.stood_back(true);
        courtesy.stood_back(false);
        assert_eq!(cycle(&mut courtesy, 12, 13, 1), Turn::StandBack);
    }

    #[test]
    fn streaks_among_rust_clients_stop_when_java_appears() {
        let mut courtesy = Courtesy::default();
        courtesy.refused(true, at(0));
        assert_eq!(cycle(&mut courtesy, 1, 2, 3), Turn::Go);
        courtesy.refused(false, at(3));
        assert_eq!(cycle(&mut courtesy, 4, 5, 3), Turn::StandBack);
    }
}
