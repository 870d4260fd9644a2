//! The keeper's list of holds.

use std::{collections::BTreeMap, sync::Arc};

use parking_lot::Mutex;
use tokio::sync::Notify;

use super::tenure::Tenure;
use crate::clock::Tick;

/// Every valid hold, by when the keeper must next see to it.
#[derive(Default)]
pub(super) struct Schedule {
    plan: Mutex<Plan>,
    /// Wakes the keeper for something that is due before it meant to wake.
    pub sooner: Notify,
}

#[derive(Default)]
struct Plan {
    holds: BTreeMap<(Tick, u64), Arc<Tenure>>,
    keeper_wakes: Tick,
}

impl Schedule {
    pub fn insert(&self, due: Tick, tenure: &Arc<Tenure>) {
        let mut plan = self.plan.lock();
        plan.holds.insert((due, tenure.claim.number), tenure.clone());
        if due < plan.keeper_wakes {
            self.sooner.notify_one();
        }
    }

    pub fn remove(&self, due: Tick, number: u64) -> Option<Arc<Tenure>> {
        self.plan.lock().holds.remove(&(due, number))
    }

    /// Up to `most` holds that are due. They stay on the schedule until their visit moves them.
    pub fn due(&self, now: Tick, most: usize) -> Vec<Arc<Tenure>> {
        self.plan
            .lock()
            .holds
            .range(..=(now, u64::MAX))
            .take(most)
            .map(|(_, tenure)| tenure.clone())
            .collect()
    }

    /// When the keeper should wake: at `latest`, unless something is due before.
    pub fn next_wake(&self, latest: Tick) -> Tick {
        let mut plan = self.plan.lock();
        plan.keeper_wakes = plan.holds.keys().next().map_or(latest, |&(due, _)| due.min(latest));
        plan.keeper_wakes
    }

    pub fn len(&self) -> usize {
        self.plan.lock().holds.len()
    }
}
