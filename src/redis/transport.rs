//! Takes jobs, routes them to a master's lane, and keeps retrying them.

use std::{
    sync::{
        Arc, OnceLock,
        atomic::{AtomicBool, AtomicI64, Ordering::SeqCst},
    },
    time::Duration,
};

use parking_lot::{Mutex, RwLock};
use tokio::{
    runtime::Handle,
    sync::{Notify, watch},
};

use super::{
    Failure, Fault, Job,
    channels::Channels,
    connection::{Connection, Purpose},
    discovery::View,
    lane,
    routes::{Node, Routes, SLOTS},
    watcher,
};
use crate::{
    Config, PubSubMode,
    clock::Tick,
    config::{Address, Topology},
};

/// The longest that the end of a runtime waits for releases to be sent.
const PARTING_WAIT: Duration = Duration::from_secs(2);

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
    /// By [`Side`].
    pub(super) runtimes: [Handle; 2],
    /// Asks the watcher for a look at the topology.
    pub(super) doubt: Notify,
    /// Jobs that wait for their next try.
    delayed: Mutex<Vec<(Tick, Side, Arc<Job>)>>,
    batches: AtomicI64,
    /// Cloned into each job that the process should not end without.
    debts: Arc<()>,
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
            routes: RwLock::default(),
            channels: Channels::new(),
            runtimes: [caller, keeper],
            doubt: Notify::new(),
            delayed: Mutex::default(),
            batches: AtomicI64::new(1),
            debts: Arc::default(),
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
        let end = RuntimeEnd(self.clone());
        self.runtimes[Side::Caller as usize].spawn(async move {
            end.0.stopped().await;
            drop(end);
        });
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

    /// The pub/sub mode, as `lua/core.lua` spells it.
    pub(super) fn mode(&self) -> &'static str {
        match self.config.pubsub_mode {
            _ if !self.is_cluster() => "single",
            PubSubMode::Both => "both",
            PubSubMode::Classic => "classic",
            PubSubMode::Sharded => "sharded",
        }
    }

    /// The time between retries, and between the keeper's rounds.
    pub fn pace(&self) -> Duration {
        (self.config.watchdog_timeout / 30).min(Duration::from_millis(50))
    }

    /// The keeper gives up on silence early: a cut of half a lease can begin just as a renewal is
    /// due, which leaves a sixth of the lease to notice that it is over.
    fn limit(&self, side: Side, timeout: Duration) -> Duration {
        let link = self.handshake.get().map_or(timeout, |&handshake| handshake * 2);
        match side {
            Side::Caller => timeout,
            Side::Keeper => (self.config.watchdog_timeout / 12).max(link).min(timeout),
        }
    }

    pub(super) fn response_timeout(&self, side: Side) -> Duration {
        self.limit(side, self.config.response_timeout)
    }

    pub(super) fn connect_timeout(&self, side: Side) -> Duration {
        self.limit(side, self.config.connect_timeout.min(self.config.response_timeout))
    }

    pub(super) fn replica_timeout(&self, side: Side) -> Duration {
        self.limit(side, self.config.replica_ack_timeout)
    }

    /// For [`Job::then`].
    pub fn debt(&self) -> Option<Arc<()>> {
        Some(self.debts.clone())
    }

    pub fn has_debts(&self) -> bool {
        Arc::strong_count(&self.debts) > 1
    }

    /// Once the caller's runtime has ended the process may be about to, so this blocks until the
    /// keeper has sent what is owed. After one wait in vain it blocks no more.
    pub fn settle_if_parting(&self) {
        if !self.parting.load(SeqCst) {
            return;
        }
        let deadline = Tick::now() + PARTING_WAIT;
        while self.has_debts() && !self.is_stopped() && !self.parting_failed.load(SeqCst) {
            std::thread::sleep(Duration::from_micros(100));
            self.parting_failed.fetch_or(Tick::now() >= deadline, SeqCst);
        }
    }

    /// Refuses new calls from now on. Jobs are still carried.
    pub fn close(&self, cause: &'static str) {
        let _ = self.closed.set(cause);
    }

    pub fn check_open(&self) -> Result<(), Failure> {
        self.closed.get().map_or(Ok(()), |_| Err(self.closed_failure()))
    }

    fn closed_failure(&self) -> Failure {
        Failure::new(Fault::Closed, self.closed.get().unwrap_or(&"it was dropped"))
    }

    /// Fails every job, and ends every task and connection.
    pub fn stop(&self) {
        self.stopped.send_replace(true);
        let nodes = std::mem::take(&mut self.routes.write().nodes);
        let mut jobs: Vec<_> = self.delayed.lock().drain(..).map(|(.., job)| job).collect();
        for node in nodes {
            jobs.extend(node.lanes.iter().flat_map(|lane| lane.close()));
            node.retire();
        }
        jobs.iter().for_each(|job| job.discard(self.closed_failure()));
    }

    pub fn is_stopped(&self) -> bool {
        *self.stopped.borrow()
    }

    pub async fn stopped(&self) {
        let _ = self.stopped.subscribe().wait_for(|&stopped| stopped).await;
    }
}

/// A closed caller's lane means that its runtime has ended.
fn enqueue(node: &Node, side: Side, jobs: &[&Arc<Job>]) -> bool {
    node.lanes[side as usize].push(jobs) || node.lanes[Side::Keeper as usize].push(jobs)
}

/// Lives in a task on the caller's runtime, to notice when that ends.
struct RuntimeEnd(Arc<Transport>);

impl Drop for RuntimeEnd {
    fn drop(&mut self) {
        let transport = &self.0;
        transport.close("the runtime that it was connected on has ended");
        transport.parting.store(true, SeqCst);
        for node in transport.nodes() {
            for job in node.lanes[Side::Caller as usize].close() {
                transport.retry(Side::Keeper, job, None);
            }
        }
        transport.settle_if_parting();
    }
}
