//! The flash sale behind `scripts/demo`: a JVM and Rust sell one stock under one lock.

mod shop;

use std::{
    io::{self, BufRead, BufReader, IsTerminal, Write},
    process::{ExitCode, Stdio},
    sync::mpsc::{self, Sender},
    thread,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, bail, ensure};
use clap::Parser;
use compat_tests::Redisson;
use testkit::{Process, Server};
use tokio::runtime::Runtime;

use crate::shop::Shop;

const TICKETS: u32 = 4000;
const BUYERS_EACH: u32 = 500;
const REQUESTS_PER_BUYER: u32 = 10;
const REQUESTS: u32 = 2 * BUYERS_EACH * REQUESTS_PER_BUYER;
/// The longest that the sale may stand still.
const PATIENCE: Duration = Duration::from_secs(90);

/// A flash sale whose buyers are split between a JVM on stock Redisson and Rust.
/// Exits with 1 unless every ticket is sold exactly once.
#[derive(Parser)]
#[command(bin_name = "scripts/demo")]
struct Args {
    /// Sells without the lock, to show the overselling
    #[arg(long)]
    no_lock: bool,
}

/// The outcome of one request.
enum Answer {
    JavaSold,
    RustSold,
    Refused,
}

fn main() -> Result<ExitCode> {
    let locked = !Args::parse().no_lock;
    let (server, runtime) = (Server::start(), Runtime::new()?);
    let shop = runtime.block_on(Shop::open(&server.url()))?;
    runtime.block_on(shop.set_stock(TICKETS))?;
    println!(
        "{} buyers make {REQUESTS} requests for {TICKETS} tickets, {}.\n\
         Half are Java threads on Redisson {}, and half are Rust tasks on redisson-lock.\n",
        2 * BUYERS_EACH,
        if locked { "under one lock" } else { "with no lock" },
        Redisson::NEWEST,
    );

    let (answers, answered) = mpsc::channel();
    let _jvm = start_java_buyers(&server.url(), locked, answers.clone())?;
    let began = Instant::now();
    for _ in 0..BUYERS_EACH {
        runtime.spawn(rust_buyer(shop.clone(), locked, answers.clone()));
    }
    drop(answers);

    let (mut java, mut rust) = (0, 0);
    for requests in 1..=REQUESTS {
        match answered.recv_timeout(PATIENCE).context("buyers stopped before the end")?? {
            Answer::JavaSold => java += 1,
            Answer::RustSold => rust += 1,
            Answer::Refused => {}
        }
        show_progress(requests, java, rust)?;
    }

    let (sold, left) = (java + rust, runtime.block_on(shop.stock())?);
    println!("\nJava sold {java} and Rust sold {rust}, in {:.1?}.", began.elapsed());
    println!("Sold {sold} of {TICKETS} tickets; the stock in Redis says that {left} are left.");
    if sold + left > TICKETS {
        println!("OVERSOLD: {} sales were of a ticket already sold.", sold + left - TICKETS);
        return Ok(ExitCode::FAILURE);
    }
    ensure!(sold == TICKETS, "buyers were refused although tickets were unsold");
    println!("None was oversold.");
    Ok(ExitCode::SUCCESS)
}

async fn rust_buyer(shop: Shop, locked: bool, answers: Sender<Result<Answer>>) {
    for _ in 0..REQUESTS_PER_BUYER {
        let sold = if locked { shop.buy().await } else { shop.take_ticket().await };
        let _ =
            answers.send(sold.map(|sold| if sold { Answer::RustSold } else { Answer::Refused }));
    }
}

/// Returns after Java's first sale. Rust could otherwise sell out while the JVM is starting its threads.
fn start_java_buyers(url: &str, locked: bool, answers: Sender<Result<Answer>>) -> Result<Process> {
    let mut java = Redisson::NEWEST.quick_java("compat.FlashSale")?;
    java.args([
        url,
        &BUYERS_EACH.to_string(),
        &REQUESTS_PER_BUYER.to_string(),
        &locked.to_string(),
    ]);
    let mut jvm = Process::spawn(java.stdin(Stdio::piped()).stdout(Stdio::piped()))?;
    let mut lines = BufReader::new(jvm.child().stdout.take().context("no pipe")?).lines();
    ensure!(lines.next().transpose()?.as_deref() == Some("ready"), "the JVM did not start");
    writeln!(jvm.child().stdin.as_mut().context("no pipe")?, "go")?;

    let answer = |line: io::Result<String>| match line?.as_str() {
        "sold" => Ok(Answer::JavaSold),
        "refused" => Ok(Answer::Refused),
        other => bail!("the JVM said {other:?}"),
    };
    answers.send(answer(lines.next().context("the JVM ended")?))?;
    thread::spawn(move || lines.map(answer).try_for_each(|answer| answers.send(answer)));
    Ok(jvm)
}

/// One line that moves on a terminal, and ten lines elsewhere.
fn show_progress(requests: u32, java: u32, rust: u32) -> io::Result<()> {
    let mut out = io::stdout();
    let (step, end) =
        if out.is_terminal() { (REQUESTS / 200, '\r') } else { (REQUESTS / 10, '\n') };
    if requests.is_multiple_of(step) {
        let bar = "#".repeat((30 * requests / REQUESTS) as usize);
        let end = if requests == REQUESTS { '\n' } else { end };
        write!(
            out,
            "[{bar:30}] {requests:5} requests; sold by Java {java:4}, by Rust {rust:4}{end}"
        )?;
        out.flush()?;
    }
    Ok(())
}
