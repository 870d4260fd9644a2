//! Faults of Redis. One that loses data returns a [`Loss`] that says which holds it erased.

use std::{fs, path::Path, thread::sleep, time::Instant};

use anyhow::Result;
use fastrand::Rng;
use testkit::{Deployment, Topology};

use super::{
    deal,
    replication::Lag,
    rest,
    shard::{HOLDS, REFUSE_WRITES, Shard, at_once},
    span, up_to_three_leases,
};
use crate::record::{ACK_TIMEOUT, HOT, History, Incident, Loss, Victims, now};

#[derive(Clone, Copy, Debug, PartialEq)]
enum ServerFault {
    ClientPause,
    StopServer,
    ScriptFlush,
    OutOfMemory,
    Eviction,
    RestartWithData,
    RestartEmpty,
    Failover,
    PartitionOfReplica,
    PartitionOfMaster,
    FailoverInPartition,
    CrashWithLaggingReplica,
    CrashWithReplicaOutOfSync,
    CrashWithDetachedReplica,
    CrashWithOtherReplicaOutOfSync,
    Migration,
}
use ServerFault::*;

/// The kinds of fault that `topology` can have.
fn kinds(topology: Topology) -> Vec<ServerFault> {
    let mut kinds = vec![ClientPause, StopServer, ScriptFlush, OutOfMemory, Eviction];
    if let Topology::Sentinel { replicas } | Topology::Cluster { replicas } = topology {
        kinds.extend([Failover, PartitionOfReplica, PartitionOfMaster, FailoverInPartition]);
        kinds.extend([
            CrashWithLaggingReplica,
            CrashWithReplicaOutOfSync,
            CrashWithDetachedReplica,
        ]);
        kinds.extend((replicas > 1).then_some(CrashWithOtherReplicaOutOfSync));
    } else {
        kinds.extend([RestartWithData, RestartEmpty]);
    }
    if let Topology::Cluster { .. } = topology {
        kinds.extend([Migration; 3]);
    }
    kinds
}

/// Troubles the servers until `end`, but with every kind at least once, and leaves them whole.
pub fn inject(redis: &Deployment, names: &[String], mut rng: Rng, end: Instant) -> Result<History> {
    let deck = kinds(redis.topology());
    let (least, mut history, mut dealt) = (deck.len(), History::default(), Vec::new());
    for kind in deal(deck, rng.fork()) {
        rest(&mut rng);
        if dealt.len() >= least && Instant::now() >= end {
            break;
        }
        // The first of each kind goes to the hot lock, so that streaks meet them all.
        let any = &names[rng.usize(..names.len())];
        let name = if dealt.contains(&kind) { any } else { HOT };
        dealt.push(kind);
        let start = now();
        history.losses.extend(Shard::of(redis, name, names).strike(kind, &mut rng.fork())?);
        let target = format!("the master of {name}");
        history.incidents.push(Incident { kind: format!("{kind:?}"), target, start, end: now() });
    }
    Ok(history)
}

impl Shard<'_> {
    fn strike(&self, kind: ServerFault, rng: &mut Rng) -> Result<Vec<Loss>> {
        let (master, start) = (self.master, now());
        let (span, long) = (span(rng), up_to_three_leases(rng));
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
            Eviction => return Ok(vec![self.evict()?]),
            RestartWithData => {
                at_once(master, &["SAVE", REFUSE_WRITES])?;
                master.restart();
                let folder = master.cmd(&["CONFIG", "GET", "dir"]).texts();
                fs::remove_file(Path::new(&folder[1]).join("dump.rdb"))?;
            }
            RestartEmpty => {
                let victims = Victims::HoldsAndCounters(self.kill_master()?);
                let loss = self.loss("restart without persistence", start, victims);
                master.restart();
                return Ok(vec![loss]);
            }
            Failover => return Ok(self.planned_failover()),
            PartitionOfReplica => self.partition_replica(long),
            PartitionOfMaster => self.partition_master(long),
            FailoverInPartition => return self.failover_in_partition(span, rng.bool()),
            CrashWithLaggingReplica => return self.crash(Lag::Successor, ACK_TIMEOUT * 3 / 4),
            CrashWithReplicaOutOfSync => return self.crash(Lag::Successor, long),
            CrashWithDetachedReplica => return self.crash(Lag::SuccessorDisconnected, span),
            CrashWithOtherReplicaOutOfSync => return self.crash(Lag::OtherReplica, long),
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

    /// Has the master evict every key with a TTL.
    pub fn evict(&self) -> Result<Loss> {
        let evict = [
            HOLDS,
            "CONFIG SET maxmemory-eviction-tenacity 100",
            "CONFIG SET maxmemory-policy volatile-random",
            "CONFIG SET maxmemory 1",
            "CONFIG SET maxmemory 0",
            "CONFIG SET maxmemory-policy noeviction",
            HOLDS,
        ];
        let start = now();
        let holds = at_once(self.master, &evict)?;
        Ok(self.loss("eviction", start, Victims::Holds(&holds[0] - &holds[1])))
    }
}
