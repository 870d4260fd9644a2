//! What a row measured, and the directory that keeps it between runs.

use std::{collections::BTreeMap, fs, path::PathBuf};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use crate::wire::Side;

#[derive(Clone, Serialize, Deserialize)]
pub enum Outcome {
    /// `limit` is the rate that the round trip and the hold time allow.
    Sides {
        sides: BTreeMap<Side, Figures>,
        limit: f64,
    },
    Held(Held),
    Waiters(Waiters),
    Command {
        added_micros: f64,
    },
}

/// One side of a row. Where Java runs beside that side, the rate and the waits are one JVM's.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Figures {
    pub rate: f64,
    /// The rate of the process beside the JVM.
    pub neighbour_rate: f64,
    pub p50_micros: f64,
    pub p99_micros: f64,
    /// CPU microseconds per cycle.
    pub client_cpu: f64,
    pub redis_cpu: f64,
    pub errors: u64,
}

impl Figures {
    pub fn median(rounds: &[Self]) -> Self {
        let of = |figure: fn(&Self) -> f64| median(rounds.iter().map(figure).collect());
        Self {
            rate: of(|round| round.rate),
            neighbour_rate: of(|round| round.neighbour_rate),
            p50_micros: of(|round| round.p50_micros),
            p99_micros: of(|round| round.p99_micros),
            client_cpu: of(|round| round.client_cpu),
            redis_cpu: of(|round| round.redis_cpu),
            errors: rounds.iter().map(|round| round.errors).sum(),
        }
    }
}

pub fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[(values.len() - 1) / 2].midpoint(values[values.len() / 2])
}

/// Times and sizes are per lock; sizes are the growth of the resident set since connecting.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Held {
    pub lapsed: usize,
    pub acquire_micros: f64,
    pub bytes: f64,
    pub bytes_released: f64,
    /// After as many other locks were taken in their place.
    pub bytes_refilled: f64,
    /// Fractions of a core, while the locks are only renewed.
    pub client_cpu: f64,
    pub redis_cpu: f64,
    pub longest_call_micros: f64,
}

/// Times and sizes are per waiter.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Waiters {
    pub unserved: usize,
    pub connections: f64,
    pub serve_micros: f64,
    pub bytes: f64,
    /// Fractions of a core, while they all wait.
    pub client_cpu: f64,
    pub redis_cpu: f64,
}

/// A JSON file for each row.
pub struct Store {
    pub directory: PathBuf,
    pub outcomes: BTreeMap<String, Outcome>,
}

impl Store {
    pub fn open(directory: PathBuf) -> Result<Self> {
        fs::create_dir_all(&directory)?;
        let mut outcomes = BTreeMap::new();
        for entry in fs::read_dir(&directory)? {
            let entry = entry?;
            if let Some(row) = entry.file_name().to_string_lossy().strip_suffix(".json") {
                let outcome = serde_json::from_slice(&fs::read(entry.path())?)
                    .with_context(|| format!("{} is damaged: delete it", entry.path().display()))?;
                outcomes.insert(row.to_owned(), outcome);
            }
        }
        Ok(Self { directory, outcomes })
    }

    pub fn save(&mut self, row: &str, outcome: &Outcome) -> Result<()> {
        fs::write(self.directory.join(format!("{row}.json")), serde_json::to_vec(outcome)?)?;
        self.outcomes.insert(row.to_owned(), outcome.clone());
        Ok(())
    }

    /// Fills in the sides that a run skipped with their last saved figures.
    pub fn complete(&self, row: &str, outcome: &mut Outcome) {
        if let (Outcome::Sides { sides, .. }, Some(Outcome::Sides { sides: saved, .. })) =
            (outcome, self.outcomes.get(row))
        {
            for (side, figures) in saved {
                sides.entry(*side).or_insert(*figures);
            }
        }
    }
}
