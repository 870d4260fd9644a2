//! Asks the servers which of them are masters, and how many replicas those have.

use std::{collections::BTreeMap, ops::RangeInclusive};

use fred::types::Resp3Frame as Frame;
use futures_util::future::join_all;

use super::{
    Failure, Fault,
    connection::{items, number, text},
    contacts::Contacts,
    routes::SLOTS,
};
use crate::{
    Config,
    config::{Address, Topology},
};

/// How many cluster nodes are asked at a time.
const WITNESSES: usize = 3;

/// The masters at one moment.
pub(super) struct View {
    pub masters: Vec<Master>,
}

pub(super) struct Master {
    pub address: Address,
    pub slots: Vec<RangeInclusive<usize>>,
    /// Whether others than itself say that it is the master, where there are any to ask.
    pub vouched_for: bool,
    /// Whether it is meant to have replicas. Only a cluster says otherwise.
    pub replicated: bool,
}

impl View {
    fn of(address: Address, vouched_for: bool) -> Self {
        Self { masters: vec![Master { address, slots: Vec::new(), vouched_for, replicated: true }] }
    }
}

/// What a data node says of itself.
pub(super) struct Role {
    pub is_master: bool,
    pub replicas: u32,
    /// Whether only the replicas that answered at once were counted.
    pub hasty: bool,
}

pub(super) struct Discovery<'a> {
    config: &'a Config,
    pub contacts: Contacts<'a>,
    /// Sentinels or cluster nodes beyond the configured ones.
    learned: Vec<Address>,
    /// The highest configuration epoch seen. A cut-off server tells of an older one.
    epoch: u64,
    turn: usize,
    master: Option<Address>,
}

impl<'a> Discovery<'a> {
    pub fn new(config: &'a Config) -> Self {
        Self {
            config,
            contacts: Contacts::new(config),
            learned: Vec::new(),
            epoch: 0,
            turn: 0,
            master: None,
        }
    }

    pub async fn view(&mut self) -> Result<View, Failure> {
        let view = match &self.config.topology {
            Topology::Single(address) => Ok(View::of(address.clone(), true)),
            Topology::Replicated(nodes) => self.replicated(nodes).await,
            Topology::Sentinel { sentinels, master_name, .. } => {
                self.sentinel(sentinels, master_name).await
            }
            Topology::Cluster(seeds) => self.cluster(seeds).await,
        }?;
        self.master = view.masters.first().map(|master| master.address.clone());
        Ok(view)
    }

    pub async fn role(&self, address: &Address) -> Result<Role, Failure> {
        match self
            .contacts
            .ask(address, "INFO", ["replication"])
            .await
            .map(|info| text(&info).unwrap_or_default())
        {
            Ok(info) if field(&info, "role").is_some() => {
                let online = info.lines().filter(|line| line.contains("state=online")).count();
                return Ok(Role {
                    is_master: field(&info, "role") == Some("master"),
                    replicas: online as u32,
                    hasty: false,
                });
            }
            Err(failure) if !self.contacts.is_connected(address) => return Err(failure),
            _ => {}
        }
        // Without INFO, WAIT counts the replicas that answer, and fails on a replica.
        match self.contacts.ask(address, "WAIT", ["16", "50"]).await {
            Ok(count) => {
                Ok(Role { is_master: true, replicas: number(&count).unwrap_or(0), hasty: true })
            }
            Err(failure) if !self.contacts.is_connected(address) => Err(failure),
            Err(failure) => Ok(Role {
                is_master: !failure.cause.contains("replica inst"),
                replicas: 0,
                hasty: false,
            }),
        }
    }

