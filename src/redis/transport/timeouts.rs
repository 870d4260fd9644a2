//! How long each side waits for a server.

use std::time::Duration;

use super::{Side, Transport};
use crate::clock::Tick;

impl Transport {
    /// The time between retries, and between the keeper's rounds.
    pub fn pace(&self) -> Duration {
        (self.config.watchdog_timeout / 30).min(Duration::from_millis(50))
    }

    /// The time until the next connection to a server that has been down `since`.
    pub(in crate::redis) fn backoff(&self, since: Tick) -> Duration {
        let longest = (self.config.watchdog_timeout / 24).min(Duration::from_secs(1));
        (since.elapsed() / 4).min(longest).max(self.pace()).mul_f64(1.0 - fastrand::f64() / 4.0)
    }

    /// The keeper gives up on silence early: a cut of half a lease can begin just as a renewal is
    /// due, which leaves a sixth of the lease to notice that it is over.
    fn limit(&self, side: Side, timeout: Duration) -> Duration {
        let link = self.handshake.get().map_or(timeout, |&handshake| handshake * 2);
        match side {
            Side::Caller => timeout,
            Side::Keeper => (self.config.watchdog_timeout / 12).max(link).min(timeout),
        }
    }

    pub(in crate::redis) fn response_timeout(&self, side: Side) -> Duration {
        self.limit(side, self.config.response_timeout)
    }

    pub(in crate::redis) fn connect_timeout(&self, side: Side) -> Duration {
        self.limit(side, self.config.connect_timeout.min(self.config.response_timeout))
    }

    pub(in crate::redis) fn replica_timeout(&self, side: Side) -> Duration {
        self.limit(side, self.config.replica_ack_timeout)
    }
}
