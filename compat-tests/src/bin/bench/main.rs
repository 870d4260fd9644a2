//! The benchmark behind `scripts/bench`. `docs/performance.md` describes its method.

mod chart;
mod command;
mod load;
mod outcome;
mod process;
mod rig;
mod rows;
mod scale;
mod site;
mod table;
mod target;
mod wire;
mod worker;

use std::{collections::BTreeSet, env, fs, time::Duration};

use anyhow::{Result, ensure};
use clap::{Parser, ValueEnum};

use crate::{
    outcome::{Outcome, Store},
    rig::Rig,
    rows::{Plan, Row},
    table::Tables,
    wire::Side,
};

/// Measures redisson-lock beside Redisson, and prints Markdown tables.
#[derive(Parser)]
#[command(bin_name = "scripts/bench")]
struct Args {
    /// Rows or groups to run [default: all]
    filters: Vec<String>,
    /// Rounds of each side, of which the median counts
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u32).range(1..))]
    rounds: u32,
    /// The length of a round [default: 1 in the group `core`, 0.5 elsewhere]
    #[arg(long, value_parser = seconds)]
    seconds: Option<Duration>,
    /// Draws the loads of the group `seeded` [default: a random one]
    #[arg(long)]
    seed: Vec<u64>,
    /// Runs only these sides, shows the others' last saved figures, and saves nothing
    #[arg(long, value_delimiter = ',')]
    sides: Vec<Side>,
    /// Seconds after which a JVM's warm-up on a load ends, even if it still compiles
    #[arg(long, default_value = "20", value_parser = seconds)]
    longest_warm_up: Duration,
    /// Lists the rows and runs nothing
    #[arg(long)]
    list: bool,
    /// Writes the tables and the chart from each row's last saved figures, and runs nothing
    #[arg(long, conflicts_with = "list")]
    report: bool,
    #[arg(long, hide = true)]
    worker: bool,
}

fn seconds(text: &str) -> Result<Duration> {
    let seconds = text.parse()?;
    ensure!((0.01..=3600.0).contains(&seconds), "it must be between 0.01 and 3600");
    Ok(Duration::from_secs_f64(seconds))
}

fn main() -> Result<()> {
    let args = Args::parse();
    if args.worker {
        return worker::serve();
    }
    let mut store = Store::open(env::current_exe()?.with_file_name("bench-results"))?;
    let rows = select(&args, &store)?;
    if args.list {
        for row in &rows {
            println!("{:11}{:29}{}", row.group, row.name, row.description());
        }
        return Ok(());
    }
    if args.report {
        ensure!(!store.outcomes.is_empty(), "no figures are saved yet: run some rows first");
        println!("{}", report(&rows, &store)?);
        return Ok(());
    }

    println!("{}", machine()?);
    let mut rig = Rig::new(args.rounds, args.longest_warm_up)?;
    let (mut tables, mut failed) = (Tables::default(), Vec::new());
    for row in &rows {
        match measure(row, &args, &mut rig) {
            Ok(mut outcome) => {
                if args.sides.is_empty() {
                    store.save(&row.name, &outcome)?;
                }
                store.complete(&row.name, &mut outcome);
                print!("{}", tables.add(row, &outcome, &store));
            }
            Err(error) => {
                eprintln!("{} ({}) failed: {error:#}", row.name, row.description());
                failed.push(row.name.as_str());
                rig.reset();
            }
        }
    }
    println!("{}", tables.summary());
    if args.sides.is_empty() {
        report(&rows, &store)?;
    }
    ensure!(failed.is_empty(), "these rows failed: {}", failed.join(", "));
    Ok(())
}

fn select(args: &Args, store: &Store) -> Result<Vec<Row>> {
    let mut seeds: BTreeSet<_> = args.seed.iter().copied().collect();
    seeds.extend(args.filters.iter().filter_map(|name| rows::seed_of(name)));
    if seeds.is_empty() && args.report {
        seeds.extend(store.outcomes.keys().filter_map(|name| rows::seed_of(name)));
    }
    if seeds.is_empty() {
        seeds.insert(fastrand::u64(..100_000));
    }
    let mut rows = rows::all(&Vec::from_iter(seeds));
    let matches = |row: &Row, filter: &String| row.name == *filter || row.group == filter;
    for filter in &args.filters {
        let known = rows.iter().any(|row| matches(row, filter));
        ensure!(known, "no row or group is called {filter:?}: see --list");
    }
    rows.retain(|row| args.filters.is_empty() || args.filters.iter().any(|it| matches(row, it)));
    Ok(rows)
}

fn measure(row: &Row, args: &Args, rig: &mut Rig) -> Result<Outcome> {
    let usual = Duration::from_millis(if row.group == "core" { 1000 } else { 500 });
    rig.window = args.seconds.unwrap_or(usual);
    let wanted = if args.sides.is_empty() { Side::value_variants() } else { &args.sides };
    let among = |all: &[Side]| Vec::from_iter(all.iter().copied().filter(|it| wanted.contains(it)));
    match row.plan {
        Plan::Versus(load, ref sides) => rig.versus(load, &among(sides)),
        Plan::Beside(load) => rig.beside(load, &among(&[Side::Java, Side::Rust])),
        Plan::Held { locks, lease } => scale::held(locks, lease),
        Plan::Waiters { waiters, names } => scale::waiters(&rig.runtime, waiters, names),
        Plan::Command => command::overhead(),
    }
}

/// Writes the tables and the chart of those `rows` that have saved figures, and returns the tables.
fn report(rows: &[Row], store: &Store) -> Result<String> {
    let (mut tables, mut text, mut bars) = (Tables::default(), machine()? + "\n", Vec::new());
    for row in rows {
        let Some(outcome) = store.outcomes.get(&row.name) else { continue };
        text += &tables.add(row, outcome, store);
        if let (Plan::Versus(..), Some(ratio)) =
            (&row.plan, target::ratio(outcome, Side::Java, |figures| figures.rate))
        {
            bars.push((row.name.as_str(), ratio, !tables.missed.contains(&row.name)));
        }
    }
    text += &tables.summary();
    fs::write(store.directory.join("tables.md"), format!("{text}\n"))?;
    fs::write(store.directory.join("chart.svg"), chart::draw(&bars))?;
    eprintln!("Wrote tables.md and chart.svg in {}", store.directory.display());
    Ok(text)
}

fn machine() -> Result<String> {
    let mut system = sysinfo::System::new()?;
    system.refresh_cpu_list(sysinfo::CpuRefreshKind::nothing());
    Ok(format!(
        "{} cores of {}, {}. Redisson {}. A {} build. CPU times are per cycle.",
        std::thread::available_parallelism().map_or(1, usize::from),
        system.cpus().first().map_or("an unknown processor", |cpu| cpu.brand()),
        sysinfo::System::long_os_version().unwrap_or_default(),
        compat_tests::Redisson::NEWEST,
        if cfg!(debug_assertions) { "debug" } else { "release" },
    ))
}
