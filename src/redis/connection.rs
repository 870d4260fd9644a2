//! One connection to one server. When it breaks, it stays broken.
//!
//! Each is a standalone fred client that never reconnects, resends or follows a redirect: fred's own
//! recovery can run a script twice, and in a cluster give a caller another's reply.

use std::{cell::Cell, net::IpAddr, panic::AssertUnwindSafe, pin::pin, sync::Arc, time::Duration};

use fred::{
    error::{Error as FredError, ErrorKind},
    prelude::{Client, ClientLike},
    socket2::TcpKeepalive,
    types::{
        ClusterHash, CustomCommand, Value,
        config::{self, ConnectionConfig, PerformanceConfig, Server, ServerConfig, TcpConfig},
    },
};
use futures_util::{
    FutureExt, StreamExt,
    future::{LocalBoxFuture, Shared},
    stream::FuturesUnordered,
};
use tokio::{
    sync::watch,
    task::AbortHandle,
    time::{sleep, timeout},
};

use super::{
    dns::Dns,
    failure::{Failure, Fault},
    frame::Frame,
};
use crate::{
    clock::Tick,
    config::{Address, Config, Credentials},
    state::backoff,
};

/// How long a name's address may be silent before the next is tried beside it.
const NEXT_ADDRESS_AFTER: Duration = Duration::from_millis(500);
/// An idle connection is pinged this often, so that no gateway or server forgets it, and so that a dead
/// one is replaced before it is needed.
pub(super) const PING_INTERVAL: Duration = Duration::from_millis(900);

/// What a connection is for.
#[derive(Clone, Copy)]
pub(super) enum Purpose<'a> {
    Commands,
    Renewals,
    Subscriptions,
    /// Questions about a data node.
    Monitoring,
    Sentinel(&'a Credentials),
}

/// Opens a client's connections.
pub(super) struct Connector {
    pub config: Arc<Config>,
    pub dns: Dns,
    /// The shortest time that a handshake has taken, which is a measure of the link.
    pub handshake: Cell<Duration>,
}

pub(super) struct Connection {
    pub client: Client,
    pub address: Address,
    pub ip: Option<IpAddr>,
    task: AbortHandle,
    ended: Shared<LocalBoxFuture<'static, Failure>>,
    silent: Cell<bool>,
}

impl Connector {
    pub fn new(config: Arc<Config>) -> Self {
        Self { dns: Dns::new(config.clone()), handshake: config.connect_timeout.into(), config }
    }

    /// Connects, logs in and selects the database, all within the connect timeout.
    pub async fn open(&self, to: &Address, purpose: Purpose<'_>) -> Result<Connection, Failure> {
        let opening = async {
            let credentials = match purpose {
                Purpose::Sentinel(credentials) => credentials.clone(),
                _ => self.credentials().await?,
            };
            let Address::Tcp { host, .. } = to else {
                return self.open_at(to, None, purpose, &credentials).await;
            };
            let not_found = |error| Failure::unreachable(to, format_args!("no such host: {error}"));
            let addresses = self.dns.resolve(host).await.map_err(not_found)?;
            let open = async |ip| {
                let at = Some((ip, addresses.subscribe()));
                self.open_at(to, at, purpose, &credentials).await
            };
            let ips = addresses.borrow().clone();
            let connection = first_to_open(to, ips.into_iter().map(open)).await?;
            addresses.send_modify(|ips| ips.sort_by_key(|&ip| Some(ip) != connection.ip));
            Ok(connection)
        };
        let limit = self.config.connect_timeout;
        timeout(limit, opening).await.unwrap_or_else(|_| Err(not_connected(to, limit)))
    }

    pub async fn credentials(&self) -> Result<Credentials, Failure> {
        let Some(provide) = &self.config.credentials_provider else {
            return Ok(self.config.credentials.clone());
        };
        let provided = AssertUnwindSafe(async { provide().await }).catch_unwind().await;
        provided.unwrap_or_else(|_| Err("it panicked".into())).map_err(|cause| {
            Failure::new(
                Fault::Unreachable,
                format_args!("the credentials provider failed: {cause}"),
            )
        })
    }

    /// How long a server that is only asked about the topology may be silent. It must not hold up the
    /// news from the others for long.
    pub fn monitoring_timeout(&self) -> Duration {
        Duration::from_secs(1).max(self.handshake.get() * 4).min(self.config.response_timeout)
    }

    pub fn handshake_timeout(&self, purpose: Purpose<'_>) -> Duration {
        match purpose {
            Purpose::Commands | Purpose::Subscriptions => self.config.connect_timeout,
            // An attempt that began during a cut must not use up what is left of the leases.
            Purpose::Renewals => self.monitoring_timeout().max(self.config.watchdog_timeout / 12),
            Purpose::Monitoring | Purpose::Sentinel(_) => self.monitoring_timeout(),
        }
    }

