//! Faults of Redis. One that loses data returns a [`Loss`] that says which holds it erased.

use std::{
    collections::HashSet,
    fs,
    io::{Read, Write},
    net::TcpStream,
    path::Path,
    thread::sleep,
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use fastrand::Rng;
use testkit::{Deployment, PATIENCE, SENTINEL_SERVICE, Server, Topology, eventually, key_slot};

use super::{deal, rest, span};
use crate::record::{History, Incident, LEASE, Loss, Time, Victims, now};

#[derive(Clone, Copy, Debug)]
enum Kind {
    ClientPause,
    StopServer,
    ScriptFlush,
    OutOfMemory,
    Eviction,
    RestartWithData,
    RestartEmpty,
    Failover,
    CrashWithLaggingReplica,
    CrashWithDetachedReplica,
    Migration,
}
use Kind::*;

/// Replies with one line: `holds`, then every field and value of every hash, the owners among them.
const HOLDS: &str = "EVAL \"local words = {'holds'} \
    for _, key in ipairs(redis.call('keys', '*')) do \
    for _, word in ipairs(redis.pcall('hgetall', key)) do words[#words + 1] = word end end \
    return table.concat(words, ' ')\" 0";
const REFUSE_WRITES: &str = "CLIENT PAUSE 60000 WRITE";

/// Troubles the servers until `end`, but with every kind at least once, and leaves them whole.
pub fn inject(redis: &Deployment, names: &[String], mut rng: Rng, end: Instant) -> Result<History> {
    let mut deck = vec![ClientPause, StopServer, ScriptFlush, OutOfMemory, Eviction];
    let failovers = [Failover, CrashWithLaggingReplica, CrashWithDetachedReplica];
    match redis.topology() {
        Topology::Single => deck.extend([RestartWithData, RestartEmpty]),
        Topology::Cluster { .. } => deck.extend(failovers.into_iter().chain([Migration; 3])),
        _ => deck.extend(failovers),
    }
    let (least, mut history) = (deck.len(), History::default());
    for kind in deal(deck, rng.fork()) {
        rest(&mut rng);
        if history.incidents.len() >= least && Instant::now() >= end {
            break;
        }
        let name = &names[rng.usize(..names.len())];
        let master = redis.master_of(name);
        let shard = Shard { redis, name, master, names: served_by(redis, master, names) };
        let start = now();
        history.losses.extend(shard.strike(kind, span(&mut rng))?);
        let target = format!("the master of {name}");
        history.incidents.push(Incident { kind: format!("{kind:?}"), target, start, end: now() });
    }
    Ok(history)
}

struct Shard<'a> {
    redis: &'a Deployment,
    name: &'a str,
    master: &'a Server,
    names: HashSet<String>,
}

