//! A sharding proxy, like Envoy or twemproxy: one address in front of unrelated servers.
//!
//! A command goes to the server of its first key, and a subscription to that of its channel. A
//! script's other keys are not looked at, so they end up beside the first.

mod connection;

use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread;

use crate::{Port, Server};

/// How a proxy chooses the server of a key. The ways that hash honour a `{hash tag}`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Routing {
    /// By ranges of cluster slots.
    Slots,
    /// By slots, and a script whose keys belong on different servers gets `CROSSSLOT`.
    CheckedSlots,
    /// By the FNV-1a hash, so that two names of one cluster slot may be on different servers.
    Fnv,
    /// Keys and channels that have this text go to the last server, and all others to the first. It stands
    /// for a proxy that routes by prefix or by a range of ids.
    Containing(&'static str),
}

/// What a proxy does with `INFO`, `CLIENT` and `WAIT`, which have no key to go by.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Keyless {
    /// It knows no such command.
    Refused,
    /// It answers `INFO` and `CLIENT` as if it were one Redis, and sends `WAIT` to every server.
    Answered,
    /// It passes them to the first server.
    Passed,
}

/// The proxy of [`Deployment::sharded`](crate::Deployment::sharded). It speaks RESP2, on threads
/// of its own, and a connection lasts until the client or one of the servers closes it.
#[derive(Debug)]
pub struct Proxy {
    rules: Arc<Rules>,
    closed: Arc<AtomicBool>,
    addr: SocketAddr,
    _port: Port,
}

#[derive(Debug)]
struct Rules {
    servers: Vec<SocketAddr>,
    routing: Routing,
    keyless: Keyless,
}

/// What becomes of one command.
enum Route {
    /// The proxy sends this reply itself.
    Answer(String),
    /// It goes to the server with this index.
    One(usize),
    /// It goes to every server.
    All,
}

impl Proxy {
    pub(crate) fn start(servers: &[Server], routing: Routing, keyless: Keyless) -> Self {
        let port = Port::reserve();
        let addr = SocketAddr::new(servers[0].addr().ip(), port.number());
        let listener = TcpListener::bind(addr).expect("listen on a reserved port");
        let servers = servers.iter().map(Server::addr).collect();
        let (rules, closed) = (Arc::new(Rules { servers, routing, keyless }), Arc::default());
        let proxy = Self { rules, closed, addr, _port: port };
        let (rules, closed) = (proxy.rules.clone(), proxy.closed.clone());
        thread::spawn(move || {
            for client in listener.incoming().flatten().take_while(|_| !closed.load(SeqCst)) {
                let rules = rules.clone();
                thread::spawn(move || connection::serve(client, &rules));
            }
        });
        proxy
    }

    /// The address for clients.
    pub fn addr(&self) -> SocketAddr {
        self.addr
    }

    /// The index of the server that has `key`, or that carries the channel of that name.
    pub fn shard_of(&self, key: &str) -> usize {
        self.rules.shard_of(key.as_bytes())
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.closed.store(true, SeqCst);
        // Wakes the thread that waits in `accept`.
        let _ = TcpStream::connect(self.addr);
    }
}

impl Rules {
    fn shard_of(&self, key: &[u8]) -> usize {
        match self.routing {
            Routing::Slots | Routing::CheckedSlots => {
                usize::from(redis_protocol::redis_keyslot(key)) * self.servers.len() / 16_384
            }
            Routing::Containing(text) if String::from_utf8_lossy(key).contains(text) => {
                self.servers.len() - 1
            }
            Routing::Containing(_) => 0,
            Routing::Fnv => {
                let mix =
                    |hash: u32, byte: &u8| (hash ^ u32::from(*byte)).wrapping_mul(0x0100_0193);
                hash_tag(key).iter().fold(0x811c_9dc5, mix) as usize % self.servers.len()
            }
        }
    }

    /// `command` is in upper case.
    fn route(&self, command: &str, arguments: &[Vec<u8>]) -> Route {
        let unknown = || Route::Answer(format!("-ERR unknown command '{command}'\r\n"));
        match (command, arguments) {
            ("PING", []) => Route::Answer("+PONG\r\n".into()),
            ("PING", [text]) => bulk_string(&String::from_utf8_lossy(text)),
            ("AUTH" | "SELECT" | "SCRIPT" | "QUIT", _) => Route::All,
            ("INFO" | "CLIENT" | "WAIT", _) => match self.keyless {
                Keyless::Refused => unknown(),
                Keyless::Answered => answer_as_one_redis(command, arguments),
                Keyless::Passed => Route::One(0),
            },
            ("EVAL" | "EVALSHA" | "EVAL_RO" | "EVALSHA_RO", [_script, count, rest @ ..]) => {
                let count = String::from_utf8_lossy(count).parse().unwrap_or(0);
                self.route_script(rest.get(..count).unwrap_or_default())
            }
            ("PUBSUB", [_, channel]) => Route::One(self.shard_of(channel)),
            ("CLUSTER" | "COMMAND" | "CONFIG" | "HELLO" | "KEYS" | "PUBSUB" | "SCAN", _) => {
                unknown()
            }
            (_, [key, ..]) => Route::One(self.shard_of(key)),
            (_, []) => unknown(),
        }
    }

    fn route_script(&self, keys: &[Vec<u8>]) -> Route {
        let mut shards = keys.iter().map(|key| self.shard_of(key));
        let Some(first) = shards.next() else {
            return Route::Answer("-ERR a script needs a key to be routed by\r\n".into());
        };
        if self.routing == Routing::CheckedSlots && shards.any(|shard| shard != first) {
            return Route::Answer(
                "-CROSSSLOT Keys in request don't hash to the same slot\r\n".into(),
            );
        }
        Route::One(first)
    }
}

fn answer_as_one_redis(command: &str, arguments: &[Vec<u8>]) -> Route {
    const INFO: &str = "# Server\r\nredis_version:7.0.0\r\nredis_mode:standalone\r\n\
        run_id:0123456789012345678901234567890123456789\r\n\
        # Replication\r\nrole:master\r\nconnected_slaves:0\r\n# Cluster\r\ncluster_enabled:0\r\n";
    match (command, arguments) {
        ("INFO", _) => bulk_string(INFO),
        ("CLIENT", [what]) if what.eq_ignore_ascii_case(b"ID") => Route::Answer(":1\r\n".into()),
        ("CLIENT", _) => Route::Answer("+OK\r\n".into()),
        _ => Route::All,
    }
}

fn bulk_string(text: &str) -> Route {
    Route::Answer(format!("${}\r\n{text}\r\n", text.len()))
}

/// What stands between the first `{` and the next `}`, or the whole key if that is nothing.
fn hash_tag(key: &[u8]) -> &[u8] {
    let after_brace = key.splitn(2, |&byte| byte == b'{').nth(1).unwrap_or_default();
    match after_brace.iter().position(|&byte| byte == b'}') {
        Some(length @ 1..) => &after_brace[..length],
        _ => key,
    }
}
