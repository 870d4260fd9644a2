//! The two references, on loads in which each worker has its own name.

use std::{
    io::{BufRead, BufReader, Write},
    net::TcpStream,
    thread,
};

use anyhow::{Context, Result, ensure};
use testkit::Raw;

use super::{Joiner, join_thread, meter::Probe};
use crate::{load::Topology, wire::Job};

/// One `LockManager`, whose connection is multiplexed, shared by all the tasks.
#[cfg(feature = "rslock")]
pub async fn rslock(job: &Job, probes: Vec<Probe>) -> Result<Joiner> {
    let manager = rslock::LockManager::new(job.urls.clone());
    Ok(super::spawn_tasks(probes, |mut probe| {
        let (manager, prefix) = (manager.clone(), job.prefix.clone());
        async move {
            let mut own = None;
            while let Some(number) = probe.begin() {
                let name = own.get_or_insert_with(|| format!("{prefix}{number}"));
                let lock = manager.lock(name.as_str(), std::time::Duration::from_secs(30)).await?;
                probe.hold().await?;
                manager.unlock(&lock).await;
                probe.end();
            }
            Ok(probe)
        }
    }))
}

#[cfg(not(feature = "rslock"))]
pub async fn rslock(_: &Job, _: Vec<Probe>) -> Result<Joiner> {
    anyhow::bail!("this build lacks the feature `rslock`: use scripts/bench")
}

/// The floor: one thread pipelines every worker's `SET NX PX`, then every worker's `DEL`.
pub fn socket(job: &Job, mut probes: Vec<Probe>) -> Result<Joiner> {
    let address = job.urls[0].strip_prefix("redis://").context("the socket needs one server")?;
    let stream = TcpStream::connect(address)?;
    stream.set_nodelay(true)?;
    let mut stream = BufReader::new(stream);

    let commands = |command: fn(String) -> Vec<u8>| -> Vec<Vec<u8>> {
        (0..probes.len()).map(|number| command(format!("{}{number}", job.prefix))).collect()
    };
    let mut acquire = commands(|name| Raw::encode(&["SET", &name, "owner", "NX", "PX", "30000"]));
    if job.load.topology != Topology::Single {
        acquire.push(Raw::encode(&["WAIT", "1", "1000"]));
    }
    let release = commands(|name| Raw::encode(&["DEL", &name]));
    let [acquire, release] = [acquire, release].map(|all| (all.concat(), all.len()));

    let thread = thread::spawn(move || {
        while probes.iter_mut().all(|probe| probe.begin().is_some()) {
            exchange(&mut stream, &acquire)?;
            probes.iter_mut().for_each(Probe::answered);
            exchange(&mut stream, &release)?;
            probes.iter_mut().for_each(Probe::end);
        }
        Ok(probes)
    });
    Ok(Box::new(|_| join_thread(thread)))
}

fn exchange(stream: &mut BufReader<TcpStream>, (commands, count): &(Vec<u8>, usize)) -> Result<()> {
    stream.get_mut().write_all(commands)?;
    let mut reply = String::new();
    for _ in 0..*count {
        reply.clear();
        stream.read_line(&mut reply)?;
        ensure!(matches!(reply.trim_end(), "+OK" | ":1"), "Redis answered {reply:?}");
    }
    Ok(())
}
