//! The reentrant, spin and fenced locks: `lua/lock.lua`.

use bytes::Bytes;

use super::{
    holders::left,
    kind::{Family, Kind, LockKind, Step, Traits},
    names::Names,
    operation::{
        Effect::{Breaks, Reads, Removes, Writes},
        Operation,
    },
    script::LOCK,
};

pub(super) const CHANNEL_PREFIX: &str = "redisson_lock__channel:";
pub(super) const TOKEN_PREFIX: &str = "redisson_lock_token:";

pub(crate) struct Exclusive {
    names: Names,
    channel: Option<Bytes>,
    token: Option<Bytes>,
}

impl Exclusive {
    pub fn plain(names: Names) -> Self {
        Self { channel: Some(names.derived(CHANNEL_PREFIX, "")), ..Self::spin(names) }
    }

    pub fn spin(names: Names) -> Self {
        Self { names, channel: None, token: None }
    }

    pub fn fenced(names: Names) -> Self {
        Self { token: Some(names.derived(TOKEN_PREFIX, "")), ..Self::plain(names) }
    }
}

/// A step on a lock hash whose holder is the one `field`. Other kinds use it where theirs is the same.
pub(super) fn step(names: &Names, channel: Option<&Bytes>, field: &Bytes, step: Step) -> Operation {
    let start = |name, effect| names.operation(&LOCK, name, effect).arg(field);
    match step {
        Step::Acquire { lease, .. } => start("lock.acquire", Writes).arg(lease),
        Step::Release | Step::Withdraw(_) => start("lock.release", Removes).arg(channel),
        Step::SetCount(count) => start("lock.set_count", Writes).arg(count),
        Step::Renew(lease) => start("lock.renew", Writes).arg(lease),
        Step::Adopt { from, lease } => start("lock.adopt", Writes).arg(from).arg(lease),
        Step::Confirm(lease) => start("lock.confirm", Writes).arg(lease).arg(channel),
        Step::ExpireIn(lease) => {
            start("lock.expire_in", Writes).arg(&left(field)).arg(lease).arg(channel)
        }
        Step::Count | Step::Queue(_) => start("lock.count", Reads),
    }
}

/// Reads the integer under the name: a semaphore's free permits, or a latch's count.
pub(super) fn number(names: &Names) -> Operation {
    names.operation(&LOCK, "lock.number", Reads)
}

/// An operation that does nothing, to be sent with a tombstone.
pub(crate) fn leave_tombstone(names: &Names) -> Operation {
    names.operation(&LOCK, "lock.nothing", Removes)
}

impl Kind for Exclusive {
    fn names(&self) -> &Names {
        &self.names
    }

    fn traits(&self) -> Traits {
        let traits = Traits::exclusive(Family::Plain, self.channel.is_some());
        Traits { fenced: self.token.is_some(), ..traits }
    }

    fn step(&self, field: &Bytes, next: Step<'_>) -> Operation {
        let fenced = |name, token| self.names.operation(&LOCK, name, Writes).key(token).arg(field);
        match (next, &self.token) {
            (Step::Acquire { lease, .. }, Some(token)) => {
                fenced("fenced.acquire", token).arg(lease)
            }
            (Step::Adopt { from, lease }, Some(token)) => {
                fenced("fenced.adopt", token).arg(from).arg(lease)
            }
            _ => step(&self.names, self.channel.as_ref(), field, next),
        }
    }

    fn channel(&self, _: &Bytes) -> Option<Bytes> {
        self.channel.clone()
    }
}

impl LockKind for Exclusive {
    fn force_unlock(&self) -> Operation {
        self.names.operation(&LOCK, "lock.force", Breaks).arg(self.channel.as_ref())
    }

    fn token(&self) -> Option<Operation> {
        Some(number(&self.names).on(self.token.as_ref()?))
    }
}
