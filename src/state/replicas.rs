//! How many of a master's replicas are in sync, and so must acknowledge a change.
//!
//! One that misses a `WAIT` is not counted until it has caught up, so a hung replica costs one
//! time-out. But a replica that is missing may have been promoted. So it stays in the set until a look at
//! the topology, which began after it was missed, confirms that this is still the master. A master that
//! has none left grants alone only once it has been confirmed for a while.

use std::time::Duration;

use crate::clock::Tick;

/// A replica that has just been promoted is announced within this time.
pub(crate) const CONFIRM_MASTER_FOR: Duration = Duration::from_millis(1500);
/// Without `INFO`, a replica cannot be seen to catch up. One that left is tried again after this long.
const BLIND_REJOIN: Duration = Duration::from_secs(10);

/// What a master says of its replicas.
#[derive(Clone, Debug)]
pub(crate) enum Report {
    /// From `INFO`: the master's replication offset, and that of each replica that is online.
    Offsets { master: u64, replicas: Vec<u64> },
    /// Without `INFO`: how many answered a brief `WAIT`, and whether slower ones may exist.
    Answered { count: u32, may_have_more: bool },
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum Set {
    /// No replica has been seen, and nobody has confirmed yet that this is the master.
    #[default]
    Unknown,
    /// At least one.
    InSync(u32),
    /// There were some, or may be. Nothing is granted without one.
    Emptied {
        master_since: Option<Tick>,
    },
    Alone,
}

/// A count that found fewer replicas than are required.
#[derive(Clone, Copy, Debug)]
struct Shortfall {
    found: u32,
    at: Tick,
}

#[derive(Debug, Default)]
pub(crate) struct Replicas {
    set: Set,
    /// It takes effect, or is dropped, with the next look.
    shortfall: Option<Shortfall>,
    had_replicas: bool,
    /// How many others say that it has, until that has been required or a look has settled it.
    expected: u32,
    /// A replica has caught up if it has this offset: the master's at the last report.
    caught_up_at: u64,
    blind_rejoin_at: Tick,
}

impl Replicas {
    /// The number for `WAIT`; 0 if none is needed.
    pub fn required(&self) -> u32 {
        match self.set {
            Set::InSync(count) => count,
            Set::Unknown | Set::Emptied { .. } => 1,
            Set::Alone => 0,
        }
    }

    /// `None` until they have been counted.
    pub fn in_sync(&self) -> Option<u32> {
        match self.set {
            Set::Unknown => None,
            Set::InSync(count) => Some(count),
            Set::Emptied { .. } | Set::Alone => Some(0),
        }
    }

    /// If a count has found too few replicas: the time after which a look must begin to settle that.
    pub fn awaits_look_after(&self) -> Option<Tick> {
        self.shortfall.map(|shortfall| shortfall.at)
    }

    /// Whether it will grant alone after a few more reports and looks.
    pub fn is_confirming_master(&self) -> bool {
        matches!(self.set, Set::Emptied { master_since: Some(_) })
    }

    /// Whether one look that confirms the master would have it grant without a replica that is missing.
    pub fn is_about_to_do_without_one(&self) -> bool {
        self.shortfall.is_some_and(|shortfall| {
            shortfall.found > 0 || self.set == Set::Unknown && self.expected > 0
        })
    }

    /// Others list `count` replicas. One that the first report lacks counts as missing, since it may
    /// have been promoted just before the client started.
    pub fn expect(&mut self, count: u32) {
        (self.expected, self.had_replicas) = (count, count > 0);
    }

    /// Another server is at the address now, so the offsets seen so far mean nothing.
    pub fn server_changed(&mut self) {
        (self.caught_up_at, self.shortfall) = (0, None);
        if self.set == Set::Alone {
            self.set = Set::Unknown;
        }
    }

    /// A `WAIT` for `wanted` replicas has answered `count`.
    pub fn waited(&mut self, wanted: u32, count: u32, now: Tick) {
        self.add_up_to(count);
        if count >= self.required().max(1) {
            self.shortfall = None;
        }
        // Before the first report, a miss does not show that there is no replica.
        if count < wanted && self.set != Set::Unknown {
            // The last report may be older than the write that was missed.
            (self.caught_up_at, self.blind_rejoin_at) = (u64::MAX, now + BLIND_REJOIN);
            self.found_only(count, now);
        }
    }

    /// A server that calls itself the master has told of its replicas.
    pub fn reported(&mut self, report: &Report, now: Tick) {
        match *report {
            Report::Offsets { master, ref replicas } => {
                let wanted = std::mem::replace(&mut self.caught_up_at, master);
                let is_first = self.set == Set::Unknown;
                let caught_up = replicas.iter().filter(|&&offset| is_first || offset >= wanted);
                self.add_up_to(caught_up.count() as u32);
                // One that is online but behind is left to `WAIT`. It does not fill an empty set.
                self.found_only(self.in_sync().unwrap_or(0).min(replicas.len() as u32), now);
            }
            Report::Answered { count, may_have_more } => {
                if self.set == Set::Unknown && may_have_more {
                    self.set = Set::Emptied { master_since: None };
                }
                if now >= self.blind_rejoin_at {
                    self.add_up_to(count);
                }
                self.found_only(self.in_sync().unwrap_or(0), now);
            }
        }
    }

    /// The server has not answered as a master, so its confirmation starts again.
    pub fn unreported(&mut self) {
        if let Set::Emptied { master_since } = &mut self.set {
            *master_since = None;
        }
    }

    /// A look at the topology that `began` then has ended. `is_master` is whether all who can be asked
    /// agree that this is the master.
    pub fn looked(&mut self, began: Tick, is_master: bool) {
        let shortfall = self.shortfall.take_if(|shortfall| shortfall.at < began);
        if !is_master {
            // One of the replicas that have left may be the master by now.
            if matches!(self.set, Set::Emptied { .. })
                || self.set == Set::Alone && self.had_replicas
            {
                self.set = Set::Emptied { master_since: None };
            }
        } else if let Some(Shortfall { found, .. }) = shortfall {
            self.expected = 0;
            self.set = match self.set {
                _ if found > 0 => Set::InSync(found),
                Set::Unknown | Set::Alone => Set::Alone,
                Set::InSync(_) | Set::Emptied { master_since: None } => {
                    Set::Emptied { master_since: Some(began) }
                }
                Set::Emptied { master_since: Some(since) }
                    if began - since < CONFIRM_MASTER_FOR =>
                {
                    self.set
                }
                Set::Emptied { .. } => Set::Alone,
            };
        }
    }

    fn found_only(&mut self, found: u32, now: Tick) {
        if found < self.shortfall.map_or(self.required(), |shortfall| shortfall.found) {
            self.shortfall = Some(Shortfall { found, at: now });
        }
    }

    fn add_up_to(&mut self, count: u32) {
        if count > self.in_sync().unwrap_or(0) {
            let count = count.max(std::mem::take(&mut self.expected));
            (self.set, self.shortfall, self.had_replicas) = (Set::InSync(count), None, true);
        }
    }
}
