//! The worker's end of the scale rows: very many guards, or very many waiters.

use std::time::Duration;

use anyhow::{Result, bail};
use redisson_lock::{Client, Config, Guard};
use tokio::task::JoinSet;

use crate::{
    site::{take_all, unlock_all},
    wire::Request,
};

pub struct Crowd {
    client: Client,
    guards: Vec<Guard>,
    waiters: JoinSet<redisson_lock::Result<()>>,
}

impl Crowd {
    pub async fn connect(url: &str, lease: Duration) -> Result<Self> {
        let config = Config::from_url(url)?.with_watchdog_timeout(lease);
        let client = Client::with_config(config).await?;
        Ok(Self { client, guards: Vec::new(), waiters: JoinSet::new() })
    }

    /// Returns how many locks or waiters the request succeeded for.
    pub async fn obey(&mut self, request: Request) -> Result<usize> {
        match request {
            Request::Hold { prefix, locks } => {
                let lock = |number| self.client.get_lock(format!("{prefix}{number}"));
                self.guards = take_all((0..locks).map(lock)).await?;
                Ok(locks)
            }
            Request::Queue { prefix, waiters, names } => {
                for number in 0..waiters {
                    let lock = self.client.get_lock(format!("{prefix}{}", number % names));
                    self.waiters.spawn(async move { lock.lock().await?.unlock().await });
                }
                Ok(waiters)
            }
            Request::Finish => {
                let unlocked = unlock_all(std::mem::take(&mut self.guards)).await;
                let served = std::mem::take(&mut self.waiters).join_all().await;
                Ok(unlocked + served.iter().flatten().count())
            }
            _ => bail!("no load is running"),
        }
    }
}
