//! The checker's end of a worker: its process, its own relay, and what it has printed.

use std::{
    io::{BufRead, BufReader, Write},
    process::{ChildStdout, Command, Stdio},
    sync::Arc,
    thread::{self, JoinHandle},
};

use anyhow::{Context, Result};
use clap::ValueEnum;
use compat_tests::Redisson;
use parking_lot::Mutex;
use tempfile::NamedTempFile;
use testkit::{Deployment, Process, Relay, SENTINEL_SERVICE, Topology};

use crate::{
    Options,
    record::{
        ACK_TIMEOUT, Grant, History, LEASE, PASSWORD, RESPONSE_TIMEOUT, Time, kind_of, names, now,
    },
    run::Setup,
};

/// A worker is ready after this many holds, so that a cold JVM cannot sit out a short run.
const WARM_UP: usize = 20;

/// How far a worker has come.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Stage {
    #[default]
    Starting,
    Ready,
    Swept,
    Idle,
}

pub struct Contender {
    pub label: String,
    pub relay: Relay,
    pub process: Process,
    command: Command,
    /// A Java worker's Redisson configuration.
    file: Option<NamedTempFile>,
    stage: Arc<Mutex<Stage>>,
    /// One for each life of the worker.
    readers: Vec<JoinHandle<History>>,
}

impl Contender {
    pub fn rust(
        redis: &Deployment,
        setup: Setup,
        options: &Options,
        seed: u64,
        label: String,
    ) -> Result<Self> {
        let relay = link_to(redis, setup);
        let mut command = Command::new(std::env::current_exe()?);
        command.args([
            format!("--worker={}", relay.url()),
            format!("--seed={seed}"),
            format!("--names={}", options.names),
            format!("--tasks={}", options.tasks),
            format!("--think={}", options.think),
        ]);
        let sabotage = options.sabotage.and_then(|sabotage| sabotage.to_possible_value());
        command.args(sabotage.map(|value| format!("--sabotage={}", value.get_name())));
        Self::start(label, relay, command, None)
    }

    pub fn java(
        redis: &Deployment,
        setup: Setup,
        options: &Options,
        seed: u64,
        label: String,
    ) -> Result<Self> {
        let relay = link_to(redis, setup);
        let mut file = NamedTempFile::with_suffix(".yaml")?;
        file.write_all(redisson_yaml(redis, setup, &relay).as_bytes())?;
        let mut command = Redisson::V4_9.quick_java("compat.HistoryWorker")?;
        command.arg(file.path()).args([seed.to_string(), LEASE.as_millis().to_string()]);
        command.arg(options.threads.to_string());
        command.args(names(options.names).iter().filter(|name| kind_of(name) != "timestamp"));
        Self::start(label, relay, command, Some(file))
    }

    fn start(
        label: String,
        relay: Relay,
        mut command: Command,
        file: Option<NamedTempFile>,
    ) -> Result<Self> {
        command.stdin(Stdio::piped()).stdout(Stdio::piped());
        let (process, stage, reader) = launch(&mut command)?;
        Ok(Self { label, relay, process, command, file, stage, readers: vec![reader] })
    }

    pub fn is_java(&self) -> bool {
        self.file.is_some()
    }

    pub fn stage(&self) -> Stage {
        *self.stage.lock()
    }

    /// Kills the worker with SIGKILL, and starts another.
    pub fn replace(&mut self) -> Result<()> {
        self.process.child().kill()?;
        let reader;
        (self.process, self.stage, reader) = launch(&mut self.command)?;
        self.readers.push(reader);
        Ok(())
    }

    /// Tells the worker to stop contending, and to take every lock once more.
    pub fn finish(&mut self) -> Result<()> {
        let input = self.process.child().stdin.as_mut().expect("its input is piped");
        writeln!(input, "finish").with_context(|| format!("{} has ended", self.label))
    }

