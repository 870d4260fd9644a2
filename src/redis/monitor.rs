//! Follows failovers, resharding and replicas, and tells the router.

use std::{rc::Rc, time::Duration};

use futures_util::future::{join_all, select_ok};
use tokio::{
    sync::watch,
    time::{sleep, timeout},
};

use super::{
    contacts::Contacts,
    discovery::Discovery,
    failure::Failure,
    node::{Node, Status},
    router::Router,
    server::Role,
};
use crate::{clock::Tick, state::Replicas};

/// The least time between two looks.
const PAUSE: Duration = Duration::from_millis(50);

/// How the first attempt to connect has ended, once it has.
pub(super) type Connected = Option<Result<(), Failure>>;

pub(super) async fn run(
    router: Rc<Router>,
    contacts: Rc<Contacts>,
    connected: watch::Sender<Connected>,
) {
    let mut monitor =
        Monitor { router: &router, contacts: &contacts, discovery: Discovery::default() };
    connected.send_replace(Some(monitor.connect().await));
    loop {
        monitor.count_replicas().await;
        sleep(PAUSE).await;
        let nodes = router.nodes();
        // Nothing can be granted meanwhile in either case, so the next look should not wait.
        if !nodes.iter().any(|node| node.is_confirming_master()) {
            let interval = contacts.connector.config.scan_interval;
            let interval = if nodes.is_empty() { interval.min(PAUSE * 5) } else { interval };
            let _ = timeout(interval, router.shared.check_topology.notified()).await;
        }
        let began = Tick::now();
        if let Err(failure) = monitor.find_masters().await {
            tracing::debug!(cause = &*failure.cause, "the topology could not be checked");
        }
        router.shared.last_look.send_replace(began);
    }
}

struct Monitor<'a> {
    router: &'a Router,
    contacts: &'a Contacts,
    discovery: Discovery,
}

impl Monitor<'_> {
    /// Finds the masters, and waits until one can grant a lock.
    async fn connect(&mut self) -> Result<(), Failure> {
        self.find_masters().await?;
        let nodes = self.router.nodes();
        select_ok(nodes.iter().map(|node| Box::pin(first_connection(node)))).await?;
        // Without INFO it takes a moment to be sure that a master has no replicas.
        while nodes.iter().any(|node| node.is_confirming_master()) && self.count_replicas().await {
            sleep(PAUSE).await;
        }
        Ok(())
    }

    async fn find_masters(&mut self) -> Result<(), Failure> {
        let deployment = self.discovery.deployment;
        let masters = self.discovery.masters(self.contacts).await.inspect_err(|failure| {
            self.router.no_masters(failure);
            self.router.nodes().iter().for_each(|node| node.master.borrow_mut().confirmed = false);
        })?;
        self.router.set_masters(masters, self.discovery.deployment == deployment);
        let (nodes, configured) =
            (self.router.nodes(), self.contacts.connector.config.topology.addresses());
        let masters = nodes.iter().map(|node| &node.address);
        let known: Vec<_> = masters.chain(&self.discovery.learned).chain(configured).collect();
        self.contacts.retain(|address| known.contains(&address));
        let dns = &self.contacts.connector.dns;
        dns.retain(|host| known.iter().any(|address| address.host() == Some(host)));
        Ok(())
    }

    /// Asks the masters that are connected, which also keeps a named connection open to each. Returns whether
    /// they all answered as masters.
    async fn count_replicas(&mut self) -> bool {
        let (contacts, mut nodes) = (self.contacts, self.router.nodes());
        for node in nodes.extract_if(.., |node| !matches!(*node.status.borrow(), Status::Up)) {
            node.change_replicas(Replicas::unreported);
        }
        let limit = contacts.connector.monitoring_timeout();
        let ask = async |node: &Rc<Node>| {
            contacts.node(&node.address, async |server| node.ask_role(server, limit).await).await
        };
        let roles = join_all(nodes.iter().map(ask)).await;
        // A replica that is missing may have been promoted since the last look. So only a look that follows
        // this answer can confirm the master.
        let lacks_replicas = |(node, role): (&Rc<Node>, &Result<Option<Role>, _>)| matches!(role, Ok(Some(role)) if role.replica_count() < node.required_replicas(Tick::now()));
        if nodes.iter().zip(&roles).any(lacks_replicas) {
            let _ = self.find_masters().await;
        }
        let mut are_masters = !nodes.is_empty();
        for (node, role) in nodes.iter().zip(roles) {
            if !role.is_ok_and(|role| role.is_none_or(|role| node.count_replicas(role))) {
                are_masters = false;
                node.change_replicas(Replicas::unreported);
                // Behind a proxy, a new connection may lead to the new master.
                contacts.retain(|address| *address != node.address);
            }
        }
        are_masters
    }
}

async fn first_connection(node: &Node) -> Result<(), Failure> {
    let mut status = node.status.subscribe();
    match status.wait_for(|status| !matches!(status, Status::Connecting)).await.as_deref() {
        Ok(Status::Up) => Ok(()),
        Ok(Status::Down(failure)) => Err(failure.clone()),
        _ => Err(Failure::shut_down()),
    }
}
