//! One run: servers, workers, faults, and then the checks that need them all alive.

use std::{
    fmt,
    sync::Arc,
    thread,
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use fastrand::Rng;
use testkit::{Deployment, PATIENCE, Topology};

use crate::{
    Options, Sabotage, Servers,
    contender::{Contender, Stage},
    faults::{self, shard::Shard},
    record::{HOT, History, PASSWORD, kind_of, names},
};

const RUST_WORKERS: usize = 3;

/// What one run is made on.
#[derive(Clone, Copy)]
pub struct Setup {
    pub servers: Servers,
    /// For each master, unless there is only one server.
    pub replicas: usize,
    pub password: bool,
    /// What each worker's link adds.
    pub round_trip: Duration,
}

impl Setup {
    fn topology(self) -> Topology {
        match self.servers {
            Servers::Single => Topology::Single,
            Servers::Sentinel => Topology::Sentinel { replicas: self.replicas },
            Servers::Cluster => Topology::Cluster { replicas: self.replicas },
        }
    }

    fn start(self) -> Deployment {
        // Longer than any stall or partition, so that the only failovers are those of the schedule.
        let mut options = testkit::Options::new().failure_timeout(Duration::from_secs(20));
        if self.password {
            options = options.password(PASSWORD);
        }
        if self.topology() != Topology::Single {
            options = options.partitionable();
        }
        Deployment::start(self.topology(), &options)
    }
}

impl fmt::Display for Setup {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let password = if self.password { "a password" } else { "no password" };
        write!(f, "{:?}, {password}, {} ms link", self.topology(), self.round_trip.as_millis())
    }
}

/// Whether `condition` came to hold within `limit`.
pub fn wait_for(limit: Duration, mut condition: impl FnMut() -> bool) -> bool {
    let start = Instant::now();
    while !condition() {
        if start.elapsed() > limit {
            return false;
        }
        thread::sleep(Duration::from_millis(5).max(start.elapsed() / 20));
    }
    true
}

pub fn run(setup: Setup, seed: u64, options: &Options) -> Result<History> {
    let redis = setup.start();
    let mut rng = Rng::with_seed(seed);
    let mut workers = Vec::new();
    for number in 1..=options.jvms {
        workers.push(Contender::java(
            &redis,
            setup,
            options,
            rng.u32(..).into(),
            format!("java {number}"),
        )?);
    }
    for number in 1..=RUST_WORKERS {
        workers.push(Contender::rust(
            &redis,
            setup,
            options,
            rng.u64(..),
            format!("rust {number}"),
        )?);
    }
    let late = || workers.iter().filter(|worker| worker.stage() != Stage::Ready);
    wait_for(PATIENCE * 4, || late().count() == 0);
    let late: Vec<_> = late().map(|worker| &*worker.label).collect();
    ensure!(late.is_empty(), "{} got no locks before the faults began", late.join(", "));

    let names = names(options.names);
    let end = Instant::now() + Duration::from_secs(options.seconds.into());
    let mut history = History::default();
    match options.sabotage {
        None | Some(Sabotage::NoReplicaAck) => {
            history = trouble(&redis, &names, &mut workers, &mut rng, end)?;
        }
        Some(sabotage) => {
            while Instant::now() < end {
                match sabotage {
                    Sabotage::LowerCounters => lower_counters(&redis, &names),
                    Sabotage::SkipConfirmation => {
                        history.losses.push(Shard::of(&redis, HOT, &names).evict()?);
                    }
                    _ => {}
                }
                thread::sleep(Duration::from_millis(200));
            }
        }
    }

    workers.iter_mut().try_for_each(Contender::finish)?;
    history.complaints = aftermath(&redis, &workers, Duration::from_secs(options.patience.into()));
    workers.into_iter().for_each(|worker| worker.end(&mut history));
    Ok(history)
}

fn trouble(
    redis: &Deployment,
    names: &[String],
    workers: &mut [Contender],
    rng: &mut Rng,
    end: Instant,
) -> Result<History> {
    thread::scope(|scope| {
        // The workers' strands end when this is dropped, also by an error or a panic.
        let running = Arc::new(());
        let strands: Vec<_> = workers
            .iter_mut()
            .map(|worker| {
                let (running, rng) = (Arc::downgrade(&running), rng.fork());
                scope.spawn(move || {
                    faults::client::inject(worker, rng, || running.strong_count() > 0)
                })
            })
            .collect();
        let mut history = faults::server::inject(redis, names, rng.fork(), end)?;
        drop(running);
        for strand in strands {
            history.incidents.extend(strand.join().expect("a strand of faults panicked")?);
        }
        Ok(history)
    })
}

fn lower_counters(redis: &Deployment, names: &[String]) {
    for name in names.iter().filter(|name| kind_of(name) == "fenced") {
        redis.cmd(name, &["DEL", &format!("redisson_lock_token:{{{name}}}")]);
    }
}

/// Checks that every worker gets every lock, and that nothing is left in it or in Redis.
fn aftermath(redis: &Deployment, workers: &[Contender], patience: Duration) -> Vec<String> {
    let goal = |worker: &Contender| if worker.is_java() { Stage::Swept } else { Stage::Idle };
    let behind = || workers.iter().filter(|worker| worker.stage() < goal(worker));
    wait_for(patience, || behind().count() == 0 && leftovers(redis).is_empty());
    let mut complaints: Vec<String> = behind()
        .map(|worker| match worker.stage() {
            Stage::Swept => format!("left over: state in the client of {}", worker.label),
            _ => format!("no progress: {} did not get every lock after the faults", worker.label),
        })
        .collect();
    complaints.extend(leftovers(redis));
    complaints
}

/// Every key but the token counters, and the private markers that expire by themselves.
fn leftovers(redis: &Deployment) -> Vec<String> {
    let mut left = Vec::new();
    for master in redis.masters() {
        let mut connection = master.raw();
        for key in master.keys() {
            let ttl = connection.cmd(&["PTTL", &key]).int();
            let marker = key.contains(":rl:") || key.starts_with("redisson_unlock_latch:");
            if !(ttl == -2 || marker && ttl >= 0 || key.starts_with("redisson_lock_token:")) {
                let fields = connection.try_cmd(&["HKEYS", &key]);
                left.push(format!("left over: the key {key}, with PTTL {ttl} and {fields:?}"));
            }
        }
    }
    left
}
