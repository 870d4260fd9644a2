//! All that one client shares among its handles, holds and keeper.

use std::{
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};

use tokio::runtime::Handle;
use uuid::Uuid;

use super::{gates::Gates, keeper::Keeper, receipts::Receipts, schedule::Schedule};
use crate::{Config, Error, Result, clock::Tick, redis::Transport};

const SHUT_DOWN: &str = "the client was shut down";

pub(crate) struct Engine {
    /// A version 8 UUID, by which the scripts tell this library's owners from Java's.
    pub id: String,
    pub transport: Arc<Transport>,
    pub(super) gates: Gates,
    pub(super) schedule: Arc<Schedule>,
    pub(super) receipts: Arc<Receipts>,
    /// Cloned into each attempt, so that a shutdown can wait for them.
    pub(super) attempts: Arc<()>,
    numbers: AtomicU64,
}

impl Engine {
    pub async fn connect(config: Config) -> Result<Arc<Self>> {
        config.validate()?;
        super::meter::describe();
        let closed = |cause: String| Error::Closed { name: String::new(), cause };
        let caller =
            Handle::try_current().map_err(|_| closed("there is no tokio runtime here".into()))?;
        let keeper = Keeper::spawn()
            .await
            .map_err(|error| closed(format!("its thread did not start: {error}")))?;
        let engine = Arc::new(Self {
            id: Uuid::new_v8(Uuid::new_v4().into_bytes()).to_string(),
            transport: Transport::new(config, caller, keeper.runtime.clone()),
            gates: Gates::default(),
            schedule: Arc::default(),
            receipts: Arc::default(),
            attempts: Arc::default(),
            numbers: AtomicU64::new(1),
        });
        keeper.keep(&engine);
        engine.transport.connect().await.map_err(|failure| failure.harmless(""))?;
        Ok(engine)
    }

    pub fn config(&self) -> &Config {
        &self.transport.config
    }

    pub(super) fn next_number(&self) -> u64 {
        self.numbers.fetch_add(1, Relaxed)
    }

    /// Fails the waiters, ends and releases the holds, and closes the connections.
    pub async fn shutdown(&self) {
        let transport = &self.transport;
        transport.close("it was shut down");
        if let Err(closed) = transport.check_open() {
            self.gates.all().iter().for_each(|gate| gate.open(self).fail_parked(&closed));
        }
        self.schedule
            .due(Tick::NEVER, usize::MAX)
            .iter()
            .for_each(|tenure| tenure.revoke(SHUT_DOWN));
        let deadline = Tick::now() + self.config().response_timeout;
        let unsettled = || Arc::strong_count(&self.attempts) > 1 || transport.has_debts();
        while unsettled() && !transport.is_stopped() && Tick::now() < deadline {
            tokio::time::sleep(Duration::from_millis(1)).await;
        }
        transport.stop();
    }

    /// How many holds, local queues, subscriptions and receipts it has now.
    pub fn census(&self) -> [(&'static str, usize); 4] {
        [
            ("holds", self.schedule.len()),
            ("queues", self.gates.len()),
            ("subscriptions", self.transport.channel_count()),
            ("receipts", self.receipts.len()),
        ]
    }
}

/// Holds, unanswered releases and unsent messages keep the engine alive, so nothing is left to do.
impl Drop for Engine {
    fn drop(&mut self) {
        self.transport.stop();
    }
}