    /// Of two that call themselves master, the one that replicas follow is believed.
    async fn replicated(&self, nodes: &[Address]) -> Result<View, Failure> {
        let roles = answers(nodes, |node| self.role(node)).await?;
        let masters: Vec<_> = roles.iter().filter(|(_, role)| role.is_master).collect();
        let followed: Vec<_> = masters.iter().filter(|(_, role)| role.replicas > 0).collect();
        match (&masters[..], &followed[..]) {
            (&[(master, _)], _) | (_, &[&(master, _)]) => Ok(View::of((*master).clone(), true)),
            ([], _) => Err(Failure::new(Fault::Unreachable, "none of the nodes is a master")),
            _ => match masters.iter().find(|(node, _)| Some(*node) == self.master.as_ref()) {
                Some((master, _)) => Ok(View::of((*master).clone(), false)),
                None => Err(Failure::refused("more than one of the nodes is a master")),
            },
        }
    }

    async fn sentinel(&mut self, seeds: &[Address], name: &str) -> Result<View, Failure> {
        let sentinels = self.known(seeds);
        let opinions = answers(&sentinels, async |sentinel| {
            let state = self.contacts.ask(sentinel, "SENTINEL", ["MASTER", name]).await?;
            let master =
                self.contacts.ask(sentinel, "SENTINEL", ["GET-MASTER-ADDR-BY-NAME", name]).await?;
            let peers = self
                .contacts
                .ask(sentinel, "SENTINEL", ["SENTINELS", name])
                .await
                .unwrap_or(Frame::Null);
            let master = endpoint(&master, sentinel).ok_or_else(|| {
                Failure::refused(format_args!("{sentinel} knows no master {name:?}"))
            })?;
            let epoch: u64 = entry(&state, "config-epoch").and_then(number).unwrap_or(0);
            let calm = entry(&state, "flags").and_then(text).is_some_and(|flags| flags == "master");
            Ok((epoch, master, calm, peers))
        })
        .await?;

        let Some((from, (epoch, master, _, peers))) =
            opinions.iter().max_by_key(|(_, opinion)| opinion.0)
        else {
            return Err(Failure::new(Fault::Unreachable, "no sentinel answered"));
        };
        // One sentinel can be known by two names: the configured one, and the one that its peers use.
        let answered = |names: &[Address]| {
            opinions.iter().filter(|(sentinel, _)| names.contains(sentinel)).count()
        };
        let quorate = answered(seeds).max(answered(&self.learned)) * 2
            > seeds.len().max(items(peers).len() + 1);
        self.advance(*epoch, quorate)?;
        let peer =
            |peer| announced(&text(entry(peer, "ip")?)?, number(entry(peer, "port")?)?, from);
        let mut learned: Vec<_> = items(peers).iter().filter_map(peer).collect();
        learned.push((*from).clone());
        self.learned = learned;
        let agreed = opinions.iter().all(|(_, (_, other, calm, _))| other == master && *calm);
        Ok(View::of(master.clone(), quorate && agreed))
    }

    async fn cluster(&mut self, seeds: &[Address]) -> Result<View, Failure> {
        let mut nodes = self.known(seeds);
        if !self.learned.is_empty() {
            let start = self.turn % nodes.len();
            nodes.rotate_left(start);
            nodes.truncate(WITNESSES);
            self.turn += 1;
            self.contacts
                .retain(|address| self.learned.contains(address) || seeds.contains(address));
        }
        let opinions = answers(&nodes, async |node| {
            // The epoch comes first, so that the slots are at least as new as it says.
            let info = self
                .contacts
                .ask(node, "CLUSTER", ["INFO"])
                .await
                .ok()
                .and_then(|info| text(&info));
            let epoch = info.and_then(|info| field(&info, "cluster_current_epoch")?.parse().ok());
            Ok((epoch.unwrap_or(0u64), self.contacts.ask(node, "CLUSTER", ["SLOTS"]).await?))
        })
        .await?;
        let views: Vec<_> = opinions
            .iter()
            .map(|(from, (epoch, slots))| (*epoch, *from, shards(slots, from)))
            .collect();
        let newest =
            views.iter().filter(|(.., (masters, _))| !masters.is_empty()).max_by_key(|view| view.0);
        let Some((epoch, _, (shards, members))) = newest else {
            return Err(Failure::new(Fault::Unreachable, "the cluster serves no slots"));
        };
        self.advance(*epoch, views.len() * 2 > nodes.len())?;
        self.learned = members.keys().cloned().collect();
        let masters = shards.iter().map(|(address, slots)| {
            let mut others = views.iter().filter(|(_, from, _)| *from != address).peekable();
            let names_it = |(.., (masters, _)): &(_, _, Shards)| {
                masters.iter().any(|(other, _)| other == address)
            };
            let vouched_for =
                (others.peek().is_some() || shards.len() == 1) && others.all(names_it);
            let replicated =
                members.iter().any(|(node, master)| master == address && node != master);
            Master { address: address.clone(), slots: slots.clone(), vouched_for, replicated }
        });
        Ok(View { masters: masters.collect() })
    }

