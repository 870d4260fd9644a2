//! The rows with very many locks or waiters. Each has a fresh server and a fresh process.

use std::{
    thread,
    time::{Duration, Instant},
};

use anyhow::{Context, Result};
use redisson_lock::Client;
use tokio::runtime::Runtime;

use crate::{
    load::Topology,
    outcome::{Held, Outcome, Waiters},
    process::Worker,
    site::{Site, take_all, unlock_all},
    wire::Request,
};

/// For waiters to subscribe and make their first tries, and then to be watched at rest.
const SETTLING: Duration = Duration::from_secs(2);
const RESTING: Duration = Duration::from_secs(4);

pub fn held(locks: usize, lease: Duration) -> Result<Outcome> {
    let site = Site::start(Topology::Single, false);
    site.server().cmd(&["CONFIG", "SET", "slowlog-log-slower-than", "200"]);
    site.server().cmd(&["CONFIG", "SET", "slowlog-max-len", "100000"]);
    let (mut worker, empty) = connected(&site, lease)?;
    let bytes = |worker: &Worker| grown(worker, empty).map(|bytes| bytes / locks as f64);

    let began = Instant::now();
    worker.ask(&Request::Hold { prefix: "held:".into(), locks })?;
    let acquire_micros = began.elapsed().as_secs_f64() * 1e6 / locks as f64;
    let (client_cpu, redis_cpu) = cpu_during(3 * lease, &worker, &site)?;
    let bytes_held = bytes(&worker)?;
    let mut lapsed = locks - worker.ask(&Request::Finish)?;
    let bytes_released = bytes(&worker)?;
    worker.ask(&Request::Hold { prefix: "again:".into(), locks })?;
    let bytes_refilled = bytes(&worker)?;
    lapsed += locks - worker.ask(&Request::Finish)?;

    let log = site.server().cmd(&["SLOWLOG", "GET", "100000"]);
    let longest = log.items().iter().map(|entry| entry.items()[2].int()).max();
    Ok(Outcome::Held(Held {
        lapsed,
        acquire_micros,
        bytes: bytes_held,
        bytes_released,
        bytes_refilled,
        client_cpu,
        redis_cpu,
        longest_call_micros: longest.unwrap_or(200) as f64,
    }))
}

pub fn waiters(runtime: &Runtime, waiters: usize, names: usize) -> Result<Outcome> {
    let site = Site::start(Topology::Single, false);
    let info = |field| -> Result<usize> { Ok(site.server().info(field).context(field)?.parse()?) };
    let holder = runtime.block_on(Client::connect(&site.urls[0]))?;
    // A fixed lease, so that Redis's CPU is all the waiters'.
    let lock = |n| holder.get_lock(format!("queue:{n}")).with_lease(Duration::from_secs(3600));
    let guards = runtime.block_on(take_all((0..names).map(lock)))?;
    let connections_before = info("connected_clients")?;

    let (mut worker, empty) = connected(&site, Duration::from_secs(30))?;
    worker.ask(&Request::Queue { prefix: "queue:".into(), waiters, names })?;
    let deadline = Instant::now() + testkit::PATIENCE;
    while info("pubsub_channels")? < names && Instant::now() < deadline {
        thread::sleep(Duration::from_millis(100));
    }
    thread::sleep(SETTLING);
    let (client_cpu, redis_cpu) = cpu_during(RESTING, &worker, &site)?;
    let connections = info("connected_clients")?.saturating_sub(connections_before) as f64;
    let bytes = grown(&worker, empty)? / waiters as f64;

    let began = Instant::now();
    runtime.block_on(unlock_all(guards));
    let unserved = waiters - worker.ask(&Request::Finish)?;
    let serve_micros = began.elapsed().as_secs_f64() * 1e6 / waiters as f64;
    Ok(Outcome::Waiters(Waiters {
        unserved,
        connections,
        serve_micros,
        bytes,
        client_cpu,
        redis_cpu,
    }))
}

/// A worker with a client, and its size.
fn connected(site: &Site, lease: Duration) -> Result<(Worker, f64)> {
    let mut worker = Worker::rust()?;
    worker.ask(&Request::Connect { url: site.urls[0].clone(), lease })?;
    let empty = worker.usage()?.resident_bytes;
    Ok((worker, empty))
}

fn grown(worker: &Worker, empty: f64) -> Result<f64> {
    Ok(worker.usage()?.resident_bytes - empty)
}

/// The fractions of a core that the worker and Redis use.
fn cpu_during(period: Duration, worker: &Worker, site: &Site) -> Result<(f64, f64)> {
    let (client, redis) = (worker.usage()?.cpu_seconds, site.cpu_seconds());
    thread::sleep(period);
    let seconds = period.as_secs_f64();
    Ok(((worker.usage()?.cpu_seconds - client) / seconds, (site.cpu_seconds() - redis) / seconds))
}
