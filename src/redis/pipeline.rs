//! Moves the requests of one send queue through one connection.
//!
//! Whatever is queued leaves as one batch: a script call for each group of names that may share one.
//! If replicas must acknowledge, a `WAIT` follows. Redis reads nothing behind a `WAIT` until it is
//! answered, so nothing is sent there meanwhile.

use std::{collections::VecDeque, convert::Infallible, pin::pin, ptr, rc::Rc, time::Duration};

use fred::{error::Error as FredError, types::Value};
use futures_util::{FutureExt, StreamExt, future::LocalBoxFuture, stream::FuturesOrdered};
use tokio::time::{Instant, sleep};

use super::{
    call::{self, Call, Flags, Item, Verdict},
    connection::{Connection, PING_INTERVAL},
    failure::{Failure, Fault, error_code, is_command_unavailable},
    frame::{Frame, number},
    node::{Destination, Node},
    recovery::{self, Source},
    request::Route,
    send_queue::SendQueue,
    sharing::{BUSY, Sharing},
};
use crate::{
    clock::Tick,
    config::PubSubMode,
    protocol::{Effect, Reply, Script},
};

const MOST_BATCHES_IN_FLIGHT: usize = 64;

struct Batch {
    number: i64,
    sent: Tick,
    /// No other connection takes these while the batch lives.
    _names: Rc<[u64]>,
    /// Those that await their replies, in order.
    commands: VecDeque<Command>,
    /// Replies that are delivered once the replicas have their changes.
    unacknowledged: Vec<(Item, Reply)>,
}

enum Command {
    Call(Call),
    /// `WAIT` for this many replicas.
    Wait(u32),
    /// `ASKING` or `PING`, whose reply does not matter.
    Other,
}

impl Batch {
    fn has_wait(&self) -> bool {
        matches!(self.commands.back(), Some(Command::Wait(_)))
    }
}

/// When it is dropped, the requests that got no answer go back to the queue.
pub(super) struct Pipeline<'a> {
    node: &'a Node,
    route: Route,
    /// Which of the queue's connections this is.
    number: usize,
    connection: Connection,
    in_flight: VecDeque<Batch>,
    /// One for each command of those batches.
    replies: FuturesOrdered<LocalBoxFuture<'static, Result<Frame, FredError>>>,
    last_reply: Tick,
    sharing: Sharing,
    /// The scripts whose source this connection has sent.
    loaded: Vec<&'static Script>,
    was_of_use: bool,
}

impl<'a> Pipeline<'a> {
    pub fn new(node: &'a Node, route: Route, number: usize, connection: Connection) -> Self {
        Self {
            node,
            route,
            number,
            connection,
            in_flight: VecDeque::new(),
            replies: FuturesOrdered::new(),
            last_reply: Tick::now(),
            sharing: Sharing::new(node.config()),
            loaded: Vec::new(),
            was_of_use: false,
        }
    }

    /// Returns why the connection was given up, and whether it was of any use.
    pub async fn serve(mut self) -> (Failure, bool) {
        let Err(failure) = self.exchange().await;
        let was_of_use = self.was_of_use && failure.fault != Fault::Refused;
        (failure, was_of_use)
    }

    async fn exchange(&mut self) -> Result<Infallible, Failure> {
        let queue = self.node.queue(self.route);
        let (mut ended, mut timer) = (self.connection.ended(), pin!(sleep(Duration::ZERO)));
        let mut timer_at = Tick::default();
        loop {
            while self.may_send() && queue.len() > 0 && self.send_batch(queue).await? {}
            // The timer is not moved to a later deadline until it fires, which spares most batches that cost.
            if self.deadline() < timer_at || timer.is_elapsed() {
                timer_at = self.deadline();
                timer.as_mut().reset(Instant::now() + (timer_at - Tick::now()));
            }
            tokio::select! {
                biased;
                failure = &mut ended => return Err(failure),
                Some(reply) = self.replies.next() => match reply {
                    Ok(frame) => {
                        let acknowledged = self.is_acknowledgement(&frame).await;
                        self.receive(&frame, acknowledged)?;
                    }
                    // The result of fred's task has the better reason.
                    Err(_) => self.connection.finish(std::future::pending(), PING_INTERVAL).await?,
                },
                () = queue.pushed.notified(), if self.may_send() => {}
                () = &mut timer => self.check_silence()?,
            }
        }
    }

    fn may_send(&self) -> bool {
        self.in_flight.len() < MOST_BATCHES_IN_FLIGHT
            && !self.in_flight.back().is_some_and(Batch::has_wait)
    }

