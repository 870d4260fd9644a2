//! Three sentinels that watch one master.

use super::replication::follow;
use crate::server::ADMIN;
use crate::{Deployment, Options, Port, Reply, Server, eventually, eventually_some};

/// The name under which the sentinels know the master.
pub const SENTINEL_SERVICE: &str = "m";

pub(super) fn start(options: &Options, nodes: &[Server]) -> Vec<Server> {
    let ip = options.ip;
    let timeout = options.failure_timeout.as_millis();
    let mut shared = vec![
        format!("sentinel monitor {SENTINEL_SERVICE} {ip} {} 2", nodes[0].port()),
        format!("sentinel down-after-milliseconds {SENTINEL_SERVICE} {timeout}"),
        format!("sentinel failover-timeout {SENTINEL_SERVICE} 4000"),
        format!("sentinel auth-user {SENTINEL_SERVICE} {ADMIN}"),
        format!("sentinel auth-pass {SENTINEL_SERVICE} {ADMIN}"),
        format!("sentinel sentinel-user {ADMIN}"),
        format!("sentinel sentinel-pass {ADMIN}"),
    ];
    if let Some((name, password)) = &options.sentinel_login {
        shared.extend([
            "user default off".to_owned(),
            format!("user {name} on >{password} &* +@all"),
        ]);
    }
    // Telling them of each other and of the replicas saves the seconds that discovery takes.
    shared.extend(
        nodes[1..]
            .iter()
            .map(|node| format!("sentinel known-replica {SENTINEL_SERVICE} {ip} {}", node.port())),
    );
    let ports = [(); 3].map(|()| Port::reserve());
    let numbers = ports.each_ref().map(Port::number);
    let sentinels = ports.map(|port| {
        let mut config = shared.clone();
        config.extend(numbers.map(|number| {
            if number == port.number() {
                format!("sentinel myid {number:040}")
            } else {
                format!("sentinel known-sentinel {SENTINEL_SERVICE} {ip} {number} {number:040}")
            }
        }));
        Server::launch(options, port, &config, true)
    });
    for sentinel in &sentinels {
        eventually("a sentinel reaches its peers and the replicas", || {
            reaches_all(sentinel, "SENTINELS", "sentinel")
                && reaches_all(sentinel, "REPLICAS", "slave")
        });
    }
    sentinels.into()
}

fn reaches_all(sentinel: &Server, listing: &str, healthy_flags: &str) -> bool {
    let peers = sentinel.cmd(&["SENTINEL", listing, SENTINEL_SERVICE]);
    peers
        .items()
        .iter()
        .map(Reply::map)
        .all(|peer| peer["flags"] == healthy_flags && !peer["runid"].is_empty())
}

impl Deployment {
    pub(super) fn master_named_by(&self, sentinel: &Server) -> Option<&Server> {
        self.node_at(
            sentinel.cmd(&["SENTINEL", "GET-MASTER-ADDR-BY-NAME", SENTINEL_SERVICE]).items()[1]
                .int(),
        )
    }

    pub(super) fn sentinel_failover(&self, old: &Server) {
        let running = || self.sentinels.iter().filter(|sentinel| sentinel.is_up());
        let leader = running().next().expect("a running sentinel");
        let new = eventually_some("the sentinels promote a replica", || {
            let named = self.master_named_by(leader).filter(|named| named.port() != old.port());
            if named.is_none() {
                // Refused while one is under way, and until the sentinel trusts a replica.
                leader.try_cmd(&["SENTINEL", "FAILOVER", SENTINEL_SERVICE]);
            }
            named
        });
        eventually("every sentinel names the new master", || {
            running().all(|sentinel| {
                self.master_named_by(sentinel).is_some_and(|named| named.port() == new.port())
            })
        });
        // The sentinels would do this themselves, some ten seconds later.
        follow(old, new);
    }
}
