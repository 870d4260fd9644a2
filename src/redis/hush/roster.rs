//! The nodes that a message would reach, and the question whether anybody listens there.

use std::{collections::BTreeMap, ops::RangeInclusive};

use fred::types::Value;
use futures_util::future::try_join_all;

use super::late::Withheld;
use crate::{
    PubSubMode,
    clock::Tick,
    config::Address,
    redis::{
        connection::{items, number, text},
        contacts::Contacts,
        discovery::{field, shards},
    },
};

/// A smaller cluster saves too little. In a larger one the questions would keep the keeper from renewing.
const NODES: RangeInclusive<usize> = 3..=32;

/// Why it is not known that nobody listens.
pub(super) enum Doubt {
    Listener,
    /// A node did not say, or there may be nodes that were not asked.
    Unknown,
}

/// Every node of the cluster, with the master of its shard.
pub(super) struct Roster {
    masters: BTreeMap<Address, Address>,
    pub read: Tick,
}

impl Roster {
    /// `CLUSTER SLOTS` leaves out nodes that are failing, new or without slots, so it must list as
    /// many as `from` knows.
    pub async fn read(contacts: &Contacts<'_>, from: &Address) -> Result<Self, Doubt> {
        let read = Tick::now();
        let ask = async |what| contacts.ask(from, "CLUSTER", [what]).await.or(Err(Doubt::Unknown));
        let (_, masters) = shards(&ask("SLOTS").await?, from);
        let info = text(&ask("INFO").await?).unwrap_or_default();
        let known = field(&info, "cluster_known_nodes").and_then(|known| known.parse().ok());
        if known != Some(masters.len()) || !NODES.contains(&masters.len()) {
            return Err(Doubt::Unknown);
        }
        contacts.retain(|address| masters.contains_key(address));
        Ok(Self { masters, read })
    }

    pub fn nodes(&self) -> usize {
        self.masters.len()
    }

    /// How many messages between nodes a release on `master` saves.
    pub fn messages(&self, master: &Address, mode: PubSubMode) -> usize {
        let reached = |family: Family| {
            self.masters.keys().filter(|node| self.reaches(family, master, node)).count()
        };
        Family::of(mode).map(reached).sum()
    }

    fn reaches(&self, family: Family, master: &Address, node: &Address) -> bool {
        node != master && (family == Family::Classic || self.masters.get(node) == Some(master))
    }

    /// Asks each node about the messages that it would have got. With none, each must still answer.
    pub async fn ask(
        &self,
        contacts: &Contacts<'_>,
        mode: PubSubMode,
        withheld: &[Withheld],
    ) -> Result<(), Doubt> {
        if withheld.iter().any(|batch| self.masters.get(&batch.master) != Some(&batch.master)) {
            return Err(Doubt::Unknown);
        }
        let ask_node = async |node| {
            for family in Family::of(mode) {
                let batches =
                    withheld.iter().filter(|batch| self.reaches(family, &batch.master, node));
                let mut channels: Vec<_> = batches.flat_map(Withheld::channels).collect();
                channels.sort_unstable();
                channels.dedup();
                if channels.is_empty() && !withheld.is_empty() {
                    continue;
                }
                let words = channels.iter().map(|&channel| Value::Bytes(channel.clone()));
                let words = [Value::from_static_str(family.question())].into_iter().chain(words);
                let words: Vec<_> = words.collect();
                let counts = contacts.ask(node, "PUBSUB", words).await.or(Err(Doubt::Unknown))?;
                let unheard =
                    items(&counts).chunks_exact(2).filter(|pair| number(&pair[1]) == Some(0));
                if unheard.count() != channels.len() {
                    return Err(Doubt::Listener);
                }
            }
            Ok(())
        };
        try_join_all(self.masters.keys().map(ask_node)).await.map(drop)
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Family {
    Classic,
    Sharded,
}

impl Family {
    fn of(mode: PubSubMode) -> impl Iterator<Item = Self> {
        let classic = mode.has_classic().then_some(Self::Classic);
        classic.into_iter().chain(mode.has_sharded().then_some(Self::Sharded))
    }

    fn question(self) -> &'static str {
        match self {
            Self::Classic => "NUMSUB",
            Self::Sharded => "SHARDNUMSUB",
        }
    }
}