    /// Opens a connection to one IP address. A certificate may have the name that the node goes by, or,
    /// as on services whose nodes announce IP addresses, one that was configured.
    async fn open_at(
        &self,
        to: &Address,
        at: Option<(IpAddr, watch::Receiver<Vec<IpAddr>>)>,
        purpose: Purpose<'_>,
        credentials: &Credentials,
    ) -> Result<Connection, Failure> {
        let open = async |tls_name: &Address| {
            let client =
                fred_client(&self.config, to, at.as_ref().map(|at| at.0), tls_name, credentials);
            self.shake_hands(Connection::start(client, to, at.clone()), purpose).await
        };
        let mut opened = open(to).await;
        let configured = self.config.topology.addresses();
        for name in configured.iter().filter(|_| !configured.contains(to)) {
            if opened.as_ref().is_err_and(|failure| failure.cause.contains("not valid for name")) {
                opened = open(name).await;
            }
        }
        opened
    }

    async fn shake_hands(
        &self,
        connection: Connection,
        purpose: Purpose<'_>,
    ) -> Result<Connection, Failure> {
        let (config, started) = (&self.config, Tick::now());
        let limit = self.handshake_timeout(purpose);
        if config.database != 0 && !matches!(purpose, Purpose::Subscriptions | Purpose::Sentinel(_))
        {
            connection
                .ask("SELECT", [config.database.to_string()], limit)
                .await
                .map_err(hung_up)?;
        } else {
            connection.ask("PING", [""; 0], limit).await.map_err(hung_up)?;
        }
        self.handshake.set(self.handshake.get().min(started.elapsed()));
        if let Some(name) = &config.client_name {
            // Only a label, which a restricted server may refuse.
            let _ = connection.ask("CLIENT", ["SETNAME", name], limit).await;
        }
        Ok(connection)
    }

    /// Runs `session` again each time that it ends. It opens a connection, uses it until it fails, and
    /// returns whether it was of any use. If not, the next waits for a back-off.
    pub async fn reconnect_forever(&self, mut session: impl AsyncFnMut() -> bool) {
        let longest = (self.config.watchdog_timeout / 24).min(Duration::from_millis(500));
        let mut pauses = 0;
        loop {
            if session().await {
                pauses = 0;
            } else {
                sleep(backoff(Duration::from_millis(20), longest, pauses)).await;
                pauses += 1;
            }
        }
    }
}

/// fred always sends `CLIENT ID` and `INFO` as it connects, and twemproxy hangs up on those.
fn hung_up(failure: Failure) -> Failure {
    match failure.cause.strip_suffix("Connection closed.") {
        Some(server) => Failure::new(
            failure.fault,
            format_args!(
                "{server}it hung up during the handshake (twemproxy always does, and is not supported)"
            ),
        ),
        None => failure,
    }
}

fn not_connected(to: &Address, limit: Duration) -> Failure {
    Failure::unreachable(to, format_args!("no connection within {limit:?}"))
}

/// Starts the attempts one after another, each when the last has failed or is slow.
async fn first_to_open(
    to: &Address,
    mut attempts: impl Iterator<Item: Future<Output = Result<Connection, Failure>>>,
) -> Result<Connection, Failure> {
    let (mut started, mut failures) = (FuturesUnordered::new(), Vec::new());
    loop {
        started.extend(attempts.next());
        match timeout(NEXT_ADDRESS_AFTER, started.next()).await {
            Ok(Some(Ok(connection))) => return Ok(connection),
            Ok(Some(Err(failure))) => failures.push(failure),
            Ok(None) => break,
            Err(_slow) => {}
        }
    }
    Err(Failure::most_telling(failures).unwrap_or_else(|| Failure::unreachable(to, "no address")))
}

impl Connection {
    /// The connection ends when fred's task does, or when its IP address leaves the name's answer.
    fn start(
        client: Client,
        to: &Address,
        at: Option<(IpAddr, watch::Receiver<Vec<IpAddr>>)>,
    ) -> Self {
        let (task, address, ip) = (client.connect(), to.clone(), at.as_ref().map(|at| at.0));
        let abort = task.abort_handle();
        let moved = async move {
            let (ip, mut answers) = at?;
            answers.wait_for(|answer| !answer.contains(&ip)).await.ok().map(|_| ip)
        };
        let ended = async move {
            tokio::select! {
                result = task => match result {
                    Ok(Err(error)) => explain(&address, &error),
                    _ => Failure::unreachable(&address, "the connection was closed"),
                },
                Some(ip) = moved => {
                    Failure::unreachable(&address, format_args!("the name has moved away from {ip}"))
                }
            }
        };
        let (ended, silent) = (ended.boxed_local().shared(), Cell::new(false));
        Self { client, address: to.clone(), ip, task: abort, ended, silent }
    }

    /// Sends a command when first polled. An error reply is a frame like any other. The future may
    /// never finish if the connection has ended, so watch [`ended`](Self::ended) too.
    pub fn send(
        &self,
        command: &'static str,
        arguments: Vec<Value>,
    ) -> impl Future<Output = Result<Frame, FredError>> + use<> {
        let client = self.client.clone();
        let command = CustomCommand::new_static(command, ClusterHash::Random, false);
        async move { client.custom_raw(command, arguments).await }
    }

