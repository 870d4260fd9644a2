//! Takes jobs, routes them to a master's lane, and keeps retrying them.

mod ending;
mod timeouts;

use std::{
    sync::{
        Arc, OnceLock, Weak,
        atomic::{AtomicBool, AtomicI64, Ordering::SeqCst},
    },
    time::Duration,
};

use parking_lot::{Mutex, RwLock};
use tokio::{
    runtime::Handle,
    sync::{Notify, watch},
};

pub(super) use self::ending::Anchor;
use super::{
    Failure, Job,
    channels::Channels,
    connection::{Connection, Purpose},
    discovery::View,
    hush::{self, Hush},
    lane,
    routes::{Node, Routes, SLOTS},
    watcher,
};
use crate::{
    Config, PubSubMode,
    clock::Tick,
    config::{Address, Topology},
};

/// Whose runtime, and so which connection, carries a job.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Side {
    Caller,
    Keeper,
}

pub(crate) struct Transport {
    pub config: Config,
    pub(super) routes: RwLock<Routes>,
    pub(super) channels: Channels,
    pub(super) hush: Hush,
    /// By [`Side`].
    pub(super) runtimes: [Handle; 2],
    /// Asks the watcher for a look at the topology.
    pub(super) doubt: Notify,
    /// Jobs that wait for their next try.
    delayed: Mutex<Vec<(Tick, Side, Arc<Job>)>>,
    batches: AtomicI64,
    /// Cloned into each job that the process should not end without.
    debts: Arc<()>,
    /// Whatever stops it by being dropped.
    owner: OnceLock<Weak<dyn Send + Sync>>,
    /// How long the first connection took: a measure of the link.
    handshake: OnceLock<Duration>,
    closed: OnceLock<&'static str>,
    /// Set when the caller's runtime has ended.
    parting: AtomicBool,
    parting_failed: AtomicBool,
    stopped: watch::Sender<bool>,
}

impl Transport {
    pub fn new(config: Config, caller: Handle, keeper: Handle) -> Arc<Self> {
        Arc::new(Self {
            config,
            hush: Hush::default(),
            routes: RwLock::default(),
            channels: Channels::new(),
            runtimes: [caller, keeper],
            doubt: Notify::new(),
            delayed: Mutex::default(),
            batches: AtomicI64::new(1),
            debts: Arc::default(),
            owner: OnceLock::new(),
            handshake: OnceLock::new(),
            closed: OnceLock::new(),
            parting: AtomicBool::new(false),
            parting_failed: AtomicBool::new(false),
            stopped: watch::Sender::new(false),
        })
    }

    /// Finds the masters, and proves that one can be reached.
    pub async fn connect(self: &Arc<Self>) -> Result<(), Failure> {
        let started = Tick::now();
        if let Topology::Single(address) = &self.config.topology
            && !self.config.replica_ack
        {
            let timeout = self.config.connect_timeout;
            let connection =
                Connection::open(&self.config, address, Purpose::Commands, timeout).await?;
            let _ = self.handshake.set(started.elapsed());
            self.routes.write().nodes = vec![self.start_node(address.clone(), Some(connection))];
        } else {
            let _ = self.handshake.set(watcher::start(self).await?);
        }
        if self.is_cluster() {
            self.runtime(Side::Keeper).spawn(hush::run(self.clone()));
        }
        self.watch_for_runtime_end();
        Ok(())
    }

    fn start_node(self: &Arc<Self>, address: Address, connection: Option<Connection>) -> Arc<Node> {
        let node = Node::new(address, self.config.replica_ack);
        for (side, connection) in [(Side::Caller, connection), (Side::Keeper, None)] {
            if side == Side::Caller && self.parting.load(SeqCst) {
                node.lanes[side as usize].close();
            } else {
                self.runtimes[side as usize].spawn(lane::run(
                    self.clone(),
                    node.clone(),
                    side,
                    connection,
                ));
            }
        }
        node
    }

    /// Routes by what the watcher has seen. Masters that are no more give their jobs back.
    pub(super) fn adopt(self: &Arc<Self>, view: &View) {
        let mut routes = self.routes.write();
        if self.is_stopped() {
            return;
        }
        let mut slots = vec![0; if self.is_cluster() { SLOTS } else { 0 }];
        let mut nodes = Vec::new();
        for (index, master) in view.masters.iter().enumerate() {
            let known = routes.position(&master.address).map(|at| routes.nodes[at].clone());
            nodes.push(known.unwrap_or_else(|| self.start_node(master.address.clone(), None)));
            master.slots.iter().for_each(|range| slots[range.clone()].fill(index as u16));
        }
        // A master that is importing its first slot is known only from `ASK`.
        let importing = |node: &&Arc<Node>| {
            node.asked.lock().is_some_and(|at| at.elapsed() < Duration::from_secs(10))
                && view.masters.iter().all(|master| master.address != node.address)
                && routes
                    .slots
                    .iter()
                    .all(|&index| routes.nodes[usize::from(index)].address != node.address)
        };
        nodes.extend(routes.nodes.iter().filter(importing).cloned());
        let old = std::mem::replace(&mut *routes, Routes { nodes, slots });
        let gone: Vec<_> =
            old.nodes.iter().filter(|node| routes.position(&node.address).is_none()).collect();
        drop(routes);
        gone.iter().for_each(|node| node.retire());
    }

