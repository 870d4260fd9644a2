//! Finds out which servers are the masters.
//!
//! The configured addresses define the deployment. Others are learned from a cluster or from sentinels,
//! and may later belong to a stranger. So a server is believed only if it tells of nodes whose ids are
//! known, whatever its epoch.

use std::{
    collections::{BTreeSet, HashMap, HashSet},
    net::IpAddr,
    ops::RangeInclusive,
    rc::Rc,
};

use super::{
    connection::Connection,
    contacts::{Contacts, answers},
    failure::{Failure, Fault},
    frame::{Frame, entry, field, items, number, text},
    node_list::NodeList,
    server::{Slots, announced},
};
use crate::config::{Address, Topology};

/// How many cluster nodes are asked at a time, as long as all is well.
const WITNESSES: usize = 3;

/// A master, as the deployment describes it.
#[derive(Clone)]
pub(super) struct Master {
    pub address: Address,
    /// In a cluster, the slots that it serves.
    pub slots: Vec<RangeInclusive<usize>>,
    /// Whether others than itself agree that it is the master, where there are any to ask.
    pub confirmed: bool,
    /// How many replicas the cluster or the sentinels list for it. Only a cluster can say that it has none.
    pub listed_replicas: Option<u32>,
    pub identity: Identity,
    /// In a list of nodes, another one that calls itself master. Redisson then changes between the two
    /// at each scan, so a lock on either excludes nobody.
    pub rival: Option<Address>,
}

/// How a new connection tells that the server at an address is still the one that is meant.
#[derive(Clone)]
pub(super) enum Identity {
    /// The address was configured, or nothing is known.
    Any,
    RunId(String),
    /// It must know one of these nodes.
    Cluster(Rc<HashSet<String>>),
}

impl Master {
    pub fn at(address: Address, confirmed: bool, identity: Identity) -> Self {
        Self { address, slots: Vec::new(), confirmed, listed_replicas: None, identity, rival: None }
    }
}

/// What one cluster node or sentinel says.
struct Opinion<T> {
    from: Address,
    ip: Option<IpAddr>,
    /// The ids of the servers that it tells of.
    ids: HashSet<String>,
    epoch: u64,
    view: T,
}

struct SentinelView {
    master: Address,
    run_id: Option<String>,
    replicas: Option<u32>,
    /// What it thinks of that master: only `master` if it sees no trouble.
    flags: String,
    peers: Vec<Address>,
}

#[derive(Default)]
pub(super) struct Discovery {
    /// Set when the configured addresses turn out to lead to another deployment. The monitor clears it as it
    /// gives the router that deployment's masters.
    pub has_moved: bool,
    /// Whether some sentinel did not answer at the last look.
    pub lacks_a_sentinel: bool,
    ids: Rc<HashSet<String>>,
    /// The sentinels or cluster nodes that the deployment tells of.
    pub learned: BTreeSet<Address>,
    /// Where each configured name led when it last belonged to the deployment.
    seed_ips: HashMap<Address, Option<IpAddr>>,
    /// The highest configuration epoch seen. A server that is cut off tells of an older one.
    epoch: u64,
    looks: usize,
    node_list: NodeList,
}

impl Discovery {
    pub async fn masters(&mut self, contacts: &Contacts) -> Result<Vec<Master>, Failure> {
        let is_first = self.learned.is_empty();
        let masters = self.look(contacts).await?;
        // One seed cannot confirm itself, but has told of others who can.
        if is_first && !self.learned.is_empty() && masters.iter().any(|master| !master.confirmed) {
            return self.look(contacts).await.or(Ok(masters));
        }
        Ok(masters)
    }

    async fn look(&mut self, contacts: &Contacts) -> Result<Vec<Master>, Failure> {
        self.looks += 1;
        Ok(match &contacts.connector.config.topology {
            Topology::Single(address) => vec![Master::at(address.clone(), true, Identity::Any)],
            Topology::Replicated(nodes) => {
                let (address, rival) = self.node_list.look(contacts, nodes).await?;
                let master = Master::at(address, rival.is_none(), Identity::Any);
                vec![Master { rival, ..master }]
            }
            Topology::Sentinel { sentinels, master_name, .. } => {
                vec![self.sentinel(contacts, sentinels, master_name).await?]
            }
            Topology::Cluster(seeds) => self.cluster(contacts, seeds).await?,
        })
    }

