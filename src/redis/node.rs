//! A master, with what the client knows of it and everything that is on its way to it.

use std::{
    cell::{Cell, RefCell},
    collections::{HashMap, HashSet},
    net::IpAddr,
    rc::Rc,
    sync::{
        Arc,
        atomic::{AtomicI8, Ordering::Relaxed},
    },
    time::Duration,
};

use bytes::Bytes;
use tokio::sync::{Notify, mpsc, watch};

use super::{
    call::Item,
    connection::{Connection, Connector},
    discovery::{Identity, Master},
    failure::{Failure, Fault},
    request::Route,
    send_queue::SendQueue,
    server::{Role, Slots, run_id},
};
use crate::{
    clock::Tick,
    config::{Address, Config, Topology},
    metrics,
    state::{Replicas, Report},
};

/// What all of a client's nodes share.
pub(super) struct Shared {
    pub connector: Rc<Connector>,
    /// Takes requests back to the router.
    pub retries: mpsc::UnboundedSender<(Item, Destination)>,
    /// Has the monitor look at the topology soon.
    pub check_topology: Notify,
    /// Has the monitor drop what it is doing and look at once.
    pub look_now: Notify,
    /// When the monitor's latest look began.
    pub look_began: Cell<Tick>,
    /// Tells the holders that a server may lack their holds.
    pub server_changed: Arc<Notify>,
    /// The number of the last batch. It rises over all connections, since tombstones compare it.
    pub last_batch: Cell<i64>,
    pub warned_of_channel_rights: Cell<bool>,
}

/// Where a request goes that is sent again.
pub(super) enum Destination {
    /// To the master of its key.
    Usual,
    Moved(u16, Address),
    Ask(Address),
}

pub(super) struct Node {
    pub shared: Rc<Shared>,
    pub address: Address,
    pub master: watch::Sender<Master>,
    queues: [SendQueue; 2],
    pub channels: Channels,
    pub status: watch::Sender<Status>,
    /// When another node last sent us here with `MOVED` or `ASK`.
    pub last_redirect: Cell<Option<Tick>>,
    /// Whether a loss of the connection has been logged, and no recovery yet.
    is_lost: Cell<bool>,
    replicas: watch::Sender<Replicas>,
    /// How many replicas have left the set and not come back.
    out_of_sync: Cell<u32>,
    /// Set once the server has refused `WAIT`: when to try that again.
    retry_wait_at: Cell<Option<Tick>>,
    /// The IP address and the replication id that were last seen there.
    server: RefCell<Option<(Option<IpAddr>, Option<String>)>>,
}

/// The state of the connection for commands.
#[derive(Clone)]
pub(super) enum Status {
    Connecting,
    Up,
    Down(Failure),
    /// It is no longer a master. Its tasks end, and give their requests back.
    Retired,
}

/// The channels that are listened to on a node.
#[derive(Default)]
pub(super) struct Channels {
    pub listeners: RefCell<HashMap<Bytes, Vec<Arc<Listener>>>>,
    /// Those whose subscription may be out of date.
    pub changed: RefCell<HashSet<Bytes>>,
    pub has_changed: Notify,
}

pub(super) struct Listener {
    pub channel: Bytes,
    /// In how many pub/sub families the client is subscribed, or -1 if it lacks the right.
    pub subscriptions: AtomicI8,
    /// Called for each message, and whenever one may have been missed.
    pub notify: Box<dyn Fn() + Send + Sync>,
}

impl Channels {
    pub fn mark_changed(&self, channel: &Bytes) {
        self.changed.borrow_mut().insert(channel.clone());
        self.has_changed.notify_one();
    }

    /// Wakes a channel's listeners, and gives them a new number of `subscriptions` if there is one.
    pub fn notify(&self, channel: &[u8], subscriptions: Option<i8>) {
        for listener in self.listeners.borrow().get(channel).into_iter().flatten() {
            let before = subscriptions.map(|count| listener.subscriptions.swap(count, Relaxed));
            if before.is_none() || before != subscriptions {
                (listener.notify)();
            }
        }
    }
}

