//! Servers of somebody else's deployment that take the port of a dead one, as happens when a
//! container's address is given out again.

use crate::server::ADMIN;
use crate::{Options, Port, SENTINEL_SERVICE, Server, eventually};

/// An empty server on the port of `dead`.
pub fn server(dead: &Server) -> Server {
    Server::on_port_of(dead, &Options::new())
}

/// A cluster of one node on the port of `dead`, which serves every slot at this config `epoch`.
pub fn cluster(dead: &Server, epoch: u32) -> Server {
    cluster_with(dead, Options::new(), epoch)
}

/// As [`cluster`]. With [`Options::second_ip`], the port's other server need not be dead.
pub fn cluster_with(dead: &Server, options: Options, epoch: u32) -> Server {
    let (mut options, bus) = (options.config("cluster-enabled yes"), Port::reserve());
    // Peers that met a stranger on the dead node's bus port would stop announcing its address
    // before a client got there. Redis 6 cannot move that port.
    if Server::start().version() >= (7, 0) {
        options = options.config(format!("cluster-port {}", bus.number()));
    }
    let node = Server::on_port_of(dead, &options);
    node.cmd(&["CONFIG", "SET", "cluster-announce-ip", &node.addr().ip().to_string()]);
    node.cmd(&["CLUSTER", "SET-CONFIG-EPOCH", &epoch.to_string()]);
    let slots: Vec<String> = (0..16_384).map(|slot: u16| slot.to_string()).collect();
    let slots: Vec<&str> = slots.iter().map(String::as_str).collect();
    node.cmd(&[&["CLUSTER", "ADDSLOTS"], &slots[..]].concat());
    eventually("the node serves", || {
        node.cmd(&["CLUSTER", "INFO"]).field("cluster_state") == Some("ok")
    });
    node
}

/// A sentinel on the port of `dead`, which has `master` under the usual name at this config `epoch`.
pub fn sentinel(dead: &Server, master: &Server, epoch: u32) -> Server {
    sentinel_with(dead, &Options::new(), master, epoch)
}

/// As [`sentinel`]. With [`Options::second_ip`], the port's other server need not be dead.
pub fn sentinel_with(dead: &Server, options: &Options, master: &Server, epoch: u32) -> Server {
    let (ip, port) = (master.addr().ip(), master.port());
    let config = [
        format!("sentinel monitor {SENTINEL_SERVICE} {ip} {port} 1"),
        format!("sentinel auth-user {SENTINEL_SERVICE} {ADMIN}"),
        format!("sentinel auth-pass {SENTINEL_SERVICE} {ADMIN}"),
        format!("sentinel config-epoch {SENTINEL_SERVICE} {epoch}"),
        format!("sentinel current-epoch {epoch}"),
        // The dead one's peers still publish greetings here. If it heard them, the two groups
        // would merge, and the peers themselves would switch to `master`.
        "rename-command PUBLISH \"\"".to_owned(),
    ];
    Server::launch(options, dead.reservation(), &config, true)
}
