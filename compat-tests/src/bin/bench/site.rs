//! The servers that a load runs against, and what a load needs to find in them.

use std::time::Duration;

use anyhow::Result;
use futures_util::{StreamExt, TryStreamExt, stream};
use redisson_lock::{Client, Guard, Lock};
use testkit::{Deployment, Options, Relay, Server};

use crate::load::{Kind, Load, Style, Topology};

/// What a delayed link adds to each round trip.
pub const LINK_DELAY: Duration = Duration::from_millis(1);
/// How many calls are in flight while very many locks are taken or released.
const IN_FLIGHT: usize = 256;

pub struct Site {
    /// One for each independent deployment.
    pub urls: Vec<String>,
    _relay: Option<Relay>,
    pub deployments: Vec<Deployment>,
}

impl Site {
    pub fn start(topology: Topology, delayed: bool) -> Self {
        // A saturated machine must not look like a dead master.
        let options = Options::new().failure_timeout(Duration::from_secs(60));
        let start = |shape| Deployment::start(shape, &options);
        let deployments = match topology {
            Topology::Single => vec![Deployment::single()],
            Topology::Independent => (0..3).map(|_| Deployment::single()).collect(),
            Topology::Sentinel => vec![start(testkit::Topology::Sentinel { replicas: 1 })],
            Topology::Cluster | Topology::ClassicCluster => {
                vec![start(testkit::Topology::Cluster { replicas: 1 })]
            }
        };
        let relay = delayed.then(|| Relay::in_front_of(&deployments[0]));
        let urls = match &relay {
            Some(relay) => {
                relay.set_round_trip(LINK_DELAY);
                vec![relay.url()]
            }
            None => deployments.iter().map(Deployment::url).collect(),
        };
        Self { urls, _relay: relay, deployments }
    }

    /// The first master.
    pub fn server(&self) -> &Server {
        &self.deployments[0].nodes()[0]
    }

    /// Of all masters and replicas.
    pub fn cpu_seconds(&self) -> f64 {
        let nodes = self.deployments.iter().flat_map(Deployment::nodes);
        nodes.map(|node| node.cpu_time().as_secs_f64()).sum()
    }

    pub fn clear(&self) {
        for master in self.deployments.iter().flat_map(Deployment::masters) {
            master.cmd(&["FLUSHALL"]);
        }
    }

    /// Gives each semaphore its permit, or takes the locks that the load must find busy.
    pub async fn prepare(&self, load: &Load, prefix: &str) -> Result<()> {
        if load.style != Style::Busy && !matches!(load.kind, Kind::Semaphore | Kind::Expirable) {
            return Ok(());
        }
        let client = &Client::connect(&self.deployments[0].url()).await?;
        let one = async |number| {
            let name = &format!("{prefix}{number}");
            let lock = match load.kind {
                Kind::Semaphore => {
                    return client.get_semaphore(name).try_set_permits(1).await.map(drop);
                }
                Kind::Expirable => {
                    let semaphore = client.get_permit_expirable_semaphore(name);
                    return semaphore.try_set_permits(1).await.map(drop);
                }
                Kind::Write => client.get_read_write_lock(name).write_lock(),
                // The other kinds that a load finds busy all keep this hash.
                _ => client.get_lock(name),
            };
            lock.lock().await?.expire_in(Duration::from_secs(3600)).await
        };
        let all = stream::iter(0..load.name_count()).map(one).buffer_unordered(IN_FLIGHT);
        Ok(all.try_collect().await?)
    }
}

pub async fn take_all(locks: impl Iterator<Item = Lock>) -> Result<Vec<Guard>> {
    let calls = stream::iter(locks).map(async |lock| lock.lock().await);
    Ok(calls.buffer_unordered(IN_FLIGHT).try_collect().await?)
}

/// Returns how many were still held, by their own account and by Redis's.
pub async fn unlock_all(guards: Vec<Guard>) -> usize {
    let calls =
        stream::iter(guards).map(async |guard| guard.is_valid() && guard.unlock().await.is_ok());
    calls.buffer_unordered(IN_FLIGHT).fold(0, async |sum, held| sum + usize::from(held)).await
}
