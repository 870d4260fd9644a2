//! Follows failovers, resharding and replica counts, on the keeper's thread.

use std::{collections::HashMap, sync::Arc, time::Duration};

use futures_util::future::join_all;
use tokio::sync::oneshot;

use super::{Failure, Fault, Side, Transport, discovery::Discovery, discovery::View};
use crate::{clock::Tick, config::Address};

/// How long a master must be vouched for after it has lost its last replica, before that is believed.
/// A replica that has just been promoted is not announced at once.
const PROBATION: Duration = Duration::from_millis(1500);
/// A silent server must not hold up the news from the others for long.
const LOOK_TIMEOUT: Duration = Duration::from_secs(1);

/// Takes the first look and goes on watching. Returns how long a connection takes to open.
pub(super) async fn start(transport: &Arc<Transport>) -> Result<Duration, Failure> {
    let (report, first) = oneshot::channel();
    transport.runtimes[Side::Keeper as usize].spawn(watch(transport.clone(), report));
    first.await.unwrap_or_else(|_| Err(Failure::new(Fault::Closed, "its keeper thread has ended")))
}

async fn watch(transport: Arc<Transport>, report: oneshot::Sender<Result<Duration, Failure>>) {
    let discovery = Discovery::new(&transport.config);
    let mut watcher =
        Watcher { transport: &transport, discovery, layout: Vec::new(), alone: HashMap::new() };
    let mut first = watcher.look().await;
    // One seed cannot vouch for itself, but has told of others who can.
    if first.is_ok() && transport.nodes().iter().any(|node| node.replicas().is_none()) {
        first = watcher.look().await.or(first);
    }
    let contacts = &mut watcher.discovery.contacts;
    let handshake = *contacts.handshake.lock();
    contacts.timeout = contacts.timeout.min(LOOK_TIMEOUT.max(handshake * 4));
    let _ = report.send(first.map(|()| handshake));
    loop {
        tokio::time::sleep(transport.pace()).await;
        let _ =
            tokio::time::timeout(transport.config.scan_interval, transport.doubt.notified()).await;
        if let Err(failure) = watcher.look().await {
            tracing::debug!(cause = %failure.cause, "the topology could not be checked");
        }
    }
}

struct Watcher<'a> {
    transport: &'a Arc<Transport>,
    discovery: Discovery<'a>,
    /// The masters and their slots at the last look.
    layout: Vec<(Address, Vec<std::ops::RangeInclusive<usize>>)>,
    /// Since when each master has been vouched for while it reports none of its former replicas.
    alone: HashMap<Address, Tick>,
}

impl Watcher<'_> {
    async fn look(&mut self) -> Result<(), Failure> {
        let view = self.discovery.view().await?;
        self.transport.adopt(&view);
        let layout: Vec<_> = view
            .masters
            .iter()
            .map(|master| (master.address.clone(), master.slots.clone()))
            .collect();
        if layout != self.layout {
            self.layout = layout;
            self.transport.reroute_channels();
        }
        self.count_replicas(&view).await
    }

    /// Fails if no master can be asked.
    async fn count_replicas(&mut self, view: &View) -> Result<(), Failure> {
        let nodes = self.transport.nodes();
        let roles = join_all(nodes.iter().map(|node| self.discovery.role(&node.address))).await;
        let mut alone = HashMap::new();
        let mut result = Err(Failure::new(Fault::Unreachable, "no master is known"));
        for (node, role) in nodes.iter().zip(roles) {
            let role = match role {
                Ok(role) => role,
                Err(failure) => {
                    result = result.or(Err(failure));
                    continue;
                }
            };
            result = Ok(());
            if !self.transport.config.replica_ack || !role.is_master {
                continue;
            }
            // A master that is importing its first slot is not in the view.
            let master = view.masters.iter().find(|master| master.address == node.address);
            let vouched_for = master.is_none_or(|master| master.vouched_for);
            // A slow replica at the first look is no less there than one that was counted before.
            let presumed = role.hasty && master.is_some_and(|master| master.replicated);
            match (role.replicas, node.replicas().or(presumed.then_some(1))) {
                (0, None) if !vouched_for => {}
                (0, Some(1..)) if !vouched_for => node.set_replicas(1),
                (0, Some(1..)) => {
                    let since = self.alone.get(&node.address).copied().unwrap_or_else(Tick::now);
                    alone.insert(node.address.clone(), since);
                    node.set_replicas(u32::from(since.elapsed() < PROBATION));
                    self.transport.look_again();
                }
                (replicas, _) => node.set_replicas(replicas),
            }
        }
        self.alone = alone;
        result
    }
}
