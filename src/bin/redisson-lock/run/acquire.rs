//! Connecting, and waiting for the lock.

use std::{
    convert::Infallible,
    io::{IsTerminal, stderr},
    time::{Duration, Instant},
};

use redisson_lock::{Client, Config, Error, Guard, Lock};
use tokio::time::sleep;

use super::signals::{self, Events};
use crate::{
    args::{Kind, Run, Subject},
    failure::{Failure, note},
    look,
};

/// How long connecting is retried without `--wait`. A wrong address must not hang a job for ever.
const CONNECT_FOR: Duration = Duration::from_secs(10);
const CONNECT_EVERY: Duration = Duration::from_millis(200);

/// Waits for the lock. A signal takes its usual effect, but only after the wait has been withdrawn.
pub async fn acquire(config: Config, args: &Run, events: &mut Events) -> Result<Guard, Failure> {
    let started = Instant::now();
    let time_left = |default| args.wait.unwrap_or(default).saturating_sub(started.elapsed());
    loop {
        let mut connected = None;
        let attempt = async {
            let client = connected.insert(connect(&config, time_left(CONNECT_FOR)).await?);
            let lock = lock(client, args);
            // A wait also bounds its first request. This one has the whole response time-out, so a
            // free lock is taken however little of the wait is left.
            match (lock.try_lock().await, time_left(Duration::MAX)) {
                (Err(Error::Busy { .. } | Error::Unreachable { .. }), wait) if !wait.is_zero() => {
                    tokio::select! {
                        biased;
                        result = lock.try_lock_for(wait) => result,
                        never = show_holders(client, args) => match never {},
                    }
                }
                (result, _) => result,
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
        signals::raise_unblocked(outcome?);
    }
}

/// Tries at least once, and again while Redis is unreachable and `retry_for` has not passed.
async fn connect(config: &Config, retry_for: Duration) -> Result<Client, Error> {
    let started = Instant::now();
    loop {
        match Client::with_config(config.clone()).await {
            Err(Error::Unreachable { .. }) if started.elapsed() + CONNECT_EVERY < retry_for => {
                sleep(CONNECT_EVERY).await;
            }
            result => return result,
        }
    }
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
    let lock = args.min_hold.into_iter().fold(lock, Lock::with_min_hold);
    args.max_hold.into_iter().fold(lock, Lock::with_max_hold)
}

/// Tells a person at a terminal whom the wait is for.
async fn show_holders(client: &Client, args: &Run) -> Infallible {
    if !stderr().is_terminal() {
        std::future::pending::<()>().await;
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
