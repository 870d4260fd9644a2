//! The command, in a process group of its own, with which the terminal is shared as a shell would.

use std::{
    env,
    ffi::{CString, OsString},
    fs::File,
    io::{IsTerminal, stdin, stdout},
    os::unix::ffi::OsStrExt,
};

use nix::{
    errno::Errno,
    spawn::{PosixSpawnAttr, PosixSpawnFileActions, PosixSpawnFlags, posix_spawnp},
    sys::{
        signal::{SigSet, Signal, killpg},
        wait::WaitStatus,
    },
    unistd::{Pid, getpgrp, tcgetpgrp, tcsetpgrp},
};
use redisson_lock::Hold;

use super::signals::{self, Events};
use crate::{args::Run, failure::Failure};

pub struct Job {
    /// The command's process, and its group.
    pub leader: Pid,
    terminal: Option<File>,
    /// Whether the command gets the terminal while this process is in the foreground. In a pipeline
    /// a pager may need it, so there the command gets it only when it asks.
    pub wants_terminal: bool,
}

impl Job {
    pub fn start(args: &Run, hold: &Hold, events: &Events) -> Result<Self, Failure> {
        let ours = [
            ("REDISSON_LOCK_NAME", Some(args.name.clone())),
            ("REDISSON_LOCK_OWNER", Some(hold.owner().to_owned())),
            ("REDISSON_LOCK_TOKEN", hold.token().map(|token| token.to_string())),
        ];
        // An outer `run`'s token must not pass for this lock's.
        let inherited = env::vars_os().filter(|(name, _)| ours.iter().all(|(our, _)| name != our));
        let added =
            ours.iter().filter_map(|(name, value)| Some((name.into(), value.as_ref()?.into())));
        let variables: Vec<_> =
            inherited.chain(added).map(|(name, value)| [name, value].join("=".as_ref())).collect();
        let (terminal, follower) = (File::open("/dev/tty").ok(), events.follow()?);
        let leader = spawn(&args.command, &variables, &events.inherited_mask).map_err(|error| {
            let status = if error == Errno::ENOENT { 127 } else { 126 };
            Failure::new(status, format!("cannot run {:?}: {}", args.command[0], error.desc()))
        })?;
        let _ = follower.send(leader);
        let wants_terminal = stdin().is_terminal() && stdout().is_terminal();
        Ok(Self { leader, terminal, wants_terminal })
    }

    pub fn signal(&self, signal: Signal) {
        // It may have ended this moment.
        let _ = killpg(self.leader, signal);
    }

    fn foreground(&self) -> Option<Pid> {
        tcgetpgrp(self.terminal.as_ref()?).ok()
    }

    fn give_terminal(&self, group: Pid) {
        if let Some(terminal) = &self.terminal {
            let _ = tcsetpgrp(terminal, group);
        }
    }

    pub fn resume(&self) {
        if self.wants_terminal && self.foreground() == Some(getpgrp()) {
            self.give_terminal(self.leader);
        }
        self.signal(Signal::SIGCONT);
    }

    /// Takes the terminal back from the command, or from a group of its children that has gone.
    pub fn take_terminal(&self) {
        let was_ours = |group| group == self.leader || killpg(group, None) == Err(Errno::ESRCH);
        if self.foreground().is_some_and(was_ours) {
            self.give_terminal(getpgrp());
        }
    }

    /// The command was stopped by `signal`. Returns whether it should now go on.
    pub fn stopped(&mut self, signal: Signal) -> bool {
        let Some(foreground) = self.foreground().filter(|_| signal != Signal::SIGSTOP) else {
            return false;
        };
        let asks = signal != Signal::SIGTSTP;
        self.wants_terminal |= asks;
        if asks && [getpgrp(), self.leader].contains(&foreground) {
            return true;
        }
        // The shell must see its whole job stop. Unlike SIGSTOP, this signal is dropped where there is
        // no shell to continue the job; unlike SIGTSTP, it is not passed on to the command.
        self.take_terminal();
        let _ = killpg(getpgrp(), Signal::SIGTTIN);
        !asks
    }

    /// The exit status for the command's. A shell leaves a loop on Ctrl-C only if its child dies of it.
    pub fn pass_on(&self, status: WaitStatus) -> i32 {
        match status {
            WaitStatus::Signaled(_, signal, _) => {
                if signal == Signal::SIGINT && self.foreground() == Some(getpgrp()) {
                    signals::suffer(signal);
                }
                128 + signal as i32
            }
            WaitStatus::Exited(_, status) => status,
            _ => 1,
        }
    }
}

/// The standard library cannot give the child another signal mask than this thread's.
fn spawn(command: &[OsString], variables: &[OsString], mask: &SigSet) -> nix::Result<Pid> {
    let strings = |texts: &[OsString]| -> nix::Result<Vec<_>> {
        texts.iter().map(|text| CString::new(text.as_bytes()).map_err(|_| Errno::EINVAL)).collect()
    };
    let mut attributes = PosixSpawnAttr::init()?;
    attributes.set_pgroup(Pid::from_raw(0))?;
    attributes.set_sigmask(mask)?;
    // Rust programs ignore it, which the command would inherit.
    attributes.set_sigdefault(&Signal::SIGPIPE.into())?;
    attributes.set_flags(
        PosixSpawnFlags::POSIX_SPAWN_SETPGROUP
            | PosixSpawnFlags::POSIX_SPAWN_SETSIGMASK
            | PosixSpawnFlags::POSIX_SPAWN_SETSIGDEF,
    )?;
    let (command, actions) = (strings(command)?, PosixSpawnFileActions::init()?);
    posix_spawnp(&command[0], &actions, &attributes, &command, &strings(variables)?)
}
