//! Which requests may share a script call.
//!
//! A proxy may send a whole call to the server of its first key, where the other names are not the locks
//! that Java takes. It can route by any rule, and still pass for a plain Redis. So outside a cluster, whose
//! slots are known, there must be proof for each name:
//!
//! - A name that is used often is probed, to see that it leads to the same server as the others.
//! - A release or a renewal is its own proof, since only the right server has its owner. If it finds no
//!   hold in a shared call, it is sent again alone. If it finds one then, sharing stops.
//!
//! Any other request has a call of its own.

use std::{
    collections::{HashMap, HashSet},
    ptr,
    time::Duration,
};

use bytes::Bytes;
use fred::{types::Value, util::redis_keyslot};
use futures_util::future::try_join_all;

use super::{
    call::{Call, Item},
    connection::Connection,
    failure::Failure,
    frame::{Frame, field, text},
    send_queue::SendQueue,
};
use crate::{
    clock::Tick,
    config::{Config, Topology},
};

/// A call of this many operations keeps Redis for about a millisecond at most.
const LONGEST_CALL: usize = 128;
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

/// Requests of one group may share a call.
#[derive(PartialEq, Eq, Hash)]
enum Group {
    Slot(u16),
    /// Their names have all been seen to lead to one server.
    Proven,
    /// Each [finds its hold](Item::finds_its_hold), or else must be sent again alone.
    Holds,
    Name(Bytes),
}

impl Sharing {
    pub fn new(config: &Config) -> Self {
        let (server, until) = match config.topology {
            Topology::Cluster(_) => (Server::Cluster, Tick::NEVER),
            _ => (Server::Unknown, Tick::default()),
        };
        Self { server, until, uses: HashMap::new() }
    }

    /// The calls for a batch. Requests on one name keep their order.
    pub fn split(&self, batch: Vec<Item>, now: Tick) -> Vec<Call> {
        if batch.len() == 1 {
            return vec![Call { items: batch, may_go_astray: false }];
        }
        let (groups, mut calls, mut latest) =
            (self.groups(&batch, now), Vec::new(), HashMap::new());
        for (item, group) in batch.into_iter().zip(groups) {
            let is_unproven = group == Group::Holds;
            let at = latest.entry(group).or_insert(usize::MAX);
            match calls.get_mut(*at).filter(|call| has_room_for(call, &item)) {
                Some(call) => {
                    call.items.push(item);
                    call.may_go_astray = is_unproven;
                }
                None => {
                    *at = calls.len();
                    calls.push(Call { items: vec![item], may_go_astray: false });
                }
            }
        }
        calls
    }

    /// The group of each request. Those on one name have the same.
    fn groups(&self, batch: &[Item], now: Tick) -> Vec<Group> {
        let is_plain = matches!(self.server, Server::Plain(_)) && now < self.until;
        let group = |name: &Bytes| match self.server {
            Server::Cluster => Group::Slot(redis_keyslot(name)),
            _ if is_plain && self.uses.get(&name[..]) == Some(&FREQUENT) => Group::Proven,
            _ if is_plain => Group::Holds,
            _ => Group::Name(name.clone()),
        };
        let mut groups: Vec<_> = batch.iter().map(Item::first_key).map(group).collect();
        // One request that is not its own proof takes all on its name out of the shared call.
        let apart: HashSet<_> = batch
            .iter()
            .zip(&groups)
            .filter(|(item, group)| **group == Group::Holds && !item.finds_its_hold())
            .map(|(item, _)| item.first_key())
            .collect();
        for (name, group) in batch.iter().map(Item::first_key).zip(&mut groups) {
            if apart.contains(name) {
                *group = Group::Name(name.clone());
            }
        }
        groups
    }

    /// Notes the requests that are about to be sent at a busy time, and probes the names that this makes
    /// frequent. After a failure the connection must be given up.
    pub async fn prove_frequent_names(
        &mut self,
        queue: &SendQueue,
        server: &Connection,
        limit: Duration,
    ) -> Result<(), Failure> {
        let keys = queue.with_next(|items| self.count_uses(items));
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

    /// Returns the keys that must be probed before anything is sent.
    fn count_uses<'i>(&mut self, items: impl Iterator<Item = &'i Item>) -> Vec<Bytes> {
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

    /// What passed for a plain Redis has shown that it is none.
    pub fn revoke(&mut self) {
        if let Server::Plain(_) = self.server {
            self.server = Server::Other;
        }
    }
}

fn has_room_for(call: &Call, item: &Item) -> bool {
    let first = &call.items[0];
    let same_script = ptr::eq(first.operation().script, item.operation().script);
    same_script && call.items.len() < LONGEST_CALL && !first.flags.alone && !item.flags.alone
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
