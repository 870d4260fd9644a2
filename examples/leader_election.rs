//! One of several instances leads. Start it twice, and stop the leader.
//!
//! `REDIS_URL=redis://127.0.0.1:6379 cargo run --example leader_election`

use std::time::Duration;

use redisson_lock::{Client, Config, Error, Hold, Result};

#[tokio::main]
async fn main() -> Result<()> {
    let url = std::env::var("REDIS_URL").unwrap_or_else(|_| "redis://127.0.0.1:6379".into());
    // A leader that crashes is replaced within this time.
    let config = Config::from_url(&url)?.with_watchdog_timeout(Duration::from_secs(3));
    let lock = Client::with_config(config).await?.get_fenced_lock("leader");
    loop {
        println!("standing for election");
        tokio::select! {
            term = lock.run(lead) => match term {
                Err(error @ (Error::Lost { .. } | Error::Unreachable { .. })) => println!("{error}"),
                term => term?,
            },
            // Leaving `main` frees the lock at once.
            _ = tokio::signal::ctrl_c() => return Ok(()),
        }
    }
}

/// Dropped as soon as the hold is lost.
async fn lead(hold: Hold) {
    loop {
        println!("leading in term {}", hold.token().unwrap_or_default());
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
}
