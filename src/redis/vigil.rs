//! When a lane stays awake for a reply. Plain state: the time is passed in.
//!
//! With Redis on the same machine, going to sleep and being woken takes about as long as the rest of
//! a round trip. That sets the pace where each call follows from the last reply, as on a contended lock.

use std::time::Duration;

use crate::clock::Tick;

/// A batch that is sent this soon after a reply was waiting for that reply.
const AT_ONCE: Duration = Duration::from_micros(100);
/// With more jobs than this, there is other work to do meanwhile.
const FEW: usize = 4;
/// The longest that it stays awake for one batch.
const LONGEST: Duration = Duration::from_micros(400);
const LONGEST_REST: u32 = 1024;

#[derive(Default)]
pub(super) struct Vigil {
    until: Option<Tick>,
    /// The batches to sleep through after the next vigil in vain.
    rest: u32,
    /// Those that are left of the last rest.
    resting: u32,
}

impl Vigil {
    /// A batch has been sent, `idle` after the last reply, and `flying` jobs are now on their way.
    pub fn sent(&mut self, now: Tick, idle: Duration, flying: usize) {
        if idle > AT_ONCE || flying > FEW {
            self.until = None;
        } else if self.resting > 0 {
            self.resting -= 1;
        } else {
            self.until = Some(now + LONGEST);
        }
    }

    /// The oldest batch is over. It is late on a busy machine, or behind a proxy for a distant server.
    pub fn landed(&mut self, round_trip: Duration, was_last: bool) {
        if self.until.take_if(|_| round_trip >= LONGEST).is_some() {
            self.resting = self.rest;
            self.rest = (self.rest * 2).clamp(1, LONGEST_REST);
        } else if self.until.take_if(|_| was_last).is_some() {
            self.rest /= 2;
        }
    }

    pub fn is_kept(&self, now: Tick) -> bool {
        self.until.is_some_and(|until| now < until)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Sends batches of one job back to back, and returns how many had a vigil.
    fn vigils(vigil: &mut Vigil, batches: usize, round_trip: Duration) -> usize {
        let kept = |_: &usize| {
            let now = Tick::default();
            vigil.sent(now, Duration::ZERO, 1);
            let kept = vigil.is_kept(now);
            vigil.landed(round_trip, true);
            assert!(!vigil.is_kept(now));
            kept
        };
        (0..batches).filter(kept).count()
    }

    #[test]
    fn it_sleeps_for_an_occasional_call_and_for_a_large_batch() {
        let (mut vigil, now) = (Vigil::default(), Tick::default());
        vigil.sent(now, Duration::from_millis(1), 1);
        assert!(!vigil.is_kept(now));
        vigil.sent(now, Duration::ZERO, 2);
        assert!(vigil.is_kept(now) && !vigil.is_kept(now + Duration::from_millis(1)));
        vigil.sent(now, Duration::ZERO, 64);
        assert!(!vigil.is_kept(now));
    }

    #[test]
    fn a_late_batch_ends_it_although_a_newer_one_is_on_its_way() {
        let (mut vigil, now) = (Vigil::default(), Tick::default());
        vigil.sent(now, Duration::ZERO, 2);
        vigil.landed(Duration::from_micros(50), false);
        assert!(vigil.is_kept(now));
        vigil.landed(Duration::from_millis(1), false);
        assert!(!vigil.is_kept(now));
    }

    #[test]
    fn it_all_but_stops_while_replies_are_late_and_resumes_afterwards() {
        let (mut vigil, quick) = (Vigil::default(), Duration::from_micros(50));
        assert_eq!(vigils(&mut vigil, 100, quick), 100);
        assert!(vigils(&mut vigil, 10_000, Duration::from_millis(1)) <= 25);
        vigils(&mut vigil, 1024, quick);
        assert_eq!(vigils(&mut vigil, 100, quick), 100);
    }
}