    /// Sends a command and awaits its reply. An error reply is a failure.
    pub async fn ask(
        &self,
        command: &'static str,
        arguments: impl IntoIterator<Item: Into<Value>>,
        limit: Duration,
    ) -> Result<Frame, Failure> {
        let reply = self.send(command, arguments.into_iter().map(Into::into).collect());
        match self.finish(reply, limit).await? {
            Frame::SimpleError { data, .. } => Err(Failure::replied(&self.address, &data)),
            frame => Ok(frame),
        }
    }

    /// Awaits something that fred does on this connection, unless it ends or `limit` passes.
    pub async fn finish<T>(
        &self,
        work: impl Future<Output = Result<T, FredError>>,
        limit: Duration,
    ) -> Result<T, Failure> {
        // When fred fails a command, the result of its task has the better reason.
        tokio::select! {
            biased;
            failure = self.ended() => Err(failure),
            Ok(value) = pin!(work) => Ok(value),
            () = sleep(limit) => Err(self.timed_out(limit)),
        }
    }

    pub fn timed_out(&self, limit: Duration) -> Failure {
        self.silent.set(true);
        Failure::unreachable(&self.address, format_args!("no answer within {limit:?}"))
    }

    pub fn ended(&self) -> impl Future<Output = Failure> + Unpin + use<> {
        self.ended.clone()
    }

    pub fn is_broken(&self) -> bool {
        self.silent.get() || self.ended().now_or_never().is_some()
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.task.abort();
    }
}

fn explain(address: &Address, error: &FredError) -> Failure {
    // A server that lacks `AUTH` repeats its arguments, and so the password.
    let details =
        plain_words(error.details().split(", with args beginning").next().unwrap_or_default());
    if *error.kind() == ErrorKind::Auth || details.starts_with("ERR AUTH") {
        Failure::refused(address, format_args!("{details} (check the user name and password)"))
    } else if details.starts_with("NOPERM") || details.starts_with("DENIED") {
        Failure::refused(address, details)
    } else if details.contains("certificate") {
        Failure::refused(address, format_args!("{details} (check the CA and the certificates)"))
    } else {
        Failure::unreachable(address, details)
    }
}

/// fred keeps only the `Debug` text of an I/O or TLS error, such as `Os { code: 111, kind:
/// ConnectionRefused, message: "Connection refused" }`. This gives its message, or else spells out the
/// names in it.
fn plain_words(details: &str) -> String {
    if !["Os {", "Custom {", "Error {", "Kind("].iter().any(|start| details.starts_with(start)) {
        return details.to_owned();
    }
    let inner =
        ["message: ", "error: ", "Kind("].iter().find_map(|label| details.split_once(label));
    let inner = inner.map_or(details, |(_, inner)| inner);
    if let Some(quoted) = inner.strip_prefix('"') {
        return quoted.split('"').next().unwrap_or_default().to_owned();
    }
    let mut words = String::new();
    for letter in inner.split(['{', ')', '}']).next().unwrap_or_default().trim().chars() {
        match letter {
            '(' => words.push(':'),
            'A'..='Z' => words.extend([' ', letter.to_ascii_lowercase()]),
            _ => words.push(letter),
        }
    }
    words.trim().to_owned()
}

fn fred_client(
    config: &Config,
    to: &Address,
    ip: Option<IpAddr>,
    #[cfg_attr(not(feature = "tls"), allow(unused_variables))] tls_name: &Address,
    credentials: &Credentials,
) -> Client {
    let server = match to {
        Address::Unix(path) => ServerConfig::Unix { path: path.clone() },
        Address::Tcp { host, port } => {
            let server = Server::new(ip.map_or_else(|| host.clone(), |ip| ip.to_string()), *port);
            #[cfg(feature = "tls")]
            let server = Server { tls_server_name: tls_name.host().map(Into::into), ..server };
            ServerConfig::Centralized { server }
        }
    };
    let Credentials { username, password } = credentials.clone();
    let server = config::Config {
        server,
        // fred logs in only if there is a password, and would run as the default user.
        password: password.or_else(|| username.as_ref().map(|_| String::new())),
        username,
        #[cfg(feature = "tls")]
        tls: config.tls.as_ref().map(|tls| (**tls).clone().into()),
        ..Default::default()
    };
    let connection = ConnectionConfig {
        max_command_attempts: 1,
        max_redirections: 0,
        connection_timeout: config.connect_timeout,
        internal_command_timeout: config.connect_timeout,
        tcp: TcpConfig {
            nodelay: Some(true),
            // What is unsent when we give a connection up must not be delivered later.
            linger: Some(Duration::ZERO),
            keepalive: Some(TcpKeepalive::new().with_time(Duration::from_secs(30))),
            ..Default::default()
        },
        ..Default::default()
    };
    let performance = PerformanceConfig { broadcast_channel_capacity: 256, ..Default::default() };
    Client::new(server, Some(performance), Some(connection), None)
}
