//! Moves the requests of one send queue through one connection, and keeps a connection for them.
//!
//! Whatever is queued leaves as one batch: a script call for each group of names that may share one.
//! If replicas must acknowledge, a `WAIT` follows. Redis reads nothing behind a `WAIT` until it is
//! answered, so the next batch waits here instead, and grows meanwhile.

use std::{collections::VecDeque, convert::Infallible, pin::pin, ptr, rc::Rc, time::Duration};

use bytes::Bytes;
use fred::{error::Error as FredError, types::Value};
use futures_util::{FutureExt, StreamExt, future::LocalBoxFuture, stream::FuturesOrdered};
use tokio::time::{Instant, sleep};

use super::{
    call::{self, Item, Verdict},
    connection::{Connection, PING_INTERVAL, Purpose},
    failure::{Failure, Fault, error_code, is_command_unavailable},
    frame::{Frame, number},
    node::{Destination, Node, SendQueue},
    recovery::{self, Source},
    request::Route,
    sharing::Sharing,
};
use crate::{
    clock::Tick,
    config::PubSubMode,
    protocol::{Effect, Reply, Script},
    state::Tombstone,
};

const LONGEST_BATCH: usize = 1024;
/// A batch ends early once its names are this long together.
const LONGEST_NAMES: usize = 1 << 18;
const MOST_BATCHES_IN_FLIGHT: usize = 64;

/// Serves one of a node's send queues until the node is retired.
pub(super) async fn run(node: Rc<Node>, route: Route) {
    let (queue, connector) = (&node.queues[route as usize], &node.shared.connector);
    let mut in_flight = VecDeque::new();
    let serving = async {
        // Most holds are never renewed, so that connection is opened when the first is.
        if route == Route::Renewals {
            queue.pushed.notified().await;
        }
        let session = async || {
            let opened = tokio::select! {
                opened = open(&node, route) => opened,
                never = expire_queued(queue) => match never {},
            };
            let was_open = opened.is_ok();
            let (failure, was_of_use) = match opened {
                Ok(connection) => {
                    Pipeline::new(&node, route, &connection, &mut in_flight).serve().await
                }
                Err(failure) => (failure, false),
            };
            tracing::debug!(server = %node.address, cause = &*failure.cause, "no connection");
            if route == Route::Commands {
                node.set_down(failure.clone());
            }
            node.shared.check_topology.notify_one();
            requeue(&mut in_flight, queue);
            // A refused login is final. After any other refusal, the next connection may do.
            let (now, is_final) = (Tick::now(), !was_open && failure.fault == Fault::Refused);
            queue.items.borrow_mut().retain(|item| {
                item.request.note(failure.clone());
                item.request.outlasts(is_final, now)
            });
            was_of_use
        };
        connector.reconnect_forever(session).await;
    };
    node.until_retired(serving).await;
    requeue(&mut in_flight, queue);
    for item in queue.items.take() {
        recovery::resend(&node, item, Destination::Usual);
    }
}

async fn open(node: &Node, route: Route) -> Result<Connection, Failure> {
    let (connector, is_for_commands) = (&node.shared.connector, route == Route::Commands);
    let purpose = if is_for_commands { Purpose::Commands } else { Purpose::Renewals };
    let connection = connector.open(&node.address, purpose).await?;
    let limit = connector.handshake_timeout(purpose).min(node.config().response_timeout);
    let is_master = node.check(&connection, limit).await?;
    if is_for_commands {
        node.set_up(is_master);
    }
    Ok(connection)
}

/// Ends the requests whose time runs out while a connection takes long to open.
async fn expire_queued(queue: &SendQueue) -> Infallible {
    loop {
        sleep(Duration::from_millis(250)).await;
        let now = Tick::now();
        queue.items.borrow_mut().retain(|item| item.request.outlasts(false, now));
    }
}

