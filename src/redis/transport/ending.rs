//! How a transport ends without leaving a release unsent.

use std::{
    sync::{Arc, Weak, atomic::Ordering::SeqCst},
    time::Duration,
};

use super::{Side, Transport};
use crate::{
    clock::Tick,
    redis::{Failure, Fault},
};

/// The longest that the end of a runtime waits for releases to be sent.
const PARTING_WAIT: Duration = Duration::from_secs(2);

/// A debt that also keeps the transport from being stopped by the end of its owner.
pub(in crate::redis) struct Anchor {
    _debt: Option<Arc<()>>,
    _owner: Option<Arc<dyn Send + Sync>>,
}

impl Transport {
    pub fn set_owner(&self, owner: Weak<dyn Send + Sync>) {
        let _ = self.owner.set(owner);
    }

    pub(in crate::redis) fn anchor(&self) -> Anchor {
        Anchor { _debt: self.debt(), _owner: self.owner.get().and_then(Weak::upgrade) }
    }
    pub(super) fn watch_for_runtime_end(self: &Arc<Self>) {
        let end = RuntimeEnd(self.clone());
        self.runtimes[Side::Caller as usize].spawn(async move {
            end.0.stopped().await;
            drop(end);
        });
    }

    /// For `Job::then`.
    pub fn debt(&self) -> Option<Arc<()>> {
        Some(self.debts.clone())
    }

    pub fn has_debts(&self) -> bool {
        Arc::strong_count(&self.debts) > 1
    }

    /// Once the caller's runtime has ended the process may be about to, so this blocks until the
    /// keeper has sent what is owed. After one wait in vain it blocks no more.
    pub fn settle_if_parting(&self) {
        if !self.parting.load(SeqCst) {
            return;
        }
        let deadline = Tick::now() + PARTING_WAIT;
        while self.has_debts() && !self.is_stopped() && !self.parting_failed.load(SeqCst) {
            std::thread::sleep(Duration::from_micros(100));
            self.parting_failed.fetch_or(Tick::now() >= deadline, SeqCst);
        }
    }

    /// Refuses new calls from now on. Jobs are still carried.
    pub fn close(&self, cause: &'static str) {
        let _ = self.closed.set(cause);
    }

    pub fn check_open(&self) -> Result<(), Failure> {
        self.closed.get().map_or(Ok(()), |_| Err(self.closed_failure()))
    }

    pub(super) fn closed_failure(&self) -> Failure {
        Failure::new(Fault::Closed, self.closed.get().unwrap_or(&"it was dropped"))
    }

    /// Fails every job, and ends every task and connection.
    pub fn stop(&self) {
        self.stopped.send_replace(true);
        self.hush.discard();
        let nodes = std::mem::take(&mut self.routes.write().nodes);
        let mut jobs: Vec<_> = self.delayed.lock().drain(..).map(|(.., job)| job).collect();
        for node in nodes {
            jobs.extend(node.lanes.iter().flat_map(|lane| lane.close()));
            node.retire();
        }
        jobs.iter().for_each(|job| job.discard(self.closed_failure()));
    }

    pub fn is_stopped(&self) -> bool {
        *self.stopped.borrow()
    }

    pub async fn stopped(&self) {
        let _ = self.stopped.subscribe().wait_for(|&stopped| stopped).await;
    }
}

/// Lives in a task on the caller's runtime, to notice when that ends.
struct RuntimeEnd(Arc<Transport>);

impl Drop for RuntimeEnd {
    fn drop(&mut self) {
        let transport = &self.0;
        transport.close("the runtime that it was connected on has ended");
        transport.parting.store(true, SeqCst);
        for node in transport.nodes() {
            for job in node.lanes[Side::Caller as usize].close() {
                transport.retry(Side::Keeper, job, None);
            }
        }
        transport.settle_if_parting();
    }
}
