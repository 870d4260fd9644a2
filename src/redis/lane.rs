//! The jobs for one connection, and the task that sends them in batches.

use std::{
    collections::VecDeque,
    future::poll_fn,
    pin::{Pin, pin},
    sync::Arc,
    task::{Context, Poll, Waker},
    time::Duration,
};

use parking_lot::Mutex;
use tokio::{
    task::AbortHandle,
    time::{Instant, Sleep},
};

use super::{
    Failure, Fault, Job, Side, Transport,
    batch::Passenger,
    connection::{Connection, Purpose},
    flight::{Flight, Session},
    routes::Node,
};
use crate::{clock::Tick, protocol::Word};

/// A call of this many operations keeps Redis for about a millisecond at most.
const MOST_JOBS: usize = 128;
/// Fewer jobs than this are not worth splitting.
const LEAST_SPLIT: usize = 12;
const MOST_BYTES: usize = 1 << 20;
const MOST_FLIGHTS: usize = 16;
/// Beyond this round trip the link is the limit, and holding jobs back for a fuller batch only costs.
const FAR: Duration = Duration::from_micros(400);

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

    /// Ready, with their number, once `wanted` jobs are queued.
    fn poll_jobs(&self, cx: &Context<'_>, wanted: usize) -> Poll<usize> {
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
    fn board(&self, most: usize, replicated: bool) -> Arc<[Passenger]> {
        let mut backlog = self.0.lock();
        let (mut passengers, mut dropped) =
            (Vec::with_capacity(backlog.queued.len().min(most)), vec![]);
        let (mut bytes, now) = (0, Tick::now());
        while let Some(job) = backlog.queued.pop_front() {
            let size = |word: &Word| if let Word::Text(text) = word { text.len() } else { 0 };
            bytes += job.operation.words.iter().map(size).sum::<usize>();
            match job.depart(now, replicated) {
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

/// Sends batches and delivers their replies, until the connection fails.
async fn serve(session: Session<'_>, lane: &Lane) -> Failure {
    lane.0.lock().hang_up = Some(session.connection.abort_handle());
    let timer = pin!(tokio::time::sleep(Duration::ZERO));
    let mut pump = Pump {
        session,
        lane,
        flights: VecDeque::new(),
        flying: 0,
        timer,
        timing: false,
        yielded: false,
    };
    poll_fn(|cx| match pump.poll(cx) {
        Ok(()) => Poll::Pending,
        Err(failure) => Poll::Ready(failure),
    })
    .await
}

struct Pump<'a> {
    session: Session<'a>,
    lane: &'a Lane,
    flights: VecDeque<Flight>,
    /// The number of jobs in `flights`.
    flying: usize,
    /// Not reset for each flight: when it fires, it is set again for the flight that is oldest then.
    timer: Pin<&'a mut Sleep>,
    timing: bool,
    /// Whether it has just let the callers that it woke run.
    yielded: bool,
}

impl Pump<'_> {
    fn poll(&mut self, cx: &mut Context<'_>) -> Result<(), Failure> {
        loop {
            if std::mem::take(&mut self.yielded) {
                self.send(cx)?;
            }
            match self.land(cx)? {
                0 => break,
                1 if !self.session.is_replicated() || self.lane.0.lock().queued.is_empty() => {}
                _ => {
                    // Those callers are about to send again. Running after them makes one batch of it.
                    self.yielded = true;
                    cx.waker().wake_by_ref();
                    return Ok(());
                }
            }
        }
        self.send(cx)?;
        self.watch_for_silence(cx)
    }

    fn send(&mut self, cx: &mut Context<'_>) -> Result<(), Failure> {
        if let Poll::Ready(failure) = self.session.connection.poll_ended(cx) {
            return Err(failure);
        }
        while self.flights.len() < MOST_FLIGHTS
            && let Poll::Ready(queued) = self.lane.poll_jobs(cx, self.wanted())
        {
            // The number comes first, so that any tombstone left for these jobs is newer.
            let batch = self.session.transport.next_batch();
            let replicas = self.session.node.replicas();
            let replicated = replicas != Some(0);
            // One part is with Redis, one here and one on its way. Each WAIT stops Redis, though.
            let part = if replicated { queued } else { (queued + self.flying).div_ceil(3) };
            let passengers = self.lane.board(part.clamp(LEAST_SPLIT, MOST_JOBS), replicated);
            if !passengers.is_empty() {
                self.flying += passengers.len();
                self.flights.push_back(self.session.launch(cx, passengers, batch, replicas));
            }
        }
        Ok(())
    }

    /// On a short link, a batch that is small beside those in flight is not worth its call.
    fn wanted(&self) -> usize {
        match self.flying {
            0 => 1,
            _ if self.session.fastest > FAR => 1,
            // It would only queue behind the WAIT in Redis, and then need one of its own.
            flying if self.session.is_replicated() => flying.clamp(LEAST_SPLIT, MOST_JOBS),
            flying => (flying / 4).clamp(1, MOST_JOBS / 2),
        }
    }

    /// Delivers what has come back of the oldest flight. Returns its number of jobs once it is over.
    fn land(&mut self, cx: &mut Context<'_>) -> Result<usize, Failure> {
        let Some(flight) = self.flights.front_mut() else { return Ok(0) };
        if !self.session.poll_flight(cx, flight)? {
            return Ok(0);
        }
        let delivered = flight.passengers.len();
        self.flights.pop_front();
        self.lane.0.lock().flying.pop_front();
        self.flying -= delivered;
        Ok(delivered)
    }

    fn watch_for_silence(&mut self, cx: &mut Context<'_>) -> Result<(), Failure> {
        while let Some(flight) = self.flights.front() {
            if self.timing && self.timer.as_mut().poll(cx).is_pending() {
                break;
            }
            let (timeout, silent) = (self.session.timeout(flight), self.session.silence(flight));
            if silent >= timeout {
                return Err(self.session.connection.silent(timeout));
            }
            let left =
                (timeout - silent).min(self.session.transport.response_timeout(self.session.side));
            self.timer.as_mut().reset(Instant::now() + left);
            self.timing = true;
        }
        Ok(())
    }
}
