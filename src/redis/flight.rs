//! One batch on one connection: its calls, its `WAIT`, and what the replies mean for its jobs.

use std::{
    collections::VecDeque,
    sync::{Arc, atomic::Ordering::Relaxed},
    task::{Context, Poll},
    time::Duration,
};

use fred::{
    error::Error as FredError,
    types::{Resp3Frame as Frame, Value},
};
use futures_util::{
    FutureExt,
    future::{BoxFuture, MaybeDone, maybe_done},
};
use smallvec::SmallVec;

use super::{
    Failure, Job, Side, Transport,
    batch::{self, Passenger, Verdict},
    connection::{Connection, number},
    hush::Hush,
    routes::Node,
};
use crate::{
    clock::Tick,
    protocol::{Effect, Reply},
};

/// How long to wait for a replica of a node that may turn out to have none.
const UNCOUNTED_WAIT: Duration = Duration::from_millis(50);

/// A connection in use by a lane.
pub(super) struct Session<'a> {
    pub transport: &'a Arc<Transport>,
    pub node: &'a Arc<Node>,
    pub side: Side,
    pub connection: Connection,
    /// The shortest round trip so far.
    pub fastest: Duration,
    /// Set when the server has forgotten the script.
    pub must_load: bool,
    pub last_reply: Tick,
}

pub(super) struct Flight {
    pub passengers: Arc<[Passenger]>,
    batch: i64,
    pub sent: Tick,
    /// In the order of their replies.
    commands: VecDeque<(Command, Awaited)>,
    /// Replies that are delivered once a replica has them.
    held: Vec<(Arc<Job>, Reply)>,
    /// Releases that withheld their messages. They are handed on when the flight is over.
    withheld: Vec<Arc<Job>>,
    /// How long its `WAIT` may take, if it has one.
    wait: Option<Duration>,
}

type Awaited = MaybeDone<BoxFuture<'static, Result<Frame, FredError>>>;

enum Command {
    Asking,
    Call(Call),
    /// `WAIT` for this many replicas, if they have been counted.
    Wait(Option<u32>),
}

enum Call {
    Whole,
    Part(SmallVec<[Passenger; 2]>),
}

impl<'a> Session<'a> {
    pub fn new(
        transport: &'a Arc<Transport>,
        node: &'a Arc<Node>,
        side: Side,
        connection: Connection,
    ) -> Self {
        let (fastest, last_reply) = (Duration::MAX, Tick::default());
        Self { transport, node, side, connection, fastest, must_load: false, last_reply }
    }

    /// Whether a `WAIT` follows each batch.
    pub fn is_replicated(&self) -> bool {
        self.node.replicas() != Some(0)
    }

