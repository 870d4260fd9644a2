//! The decisions, apart from I/O. Nothing here reads a clock, sleeps or sends: the time is passed in,
//! so the tests need no server.

mod backoff;
mod fairness;
mod lease;
mod replicas;
mod retry;
mod streak;
#[cfg(test)]
mod tests;
mod wait_queue;

pub(crate) use self::{
    backoff::{backoff, jitter},
    lease::{Lease, LeaseOptions, check_lease},
    replicas::{CONFIRM_MASTER_FOR, Replicas, Report},
    retry::{Persistence, Retry, Tombstone},
    streak::Streak,
    wait_queue::{Holding, Refusal, Ticket, WaitQueue},
};
