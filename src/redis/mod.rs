//! Gets operations to the right Redis server and back, on the client's I/O thread. This is the only
//! place that names fred.
//!
//! A [`Request`] goes from [`Redis`] to the `router`, which knows the masters, and on to the `pipeline`
//! of one connection. The `monitor` keeps the router up to date, and a `subscriber` for each master
//! receives messages.

mod call;
mod client;
mod connection;
mod contacts;
mod discovery;
mod dns;
mod failure;
mod frame;
mod introduction;
mod monitor;
mod node;
mod pipeline;
mod query;
mod recovery;
mod request;
mod router;
mod server;
mod sharing;
mod subscriber;

pub(crate) use self::{
    client::{Redis, Subscription},
    failure::{Failure, Fault},
    frame::field as info_field,
    introduction::eviction_policy,
    request::{Answer, Outcome, Request, Route, leaves_doubt},
};