    /// Sends jobs on one name together and in order. Their sequels never run within this call.
    pub fn submit(&self, side: Side, jobs: &[&Arc<Job>]) {
        let now = Tick::now();
        jobs.iter().for_each(|job| job.submit(now));
        let Some(first) = jobs.first() else { return };
        let routes = self.routes.read();
        if !routes
            .node_for(first.operation.first_key())
            .is_some_and(|node| enqueue(node, side, jobs))
        {
            drop(routes);
            jobs.iter().for_each(|&job| self.delay(now, side, job.clone()));
        }
    }

    /// Sends a job again, unless its time is up.
    pub(super) fn retry(&self, side: Side, job: Arc<Job>, failure: Option<&Failure>) {
        let now = Tick::now();
        match job.may_retry(failure, now) {
            Some(tries) if tries < 4 => self.submit(side, &[&job]),
            Some(_) => self.delay(now + self.pace(), side, job),
            None => {}
        }
    }

    /// Follows `MOVED`, or if `asking`, `ASK`.
    pub(super) fn redirect(
        self: &Arc<Self>,
        side: Side,
        job: &Arc<Job>,
        slot: u16,
        to: &Address,
        asking: bool,
    ) {
        let mut routes = self.routes.write();
        if self.is_stopped() {
            drop(routes);
            return job.discard(self.closed_failure());
        }
        let index = routes.position(to).unwrap_or_else(|| {
            routes.nodes.push(self.start_node(to.clone(), None));
            routes.nodes.len() - 1
        });
        let node = routes.nodes[index].clone();
        if asking {
            *node.asked.lock() = Some(Tick::now());
        } else {
            routes.slots[usize::from(slot)] = index as u16;
        }
        drop(routes);
        if !asking || node.replicas().is_none() {
            self.look_again();
        }
        if asking && job.may_retry(None, Tick::now()).is_some() {
            job.adjust(|manner| (manner.asking, manner.alone) = (true, true));
            if enqueue(&node, side, &[job]) {
                return;
            }
        }
        self.retry(side, job.clone(), None);
    }

    fn delay(&self, until: Tick, side: Side, job: Arc<Job>) {
        let mut delayed = self.delayed.lock();
        if self.is_stopped() {
            drop(delayed);
            job.discard(self.closed_failure());
        } else {
            delayed.push((until, side, job));
        }
    }

    /// The keeper's round: sends the retries that are due, and takes over what the caller's runtime
    /// owes and has not got through.
    pub fn tend(&self, now: Tick) {
        let due: Vec<_> = self.delayed.lock().extract_if(.., |(until, ..)| *until <= now).collect();
        for (_, side, job) in due {
            self.submit(side, &[&job]);
        }
        for node in self.nodes() {
            for job in node.lanes[Side::Caller as usize].overdue(now) {
                self.retry(Side::Keeper, job, None);
            }
        }
    }

    pub fn runtime(&self, side: Side) -> &Handle {
        &self.runtimes[side as usize]
    }

    pub(super) fn nodes(&self) -> Vec<Arc<Node>> {
        self.routes.read().nodes.clone()
    }

    /// Has the topology checked soon.
    pub(super) fn look_again(&self) {
        self.doubt.notify_one();
    }

    pub(super) fn next_batch(&self) -> i64 {
        self.batches.fetch_add(1, SeqCst)
    }

    pub fn is_cluster(&self) -> bool {
        matches!(self.config.topology, Topology::Cluster(_))
    }

    /// The pub/sub mode, as `lua/publish.lua` spells it.
    pub(super) fn mode(&self) -> &'static str {
        match self.config.pubsub_mode {
            _ if !self.is_cluster() => "single",
            PubSubMode::Both => "both",
            PubSubMode::Classic => "classic",
            PubSubMode::Sharded => "sharded",
        }
    }
}

/// A closed caller's lane means that its runtime has ended.
fn enqueue(node: &Node, side: Side, jobs: &[&Arc<Job>]) -> bool {
    node.lanes[side as usize].push(jobs) || node.lanes[Side::Keeper as usize].push(jobs)
}
