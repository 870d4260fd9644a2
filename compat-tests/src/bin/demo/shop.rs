//! The Rust half of the sale. `FlashSale.java` is the same in Java.

use anyhow::Result;
use fred::{cmd, prelude::*};
use redisson_lock::Lock;

const STOCK: &str = "tickets:stock";

#[derive(Clone)]
pub struct Shop {
    lock: Lock,
    redis: Client,
}

impl Shop {
    pub async fn open(url: &str) -> Result<Self> {
        let lock = redisson_lock::Client::connect(url).await?.get_lock("tickets:lock");
        let redis = Builder::from_config(Config::from_url(url)?).build()?;
        redis.init().await?;
        Ok(Self { lock, redis })
    }

    pub async fn buy(&self) -> Result<bool> {
        self.lock.run(|_hold| self.take_ticket()).await?
    }

    /// Reads and then writes, so two buyers at once can take the same ticket.
    pub async fn take_ticket(&self) -> Result<bool> {
        let left = self.stock().await?;
        if left > 0 {
            self.set_stock(left - 1).await?;
        }
        Ok(left > 0)
    }

    pub async fn stock(&self) -> Result<u32> {
        Ok(self.redis.custom(cmd!("GET"), vec![STOCK]).await?)
    }

    pub async fn set_stock(&self, left: u32) -> Result<()> {
        let args = vec![STOCK.to_owned(), left.to_string()];
        Ok(self.redis.custom(cmd!("SET"), args).await?)
    }
}
