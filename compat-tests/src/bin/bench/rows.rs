//! Every row of the benchmark, with its targets.

use std::time::Duration;

use crate::{
    load::{Interface, Kind, Load, Style, Topology, word},
    target::Target::{self, *},
    wire::Side,
};

const ROWS_PER_SEED: usize = 8;

pub struct Row {
    pub group: &'static str,
    pub name: String,
    pub plan: Plan,
    pub targets: Vec<Target>,
}

pub enum Plan {
    /// Each of these sides runs the load in turn.
    Versus(Load, Vec<Side>),
    /// A JVM runs the load beside as many JVMs as it has processes, then beside Rust processes.
    Beside(Load),
    /// That many locks are held for three leases.
    Held { locks: usize, lease: Duration },
    /// Waiters queue behind another process's holds.
    Waiters { waiters: usize, names: usize },
    /// The time that `redisson-lock run` adds to a command.
    Command,
}

impl Row {
    fn new(group: &'static str, name: impl Into<String>, plan: Plan, targets: &[Target]) -> Self {
        Self { group, name: name.into(), plan, targets: targets.to_vec() }
    }

    fn versus(group: &'static str, name: impl Into<String>, load: Load, own: &[Target]) -> Self {
        let plan = Plan::Versus(load, vec![Side::Java, Side::Rust]);
        let has_rate = own.iter().any(|target| matches!(target, Rate(Side::Java, x) if *x >= 2.0));
        let general = if has_rate { &[][..] } else { &[TwiceOrLimit] };
        Self::new(group, name, plan, &[own, general].concat())
    }

    fn with_references(mut self) -> Self {
        if let Plan::Versus(_, sides) = &mut self.plan {
            sides.extend([Side::Rslock, Side::Socket]);
        }
        self
    }

    pub fn description(&self) -> String {
        match &self.plan {
            Plan::Versus(load, _) | Plan::Beside(load) => load.to_string(),
            Plan::Held { locks, lease } => format!("{locks} locks, three leases of {lease:?}"),
            Plan::Waiters { waiters, names: 1 } => format!("{waiters} waiters, one name"),
            Plan::Waiters { waiters, names } => format!("{waiters} waiters, {names} names"),
            Plan::Command => "`redisson-lock run NAME -- true`".into(),
        }
    }
}

pub fn all(seeds: &[u64]) -> Vec<Row> {
    let mut rows = Vec::new();
    rows.extend(core());
    rows.extend(wide());
    rows.extend(topologies());
    rows.extend(kinds());
    rows.extend(blocking());
    rows.extend(seeds.iter().flat_map(|seed| seeded(*seed)));
    rows.extend(beside());
    rows.push(Row::new("cli", "cli-run", Plan::Command, &[AddsUnder(Duration::from_millis(20))]));
    rows.extend(scale());
    rows
}

fn java(times: f64) -> Target {
    Rate(Side::Java, times)
}

fn neighbours() -> Load {
    Load { hold_micros: 200, ..Load::one(8) }
}

fn core() -> Vec<Row> {
    let row = |name, load, targets: &[Target]| Row::versus("core", name, load, targets);
    let each_64 = [java(10.0), ClientCpu(0.1), RedisCpu(1.0 / 3.0), Rate(Side::Rslock, 1.0)];
    vec![
        row("single", Load::each(1), &[java(1.5)]).with_references(),
        row("each-64", Load::each(64), &each_64).with_references(),
        row("each-256", Load::each(256), &[java(15.0), Rate(Side::Rslock, 2.0)]).with_references(),
        row("one-64", Load::one(64), &[java(2.5), P99(0.1)]),
        row("processes-4", Load { processes: 4, ..Load::one(16) }, &[java(2.5)]),
        Row::new("core", "beside-lock", Plan::Beside(neighbours()), &[JavaKeeps(0.9), P99(1.0)]),
    ]
}

fn wide() -> Vec<Row> {
    let row = |name: &str, load, targets: &[Target]| Row::versus("wide", name, load, targets);
    let delayed = |load| Load { delayed: true, ..load };
    let mut rows = vec![
        row("each-1024", Load::each(1024), &[Rate(Side::Rslock, 2.0)]).with_references(),
        row("each-10000", Load::each(10_000), &[Rate(Side::Rslock, 2.0)]).with_references(),
        row("names-20", Load { names: 20, ..Load::each(200) }, &[java(5.0)]),
        row("drop-single", Load { style: Style::Drop, ..Load::each(1) }, &[java(2.5)]),
        row("drop-one", Load { style: Style::Drop, ..Load::one(64) }, &[]),
        row("delay-single", delayed(Load::each(1)), &[]),
        row("delay-each", delayed(Load::each(64)), &[]),
        row("delay-one", delayed(Load::one(64)), &[]),
    ];
    rows.extend(
        [Style::Run, Style::Reenter, Style::Busy].map(|style| {
            row(&format!("{}-each", word(style)), Load { style, ..Load::each(64) }, &[])
        }),
    );
    rows
}

