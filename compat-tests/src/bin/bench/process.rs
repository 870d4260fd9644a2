//! The driver's handle on a worker process, Java or Rust. Both are measured from outside.

use std::{
    env,
    io::{BufRead, BufReader, Write},
    process::{Command, Stdio},
    sync::mpsc,
    thread,
    time::Duration,
};

use anyhow::{Context, Result};
use compat_tests::Redisson;
use serde::de::DeserializeOwned;
use sysinfo::{Pid, ProcessRefreshKind, ProcessesToUpdate, System};

use crate::wire::Request;

const PATIENCE: Duration = Duration::from_secs(180);

pub struct Worker {
    process: testkit::Process,
    replies: mpsc::Receiver<String>,
}

pub struct Usage {
    pub cpu_seconds: f64,
    pub resident_bytes: f64,
}

impl Worker {
    pub fn java() -> Result<Self> {
        Self::spawn(&mut Redisson::NEWEST.java("compat.bench.Bench")?)
    }

    pub fn rust() -> Result<Self> {
        Self::spawn(Command::new(env::current_exe()?).arg("--worker"))
    }

    fn spawn(command: &mut Command) -> Result<Self> {
        let command = command.stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut process = testkit::Process::spawn(command)?;
        let output = BufReader::new(process.child().stdout.take().context("no pipe")?);
        let (lines, replies) = mpsc::channel();
        thread::spawn(move || {
            output.lines().map_while(Result::ok).try_for_each(|it| lines.send(it))
        });
        Ok(Self { process, replies })
    }

    pub fn send(&mut self, request: &Request) -> Result<()> {
        let input = self.process.child().stdin.as_mut().context("no pipe")?;
        let line = serde_json::to_string(request)? + "\n";
        input.write_all(line.as_bytes()).context("a worker has ended")
    }

    pub fn reply<T: DeserializeOwned>(&mut self) -> Result<T> {
        let line = self.replies.recv_timeout(PATIENCE).context("a worker has ended or hangs")?;
        serde_json::from_str(&line).with_context(|| format!("a worker said {line:?}"))
    }

    pub fn ask(&mut self, request: &Request) -> Result<usize> {
        self.send(request)?;
        self.reply()
    }

    pub fn usage(&self) -> Result<Usage> {
        let (pid, mut system) = (Pid::from_u32(self.process.pid()), System::new()?);
        let what = ProcessRefreshKind::nothing().without_tasks().with_cpu().with_memory();
        system.refresh_processes_specifics(ProcessesToUpdate::Some(&[pid]), false, what);
        let process = system.process(pid).context("a worker has ended")?;
        Ok(Usage {
            cpu_seconds: process.accumulated_cpu_time() as f64 / 1000.0,
            resident_bytes: process.memory() as f64,
        })
    }
}
