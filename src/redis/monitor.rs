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
    async fn count_replicas(&self) -> bool {
        let limit = self.contacts.connector.monitoring_timeout();
        let count = async |node: Rc<Node>| {
            if !matches!(*node.status.borrow(), Status::Up) {
                node.change_replicas(Replicas::unreported);
                return None;
            }
            let ask = async |server: &_| node.ask_role(server, limit).await;
            let role = self.contacts.node(&node.address, ask).await;
            let is_master =
                role.is_ok_and(|role| role.is_none_or(|role| node.count_replicas(role)));
            if !is_master {
                node.change_replicas(Replicas::unreported);
                // Behind a proxy, a new connection may lead to the new master.
                self.contacts.retain(|address| *address != node.address);
            }
            Some(is_master)
        };
        let answers = join_all(self.router.nodes().into_iter().map(count)).await;
        answers.contains(&Some(true)) && !answers.contains(&Some(false))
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