/// Puts the requests that got no answer back at the front of the queue. They may have run.
fn requeue(in_flight: &mut VecDeque<Batch>, queue: &SendQueue) {
    let mut items = VecDeque::new();
    for batch in in_flight.drain(..) {
        items.extend(batch.unacknowledged.into_iter().map(|(item, _)| item));
        for command in batch.commands {
            if let Command::Call(call) = command {
                items.extend(call);
            }
        }
    }
    items.iter().for_each(|item| item.request.retry(|retry| retry.returned(true)));
    items.append(&mut queue.items.borrow_mut());
    queue.items.replace(items);
}

struct Batch {
    number: i64,
    sent: Tick,
    /// Those that await their replies, in order.
    commands: VecDeque<Command>,
    /// Replies that are delivered once the replicas have their changes.
    unacknowledged: Vec<(Item, Reply)>,
}

enum Command {
    Call(Vec<Item>),
    /// `WAIT` for this many replicas.
    Wait(u32),
    /// `ASKING` or `PING`, whose reply does not matter.
    Other,
}

impl Batch {
    /// The requests that await their calls' replies.
    fn items(&self) -> impl Iterator<Item = &Item> {
        self.commands.iter().flat_map(|command| match command {
            Command::Call(call) => &call[..],
            _ => &[],
        })
    }

    fn has_wait(&self) -> bool {
        matches!(self.commands.back(), Some(Command::Wait(_)))
    }
}

struct Pipeline<'a> {
    node: &'a Node,
    route: Route,
    connection: &'a Connection,
    in_flight: &'a mut VecDeque<Batch>,
    /// One for each command of those batches.
    replies: FuturesOrdered<LocalBoxFuture<'static, Result<Frame, FredError>>>,
    last_reply: Tick,
    sharing: Sharing,
    /// The scripts whose source this connection has sent.
    loaded: Vec<&'static Script>,
    was_of_use: bool,
}

impl<'a> Pipeline<'a> {
    fn new(
        node: &'a Node,
        route: Route,
        connection: &'a Connection,
        in_flight: &'a mut VecDeque<Batch>,
    ) -> Self {
        Self {
            node,
            route,
            connection,
            in_flight,
            replies: FuturesOrdered::new(),
            last_reply: Tick::now(),
            sharing: Sharing::new(node.config()),
            loaded: Vec::new(),
            was_of_use: false,
        }
    }

    /// Returns why the connection was given up, and whether it was of any use.
    async fn serve(mut self) -> (Failure, bool) {
        let Err(failure) = self.exchange().await;
        let was_of_use = self.was_of_use && failure.fault != Fault::Refused;
        (failure, was_of_use)
    }

