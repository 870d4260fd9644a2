//! What every kind of lock must say about itself, so that waiting and holding are written once.

use std::time::Duration;

use bytes::Bytes;

use super::{
    names::Names,
    operation::{Effect, Operation},
    script::LOCK,
};

/// Something that can be waited for and held.
pub(crate) trait Kind: Send + Sync {
    fn names(&self) -> &Names;

    fn traits(&self) -> Traits;

    /// What tells it from other locks on its server: the key, and for a group lock also its values.
    fn identity(&self) -> &Bytes {
        &self.names().key
    }

    /// The operation for one step of the hold that Redis knows as `field`.
    fn step(&self, field: &Bytes, step: Step<'_>) -> Operation;

    /// How Redis knows a hold of `owner`, which is `<client id>:<number>`.
    fn field(&self, owner: Bytes) -> Bytes {
        owner
    }

    /// Where a waiter hears of a release; `None` if it must poll. Only a fair lock has a channel for
    /// each `waiter`.
    fn channel(&self, waiter: &Bytes) -> Option<Bytes>;
}

/// A [`Kind`] with an owner whom anybody can ask about, or remove.
pub(crate) trait LockKind: Kind {
    /// Replies with a list for [`HolderField::parse`](super::HolderField::parse).
    fn holders(&self) -> Operation {
        self.names().operation(&LOCK, "lock.holders", Effect::Reads)
    }

    /// Whether a field of that list is a holder of this lock, and not of its other side.
    fn is_holder(&self, _field: &str) -> bool {
        true
    }

    /// Replies as `holders` would have.
    fn force_unlock(&self) -> Operation;

    /// Ends the hold of `owner`, who may be anybody. Replies with a number if there was one.
    fn force_release(&self, owner: Bytes) -> Operation {
        Operation { effect: Effect::Breaks, ..self.step(&self.field(owner), Step::Release) }
    }

    /// Reads the latest fencing token, if the kind has any.
    fn token(&self) -> Option<Operation> {
        None
    }
}

/// One step in the life of a hold.
#[derive(Clone, Copy)]
pub(crate) enum Step<'a> {
    /// `writer` is the caller's own write hold, under which it wants to read.
    Acquire {
        lease: Duration,
        place: Option<Place<'a>>,
        writer: Option<&'a Bytes>,
    },
    /// Takes over the hold that Redis knows as `from`, and renews it.
    Adopt {
        from: &'a Bytes,
        lease: Duration,
    },
    /// Takes or keeps a place in a fair lock's queue.
    Queue(Place<'a>),
    /// Undoes whatever `Acquire` and `Queue` may have done, when no grant is known of.
    Withdraw(Option<Place<'a>>),
    SetCount(u32),
    Count,
    Renew(Duration),
    /// Renews during a streak, and replies with the number of clients that listen for a release.
    Confirm(Duration),
    /// Leaves the hold to run out, under its [`left`](super::left) field.
    ExpireIn(Duration),
    /// Replies with the number of clients that heard of it.
    Release,
}

/// A waiter's claim to a place in a fair lock's queue in Redis.
#[derive(Clone, Copy)]
pub(crate) struct Place<'a> {
    /// Its name in the queue.
    pub waiter: &'a Bytes,
    /// How long Java should keep the place, beyond the holder's lease.
    pub allowance: Duration,
    /// The time since this waiter last renewed the place.
    pub waited: Duration,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Traits {
    pub family: Family,
    pub access: Access,
    pub expiry: Expiry,
    /// Whether a release is published. If not, waiters poll.
    pub announced: bool,
    /// Whether each hold gets a new fencing token.
    pub fenced: bool,
}

impl Traits {
    pub(super) const fn exclusive(family: Family, announced: bool) -> Self {
        Self { family, access: Access::Exclusive, expiry: Expiry::Lease, announced, fenced: false }
    }

    /// Whether one field in Redis can serve a streak of local holds. A fair lock's order is in Redis,
    /// and a fenced hold needs a token of its own.
    pub fn allows_streaks(self) -> bool {
        self.access == Access::Exclusive && self.family != Family::Fair && !self.fenced
    }
}

/// Kinds of one family and identity share a wait queue.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Family {
    Plain,
    Fair,
    ReadWrite,
    Timestamp,
    Group,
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
