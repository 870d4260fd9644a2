//! Which names may share a script call.
//!
//! A proxy may send a whole call to the server of its first key, where the other names are not the locks
//! that Java takes. So names share a call only on proof that one server has them all: they are in one slot
//! of a cluster, or the [`prefix`] of each has been seen to lead to the same plain Redis.

use std::{collections::HashMap, time::Duration};

use bytes::Bytes;
use fred::{types::Value, util::redis_keyslot};
use futures_util::future::try_join_all;

use super::{
    connection::Connection,
    failure::Failure,
    frame::{Frame, field, text},
};
use crate::{
    clock::Tick,
    config::{Config, Topology},
};

/// Sharing matters once this many requests are on their way. A prefix is worth a proof once it has been
/// used so often at such times.
pub(super) const BUSY: usize = 8;
/// How many names of a prefix are probed at most, and how many keys are made up to probe the server.
const PROBES: usize = 64;
/// A proxy can gain shards while a connection to it lasts, so all is forgotten after this long.
const PROOF_LASTS: Duration = Duration::from_secs(60);
const MOST_PREFIXES: usize = 8192;

/// What is known on one connection.
pub(super) struct Sharing {
    server: Server,
    until: Tick,
    /// How often each prefix has been used. One that reaches `BUSY` is probed before anything is sent.
    uses: HashMap<Bytes, usize>,
}

#[derive(PartialEq, Eq)]
enum Server {
    Cluster,
    Unknown,
    /// With its run id.
    Plain(String),
    /// It may be a proxy, or sharing is turned off.
    Other,
}

/// Names of one group may share a call.
#[derive(PartialEq, Eq, Hash)]
pub(super) enum Group {
    Slot(u16),
    Proven,
    Name(Bytes),
}

/// What a proxy that routes by prefix could tell a name by: all that stands before the part with its last
/// digit, or before its last part. For `shop:7:order:123:lock` that is `shop:7:order:`. The first part is
/// never left out, and a name of one part is cut at its first digit.
fn prefix(name: &[u8]) -> &[u8] {
    let ends_part = |byte: &u8| b":_./|".contains(byte);
    let last_digit = name.iter().rposition(u8::is_ascii_digit).unwrap_or(name.len());
    let end =
        name[..last_digit].iter().rposition(ends_part).or_else(|| name.iter().position(ends_part));
    let end = end.map(|at| at + 1).or_else(|| name.iter().position(u8::is_ascii_digit));
    &name[..end.unwrap_or(name.len())]
}

impl Sharing {
    pub fn new(config: &Config) -> Self {
        let (server, until) = match config.topology {
            _ if !config.shared_calls => (Server::Other, Tick::NEVER),
            Topology::Cluster(_) => (Server::Cluster, Tick::NEVER),
            _ => (Server::Unknown, Tick::default()),
        };
        Self { server, until, uses: HashMap::new() }
    }

    pub fn group(&self, name: &Bytes, now: Tick) -> Group {
        match self.server {
            Server::Cluster => Group::Slot(redis_keyslot(name)),
            Server::Plain(_) if now < self.until && self.is_frequent(name) => Group::Proven,
            _ => Group::Name(name.clone()),
        }
    }

    /// Notes the `names` that are about to be sent at a busy time. Returns those whose prefixes have become
    /// worth a proof, which must then be [probed](Self::probe) before anything is sent.
    pub fn count_uses<'n>(&mut self, names: impl Iterator<Item = &'n Bytes>) -> Vec<Bytes> {
        if Tick::now() >= self.until || self.uses.len() >= MOST_PREFIXES {
            (self.server, self.until) = (Server::Unknown, Tick::now() + PROOF_LASTS);
            self.uses = HashMap::new();
        }
        if matches!(self.server, Server::Cluster | Server::Other) {
            return Vec::new();
        }
        let mut names: Vec<_> = names.filter(|name| !self.is_frequent(name)).cloned().collect();
        names.retain(|name| {
            let uses = self.uses.entry(name.slice_ref(prefix(name))).or_default();
            *uses += 1;
            (BUSY..BUSY + PROBES).contains(uses)
        });
        names
    }

    fn is_frequent(&self, name: &[u8]) -> bool {
        self.uses.get(prefix(name)).is_some_and(|&uses| uses >= BUSY)
    }

    /// Finds out where these names lead. After a failure the connection must be given up.
    pub async fn probe(
        &mut self,
        mut probes: Vec<Bytes>,
        server: &Connection,
        limit: Duration,
    ) -> Result<(), Failure> {
        if let (Server::Unknown, Some(sample)) = (&self.server, probes.first()) {
            // A proxy that shards by hash would spread these. They start as a name does, so that an ACL
            // which allows it allows them.
            let start = sample.split(|&byte| byte == b'{').next().unwrap_or_default();
            let start = sample.slice(..start.len().min(256));
            probes.extend(
                (0..PROBES).map(|n| [&start, format!(":rl:{n}").as_bytes()].concat().into()),
            );
            self.server = identify(server, limit).await?;
        }
        if let Server::Plain(run_id) = &self.server
            && !probes.is_empty()
            && !all_reach(probes, run_id, server, limit).await?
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

#[cfg(test)]
mod tests {
    #[test]
    fn a_prefix_leaves_out_only_the_id_and_what_follows_it() {
        for (name, prefix) in [
            ("shop:7:order:123:lock", "shop:7:order:"),
            ("order:0b8f6c52-7d1e", "order:"),
            ("user/alice", "user/"),
            ("eu1:orders", "eu1:"),
            ("billing-17", "billing-"),
            ("nightly", "nightly"),
        ] {
            assert_eq!(super::prefix(name.as_bytes()), prefix.as_bytes(), "{name}");
        }
    }
}
