//! Every row of the benchmark, with its targets.

use std::time::Duration;

use testkit::Kind;

use crate::{
    load::{LINK_MICROS, Load, Style, Subject, Topology, word},
    rig::Timing,
    table::count,
    target::Target::{self, *},
    wire::Side,
};

/// The groups of a run that names none. They are the table in `docs/performance.md`.
pub const HEADLINE: [&str; 4] = ["link", "beside", "loopback", "memory"];
const ROWS_PER_SEED: usize = 8;

const USUAL: Timing = Timing { rounds: 3, window: Duration::from_secs(1) };
/// Java gets only a few hundred grants a second beside a neighbour, and a p99 needs many.
const LONG: Timing = Timing { rounds: 3, window: Duration::from_secs(2) };
/// For the groups with many rows.
const BRIEF: Timing = Timing { rounds: 2, window: Duration::from_millis(500) };

pub struct Row {
    pub group: &'static str,
    pub name: String,
    pub plan: Plan,
    pub targets: Vec<Target>,
    pub timing: Timing,
}

pub enum Plan {
    /// Each of these sides runs the load in turn.
    Versus(Load, Vec<Side>),
    /// A JVM runs the load beside a second JVM, then beside a Rust process.
    Beside(Load),
    /// That many locks are held for longer than a lease.
    Held { locks: usize, lease: Duration },
    /// Waiters queue behind another process's holds.
    Waiters { waiters: usize, names: usize },
    /// The time that `redisson-lock run` adds to a command.
    Command,
}

impl Row {
    fn new(group: &'static str, name: impl Into<String>, plan: Plan) -> Self {
        Self { group, name: name.into(), plan, targets: Vec::new(), timing: USUAL }
    }

    /// The async API against Redisson, and against the references that the targets name.
    fn versus(group: &'static str, name: &str, load: Load, targets: &[Target]) -> Self {
        let references = targets.iter().filter_map(|target| match target {
            Rate(Side::Rslock, _) => Some(Side::Rslock),
            RoundTrips(_) => Some(Side::Socket),
            _ => None,
        });
        let sides = [Side::Java, Side::Rust].into_iter().chain(references).collect();
        Self { targets: targets.to_vec(), ..Self::new(group, name, Plan::Versus(load, sides)) }
    }

    fn both_apis(group: &'static str, name: String, load: Load) -> Self {
        let plan = Plan::Versus(load, vec![Side::Java, Side::Rust, Side::Blocking]);
        Self { timing: BRIEF, ..Self::new(group, name, plan) }
    }

    fn beside(group: &'static str, stem: &str, load: Load) -> Self {
        let (call, targets) = match load.style {
            // This call does not wait.
            Style::Try => ("-try", vec![JavaSuccess, RustShare]),
            Style::TryFor => ("-try-50", vec![JavaSuccess, JavaP99, RustShare]),
            _ => ("", vec![JavaRate, JavaP99, RustShare]),
        };
        let name = format!("beside-{stem}{call}");
        Self { group, name, plan: Plan::Beside(load), targets, timing: LONG }
    }

    pub fn description(&self) -> String {
        let many = |number: &usize| count(*number as f64);
        match &self.plan {
            Plan::Versus(load, _) => load.to_string(),
            Plan::Beside(load) => format!("A JVM beside either: {load}"),
            Plan::Held { locks, .. } => format!("{} held locks", many(locks)),
            Plan::Waiters { waiters, names: 1 } => format!("{} waiters, one lock", many(waiters)),
            Plan::Waiters { waiters, .. } => format!("{} waiters, a lock each", many(waiters)),
            Plan::Command => "`redisson-lock run NAME -- true`".into(),
        }
    }
}

pub fn all(seeds: &[u64]) -> Vec<Row> {
    let held = |locks, lease| Plan::Held { locks, lease: Duration::from_secs(lease) };
    let waiters = |waiters, names| Plan::Waiters { waiters, names };
    let mut rows = link();
    rows.extend(beside());
    rows.extend(loopback());
    rows.push(Row::new("memory", "held", held(100_000, 10)));
    rows.extend(kinds());
    rows.extend(beside_kinds());
    rows.extend(seeds.iter().flat_map(|seed| seeded(*seed)));
    rows.extend([
        Row::new("scale", "held-million", held(1_000_000, 30)),
        Row::new("scale", "waiters-one", waiters(10_000, 1)),
        Row::new("scale", "waiters-each", waiters(10_000, 10_000)),
        Row::new("cli", "cli-run", Plan::Command),
    ]);
    rows
}

fn java(times: f64) -> Target {
    Rate(Side::Java, times)
}

/// The load of each process in a `beside` row.
fn neighbours() -> Load {
    Load { hold_micros: 200, ..Load::one(8) }
}

fn link() -> Vec<Row> {
    let row = |name, load, targets: &[Target]| Row::versus("link", name, load, targets);
    let (hot, wide) = (Load::one(64), [java(20.0), Rate(Side::Rslock, 1.5)]);
    vec![
        row("one-64", hot, &[java(15.0)]),
        row("one-64-near", Load { link_micros: 200, ..hot }, &[java(10.0)]),
        row("one-64-hold", Load { hold_micros: 1000, ..hot }, &[java(2.5)]),
        row("flash-sale", Load { style: Style::Sale, ..hot }, &[java(1.7)]),
        row("processes-3", Load { processes: 3, ..Load::one(16) }, &[java(5.0)]),
        row("sentinel", Load { topology: Topology::Sentinel, ..hot }, &[java(10.0)]),
        row("cluster", Load { topology: Topology::Cluster, ..hot }, &[java(10.0)]),
        Row {
            plan: Plan::Versus(hot, vec![Side::Java, Side::Blocking]),
            ..row("blocking", hot, &[java(10.0)])
        },
        row("each-256", Load::each(256), &wide),
        row("each-1024", Load::each(1024), &wide),
        row("many-names", Load { names: 100_000, ..Load::one(256) }, &[java(10.0)]),
        row("sentinel-each-16", Load { topology: Topology::Sentinel, ..Load::each(16) }, &[]),
        row(
            "sentinel-each-256",
            Load { topology: Topology::Sentinel, ..Load::each(256) },
            &[java(10.0)],
        ),
        row("single", Load::each(1), &[RoundTrips(2.0)]),
        row("single-drop", Load { style: Style::Drop, ..Load::each(1) }, &[RoundTrips(1.0)]),
    ]
}

