use std::{collections::BTreeMap, time::Duration};

use futures_util::future::join_all;

use super::{Client, Holder, guard::owner};
use crate::{
    Error, Result,
    hold::Target,
    protocol::{Exclusive, Kind, Reply, inspect},
};

/// What a lock looked like at one moment, whichever language held it.
///
/// ```no_run
/// # async fn example(client: redisson_lock::Client) -> redisson_lock::Result<()> {
/// if let Some(status) = client.inspect("product:42").await? {
///     println!("{:?} is held by {:?}, and {} wait", status.kind, status.holders, status.queued);
/// }
/// # Ok(()) }
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct LockStatus {
    /// The name, before the name mapper.
    pub name: String,
    /// Its kind, as far as Redis shows it.
    pub kind: LockKind,
    /// Who holds it. A writer comes first, and any after it are its own read holds. It is empty for
    /// a fair lock that is between two holders.
    pub holders: Vec<Holder>,
    /// The number of owners in a fair lock's queue. Other kinds keep no record of their waiters.
    pub queued: u64,
    /// The first 100 of those, in order.
    pub waiters: Vec<String>,
    /// The latest fencing token that was given out for the name.
    pub token: Option<u64>,
}

/// The kinds of lock that can be told apart in Redis.
///
/// ```
/// # fn example(status: redisson_lock::LockStatus) {
/// let shared = status.kind == redisson_lock::LockKind::Read;
/// # }
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum LockKind {
    /// A reentrant, spin or non-reentrant lock, or a fair lock for which nobody waits.
    Exclusive,
    /// A lock with a fair queue.
    Fair,
    /// A lock whose name has a fencing token.
    Fenced,
    /// A read-write lock that only readers hold.
    Read,
    /// A read-write lock that a writer holds.
    Write,
    /// A timestamp lock that this library holds. One that Java holds looks like any other number.
    Timestamp,
}

impl Client {
    /// Reads the state of the lock `name`, of any kind. `None` if nobody holds it or queues for it.
    ///
    /// Other data under the name, a semaphore or a latch included, is [`Error::ForeignKey`].
    pub async fn inspect(&self, name: impl AsRef<str>) -> Result<Option<LockStatus>> {
        let (target, kind) = Target::new(&self.engine, name.as_ref(), Exclusive::spin);
        let reply = target.call(inspect::status(kind.names())).await?;
        let status = match &reply {
            Reply::Absent => return Ok(None),
            Reply::List(list) => LockStatus::parse(&target.name, list),
            _ => None,
        };
        status.map(Some).ok_or_else(|| target.rejected(reply))
    }

    /// The held locks whose names match `pattern`, a glob as Redis has them, in order of name.
    ///
    /// It walks every master with `SCAN`, so its time grows with the number of keys, and a lock that
    /// comes or goes meanwhile may be missed. Timestamp locks, which are plain numbers, are left out.
    ///
    /// With a name mapper, the pattern and the names are those before mapping. A mapper that does
    /// more than add a prefix or a suffix is [`Error::Invalid`].
    ///
    /// ```no_run
    /// # async fn example(client: redisson_lock::Client) -> redisson_lock::Result<()> {
    /// for lock in client.list_locks("order:*").await? {
    ///     println!("{}: {:?}", lock.name, lock.holders);
    /// }
    /// # Ok(()) }
    /// ```
    pub async fn list_locks(&self, pattern: &str) -> Result<Vec<LockStatus>> {
        let (prefix, suffix) = self.affixes().ok_or_else(|| Error::Invalid {
            name: pattern.to_owned(),
            cause: "the name mapper cannot be reversed; list with a client that has none".into(),
        })?;
        let exact = [&literal(&prefix), pattern, &literal(&suffix)].concat();
        let mut found = BTreeMap::new();
        let mut scan = self.engine.transport.scan_hashes(&exact);
        while let Some(keys) =
            scan.next_page().await.map_err(|failure| failure.harmless(pattern))?
        {
            let names =
                keys.iter().filter_map(|key| key.strip_prefix(&prefix)?.strip_suffix(&suffix));
            for status in join_all(names.map(|name| self.inspect(name))).await {
                match status {
                    Ok(Some(status)) if !status.holders.is_empty() => {
                        found.insert(status.name.clone(), status);
                    }
                    Ok(_) | Err(Error::ForeignKey { .. } | Error::Invalid { .. }) => {}
                    Err(error) => return Err(error),
                }
            }
        }
        Ok(found.into_values().collect())
    }

    /// What the name mapper puts before and after a name, if that is all it does.
    fn affixes(&self) -> Option<(String, String)> {
        let Some(mapper) = &self.engine.config().name_mapper else { return Some(<_>::default()) };
        let [first, second] = ["Any:Name-1", "another one"].map(|name| {
            mapper(name).split_once(name).map(|(before, after)| (before.into(), after.into()))
        });
        first.filter(|first| Some(first) == second.as_ref())
    }
}

/// A glob that matches only `text`.
fn literal(text: &str) -> String {
    text.chars().flat_map(|c| "\\*?[]".contains(c).then_some('\\').into_iter().chain([c])).collect()
}

impl LockStatus {
    fn parse(name: &str, reply: &[String]) -> Option<Self> {
        let ([mode, token, queued, shown], rest) = reply.split_first_chunk()?;
        let (waiters, held) = rest.split_at_checked(shown.parse().ok()?)?;
        let (token, queued) = (token.parse().ok(), queued.parse().ok()?);
        let kind = match &**mode {
            "read" => LockKind::Read,
            "write" => LockKind::Write,
            "timestamp" => LockKind::Timestamp,
            _ if queued > 0 => LockKind::Fair,
            _ if token.is_some() => LockKind::Fenced,
            _ => LockKind::Exclusive,
        };
        let left = held.first().and_then(|ms| ms.parse().ok());
        let mut fields: Vec<_> = held.get(1..).unwrap_or_default().chunks_exact(2).collect();
        fields.sort_by_key(|pair| (owner(&pair[0]) == pair[0], &pair[0]));
        let holder = |pair: &[String]| Holder {
            owner: owner(&pair[0]).into(),
            count: pair[1].parse().unwrap_or(u32::MAX),
            remaining: left.map_or(Duration::MAX, Duration::from_millis),
        };
        let holders = fields.into_iter().map(holder).collect();
        Some(Self { name: name.into(), kind, holders, queued, waiters: waiters.into(), token })
    }
}