    /// When the next reply is overdue, or if none is awaited, when to send a `PING`.
    fn deadline(&self) -> Tick {
        match self.in_flight.front() {
            Some(oldest) => oldest.sent.max(self.last_reply) + self.timeout(oldest),
            None => self.last_reply + PING_INTERVAL,
        }
    }

    /// A silent connection for renewals is given up early: a cut of half a lease can begin just as a
    /// renewal is due, which leaves a sixth of the lease to notice that it is over.
    fn timeout(&self, oldest: &Batch) -> Duration {
        let config = self.node.config();
        let mut timeout = config.response_timeout;
        if self.route == Route::Renewals {
            let link = self.node.shared.connector.handshake.get() * 2;
            timeout = timeout.min((config.watchdog_timeout / 12).max(link));
        }
        if matches!(oldest.commands.front(), Some(Command::Wait(_))) {
            timeout += config.replica_ack_timeout;
        }
        timeout
    }

    fn check_silence(&mut self) -> Result<(), Failure> {
        let now = Tick::now();
        if now < self.deadline() {
            return Ok(());
        } else if let Some(oldest) = self.in_flight.front() {
            return Err(self.connection.timed_out(self.timeout(oldest)));
        }
        let mut batch = self.start_batch(now, Rc::default());
        self.send(&mut batch, Command::Other, "PING", Vec::new());
        self.in_flight.push_back(batch);
        Ok(())
    }

    fn start_batch(&self, sent: Tick, names: Rc<[u64]>) -> Batch {
        let last = &self.node.shared.last_batch;
        last.set(last.get() + 1);
        Batch {
            number: last.get(),
            sent,
            _names: names,
            commands: VecDeque::new(),
            unacknowledged: Vec::new(),
        }
    }

    fn send(
        &mut self,
        batch: &mut Batch,
        command: Command,
        name: &'static str,
        arguments: Vec<Value>,
    ) {
        self.replies.push_back(self.connection.send(name, arguments).boxed_local());
        batch.commands.push_back(command);
    }

    /// Returns false if the queue has nothing for this connection.
    async fn send_batch(&mut self, queue: &SendQueue) -> Result<bool, Failure> {
        if queue.len() + self.replies.len() >= BUSY {
            let limit = self.node.config().response_timeout;
            self.sharing.prove_frequent_names(queue, &self.connection, limit).await?;
        }
        let (mut items, names) = queue.take_batch(self.number);
        let mut batch = self.start_batch(Tick::now(), names);
        let took_any = !items.is_empty();
        items.retain_mut(|item| item.start_copy(batch.sent));
        if items.is_empty() {
            return Ok(took_any);
        }
        let writes = items.iter().any(|item| item.operation().effect != Effect::Reads);
        for call in self.sharing.split(items, batch.sent) {
            self.send_call(&mut batch, call);
        }
        let replicas = self.node.required_replicas(batch.sent);
        if writes && replicas > 0 {
            let ms = self.node.config().replica_ack_timeout.as_millis().min(i32::MAX as u128);
            let arguments = vec![replicas.into(), (ms as i64).into()];
            self.send(&mut batch, Command::Wait(replicas), "WAIT", arguments);
        }
        self.in_flight.push_back(batch);
        Ok(true)
    }

    fn send_call(&mut self, batch: &mut Batch, mut call: Call) {
        let items = &mut call.items;
        if std::mem::take(&mut items[0].flags.asking) {
            self.send(batch, Command::Other, "ASKING", Vec::new());
        }
        let script = items[0].operation().script;
        let is_new = !self.loaded.iter().any(|&loaded| ptr::eq(loaded, script));
        self.loaded.extend(is_new.then_some(script));
        let (name, script) = match is_new || items.iter().any(|item| item.flags.with_source) {
            true => ("EVAL", &script.source),
            false => ("EVALSHA", &script.digest),
        };
        let pubsub = match self.node.config().pubsub_mode {
            _ if !self.node.is_in_cluster() => "single",
            PubSubMode::Both => "both",
            PubSubMode::Classic => "classic",
            PubSubMode::Sharded => "sharded",
        };
        let arguments = call::encode(items, script, batch.number, pubsub);
        self.send(batch, Command::Call(call), name, arguments);
    }

    fn receive(&mut self, frame: &Frame, acknowledged: bool) -> Result<(), Failure> {
        self.last_reply = Tick::now();
        let Some(mut batch) = self.in_flight.pop_front() else { return Ok(()) };
        let result = match batch.commands.pop_front() {
            Some(Command::Call(call)) => self.receive_call(&mut batch, call, frame),
            Some(Command::Wait(_)) => {
                self.receive_wait(&mut batch, acknowledged);
                Ok(())
            }
            Some(Command::Other) | None => Ok(()),
        };
        self.was_of_use |= result.is_ok();
        if !batch.commands.is_empty() {
            self.in_flight.push_front(batch);
        }
        result
    }

