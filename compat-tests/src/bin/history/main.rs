//! The history checker: Rust and Java processes contend under a seeded schedule of faults, and
//! what they held is then checked. `docs/safety.md` has the rules.

mod check;
mod contender;
mod faults;
mod record;
mod report;
mod run;
mod worker;

use std::{process::ExitCode, time::Instant};

use anyhow::Result;
use clap::{Parser, ValueEnum, builder::RangedU64ValueParser};

/// Checks that locks exclude each other under faults. Exits with 1 on a violation, and with 2 if
/// it could not run.
#[derive(Parser)]
#[command(args_override_self = true)]
struct Options {
    /// Picks the faults and the workers' choices; timing still varies.
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// The deployments to run on, one after another.
    #[arg(long, value_delimiter = ',', default_value = "single,sentinel,cluster")]
    on: Vec<Servers>,
    /// How long faults go on in a run. It lasts at least until the servers have had every kind.
    #[arg(long, default_value_t = 5)]
    seconds: u32,
    /// Adds runs until there have been this many grants.
    #[arg(long, default_value_t = 0)]
    grants: usize,
    /// Adds runs until there have been this many faults.
    #[arg(long, default_value_t = 0)]
    faults: usize,
    /// Lock names of each of the eight kinds.
    #[arg(long, default_value_t = 4, value_parser = up_to_a_thousand())]
    names: usize,
    /// Tasks in each of the three Rust processes.
    #[arg(long, default_value_t = 16, value_parser = up_to_a_thousand())]
    tasks: usize,
    /// Java processes.
    #[arg(long, default_value_t = 1)]
    jvms: u8,
    /// Seconds that the workers have, after the faults, to get every lock and leave nothing.
    #[arg(long, default_value_t = 60)]
    patience: u32,
    /// Breaks the lock on purpose, to show that the checker notices.
    #[arg(long)]
    sabotage: Option<Sabotage>,
    /// Runs as a worker against this URL.
    #[arg(long, hide = true)]
    worker: Option<String>,
}

fn up_to_a_thousand() -> RangedU64ValueParser<usize> {
    (1..=1000).into()
}

#[derive(Clone, Copy, Debug, ValueEnum)]
enum Servers {
    Single,
    Sentinel,
    Cluster,
}

/// Only `no-replica-ack` runs with faults; the others show without any.
#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Sabotage {
    /// Rust holders trust a hold after its lease.
    IgnoreLoss,
    /// Rust maps names to other keys than Java does.
    OtherKeys,
    /// Rust writers take the read lock.
    WritersShare,
    /// The token counters are deleted again and again.
    LowerCounters,
    /// Rust never releases its last holds.
    LeakGuard,
    /// Rust does not wait for replicas.
    NoReplicaAck,
}

fn main() -> ExitCode {
    let options = Options::parse();
    let outcome = match &options.worker {
        Some(url) => worker::run(url, &options).map(|()| true),
        None => check_runs(&options),
    };
    match outcome {
        Ok(kept) => ExitCode::from(u8::from(!kept)),
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::from(2)
        }
    }
}

/// Returns whether the promise was kept.
fn check_runs(options: &Options) -> Result<bool> {
    let (start, mut figures) = (Instant::now(), report::Figures::default());
    for (index, &servers) in options.on.iter().cycle().enumerate() {
        let enough = figures.grants >= options.grants && figures.faults >= options.faults;
        if figures.violations > 0 || index >= options.on.len() && enough {
            break;
        }
        let seed = options.seed.wrapping_add(index as u64);
        let mut history = run::run(servers, seed, options)?;
        check::tidy(&mut history.grants);
        let findings = check::check(&history.grants, &history.losses);
        figures.add(&format!("{servers:?}, seed {seed}"), &history, &findings);
    }
    figures.print();
    println!("Took {} s", start.elapsed().as_secs());
    Ok(figures.violations == 0)
}
