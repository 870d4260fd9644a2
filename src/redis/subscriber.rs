//! Keeps a node's subscriptions equal to the channels that are listened on, and passes on messages.
//!
//! fred neither confirms `SUBSCRIBE` nor keeps it a place among the replies, so this has a connection
//! of its own, and follows each change with a `PING`.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
    time::Duration,
};

use bytes::Bytes;
use fred::{
    bytes_utils::Str,
    prelude::{EventInterface, PubsubInterface},
    types::{Message, Resp3Frame as Frame, Value},
};
use futures_util::future::join_all;
use parking_lot::Mutex;
use tokio::sync::{Notify, broadcast};

use super::{
    Failure, Fault, Side, Transport,
    connection::{Connection, Purpose, items, text},
    routes::Node,
};
use crate::clock::Tick;

const HEARTBEAT: Duration = Duration::from_secs(1);
const GROUP: usize = 256;

/// The channels whose subscription on a node may be out of date.
#[derive(Default)]
pub(super) struct Inbox {
    mail: Mutex<Mail>,
    posted: Notify,
}

#[derive(Default)]
struct Mail {
    names: HashSet<Bytes>,
    /// Whether all that are subscribed should be looked at too.
    everything: bool,
    started: bool,
}

/// Has the node's subscriber review one channel, or all that it has.
pub(super) fn post(transport: &Arc<Transport>, node: &Arc<Node>, name: Option<Bytes>) {
    let mut mail = node.inbox.mail.lock();
    let start = name.is_some() && !std::mem::replace(&mut mail.started, true);
    mail.everything |= name.is_none();
    mail.names.extend(name);
    drop(mail);
    node.inbox.posted.notify_one();
    if start {
        transport.runtimes[Side::Caller as usize].spawn(run(transport.clone(), node.clone()));
    }
}

async fn run(transport: Arc<Transport>, node: Arc<Node>) {
    let mut subscriber = Subscriber {
        transport: &transport,
        node: &node,
        subscribed: HashMap::new(),
        pings: 0,
        sharded: transport.is_cluster() && transport.config.pubsub_mode.has_sharded(),
        classic: !transport.is_cluster() || transport.config.pubsub_mode.has_classic(),
    };
    let serving = async {
        let mut down_since = None;
        loop {
            let pings = subscriber.pings;
            let failure = subscriber.session().await;
            let since = down_since.filter(|_| subscriber.pings == pings).unwrap_or_else(Tick::now);
            down_since = Some(since);
            tracing::debug!(server = %node.address, cause = %failure.cause, "no subscriber connection");
            subscriber.subscribed.clear();
            let names = transport.channels.names();
            let own: Vec<_> = names.into_iter().filter(|name| subscriber.is_wanted(name)).collect();
            own.iter()
                .filter_map(|name| transport.channels.get(name))
                .for_each(|channel| channel.cut_off());
            node.inbox.mail.lock().names.extend(own);
            tokio::time::sleep(transport.backoff(since)).await;
            while node.inbox.mail.lock().names.is_empty() {
                node.inbox.posted.notified().await;
            }
        }
    };
    tokio::select! {
        () = serving => {}
        () = node.retired() => {}
    }
}

/// Which families a channel is subscribed in. Neither means that it was denied.
#[derive(Clone, Copy, Default)]
struct Families {
    classic: bool,
    sharded: bool,
}

struct Subscriber<'a> {
    transport: &'a Arc<Transport>,
    node: &'a Arc<Node>,
    subscribed: HashMap<Bytes, Families>,
    pings: u64,
    classic: bool,
    sharded: bool,
}

