//! The arguments, and the help that is made from them.

use std::{env, path::PathBuf, time::Duration};

use clap::{Parser, Subcommand};
use redisson_lock::Config;

use crate::failure::{Failure, USAGE};

const URL_VARIABLE: &str = "REDISSON_LOCK_URL";

const EXAMPLES: &str = "\
Examples:
  export REDISSON_LOCK_URL=redis://127.0.0.1:6379
  redisson-lock run nightly-report --wait 0 -- ./report.sh
  redisson-lock status nightly-report
  redisson-lock --config application.yml list 'order:*' --json
  redisson-lock force-unlock order:42";

#[cfg(unix)]
const RUN_HELP: &str = "\
The command gets REDISSON_LOCK_NAME, REDISSON_LOCK_OWNER and, from a fenced lock,
REDISSON_LOCK_TOKEN. Durations look like 500ms, 30s or 1h30m.

Exit status:
  that of the command, or 128 plus the signal that ended it
  75   the lock was busy, and the command did not run
  76   the lock was lost while the command ran
  69   Redis was unreachable, or refused
  126  the command could not be run; 127 if it was not found

Examples:
  redisson-lock run nightly-report --wait 0 -- ./report.sh
  redisson-lock run schema --wait 10m -- ./migrate up
  redisson-lock run prices --kind read -- ./export.sh";

/// Takes and inspects Redis locks that are shared with Java's Redisson.
#[derive(Parser)]
#[command(name = "redisson-lock", version, after_help = EXAMPLES, max_term_width = 100)]
pub struct Args {
    #[command(flatten)]
    pub server: Server,
    #[command(subcommand)]
    pub command: Command,
}

#[derive(clap::Args)]
pub struct Server {
    /// The server, such as redis://127.0.0.1:6379 [default: $REDISSON_LOCK_URL]
    #[arg(long, conflicts_with = "config")]
    url: Option<String>,
    /// The Java service's Redisson or Spring Boot configuration
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// What the Java service's name mapper puts before each name
    #[arg(long, value_name = "TEXT")]
    name_prefix: Option<String>,
}

#[derive(Subcommand)]
pub enum Command {
    /// Run a command while holding a lock, and stop it if the lock is lost
    #[cfg(unix)]
    #[command(after_help = RUN_HELP)]
    Run(Run),
    /// Show who holds a lock, and who is queued for it
    #[command(after_help = "Example:\n  redisson-lock status order:42 --json")]
    Status {
        #[command(flatten)]
        subject: Subject,
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Show the locks that are held
    #[command(after_help = "Example:\n  redisson-lock list 'order:*'")]
    List {
        /// A glob, as Redis has them
        #[arg(default_value = "*")]
        pattern: String,
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Print a lock's holders as they change
    #[command(after_help = "Example:\n  redisson-lock watch leader --interval 1s")]
    Watch {
        #[command(flatten)]
        subject: Subject,
        /// The time between two looks; a shorter hold may go unseen
        #[arg(long, value_name = "DURATION", default_value = "50ms", value_parser = positive)]
        interval: Duration,
        /// Print a line of JSON for each change
        #[arg(long)]
        json: bool,
    },
    /// Free a lock whoever holds it, and say whose it was
    #[command(after_help = "Example:\n  redisson-lock force-unlock order:42")]
    ForceUnlock {
        #[command(flatten)]
        subject: Subject,
    },
    #[cfg(unix)]
    #[command(name = crate::run::warden::SUBCOMMAND, hide = true)]
    Warden,
}

#[derive(clap::Args)]
pub struct Subject {
    /// The lock's name
    pub name: String,
    /// Take a number under the name for a timestamp lock, which Java does not mark as one
    #[arg(long)]
    pub timestamp: bool,
}

#[cfg(unix)]
#[derive(clap::Args)]
pub struct Run {
    /// The lock's name
    pub name: String,
    /// Give up after this long; 0 does not wait [default: no limit]
    #[arg(long, value_name = "DURATION", value_parser = humantime::parse_duration)]
    pub wait: Option<Duration>,
    /// The lease that is renewed, and so how long the lock outlasts a crash [default: 30s, or the
    /// configuration's lockWatchdogTimeout]
    #[arg(long, value_name = "DURATION", value_parser = lease)]
    pub lease: Option<Duration>,
    /// Stop the command and free the lock after this long [default: no limit]
    #[arg(long, value_name = "DURATION", value_parser = lease)]
    pub max_hold: Option<Duration>,
    /// The kind of lock; fenced excludes Java's getLock too
    #[arg(long, value_enum, default_value_t = Kind::Fenced)]
    pub kind: Kind,
    /// The most time between SIGTERM and SIGKILL when the command is stopped
    #[arg(long, value_name = "DURATION", default_value = "2s", value_parser = humantime::parse_duration)]
    pub kill_after: Duration,
    /// The command and its arguments; no shell reads them
    #[arg(last = true, required = true)]
    pub command: Vec<std::ffi::OsString>,
}

#[cfg(unix)]
#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Kind {
    Fenced,
    #[value(alias = "lock")]
    Reentrant,
    Fair,
    Spin,
    Read,
    Write,
    Timestamp,
}

fn at_least(text: &str, least: Duration) -> Result<Duration, String> {
    let duration = humantime::parse_duration(text).map_err(|error| error.to_string())?;
    if duration < least { Err(format!("it must be at least {least:?}")) } else { Ok(duration) }
}

fn positive(text: &str) -> Result<Duration, String> {
    at_least(text, Duration::from_millis(1))
}

#[cfg(unix)]
fn lease(text: &str) -> Result<Duration, String> {
    at_least(text, Duration::from_millis(100))
}

impl Server {
    /// There is no default server: a job that locked the wrong one would exclude nobody.
    pub fn config(self) -> Result<Config, Failure> {
        let url = self.url.or_else(|| env::var(URL_VARIABLE).ok().filter(|url| !url.is_empty()));
        let config = match (self.config, url) {
            (Some(file), _) => Config::from_file(file)?,
            (None, Some(url)) => Config::from_url(&url)?,
            (None, None) => {
                let remedy = "give --url or --config before the subcommand, or set";
                return Err(Failure::new(USAGE, format!("no server: {remedy} {URL_VARIABLE}")));
            }
        };
        Ok(match self.name_prefix {
            Some(prefix) => config.with_name_mapper(move |name| format!("{prefix}{name}")),
            None => config,
        })
    }
}