    /// Refuses news older than what is known, unless most servers give it, as after a rebuild.
    fn advance(&mut self, epoch: u64, by_majority: bool) -> Result<(), Failure> {
        if epoch < self.epoch && !by_majority {
            return Err(Failure::new(
                Fault::Unreachable,
                "only servers with outdated views answered",
            ));
        }
        self.epoch = epoch;
        Ok(())
    }

    fn known(&self, seeds: &[Address]) -> Vec<Address> {
        let mut known = [seeds, &self.learned].concat();
        known.sort();
        known.dedup();
        known
    }
}

/// Asks all the servers at once. Fails only if none answers, and then prefers a refusal, which says more.
async fn answers<'s, T, F: Future<Output = Result<T, Failure>>>(
    servers: &'s [Address],
    ask: impl Fn(&'s Address) -> F,
) -> Result<Vec<(&'s Address, T)>, Failure> {
    let (mut answers, mut worst) = (Vec::new(), None::<Failure>);
    for (server, result) in servers.iter().zip(join_all(servers.iter().map(ask)).await) {
        match result {
            Ok(answer) => answers.push((server, answer)),
            Err(failure) if worst.is_none() || failure.fault == Fault::Refused => {
                worst = Some(failure)
            }
            Err(_) => {}
        }
    }
    worst.filter(|_| answers.is_empty()).map_or(Ok(answers), Err)
}

/// Each master with its slots, and each node with its master, which may be itself.
type Shards = (Vec<(Address, Vec<RangeInclusive<usize>>)>, BTreeMap<Address, Address>);

/// Reads the reply to `CLUSTER SLOTS`.
pub(super) fn shards(reply: &Frame, from: &Address) -> Shards {
    let (mut masters, mut members) = (BTreeMap::<_, Vec<_>>::new(), BTreeMap::new());
    for range in items(reply) {
        if let [first, last, nodes @ ..] = items(range)
            && let (Some(first), Some(last)) = (number(first), number::<usize>(last))
            && let Some(master) = nodes.first().and_then(|node| endpoint(node, from))
            && first <= last
            && last < SLOTS
        {
            members.extend(
                nodes.iter().filter_map(|node| Some((endpoint(node, from)?, master.clone()))),
            );
            masters.entry(master).or_default().push(first..=last);
        }
    }

    (masters.into_iter().collect(), members)
}

/// Reads `[host, port, ...]`.
fn endpoint(frame: &Frame, from: &Address) -> Option<Address> {
    let [host, port, ..] = items(frame) else { return None };
    announced(&text(host).unwrap_or_default(), number(port)?, from)
}

/// An address as the server `from` gave it. No host means its own, and `?` that it knows none.
pub(super) fn announced(host: &str, port: u16, from: &Address) -> Option<Address> {
    let host = match (host.trim_matches(['[', ']']), from) {
        ("", Address::Tcp { host, .. }) => host,
        ("" | "?", _) => return None,
        (host, _) => host,
    };
    Some(Address::Tcp { host: host.to_owned(), port })
}

/// A value in `INFO`'s lines of `name:value`.
pub(super) fn field<'t>(info: &'t str, name: &str) -> Option<&'t str> {
    info.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(':'))
}

/// A value in an array of names and values.
fn entry<'f>(frame: &'f Frame, name: &str) -> Option<&'f Frame> {
    items(frame)
        .chunks_exact(2)
        .find(|pair| text(&pair[0]).as_deref() == Some(name))
        .map(|pair| &pair[1])
}
