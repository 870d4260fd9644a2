//! What one data node says of itself: its role, its cluster, and whether it evicts keys.

use std::{
    collections::{BTreeMap, HashSet},
    ops::RangeInclusive,
    panic::{AssertUnwindSafe, catch_unwind},
    time::Duration,
};

use super::{
    connection::Connection,
    failure::{Failure, Fault, is_command_unavailable},
    frame::{Frame, field, items, number, text},
};
use crate::{
    config::{Address, Config},
    state::Report,
};

pub(super) const SLOTS: usize = 16384;

/// A section of `INFO`; empty where that is refused.
pub(super) async fn info(
    server: &Connection,
    section: &str,
    limit: Duration,
) -> Result<String, Failure> {
    match server.ask("INFO", [section], limit).await {
        Err(failure) if failure.fault != Fault::Refused || failure.cause.contains("NOAUTH") => {
            Err(failure)
        }
        reply => Ok(reply.ok().as_ref().and_then(text).unwrap_or_default()),
    }
}

/// `None` if the server does not tell. An error that may pass is no reason to go on without it.
pub(super) async fn run_id(
    server: &Connection,
    limit: Duration,
) -> Result<Option<String>, Failure> {
    match server.ask("INFO", ["server"], limit).await {
        Ok(info) => Ok(text(&info).and_then(|info| field(&info, "run_id").map(str::to_owned))),
        Err(failure) if failure.is_unavailable() => Ok(None),
        Err(failure) => Err(Failure::new(Fault::Unreachable, failure.cause)),
    }
}

/// The policy in `INFO memory`, if it can evict a lock. Locks have a TTL, so the `volatile-` ones can.
pub(crate) fn eviction_policy(info: &str) -> Option<&str> {
    let has_limit = field(info, "maxmemory").is_some_and(|bytes| bytes != "0");
    field(info, "maxmemory_policy").filter(|&policy| has_limit && policy != "noeviction")
}

pub(super) struct Role {
    pub is_master: bool,
    /// Changes when the server restarts without its data, or is promoted.
    pub replication_id: Option<String>,
    /// `Err` with the server's words if it allows neither `INFO` nor `WAIT`.
    pub replicas: Result<Report, Failure>,
}

impl Role {
    pub async fn ask(server: &Connection, limit: Duration) -> Result<Self, Failure> {
        let info = info(server, "replication", limit).await?;
        if let Some(role) = field(&info, "role") {
            let offset = |line: &str| {
                let offset = line.split(',').find_map(|part| part.strip_prefix("offset="));
                offset.and_then(|offset| offset.parse().ok()).unwrap_or(0)
            };
            let replicas = info.lines().filter(|line| line.contains("state=online")).map(offset);
            let master = field(&info, "master_repl_offset").and_then(|offset| offset.parse().ok());
            return Ok(Self {
                is_master: role == "master",
                replication_id: field(&info, "master_replid").map(str::to_owned),
                replicas: Ok(Report::Offsets {
                    master: master.unwrap_or(0),
                    replicas: replicas.collect(),
                }),
            });
        }
        // Without INFO, WAIT counts the replicas that answer, and fails on a replica.
        let (is_master, replicas) = match server.ask("WAIT", ["16", "50"], limit).await {
            Ok(count) => {
                let count = number(&count).unwrap_or(0);
                (true, Ok(Report::Answered { count, may_have_more: true }))
            }
            Err(failure) if is_command_unavailable(&failure.cause) => (true, Err(failure)),
            Err(failure) if failure.cause.contains("replica inst") => {
                (false, Ok(Report::Answered { count: 0, may_have_more: true }))
            }
            Err(failure) => {
                let cause = format!("{} (in reply to WAIT)", failure.cause);
                return Err(Failure::new(Fault::Unreachable, cause));
            }
        };
        Ok(Self { is_master, replication_id: None, replicas })
    }
}

/// The reply to `CLUSTER SLOTS`.
#[derive(Default)]
pub(super) struct Slots {
    pub shards: BTreeMap<Address, Shard>,
    /// The address and the id of every node that it lists.
    pub members: HashSet<Address>,
    pub ids: HashSet<String>,
}

#[derive(Default)]
pub(super) struct Shard {
    pub slots: Vec<RangeInclusive<usize>>,
    pub replicas: u32,
}

impl Slots {
    pub async fn ask(
        server: &Connection,
        config: &Config,
        limit: Duration,
    ) -> Result<Self, Failure> {
        let (reply, mut cluster) =
            (server.ask("CLUSTER", ["SLOTS"], limit).await?, Self::default());
        let address = |node: &Frame| {
            let [host, port, ..] = items(node) else { return None };
            announced(config, &text(host).unwrap_or_default(), number(port)?, &server.address)
        };
        for range in items(&reply) {
            if let [first, last, nodes @ ..] = items(range)
                && let (Some(first), Some(last)) = (number(first), number::<usize>(last))
                && let Some(master) = nodes.first().and_then(address)
                && first <= last
                && last < SLOTS
            {
                cluster.members.extend(nodes.iter().filter_map(address));
                cluster.ids.extend(nodes.iter().filter_map(|node| text(items(node).get(2)?)));
                let shard = cluster.shards.entry(master).or_default();
                shard.slots.push(first..=last);
                shard.replicas = shard.replicas.max(nodes.len() as u32 - 1);
            }
        }
        Ok(cluster)
    }
}

/// Where to reach an address that the server `from` gave. No host means its own, and `?` that it knows
/// none.
pub(super) fn announced(config: &Config, host: &str, port: u16, from: &Address) -> Option<Address> {
    let host = match host.trim_matches(['[', ']']) {
        "" => from.host()?,
        "?" => return None,
        host => host,
    };
    let (host, port) = match &config.address_mapper {
        Some(map) => catch_unwind(AssertUnwindSafe(|| map(host, port))).ok()?,
        None => (host.to_owned(), port),
    };
    Some(Address::Tcp { host, port })
}
