//! A network between a client and Redis that fails on demand.

mod addresses;
mod connection;
mod trap;

use std::collections::HashMap;
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use parking_lot::{Condvar, Mutex};

use self::connection::Connection;
pub use self::trap::{Fault, Trap};
use crate::{Deployment, Port, Server};

/// Passes RESP2 between clients and servers, on threads of its own. It cannot read TLS.
///
/// ```no_run
/// use testkit::{Fault, Relay, Server};
///
/// let server = Server::start();
/// let relay = Relay::to(&server);
/// let trap = relay.on_request(&["lock.acquire", "stock"], Fault::CutBeforeReply);
/// // ... connect a client to `relay.url()`, and take the lock ...
/// assert!(trap.is_sprung());
/// ```
#[derive(Debug)]
pub struct Relay {
    shared: Arc<Shared>,
    url: String,
    entrances: Vec<(SocketAddr, Port)>,
}

#[derive(Debug, Default)]
struct Shared {
    state: Mutex<State>,
    changed: Condvar,
    /// Each server's port, and the relay's port that leads to it.
    ports: HashMap<u16, u16>,
}

#[derive(Debug, Default)]
struct State {
    closed: bool,
    silent_ports: Vec<u16>,
    refusing: bool,
    one_way_delay: Duration,
    accepted: usize,
    connections: Vec<Arc<Connection>>,
    traps: Vec<trap::Record>,
}

impl Relay {
    /// A relay to one server.
    pub fn to(server: &Server) -> Self {
        let mut relay = Self::open(&[server]);
        relay.url = server.url_at(relay.addr());
        relay
    }

    /// A relay to every node and sentinel. It rewrites the addresses that they give out, so its
    /// clients never get round it, while the nodes still talk to each other directly.
    pub fn in_front_of(deployment: &Deployment) -> Self {
        let servers: Vec<&Server> =
            deployment.sentinels().iter().chain(deployment.nodes()).collect();
        let mut relay = Self::open(&servers);
        let seeds: Vec<SocketAddr> =
            deployment.seeds().into_iter().map(|seed| relay.entrance_to(seed)).collect();
        relay.url = deployment.url_at(&seeds);
        relay
    }

    fn open(servers: &[&Server]) -> Self {
        let entrances: Vec<(SocketAddr, Port)> = servers
            .iter()
            .map(|server| {
                let port = Port::reserve();
                (SocketAddr::new(server.addr().ip(), port.number()), port)
            })
            .collect();
        let routes = || {
            servers.iter().map(|server| server.addr()).zip(entrances.iter().map(|(addr, _)| *addr))
        };
        let ports = routes().map(|(server, entrance)| (server.port(), entrance.port())).collect();
        let shared = Arc::new(Shared { ports, ..Shared::default() });
        for (server, entrance) in routes() {
            let listener = TcpListener::bind(entrance).expect("listen on a reserved port");
            let shared = shared.clone();
            thread::spawn(move || accept(&listener, server, &shared));
        }
        Self { shared, url: String::new(), entrances }
    }

    /// The URL of the server or deployment, by way of the relay.
    pub fn url(&self) -> String {
        self.url.clone()
    }

    /// The address that leads to the only, or first, server.
    pub fn addr(&self) -> SocketAddr {
        self.entrances[0].0
    }

    /// The relay's address that leads to the server at `addr`.
    pub fn entrance_to(&self, addr: SocketAddr) -> SocketAddr {
        SocketAddr::new(addr.ip(), self.shared.ports[&addr.port()])
    }

    /// Applies `fault` to the next request that has each of `words` as a whole argument.
    ///
    /// A word such as `*acquire` stands for any argument with that ending.
    /// Several traps for the same words take successive requests.
    pub fn on_request(&self, words: &[&str], fault: Fault) -> Trap {
        Trap::set(&self.shared, words, Some(fault))
    }

    /// Counts the requests that have each of `words` from now on, and leaves them alone.
    pub fn watch(&self, words: &[&str]) -> Trap {
        Trap::set(&self.shared, words, None)
    }

    /// Lets nothing through, as in a partition. Connections stay open, and new ones are accepted.
    pub fn go_silent(&self) {
        self.shared
            .update(|state| state.silent_ports = self.shared.ports.keys().copied().collect());
    }

    /// Like [`Self::go_silent`], for the connections to one server.
    pub fn silence(&self, server: &Server) {
        self.shared.update(|state| state.silent_ports.push(server.port()));
    }

    /// Closes every connection, and each new one at once, as a proxy does whose server is down.
    pub fn refuse(&self) {
        self.shared.update(|state| state.refusing = true);
        self.cut_all();
    }

    /// Ends silence and refusal. What was sent meanwhile arrives now, as TCP would deliver it.
    pub fn come_back(&self) {
        self.shared.update(|state| {
            state.silent_ports.clear();
            state.refusing = false;
        });
    }

    /// Closes every connection, and says how many there were.
    pub fn cut_all(&self) -> usize {
        self.shared.cut(|_| true)
    }

    /// Closes the connections that have subscribed to something, and says how many there were.
    pub fn cut_subscribers(&self) -> usize {
        self.shared.cut(Connection::is_subscriber)
    }

    /// Adds `delay` to every round trip, half in each direction. Requests still overlap.
    pub fn set_round_trip(&self, delay: Duration) {
        self.shared.update(|state| state.one_way_delay = delay / 2);
    }

    /// How many connections clients have open.
    pub fn open_connections(&self) -> usize {
        self.shared.state.lock().connections.len()
    }

    /// How many connections clients have ever made.
    pub fn total_connections(&self) -> usize {
        self.shared.state.lock().accepted
    }
}

impl Drop for Relay {
    fn drop(&mut self) {
        self.shared.update(|state| state.closed = true);
        self.cut_all();
        for (entrance, _) in &self.entrances {
            // Wakes the thread that waits in `accept`.
            let _ = TcpStream::connect(entrance);
        }
    }
}

impl Shared {
    fn update<T>(&self, change: impl FnOnce(&mut State) -> T) -> T {
        let result = change(&mut self.state.lock());
        self.changed.notify_all();
        result
    }

    /// Returns false if the relay was dropped first.
    fn wait_until(&self, ready: impl Fn(&State) -> bool) -> bool {
        let mut state = self.state.lock();
        self.changed.wait_while(&mut state, |state| !state.closed && !ready(state));
        !state.closed
    }

    fn cut(&self, chosen: impl Fn(&Connection) -> bool) -> usize {
        let mut state = self.state.lock();
        state
            .connections
            .extract_if(.., |connection| chosen(connection))
            .map(|connection| connection.cut())
            .count()
    }
}

fn accept(listener: &TcpListener, server: SocketAddr, shared: &Arc<Shared>) {
    for client in listener.incoming().flatten() {
        let upstream = TcpStream::connect(server);
        let mut state = shared.state.lock();
        if state.closed {
            return;
        }
        state.accepted += 1;
        if let (Ok(upstream), false) = (upstream, state.refusing) {
            state.connections.push(Connection::start(client, upstream, server.port(), shared));
        }
    }
}