    async fn exchange(&mut self) -> Result<Infallible, Failure> {
        let queue = &self.node.queues[self.route as usize];
        let (mut ended, mut timer) = (self.connection.ended(), pin!(sleep(Duration::ZERO)));
        let mut timer_at = Tick::default();
        loop {
            while self.may_send() && !queue.items.borrow().is_empty() {
                self.send_batch(queue).await?;
            }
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
                () = queue.pushed.notified() => {}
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
        let mut batch = self.start_batch(now);
        self.send(&mut batch, Command::Other, "PING", Vec::new());
        self.in_flight.push_back(batch);
        Ok(())
    }

    fn start_batch(&self, sent: Tick) -> Batch {
        let last = &self.node.shared.last_batch;
        last.set(last.get() + 1);
        Batch { number: last.get(), sent, commands: VecDeque::new(), unacknowledged: Vec::new() }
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

    fn unproven_names(&self, queue: &SendQueue) -> Option<Vec<Bytes>> {
        let (queued, sent) = (queue.items.borrow(), self.in_flight.iter().flat_map(Batch::items));
        let names = queued.iter().chain(sent).take(LONGEST_BATCH).map(Item::first_key);
        self.sharing.unproven(names, Tick::now())
    }

    async fn send_batch(&mut self, queue: &SendQueue) -> Result<(), Failure> {
        if let Some(names) = self.unproven_names(queue) {
            self.sharing
                .prove(&names, self.connection, self.node.config().response_timeout)
                .await?;
        }
        let mut batch = self.start_batch(Tick::now());
        let (mut items, mut names) = (Vec::new(), 0);
        while items.len() < LONGEST_BATCH && names < LONGEST_NAMES {
            let Some(mut item) = queue.items.borrow_mut().pop_front() else { break };
            let Some(tombstone) = item.request.send(batch.sent) else { continue };
            item.tombstone = if item.flags.migrating { Tombstone::None } else { tombstone };
            names += item.first_key().len();
            items.push(item);
        }
        if items.is_empty() {
            queue.items.borrow_mut().shrink_to(LONGEST_BATCH);
            return Ok(());
        }
        let writes = items.iter().any(|item| item.operation().effect != Effect::Reads);
        for call in call::split(items, &self.sharing, batch.sent) {
            self.send_call(&mut batch, call);
        }
        let replicas = self.node.required_replicas(batch.sent);
        if writes && replicas > 0 {
            let ms = self.node.config().replica_ack_timeout.as_millis().min(i32::MAX as u128);
            let arguments = vec![replicas.into(), (ms as i64).into()];
            self.send(&mut batch, Command::Wait(replicas), "WAIT", arguments);
        }
        self.in_flight.push_back(batch);
        Ok(())
    }

    fn send_call(&mut self, batch: &mut Batch, mut call: Vec<Item>) {
        if std::mem::take(&mut call[0].flags.asking) {
            self.send(batch, Command::Other, "ASKING", Vec::new());
        }
        let script = call[0].operation().script;
        let is_new = !self.loaded.iter().any(|&loaded| ptr::eq(loaded, script));
        self.loaded.extend(is_new.then_some(script));
        let (name, script) = match is_new || call.iter().any(|item| item.flags.with_source) {
            true => ("EVAL", &script.source),
            false => ("EVALSHA", &script.digest),
        };
        let pubsub = match self.node.config().pubsub_mode {
            _ if !self.node.is_in_cluster() => "single",
            PubSubMode::Both => "both",
            PubSubMode::Classic => "classic",
            PubSubMode::Sharded => "sharded",
        };
        let arguments = call::encode(&call, script, batch.number, pubsub);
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
        call: Vec<Item>,
        frame: &Frame,
    ) -> Result<(), Failure> {
        let (node, mut connection) = (self.node, Ok(()));
        if let Frame::SimpleError { data: error, .. } = frame {
            let source = if call.len() > 1 { Source::SharedCall } else { Source::OwnCall };
            if error_code(error) == "CROSSSLOT" || error.contains("same slot") {
                self.sharing.revoke();
            }
            for item in call {
                connection = connection.and(recovery::recover(node, item, error, source));
            }
            return connection;
        }
        let Some(verdicts) = call::decode(frame, batch.number, call.len()) else {
            batch.commands.push_front(Command::Call(call));
            return Err(Failure::unreachable(&node.address, "a reply did not match its request"));
        };
        for (item, verdict) in call.into_iter().zip(verdicts) {
            match verdict {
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
        let Some((&Command::Wait(wanted), sent)) =
            oldest.and_then(|batch| Some((batch.commands.front()?, batch.sent)))
        else {
            return false;
        };
        if let Frame::SimpleError { data: error, .. } = frame
            && is_command_unavailable(error)
        {
            node.wait_refused(error);
            return true;
        }
        let count = number::<u32>(frame);
        if count.is_none_or(|count| count < wanted) {
            node.shared.check_topology.notify_one();
        }
        let Some(count) = count else { return false };
        if (1..wanted).contains(&count) && !node.is_confirmed(sent).await {
            return false;
        }
        node.change_replicas(|replicas| replicas.waited(wanted, count, Tick::now()));
        count > 0
    }

    fn receive_wait(&self, batch: &mut Batch, acknowledged: bool) {
        let node = self.node;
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

/// Whether the operation changed something, now or in an earlier copy.
fn may_have_written(item: &Item, reply: &Reply) -> bool {
    let repeated = || item.request.retry(|retry| retry.is_in_doubt());
    item.operation().effect != Effect::Reads
        && (matches!(reply, Reply::Done(_) | Reply::List(_))
            || *reply == Reply::Absent && repeated())
}
