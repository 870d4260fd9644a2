//! What each kind of lock asks of Redis: names, operations and replies. No I/O and no clock.

mod counters;
mod exclusive;
mod fair;
pub(crate) mod inspect;
mod message;
mod names;
mod operation;
mod parts;
mod read_write;
mod script;
mod timestamp;

use std::time::Duration;

use bytes::Bytes;

pub(crate) use self::{
    counters::{Latch, Permits, Receipt, Semaphore, Take, TakeIds},
    exclusive::Exclusive,
    fair::Fair,
    message::Voice,
    names::Names,
    operation::{Effect, Operation, Reply, Word},
    read_write::{Read, Write},
    script::SCRIPT,
    timestamp::Timestamp,
};

/// Something that can be waited for and held. It names the operation for each step and says how to
/// wait; `hold` does the rest.
pub(crate) trait Kind: Send + Sync {
    fn names(&self) -> &Names;

    fn traits(&self) -> Traits;

    fn step(&self, owner: &Bytes, step: Step<'_>) -> Operation;

    /// How Redis knows a hold: `<client id>:<number>`, unless the kind has its own form.
    fn owner(&self, client: &str, number: u64) -> Bytes {
        owner(client, number, "")
    }

    /// Where a waiter hears of a release; `None` if it must poll.
    fn channel(&self, owner: &Bytes) -> Option<Bytes>;
}

/// A [`Kind`] with an owner whom anybody can ask about, or remove.
pub(crate) trait LockKind: Kind {
    /// Replies with a list: the ms left, then each field and its count.
    fn holders(&self) -> Operation {
        self.names().read("query.holders")
    }

    /// Whether a field of that list is a holder of this lock, and not of its other side.
    fn is_holder(&self, _field: &str) -> bool {
        true
    }

    /// Replies as `holders` would have.
    fn force_unlock(&self) -> Operation;

    /// Reads the latest fencing token, if the kind has any.
    fn token(&self) -> Option<Operation> {
        None
    }
}

/// One step in the life of a hold.
#[derive(Clone, Copy)]
pub(crate) enum Step<'a> {
    /// `place` is for a caller that will wait; `writer` is the caller's own write hold.
    Acquire {
        lease: Duration,
        place: Option<Place>,
        writer: Option<&'a Bytes>,
    },
    /// Takes or keeps a place in Redis's queue. Only for [`Family::Fair`].
    Queue(Place),
    /// Undoes whatever `Acquire` and `Queue` may have done, or if `granted`, are known to have.
    Withdraw {
        allowance: Duration,
        granted: bool,
    },
    SetCount(u32),
    Count,
    Renew(Duration),
    ExpireIn(Duration),
    Release,
}

/// A waiter's claim to a place in a fair queue.
#[derive(Clone, Copy, Default)]
pub(crate) struct Place {
    /// How long Java should keep the place, beyond the holder's lease.
    pub allowance: Duration,
    /// The time since this waiter last renewed the place.
    pub waited: Duration,
}

/// Kinds of one family on one name share a local queue.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) enum Family {
    Plain,
    Fair,
    ReadWrite,
    Timestamp,
    Semaphore,
    Latch,
}

/// How many can hold it at once.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Access {
    Exclusive,
    /// Any number, once one is let in.
    Shared,
    /// Takes this many permits. A grant's reply is the number left.
    Permits(u32),
}

/// How a hold ends by itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Expiry {
    Never,
    Lease,
    /// A Java holder beside it can cut the lease to the watchdog timeout.
    SharedLease,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Traits {
    pub family: Family,
    pub access: Access,
    pub expiry: Expiry,
    /// The messages that a release publishes on the channel that all waiters share.
    pub messages: u32,
}

impl Traits {
    const fn exclusive(family: Family, messages: u32) -> Self {
        Self { family, access: Access::Exclusive, expiry: Expiry::Lease, messages }
    }
}

fn owner(client: &str, number: u64, suffix: &str) -> Bytes {
    let mut digits = itoa::Buffer::new();
    let parts = [client, ":", digits.format(number), suffix];
    // Spare capacity makes `Bytes` share the buffer at once, not on its first clone.
    let mut text = String::with_capacity(parts.iter().map(|part| part.len()).sum::<usize>() + 1);
    text.extend(parts);
    text.into()
}
