//! A holder stalls past its lease, and the store refuses its late write.
//!
//! The store here is a Redis hash. In SQL the same check is
//! `UPDATE ledger SET balance = $1, token = $2 WHERE token <= $2`.
//!
//! `REDIS_URL=redis://127.0.0.1:6379 cargo run --example fenced_write`

use std::{error::Error, time::Duration};

use fred::{cmd, prelude::ClientLike};
use redisson_lock::{Client, Hold};

/// Compares and writes in one step.
const WRITE: &str = "
    if tonumber(redis.call('hget', KEYS[1], 'token') or 0) > tonumber(ARGV[1]) then return 0 end
    redis.call('hset', KEYS[1], 'token', ARGV[1], 'balance', ARGV[2])
    return 1";

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    let url = std::env::var("REDIS_URL").unwrap_or_else(|_| "redis://127.0.0.1:6379".into());
    let store =
        fred::types::Builder::from_config(fred::prelude::Config::from_url(&url)?).build()?;
    store.init().await?;
    let lock = Client::connect(&url).await?.get_fenced_lock("ledger:lock");

    let stalled = lock.clone().with_lease(Duration::from_millis(500)).lock().await?;
    let successor = lock.lock().await?;
    write(&store, &successor, "100").await?;
    write(&store, &stalled, "50").await
}

async fn write(
    store: &fred::prelude::Client,
    hold: &Hold,
    balance: &str,
) -> Result<(), Box<dyn Error>> {
    let token = hold.token().ok_or("not a fenced lock")?.to_string();
    let written: bool =
        store.custom(cmd!("EVAL"), vec![WRITE, "1", "ledger", &token, balance]).await?;
    println!("token {token} writes {balance}: {}", if written { "accepted" } else { "refused" });
    Ok(())
}
