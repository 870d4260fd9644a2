//! Connections for questions to any server, opened when first needed.

use std::{collections::HashMap, time::Duration};

use fred::types::{Resp3Frame as Frame, Value};
use parking_lot::Mutex;

use super::{
    Failure, Fault,
    connection::{Connection, Purpose, data_credentials},
};
use crate::{
    Config, Credentials,
    clock::Tick,
    config::{Address, Topology},
};

pub(super) struct Contacts<'a> {
    config: &'a Config,
    /// For each connection and each reply.
    pub timeout: Duration,
    connections: Mutex<HashMap<Address, Connection>>,
    /// The shortest time that a connection took to open.
    pub handshake: Mutex<Duration>,
}

impl<'a> Contacts<'a> {
    pub fn new(config: &'a Config) -> Self {
        Self {
            config,
            timeout: config.connect_timeout.min(config.response_timeout),
            connections: Mutex::default(),
            handshake: Mutex::new(config.connect_timeout),
        }
    }

    pub fn retain(&self, keep: impl Fn(&Address) -> bool) {
        self.connections.lock().retain(|address, _| keep(address));
    }

    pub fn is_connected(&self, address: &Address) -> bool {
        self.connections.lock().contains_key(address)
    }

    pub async fn ask(
        &self,
        address: &Address,
        command: &'static str,
        arguments: impl IntoIterator<Item: Into<Value>>,
    ) -> Result<Frame, Failure> {
        let kept = self.connections.lock().remove(address);
        let mut connection = match kept {
            Some(connection) => connection,
            None => self.open(address, command == "SENTINEL").await?,
        };
        let reply = connection.ask(command, arguments, self.timeout).await;
        let usable = |failure: &Failure| {
            failure.fault == Fault::Refused && !failure.cause.contains("NOAUTH")
        };
        if reply.as_ref().err().is_none_or(usable) {
            self.connections.lock().insert(address.clone(), connection);
        }
        reply
    }

    async fn open(&self, address: &Address, is_sentinel: bool) -> Result<Connection, Failure> {
        let started = Tick::now();
        let open = async |purpose: Purpose<'_>| {
            Connection::open(self.config, address, purpose, self.timeout).await
        };
        let connection = match &self.config.topology {
            // As in Redisson, a sentinel gets a password only if it wants one.
            Topology::Sentinel { credentials, .. } if is_sentinel => {
                let mut logins = vec![Credentials::default()];
                if let Some(own) = credentials {
                    logins.push(own.clone());
                } else {
                    let data = data_credentials(self.config).await?;
                    logins.extend([Credentials { username: None, ..data.clone() }, data]);
                    logins.dedup();
                }
                let mut opened = open(Purpose::Sentinel(&logins[0])).await;
                for login in &logins[1..] {
                    if opened.as_ref().is_err_and(|failure| failure.fault == Fault::Refused) {
                        opened = open(Purpose::Sentinel(login)).await;
                    }
                }
                opened
            }
            _ => open(Purpose::Commands).await,
        }?;
        let mut handshake = self.handshake.lock();
        *handshake = started.elapsed().min(*handshake);
        Ok(connection)
    }
}
