//! A load as data: what the workers do, and where.

use std::{fmt, time::Duration};

use serde::{Deserialize, Serialize};

/// Shorter holds spin and longer ones sleep, on every side.
pub const SHORTEST_SLEEP: Duration = Duration::from_millis(1);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Kind {
    Lock,
    Fair,
    Fenced,
    Read,
    Write,
    Spin,
    NonReentrant,
    NonReentrantFair,
    Multi,
    Red,
    Timestamp,
    Semaphore,
    Expirable,
    Latch,
}

impl Kind {
    pub const ALL: [Self; 14] = {
        use Kind::*;
        [
            Lock,
            Fair,
            Fenced,
            Read,
            Write,
            Spin,
            NonReentrant,
            NonReentrantFair,
            Multi,
            Red,
            Timestamp,
            Semaphore,
            Expirable,
            Latch,
        ]
    };

    /// The semaphores count: each has one permit.
    pub fn is_exclusive(self) -> bool {
        !matches!(self, Self::Read | Self::Latch)
    }

    /// Whether Rust and Java both have `run`, re-entry and `try_lock` for it.
    pub fn is_reentrant(self) -> bool {
        matches!(self, Self::Lock | Self::Fair | Self::Fenced | Self::Write | Self::Spin)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Interface {
    Async,
    Blocking,
}

/// What one cycle is. Java does `lock()` and `unlock()` for the first three.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Style {
    Unlock,
    Run,
    Drop,
    Reenter,
    /// A `try_lock` that fails, because another process holds the lock.
    Busy,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Topology {
    Single,
    Cluster,
    /// A cluster in which Redisson's sharded pub/sub is off.
    ClassicCluster,
    Sentinel,
    /// Three unrelated servers, for the majority lock.
    Independent,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Load {
    pub kind: Kind,
    pub interface: Interface,
    pub style: Style,
    /// Tasks or threads in each process.
    pub workers: usize,
    pub processes: usize,
    /// How many names the workers share. With 0, each worker has its own.
    pub names: usize,
    /// The exponent of the Zipf distribution from which a cycle draws its name.
    pub skew: f64,
    pub hold_micros: u64,
    pub topology: Topology,
    /// Whether the link adds [`LINK_DELAY`](crate::site::LINK_DELAY) to a round trip.
    pub delayed: bool,
}

impl Load {
    /// Async workers with a reentrant lock each, on one server.
    pub fn each(workers: usize) -> Self {
        Self {
            kind: Kind::Lock,
            interface: Interface::Async,
            style: Style::Unlock,
            workers,
            processes: 1,
            names: 0,
            skew: 0.0,
            hold_micros: 0,
            topology: Topology::Single,
            delayed: false,
        }
    }

    /// The same workers on one lock.
    pub fn one(workers: usize) -> Self {
        Self { names: 1, ..Self::each(workers) }
    }

    pub fn of(self, kind: Kind) -> Self {
        let topology = if kind == Kind::Red { Topology::Independent } else { self.topology };
        Self { kind, topology, ..self }
    }

    pub fn hold(&self) -> Duration {
        Duration::from_micros(self.hold_micros)
    }

    pub fn name_count(&self) -> usize {
        if self.names == 0 { self.workers } else { self.names }
    }

    /// The running total of the shared names' weights, hottest first.
    pub fn cumulative_weights(&self) -> Vec<f64> {
        let mut total = 0.0;
        let add = |rank: usize| {
            total += (rank as f64).powf(-self.skew);
            total
        };
        (1..=self.names).map(add).collect()
    }

    /// The cycles per second that the round trip and the hold time allow any client.
    pub fn limit(&self, round_trip: Duration, cores: usize) -> f64 {
        let (trip, hold) = (round_trip.as_secs_f64(), self.hold().as_secs_f64());
        // The trips that a worker waits for, and those during which a name serves nobody else:
        // a release can travel with the next acquire.
        let (per_worker, per_name) = match self.style {
            _ if self.kind == Kind::Latch => (3.0, 0.0),
            Style::Unlock | Style::Run => (2.0, 1.0),
            Style::Drop => (1.0, 1.0),
            Style::Reenter => (4.0, 3.0),
            Style::Busy => (1.0, 0.0),
        };
        let mut limit = (self.workers * self.processes) as f64 / (per_worker * trip + hold);
        if let Some(total) = self.cumulative_weights().last().filter(|_| self.kind.is_exclusive()) {
            // The hottest name, of weight 1, takes one cycle in `total`.
            limit = limit.min(total / (per_name * trip + hold));
        }
        if self.hold() < SHORTEST_SLEEP {
            limit = limit.min(cores as f64 / hold);
        }
        limit
    }
}

impl fmt::Display for Load {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.processes > 1 {
            write!(f, "{} processes of ", self.processes)?;
        }
        match (self.workers, self.names) {
            (1, _) => write!(f, "1 worker")?,
            (workers, 0) => write!(f, "{workers} workers, a name each")?,
            (workers, 1) => write!(f, "{workers} workers, one name")?,
            (workers, names) => write!(f, "{workers} workers, {names} names")?,
        }
        let details = [
            (self.skew > 0.0 && self.names > 1, format!("skew {:.1}", self.skew)),
            (self.kind != Kind::Lock, word(self.kind)),
            (self.interface != Interface::Async, word(self.interface)),
            (self.style != Style::Unlock, word(self.style)),
            (self.hold_micros > 0, format!("{} µs holds", self.hold_micros)),
            (self.topology != Topology::Single, word(self.topology)),
            (self.delayed, "1 ms link".into()),
        ];
        details.iter().filter(|(shown, _)| *shown).try_for_each(|(_, text)| write!(f, ", {text}"))
    }
}

/// The name of a variant, as row names and the workers spell it.
pub fn word(variant: impl Serialize) -> String {
    serde_json::json!(variant).as_str().unwrap_or_default().to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_limit_is_the_tightest_of_workers_hottest_name_and_cores() {
        let limit = |load: Load| load.limit(Duration::from_millis(1), 2).round();
        assert_eq!(limit(Load::each(1)), 500.0);
        assert_eq!(limit(Load { style: Style::Drop, ..Load::each(1) }), 1000.0);
        assert_eq!(limit(Load { hold_micros: 4000, ..Load::one(64) }), 200.0);
        assert_eq!(limit(Load { names: 2, skew: 1.0, ..Load::each(64) }), 1500.0);
        assert_eq!(limit(Load::one(64).of(Kind::Read)), 32_000.0);
        assert_eq!(limit(Load { hold_micros: 200, ..Load::each(1000) }), 10_000.0);
    }
}
