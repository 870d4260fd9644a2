//! Runs a job in parts, one key at a time, when a migration has kept its keys apart for a while.

use std::{sync::Arc, time::Duration};

use super::{Answer, Failure, Job, Side, Transport};
use crate::{clock::Tick, protocol::Reply};

/// Keys are mostly apart for a moment, and one call on both is better than several.
const STALLED: Duration = Duration::from_millis(200);

pub(super) fn are_due(job: &Job) -> bool {
    job.pending_since().is_some_and(|since| since.elapsed() >= STALLED)
        && job.operation.part(&[]).is_some()
}

/// Answers a job that is not in flight, or sends it again on `side` as one that met `failure`.
pub(super) async fn run(transport: Arc<Transport>, side: Side, job: Arc<Job>, failure: Failure) {
    let (mut found, mut first_sent) = (Vec::new(), Tick::NEVER);
    while let Some(operation) = job.operation.part(&found) {
        let part = Job::new(operation, job.patience);
        transport.submit(Side::Keeper, &[&part]);
        let outcome = part.outcome().await;
        if outcome.as_ref().map_or_else(|failure| failure.uncertain, |answer| answer.repeated) {
            job.doubt();
        }
        match outcome {
            Ok(Answer { reply: Reply::Done(number), sent, .. }) => {
                found.push(number);
                first_sent = first_sent.min(sent);
            }
            Ok(Answer { reply: Reply::Absent, sent, .. }) => {
                return job.answer(Reply::Absent, sent);
            }
            other => return transport.retry(side, job, Some(&other.err().unwrap_or(failure))),
        }
    }
    job.answer(Reply::Done(found.pop().unwrap_or_default()), first_sent);
}
