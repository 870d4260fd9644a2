//! The permit-expirable semaphore: `lua/permits.lua`.

use std::{sync::Arc, time::Duration};

use bytes::Bytes;
use uuid::Uuid;

use super::{
    kind::{Access, Family, Kind, Step, Traits},
    names::Names,
    operation::{
        Argument,
        Effect::{self, Reads, Removes, Writes},
        Operation,
    },
    receipt::Receipt,
    script::PERMITS,
    semaphore::Semaphore,
};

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
        self.counter.names.operation(&PERMITS, name, effect).key(&self.granted)
    }

    fn leasing(&self, name: &'static str, ids: &Bytes, lease: Argument) -> Operation {
        self.operation(name, Writes).arg(ids).arg(lease).arg(&self.counter.channel)
    }

    /// `None` never ends.
    pub fn set_lease(&self, ids: &Bytes, lease: Option<Duration>) -> Operation {
        self.leasing("permits.expire_in", ids, lease.into())
    }

    /// Replies with the ms left, or -1 for a lease that never ends.
    pub fn remaining(&self, id: &Bytes) -> Operation {
        self.operation("permits.remaining", Reads).arg(id).arg(&self.counter.channel)
    }

    /// Replies with a list: available, granted, total.
    pub fn numbers(&self) -> Operation {
        self.operation("permits.numbers", Reads).arg(&self.counter.channel)
    }

    pub fn release_id(&self, receipt: &Receipt, ids: &Bytes) -> Operation {
        let release = receipt.stamp(self.operation("permits.release_id", Writes));
        release.arg(ids).arg(&self.counter.channel)
    }

    pub fn expire(&self, receipt: &Receipt, ttl: Option<Duration>) -> Operation {
        self.counter.expire(receipt, ttl).key(&self.granted).arg("granted")
    }

    pub fn set(&self, receipt: &Receipt, total: i64) -> Operation {
        receipt.stamp(self.operation("permits.set", Writes)).arg(total).arg(&self.counter.channel)
    }

    pub fn delete(&self, receipt: &Receipt) -> Operation {
        receipt.stamp(self.operation("permits.delete", Writes))
    }
}

/// One caller's hold on some permits. Redis knows it by their ids, joined.
pub(crate) struct TakeIds {
    pub permits: Arc<Permits>,
    pub count: u32,
}

impl Kind for TakeIds {
    fn names(&self) -> &Names {
        &self.permits.counter.names
    }

    fn traits(&self) -> Traits {
        Traits { access: Access::Permits(self.count), ..Traits::exclusive(Family::Semaphore, true) }
    }

    fn field(&self, _: Bytes) -> Bytes {
        (0..self.count).flat_map(|_| Uuid::new_v4().into_bytes()).collect()
    }

    fn step(&self, ids: &Bytes, step: Step<'_>) -> Operation {
        let (permits, channel) = (&*self.permits, &self.permits.counter.channel);
        let on_set = |name, effect| permits.operation(name, effect).on(&permits.granted).arg(ids);
        let (whole, part) = match step {
            Step::Acquire { lease, .. } => {
                return permits.leasing("permits.acquire", ids, lease.into());
            }
            Step::Adopt { lease, .. } => return permits.set_lease(ids, Some(lease)),
            Step::Renew(lease) => (
                permits.leasing("permits.renew", ids, lease.into()),
                on_set("apart.renew_permits", Writes).arg(lease),
            ),
            Step::Release | Step::Withdraw(_) => (
                permits.operation("permits.release", Removes).arg(ids).arg(channel),
                on_set("apart.end_permits", Removes).arg(channel),
            ),
            _ => return permits.operation("permits.count", Reads).arg(ids),
        };
        whole.in_parts(move |replies| replies.is_empty().then(|| part.clone()))
    }

    fn channel(&self, _: &Bytes) -> Option<Bytes> {
        Some(self.permits.counter.channel.clone())
    }
}
