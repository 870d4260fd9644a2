//! Messages that releases have withheld, and sending them after all.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use bytes::Bytes;
use futures_util::future::join_all;

use crate::{
    clock::Tick,
    config::Address,
    redis::{Job, Side, Transport, job::Embargo, transport::Anchor},
};

/// The longest that a caller waits for late messages, which may be for a shard that is down.
const LONGEST_WAIT: Duration = Duration::from_millis(100);

/// The releases of one batch that withheld their messages.
pub(super) struct Withheld {
    pub master: Address,
    pub jobs: Vec<Arc<Job>>,
    _anchor: Anchor,
}

impl Withheld {
    pub fn new(transport: &Transport, master: &Address, jobs: &[Arc<Job>]) -> Self {
        Self { master: master.clone(), jobs: jobs.to_vec(), _anchor: transport.anchor() }
    }

    pub fn channels(&self) -> impl Iterator<Item = &Bytes> {
        self.jobs.iter().filter_map(|job| job.operation.unlock_channel())
    }
}

/// Sends one message on each of their channels. The caller that was `kept` waits a while for that.
pub(super) async fn send(
    transport: Arc<Transport>,
    withheld: Vec<Withheld>,
    kept: Option<Embargo>,
) {
    let releases = withheld.iter().flat_map(|batch| &batch.jobs).map(|job| &job.operation);
    let by_channel: BTreeMap<_, _> =
        releases.map(|release| (release.unlock_channel(), release)).collect();
    let mut jobs = Vec::new();
    for release in by_channel.into_values() {
        let job = Job::new(release.late_message(), transport.config.watchdog_timeout);
        let anchor = transport.anchor();
        job.then(transport.debt(), move |outcome| {
            if let Err(failure) = outcome {
                tracing::debug!(cause = %failure.cause, "a withheld message could not be sent");
            }
            drop(anchor);
        });
        transport.submit(Side::Keeper, &[&job]);
        jobs.push(job);
    }
    (Tick::now() + LONGEST_WAIT).limit(join_all(jobs.iter().map(|job| job.outcome()))).await;
    drop(kept);
}
