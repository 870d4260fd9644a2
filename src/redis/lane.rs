//! The jobs for one connection, and the task that keeps a connection for them.

use std::{
    collections::VecDeque,
    future::poll_fn,
    pin::pin,
    sync::Arc,
    task::{Context, Poll, Waker},
    time::Duration,
};

use parking_lot::Mutex;
use tokio::task::AbortHandle;

use super::{
    Fault, Job, Side, Transport,
    batch::Passenger,
    connection::{Connection, Purpose},
    flight::Session,
    pump::serve,
    routes::Node,
};
use crate::{clock::Tick, protocol::Word};

/// A call of this many operations keeps Redis for about a millisecond at most.
pub(super) const MOST_JOBS: usize = 128;
const MOST_BYTES: usize = 1 << 20;

#[derive(Default)]
pub(super) struct Lane(Mutex<Backlog>);

#[derive(Default)]
struct Backlog {
    queued: VecDeque<Arc<Job>>,
    /// Shared with the task, so that the keeper can take over when its runtime stalls or ends.
    flying: VecDeque<(Tick, Arc<[Passenger]>)>,
    /// Ends the connection.
    hang_up: Option<AbortHandle>,
    waker: Option<Waker>,
    /// The task is woken when this many are queued.
    wanted: usize,
    closed: bool,
}

impl Lane {
    /// Queues the jobs together and in order. Returns false if the lane is closed.
    pub fn push(&self, jobs: &[&Arc<Job>]) -> bool {
        let mut backlog = self.0.lock();
        if backlog.closed {
            return false;
        }
        backlog.queued.extend(jobs.iter().map(|&job| job.clone()));
        let waker =
            if backlog.queued.len() >= backlog.wanted { backlog.waker.take() } else { None };
        drop(backlog);
        if let Some(waker) = waker {
            waker.wake();
        }
        true
    }

    /// Refuses further jobs, and returns those that it had.
    pub fn close(&self) -> Vec<Arc<Job>> {
        self.0.lock().closed = true;
        self.take_all()
    }

    /// Returns every job, oldest first. Those in flight may have run.
    fn take_all(&self) -> Vec<Arc<Job>> {
        let mut backlog = self.0.lock();
        let (flying, queued) =
            (std::mem::take(&mut backlog.flying), std::mem::take(&mut backlog.queued));
        drop(backlog);
        let flying =
            flying.iter().flat_map(|(_, flight)| flight.iter()).map(|(job, _)| job.clone());
        // Part of a flight may have been sent on already.
        flying
            .filter(|job| job.is_in_flight())
            .inspect(|job| job.bounce(true))
            .chain(queued)
            .collect()
    }

    /// Returns the owed jobs that have been here too long. Queued ones leave the lane.
    pub fn overdue(&self, now: Tick) -> Vec<Arc<Job>> {
        const QUEUED: Duration = Duration::from_millis(200);
        const FLYING: Duration = Duration::from_millis(500);
        /// Half the life of a tombstone.
        const STALE: Duration = Duration::from_secs(30);
        let mut backlog = self.0.lock();
        // A stalled runtime may not even have written it yet, and must not once nothing fences it off.
        if backlog.flying.front().is_some_and(|&(sent, _)| now >= sent + STALE)
            && let Some(connection) = backlog.hang_up.take()
        {
            connection.abort();
        }
        let flying = backlog.flying.iter().flat_map(|(_, flight)| flight.iter());
        let mut late: Vec<_> = flying
            .filter(|(job, _)| job.needs_rescue(now, FLYING))
            .map(|(job, _)| job.clone())
            .collect();
        let oldest = backlog.queued.front().and_then(|job| job.pending_since());
        if oldest.is_none_or(|since| now >= since + QUEUED) {
            backlog.queued.retain(|job| {
                let leaves = job.needs_rescue(now, QUEUED);
                late.extend(leaves.then(|| job.clone()));
                !leaves
            });
        }
        late
    }

    pub fn queued(&self) -> usize {
        self.0.lock().queued.len()
    }

    /// Notes how to end the connection that serves it from now on.
    pub fn connected(&self, hang_up: AbortHandle) {
        self.0.lock().hang_up = Some(hang_up);
    }

    /// Forgets the oldest flight.
    pub fn landed(&self) {
        self.0.lock().flying.pop_front();
    }

    /// Ready, with their number, once `wanted` jobs are queued.
    pub fn poll_jobs(&self, cx: &Context<'_>, wanted: usize) -> Poll<usize> {
        let mut backlog = self.0.lock();
        if backlog.queued.len() >= wanted {
            return Poll::Ready(backlog.queued.len());
        }
        if backlog.queued.is_empty() && backlog.queued.capacity() > 4096 {
            backlog.queued.shrink_to(MOST_JOBS);
        }
        (backlog.wanted, backlog.waker) = (wanted, Some(cx.waker().clone()));
        Poll::Pending
    }

    /// Moves the next batch from the queue into flight.
    pub fn board(&self, most: usize, replicated: bool, hushing: bool) -> Arc<[Passenger]> {
        let mut backlog = self.0.lock();
        let (mut passengers, mut dropped) =
            (Vec::with_capacity(backlog.queued.len().min(most)), vec![]);
        let (mut bytes, now) = (0, Tick::now());
        while let Some(job) = backlog.queued.pop_front() {
            let size = |word: &Word| if let Word::Text(text) = word { text.len() } else { 0 };
            bytes += job.operation.words.iter().map(size).sum::<usize>();
            match job.depart(now, replicated, hushing) {
                Some(manner) => passengers.push((job, manner)),
                None => dropped.push(job),
            }
            if passengers.len() == most || bytes > MOST_BYTES {
                break;
            }
        }
        let passengers: Arc<[Passenger]> = passengers.into();
        if !passengers.is_empty() {
            backlog.flying.push_back((now, passengers.clone()));
        }
        drop(backlog);
        for job in dropped {
            job.fail(job.overdue());
        }
        passengers
    }
}

/// Serves a node's lane until the node is retired.
pub(super) async fn run(
    transport: Arc<Transport>,
    node: Arc<Node>,
    side: Side,
    first: Option<Connection>,
) {
    let lane = &node.lanes[side as usize];
    let serving = async {
        let (mut opened, mut down_since) = (first, None);
        loop {
            let timeout = transport.connect_timeout(side);
            let connection = match opened.take() {
                Some(connection) => Ok(connection),
                None => {
                    Connection::open(&transport.config, &node.address, Purpose::Commands, timeout)
                        .await
                }
            };
            let was_open = connection.is_ok();
            let failure = match connection {
                Ok(connection) => {
                    serve(Session::new(&transport, &node, side, connection), lane).await
                }
                Err(failure) => failure,
            };
            tracing::debug!(server = %node.address, cause = %failure.cause, "no connection");
            transport.look_again();
            for job in lane.take_all() {
                if failure.fault == Fault::Refused && !was_open && !job.is_owed() {
                    job.fail(failure.clone());
                } else {
                    transport.retry(side, job, Some(&failure));
                }
            }
            if was_open {
                down_since = None;
            } else {
                tokio::time::sleep(transport.backoff(*down_since.get_or_insert_with(Tick::now)))
                    .await;
            }
            poll_fn(|cx| lane.poll_jobs(cx, 1)).await;
        }
    };
    // Polled second, so that each batch does not pay for it.
    futures_util::future::select(pin!(serving), pin!(node.retired())).await;
    for job in lane.close() {
        transport.retry(side, job, None);
    }
}