    fn receive_call(
        &mut self,
        batch: &mut Batch,
        call: Call,
        frame: &Frame,
    ) -> Result<(), Failure> {
        let (node, mut connection) = (self.node, Ok(()));
        if let Frame::SimpleError { data: error, .. } = frame {
            let source = if call.items.len() > 1 { Source::SharedCall } else { Source::OwnCall };
            if error_code(error) == "CROSSSLOT" || error.contains("same slot") {
                self.sharing.revoke();
            }
            for item in call.items {
                connection = connection.and(recovery::recover(node, item, error, source));
            }
            return connection;
        }
        let Some(verdicts) = call::decode(frame, batch.number, call.items.len()) else {
            batch.commands.push_front(Command::Call(call));
            return Err(Failure::unreachable(&node.address, "a reply did not match its request"));
        };
        for (mut item, verdict) in call.items.into_iter().zip(verdicts) {
            let found_hold = matches!(verdict, Verdict::Ran(Reply::Done(_)));
            if found_hold && item.flags.missed_its_hold {
                self.sharing.revoke();
            }
            match verdict {
                _ if call.may_go_astray && !found_hold => {
                    item.flags = Flags { alone: true, missed_its_hold: true, ..item.flags };
                    recovery::resend(node, item, Destination::Usual);
                }
                Verdict::Ran(reply) if batch.has_wait() && may_have_written(&item, &reply) => {
                    item.request.retry(|retry| retry.await_replicas());
                    batch.unacknowledged.push((item, reply));
                }
                Verdict::Ran(reply) => recovery::deliver(node, item, reply, batch.sent),
                Verdict::Stale => recovery::resend(node, item, Destination::Usual),
                Verdict::Error(error) => {
                    connection =
                        connection.and(recovery::recover(node, item, &error, Source::Operation));
                }
            }
        }
        connection
    }

    /// Whether `frame` is the reply to a `WAIT`, and says that the batch counts. If only some replicas have
    /// it, another may have been promoted, so it counts only if this is still the master.
    async fn is_acknowledgement(&self, frame: &Frame) -> bool {
        // A `WAIT` behind calls that changed nothing tells nothing of the replicas.
        let oldest = self.in_flight.front().filter(|batch| !batch.unacknowledged.is_empty());
        let node = self.node;
        let Some(&Command::Wait(wanted)) = oldest.and_then(|batch| batch.commands.front()) else {
            return false;
        };
        if let Frame::SimpleError { data: error, .. } = frame
            && is_command_unavailable(error)
        {
            node.wait_refused(error);
            return true;
        }
        let Some(count) = number::<u32>(frame) else {
            node.shared.check_topology.notify_one();
            return false;
        };
        node.change_replicas(|replicas| replicas.waited(wanted, count, Tick::now()));
        if count == 0 {
            // It is sent again without waiting for the look. A node that was never counted awaits none.
            if node.ask_for_look().is_none() {
                node.shared.check_topology.notify_one();
            }
            return false;
        } else if count < wanted {
            node.settle_replicas().await;
        }
        count >= wanted.min(node.required_replicas(Tick::now()))
    }

    fn receive_wait(&self, batch: &mut Batch, acknowledged: bool) {
        let node = self.node;
        node.queue(self.route).wait_ended();
        for (item, reply) in batch.unacknowledged.drain(..) {
            if acknowledged {
                recovery::deliver(node, item, reply, batch.sent);
            } else {
                item.request.retry(|retry| retry.unacknowledged());
                item.request.note(Failure::unacknowledged());
                recovery::resend(node, item, Destination::Usual);
            }
        }
    }
}

impl Drop for Pipeline<'_> {
    fn drop(&mut self) {
        let mut items = Vec::new();
        for batch in self.in_flight.drain(..) {
            items.extend(batch.unacknowledged.into_iter().map(|(item, _)| item));
            for command in batch.commands {
                if let Command::Call(call) = command {
                    items.extend(call.items);
                }
            }
        }
        for item in items.into_iter().rev() {
            item.request.retry(|retry| retry.returned(true));
            self.node.queue(self.route).put_back(item);
        }
    }
}

/// Whether the operation changed something, now or in an earlier copy.
fn may_have_written(item: &Item, reply: &Reply) -> bool {
    let repeated = || item.request.retry(|retry| retry.is_in_doubt());
    item.operation().effect != Effect::Reads
        && (matches!(reply, Reply::Done(_) | Reply::List(_))
            || *reply == Reply::Absent && repeated())
}
