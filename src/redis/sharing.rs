//! Which names may share a script call.
//!
//! A proxy may send a whole call to the server of its first key, where the other names are not the locks
//! that Java takes. So names share a call only on proof that one server has them all: they are in one slot
//! of a cluster, or they have one [`prefix`] that has been seen to lead to a plain Redis.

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

/// A prefix is put to the proof once this many requests for it are on their way.
const WORTH_PROVING: usize = 8;
/// A proof looks at this many keys that it makes up, and at as many real names at most.
const PROBES: usize = 64;
/// A proxy can gain shards while a connection to it lasts, so a proof is repeated after this long.
const PROOF_LASTS: Duration = Duration::from_secs(60);

/// What is known on one connection.
pub(super) enum Sharing {
    Off,
    BySlot,
    /// Whether each prefix leads to a plain Redis, and until when that is believed.
    ByPrefix(HashMap<Bytes, (bool, Tick)>),
}

/// Names of one group may share a call.
#[derive(PartialEq, Eq, Hash)]
pub(super) enum Group<'a> {
    Slot(u16),
    Prefix(&'a [u8]),
    Name(Bytes),
}

/// What a proxy that routes by prefix could tell a name by: all that stands before the part with its last
/// digit, or before its last part. For `shop:7:order:123:lock` that is `shop:7:order:`.
fn prefix(name: &[u8]) -> &[u8] {
    let name = &name[..name.iter().rposition(u8::is_ascii_digit).unwrap_or(name.len())];
    &name[..name.iter().rposition(|byte| b":_./|".contains(byte)).map_or(0, |at| at + 1)]
}

impl Sharing {
    pub fn new(config: &Config) -> Self {
        match config.topology {
            _ if !config.shared_calls => Self::Off,
            Topology::Cluster(_) => Self::BySlot,
            _ => Self::ByPrefix(HashMap::new()),
        }
    }

    pub fn group(&self, name: &Bytes, now: Tick) -> Group<'_> {
        match self {
            Self::BySlot => Group::Slot(redis_keyslot(name)),
            Self::ByPrefix(proofs) => match proofs.get_key_value(prefix(name)) {
                Some((prefix, &(true, until))) if now < until => Group::Prefix(prefix),
                _ => Group::Name(name.clone()),
            },
            Self::Off => Group::Name(name.clone()),
        }
    }

    /// Of the `names` that are on their way, those with the first one's prefix, if that is due for a proof.
    pub fn unproven<'n>(
        &self,
        names: impl Iterator<Item = &'n Bytes>,
        now: Tick,
    ) -> Option<Vec<Bytes>> {
        let (Self::ByPrefix(proofs), mut names) = (self, names.peekable()) else { return None };
        let first = prefix(names.peek().copied()?);
        if proofs.get(first).is_some_and(|&(_, until)| now < until) {
            return None;
        }
        let names: Vec<_> =
            names.filter(|name| prefix(name) == first).take(PROBES).cloned().collect();
        (names.len() >= WORTH_PROVING).then_some(names)
    }

    /// Finds out where the prefix of [`unproven`](Self::unproven) `names` leads.
    pub async fn prove(
        &mut self,
        names: &[Bytes],
        server: &Connection,
        limit: Duration,
    ) -> Result<(), Failure> {
        let (is_plain, now) = (reach_plain_redis(names, server, limit).await?, Tick::now());
        if let Self::ByPrefix(proofs) = self {
            proofs.retain(|_, &mut (_, until)| now < until);
            proofs.insert(names[0].slice_ref(prefix(&names[0])), (is_plain, now + PROOF_LASTS));
        }
        Ok(())
    }

    /// The server has refused to mix slots, so it is no plain Redis.
    pub fn revoke(&mut self) {
        if let Self::ByPrefix(proofs) = self {
            proofs.values_mut().for_each(|(is_plain, _)| *is_plain = false);
        }
    }
}

/// Whether `names`, and others like them, all reach one standalone Redis that knows this connection.
///
/// `INFO` alone is no proof, since a proxy may answer it or pass it to one shard. So a script on each name
/// must report the same run id as it does. So must scripts on made-up keys, which a proxy that shards by
/// hash would spread. Those start as a name does, so that an ACL which allows it allows them. No key is touched.
async fn reach_plain_redis(
    names: &[Bytes],
    server: &Connection,
    limit: Duration,
) -> Result<bool, Failure> {
    const RUN_ID: &str = "return string.match(redis.call('info', 'server'), 'run_id:(%x+)')";
    let questions = [("INFO", "server"), ("CLIENT", "ID")]
        .map(|(command, argument)| server.send(command, vec![argument.into()]));
    let answers = server.finish(try_join_all(questions), limit).await?;
    let info = text(&answers[0]).unwrap_or_default();
    let mode = field(&info, "redis_mode").or_else(|| field(&info, "server_mode"));
    let (Some("standalone"), Some(run_id), Frame::Number { .. }) =
        (mode, field(&info, "run_id"), &answers[1])
    else {
        return Ok(false);
    };
    let start = names[0].split(|&byte| byte == b'{').next().unwrap_or_default();
    let made_up =
        |number| [&start[..start.len().min(256)], format!(":rl:{number}").as_bytes()].concat();
    let keys = names.iter().cloned().chain((0..PROBES).map(made_up).map(Bytes::from));
    let probe = |key| server.send("EVAL", vec![RUN_ID.into(), 1.into(), Value::Bytes(key)]);
    let run_ids = server.finish(try_join_all(keys.map(probe)), limit).await?;
    Ok(run_ids.iter().all(|reply| text(reply).as_deref() == Some(run_id)))
}
