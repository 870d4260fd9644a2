//! Moves a lane's jobs through one connection: when to send a batch, how large, and when to give up.

use std::{
    collections::VecDeque,
    future::poll_fn,
    pin::{Pin, pin},
    task::{Context, Poll},
    time::Duration,
};

use tokio::time::{Instant, Sleep};

use super::{
    Failure, Side,
    connection::Connection,
    flight::{Flight, Session},
    hush::Hush,
    lane::{Lane, MOST_JOBS},
    polling::Polling,
    spare::Spare,
};
use crate::clock::Tick;

/// Fewer jobs than this are not worth splitting.
const LEAST_SPLIT: usize = 12;
const MOST_FLIGHTS: usize = 16;
/// Beyond this round trip the link is the limit, and a fuller batch is worth waiting for only if it
/// saves a `WAIT`.
const FAR: Duration = Duration::from_micros(400);
/// Valkey 9 can leave commands that came behind a `WAIT` unread until more arrive. So after this much
/// silence a `PING` follows them.
const PROD: Duration = Duration::from_millis(20);
const PROBES: usize = 4;
const LONGEST_PROBE: Duration = Duration::from_millis(5);

/// Sends batches and delivers their replies, until the connection fails.
pub(super) async fn serve(mut session: Session<'_>, lane: &Lane) -> Failure {
    if session.side == Side::Caller && (session.is_replicated() || session.transport.is_cluster()) {
        session.fastest = measure_link(&mut session.connection).await;
    }
    lane.connected(session.connection.abort_handle());
    let may_poll = session.transport.config.busy_polling && session.node.address.is_local();
    let timer = pin!(tokio::time::sleep(Duration::ZERO));
    let mut pump = Pump {
        session,
        lane,
        flights: VecDeque::new(),
        flying: 0,
        timer,
        timing: false,
        behind_wait: false,
        yielded: false,
        spare: Spare::default(),
        polling: may_poll.then(Polling::new),
    };
    poll_fn(|cx| match pump.poll(cx) {
        Ok(()) => Poll::Pending,
        Err(failure) => Poll::Ready(failure),
    })
    .await
}

/// The round trip of the idle link. Batches that queue behind each other's `WAIT` never show it, and a
/// link that is taken for long gets small batches, which keeps them queueing.
async fn measure_link(connection: &mut Connection) -> Duration {
    let mut fastest = Duration::MAX;
    for _ in 0..PROBES {
        let sent = Tick::now();
        if connection.ask("PING", [""; 0], LONGEST_PROBE).await.is_err() {
            break;
        }
        fastest = fastest.min(sent.elapsed());
        if fastest <= FAR {
            break;
        }
    }
    fastest
}

struct Pump<'a> {
    session: Session<'a>,
    lane: &'a Lane,
    spare: Spare,
    flights: VecDeque<Flight>,
    /// The number of jobs in `flights`.
    flying: usize,
    /// Not reset for each flight: when it fires, it is set again for the flight that is oldest then.
    timer: Pin<&'a mut Sleep>,
    timing: bool,
    /// Whether one of the flights was sent behind a `WAIT`.
    behind_wait: bool,
    /// Whether it has just let the callers that it woke run.
    yielded: bool,
    polling: Option<Polling>,
}

impl Pump<'_> {
    fn poll(&mut self, cx: &mut Context<'_>) -> Result<(), Failure> {
        let wanted = self.wanted();
        if let Some(polling) = &mut self.polling {
            if polling.releaser.is_pending() {
                if !self.flights.is_empty() || self.lane.queued() == 0 {
                    polling.releaser.wake();
                }
            } else if let Some(flight) = self.flights.front_mut() {
                polling.linger(flight, || self.lane.queued() >= wanted);
            }
        }
        loop {
            if std::mem::take(&mut self.yielded) {
                self.send(cx)?;
            }
            match self.land(cx)? {
                0 => break,
                1 if !self.session.is_replicated() || self.lane.queued() == 0 => {}
                // Most often a hand-over, where only the new holder has anything to send.
                2 if self.flights.is_empty() && self.lane.queued() == 0 => {}
                _ => {
                    // Those callers are about to send again. Running after them makes one batch of it.
                    self.yielded = true;
                    cx.waker().wake_by_ref();
                    return Ok(());
                }
            }
        }
        self.send(cx)?;
        if let Some(polling) = &self.polling {
            polling.stay_awake(cx);
        }
        self.watch_for_silence(cx)
    }

    fn send(&mut self, cx: &mut Context<'_>) -> Result<(), Failure> {
        if let Poll::Ready(failure) = self.session.connection.poll_ended(cx) {
            return Err(failure);
        }
        if self.spare.is_due(cx, &self.session) {
            // Batches are written in order, so those in flight land first.
            if !self.flights.is_empty() {
                return Ok(());
            }
            self.spare.swap(&mut self.session.connection);
            self.lane.connected(self.session.connection.abort_handle());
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
            // With no other call to take its place, a release would have to wait for the next round.
            let hushing =
                queued + self.flying > 1 && self.session.hush().is_some_and(Hush::is_hushing);
            let passengers =
                self.lane.board(part.clamp(LEAST_SPLIT, MOST_JOBS), replicated, hushing);
            if !passengers.is_empty() {
                self.flying += passengers.len();
                let flight = self.session.launch(cx, passengers, batch, replicas);
                if let Some(Polling { vigil, .. }) = &mut self.polling {
                    vigil.sent(flight.sent, flight.sent - self.session.last_reply, self.flying);
                }
                self.spare.count(flight.unanswered());
                let behind_wait = replicated && !self.flights.is_empty();
                // The timer may be set for later than the first prod.
                self.timing &= !behind_wait || self.timer.deadline() <= Instant::now() + PROD;
                self.behind_wait = behind_wait;
                self.flights.push_back(flight);
            }
        }
        Ok(())
    }

    /// A batch that is small beside those in flight is not worth its call, unless the link is the limit.
    fn wanted(&self) -> usize {
        let (far, replicated) = (self.session.fastest > FAR, self.session.is_replicated());
        match self.flying {
            0 => 1,
            _ if far && !replicated => 1,
            // It would only queue behind the WAIT in Redis, and then need one of its own.
            flying if replicated && !far => flying.clamp(LEAST_SPLIT, MOST_JOBS),
            flying => (flying / 4).clamp(1, MOST_JOBS / 2),
        }
    }

    /// Delivers what has come back of the oldest flight. Returns its number of jobs once it is over.
    fn land(&mut self, cx: &mut Context<'_>) -> Result<usize, Failure> {
        let Some(flight) = self.flights.front_mut() else { return Ok(0) };
        if let Some(polling) = &mut self.polling {
            polling.put_off_releaser(flight, cx);
        }
        if !self.session.poll_flight(cx, flight)? {
            return Ok(0);
        }
        let (delivered, round_trip) =
            (flight.passengers.len(), self.session.last_reply - flight.sent);
        self.flights.pop_front();
        self.lane.landed();
        self.flying -= delivered;
        if let Some(Polling { vigil, .. }) = &mut self.polling {
            vigil.landed(round_trip, self.flights.is_empty());
        }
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
            let mut left =
                (timeout - silent).min(self.session.transport.response_timeout(self.session.side));
            if self.behind_wait {
                left = left.min(PROD);
                if silent >= PROD {
                    // The first poll hands it to fred, and nobody needs the reply.
                    let _ = pin!(self.session.connection.send("PING", Vec::new())).poll(cx);
                }
            }
            self.timer.as_mut().reset(Instant::now() + left);
            self.timing = true;
        }
        Ok(())
    }
}