    async fn sentinel(
        &mut self,
        contacts: &Contacts,
        seeds: &[Address],
        name: &str,
    ) -> Result<Master, Failure> {
        let ask = async |sentinel: &Address| {
            contacts
                .sentinel(sentinel, async |sentinel| ask_sentinel(contacts, sentinel, name).await)
                .await
        };
        let (opinions, _) = self.consult(seeds, usize::MAX, ask).await?;
        let newest = &opinions[0];
        // One sentinel can be known by two names: the configured one, and the one that its peers use.
        let learned = self.learned.clone();
        let votes = |counts: fn(&SentinelView) -> bool| {
            let voters = opinions.iter().filter(|opinion| counts(&opinion.view));
            let of_seeds = voters.clone().filter(|voter| seeds.contains(&voter.from)).count();
            let of_learned = voters.filter(|voter| learned.contains(&voter.from)).count();
            of_seeds.max(of_learned)
        };
        let (answered, all) = (votes(|_| true), seeds.len().max(newest.view.peers.len() + 1));
        self.advance(newest.epoch, answered * 2 > all)?;
        self.lacks_a_sentinel = answered < all;
        self.ids =
            Rc::new(opinions.iter().flat_map(|opinion| opinion.ids.iter().cloned()).collect());
        self.learned = newest.view.peers.iter().chain([&newest.from]).cloned().collect();
        let SentinelView { master, run_id, replicas, .. } = &newest.view;
        // One sentinel that cannot reach the master is outvoted, but not one that acts on that.
        let objects = |view: &SentinelView| {
            view.master != *master
                || view.flags.contains("o_down")
                || view.flags.contains("failover")
        };
        let confirmed = votes(|view| view.flags == "master") * 2 > all
            && !opinions.iter().any(|opinion| objects(&opinion.view));
        let identity = run_id.clone().map_or(Identity::Any, Identity::RunId);
        Ok(Master { listed_replicas: *replicas, ..Master::at(master.clone(), confirmed, identity) })
    }

    async fn cluster(
        &mut self,
        contacts: &Contacts,
        seeds: &[Address],
    ) -> Result<Vec<Master>, Failure> {
        let ask = async |node: &Address| {
            contacts.node(node, async |node| ask_cluster_node(contacts, node).await).await
        };
        let (opinions, asked) = self.consult(seeds, WITNESSES, ask).await?;
        let newest = &opinions[0];
        self.advance(newest.epoch, opinions.len() * 2 > asked)?;
        self.ids = Rc::new(newest.ids.clone());
        self.learned = newest.view.members.iter().cloned().collect();
        let shards = &newest.view.shards;
        let masters = shards.iter().map(|(address, shard)| {
            let mut others = opinions.iter().filter(|other| other.from != *address).peekable();
            Master {
                address: address.clone(),
                slots: shard.slots.clone(),
                confirmed: (others.peek().is_some() || shards.len() == 1)
                    && others.all(|other| other.view.shards.contains_key(address)),
                listed_replicas: Some(shard.replicas),
                identity: Identity::Cluster(self.ids.clone()),
                rival: None,
            }
        });
        Ok(masters.collect())
    }

    /// Asks `some` of the known servers, or all of them if anything is amiss. Returns the opinions of
    /// those that belong to the deployment, of which there is at least one, with the newest first. The
    /// number is how many were asked.
    async fn consult<T>(
        &mut self,
        seeds: &[Address],
        some: usize,
        ask: impl AsyncFn(&Address) -> Result<Opinion<T>, Failure>,
    ) -> Result<(Vec<Opinion<T>>, usize), Failure> {
        let known: BTreeSet<_> = self.learned.iter().chain(seeds).cloned().collect();
        let some = if self.learned.is_empty() { known.len() } else { some.min(known.len()) };
        // A configured name is always among them, since it can move to another deployment.
        let name = Some(&seeds[self.looks % seeds.len()]).filter(|seed| seed.is_name());
        let in_turn = known.iter().cycle().skip(self.looks % known.len()).take(some);
        let mut asked: BTreeSet<_> = in_turn.chain(name).collect();
        let mut result = answers(asked.iter().map(|server| ask(server))).await;
        let all_well = result.as_ref().is_ok_and(|all| all.iter().all(|one| self.belongs(one)));
        if !all_well && asked.len() < known.len() {
            asked = known.iter().collect();
            result = answers(asked.iter().map(|server| ask(server))).await;
        }
        let mut opinions = result?;
        // A sentinel that has reached neither its master nor a peer tells of nobody, and so of no deployment.
        if opinions.iter().any(|opinion| !opinion.ids.is_empty()) {
            opinions.retain(|opinion| !opinion.ids.is_empty());
        }
        opinions.sort_by_key(|opinion| std::cmp::Reverse(opinion.epoch));
        if let Some(seed) = self.other_deployment(seeds, &opinions) {
            *self = Self {
                has_moved: self.has_moved || !self.ids.is_empty(),
                ids: Rc::new(seed.ids.clone()),
                ..Self::default()
            };
        }
        opinions.retain(|opinion| self.belongs(opinion));
        let answered_seeds = opinions.iter().filter(|opinion| seeds.contains(&opinion.from));
        self.seed_ips.extend(answered_seeds.map(|seed| (seed.from.clone(), seed.ip)));
        if opinions.is_empty() {
            return Err(Failure::new(
                Fault::Unreachable,
                "only servers of another deployment answered",
            ));
        }
        Ok((opinions, asked.len()))
    }

