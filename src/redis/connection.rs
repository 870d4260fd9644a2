//! One connection to one server. When it breaks, it stays broken.

use std::{
    future::poll_fn,
    pin::Pin,
    task::{Context, Poll},
    time::Duration,
};

use fred::{
    error::{Error as FredError, ErrorKind},
    prelude::{Client, ClientLike},
    socket2::TcpKeepalive,
    types::{
        ClusterHash, ConnectHandle, CustomCommand, Resp3Frame as Frame, Value,
        config::{self, ConnectionConfig, PerformanceConfig, ServerConfig, TcpConfig},
    },
};

use super::{Failure, Fault};
use crate::{Config, Credentials, config::Address};

/// What a connection is for.
#[derive(Clone, Copy)]
pub(super) enum Purpose<'a> {
    Commands,
    /// Commands, with small writes joined into few packets.
    Bulk,
    Subscriptions,
    Sentinel(&'a Credentials),
}

pub(super) struct Connection {
    pub client: Client,
    pub address: Address,
    pub joins_writes: bool,
    router: ConnectHandle,
    ended: Option<Failure>,
}

impl Connection {
    /// Connects, logs in and selects the database, all within `timeout`.
    pub async fn open(
        config: &Config,
        address: &Address,
        purpose: Purpose<'_>,
        timeout: Duration,
    ) -> Result<Self, Failure> {
        let opening = async {
            let credentials = match purpose {
                Purpose::Sentinel(credentials) => credentials.clone(),
                _ => data_credentials(config).await?,
            };
            let client = client(config, address, purpose, credentials);
            let router = client.connect();
            let (address, joins_writes) = (address.clone(), matches!(purpose, Purpose::Bulk));
            let mut connection = Self { client, address, joins_writes, router, ended: None };
            if config.database != 0 && matches!(purpose, Purpose::Commands | Purpose::Bulk) {
                connection.ask("SELECT", [&*config.database.to_string()], timeout).await?;
            } else {
                connection.ask("PING", [""; 0], timeout).await?;
            }
            if let Some(name) = &config.client_name {
                // Only a label, which a restricted server may refuse.
                let _ = connection.ask("CLIENT", ["SETNAME", name], timeout).await;
            }
            Ok(connection)
        };
        let late =
            || Failure::unreachable(address, format_args!("no connection within {timeout:?}"));
        tokio::time::timeout(timeout, opening).await.unwrap_or_else(|_| Err(late()))
    }

    /// Sends a command when first polled. An error reply is a frame like any other. The future may
    /// never finish if the connection has ended, so watch [`poll_ended`](Self::poll_ended) too.
    pub fn send(
        &self,
        command: &'static str,
        arguments: Vec<Value>,
    ) -> impl Future<Output = Result<Frame, FredError>> + Send + use<> {
        let client = self.client.clone();
        let command = CustomCommand::new_static(command, ClusterHash::Random, false);
        async move { client.custom_raw(command, arguments).await }
    }

    /// Sends a command and awaits its reply. An error reply is [`Fault::Refused`].
    pub async fn ask(
        &mut self,
        command: &'static str,
        arguments: impl IntoIterator<Item: Into<Value>>,
        timeout: Duration,
    ) -> Result<Frame, Failure> {
        let reply = self.send(command, arguments.into_iter().map(Into::into).collect());
        match self.finish(reply, timeout).await? {
            Frame::SimpleError { data, .. } => {
                Err(Failure::refused(format_args!("{}: {data}", self.address)))
            }
            frame => Ok(frame),
        }
    }

    /// Awaits something that fred does on this connection, unless it ends or `timeout` passes.
    pub async fn finish<T>(
        &mut self,
        work: impl Future<Output = Result<T, FredError>>,
        timeout: Duration,
    ) -> Result<T, Failure> {
        // When fred fails a command, the router's result has the better reason.
        let result = tokio::select! {
            biased;
            Ok(value) = work => Some(Ok(value)),
            failure = self.ended() => Some(Err(failure)),
            () = tokio::time::sleep(timeout) => None,
        };
        result.unwrap_or_else(|| Err(self.silent(timeout)))
    }