    /// Ends the worker, and adds all that it has printed.
    pub fn end(self, history: &mut History) {
        drop(self.process);
        for reader in self.readers {
            let life = reader.join().expect("the reader does not panic");
            history.grants.extend(life.grants);
            let label = &self.label;
            history
                .complaints
                .extend(life.complaints.iter().map(|text| format!("{label}: {text}")));
        }
    }
}

fn link_to(redis: &Deployment, setup: Setup) -> Relay {
    let relay = Relay::in_front_of(redis);
    relay.set_round_trip(setup.round_trip);
    relay
}

fn launch(command: &mut Command) -> Result<(Process, Arc<Mutex<Stage>>, JoinHandle<History>)> {
    let started = now();
    let mut process = Process::spawn(command).context("cannot start a worker")?;
    let output = process.child().stdout.take().expect("its output is piped");
    let stage = Arc::new(Mutex::default());
    let reported = Arc::clone(&stage);
    Ok((process, stage, thread::spawn(move || read(output, started, &reported))))
}

fn read(output: ChildStdout, started: Time, stage: &Mutex<Stage>) -> History {
    let (mut output, mut life) = (BufReader::with_capacity(1 << 16, output), History::default());
    let (mut line, mut released) = (String::new(), 0);
    // A kill can cut the last line short.
    while output.read_line(&mut line).is_ok() && line.pop() == Some('\n') {
        match line.split_once(' ').unwrap_or((&line, "")) {
            ("held", grant) => match grant.parse::<Grant>() {
                Ok(grant) => {
                    released += usize::from(grant.released > 0);
                    life.grants.push(grant);
                    if released == WARM_UP {
                        *stage.lock() = Stage::Ready;
                    }
                }
                Err(error) => life.complaints.push(format!("{line:?}: {error}")),
            },
            ("clock", time) => {
                if !time.parse().is_ok_and(|time| (started..=now()).contains(&time)) {
                    life.complaints.push("its clock is not the checker's".to_owned());
                }
            }
            ("swept", _) => *stage.lock() = Stage::Swept,
            ("idle", _) => *stage.lock() = Stage::Idle,
            _ => life.complaints.push(line.clone()),
        }
        line.clear();
    }
    life
}

/// Retries are off, because Redisson can undo its own grant with a release that arrives after a
/// retry. Without them an owner has one request out at a time, and its replies mean what they say.
fn redisson_yaml(redis: &Deployment, setup: Setup, relay: &Relay) -> String {
    let address = |seed| format!("redis://{}", relay.entrance_to(seed));
    let seeds: Vec<String> = redis.seeds().into_iter().map(address).collect();
    let replicated = "readMode: MASTER, subscriptionMode: MASTER, scanInterval: 500, \
        masterConnectionMinimumIdleSize: 1, slaveConnectionMinimumIdleSize: 1";
    let (section, servers) = match redis.topology() {
        Topology::Single => {
            ("single", format!("address: {:?}, connectionMinimumIdleSize: 1", seeds[0]))
        }
        Topology::Cluster { .. } => ("cluster", format!("nodeAddresses: {seeds:?}, {replicated}")),
        _ => (
            "sentinel",
            format!("sentinelAddresses: {seeds:?}, masterName: {SENTINEL_SERVICE}, {replicated}"),
        ),
    };
    let plural = if section == "single" { "" } else { "s" };
    let (lease, timeout) = (LEASE.as_millis(), RESPONSE_TIMEOUT.as_millis());
    let login = if setup.password { format!("password: {PASSWORD}\n") } else { String::new() };
    format!(
        "{login}{section}Server{plural}Config: {{{servers}, retryAttempts: 0, timeout: {timeout}, \
         pingConnectionInterval: {timeout}}}\n\
         lockWatchdogTimeout: {lease}\nfairLockWaitTimeout: {lease}\nslavesSyncTimeout: {}\n\
         threads: 2\nnettyThreads: 2\n",
        ACK_TIMEOUT.as_millis()
    )
}
