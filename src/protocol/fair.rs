//! The fair lock: `lua/fair.lua`.

use bytes::Bytes;

use super::{Effect, Family, Kind, LockKind, Names, Operation, Step, Traits, exclusive};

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
            channel: names.derived(exclusive::CHANNEL_PREFIX, ""),
            names,
        }
    }

    fn as_waiter(&self, name: &'static str, owner: &Bytes) -> Operation {
        self.names.write(name).key(&self.queue).key(&self.deadlines).arg(owner)
    }

    /// Adds what an operation needs to wake the next waiter.
    fn waking(&self, operation: Operation) -> Operation {
        operation.arg(&self.queue).arg(&self.deadlines).tombstone().arg(&self.channel)
    }
}

impl Kind for Fair {
    fn names(&self) -> &Names {
        &self.names
    }

    fn traits(&self) -> Traits {
        Traits::exclusive(Family::Fair, 0)
    }

    fn step(&self, owner: &Bytes, step: Step<'_>) -> Operation {
        match step {
            Step::Acquire { lease, place, .. } => {
                let place = place.unwrap_or_default();
                let operation = self.as_waiter("fair.acquire", owner).arg(lease).tombstone();
                operation.arg(&self.channel).arg(place.allowance).arg(place.waited)
            }
            Step::Queue(place) => self
                .as_waiter("fair.queue", owner)
                .tombstone()
                .arg(place.allowance)
                .arg(place.waited),
            Step::Withdraw { allowance, .. } => {
                self.as_waiter("fair.withdraw", owner).tombstone().arg(&self.channel).arg(allowance)
            }
            Step::Release => self.waking(self.names.remove("fair.release").arg(owner)),
            Step::ExpireIn(lease) => {
                self.waking(self.names.write("fair.expire_in").arg(owner).arg(lease))
            }
            _ => exclusive::step(&self.names, None, owner, step),
        }
    }

    fn channel(&self, owner: &Bytes) -> Option<Bytes> {
        Some([&self.channel[..], b":", owner].concat().into())
    }
}

impl LockKind for Fair {
    fn force_unlock(&self) -> Operation {
        self.waking(self.names.operation("fair.force", Effect::Breaks))
    }
}