    /// Only a cluster gains from hushing, and the keeper's releases are late already.
    pub fn hush(&self) -> Option<&'a Hush> {
        (self.transport.is_cluster() && self.side == Side::Caller).then_some(&self.transport.hush)
    }

    /// Sends a batch: one call, or one per slot, and one `WAIT` for them all.
    pub fn launch(
        &mut self,
        cx: &mut Context<'_>,
        passengers: Arc<[Passenger]>,
        batch: i64,
        replicas: Option<u32>,
    ) -> Flight {
        let writes = passengers.iter().any(|(job, _)| job.operation.effect != Effect::Reads);
        let wait = (writes && replicas != Some(0)).then(|| match replicas {
            Some(_) => self.transport.replica_timeout(self.side),
            None => UNCOUNTED_WAIT,
        });
        let (commands, held, withheld, sent) =
            (VecDeque::new(), Vec::new(), Vec::new(), Tick::now());
        if let Some(hush) = self.hush() {
            let releases = passengers.iter().filter_map(|(job, _)| job.operation.unlock_channel());
            // The release of a hand-over withholds its message anyway.
            let hand_overs = passengers.iter().filter(|(_, manner)| manner.courtesy.is_some());
            hush.count(releases.count().saturating_sub(hand_overs.count()), sent);
        }
        let mut flight = Flight { passengers, batch, sent, commands, held, withheld, wait };
        for call in self.split(&flight.passengers) {
            let passengers = flight.passengers_of(&call);
            let load = std::mem::take(&mut self.must_load);
            let (name, arguments) = batch::encode(passengers, batch, self.transport.mode(), load);
            if passengers[0].1.asking {
                self.send(cx, &mut flight, Command::Asking, "ASKING", Vec::new());
            }
            self.send(cx, &mut flight, Command::Call(call), name, arguments);
        }
        if let Some(wait) = wait {
            // WAIT takes 0 for no limit.
            let ms = wait.as_millis().clamp(1, i32::MAX as u128) as i64;
            let arguments = vec![replicas.unwrap_or(1).into(), ms.into()];
            self.send(cx, &mut flight, Command::Wait(replicas), "WAIT", arguments);
        }
        flight
    }

    /// The calls for a batch. Jobs on one key keep their order.
    fn split(&self, passengers: &[Passenger]) -> SmallVec<[Call; 1]> {
        let by_slot = self.transport.is_cluster() || self.node.splits_slots.load(Relaxed);
        if passengers.len() == 1 || !by_slot && !passengers.iter().any(|(_, manner)| manner.alone) {
            return [Call::Whole].into();
        }
        let slot =
            |(job, _): &Passenger| if by_slot { super::slot(job.operation.first_key()) } else { 0 };
        let mut sorted: Vec<_> =
            passengers.iter().map(|passenger| (slot(passenger), passenger)).collect();
        sorted.sort_by_key(|&(slot, _)| slot);
        let calls =
            sorted.chunk_by(|(a, first), (b, second)| a == b && !first.1.alone && !second.1.alone);
        calls
            .map(|call| Call::Part(call.iter().map(|&(_, passenger)| passenger.clone()).collect()))
            .collect()
    }

    fn send(
        &self,
        cx: &mut Context<'_>,
        flight: &mut Flight,
        command: Command,
        name: &'static str,
        arguments: Vec<Value>,
    ) {
        // The first poll hands the command to fred, which fixes the order.
        let mut reply = maybe_done(self.connection.send(name, arguments).boxed());
        if reply.poll_unpin(cx).is_ready() {
            cx.waker().wake_by_ref();
        }
        flight.commands.push_back((command, reply));
    }

    /// Handles the replies that have come. Returns whether they all have.
    pub fn poll_flight(
        &mut self,
        cx: &mut Context<'_>,
        flight: &mut Flight,
    ) -> Result<bool, Failure> {
        while flight.has_reply(cx) {
            let Some((command, MaybeDone::Done(Ok(frame)))) = flight.commands.pop_front() else {
                return Err(match self.connection.poll_ended(cx) {
                    Poll::Ready(failure) => failure,
                    Poll::Pending => {
                        Failure::unreachable(&self.node.address, "the connection was closed")
                    }
                });
            };
            self.last_reply = Tick::now();
            self.fastest = self.fastest.min(self.last_reply - flight.sent);
            match command {
                Command::Asking => {}
                Command::Call(call) => self.called(flight, &call, &frame)?,
                Command::Wait(replicas) => self.waited(flight, replicas, &frame),
            }
        }
        if flight.commands.is_empty() && !flight.withheld.is_empty() {
            self.transport.owe_messages(&self.node.address, &flight.withheld, flight.sent);
        }
        Ok(flight.commands.is_empty())
    }

    fn called(&mut self, flight: &mut Flight, call: &Call, frame: &Frame) -> Result<(), Failure> {
        let (mut held, mut withheld) =
            (std::mem::take(&mut flight.held), std::mem::take(&mut flight.withheld));
        let passengers = flight.passengers_of(call);
        if let Frame::SimpleError { data, .. } = frame {
            for (job, _) in passengers {
                self.recover(job, data, passengers.len() > 1)?;
            }
        } else {
            let verdicts =
                batch::decode(frame, flight.batch, passengers.len()).ok_or_else(|| {
                    Failure::unreachable(&self.node.address, "a reply did not match its request")
                })?;
            for ((job, _), verdict) in passengers.iter().zip(verdicts) {
                let replicated = flight.wait.is_some() && job.operation.effect != Effect::Reads;
                match verdict {
                    Verdict::Ran(reply)
                        if replicated && reply.may_have_written(|| job.is_uncertain()) =>
                    {
                        job.await_replicas();
                        held.push((job.clone(), reply));
                    }
                    Verdict::Ran(reply) => job.answer(reply, flight.sent),
                    Verdict::Withheld => {
                        if replicated {
                            job.await_replicas();
                        }
                        withheld.push(job.clone());
                    }
                    Verdict::Stale => self.resend(job, None),
                    Verdict::Error(error) => self.recover(job, &error, false)?,
                }
            }
        }
        (flight.held, flight.withheld) = (held, withheld);
        Ok(())
    }

    fn waited(&mut self, flight: &mut Flight, replicas: Option<u32>, frame: &Frame) {
        let acknowledged = number::<u32>(frame).unwrap_or(0);
        if let Frame::SimpleError { data, .. } = frame
            && (data.starts_with("NOPERM") || data.starts_with("ERR") && !data.contains("replica"))
            && !self.node.lacks_wait.swap(true, Relaxed)
        {
            let server = &self.node.address;
            tracing::warn!(%server, error = %data, "WAIT is refused, so a failover can lose a grant");
        }
        if Some(acknowledged) != replicas {
            self.transport.look_again();
        }
        let confirmed = acknowledged > 0 || self.node.lacks_wait.load(Relaxed);
        let held = flight.held.drain(..);
        if confirmed {
            held.for_each(|(job, reply)| job.answer(reply, flight.sent));
        } else {
            let failure = replicas.map(|_| Failure::unacknowledged());
            for job in held.map(|(job, _)| job).chain(flight.withheld.drain(..)) {
                job.bounce(true);
                self.transport.retry(self.side, job, failure.as_ref());
            }
        }
    }

    /// How long the oldest flight's next reply may take.
    pub fn timeout(&self, flight: &Flight) -> Duration {
        let waiting = matches!(flight.commands.front(), Some((Command::Wait(_), _)));
        let wait = flight.wait.filter(|_| waiting).unwrap_or_default();
        self.transport.response_timeout(self.side).saturating_add(wait)
    }

    pub fn silence(&self, flight: &Flight) -> Duration {
        flight.sent.max(self.last_reply).elapsed()
    }
}

impl Flight {
    /// The number of its commands that await a reply.
    pub fn unanswered(&self) -> usize {
        self.commands.len()
    }

    /// Whether its next reply has come.
    pub fn has_reply(&mut self, cx: &mut Context<'_>) -> bool {
        self.commands.front_mut().is_some_and(|(_, reply)| reply.poll_unpin(cx).is_ready())
    }

    /// The release, if this is a hand-over whose last reply has come.
    pub fn finished_release(&mut self, cx: &mut Context<'_>) -> Option<&Job> {
        let is_over = self.unanswered() == 1 && self.has_reply(cx);
        let [(release, _), (acquire, _)] = &*self.passengers else { return None };
        (is_over
            && release.is_owed()
            && release.operation.first_key() == acquire.operation.first_key())
        .then_some(release)
    }

    fn passengers_of<'a>(&'a self, call: &'a Call) -> &'a [Passenger] {
        match call {
            Call::Whole => &self.passengers,
            Call::Part(passengers) => passengers,
        }
    }
}
