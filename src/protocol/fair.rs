//! The fair lock: `lua/fair.lua`.

use std::time::Duration;

use bytes::Bytes;

use super::{
    holders::left,
    kind::{Family, Kind, LockKind, Place, Step, Traits},
    lock,
    names::Names,
    operation::{Effect, Operation},
    script::FAIR,
};

pub(super) const QUEUE_PREFIX: &str = "redisson_lock_queue:";

pub(crate) struct Fair {
    names: Names,
    queue: Bytes,
    deadlines: Bytes,
    /// Each waiter's channel is this, a colon and the waiter.
    channel: Bytes,
}

impl Fair {
    pub fn new(names: Names) -> Self {
        Self {
            queue: names.derived(QUEUE_PREFIX, ""),
            deadlines: names.derived("redisson_lock_timeout:", ""),
            channel: names.derived(lock::CHANNEL_PREFIX, ""),
            names,
        }
    }

    fn as_waiter(&self, name: &'static str) -> Operation {
        self.names.operation(&FAIR, name, Effect::Writes).key(&self.queue).key(&self.deadlines)
    }

    /// Adds what a holder's operation needs to wake the next waiter.
    fn waking(&self, operation: Operation) -> Operation {
        let private = self.names.private_prefix();
        operation.arg(&self.queue).arg(&self.deadlines).arg(&private).arg(&self.channel)
    }
}

/// Adds a waiter's place, or the empty one of a caller that will not wait.
fn with_place(operation: Operation, place: Option<Place<'_>>) -> Operation {
    match place {
        Some(place) => operation.arg(place.waiter).arg(place.allowance).arg(place.waited),
        None => operation.arg("").arg(Duration::ZERO).arg(Duration::ZERO),
    }
}

impl Kind for Fair {
    fn names(&self) -> &Names {
        &self.names
    }

    fn traits(&self) -> Traits {
        Traits::exclusive(Family::Fair, true)
    }

    fn step(&self, field: &Bytes, step: Step<'_>) -> Operation {
        let (private, channel) = (&self.names.private_prefix(), &self.channel);
        let as_holder = |name, effect| self.names.operation(&FAIR, name, effect).arg(field);
        match step {
            Step::Acquire { lease, place, .. } => {
                let acquire = self.as_waiter("fair.acquire").arg(field).arg(lease);
                with_place(acquire.arg(private).arg(channel), place)
            }
            Step::Queue(place) => {
                with_place(self.as_waiter("fair.queue").arg(private), Some(place))
            }
            Step::Withdraw(place) => {
                let withdraw = self.as_waiter("fair.withdraw").arg(field);
                with_place(withdraw.arg(private).arg(channel), place)
            }
            Step::Release => self.waking(as_holder("fair.release", Effect::Removes)),
            Step::ExpireIn(lease) => self
                .waking(as_holder("fair.expire_in", Effect::Writes).arg(&left(field)).arg(lease)),
            _ => lock::step(&self.names, None, field, step),
        }
    }

    fn channel(&self, waiter: &Bytes) -> Option<Bytes> {
        Some([&self.channel[..], b":", waiter].concat().into())
    }
}

impl LockKind for Fair {
    fn force_unlock(&self) -> Operation {
        self.waking(self.names.operation(&FAIR, "fair.force", Effect::Breaks))
    }
}
