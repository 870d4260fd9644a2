//! A cluster of three shards, and moving slots between them.

use std::time::Instant;

use super::replication::await_first_sync;
use crate::server::ADMIN;
use crate::{Deployment, Options, PATIENCE, Reply, Server, eventually};

const SHARDS: usize = 3;
const SLOTS: usize = 16_384;

/// The cluster slot of `key`.
pub fn key_slot(key: &str) -> u16 {
    redis_protocol::redis_keyslot(key.as_bytes())
}

pub(super) fn start(options: &Options, replicas: usize) -> Vec<Server> {
    let mut config = vec![
        "cluster-enabled yes".to_owned(),
        format!("cluster-node-timeout {}", options.failure_timeout.as_millis()),
        "cluster-require-full-coverage no".to_owned(),
        "cluster-replica-validity-factor 0".to_owned(),
        "cluster-allow-replica-migration no".to_owned(),
    ];
    config.extend(options.is_tls().then(|| "tls-cluster yes".to_owned()));
    let mut options = options.clone();
    options.config.splice(..0, config);

    let nodes: Vec<Server> = (0..SHARDS * (1 + replicas)).map(|_| Server::with(&options)).collect();
    let (masters, followers) = nodes.split_at(SHARDS);
    for (shard, master) in masters.iter().enumerate() {
        let slots: Vec<String> = (shard * SLOTS / SHARDS..(shard + 1) * SLOTS / SHARDS)
            .map(|slot| slot.to_string())
            .collect();
        let command: Vec<&str> =
            ["CLUSTER", "ADDSLOTS"].into_iter().chain(slots.iter().map(String::as_str)).collect();
        master.cmd(&command);
    }
    for (index, node) in nodes.iter().enumerate() {
        node.cmd(&["CLUSTER", "SET-CONFIG-EPOCH", &(index + 1).to_string()]);
    }
    // Introducing every pair is quicker than gossip.
    for (index, node) in nodes.iter().enumerate() {
        for other in &nodes[..index] {
            node.cmd(&["CLUSTER", "MEET", &options.ip.to_string(), &other.port().to_string()]);
        }
    }
    for (follower, master) in followers.iter().zip(masters.iter().cycle()) {
        let master = node_id(master);
        eventually("a replica knows its master", || {
            !matches!(follower.try_cmd(&["CLUSTER", "REPLICATE", &master]), Reply::Error(_))
        });
    }
    masters.iter().for_each(|master| await_first_sync(master, replicas));
    for node in &nodes {
        eventually("a node knows the whole cluster", || {
            let ranges = node.cmd(&["CLUSTER", "SLOTS"]);
            let complete =
                ranges.items().iter().filter(|range| range.items().len() == 3 + replicas);
            complete.count() == SHARDS
                && node.cmd(&["CLUSTER", "INFO"]).field("cluster_state") == Some("ok")
        });
    }
    nodes
}

/// An attempt lapses after five seconds, as when the voters have yet to hear of the replica. After an
/// election that it has lost, a replica holds no other for four node time-outs, which can outlast `PATIENCE`.
pub(super) fn hand_over(heir: &Server) {
    let start = Instant::now();
    while !heir.is_master() {
        assert!(start.elapsed() < PATIENCE * 4, "the replica does not take over");
        heir.try_cmd(&["CLUSTER", "FAILOVER"]);
        let asked = Instant::now();
        eventually("the attempt ends", || heir.is_master() || asked.elapsed().as_secs() > 5);
    }
}

fn node_id(node: &Server) -> String {
    node.cmd(&["CLUSTER", "MYID"]).text().to_owned()
}

/// The port of the master that serves `slot`, in the eyes of `node`.
fn owner_port(node: &Server, slot: u16) -> Option<i64> {
    let ranges = node.cmd(&["CLUSTER", "SLOTS"]);
    let mut ranges = ranges.items().iter().map(Reply::items);
    let range = ranges.find(|range| (range[0].int()..=range[1].int()).contains(&slot.into()))?;
    // A TLS cluster tells a plain connection, such as the kit's, its plain ports.
    Some(range[2].items()[1].int())
}

impl Deployment {
    pub(super) fn slot_owner(&self, slot: u16) -> Option<&Server> {
        self.nodes.iter().find(|node| {
            node.is_master() && owner_port(node, slot) == Some(node.plain_addr().port().into())
        })
    }

    /// A name that starts with `prefix` and lives on another shard than `key`.
    pub fn name_on_other_shard(&self, key: &str, prefix: &str) -> String {
        let taken = self.master_of(key).port();
        let mut names = (0..100).map(|number| format!("{prefix}{number}"));
        names.find(|name| self.master_of(name).port() != taken).expect("a second shard")
    }

    /// Marks the slot of `key` as migrating to another master. No key has moved yet.
    pub fn begin_migration(&self, key: &str) -> Migration<'_> {
        let source = self.master_of(key);
        let target = self
            .masters()
            .into_iter()
            .find(|master| master.port() != source.port())
            .expect("a second master");
        let slot = key_slot(key).to_string();
        target.cmd(&["CLUSTER", "SETSLOT", &slot, "IMPORTING", &node_id(source)]);
        source.cmd(&["CLUSTER", "SETSLOT", &slot, "MIGRATING", &node_id(target)]);
        Migration { cluster: self, slot, source, target }
    }

    /// Moves the slot of `key`, with all its keys, to another master.
    pub fn reshard(&self, key: &str) {
        self.begin_migration(key).finish();
    }
}

/// A slot on its way from one master to another.
#[derive(Debug)]
pub struct Migration<'a> {
    cluster: &'a Deployment,
    slot: String,
    /// The master that gives the slot up.
    pub source: &'a Server,
    /// The master that receives it.
    pub target: &'a Server,
}

impl Migration<'_> {
    /// Moves one key, if it exists.
    pub fn move_key(&self, key: &str) {
        let (ip, port) = (self.target.addr().ip().to_string(), self.target.port().to_string());
        self.source
            .cmd(&["MIGRATE", &ip, &port, "", "0", "20000", "AUTH2", ADMIN, ADMIN, "KEYS", key]);
    }

    /// Moves every key, and leaves the slot migrating.
    pub fn move_keys(&self) {
        eventually("the slot is empty", || {
            let keys = self.source.cmd(&["CLUSTER", "GETKEYSINSLOT", &self.slot, "1000"]).texts();
            keys.iter().for_each(|key| self.move_key(key));
            keys.is_empty()
        });
    }

    /// Moves the remaining keys, and gives the slot to the target.
    pub fn finish(self) {
        self.move_keys();
        let target = node_id(self.target);
        for master in [self.target, self.source].into_iter().chain(self.cluster.masters()) {
            master.cmd(&["CLUSTER", "SETSLOT", &self.slot, "NODE", &target]);
        }
    }
}
