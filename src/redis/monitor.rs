//! Follows failovers, resharding and replicas, and tells the router.

use std::{rc::Rc, time::Duration};

use futures_util::future::{join_all, select_ok};
use tokio::{
    sync::watch,
    time::{sleep, timeout},
};

use super::{
    connection::Connection,
    contacts::Contacts,
    discovery::Discovery,
    failure::Failure,
    node::{Node, Status},
    router::Router,
};
use crate::{
    clock::Tick,
    state::{CONFIRM_MASTER_FOR, Replicas},
};

/// The least time between two looks.
const PAUSE: Duration = Duration::from_millis(50);

/// How the first attempt to connect has ended, once it has.
pub(super) type Connected = Option<Result<(), Failure>>;

pub(super) async fn run(
    router: Rc<Router>,
    contacts: Rc<Contacts>,
    connected: watch::Sender<Connected>,
) {
    let discovery = Discovery::default();
    let mut monitor = Monitor { router: &router, contacts: &contacts, discovery, connected };
    loop {
        // A round can take seconds while some server hangs. A request that needs a new look cannot wait for
        // the old one as well.
        tokio::select! {
            biased;
            () = router.shared.look_now.notified() => {}
            () = monitor.round() => {}
        }
    }
}

struct Monitor<'a> {
    router: &'a Router,
    contacts: &'a Contacts,
    discovery: Discovery,
    connected: watch::Sender<Connected>,
}

impl Monitor<'_> {
    /// Looks at the topology, counts the replicas, and waits until the next look is due. It may be
    /// dropped at any `await`.
    async fn round(&mut self) {
        let found = self.look().await;
        if self.connected.borrow().is_none() {
            let result = match (found, self.router.nodes()) {
                (Err(failure), nodes) if nodes.is_empty() => Err(failure),
                (_, nodes) => first_connection(&nodes).await,
            };
            // Without INFO it takes a moment to be sure that a master has no replicas.
            if !self.any_node(Node::is_confirming_master) {
                self.connected.send_replace(Some(result));
            }
        }
        self.count_replicas().await;
        if self.any_node(|node| node.awaits_look_after().is_some()) {
            let _ = self.look().await;
        }
        sleep(PAUSE).await;
        // Nothing can be granted in any of these cases, so the next look should not wait.
        if !self.any_node(Node::is_confirming_master) && self.connected.borrow().is_some() {
            let interval = self.contacts.connector.config.scan_interval;
            let has_master = !self.router.nodes().is_empty();
            let interval = if has_master { interval } else { interval.min(PAUSE * 5) };
            let _ = timeout(interval, self.router.shared.check_topology.notified()).await;
        }
    }

    fn any_node(&self, test: impl Fn(&Node) -> bool) -> bool {
        self.router.nodes().iter().any(|node| test(node))
    }

    /// Finds the masters, and tells each node whether it is confirmed as one.
    async fn look(&mut self) -> Result<(), Failure> {
        let began = Tick::now();
        self.router.shared.look_began.set(began);
        let mut found = self.find_masters().await;
        // A sentinel that did not answer may have promoted a missing replica, as `SENTINEL FAILOVER` needs no
        // votes. The others would hear of that soon, so they are asked again then.
        if found.is_ok()
            && self.discovery.lacks_a_sentinel
            && self.any_node(Node::is_about_to_do_without_a_replica)
        {
            sleep(CONFIRM_MASTER_FOR.saturating_sub(began.elapsed())).await;
            found = self.find_masters().await;
        }
        if let Err(failure) = &found {
            tracing::debug!(cause = &*failure.cause, "the topology could not be checked");
            self.router.no_masters(failure);
        }
        for node in self.router.nodes() {
            let is_master = found.is_ok() && node.master.borrow().confirmed;
            node.change_replicas(|replicas| replicas.looked(began, is_master));
        }
        found
    }

    async fn find_masters(&mut self) -> Result<(), Failure> {
        let masters = self.discovery.masters(self.contacts).await?;
        self.router.set_masters(masters, !std::mem::take(&mut self.discovery.has_moved));
        let (nodes, configured) =
            (self.router.nodes(), self.contacts.connector.config.topology.addresses());
        let masters = nodes.iter().map(|node| &node.address);
        let known: Vec<_> = masters.chain(&self.discovery.learned).chain(configured).collect();
        self.contacts.retain(|address| known.contains(&address));
        let dns = &self.contacts.connector.dns;
        dns.retain(|host| known.iter().any(|address| address.host() == Some(host)));
        Ok(())
    }

    /// Asks the masters that are connected, which also keeps a named connection open to each.
    async fn count_replicas(&self) {
        let (contacts, limit) = (self.contacts, self.contacts.connector.monitoring_timeout());
        let count = async |node: Rc<Node>| {
            let status = node.status.borrow().clone();
            match status {
                // It is counted as its first connection is checked.
                Status::Connecting => {}
                Status::Down(_) | Status::Retired => node.change_replicas(Replicas::unreported),
                Status::Up => {
                    let ask = async |server: &Connection| node.ask_role(server, limit).await;
                    let role = contacts.node(&node.address, ask).await;
                    if !role.is_ok_and(|role| role.is_none_or(|role| node.count_replicas(role))) {
                        node.change_replicas(Replicas::unreported);
                        // Behind a proxy, a new connection may lead to the new master.
                        contacts.retain(|address| *address != node.address);
                    }
                }
            }
        };
        join_all(self.router.nodes().into_iter().map(count)).await;
    }
}

/// Waits until one of the masters is connected, or all have failed.
async fn first_connection(nodes: &[Rc<Node>]) -> Result<(), Failure> {
    let connected = async |node: &Rc<Node>| {
        let mut status = node.status.subscribe();
        match status.wait_for(|status| !matches!(status, Status::Connecting)).await.as_deref() {
            Ok(Status::Up) => Ok(()),
            Ok(Status::Down(failure)) => Err(failure.clone()),
            _ => Err(Failure::shut_down()),
        }
    };
    select_ok(nodes.iter().map(|node| Box::pin(connected(node)))).await.map(drop)
}
