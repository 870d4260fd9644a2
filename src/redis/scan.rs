//! Walks the hashes on every master with `SCAN`, on connections of its own.

use super::{
    Failure, Transport,
    connection::{Connection, Purpose, items, text},
};
use crate::config::Address;

/// Keys that one `SCAN` looks at: well under a millisecond of Redis's time.
const STRIDE: &str = "500";

pub(crate) struct Scan<'a> {
    transport: &'a Transport,
    pattern: &'a str,
    masters: Vec<Address>,
    /// The master that is being walked, and the cursor.
    place: Option<(Connection, String)>,
}

impl Transport {
    pub fn scan_hashes<'a>(&'a self, pattern: &'a str) -> Scan<'a> {
        let masters = self.nodes().iter().map(|node| node.address.clone()).collect();
        Scan { transport: self, pattern, masters, place: None }
    }
}

impl Scan<'_> {
    /// Some more keys, or `None` at the end. A key may come twice.
    pub async fn next_page(&mut self) -> Result<Option<Vec<String>>, Failure> {
        self.transport.check_open()?;
        let config = &self.transport.config;
        let (mut connection, cursor) = match self.place.take() {
            Some(place) => place,
            None => {
                let Some(master) = self.masters.pop() else { return Ok(None) };
                let timeout = config.connect_timeout;
                (Connection::open(config, &master, Purpose::Commands, timeout).await?, "0".into())
            }
        };
        let arguments = [&cursor, "MATCH", self.pattern, "COUNT", STRIDE, "TYPE", "hash"];
        let reply = connection.ask("SCAN", arguments, config.response_timeout).await?;
        let [cursor, keys] = items(&reply) else {
            return Err(Failure::refused("the reply to SCAN is unreadable"));
        };
        self.place = text(cursor).filter(|cursor| cursor != "0").map(|cursor| (connection, cursor));
        Ok(Some(items(keys).iter().filter_map(text).collect()))
    }
}
