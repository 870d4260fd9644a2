//! A client's gates, by name. One that nobody uses is dropped by the keeper's next sweeps.

use std::sync::Arc;

use bytes::Bytes;
use dashmap::DashMap;
use parking_lot::Mutex;

use super::{Engine, Target, gate::Gate, wait::Site};
use crate::{clock::Tick, protocol::Family};

#[derive(Default)]
pub(super) struct Gates {
    by_name: DashMap<(Family, Bytes), Arc<Gate>>,
    /// Those that changed lately. Long holds and long waits are not among them, and cost no sweep.
    listed: Mutex<Vec<Arc<Gate>>>,
}

impl Gates {
    /// The name's gate, and a ticket for it.
    pub fn join(&self, key: &(Family, Bytes)) -> (Arc<Gate>, u64) {
        // Joined under the map's lock, so that the sweep cannot drop it in between.
        let join = |gate: &Arc<Gate>| (gate.clone(), gate.join());
        match self.by_name.get(key).map(|gate| join(&gate)) {
            Some(joined) => joined,
            None => {
                join(&self.by_name.entry(key.clone()).or_insert_with(|| Gate::new(key.clone())))
            }
        }
    }

    pub fn is_in_use(&self, key: &(Family, Bytes)) -> bool {
        self.by_name.get(key).is_some_and(|gate| gate.is_in_use())
    }

    /// Where the target's local holder was granted, if `caller` is who took it.
    pub fn held_by(&self, target: &Target, caller: Site) -> Option<Site> {
        let gate = self.by_name.get(&target.gate_key)?.clone();
        gate.open(&target.engine).held_by(caller)
    }

    pub fn all(&self) -> Vec<Arc<Gate>> {
        self.by_name.iter().map(|gate| gate.clone()).collect()
    }

    pub fn len(&self) -> usize {
        self.by_name.len()
    }

    pub fn list(&self, gate: Arc<Gate>) {
        self.listed.lock().push(gate);
    }

    pub fn sweep(&self, engine: &Engine, now: Tick) {
        let mut listed = std::mem::take(&mut *self.listed.lock());
        if listed.is_empty() {
            return;
        }
        listed.retain(|gate| {
            let again = gate.sweep(engine, now);
            if !again {
                self.by_name.remove_if(&gate.key, |_, gate| gate.is_forgotten());
            }
            again
        });
        self.listed.lock().append(&mut listed);
        if self.by_name.capacity() > 4096.max(self.by_name.len() * 8) {
            self.by_name.shrink_to_fit();
        }
    }
}
