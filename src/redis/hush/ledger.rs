//! When withholding messages pays. Plain state: the time is passed in.

use std::time::Duration;

use crate::clock::Tick;

/// A spell begins when this many releases are sent within `WINDOW`.
const BUSY: usize = 128;
const WINDOW: Duration = Duration::from_millis(25);
/// About what one message to one node takes from the callers, and what one round's questions to it do.
const MESSAGE: Duration = Duration::from_micros(3);
const QUESTIONS: Duration = Duration::from_micros(100);
const FIRST_CREDIT: Duration = Duration::from_millis(10);
const MOST_CREDIT: Duration = Duration::from_millis(60);
const SHORTEST_PAUSE: Duration = Duration::from_millis(5);
const SHORTEST_REST: Duration = Duration::from_millis(100);
const LONGEST_REST: Duration = Duration::from_secs(10);

/// Counts releases between spells.
#[derive(Default)]
pub(super) struct Load {
    since: Tick,
    releases: usize,
}

impl Load {
    /// Adds a batch's releases, and returns whether a spell should begin.
    pub fn add(&mut self, releases: usize, now: Tick) -> bool {
        if now - self.since > WINDOW {
            *self = Self { since: now, releases: 0 };
        }
        // Callers that take turns would only wait for each round.
        self.releases += if releases > 1 { releases } else { 0 };
        self.releases >= BUSY
    }
}

/// Sets what a spell's rounds save against what they cost.
#[derive(Default)]
pub(super) struct Ledger {
    credit: Duration,
    /// The time from the end of this spell to the next.
    rest: Duration,
}

impl Ledger {
    pub fn open(&mut self) {
        self.credit = FIRST_CREDIT;
        self.rest = (self.rest * 2).clamp(SHORTEST_REST, LONGEST_REST);
    }

    /// The time until the next round. A caller may have to wait it out, so it grows with what was saved.
    pub fn pause(&self) -> Duration {
        (self.credit / 2).max(SHORTEST_PAUSE)
    }

    /// Books a round that saved `messages` between nodes and for which a caller was `stalled`. Returns
    /// whether the spell should go on.
    pub fn book(&mut self, messages: usize, nodes: usize, stalled: Duration) -> bool {
        let saved = MESSAGE * messages as u32;
        // A spell should outlast a lull, but not the load.
        let idle = if messages == 0 { self.credit / 2 } else { Duration::ZERO };
        let spent = QUESTIONS * nodes as u32 + stalled + idle;
        self.credit = (self.credit + saved).saturating_sub(spent).min(MOST_CREDIT);
        if self.credit == MOST_CREDIT {
            self.rest = Duration::ZERO;
        }
        !self.credit.is_zero()
    }

    /// Somebody listens on another node, and is likely to do so again.
    pub fn heard(&mut self) {
        self.rest = LONGEST_REST;
    }

    pub fn rest(&self) -> Duration {
        self.rest
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const fn ms(ms: u64) -> Duration {
        Duration::from_millis(ms)
    }

    /// How many such rounds a spell lasts, up to 1,000.
    fn rounds(ledger: &mut Ledger, releases: usize, stalled: Duration) -> usize {
        (1..1000).find(|_| !ledger.book(releases * 6, 6, stalled)).unwrap_or(1000)
    }

    #[test]
    fn a_spell_begins_only_with_many_releases_that_travel_together() {
        let begins = |batch: usize, every: Duration| {
            let (mut load, start) = (Load::default(), Tick::default() + ms(1000));
            (0..10_000).any(|number| load.add(batch, start + every * number))
        };
        assert!(begins(8, ms(1)));
        assert!(!begins(8, ms(10)));
        assert!(!begins(1, Duration::from_micros(20)));
    }

    #[test]
    fn it_lasts_as_long_as_the_load_and_may_begin_again_at_once() {
        let mut ledger = Ledger::default();
        ledger.open();
        assert_eq!(ledger.pause(), ms(5));
        assert_eq!(rounds(&mut ledger, 200, ms(1)), 1000);
        assert_eq!(ledger.pause(), ms(30));
        assert!((2..10).contains(&rounds(&mut ledger, 0, Duration::ZERO)));
        assert_eq!(ledger.rest(), Duration::ZERO);
    }

    #[test]
    fn a_caller_that_waits_for_every_round_is_soon_left_alone() {
        let mut ledger = Ledger::default();
        for _ in 0..8 {
            ledger.open();
            assert!(rounds(&mut ledger, 64, ms(5)) <= 3);
        }
        assert_eq!(ledger.rest(), ms(10_000));
    }
}
