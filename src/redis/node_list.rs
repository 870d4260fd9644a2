//! Finds the master in a list of nodes, where only the nodes themselves can say who that is.

use std::{
    collections::{BTreeMap, HashSet},
    time::Duration,
};

use super::{
    connection::Connection,
    contacts::{Contacts, answers},
    failure::{Failure, Fault},
    server::Role,
};
use crate::{clock::Tick, config::Address};

/// One of several masters that falls silent counts for this long. Redisson waits 3 s for its answer.
const SILENT_MASTER_COUNTS: Duration = Duration::from_secs(5);

#[derive(Default)]
pub(super) struct NodeList {
    /// The node in use.
    master: Option<Address>,
    /// While several nodes call themselves master: when each last did. Otherwise empty.
    rivals: BTreeMap<Address, Tick>,
}

impl NodeList {
    /// Asks every node for its role. Returns the master, and its rival if it has one.
    pub async fn look(
        &mut self,
        contacts: &Contacts,
        nodes: &[Address],
    ) -> Result<(Address, Option<Address>), Failure> {
        let limit = contacts.connector.monitoring_timeout();
        let ask = async |node: &Connection| {
            Ok((node.address.clone(), node.ip, Role::ask(node, limit).await?))
        };
        let roles = answers(nodes.iter().map(|node| contacts.node(node, &ask))).await?;
        let (mut masters, replicas): (Vec<_>, Vec<_>) =
            roles.into_iter().partition(|(.., role)| role.is_master);
        // One master may be listed under several names. The name in use is kept.
        masters.sort_by_key(|(address, ..)| Some(address) != self.master.as_ref());
        let mut seen = HashSet::new();
        masters.retain(|(address, ip, role)| {
            let socket = || format!("{ip:?} {:?}", address.port());
            seen.insert(role.replication_id.clone().unwrap_or_else(socket))
        });
        let lacks_a_role = masters.iter().any(|(.., role)| role.replicas.is_err());
        if self.master.is_none() && masters.len() > 1 && lacks_a_role {
            let cause = "the nodes do not say which is the master; allow INFO or WAIT";
            return Err(Failure::new(Fault::Refused, cause));
        }

        let is_replica = |node: &Address| replicas.iter().any(|(address, ..)| address == node);
        self.rivals
            .retain(|node, heard| heard.elapsed() < SILENT_MASTER_COUNTS && !is_replica(node));
        if masters.len() > 1 || !self.rivals.is_empty() {
            self.rivals.extend(masters.iter().map(|(address, ..)| (address.clone(), Tick::now())));
        }
        if self.rivals.len() > 1 {
            let Some(ours) = &self.master else {
                return Err(Failure::new(Fault::Refused, "more than one of the nodes is a master"));
            };
            return Ok((ours.clone(), self.rivals.keys().find(|node| *node != ours).cloned()));
        }
        let Some((only, ..)) = masters.pop() else {
            return Err(Failure::new(Fault::Unreachable, "none of the nodes is a master"));
        };
        self.rivals.clear();
        self.master = Some(only.clone());
        Ok((only, None))
    }
}
