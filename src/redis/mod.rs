//! Gets operations to the right Redis server and back. The only place that names fred.
//!
//! Each connection is a standalone fred client that never reconnects, resends or follows a redirect:
//! fred's own recovery can run a script twice, and in a cluster give a caller another's reply.

mod batch;
mod channels;
mod connection;
mod contacts;
mod discovery;
mod failure;
mod flight;
mod hush;
mod job;
mod lane;
mod parts;
mod polling;
mod postponed;
mod pump;
mod recovery;
mod routes;
mod scan;
mod spare;
mod subscriber;
mod transport;
mod vigil;
mod watcher;

pub(crate) use self::{
    channels::Channel,
    failure::{Failure, Fault},
    job::{Answer, Job, Outcome, leaves_doubt},
    transport::{Side, Transport},
};

/// The cluster slot of a key or channel.
pub(crate) fn slot(key: &[u8]) -> u16 {
    fred::util::redis_keyslot(key)
}