impl Shard<'_> {
    fn strike(&self, kind: Kind, span: Duration) -> Result<Vec<Loss>> {
        let (master, start) = (self.master, now());
        match kind {
            ClientPause => {
                master.cmd(&["CLIENT", "PAUSE", &span.as_millis().to_string()]);
                sleep(span);
            }
            StopServer => {
                master.pause();
                sleep(span);
                master.resume();
            }
            ScriptFlush => _ = master.cmd(&["SCRIPT", "FLUSH"]),
            OutOfMemory => {
                master.cmd(&["CONFIG", "SET", "maxmemory", "1"]);
                sleep(span);
                master.cmd(&["CONFIG", "SET", "maxmemory", "0"]);
            }
            Eviction => {
                let evict = [
                    HOLDS,
                    "CONFIG SET maxmemory-eviction-tenacity 100",
                    "CONFIG SET maxmemory-policy volatile-random",
                    "CONFIG SET maxmemory 1",
                    "CONFIG SET maxmemory 0",
                    "CONFIG SET maxmemory-policy noeviction",
                    HOLDS,
                ];
                let holds = at_once(master, &evict)?;
                let evicted = Victims::Holds(&holds[0] - &holds[1]);
                return Ok(vec![self.loss("eviction", start, evicted)]);
            }
            RestartWithData => {
                at_once(master, &["SAVE", REFUSE_WRITES])?;
                master.restart();
                let folder = master.cmd(&["CONFIG", "GET", "dir"]).texts();
                fs::remove_file(Path::new(&folder[1]).join("dump.rdb"))?;
            }
            RestartEmpty => {
                let loss = self.kill("restart without persistence")?;
                master.restart();
                return Ok(vec![loss]);
            }
            Failover => {
                self.redis.failover(self.name);
                let loss = self.deposed(start);
                self.settle();
                return Ok(loss.into_iter().collect());
            }
            CrashWithLaggingReplica | CrashWithDetachedReplica => return self.crash(kind, span),
            Migration => {
                let migration = self.redis.begin_migration(self.name);
                sleep(span / 2);
                migration.move_key(self.name);
                sleep(span / 2);
                migration.finish();
                self.settle();
            }
        }
        Ok(Vec::new())
    }

    /// Kills the master when its last writes have not reached the replica.
    fn crash(&self, kind: Kind, span: Duration) -> Result<Vec<Loss>> {
        let (replica, start) = (self.redis.replicas_of(self.name)[0], now());
        let loss = if let CrashWithLaggingReplica = kind {
            // It stays connected, but applies and acknowledges nothing, and then drops its backlog.
            at_once(replica, &[REFUSE_WRITES])?;
            sleep(span);
            self.master.kill();
            at_once(replica, &["CLIENT KILL TYPE master", "CLIENT UNPAUSE"])?;
            self.loss("Java on a master that was replaced", start, Victims::Java)
        } else {
            let password = replica.cmd(&["CONFIG", "GET", "masterauth"]).texts();
            at_once(replica, &["CONFIG SET masterauth wrong", "CLIENT KILL TYPE master"])?;
            sleep(span);
            let loss = self.kill("crash of a master with no replica connected")?;
            replica.cmd(&["CONFIG", "SET", "masterauth", &password[1]]);
            loss
        };
        self.promote(replica);
        let back = now();
        self.redis.rejoin(self.name, self.master);
        let losses = [loss].into_iter().chain(self.deposed(back)).collect();
        self.settle();
        Ok(losses)
    }

    /// Promotes by command, while holds are still valid. Failure detection would outlast them all.
    fn promote(&self, replica: &Server) {
        let Some(leader) = self.redis.sentinels().first() else {
            replica.cmd(&["CLUSTER", "FAILOVER", "TAKEOVER"]);
            return;
        };
        let names_it = |sentinel: &Server| {
            let named = sentinel.cmd(&["SENTINEL", "GET-MASTER-ADDR-BY-NAME", SENTINEL_SERVICE]);
            named.items()[1].int() == i64::from(replica.port())
        };
        eventually("the sentinels promote the replica", || {
            if !names_it(leader) {
                leader.try_cmd(&["SENTINEL", "FAILOVER", SENTINEL_SERVICE]);
            }
            self.redis.sentinels().iter().all(names_it)
        });
    }

    /// Under Sentinel, a deposed master takes writes until it is told. A cluster node does not.
    fn deposed(&self, since: Time) -> Option<Loss> {
        (!self.redis.sentinels().is_empty())
            .then(|| self.loss("Java on a master that was replaced", since, Victims::Java))
    }

    /// Waits until the nodes agree, for a failover by a node with an old map would lose a slot.
    fn settle(&self) {
        if let Topology::Cluster { .. } = self.redis.topology() {
            eventually("the nodes agree on the slots", || {
                let maps: Vec<_> = self.redis.nodes().iter().map(slot_map).collect();
                maps.iter().all(|map| *map == maps[0])
            });
        }
        sleep(LEASE);
    }

    fn kill(&self, cause: &'static str) -> Result<Loss> {
        let start = now();
        let holds = at_once(self.master, &[HOLDS, REFUSE_WRITES])?.remove(0);
        self.master.kill();
        Ok(self.loss(cause, start, Victims::HoldsAndCounters(holds)))
    }

    fn loss(&self, cause: &'static str, start: Time, victims: Victims) -> Loss {
        Loss { cause, start, end: now(), names: self.names.clone(), victims }
    }
}

/// Runs `commands` with no other client's in between, and returns the owners that each [`HOLDS`] saw.
///
/// Redis runs all that one read brings. A transaction would not do: nothing is evicted inside one.
fn at_once(server: &Server, commands: &[&str]) -> Result<Vec<HashSet<String>>> {
    let mut connection = TcpStream::connect(server.addr())?;
    connection.set_read_timeout(Some(PATIENCE))?;
    connection.write_all((commands.join("\r\n") + "\r\nQUIT\r\n").as_bytes())?;
    let mut replies = String::new();
    connection.read_to_string(&mut replies)?;
    ensure!(!replies.lines().any(|line| line.starts_with('-')), "{commands:?} gave {replies}");
    let owner = |field: &str| field.trim_end_matches(":write").to_owned();
    let lists = replies.lines().filter_map(|line| line.strip_prefix("holds"));
    Ok(lists.map(|list| list.split_whitespace().map(owner).collect()).collect())
}

/// The first slot, last slot and master's port of each range.
fn slot_map(node: &Server) -> Vec<[i64; 3]> {
    let ranges = node.cmd(&["CLUSTER", "SLOTS"]);
    let ranges = ranges.items().iter().map(|range| range.items());
    let mut map: Vec<_> =
        ranges.map(|range| [range[0].int(), range[1].int(), range[2].items()[1].int()]).collect();
    map.sort_unstable();
    map
}

fn served_by(redis: &Deployment, master: &Server, names: &[String]) -> HashSet<String> {
    let Topology::Cluster { .. } = redis.topology() else { return names.iter().cloned().collect() };
    let mut map = slot_map(master);
    map.retain(|&[.., port]| port == i64::from(master.port()));
    let served = |name: &&String| {
        map.iter().any(|&[first, last, _]| (first..=last).contains(&key_slot(name).into()))
    };
    names.iter().filter(served).cloned().collect()
}
