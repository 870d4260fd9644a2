//! Masters and their replicas.

use crate::{Deployment, Options, Server, eventually, eventually_some};

pub(super) fn start(options: &Options, replicas: usize) -> Vec<Server> {
    let nodes: Vec<Server> = (0..=replicas).map(|_| Server::with(options)).collect();
    nodes[1..].iter().for_each(|replica| follow(replica, &nodes[0]));
    await_first_sync(&nodes[0], replicas);
    nodes
}

pub(super) fn follow(replica: &Server, master: &Server) {
    replica.cmd(&["REPLICAOF", &master.addr().ip().to_string(), &master.port().to_string()]);
}

/// Asks with `ROLE`, so that tests can disable `INFO` and `WAIT`.
pub(super) fn follows(node: &Server, master: &Server) -> bool {
    node.is_up()
        && {
            let role = node.cmd(&["ROLE"]);
            matches!(role.items(), [_, _, port, link, _] if port.int() == i64::from(master.port()) && link.text() == "connected")
        }
}

/// Waits until the replicas of a new, empty master have acknowledged a write.
pub(super) fn await_first_sync(master: &Server, replicas: usize) {
    eventually("the replicas are in step", || {
        // Redis 7 passes the first on, and Redis 6 the second. FLUSHALL would end a running sync.
        master.cmd(&["FLUSHDB"]);
        master.try_cmd(&["SCRIPT", "FLUSH"]);
        replicas_in_step(master) == replicas
    });
}

fn replicas_in_step(master: &Server) -> usize {
    let role = master.cmd(&["ROLE"]);
    role.items()[2].items().iter().filter(|replica| replica.items()[2].int() > 0).count()
}

impl Deployment {
    pub(super) fn await_replica(&self, master: &Server) -> &Server {
        eventually_some("the master has a replica", || {
            self.nodes.iter().find(|node| follows(node, master))
        })
    }

    /// Does by hand what a managed service does. The others step down first, so that there are
    /// never two masters.
    pub(super) fn promote(&self, heir: &Server) {
        let others = self.nodes.iter().filter(|node| node.is_up() && node.port() != heir.port());
        others.for_each(|node| follow(node, heir));
        heir.cmd(&["REPLICAOF", "NO", "ONE"]);
    }
}
