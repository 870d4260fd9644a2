//! The timestamp lock: `lua/timestamp.lua`.

use std::time::Duration;

use bytes::Bytes;

use super::{
    holders::left,
    kind::{Family, Kind, LockKind, Step, Traits},
    names::Names,
    operation::{
        Effect::{self, Breaks, Reads, Removes, Writes},
        Operation,
    },
    script::TIMESTAMP,
};

/// The private key that records which Rust owner the lock's value belongs to.
pub(super) const RECORD: &str = "holder";

#[derive(Clone)]
pub(crate) struct Timestamp {
    names: Names,
    record: Bytes,
}

/// The steps that a holder can take in parts.
#[derive(Clone, Copy)]
enum Change {
    Count,
    SetCount(u32),
    Renew(Duration),
    Release,
}

impl Timestamp {
    pub fn new(names: Names) -> Self {
        Self { record: names.private(RECORD), names }
    }

    fn operation(&self, name: &'static str, effect: Effect) -> Operation {
        self.names.operation(&TIMESTAMP, name, effect).key(&self.record)
    }

    /// The lock's value is read, the record vouches for it, and it is changed if it is still there.
    fn part(&self, owner: &Bytes, change: Change, replies: &[i64]) -> Option<Operation> {
        let on_lock = |name, effect| self.names.operation(&TIMESTAMP, name, effect);
        let on_record =
            |name, effect, value: i64| on_lock(name, effect).on(&self.record).arg(owner).arg(value);
        Some(match (change, replies) {
            (_, []) => on_lock("apart.value", Reads),
            (Change::Count | Change::Release, &[value]) => on_record("apart.count", Reads, value),
            (Change::SetCount(count), &[value]) => {
                on_record("apart.recount", Writes, value).arg(count)
            }
            (Change::Renew(lease), &[value]) => on_record("apart.plan", Writes, value).arg(lease),
            (Change::Renew(_), &[value, next]) => {
                on_lock("apart.swap", Writes).arg(value).arg(next)
            }
            (Change::Release, &[value, _]) => on_lock("apart.swap", Removes).arg(value).arg(""),
            _ => return None,
        })
    }
}

impl Kind for Timestamp {
    fn names(&self) -> &Names {
        &self.names
    }

    fn traits(&self) -> Traits {
        Traits::exclusive(Family::Timestamp, false)
    }

    fn step(&self, owner: &Bytes, step: Step<'_>) -> Operation {
        let start = |name, effect| self.operation(name, effect).arg(owner);
        let (whole, change) = match step {
            Step::Acquire { lease, .. } => return start("timestamp.acquire", Writes).arg(lease),
            Step::Adopt { from, lease } => {
                return start("timestamp.adopt", Writes).arg(from).arg(lease);
            }
            Step::ExpireIn(lease) => {
                return start("timestamp.expire_in", Writes).arg(&left(owner)).arg(lease);
            }
            Step::SetCount(count) => {
                (start("timestamp.set_count", Writes).arg(count), Change::SetCount(count))
            }
            Step::Renew(lease) | Step::Confirm(lease) => {
                (start("timestamp.renew", Writes).arg(lease), Change::Renew(lease))
            }
            Step::Release | Step::Withdraw(_) => {
                (start("timestamp.release", Removes), Change::Release)
            }
            Step::Count | Step::Queue(_) => (start("timestamp.count", Reads), Change::Count),
        };
        let (lock, owner) = (self.clone(), owner.clone());
        whole.in_parts(move |replies| lock.part(&owner, change, replies))
    }

    fn channel(&self, _: &Bytes) -> Option<Bytes> {
        None
    }
}

impl LockKind for Timestamp {
    fn holders(&self) -> Operation {
        self.operation("timestamp.holders", Reads)
    }

    fn force_unlock(&self) -> Operation {
        self.operation("timestamp.force", Breaks)
    }

    /// A Java holder is known only by the lock's value. A Rust owner is never used again.
    fn force_release(&self, owner: Bytes) -> Operation {
        if owner.contains(&b':') {
            return self.step(&owner, Step::Release);
        }
        self.names.operation(&TIMESTAMP, "apart.swap", Breaks).arg(&owner).arg("")
    }
}
