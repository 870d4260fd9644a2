//! The client's own thread. It renews holds, and does what must not wait for the caller's runtime.

use std::{
    sync::{Arc, Weak},
    time::Duration,
};

use tokio::{runtime::Handle, sync::oneshot};

use super::Engine;
use crate::{clock::Tick, redis::Transport};

/// Holds seen to at a time: about what Redis renews in the pause that follows, so no backlog builds up.
const VISITS: usize = 512;

/// A thread that waits to be told what to keep. It ends if this is dropped first.
pub(super) struct Keeper {
    pub runtime: Handle,
    start: oneshot::Sender<(Weak<Engine>, Arc<Transport>)>,
}

impl Keeper {
    pub async fn spawn() -> std::io::Result<Self> {
        let (start, started) = oneshot::channel();
        let (report, reported) = oneshot::channel();
        std::thread::Builder::new().name("redisson-lock-keeper".into()).spawn(move || {
            match tokio::runtime::Builder::new_current_thread().enable_all().build() {
                Ok(runtime) => {
                    let _ = report.send(Ok(runtime.handle().clone()));
                    runtime.block_on(async {
                        if let Ok((engine, transport)) = started.await {
                            keep(engine, transport).await;
                        }
                    });
                    // A name lookup may be blocked, and nobody needs its result.
                    runtime.shutdown_background();
                }
                Err(error) => drop(report.send(Err(error))),
            }
        })?;
        Ok(Self { runtime: reported.await.map_err(std::io::Error::other)??, start })
    }

    pub fn keep(self, engine: &Arc<Engine>) {
        engine.transport.set_owner(Arc::<Engine>::downgrade(engine));
        let _ = self.start.send((Arc::downgrade(engine), engine.transport.clone()));
    }
}

async fn keep(engine: Weak<Engine>, transport: Arc<Transport>) {
    let mut next_round = Tick::now();
    while let Some(engine) = engine.upgrade().filter(|_| !transport.is_stopped()) {
        let now = Tick::now();
        if now >= next_round {
            next_round = now + transport.pace();
            transport.tend(now);
            engine.gates.sweep(&engine, now);
        }
        let schedule = engine.schedule.clone();
        let due = schedule.due(now, VISITS);
        due.iter().for_each(|tenure| tenure.visit());
        let more = due.len() == VISITS;
        // Asleep, the keeper must not keep the client alive.
        drop((due, engine));
        if more {
            tokio::time::sleep(Duration::from_millis(1)).await;
        } else {
            schedule.next_wake(next_round).limit(schedule.sooner.notified()).await;
        }
    }
}