impl Node {
    pub fn new(shared: Rc<Shared>, master: Master) -> Rc<Self> {
        Rc::new(Self {
            shared,
            address: master.address.clone(),
            master: watch::Sender::new(master),
            queues: Default::default(),
            channels: Channels::default(),
            status: watch::Sender::new(Status::Connecting),
            last_redirect: Cell::default(),
            is_lost: Cell::default(),
            replicas: watch::Sender::default(),
            out_of_sync: Cell::default(),
            retry_wait_at: Cell::default(),
            server: RefCell::default(),
        })
    }

    pub fn config(&self) -> &Config {
        &self.shared.connector.config
    }

    pub fn queue(&self, route: Route) -> &SendQueue {
        &self.queues[route as usize]
    }

    /// The replication id of the server that was last checked, if it has told.
    pub fn server(&self) -> Option<String> {
        self.server.borrow().as_ref()?.1.clone()
    }

    pub fn is_in_cluster(&self) -> bool {
        matches!(self.config().topology, Topology::Cluster(_))
    }

    pub fn retire(&self) {
        self.status.send_replace(Status::Retired);
    }

    /// Runs `task` until the node is retired.
    pub async fn until_retired(&self, task: impl Future<Output = ()>) {
        let mut status = self.status.subscribe();
        tokio::select! {
            biased;
            _ = status.wait_for(|status| matches!(status, Status::Retired)) => {}
            () = task => {}
        }
    }

    /// Runs `task` unless the master has a [rival](Master::rival), and until it gets one.
    pub async fn until_rival<T>(&self, task: impl Future<Output = T>) -> Result<T, Failure> {
        let mut master = self.master.subscribe();
        let rival = async { master.wait_for(|it| it.rival.is_some()).await.ok()?.rival.clone() };
        tokio::select! {
            biased;
            Some(rival) = rival => {
                let cause = format_args!("{rival} is a master too; make one of the two a replica");
                Err(Failure::unreachable(&self.address, cause))
            }
            output = task => Ok(output),
        }
    }

    /// The connection for commands has failed.
    pub fn set_down(&self, failure: Failure) {
        let was_up = matches!(self.status.send_replace(Status::Down(failure.clone())), Status::Up);
        if was_up && !self.is_lost.replace(true) {
            tracing::warn!(server = %self.address, cause = &*failure.cause, "connection lost");
        }
    }

    /// The connection for commands is open. A replica answers reads, and may yet be promoted, but
    /// is no recovery from a lost master.
    pub fn set_up(&self, is_master: bool) {
        let was_down = matches!(self.status.send_replace(Status::Up), Status::Down(_));
        if is_master && (self.is_lost.take() || was_down) {
            tracing::info!(server = %self.address, "connection restored");
        }
    }

    /// Checks that `server` is the one that is meant, and counts its replicas if that has not been done.
    /// Returns whether it is a master.
    pub async fn check(&self, server: &Connection, limit: Duration) -> Result<bool, Failure> {
        let identity = self.master.borrow().identity.clone();
        let is_meant = match identity {
            Identity::Any => true,
            Identity::RunId(id) => run_id(server, limit).await?.is_none_or(|found| found == id),
            Identity::Cluster(ids) => match Slots::ask(server, self.config(), limit).await {
                Ok(slots) => !slots.ids.is_disjoint(&ids) || slots.ids == *ids,
                Err(failure) => return Err(Failure::new(Fault::Unreachable, failure.cause)),
            },
        };
        if !is_meant {
            return Err(Failure::unreachable(&self.address, "another server answers there now"));
        }
        let Some(role) = self.ask_role(server, limit).await? else { return Ok(true) };
        let is_master = role.is_master;
        // Later counts are the monitor's.
        if self.replicas.borrow().in_sync().is_none() && self.count_replicas(role) {
            self.settle_replicas().await;
        }
        Ok(is_master)
    }

