//! A job that every instance starts on the minute, and that only one of them does.
//!
//! `REDIS_URL=redis://127.0.0.1:6379 cargo run --example scheduled_job`

use std::time::Duration;

use redisson_lock::{Client, Error, Result};

#[tokio::main]
async fn main() -> Result<()> {
    let url = std::env::var("REDIS_URL").unwrap_or_else(|_| "redis://127.0.0.1:6379".into());
    // A job that hangs gives the lock up after ten minutes.
    let lock =
        Client::connect(&url).await?.get_lock("report").with_max_hold(Duration::from_secs(600));
    let guard = match lock.try_lock().await {
        Err(Error::Busy { .. }) => {
            println!("skipped: another instance has this round");
            return Ok(());
        }
        guard => guard?,
    };
    tokio::select! {
        () = write_report() => {}
        lost = guard.lost() => return Err(lost),
    }
    // Kept a little longer, so that an instance whose clock is behind does not repeat the round.
    guard.expire_in(Duration::from_secs(30)).await
}

async fn write_report() {
    tokio::time::sleep(Duration::from_millis(100)).await;
    println!("report written");
}
