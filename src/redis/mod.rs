//! Gets operations to the right Redis server and back, on the client's I/O thread. This is the only
//! place that names fred.
//!
//! A [`Request`] goes from [`Redis`] to the `router`, which knows the masters, into a master's
//! `send_queue`, and through the `pipeline` of a connection from the `pool`.
//! The `monitor` keeps the router up to date, and a `subscriber` for each master
//! receives messages.

mod call;
mod client;
mod connection;
mod contacts;
mod discovery;
mod dns;
mod failure;
mod frame;
mod monitor;
mod node;
mod node_list;
mod pipeline;
mod pool;
mod query;
mod recovery;
mod request;
mod router;
mod send_queue;
mod server;
mod sharing;
mod subscriber;

pub(crate) use self::{
    client::{Redis, Subscription},
    failure::{Failure, Fault},
    frame::field as info_field,
    request::{Answer, Outcome, Request, Route, leaves_doubt},
    server::eviction_policy,
};
