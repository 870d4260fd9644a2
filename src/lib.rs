//! Distributed locks on Redis that exclude Java services using Redisson.

mod config;
mod error;

pub use config::{Config, Credentials, PubSubMode};
pub use error::{Error, Result};
