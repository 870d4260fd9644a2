//! Which master serves which key, as far as the client knows.

use std::sync::{
    Arc,
    atomic::{AtomicBool, AtomicU32, Ordering::Relaxed},
};

use parking_lot::Mutex;
use tokio::sync::watch;

use super::{lane::Lane, subscriber::Inbox};
use crate::{clock::Tick, config::Address};

pub(super) const SLOTS: usize = 16384;
const UNKNOWN: u32 = u32::MAX;

/// A master, with everything that is on its way to it.
pub(super) struct Node {
    pub address: Address,
    /// By [`Side`](super::Side).
    pub lanes: [Lane; 2],
    pub inbox: Inbox,
    /// Set once it has refused a call for spanning slots, as a proxy may.
    pub splits_slots: AtomicBool,
    /// Set once it has refused `WAIT`.
    pub lacks_wait: AtomicBool,
    /// When another node last sent us here with `ASK`.
    pub asked: Mutex<Option<Tick>>,
    replicas: AtomicU32,
    retired: watch::Sender<bool>,
}

impl Node {
    pub fn new(address: Address, replica_ack: bool) -> Arc<Self> {
        Arc::new(Self {
            address,
            lanes: Default::default(),
            inbox: Inbox::default(),
            splits_slots: AtomicBool::new(false),
            lacks_wait: AtomicBool::new(false),
            asked: Mutex::default(),
            replicas: AtomicU32::new(if replica_ack { UNKNOWN } else { 0 }),
            retired: watch::Sender::new(false),
        })
    }

    /// How many replicas should acknowledge a change; `None` until they have been counted.
    pub fn replicas(&self) -> Option<u32> {
        if self.lacks_wait.load(Relaxed) {
            return Some(0);
        }
        Some(self.replicas.load(Relaxed)).filter(|&count| count != UNKNOWN)
    }

    pub fn set_replicas(&self, count: u32) {
        self.replicas.store(count, Relaxed);
    }

    /// Ends its tasks, which send their work elsewhere.
    pub fn retire(&self) {
        self.retired.send_replace(true);
    }

    pub async fn retired(&self) {
        let _ = self.retired.subscribe().wait_for(|&retired| retired).await;
    }
}

#[derive(Default)]
pub(super) struct Routes {
    pub nodes: Vec<Arc<Node>>,
    /// In a cluster, each slot's index in `nodes`; otherwise empty.
    pub slots: Vec<u16>,
}

impl Routes {
    /// For a slot that nobody is known to serve, any node, which will redirect or refuse.
    pub fn node_for(&self, key: &[u8]) -> Option<&Arc<Node>> {
        let index =
            if self.slots.is_empty() { 0 } else { self.slots[usize::from(super::slot(key))] };
        self.nodes.get(usize::from(index))
    }

    pub fn position(&self, address: &Address) -> Option<usize> {
        self.nodes.iter().position(|node| node.address == *address)
    }
}