impl Subscriber<'_> {
    async fn session(&mut self) -> Failure {
        let (transport, timeout) = (self.transport, self.timeout());
        let opened = Connection::open(
            &transport.config,
            &self.node.address,
            Purpose::Subscriptions,
            timeout,
        );
        let mut connection = match opened.await {
            Ok(connection) => connection,
            Err(failure) => return failure,
        };
        let messages = connection.client.message_rx();
        tokio::select! {
            biased;
            () = deliver(transport, messages) => Failure::unreachable(&self.node.address, "closed"),
            Err(failure) = self.maintain(&mut connection) => failure,
        }
    }

    async fn maintain(&mut self, connection: &mut Connection) -> Result<(), Failure> {
        loop {
            let names = {
                let mut mail = self.node.inbox.mail.lock();
                if std::mem::take(&mut mail.everything) {
                    mail.names.extend(self.subscribed.keys().cloned());
                }
                std::mem::take(&mut mail.names)
            };
            let (wanted, unwanted): (Vec<_>, Vec<_>) =
                names.into_iter().partition(|name| self.is_wanted(name));
            for group in wanted.chunks(GROUP) {
                self.subscribe(connection, group).await?;
            }
            for group in unwanted.chunks(GROUP) {
                self.unsubscribe(connection, group).await?;
            }
            let idle = self.subscribed.is_empty() && self.node.inbox.mail.lock().names.is_empty();
            tokio::select! {
                () = self.node.inbox.posted.notified() => {}
                failure = connection.ended() => return Err(failure),
                () = tokio::time::sleep(HEARTBEAT), if !idle => {
                    self.barrier(connection).await?;
                }
            }
        }
    }

    fn is_wanted(&self, name: &Bytes) -> bool {
        self.transport.channels.get(name).is_some()
            && self
                .transport
                .routes
                .read()
                .node_for(name)
                .is_some_and(|node| Arc::ptr_eq(node, self.node))
    }

    async fn subscribe(
        &mut self,
        connection: &mut Connection,
        names: &[Bytes],
    ) -> Result<(), Failure> {
        let new: Vec<_> =
            names.iter().filter(|&name| !self.subscribed.contains_key(name)).cloned().collect();
        let mut families = vec![Families::default(); new.len()];
        let mut misplaced = HashSet::new();
        if self.sharded && !new.is_empty() {
            let replies = join_all(
                new.iter()
                    .map(|name| connection.send("SSUBSCRIBE", vec![Value::Bytes(name.clone())])),
            );
            let replies =
                connection.finish(async { replies.await.into_iter().collect() }, self.timeout());
            let replies: Vec<Frame> = replies.await?;
            for ((families, name), reply) in families.iter_mut().zip(&new).zip(replies) {
                match reply {
                    Frame::SimpleError { data, .. } if data.starts_with("MOVED") => {
                        self.transport.look_again();
                        misplaced.extend((!self.classic).then(|| name.clone()));
                    }
                    Frame::SimpleError { data, .. } => {
                        self.sharded &= !data.starts_with("ERR unknown")
                    }
                    _ => families.sharded = true,
                }
            }
        }
        if self.classic && !new.is_empty() {
            // One channel that is denied fails the whole command.
            let together = self.subscribe_classic(connection, &new).await?;
            for (families, name) in families.iter_mut().zip(&new) {
                families.classic = together
                    || new.len() > 1
                        && self.subscribe_classic(connection, std::slice::from_ref(name)).await?;
            }
        }
        self.subscribed
            .extend(new.into_iter().zip(families).filter(|(name, _)| !misplaced.contains(name)));
        for (name, channel) in
            names.iter().filter_map(|name| Some((name, self.transport.channels.get(name)?)))
        {
            let Some(&families) = self.subscribed.get(name) else {
                if self.is_wanted(name) {
                    channel.cut_off();
                }
                continue;
            };
            channel.subscribed(u32::from(families.classic) + u32::from(families.sharded));
            if channel.news().denied {
                self.transport.channels.denial.call_once(|| {
                    let server = &self.node.address;
                    tracing::warn!(%server, "the right to subscribe is missing, so waiters poll");
                });
            }
        }
        // Tried again at the next heartbeat, in case the routes stay as they are.
        self.node.inbox.mail.lock().names.extend(misplaced);
        Ok(())
    }

    async fn subscribe_classic(
        &mut self,
        connection: &mut Connection,
        names: &[Bytes],
    ) -> Result<bool, Failure> {
        let client = connection.client.clone();
        connection
            .finish(client.subscribe(names.iter().map(as_str).collect::<Vec<_>>()), self.timeout())
            .await?;
        self.barrier(connection).await
    }

    async fn unsubscribe(
        &mut self,
        connection: &mut Connection,
        names: &[Bytes],
    ) -> Result<(), Failure> {
        let (client, timeout) = (connection.client.clone(), self.timeout());
        let (mut classic, mut sharded) = (Vec::new(), false);
        for name in names {
            let families = self.subscribed.remove(name).unwrap_or_default();
            classic.extend(families.classic.then(|| as_str(name)));
            if families.sharded {
                connection.finish(client.sunsubscribe(as_str(name)), timeout).await?;
                sharded = true;
            }
        }
        if !classic.is_empty() {
            connection.finish(client.unsubscribe(classic), timeout).await?;
        } else if !sharded {
            return Ok(());
        }
        if self.subscribed.is_empty() {
            self.subscribed.shrink_to(GROUP);
        }
        self.barrier(connection).await.map(drop)
    }

    /// Waits until the server has done all that was sent. Returns false if it refused any of it.
    ///
    /// A refusal takes the reply that the `PING` awaits. The stray pong is dropped if it comes while
    /// nothing is awaited, so this pauses and pings until it hears its own echo.
    async fn barrier(&mut self, connection: &mut Connection) -> Result<bool, Failure> {
        for tries in 0..100 {
            self.pings += 1;
            let token = self.pings.to_string();
            match connection.ask("PING", [&*token], self.timeout()).await {
                Ok(pong) if text(items(&pong).last().unwrap_or(&pong)) == Some(token) => {
                    return Ok(tries == 0);
                }
                Err(failure) if failure.fault != Fault::Refused => return Err(failure),
                _ => tokio::time::sleep(Duration::from_millis(tries)).await,
            }
        }
        Err(Failure::refused(format_args!("{} does not answer PING", self.node.address)))
    }

    fn timeout(&self) -> Duration {
        self.transport.response_timeout(Side::Caller)
    }
}

/// Channel names are made of names, which are text.
fn as_str(name: &Bytes) -> Str {
    Str::from_inner(name.clone()).unwrap_or_default()
}

async fn deliver(transport: &Transport, mut messages: broadcast::Receiver<Message>) {
    let wake = |name: &[u8]| transport.channels.get(name).inspect(|channel| channel.heard());
    loop {
        match messages.recv().await {
            Ok(message) => drop(wake(message.channel.as_bytes())),
            Err(broadcast::error::RecvError::Lagged(_)) => {
                transport.channels.names().iter().for_each(|name| drop(wake(name)));
            }
            Err(broadcast::error::RecvError::Closed) => return,
        }
    }
}
