//! Stops the command with its children.
//!
//! They are its process group and, where `/proc` shows them, the descendants that have left the
//! group, as those under `timeout` or `setsid` do.

use std::{
    collections::HashSet,
    fs, thread,
    time::{Duration, Instant},
};

use nix::{
    errno::Errno,
    sys::signal::{Signal, kill, killpg},
    unistd::Pid,
};

/// How long a killed process may take to go.
const DYING: Duration = Duration::from_secs(5);
const POLL: Duration = Duration::from_millis(5);

pub struct Family {
    group: Pid,
    /// Remembered from one look to the next, since a process loses its ancestry with its parent.
    members: Vec<Process>,
}

#[derive(Clone, Copy)]
struct Process {
    id: i32,
    parent: i32,
    group: i32,
    /// Tells it from a later process with the same id.
    started: u64,
}

impl Family {
    pub fn of(group: Pid) -> Self {
        Self { group, members: Vec::new() }
    }

    /// Sends SIGTERM, and after `grace` SIGKILL. Returns whether they have all gone.
    pub fn stop(mut self, grace: Duration) -> bool {
        let started = Instant::now();
        if !self.is_alive() {
            return true;
        }
        if !grace.is_zero() {
            self.signal(Signal::SIGTERM);
            self.signal(Signal::SIGCONT);
        }
        loop {
            match started.elapsed().checked_sub(grace) {
                Some(overtime) if overtime > DYING => return false,
                Some(_) => self.signal(Signal::SIGKILL),
                None => {}
            }
            thread::sleep(POLL);
            if !self.is_alive() {
                return true;
            }
        }
    }

    fn signal(&self, signal: Signal) {
        // What these fail to reach shows in the next look.
        let _ = killpg(self.group, signal);
        for stray in self.members.iter().filter(|member| member.group != self.group.as_raw()) {
            let _ = kill(Pid::from_raw(stray.id), signal);
        }
    }

    /// Looks for the members again.
    fn is_alive(&mut self) -> bool {
        let in_group = killpg(self.group, None) != Err(Errno::ESRCH);
        if !in_group && self.members.is_empty() {
            return false;
        }
        let Some(mut others) = processes() else { return in_group };
        let known: HashSet<_> = self.members.drain(..).map(|it| (it.id, it.started)).collect();
        let mut parents = HashSet::new();
        loop {
            let belongs = |it: &mut Process| {
                it.group == self.group.as_raw()
                    || parents.contains(&it.parent)
                    || known.contains(&(it.id, it.started))
            };
            let found: Vec<_> = others.extract_if(.., belongs).collect();
            if found.is_empty() {
                return !self.members.is_empty();
            }
            parents.extend(found.iter().map(|member| member.id));
            self.members.extend(found);
        }
    }
}

/// The living processes, if the system lists them in Linux's way.
fn processes() -> Option<Vec<Process>> {
    process(Pid::this().as_raw())?;
    let ids = fs::read_dir("/proc").ok()?.flatten();
    Some(ids.filter_map(|entry| process(entry.file_name().to_str()?.parse().ok()?)).collect())
}

/// See proc_pid_stat(5). The second field, the program's name, may hold any bytes.
fn process(id: i32) -> Option<Process> {
    let stat = fs::read(format!("/proc/{id}/stat")).ok()?;
    let stat = String::from_utf8_lossy(&stat);
    let fields: Vec<_> = stat.rsplit_once(") ")?.1.split(' ').collect();
    let field = |number: usize| fields.get(number - 3).copied();
    // A process also shows as a zombie when only its first thread has ended.
    if field(3)? == "Z" && field(20)? == "1" {
        return None;
    }
    let (parent, group) = (field(4)?.parse().ok()?, field(5)?.parse().ok()?);
    Some(Process { id, parent, group, started: field(22)?.parse().ok()? })
}
