//! Takes a lock that Java's `redisson.getLock("product:42")` also takes, and enters it again.
//!
//! `REDIS_URL=redis://127.0.0.1:6379 cargo run --example reentry`

use redisson_lock::{Client, Lock, Result};

#[tokio::main]
async fn main() -> Result<()> {
    let url = std::env::var("REDIS_URL").unwrap_or_else(|_| "redis://127.0.0.1:6379".into());
    let lock = Client::connect(&url).await?.get_lock("product:42");
    lock.run(|hold| {
        println!("holding as {}", hold.owner());
        reserve(&lock)
    })
    .await?
}

/// Safe to call on its own, or from under the lock.
async fn reserve(lock: &Lock) -> Result<()> {
    let count = lock.run(|hold| async move { hold.hold_count().await }).await??;
    println!("the count in Redis is {count}");
    Ok(())
}