    fn belongs<T>(&self, opinion: &Opinion<T>) -> bool {
        !opinion.ids.is_disjoint(&self.ids) || opinion.ids == *self.ids
    }

    /// The configured server to follow from now on. The client changes deployment if no configured
    /// address leads to the old one, and either none of its servers answers or a name has moved.
    fn other_deployment<'o, T>(
        &self,
        seeds: &[Address],
        opinions: &'o [Opinion<T>],
    ) -> Option<&'o Opinion<T>> {
        // As in Redisson, the first in the list counts, whatever the others' epochs.
        let mut of_seeds =
            seeds.iter().filter_map(|seed| opinions.iter().find(|opinion| opinion.from == *seed));
        if of_seeds.clone().any(|seed| self.belongs(seed)) {
            return None;
        }
        let is_gone = !opinions.iter().any(|opinion| self.belongs(opinion));
        let was_ours = |ip| self.seed_ips.values().any(|&known| known == ip);
        of_seeds.find(|seed| is_gone || seed.from.is_name() && !was_ours(seed.ip))
    }

    /// Refuses news that is older than what is known, unless most servers give it.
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
}

async fn ask_cluster_node(
    contacts: &Contacts,
    node: &Connection,
) -> Result<Opinion<Slots>, Failure> {
    let limit = contacts.connector.monitoring_timeout();
    // The epoch comes first, so that the slots are at least as new as it says.
    let info = match node.ask("CLUSTER", ["INFO"], limit).await {
        Err(failure) if node.is_broken() => return Err(failure),
        reply => reply.ok().as_ref().and_then(text).unwrap_or_default(),
    };
    let epoch = field(&info, "cluster_current_epoch").and_then(|epoch| epoch.parse().ok());
    let mut view = Slots::ask(node, &contacts.connector.config, limit).await?;
    if view.shards.is_empty() {
        return Err(Failure::unreachable(&node.address, "the cluster serves no slots"));
    }
    let (from, ids) = (node.address.clone(), std::mem::take(&mut view.ids));
    Ok(Opinion { from, ip: node.ip, ids, epoch: epoch.unwrap_or(0), view })
}

async fn ask_sentinel(
    contacts: &Contacts,
    sentinel: &Connection,
    name: &str,
) -> Result<Opinion<SentinelView>, Failure> {
    let (config, from) = (&contacts.connector.config, &sentinel.address);
    let ask =
        |what| sentinel.ask("SENTINEL", [what, name], contacts.connector.monitoring_timeout());
    let (state, current) = (ask("MASTER").await?, ask("GET-MASTER-ADDR-BY-NAME").await?);
    let peers = ask("SENTINELS").await.unwrap_or(Frame::Null);
    let address = |server: &Frame| {
        announced(config, &entry(server, "ip")?, entry(server, "port")?.parse().ok()?, from)
    };
    let run_id = |server: &Frame| entry(server, "runid").filter(|id| !id.is_empty());
    let master = match items(&current) {
        [host, port] => number(port).and_then(|port| announced(config, &text(host)?, port, from)),
        _ => None,
    }
    .ok_or_else(|| Failure::refused(from, format_args!("it knows no master {name:?}")))?;
    // During a failover, the state is still that of the old master.
    let is_current = address(&state).as_ref() == Some(&master);
    // Those that are down count too: they may have been promoted beyond a partition.
    let replicas = entry(&state, "num-slaves").and_then(|count| count.parse().ok());
    Ok(Opinion {
        from: from.clone(),
        ip: sentinel.ip,
        ids: items(&peers).iter().chain([&state]).filter_map(run_id).collect(),
        epoch: entry(&state, "config-epoch").and_then(|epoch| epoch.parse().ok()).unwrap_or(0),
        view: SentinelView {
            run_id: run_id(&state).filter(|_| is_current),
            replicas: replicas.filter(|&count| is_current && count > 0),
            flags: entry(&state, "flags").unwrap_or_default(),
            peers: items(&peers).iter().filter_map(address).collect(),
            master,
        },
    })
}