    /// `None` if acknowledgement is off.
    pub async fn ask_role(
        &self,
        server: &Connection,
        limit: Duration,
    ) -> Result<Option<Role>, Failure> {
        let role =
            if self.config().replica_ack { Some(Role::ask(server, limit).await?) } else { None };
        let now = (server.ip, role.as_ref().and_then(|role| role.replication_id.clone()));
        if self.server.replace(Some(now.clone())).is_some_and(|before| before != now) {
            self.change_replicas(Replicas::server_changed);
            self.shared.server_changed.notify_one();
        }
        Ok(role)
    }

    /// Brings the set of replicas up to date. Returns whether the server is a master.
    pub fn count_replicas(&self, role: Role) -> bool {
        let mut report = role.replicas.unwrap_or_else(|refusal| {
            self.wait_refused(&refusal.cause);
            Report::Answered { count: 0, may_have_more: false }
        });
        if let Report::Answered { may_have_more, .. } = &mut report {
            *may_have_more &= self.master.borrow().listed_replicas != Some(0);
        }
        if role.is_master {
            self.change_replicas(|replicas| replicas.reported(&report, Tick::now()));
        }
        role.is_master
    }

    /// If a count has found too few replicas: when. Only a later look can settle that.
    pub fn awaits_look_after(&self) -> Option<Tick> {
        self.replicas.borrow().awaits_look_after()
    }

    /// Has the monitor begin the look that the last count awaits, unless that has begun. Returns the time of
    /// the count, or `None` if none awaits a look.
    pub fn ask_for_look(&self) -> Option<Tick> {
        let counted = self.awaits_look_after()?;
        if counted >= self.shared.look_began.get() {
            self.shared.look_now.notify_one();
        }
        Some(counted)
    }

    /// As `ask_for_look`, and waits until that look has ended.
    pub async fn settle_replicas(&self) {
        let Some(counted) = self.ask_for_look() else { return };
        let mut replicas = self.replicas.subscribe();
        let settled = replicas.wait_for(|replicas| replicas.awaits_look_after() != Some(counted));
        let _ = tokio::time::timeout(self.config().response_timeout, settled).await;
    }

    /// How many replicas must acknowledge a change.
    pub fn required_replicas(&self, now: Tick) -> u32 {
        let lacks_wait = self.retry_wait_at.get().is_some_and(|at| now < at);
        if self.config().replica_ack && !lacks_wait { self.replicas.borrow().required() } else { 0 }
    }

    pub fn is_confirming_master(&self) -> bool {
        self.replicas.borrow().is_confirming_master()
    }

    pub fn is_about_to_do_without_a_replica(&self) -> bool {
        self.master.borrow().confirmed && self.replicas.borrow().is_about_to_do_without_one()
    }

    /// Changes the set of replicas that are in sync, and logs those that leave it or come back.
    pub fn change_replicas(&self, change: impl FnOnce(&mut Replicas)) {
        let count = || self.replicas.borrow().in_sync().unwrap_or(0);
        let (before, server) = (count(), &self.address);
        self.replicas.send_modify(change);
        let (in_sync, out) = (count(), self.out_of_sync.get());
        if in_sync < before {
            tracing::warn!(%server, in_sync, "replica out of sync");
            metrics::count(metrics::REPLICAS_LEFT, before - in_sync, Vec::new);
            self.out_of_sync.set(out + before - in_sync);
        } else if in_sync > before && out > 0 {
            tracing::info!(%server, in_sync, "replica in sync");
            metrics::count(metrics::REPLICAS_REJOINED, out.min(in_sync - before), Vec::new);
            self.out_of_sync.set(out.saturating_sub(in_sync - before));
        }
    }

    /// The server lacks `WAIT`, or the user the right to it. That may change, so it is tried again later.
    pub fn wait_refused(&self, error: &str) {
        let again = Tick::now() + self.config().scan_interval * 10;
        if self.retry_wait_at.replace(Some(again)).is_none() {
            let server = &self.address;
            tracing::warn!(%server, error, "WAIT is refused, so a failover can lose a grant");
        }
    }
}
