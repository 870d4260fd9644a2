//! `run`: takes the lock, and sees to it that the command never goes on without it.

mod family;
mod job;
mod signals;
pub mod warden;

use std::{
    convert::Infallible,
    io::{IsTerminal, stderr},
    pin::pin,
    time::{Duration, Instant},
};

use nix::sys::{signal::Signal, wait::WaitStatus};
use redisson_lock::{Client, Config, Error, Guard, Hold, Lock};
use tokio::time::sleep;

use self::{
    family::{Family, Orphans},
    job::Job,
    signals::{Event, Events},
    warden::Warden,
};
use crate::{
    args::{Kind, Run, Subject},
    failure::{Failure, LOST, note},
    look,
};

/// SIGKILL is due this long before the lease ends, since it takes time to send and to act.
const KILLING: Duration = Duration::from_millis(50);

pub async fn run(config: Config, args: Run) -> Result<i32, Failure> {
    let mut events = Events::start()?;
    let mut warden = Warden::start()?;
    let config = match args.lease {
        Some(lease) => config.with_watchdog_timeout(lease),
        None => config,
    };
    let guard = acquire(config, &args, &mut events).await?;
    let (granted, orphans) = (Instant::now(), Orphans::adopt());
    let mut job = match Job::start(&args, &guard, &events) {
        Ok(job) => job,
        Err(failure) => {
            let _ = guard.unlock().await;
            return Err(failure);
        }
    };
    let ending =
        supervise(&args, &guard, granted, &mut job, &orphans, &mut warden, &mut events).await;
    let all_gone =
        Family::of(job.leader, Some(orphans)).stop(args.kill_after.min(warden.time_left()));
    job.take_terminal();
    if all_gone {
        warden.dismiss();
        match guard.unlock().await {
            Err(lost @ Error::Lost { .. }) if ending.is_ok() => return Err(lost.into()),
            Err(error) if ending.is_ok() => note(error),
            _ => {}
        }
    } else {
        note("some of the command's processes cannot be killed; the lock is left to run out");
        std::mem::forget(guard);
    }
    ending.map(|status| job.pass_on(status))
}

fn lock(client: &Client, args: &Run) -> Lock {
    let name = &args.name;
    let lock = match args.kind {
        Kind::Fenced => client.get_fenced_lock(name),
        Kind::Reentrant => client.get_lock(name),
        Kind::Fair => client.get_fair_lock(name),
        Kind::Spin => client.get_spin_lock(name),
        Kind::Read => client.get_read_write_lock(name).read_lock(),
        Kind::Write => client.get_read_write_lock(name).write_lock(),
        Kind::Timestamp => client.get_timestamp_lock(name),
    };
    match args.max_hold {
        Some(most) => lock.with_max_hold(most),
        None => lock,
    }
}

/// Waits for the lock. A signal takes its usual effect, but only after the wait has been withdrawn.
async fn acquire(config: Config, args: &Run, events: &mut Events) -> Result<Guard, Failure> {
    let started = Instant::now();
    loop {
        let mut connected = None;
        let attempt = async {
            let client = connected.insert(Client::with_config(config.clone()).await?);
            let wait =
                args.wait.map_or(Duration::MAX, |wait| wait.saturating_sub(started.elapsed()));
            let lock = lock(client, args);
            tokio::select! {
                biased;
                result = lock.try_lock_for(wait) => result,
                never = show_holders(client, args) => match never {},
            }
        };
        let outcome = tokio::select! {
            biased;
            signal = events.interruption() => Ok(signal),
            result = attempt => match result {
                Ok(guard) => return Ok(guard),
                Err(error) => Err(error),
            },
        };
        if let Some(client) = connected {
            client.shutdown().await;
        }
        // This returns after Ctrl-Z, and if the signal is ignored, as under nohup.
        signals::suffer(outcome?);
    }
}

/// Tells a person at a terminal whom the wait is for.
async fn show_holders(client: &Client, args: &Run) -> Infallible {
    if !stderr().is_terminal() {
        return std::future::pending().await;
    }
    let subject =
        Subject { name: args.name.clone(), timestamp: matches!(args.kind, Kind::Timestamp) };
    let (mut shown, mut pause) = (Vec::new(), Duration::from_millis(200));
    loop {
        sleep(std::mem::replace(&mut pause, Duration::from_secs(1))).await;
        let Ok(view) = look::view(client, &subject).await else { continue };
        let owners: Vec<_> = view.holders.iter().map(|holder| holder.owner.clone()).collect();
        if owners != shown && !owners.is_empty() {
            note(format_args!("waiting for {}, {}", args.name, view.summary()));
            shown = owners;
        }
    }
}

/// Returns when the command has ended, or with the reason why it must.
async fn supervise(
    args: &Run,
    hold: &Hold,
    granted: Instant,
    job: &mut Job,
    orphans: &Orphans,
    warden: &mut Warden,
    events: &mut Events,
) -> Result<WaitStatus, Failure> {
    let tenth = hold.valid_for() / 10;
    let margin = KILLING.min(tenth);
    // A lease that is about to run out is given up this early: in time for SIGTERM to act, and always
    // before the warden steps in.
    let notice = margin + args.kill_after.max(margin).min(tenth);
    let mut lost = pin!(hold.lost());
    let mut resume = job.wants_terminal;
    loop {
        let valid_for = hold.valid_for();
        if valid_for.is_zero() {
            return Err(lost.await.into());
        }
        warden.guard(job.leader, valid_for.saturating_sub(margin), args.kill_after);
        if valid_for <= notice {
            let cause = match args.max_hold {
                Some(most) if granted.elapsed() + valid_for >= most.mul_f64(0.9) => {
                    "--max-hold was reached"
                }
                _ => "its lease could not be renewed",
            };
            let name = &args.name;
            return Err(Failure::new(LOST, format!("the hold on {name:?} was lost: {cause}")));
        }
        if std::mem::take(&mut resume) {
            job.resume();
        }
        orphans.reap(job.leader);
        let event = tokio::select! {
            biased;
            error = &mut lost => return Err(error.into()),
            event = events.next() => event,
            () = sleep((valid_for - notice).min(valid_for / 10)) => continue,
        };
        match event {
            Event::Signal(Signal::SIGCONT) => resume = true,
            Event::Signal(signal) => job.signal(signal),
            Event::Command(Ok(WaitStatus::Stopped(_, signal))) => resume = job.stopped(signal),
            Event::Command(ended) => {
                return ended.map_err(|error| Failure::system("wait for the command", error));
            }
        }
    }
}
