//! The timestamp lock: `lua/timestamp.lua`.

use bytes::Bytes;

use super::{Effect, Family, Kind, LockKind, Names, Operation, Step, Traits, Word};

pub(super) const RECORD: &str = "holder";

pub(crate) struct Timestamp {
    names: Names,
    record: Bytes,
}

impl Timestamp {
    pub fn new(names: Names) -> Self {
        Self { record: names.private(RECORD), names }
    }

    fn operation(&self, name: &'static str, effect: Effect) -> Operation {
        self.names.operation(name, effect).key(&self.record)
    }
}

impl Kind for Timestamp {
    fn names(&self) -> &Names {
        &self.names
    }

    fn traits(&self) -> Traits {
        Traits::exclusive(Family::Timestamp, 0)
    }

    fn step(&self, owner: &Bytes, step: Step<'_>) -> Operation {
        let change =
            |name, to: Word| self.operation(name, Effect::Writes).arg(owner).arg(to).tombstone();
        match step {
            Step::Acquire { lease, .. } => change("timestamp.acquire", lease.into()),
            Step::SetCount(count) => change("timestamp.set_count", count.into()),
            Step::Renew(lease) => change("timestamp.renew", lease.into()),
            Step::ExpireIn(lease) => change("timestamp.expire_in", lease.into()),
            Step::Release | Step::Withdraw { .. } => {
                self.operation("timestamp.release", Effect::Removes).arg(owner)
            }
            Step::Count | Step::Queue(_) => {
                self.operation("timestamp.count", Effect::Reads).arg(owner)
            }
        }
    }

    fn channel(&self, _: &Bytes) -> Option<Bytes> {
        None
    }
}

impl LockKind for Timestamp {
    fn holders(&self) -> Operation {
        self.operation("timestamp.holders", Effect::Reads)
    }

    fn force_unlock(&self) -> Operation {
        self.operation("timestamp.force", Effect::Breaks).tombstone()
    }
}
