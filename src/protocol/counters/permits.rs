//! The permit-expirable semaphore: `lua/permits.lua`.

use std::{sync::Arc, time::Duration};

use bytes::Bytes;

use super::{Receipt, Semaphore};
use crate::protocol::{Access, Effect, Expiry, Family, Kind, Names, Operation, Step, Traits, Word};

pub(crate) struct Permits {
    /// The counter alone is a semaphore's.
    pub counter: Arc<Semaphore>,
    granted: Bytes,
}

impl Permits {
    pub const ID_LEN: usize = 16;

    pub fn new(counter: Arc<Semaphore>) -> Self {
        Self { granted: counter.names.derived("", ":timeout"), counter }
    }

    fn operation(&self, name: &'static str, effect: Effect) -> Operation {
        self.counter.names.operation(name, effect).key(&self.granted)
    }

    fn leasing(&self, name: &'static str, ids: &Bytes, lease: Word) -> Operation {
        self.operation(name, Effect::Writes)
            .arg(ids)
            .arg(lease)
            .tombstone()
            .arg(&self.counter.channel)
    }

    /// `None` never ends.
    pub fn set_lease(&self, ids: &Bytes, lease: Option<Duration>) -> Operation {
        self.leasing("permits.expire_in", ids, lease.map_or(Word::Number(-1), Word::from))
    }

    /// Replies with the ms left, or -1 for a lease that never ends.
    pub fn remaining(&self, id: &Bytes) -> Operation {
        self.operation("permits.remaining", Effect::Reads).arg(id).arg(&self.counter.channel)
    }

    /// Replies with a list: available, granted, total.
    pub fn numbers(&self) -> Operation {
        self.operation("permits.numbers", Effect::Reads).arg(&self.counter.channel)
    }

    pub fn release_id(&self, receipt: &Receipt, id: &Bytes) -> Operation {
        let operation = receipt.stamp(self.operation("permits.release_id", Effect::Writes));
        operation.arg(id).arg(&self.counter.channel)
    }

    pub fn set(&self, receipt: &Receipt, total: i64) -> Operation {
        receipt
            .stamp(self.operation("permits.set", Effect::Writes))
            .arg(total)
            .arg(&self.counter.channel)
    }

    pub fn delete(&self, receipt: &Receipt) -> Operation {
        receipt.stamp(self.operation("permits.delete", Effect::Writes))
    }
}

/// One caller's hold on some permits. Its owner is their ids, joined.
pub(crate) struct TakeIds {
    pub permits: Arc<Permits>,
    pub ids: Bytes,
    /// Whether somebody else acquired them, so that taking them is only a renewal.
    pub adopted: bool,
}

impl Kind for TakeIds {
    fn names(&self) -> &Names {
        &self.permits.counter.names
    }

    fn traits(&self) -> Traits {
        let access = Access::Permits((self.ids.len() / Permits::ID_LEN) as u32);
        Traits { family: Family::Semaphore, access, expiry: Expiry::Lease, messages: 1 }
    }

    fn owner(&self, _: &str, _: u64) -> Bytes {
        self.ids.clone()
    }

    fn step(&self, ids: &Bytes, step: Step<'_>) -> Operation {
        let permits = &*self.permits;
        match step {
            Step::Acquire { lease, .. } if self.adopted => permits.set_lease(ids, Some(lease)),
            // A failed adoption leaves the permit to whoever has its id.
            Step::Withdraw { .. } if self.adopted => self.step(ids, Step::Count),
            Step::Acquire { lease, .. } => permits.leasing("permits.acquire", ids, lease.into()),
            Step::Renew(lease) => permits.leasing("permits.renew", ids, lease.into()),
            Step::ExpireIn(lease) => permits.set_lease(ids, Some(lease)),
            Step::Release | Step::Withdraw { .. } => permits
                .operation("permits.release", Effect::Removes)
                .arg(ids)
                .arg(&permits.counter.channel),
            _ => permits.operation("permits.count", Effect::Reads).arg(ids),
        }
    }

    fn channel(&self, _: &Bytes) -> Option<Bytes> {
        Some(self.permits.counter.channel.clone())
    }
}
