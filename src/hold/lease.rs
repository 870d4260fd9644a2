//! How long a hold can be trusted. Plain state: the time is passed in.

use std::time::Duration;

use crate::{Error, Result, clock::Tick, protocol::Expiry};

const LONGEST: Duration = Duration::from_secs(100 * 365 * 24 * 3600);

/// What the caller asked for. By default a hold is renewed for as long as it is kept.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Terms {
    pub fixed: Option<Duration>,
    pub max_hold: Option<Duration>,
}

impl Terms {
    pub fn check(self, name: &str) -> Result<()> {
        self.fixed.into_iter().try_for_each(|lease| check_lease(name, "lease", lease))?;
        self.max_hold.into_iter().try_for_each(|most| check_lease(name, "maximum hold", most))
    }

    /// The lease to acquire with.
    pub fn first(self, watchdog: Duration) -> Duration {
        self.fixed.unwrap_or(watchdog).min(self.max_hold.unwrap_or(Duration::MAX))
    }
}

pub(crate) fn check_lease(name: &str, what: &str, lease: Duration) -> Result<()> {
    if (Duration::from_millis(1)..=LONGEST).contains(&lease) {
        return Ok(());
    }
    let cause = format!("the {what} is {lease:?}, and must be between 1 ms and 100 years");
    Err(Error::Invalid { name: name.to_owned(), cause })
}

/// The part of a lease that is relied on: Redis's clock may run faster, and counts whole ms.
fn trusted(lease: Duration) -> Duration {
    lease.saturating_sub(lease / 100 + Duration::from_millis(2))
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Lease {
    valid_until: Tick,
    /// Renewal never goes past this.
    end: Tick,
    next_renewal: Tick,
    watchdog: Duration,
    fixed: bool,
    expiry: Expiry,
}

impl Lease {
    /// The lease of a grant whose request was `sent` then.
    pub fn new(terms: Terms, expiry: Expiry, watchdog: Duration, sent: Tick) -> Self {
        let (first, fixed) = (terms.first(watchdog), terms.fixed.is_some());
        let end = sent + if fixed { first } else { terms.max_hold.unwrap_or(Duration::MAX) };
        let mut lease =
            Self { valid_until: sent, end, next_renewal: Tick::NEVER, watchdog, fixed, expiry };
        match expiry {
            Expiry::Never => lease.valid_until = Tick::NEVER,
            _ => lease.confirm(sent, first),
        }
        lease
    }

    pub fn is_valid(&self, now: Tick) -> bool {
        now < self.valid_until
    }

    pub fn valid_until(&self) -> Tick {
        self.valid_until
    }

    /// When the keeper should next look at it.
    pub fn due(&self) -> Tick {
        self.next_renewal.min(self.valid_until)
    }

    /// The lease to renew with, if that is due.
    pub fn renewal(&self, now: Tick) -> Option<Duration> {
        let left = self.end - now;
        (now >= self.next_renewal).then(|| if self.fixed { left } else { left.min(self.watchdog) })
    }

    /// Asks again soon, unless a confirmation comes first.
    pub fn postpone(&mut self, now: Tick) {
        self.next_renewal = now + self.watchdog / 12;
    }

    /// Redis has given it `lease` from no earlier than `sent`. The caller checks that it is still valid.
    pub fn confirm(&mut self, sent: Tick, lease: Duration) {
        let lease = lease.min(self.end - sent);
        let sure =
            if self.expiry == Expiry::SharedLease { lease.min(self.watchdog) } else { lease };
        self.valid_until = self.valid_until.max(sent + trusted(sure));
        let reaches_end =
            sent + sure >= self.end || self.fixed && self.expiry != Expiry::SharedLease;
        self.next_renewal = if reaches_end { Tick::NEVER } else { sent + self.watchdog / 3 };
    }

    /// As `confirm`, but may move the end.
    pub fn extend(&mut self, sent: Tick, lease: Duration) {
        let next_renewal = self.next_renewal;
        self.end = self.end.max(sent + lease);
        self.confirm(sent, lease);
        // A short extension is no renewal.
        self.next_renewal = self.next_renewal.min(next_renewal);
    }

    /// Why it is no longer valid.
    pub fn why_over(&self) -> &'static str {
        match (self.next_renewal == Tick::NEVER, self.fixed) {
            (true, true) => "its lease ran out",
            (true, false) => "it reached its maximum hold",
            (false, _) => "it could not be renewed in time",
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const WATCHDOG: Duration = Duration::from_secs(30);

    fn at(seconds: f64) -> Tick {
        Tick::default() + Duration::from_secs_f64(seconds)
    }

    fn lease(fixed: Option<u64>, max_hold: Option<u64>, expiry: Expiry) -> Lease {
        let terms = Terms {
            fixed: fixed.map(Duration::from_secs),
            max_hold: max_hold.map(Duration::from_secs),
        };
        Lease::new(terms, expiry, WATCHDOG, at(0.0))
    }

    #[test]
    fn ends_before_redis_would_and_renews_at_a_third() {
        let mut lease = lease(None, None, Expiry::Lease);
        assert!(lease.is_valid(at(29.6)) && !lease.is_valid(at(29.7)));
        assert_eq!((lease.renewal(at(9.9)), lease.renewal(at(10.0))), (None, Some(WATCHDOG)));
        lease.confirm(at(10.0), WATCHDOG);
        lease.confirm(at(5.0), WATCHDOG);
        assert!(lease.is_valid(at(39.6)) && !lease.is_valid(at(39.7)));
    }

    #[test]
    fn renewal_stops_at_the_maximum_hold() {
        let mut lease = lease(None, Some(35), Expiry::Lease);
        assert_eq!(lease.renewal(at(10.0)), Some(Duration::from_secs(25)));
        lease.confirm(at(12.0), Duration::from_secs(25));
        assert!(lease.is_valid(at(34.7)) && !lease.is_valid(at(35.0)));
        assert_eq!(lease.renewal(at(34.0)), None);
    }

    #[test]
    fn a_fixed_lease_is_trusted_only_as_far_as_java_cannot_cut_it() {
        assert_eq!(lease(Some(100), None, Expiry::Lease).renewal(at(90.0)), None);
        let shared = lease(Some(100), None, Expiry::SharedLease);
        assert!(!shared.is_valid(at(30.0)));
        assert_eq!(shared.renewal(at(10.0)), Some(Duration::from_secs(90)));
    }

    #[test]
    fn a_short_extension_neither_shortens_nor_delays_renewal() {
        let mut lease = lease(None, None, Expiry::Lease);
        lease.extend(at(9.0), Duration::from_secs(1));
        assert!(lease.is_valid(at(29.6)));
        assert_eq!(lease.due(), at(10.0));
    }
}