    pub fn abort_handle(&self) -> tokio::task::AbortHandle {
        self.router.abort_handle()
    }

    pub fn silent(&self, timeout: Duration) -> Failure {
        Failure::unreachable(&self.address, format_args!("no answer within {timeout:?}"))
    }

    pub fn ended(&mut self) -> impl Future<Output = Failure> {
        poll_fn(|cx| self.poll_ended(cx))
    }

    pub fn poll_ended(&mut self, cx: &mut Context<'_>) -> Poll<Failure> {
        if let Some(failure) = &self.ended {
            return Poll::Ready(failure.clone());
        }
        let failure = match std::task::ready!(Pin::new(&mut self.router).poll(cx)) {
            Ok(Err(error)) => explain(&self.address, &error),
            _ => Failure::unreachable(&self.address, "the connection was closed"),
        };
        Poll::Ready(self.ended.insert(failure).clone())
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.router.abort();
    }
}

pub(super) async fn data_credentials(config: &Config) -> Result<Credentials, Failure> {
    match &config.credentials_provider {
        Some(provider) => provider().await.map_err(|cause| {
            Failure::new(
                Fault::Unreachable,
                format_args!("the credentials provider failed: {cause}"),
            )
        }),
        None => Ok(config.credentials.clone()),
    }
}

fn explain(address: &Address, error: &FredError) -> Failure {
    let details = error.details();
    if *error.kind() == ErrorKind::Auth || details.starts_with("ERR AUTH") {
        Failure::refused(format_args!("{address}: {details} (check the user name and password)"))
    } else if details.starts_with("NOPERM") || details.starts_with("DENIED") {
        Failure::refused(format_args!("{address}: {details}"))
    } else if details.contains("Certificate") {
        Failure::refused(format_args!("{address}: {details} (check the CA and the certificates)"))
    } else {
        Failure::unreachable(address, details)
    }
}

fn client(
    config: &Config,
    address: &Address,
    purpose: Purpose<'_>,
    credentials: Credentials,
) -> Client {
    let server = match address {
        Address::Tcp { host, port } => ServerConfig::new_centralized(host.as_str(), *port),
        Address::Unix(path) => ServerConfig::Unix { path: path.clone() },
    };
    // fred logs in only if there is a password, and would run as the default user.
    let password =
        credentials.password.or_else(|| credentials.username.as_ref().map(|_| String::new()));
    let server = config::Config {
        server,
        username: credentials.username,
        password,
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
            nodelay: Some(!matches!(purpose, Purpose::Bulk)),
            // What is unsent when we give a connection up must not be delivered later.
            linger: Some(Duration::ZERO),
            keepalive: Some(TcpKeepalive::new().with_time(Duration::from_secs(30))),
            ..Default::default()
        },
        ..Default::default()
    };
    let broadcast_channel_capacity =
        if matches!(purpose, Purpose::Subscriptions) { 1024 } else { 1 };
    let performance = PerformanceConfig { broadcast_channel_capacity, ..Default::default() };
    Client::new(server, Some(performance), Some(connection), None)
}

/// A string or number in a reply, as text.
pub(super) fn text(frame: &Frame) -> Option<String> {
    match frame {
        Frame::BlobString { data, .. } | Frame::SimpleString { data, .. } => {
            Some(String::from_utf8_lossy(data).into_owned())
        }
        Frame::Number { data, .. } => Some(data.to_string()),
        _ => None,
    }
}

pub(super) fn number<T: TryFrom<i64>>(frame: &Frame) -> Option<T> {
    match frame {
        Frame::Number { data, .. } => Some(*data),
        _ => text(frame)?.parse().ok(),
    }
    .and_then(|number| T::try_from(number).ok())
}

/// The items of an array; none for anything else.
pub(super) fn items(frame: &Frame) -> &[Frame] {
    match frame {
        Frame::Array { data, .. } => data,
        _ => &[],
    }
}