fn beside() -> impl Iterator<Item = Row> {
    [("lock", Topology::Single), ("slave", Topology::ClusterSlave)].into_iter().flat_map(
        |(stem, topology)| {
            [Style::Unlock, Style::TryFor, Style::Try]
                .map(|style| Row::beside("beside", stem, Load { topology, style, ..neighbours() }))
        },
    )
}

fn loopback() -> [Row; 4] {
    let direct = |load| Load { link_micros: 0, ..load };
    let row = |name, load, times| Row::versus("loopback", name, direct(load), &[java(times)]);
    let beside = Row::new("loopback", "loopback-beside", Plan::Beside(direct(neighbours())));
    [
        row("loopback-single", Load::each(1), 1.2),
        row("loopback-64", Load::each(64), 7.0),
        row("loopback-256", Load::each(256), 10.0),
        Row { targets: vec![JavaRate], ..beside },
    ]
}

fn kinds() -> impl Iterator<Item = Row> {
    Subject::all().flat_map(|kind| {
        [("each", Load::each(64)), ("one", Load::one(64))].map(|(names, load)| {
            let row = Row::both_apis("kinds", format!("{}-{names}", word(kind)), load.of(kind));
            let target = (kind == Subject::Held(Kind::Group)).then(|| java(2.0));
            Row { targets: Vec::from_iter(target), ..row }
        })
    })
}

/// The group `beside` for the other kinds.
fn beside_kinds() -> Vec<Row> {
    let mut rows = Vec::new();
    for (group, style) in [
        ("beside-kinds", Style::Unlock),
        ("beside-tries", Style::TryFor),
        ("beside-tries", Style::Try),
    ] {
        let has_call = |kind: &Subject| style == Style::Unlock || kind.has_unfair_try();
        for kind in Subject::all().filter(|kind| *kind != Subject::PLAIN).filter(has_call) {
            let row = Row::beside(group, &word(kind), Load { style, ..neighbours().of(kind) });
            rows.push(Row { timing: USUAL, ..row });
        }
    }
    rows
}

fn seeded(seed: u64) -> impl Iterator<Item = Row> {
    let mut rng = fastrand::Rng::with_seed(seed);
    (1..=ROWS_PER_SEED)
        .map(move |n| Row::both_apis("seeded", format!("seed-{seed}-{n}"), draw(&mut rng)))
}

/// The seed of a row's name, if it has one.
pub fn seed_of(name: &str) -> Option<u64> {
    name.strip_prefix("seed-")?.split('-').next()?.parse().ok()
}

fn draw(rng: &mut fastrand::Rng) -> Load {
    fn pick<T: Copy>(rng: &mut fastrand::Rng, from: &[T]) -> T {
        from[rng.usize(..from.len())]
    }
    let up_to = |rng: &mut fastrand::Rng, most: usize| (most as f64).powf(rng.f64()).round();

    let kind = if rng.bool() { Subject::PLAIN } else { pick(rng, &Vec::from_iter(Subject::all())) };
    let styles = [Style::Unlock, Style::Drop, Style::Run, Style::Reenter, Style::Busy];
    let style = pick(rng, &styles[..if kind.has_every_style() { styles.len() } else { 1 }]);
    let workers = up_to(rng, 1000) as usize;
    let names = if rng.u8(..3) == 0 { 0 } else { up_to(rng, workers) as usize };
    let holds = style != Style::Busy && rng.bool();
    let hold_micros = if holds { 20 * up_to(rng, 250) as u64 } else { 0 };
    let skew = f64::from(rng.u8(..=15)) / 10.0;
    let topology = match rng.u8(..6) {
        // Java's timestamp pattern is written for one server.
        0 if kind != Subject::Held(Kind::Timestamp) => Topology::Cluster,
        1 if kind != Subject::Held(Kind::Timestamp) => Topology::Sentinel,
        _ => Topology::Single,
    };
    let link_micros = pick(rng, &[200, LINK_MICROS, LINK_MICROS, 2000]);
    Load { kind, style, workers, processes: 1, names, skew, hold_micros, topology, link_micros }
        .of(kind)
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    #[test]
    fn a_filter_word_means_one_row_or_one_group() {
        let rows = all(&[1, 2]);
        let names: HashSet<_> = rows.iter().map(|row| row.name.as_str()).collect();
        assert_eq!(names.len(), rows.len());
        assert!(rows.iter().all(|row| !names.contains(row.group)));
    }

    #[test]
    fn a_seed_decides_its_loads() {
        let loads = |seed| seeded(seed).map(|row| row.description()).collect::<Vec<_>>();
        assert_eq!(loads(7), loads(7));
        assert_ne!(loads(7), loads(8));
        assert!(seeded(7).all(|row| seed_of(&row.name) == Some(7)));
    }
}
