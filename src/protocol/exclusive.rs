//! The reentrant, spin and fenced locks: `lua/lock.lua` and `lua/fenced.lua`.

use bytes::Bytes;

use super::{Effect, Family, Kind, LockKind, Names, Operation, Step, Traits, message::RELEASE};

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

/// A step on a lock hash whose holder is the one field `owner`. Other kinds fall back on it.
pub(super) fn step(names: &Names, channel: Option<&Bytes>, owner: &Bytes, step: Step) -> Operation {
    match step {
        Step::Acquire { lease, .. } => {
            names.write("lock.acquire").arg(owner).arg(lease).tombstone()
        }
        Step::SetCount(count) => names.write("holder.set_count").arg(owner).arg(count).tombstone(),
        Step::Renew(lease) => names.write("holder.renew").arg(owner).arg(lease).tombstone(),
        Step::ExpireIn(lease) => {
            names.write("holder.expire_in").arg(owner).arg(lease).tombstone().arg(channel)
        }
        Step::Release | Step::Withdraw { .. } => names.remove(RELEASE).arg(owner).arg(channel),
        Step::Count | Step::Queue(_) => names.read("query.count").arg(owner),
    }
}

impl Kind for Exclusive {
    fn names(&self) -> &Names {
        &self.names
    }

    fn traits(&self) -> Traits {
        Traits::exclusive(Family::Plain, self.channel.is_some().into())
    }

    fn step(&self, owner: &Bytes, next: Step<'_>) -> Operation {
        match (next, &self.token) {
            (Step::Acquire { lease, .. }, Some(token)) => {
                self.names.write("fenced.acquire").key(token).arg(owner).arg(lease).tombstone()
            }
            _ => step(&self.names, self.channel.as_ref(), owner, next),
        }
    }

    fn channel(&self, _: &Bytes) -> Option<Bytes> {
        self.channel.clone()
    }
}

impl LockKind for Exclusive {
    fn force_unlock(&self) -> Operation {
        self.names.operation("query.force", Effect::Breaks).tombstone().arg(self.channel.as_ref())
    }

    fn token(&self) -> Option<Operation> {
        let mut operation = self.names.read("query.number");
        operation.words[0] = self.token.as_ref()?.into();
        Some(operation)
    }
}
