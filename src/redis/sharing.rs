//! Which requests may share a script call.
//!
//! A proxy may send a whole call to the server of its first key, where the other names are not the locks
//! that Java takes. It can route by any rule, and still pass for a plain Redis. So outside a cluster, whose
//! slots are known, there must be proof for each name:
//!
//! - A name that is used often is probed, to see that it leads to the same server as the others.
//! - A release or a renewal is its own proof, since only the right server has its owner. If it finds no
//!   hold in a shared call, it is sent again alone.
//!
//! Any other request has a call of its own.

use std::{
    collections::{HashMap, HashSet},
    time::Duration,
};

use bytes::Bytes;
use fred::{types::Value, util::redis_keyslot};
use futures_util::future::try_join_all;

use super::{
    call::{Group, Item},
    connection::Connection,
    failure::Failure,
    frame::{Frame, field, text},
};
use crate::{
    clock::Tick,
    config::{Config, Topology},
};

/// Sharing matters once this many requests are on their way.
pub(super) const BUSY: usize = 8;
/// A name is worth a probe once it has been used so often at busy times.
const FREQUENT: u8 = 4;
/// How many keys are made up to find out at once that a proxy shards by hash.
const MADE_UP_KEYS: usize = 64;
/// A proxy can gain shards while a connection to it lasts, so all is forgotten after this long.
const PROOF_LASTS: Duration = Duration::from_secs(60);
const MOST_NAMES: usize = 8192;
/// A longer name is not remembered, which bounds the memory.
const LONGEST_NAME: usize = 256;

/// What is known on one connection.
pub(super) struct Sharing {
    server: Server,
    until: Tick,
    /// How often each name has been used. One that reaches `FREQUENT` is probed before anything is sent.
    uses: HashMap<Box<[u8]>, u8>,
}

#[derive(PartialEq, Eq)]
enum Server {
    Cluster,
    Unknown,
    /// It looks like a plain Redis, with this run id.
    Plain(String),
    /// It is a proxy, or does not tell.
    Other,
}

impl Sharing {
    pub fn new(config: &Config) -> Self {
        let (server, until) = match config.topology {
            Topology::Cluster(_) => (Server::Cluster, Tick::NEVER),
            _ => (Server::Unknown, Tick::default()),
        };
        Self { server, until, uses: HashMap::new() }
    }

    /// The group of each request. Those on one name have the same, so that they keep their order.
    pub fn groups(&self, batch: &[Item], now: Tick) -> Vec<Group> {
        let is_plain = matches!(self.server, Server::Plain(_)) && now < self.until;
        let is_proven = |name: &[u8]| self.uses.get(name) == Some(&FREQUENT);
        let need_proof = batch.iter().filter(|item| is_plain && !item.finds_its_hold());
        let unproven: HashSet<_> =
            need_proof.map(Item::first_key).filter(|name| !is_proven(name)).collect();
        let group = |name: &Bytes| match self.server {
            Server::Cluster => Group::Slot(redis_keyslot(name)),
            _ if is_plain && is_proven(name) => Group::Proven,
            _ if is_plain && !unproven.contains(name) => Group::Holds,
            _ => Group::Name(name.clone()),
        };
        batch.iter().map(Item::first_key).map(group).collect()
    }

    /// Notes the requests that are about to be sent at a busy time. Returns the keys that must be
    /// [probed](Self::probe) before anything is sent.
    pub fn count_uses<'i>(&mut self, items: impl Iterator<Item = &'i Item>) -> Vec<Bytes> {
        if Tick::now() >= self.until {
            (self.server, self.until) = (Server::Unknown, Tick::now() + PROOF_LASTS);
            self.uses = HashMap::new();
        } else if self.uses.len() >= MOST_NAMES {
            // The proven names stay, unless they leave too little room for others.
            self.uses.retain(|_, uses| *uses == FREQUENT);
            if self.uses.len() > MOST_NAMES / 2 {
                self.uses.clear();
            }
        }
        let (mut items, mut keys) = (items.peekable(), Vec::new());
        match (&self.server, items.peek()) {
            (Server::Unknown, Some(sample)) => keys.extend(made_up_keys(sample.first_key())),
            (Server::Plain(_), _) => {}
            _ => return keys,
        }
        for name in items.filter(|item| !item.finds_its_hold()).map(Item::first_key) {
            match self.uses.get_mut(&name[..]) {
                Some(&mut FREQUENT) => {}
                Some(uses) => {
                    *uses += 1;
                    keys.extend((*uses == FREQUENT).then(|| name.clone()));
                }
                None if name.len() <= LONGEST_NAME => drop(self.uses.insert(name[..].into(), 1)),
                None => {}
            }
        }
        keys
    }

    /// Finds out whether these keys all lead to one plain Redis. After a failure the connection must be given up.
    pub async fn probe(
        &mut self,
        keys: Vec<Bytes>,
        server: &Connection,
        limit: Duration,
    ) -> Result<(), Failure> {
        if keys.is_empty() {
            return Ok(());
        } else if self.server == Server::Unknown {
            self.server = identify(server, limit).await?;
        }
        if let Server::Plain(run_id) = &self.server
            && !all_reach(keys, run_id, server, limit).await?
        {
            self.revoke();
        }
        Ok(())
    }

    /// What passed for a plain Redis has shown that it is none.
    pub fn revoke(&mut self) {
        if let Server::Plain(_) = self.server {
            self.server = Server::Other;
        }
    }
}

/// They start as `sample` does, so that an ACL which allows it allows them.
fn made_up_keys(sample: &[u8]) -> impl Iterator<Item = Bytes> {
    let start = sample.split(|&byte| byte == b'{').next().unwrap_or_default();
    let start = &start[..start.len().min(LONGEST_NAME)];
    (0..MADE_UP_KEYS).map(move |n| [start, format!(":rl:{n}").as_bytes()].concat().into())
}

/// A plain Redis calls itself standalone, and knows the connection by an id, which most proxies refuse to give.
async fn identify(server: &Connection, limit: Duration) -> Result<Server, Failure> {
    let questions = [("INFO", "server"), ("CLIENT", "ID")]
        .map(|(command, argument)| server.send(command, vec![argument.into()]));
    let answers = server.finish(try_join_all(questions), limit).await?;
    let info = text(&answers[0]).unwrap_or_default();
    let mode = field(&info, "redis_mode").or_else(|| field(&info, "server_mode"));
    Ok(match (mode, field(&info, "run_id"), &answers[1]) {
        (Some("standalone"), Some(run_id), Frame::Number { .. }) => Server::Plain(run_id.into()),
        _ => Server::Other,
    })
}

/// `INFO` alone is no proof, since a proxy may answer it or pass it to one shard. So a script on each of
/// `keys` must report the same run id. The keys are not touched.
async fn all_reach(
    keys: Vec<Bytes>,
    run_id: &str,
    server: &Connection,
    limit: Duration,
) -> Result<bool, Failure> {
    const RUN_ID: &str = "return string.match(redis.call('info', 'server'), 'run_id:(%x+)')";
    let probe = |key| server.send("EVAL", vec![RUN_ID.into(), 1.into(), Value::Bytes(key)]);
    let replies = server.finish(try_join_all(keys.into_iter().map(probe)), limit).await?;
    Ok(replies.iter().all(|reply| text(reply).as_deref() == Some(run_id)))
}
