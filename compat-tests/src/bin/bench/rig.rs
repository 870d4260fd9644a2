//! Runs loads: keeps the servers and the warmed workers, alternates the sides, takes medians.

use std::{
    collections::{BTreeMap, HashMap, HashSet, hash_map::Entry},
    rc::Rc,
    thread,
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use tokio::runtime::Runtime;

use crate::{
    load::{Kind, Load, Style, Topology},
    outcome::{Figures, Outcome},
    process::Worker,
    site::Site,
    wire::{Job, Request, Side, Tally, wait_quantile},
};

/// Workers cycle for this long before a window opens.
const LEAD_IN: Duration = Duration::from_millis(150);
const SETTLING_PER_WORKER: Duration = Duration::from_micros(200);
/// A JVM is warm once its JIT compiler has worked for less than `QUIET` during a `SLICE`.
const SLICE: Duration = Duration::from_millis(500);
const QUIET: Duration = Duration::from_millis(25);
/// The least time for which a new JVM runs each of its two first loads.
const FIRST_WARM_UP: Duration = Duration::from_secs(4);

/// The JVMs and the Rust processes are numbered apart.
type Slot = (bool, usize);
/// Loads that agree in these run the same Java code.
type CodePath = (Kind, Style, Topology, bool);

/// Who runs in one round. The figures are those of the first side.
type Team = Vec<Side>;

pub struct Rig {
    pub runtime: Runtime,
    pub rounds: u32,
    pub window: Duration,
    longest_warm_up: Duration,
    workers: HashMap<Slot, Worker>,
    warm: HashSet<(usize, CodePath)>,
    sites: HashMap<(Topology, bool), Rc<Site>>,
    round_trips: HashMap<(Topology, bool), Duration>,
    runs: usize,
}

impl Rig {
    pub fn new(rounds: u32, longest_warm_up: Duration) -> Result<Self> {
        Ok(Self {
            runtime: Runtime::new()?,
            rounds,
            window: Duration::ZERO,
            longest_warm_up,
            workers: HashMap::new(),
            warm: HashSet::new(),
            sites: HashMap::new(),
            round_trips: HashMap::new(),
            runs: 0,
        })
    }

    /// Ends the workers, whose state is unknown after a failure.
    pub fn reset(&mut self) {
        self.workers.clear();
        self.warm.clear();
    }

    pub fn versus(&mut self, load: Load, sides: &[Side]) -> Result<Outcome> {
        let teams = sides.iter().map(|side| (*side, vec![*side; load.processes])).collect();
        let sides = self.alternate(load, teams, load.processes)?;
        let limit = load.limit(self.round_trip(load)?, thread::available_parallelism()?.get());
        Ok(Outcome::Sides { sides, limit })
    }

    pub fn beside(&mut self, load: Load, sides: &[Side]) -> Result<Outcome> {
        let team = |side| [vec![Side::Java], vec![side; load.processes]].concat();
        let teams = sides.iter().map(|side| (*side, team(*side))).collect();
        Ok(Outcome::Sides { sides: self.alternate(load, teams, 1)?, limit: 0.0 })
    }

    /// Rates are those of `processes` processes of a team's first side.
    fn alternate(
        &mut self,
        load: Load,
        mut teams: Vec<(Side, Team)>,
        processes: usize,
    ) -> Result<BTreeMap<Side, Figures>> {
        let jvms = |(_, team): &(Side, Team)| team.iter().filter(|it| **it == Side::Java).count();
        self.warm_up(load, teams.iter().map(jvms).max().unwrap_or(0))?;
        let mut rounds = BTreeMap::<Side, Vec<Figures>>::new();
        for _ in 0..self.rounds {
            for (side, team) in &teams {
                let figures = self.round(load, team, processes, self.window)?;
                rounds.entry(*side).or_default().push(figures);
            }
            teams.reverse();
        }
        Ok(rounds.iter().map(|(side, rounds)| (*side, Figures::median(rounds))).collect())
    }

    fn round(
        &mut self,
        load: Load,
        team: &[Side],
        processes: usize,
        window: Duration,
    ) -> Result<Figures> {
        let site = self.site(load);
        let slots = self.launch(load, team)?;
        // With thousands of workers, a single cycle of each takes a good part of a second.
        let settling = SETTLING_PER_WORKER * load.workers as u32;
        thread::sleep(LEAD_IN + settling);
        let before = (self.cpu_seconds(&slots)?, site.cpu_seconds(), Instant::now());
        self.tell(&slots, &Request::Start)?;
        thread::sleep(window.max(settling));
        let after = (self.cpu_seconds(&slots)?, site.cpu_seconds(), Instant::now());
        let mut own = self.stop(&slots)?;
        let others = own.split_off(team.iter().filter(|side| **side == team[0]).count());

        let sum = |all: &[Tally]| all.iter().map(|it| it.cycles as f64 / it.seconds).sum::<f64>();
        let total = sum(&own) + sum(&others);
        let rate = sum(&own) * processes as f64 / own.len() as f64;
        let cycles = (total * (after.2 - before.2).as_secs_f64()).max(1.0);
        Ok(Figures {
            rate,
            neighbour_rate: total - rate,
            p50_micros: wait_quantile(&own, 0.5),
            p99_micros: wait_quantile(&own, 0.99),
            client_cpu: (after.0 - before.0) * 1e6 / cycles,
            redis_cpu: (after.1 - before.1) * 1e6 / cycles,
            errors: own.iter().map(|tally| tally.errors).sum(),
        })
    }

    /// Starts the team cycling on fresh names.
    fn launch(&mut self, load: Load, team: &[Side]) -> Result<Vec<Slot>> {
        let site = self.site(load);
        site.clear();
        self.runs += 1;
        let prefix = format!("bench:{}:", self.runs);
        self.runtime.block_on(site.prepare(&load, &prefix))?;

        let mut slots = Vec::<Slot>::new();
        for (index, &side) in team.iter().enumerate() {
            let is_java = side == Side::Java;
            let slot = (is_java, slots.iter().filter(|slot| slot.0 == is_java).count());
            let urls = match side {
                Side::Socket if !load.delayed => vec![site.server().url()],
                _ => site.urls.clone(),
            };
            let apart = if load.names == 0 && index > 0 { format!("{index}:") } else { "".into() };
            let job = Job { side, load, urls, prefix: format!("{prefix}{apart}") };
            self.worker(slot)?.send(&Request::Cycle(job))?;
            slots.push(slot);
        }
        for slot in &slots {
            self.worker(*slot)?.reply::<usize>()?;
        }
        Ok(slots)
    }

    fn stop(&mut self, slots: &[Slot]) -> Result<Vec<Tally>> {
        self.tell(slots, &Request::Stop)?;
        let mut tallies = Vec::new();
        for slot in slots {
            let tally: Tally = self.worker(*slot)?.reply()?;
            let language = if slot.0 { "Java" } else { "Rust" };
            ensure!(tally.overlaps == 0, "{language} workers overlapped {} times", tally.overlaps);
            tallies.push(tally);
        }
        Ok(tallies)
    }

    /// Warms the first `jvms` JVMs for this load, unless they have run its code already.
    fn warm_up(&mut self, load: Load, jvms: usize) -> Result<()> {
        if (0..jvms).any(|jvm| !self.workers.contains_key(&(true, jvm))) {
            eprintln!("Warming {jvms} JVM(s)");
            // Uncontended and contended, so that the compiler has seen both paths.
            self.run_until_compiled(Load::each(16), jvms, FIRST_WARM_UP)?;
            self.run_until_compiled(Load::one(16), jvms, FIRST_WARM_UP)?;
        }
        let path = (load.kind, load.style, load.topology, load.names == 0);
        if (0..jvms).filter(|jvm| self.warm.insert((*jvm, path))).count() > 0 {
            // The compiler counts calls, and holds would only make them rarer.
            let busier = Load { workers: load.workers.min(64), hold_micros: 0, ..load };
            self.run_until_compiled(busier, jvms, SLICE)?;
        }
        Ok(())
    }

    fn run_until_compiled(&mut self, load: Load, jvms: usize, least: Duration) -> Result<()> {
        let slots = self.launch(load, &vec![Side::Java; jvms])?;
        let (began, mut compiled) = (Instant::now(), self.compiled_millis(&slots)?);
        while began.elapsed() < self.longest_warm_up {
            thread::sleep(SLICE);
            let before = std::mem::replace(&mut compiled, self.compiled_millis(&slots)?);
            if began.elapsed() >= least && compiled - before < QUIET.as_millis() as usize * jvms {
                break;
            }
        }
        self.tell(&slots, &Request::Start)?;
        self.stop(&slots).map(drop)
    }

    /// Half a cycle of one worker on a bare socket, which waits for a replica where there is one.
    fn round_trip(&mut self, load: Load) -> Result<Duration> {
        let topology = match load.topology {
            Topology::Single | Topology::Independent => Topology::Single,
            _ => Topology::Sentinel,
        };
        let (key, delayed) = ((topology, load.delayed), load.delayed);
        if !self.round_trips.contains_key(&key) {
            let load = Load { topology, delayed, ..Load::each(1) };
            let rate = self.round(load, &[Side::Socket], 1, SLICE)?.rate;
            self.round_trips.insert(key, Duration::try_from_secs_f64(0.5 / rate)?);
        }
        Ok(self.round_trips[&key])
    }

    fn site(&mut self, load: Load) -> Rc<Site> {
        let classic = load.topology == Topology::ClassicCluster;
        let topology = if classic { Topology::Cluster } else { load.topology };
        let start = || Rc::new(Site::start(topology, load.delayed));
        self.sites.entry((topology, load.delayed)).or_insert_with(start).clone()
    }

    fn worker(&mut self, slot: Slot) -> Result<&mut Worker> {
        Ok(match self.workers.entry(slot) {
            Entry::Occupied(entry) => entry.into_mut(),
            Entry::Vacant(entry) if slot.0 => entry.insert(Worker::java()?),
            Entry::Vacant(entry) => entry.insert(Worker::rust()?),
        })
    }

    fn tell(&mut self, slots: &[Slot], request: &Request) -> Result<()> {
        slots.iter().try_for_each(|slot| self.worker(*slot)?.send(request))
    }

    fn cpu_seconds(&self, slots: &[Slot]) -> Result<f64> {
        slots.iter().map(|slot| Ok(self.workers[slot].usage()?.cpu_seconds)).sum()
    }

    fn compiled_millis(&mut self, slots: &[Slot]) -> Result<usize> {
        slots.iter().map(|slot| self.worker(*slot)?.ask(&Request::Compiled)).sum()
    }
}
