//! Runs a job in parts, one key at a time, when a migration has kept its keys apart for a while.

use std::{sync::Arc, time::Duration};

use super::{Answer, Failure, Job, Side, Transport, leaves_doubt};
use crate::{clock::Tick, protocol::Reply};

/// Keys are mostly apart for a moment, and one call on both is better than several.
const STALLED: Duration = Duration::from_millis(200);

pub(super) fn are_due(job: &Job) -> bool {
    job.pending_since().is_some_and(|since| since.elapsed() >= STALLED)
        && job.operation.part(&[]).is_some()
}

/// Answers a job whose copy met `failure`, or sends it again on `side`. That copy counts as in flight
/// until then.
pub(super) fn start(transport: &Arc<Transport>, side: Side, job: &Arc<Job>, failure: Failure) {
    let run = Run { transport: transport.clone(), side, job: job.clone(), failure };
    transport.runtime(Side::Keeper).spawn(run.parts());
}

struct Run {
    transport: Arc<Transport>,
    side: Side,
    job: Arc<Job>,
    failure: Failure,
}

impl Run {
    async fn parts(mut self) {
        let (transport, job) = (&self.transport, &self.job);
        let (mut found, mut first_sent) = (Vec::new(), Tick::NEVER);
        while !job.is_cancelled() {
            let Some(operation) = job.operation.part(&found) else {
                return job.answer(Reply::Done(found.pop().unwrap_or_default()), first_sent);
            };
            let part = Job::new(operation, transport.config.response_timeout);
            transport.submit(Side::Keeper, &[&part]);
            let outcome = part.outcome().await;
            if leaves_doubt(&outcome) {
                job.doubt();
            }
            match outcome {
                Ok(Answer { reply: Reply::Done(number), sent, .. }) => {
                    found.push(number);
                    first_sent = first_sent.min(sent);
                }
                Ok(Answer { reply: Reply::Yielded, .. }) => break,
                Ok(answer) => return job.answer(answer.reply, answer.sent),
                Err(failure) => {
                    self.failure = failure;
                    break;
                }
            }
        }
        job.bounce(false);
        transport.retry(self.side, job.clone(), Some(&self.failure));
    }
}

/// The job is in no lane, so nobody else would fail it when the keeper ends.
impl Drop for Run {
    fn drop(&mut self) {
        if self.transport.is_stopped() {
            self.job.discard(self.failure.clone());
        }
    }
}
