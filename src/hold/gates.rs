//! A client's gates, by name. One that nobody uses is dropped by the keeper's next sweeps.

use std::{
    borrow::Borrow,
    hash::{Hash, Hasher},
    sync::Arc,
    time::Duration,
};

use bytes::Bytes;
use dashmap::DashMap;
use parking_lot::Mutex;

use super::{Engine, Target, courtesy::Turn, gate::Gate, wait::Site};
use crate::{clock::Tick, protocol::Family};

#[derive(Default)]
pub(super) struct Gates {
    by_name: DashMap<Named, ()>,
    /// Those that changed lately. Long holds and long waits are not among them, and cost no sweep.
    listed: Mutex<Vec<Arc<Gate>>>,
}

/// A gate that is looked up by the key inside it, which saves storing that twice.
struct Named(Arc<Gate>);

impl Borrow<(Family, Bytes)> for Named {
    fn borrow(&self) -> &(Family, Bytes) {
        &self.0.key
    }
}

impl Hash for Named {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        self.0.key.hash(hasher);
    }
}

impl PartialEq for Named {
    fn eq(&self, other: &Self) -> bool {
        self.0.key == other.0.key
    }
}

impl Eq for Named {}

impl Gates {
    /// The name's gate, with one more user.
    pub fn join(&self, key: &(Family, Bytes)) -> Arc<Gate> {
        // Joined under the map's lock, so that the sweep cannot drop it in between.
        let join = |Named(gate): &Named| {
            gate.join();
            gate.clone()
        };
        match self.by_name.get(key).map(|entry| join(entry.key())) {
            Some(joined) => joined,
            None => join(self.by_name.entry(Named(Gate::new(key.clone()))).or_default().key()),
        }
    }

    pub fn is_in_use(&self, key: &(Family, Bytes)) -> bool {
        self.by_name.get(key).is_some_and(|entry| entry.key().0.is_in_use())
    }

    /// How long a caller that does not line up should stand back.
    pub fn gap(&self, target: &Target, now: Tick) -> Option<Duration> {
        let gate = self.find(target)?;
        let mut entry = gate.open(&target.engine);
        let courtesy = entry.courtesy();
        (courtesy.turn(target.traits, now) == Turn::StandBack)
            .then(|| courtesy.gap(target.traits, now))
    }

    fn find(&self, target: &Target) -> Option<Arc<Gate>> {
        Some(self.by_name.get(&target.gate_key)?.key().0.clone())
    }

    /// Where the target's local holder was granted, if `caller` is who took it.
    pub fn held_by(&self, target: &Target, caller: Site) -> Option<Site> {
        self.find(target)?.open(&target.engine).held_by(caller)
    }

    pub fn all(&self) -> Vec<Arc<Gate>> {
        self.by_name.iter().map(|entry| entry.key().0.clone()).collect()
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
                self.by_name.remove_if(&gate.key, |Named(gate), ()| gate.is_forgotten());
            }
            again
        });
        self.listed.lock().append(&mut listed);
        if self.by_name.capacity() > 4096.max(self.by_name.len() * 8) {
            self.by_name.shrink_to_fit();
        }
    }
}
