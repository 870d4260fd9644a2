//! A second process, which stops the command if this one is killed or frozen.
//!
//! It reads lines of three numbers: the command's process group, the time on the system's monotonic
//! clock until which the hold is valid, and the grace after SIGTERM, both in ms. The end of its
//! input means that this process has died.

use std::{
    env,
    io::{Write, stdin},
    os::unix::process::CommandExt,
    process::{Child, Command, Stdio},
    sync::mpsc::{self, RecvTimeoutError},
    thread,
    time::Duration,
};

use nix::{
    sys::signal::SigSet,
    time::{ClockId, clock_gettime},
    unistd::Pid,
};

use super::family::Family;
use crate::failure::{Failure, note};

pub const SUBCOMMAND: &str = "__warden";

pub struct Warden {
    process: Child,
    deadline: Duration,
}

fn now() -> Duration {
    clock_gettime(ClockId::CLOCK_MONOTONIC).map_or(Duration::ZERO, Duration::from)
}

impl Warden {
    /// In a group of its own, it outlives a kill of this one's group.
    pub fn start() -> Result<Self, Failure> {
        let process = env::current_exe().and_then(|program| {
            let mut command = Command::new(program);
            command.arg(SUBCOMMAND).process_group(0);
            command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn()
        });
        let process =
            process.map_err(|error| Failure::system("start its second process", error))?;
        Ok(Self { process, deadline: Duration::ZERO })
    }

    /// Has `group` killed unless this is called again within `valid_for`.
    pub fn guard(&mut self, group: Pid, valid_for: Duration, grace: Duration) {
        self.deadline = now() + valid_for;
        let (deadline, grace) = (self.deadline.as_millis(), grace.min(valid_for).as_millis());
        let line = format!("{group} {deadline} {grace}\n");
        if self.process.stdin.take_if(|input| input.write_all(line.as_bytes()).is_err()).is_some() {
            note("its second process has gone; if this one is killed, the command will go on");
        }
    }

    /// The time until the hold was last known to be valid.
    pub fn time_left(&self) -> Duration {
        self.deadline.saturating_sub(now())
    }

    pub fn dismiss(mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

struct Order {
    group: Pid,
    deadline: Duration,
    grace: Duration,
}

impl Order {
    fn parse(line: &str) -> Option<Self> {
        let [group, deadline, grace] = line.split(' ').collect::<Vec<_>>()[..] else { return None };
        let time = |ms: &str| ms.parse().ok().map(Duration::from_millis);
        // Signals to the groups 0 and 1 mean this group, and every process.
        let group = Pid::from_raw(group.parse().ok().filter(|&group| group > 1)?);
        Some(Self { group, deadline: time(deadline)?, grace: time(grace)? })
    }
}

/// The second process's whole life.
pub fn serve() {
    // A signal that is sent to both processes, by name, is meant for the command.
    let _ = SigSet::all().thread_block();
    let (sender, orders) = mpsc::channel();
    thread::spawn(move || {
        let mut orders = stdin().lines().map_while(|line| Order::parse(&line.ok()?));
        orders.try_for_each(|order| sender.send(order))
    });
    let Ok(mut order) = orders.recv() else { return };
    let grace = loop {
        match orders.recv_timeout(order.deadline.saturating_sub(now())) {
            Ok(next) => order = next,
            Err(RecvTimeoutError::Timeout) => break Duration::ZERO,
            Err(RecvTimeoutError::Disconnected) => {
                break order.grace.min(order.deadline.saturating_sub(now()));
            }
        }
    };
    Family::of(order.group, None).stop(grace);
}