/// 64 workers with a name each, and 64 on one name.
fn pair(group: &'static str, stem: &str, load: Load, [each, one]: [f64; 2]) -> [Row; 2] {
    [
        Row::versus(group, format!("{stem}-each"), load, &[java(each)]),
        Row::versus(group, format!("{stem}-one"), Load { names: 1, ..load }, &[java(one)]),
    ]
}

fn topologies() -> impl Iterator<Item = Row> {
    [Topology::Cluster, Topology::Sentinel].into_iter().flat_map(|topology| {
        pair("topologies", &word(topology), Load { topology, ..Load::each(64) }, [4.0, 2.0])
    })
}

fn other_kinds() -> impl Iterator<Item = Kind> {
    Kind::ALL.into_iter().filter(|kind| *kind != Kind::Lock)
}

fn kinds() -> impl Iterator<Item = Row> {
    other_kinds().flat_map(|kind| pair("kinds", &word(kind), Load::each(64).of(kind), [2.0, 2.0]))
}

fn blocking() -> Vec<Row> {
    let row = |name: &str, load, targets: &[Target]| {
        let load = Load { interface: Interface::Blocking, ..load };
        Row::versus("blocking", format!("blocking-{name}"), load, targets)
    };
    let mut rows = vec![
        row("single", Load::each(1), &[java(1.0)]),
        row("each", Load::each(64), &[java(3.0)]),
        row("one", Load::one(64), &[]),
    ];
    rows.extend(other_kinds().map(|kind| row(&word(kind), Load::each(64).of(kind), &[])));
    rows
}

fn beside() -> impl Iterator<Item = Row> {
    let kinds = other_kinds().map(|kind| (word(kind), neighbours().of(kind)));
    let topologies = [Topology::Cluster, Topology::ClassicCluster, Topology::Sentinel]
        .map(|topology| (word(topology), Load { topology, ..neighbours() }));
    let crowds = [Topology::Single, Topology::Cluster].map(|topology| {
        (format!("three-{}", word(topology)), Load { topology, processes: 3, ..neighbours() })
    });
    let brief = ("no-hold".to_owned(), Load::one(8));
    // Long enough for the next waiter to ask while its own client has the permit.
    let long = Load { hold_micros: 2000, ..neighbours().of(Kind::Semaphore) };
    kinds.chain(topologies).chain(crowds).chain([brief, ("long-permit".to_owned(), long)]).map(
        |(name, load)| {
            Row::new("beside", format!("beside-{name}"), Plan::Beside(load), &[JavaKeeps(0.5)])
        },
    )
}

fn scale() -> [Row; 6] {
    let held = |locks, lease| Plan::Held { locks, lease: Duration::from_secs(lease) };
    let waiters = |waiters, names| Plan::Waiters { waiters, names };
    [
        Row::new("scale", "held", held(100_000, 10), &[Kept]),
        Row::new("scale", "waiters-one", waiters(10_000, 1), &[Served, Idle]),
        Row::new("scale", "waiters-each", waiters(10_000, 10_000), &[Served, Idle]),
        Row::new("tenfold", "held-x10", held(1_000_000, 30), &[Kept, Flat("held")]),
        Row::new("tenfold", "waiters-one-x10", waiters(100_000, 1), &[Served, Flat("waiters-one")]),
        Row::new(
            "tenfold",
            "waiters-each-x10",
            waiters(100_000, 100_000),
            &[Served, Flat("waiters-each")],
        ),
    ]
}

fn seeded(seed: u64) -> impl Iterator<Item = Row> {
    let mut rng = fastrand::Rng::with_seed(seed);
    (1..=ROWS_PER_SEED)
        .map(move |n| Row::versus("seeded", format!("seed-{seed}-{n}"), draw(&mut rng), &[]))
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

    let kind = if rng.bool() { Kind::Lock } else { pick(rng, &Kind::ALL) };
    let interface = pick(rng, &[Interface::Async, Interface::Async, Interface::Blocking]);
    let styles = [Style::Unlock, Style::Drop, Style::Run, Style::Reenter, Style::Busy];
    let style = pick(rng, &styles[..if kind.is_reentrant() { styles.len() } else { 1 }]);
    // Every grant of Redisson's fair lock rewrites the whole queue, so a longer one does not drain.
    let most = if matches!(kind, Kind::Fair | Kind::NonReentrantFair) { 1000 } else { 10_000 };
    let workers = up_to(rng, most) as usize;
    let names = if rng.u8(..3) == 0 { 0 } else { up_to(rng, workers) as usize };
    let holds = style != Style::Busy && rng.bool();
    let hold_micros = if holds { 20 * up_to(rng, 250) as u64 } else { 0 };
    let skew = f64::from(rng.u8(..=15)) / 10.0;
    let (topology, delayed) = match rng.u8(..6) {
        0 => (Topology::Cluster, false),
        1 => (Topology::Sentinel, false),
        n => (Topology::Single, n == 2 && kind != Kind::Red),
    };
    let processes = 1;
    Load { kind, interface, style, workers, processes, names, skew, hold_micros, topology, delayed }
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
