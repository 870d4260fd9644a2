//! Connections for questions to any server, opened when first needed and kept while they work.

use std::{
    cell::{Cell, RefCell},
    collections::HashMap,
    rc::Rc,
};

use futures_util::future::join_all;

use super::{
    connection::{Connection, Connector, Purpose},
    failure::{Failure, Fault},
    server::{eviction_policy, info},
};
use crate::config::{Address, Credentials, Topology};

pub(super) struct Contacts {
    pub connector: Rc<Connector>,
    connections: RefCell<HashMap<Address, Rc<Connection>>>,
    /// Tells whoever looks at a data node which process the client is in.
    connection_name: String,
    warned_of_eviction: Cell<bool>,
}

impl Contacts {
    pub fn new(connector: Rc<Connector>, connection_name: String) -> Self {
        let (connections, warned_of_eviction) = Default::default();
        Self { connector, connections, connection_name, warned_of_eviction }
    }

    /// Closes the connections that `keep` does not choose.
    pub fn retain(&self, keep: impl Fn(&Address) -> bool) {
        self.connections.borrow_mut().retain(|address, _| keep(address));
    }

    /// Has `ask` put its questions to a data node.
    pub async fn node<T>(
        &self,
        address: &Address,
        ask: impl AsyncFnOnce(&Connection) -> Result<T, Failure>,
    ) -> Result<T, Failure> {
        self.with(address, self.open_node(address), ask).await
    }

    /// Has `ask` put its questions to a sentinel.
    pub async fn sentinel<T>(
        &self,
        address: &Address,
        ask: impl AsyncFnOnce(&Connection) -> Result<T, Failure>,
    ) -> Result<T, Failure> {
        self.with(address, self.open_sentinel(address), ask).await
    }

    async fn with<T>(
        &self,
        address: &Address,
        open: impl Future<Output = Result<Connection, Failure>>,
        ask: impl AsyncFnOnce(&Connection) -> Result<T, Failure>,
    ) -> Result<T, Failure> {
        let kept = self.connections.borrow().get(address).filter(|kept| !kept.is_broken()).cloned();
        let connection = match kept {
            Some(connection) => connection,
            None => Rc::new(open.await?),
        };
        self.connections.borrow_mut().insert(address.clone(), connection.clone());
        let answer = ask(&connection).await;
        // The login has expired, and only a new connection gets new credentials.
        if answer.as_ref().is_err_and(|failure| failure.cause.contains("NOAUTH")) {
            self.retain(|other| other != address);
        }
        answer
    }

    /// Also names the connection, and warns if the server evicts keys. The server may refuse both.
    async fn open_node(&self, address: &Address) -> Result<Connection, Failure> {
        let server = self.connector.open(address, Purpose::Monitoring).await?;
        let limit = self.connector.monitoring_timeout();
        let name = async {
            // fred has asked for the id too, so a user who may not use CLIENT adds nothing to the ACL log.
            server.ask("CLIENT", ["ID"], limit).await?;
            server.ask("CLIENT", ["SETNAME", &self.connection_name], limit).await
        };
        let (_, memory) = tokio::join!(name, info(&server, "memory", limit));
        if let Some(policy) = eviction_policy(&memory.unwrap_or_default())
            && !self.warned_of_eviction.replace(true)
        {
            tracing::warn!(
                server = %address, policy,
                "the server can evict held locks; set maxmemory-policy to noeviction"
            );
        }
        Ok(server)
    }

    /// As in Redisson, a sentinel gets a password only if it wants one.
    async fn open_sentinel(&self, address: &Address) -> Result<Connection, Failure> {
        let open = async |login: &Credentials| {
            self.connector.open(address, Purpose::Sentinel(login)).await
        };
        let is_refused = |opened: &Result<Connection, Failure>| {
            opened.as_ref().is_err_and(|failure| failure.fault == Fault::Refused)
        };
        let mut opened = open(&Credentials::default()).await;
        if !is_refused(&opened) {
            return opened;
        }
        let mut logins = match &self.connector.config.topology {
            Topology::Sentinel { credentials: Some(own), .. } => vec![own.clone()],
            _ => {
                let data = self.connector.credentials().await?;
                vec![Credentials { username: None, ..data.clone() }, data]
            }
        };
        logins.dedup();
        for login in &logins {
            if is_refused(&opened) {
                opened = open(login).await;
            }
        }
        opened
    }
}

/// Awaits all the questions. Fails only if none is answered.
pub(super) async fn answers<T>(
    questions: impl Iterator<Item: Future<Output = Result<T, Failure>>>,
) -> Result<Vec<T>, Failure> {
    let (mut answers, mut failures) = (Vec::new(), Vec::new());
    for result in join_all(questions).await {
        match result {
            Ok(answer) => answers.push(answer),
            Err(failure) => failures.push(failure),
        }
    }
    Failure::most_telling(failures).filter(|_| answers.is_empty()).map_or(Ok(answers), Err)
}
