//! The subcommands that hold no lock: `status`, `list`, `watch` and `force-unlock`.

use std::{
    io::{Write, stdout},
    time::{Duration, SystemTime},
};

use redisson_lock::{Client, Config, Error, LockKind};

use crate::{
    args::Subject,
    failure::{Failure, note},
    show::{self, View, language, printable},
};

pub async fn view(client: &Client, subject: &Subject) -> Result<View, Error> {
    let free = View { name: subject.name.clone(), ..View::default() };
    if !subject.timestamp {
        return Ok(client.inspect(&subject.name).await?.map_or(free, View::from));
    }
    Ok(match client.get_timestamp_lock(&subject.name).holder().await? {
        Some(holder) => View { kind: Some(LockKind::Timestamp), holders: vec![holder], ..free },
        None => free,
    })
}

pub async fn status(config: Config, subject: &Subject, json: bool) -> Result<(), Failure> {
    let view = view(&Client::with_config(config).await?, subject).await?;
    if json {
        return Ok(show::print_json(&view.json())?);
    } else if view.kind.is_none() {
        return Ok(writeln!(stdout(), "{} is free", printable(&view.name))?);
    }
    show::table(std::slice::from_ref(&view))?;
    if let Some(token) = view.token {
        writeln!(stdout(), "\nLatest fencing token: {token}")?;
    }
    if view.queued > 0 {
        writeln!(stdout(), "\nQueue:")?;
    }
    for (place, waiter) in (1..).zip(&view.waiters) {
        writeln!(stdout(), "{place:>3}. {} ({})", printable(waiter), language(waiter))?;
    }
    match view.queued - view.waiters.len() as u64 {
        0 => Ok(()),
        more => Ok(writeln!(stdout(), "     and {more} more")?),
    }
}

pub async fn list(config: Config, pattern: &str, json: bool) -> Result<(), Failure> {
    let locks = Client::with_config(config).await?.list_locks(pattern).await?;
    let views: Vec<_> = locks.into_iter().map(View::from).collect();
    if json {
        show::print_json(&views.iter().map(View::json).collect())?;
    } else if views.is_empty() {
        note(format_args!("no held lock matches {pattern}"));
    } else {
        show::table(&views)?;
    }
    Ok(())
}

/// It polls. A subscriber would count as a waiter, for whom Rust holders stand back after each release.
pub async fn watch(
    config: Config,
    subject: &Subject,
    interval: Duration,
    json: bool,
) -> Result<(), Failure> {
    let client = Client::with_config(config).await?;
    let (mut shown, mut cut_off) = (None, false);
    loop {
        match view(&client, subject).await {
            Ok(view) => {
                let summary = view.summary();
                if std::mem::take(&mut cut_off) || shown.as_ref() != Some(&summary) {
                    let time = humantime::format_rfc3339_millis(SystemTime::now()).to_string();
                    if json {
                        let mut line = view.json();
                        line["time"] = time.into();
                        show::print_json(&line)?;
                    } else {
                        writeln!(stdout(), "{time}  {summary}")?;
                    }
                }
                shown = Some(summary);
            }
            Err(Error::Unreachable { .. }) if cut_off => {}
            Err(error @ Error::Unreachable { .. }) => {
                note(error);
                cut_off = true;
            }
            Err(error) => return Err(error.into()),
        }
        tokio::time::sleep(interval).await;
    }
}

pub async fn force_unlock(config: Config, subject: &Subject) -> Result<(), Failure> {
    let (client, name) = (Client::with_config(config).await?, &subject.name);
    // Each kind wakes its waiters in its own way.
    let lock = view(&client, subject).await?.kind.map(|kind| match kind {
        LockKind::Fair => client.get_fair_lock(name),
        LockKind::Read => client.get_read_write_lock(name).read_lock(),
        LockKind::Write => client.get_read_write_lock(name).write_lock(),
        LockKind::Timestamp => client.get_timestamp_lock(name),
        _ => client.get_lock(name),
    });
    let evicted = match lock {
        Some(lock) => lock.evict().await?,
        None => Vec::new(),
    };
    let name = printable(name);
    Ok(match &evicted[..] {
        [] => writeln!(stdout(), "{name} was free"),
        holders => {
            writeln!(stdout(), "unlocked {name}, which was held by {}", show::owners(holders))
        }
    }?)
}
