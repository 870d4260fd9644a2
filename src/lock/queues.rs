//! A client's wait queues, by name. One that nobody uses is dropped.

use std::sync::Arc;

use bytes::Bytes;
use dashmap::DashMap;

use super::{
    queue::{Queue, Waiter},
    resource::Resource,
    schedule::Schedule,
};
use crate::{protocol::Family, state::Ticket};

pub(super) struct Queues {
    by_name: DashMap<(Family, Bytes), Arc<Queue>>,
    schedule: Arc<Schedule<Arc<Queue>>>,
}

fn name_of(resource: &Resource) -> (Family, Bytes) {
    (resource.traits.family, resource.kind.identity().clone())
}

impl Queues {
    pub fn new() -> Arc<Self> {
        Arc::new(Self { by_name: DashMap::new(), schedule: Schedule::new() })
    }

    /// Adds a call to its name's queue.
    pub fn enqueue(&self, resource: &Resource, waiter: Box<Waiter>) -> (Arc<Queue>, Ticket) {
        let new = || Queue::new(name_of(resource), resource.context.clone(), self.schedule.clone());
        // Done under the map's lock, so that an idle queue is not dropped in between.
        let queue = self.by_name.entry(name_of(resource)).or_insert_with(new).downgrade();
        (queue.clone(), queue.enqueue(waiter))
    }

    /// The queue, if somebody local has the lock, wants it, or has only just let it go.
    pub fn get(&self, resource: &Resource) -> Option<Arc<Queue>> {
        self.by_name.get(&name_of(resource)).map(|queue| queue.clone())
    }

    pub fn all(&self) -> Vec<Arc<Queue>> {
        self.by_name.iter().map(|queue| queue.clone()).collect()
    }

    pub fn len(&self) -> usize {
        self.by_name.len()
    }

    /// The I/O thread's task, which serves the queues' timers.
    pub async fn run(self: Arc<Self>) {
        loop {
            for (key, queue) in self.schedule.due(256).await {
                queue.on_timer(key);
                self.by_name.remove_if(&queue.name, |_, found| found.is_idle());
            }
            if self.by_name.capacity() > 4096.max(self.by_name.len() * 8) {
                self.by_name.shrink_to_fit();
            }
            tokio::task::yield_now().await;
        }
    }
}
