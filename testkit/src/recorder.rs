//! Recording what is published on a channel.

use crate::{Raw, Server};

/// A subscriber to one channel. It counts as a listener in what `PUBLISH` returns.
#[derive(Debug)]
pub struct Recorder {
    connection: Raw,
}

impl Recorder {
    /// Listens with `SUBSCRIBE`.
    pub fn classic(server: &Server, channel: &str) -> Self {
        Self::start(server, "SUBSCRIBE", channel)
    }

    /// Listens with `SSUBSCRIBE`, which needs Redis 7 and a node that serves the channel's slot.
    pub fn sharded(server: &Server, channel: &str) -> Self {
        Self::start(server, "SSUBSCRIBE", channel)
    }

    fn start(server: &Server, subscribe: &str, channel: &str) -> Self {
        let mut connection = server.raw();
        connection.cmd(&[subscribe, channel]);
        Self { connection }
    }

    /// Every message that this node has delivered since the last call, in order.
    pub fn take(&mut self) -> Vec<String> {
        // The pong queues behind them, so "nothing was published" needs no sleep.
        self.connection.send(&["PING"]).expect("ping the recorder's server");
        let mut messages = Vec::new();
        loop {
            let reply = self.connection.receive().expect("read a message");
            match reply.items()[0].text() {
                "pong" => return messages,
                "message" | "smessage" => messages.push(reply.items()[2].text().to_owned()),
                _ => panic!("the subscription ended: {reply:?}"),
            }
        }
    }
}
