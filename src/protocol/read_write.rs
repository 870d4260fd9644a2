//! The two sides of the read-write lock: `lua/read_write.lua`.

use std::time::Duration;

use bytes::Bytes;

use super::{
    holders::{WRITE_SUFFIX, left},
    kind::{Access, Expiry, Family, Kind, LockKind, Step, Traits},
    lock,
    names::Names,
    operation::{
        Effect::{self, Breaks, Removes, Writes},
        Operation,
    },
    script::READ_WRITE,
};

struct Keys {
    names: Names,
    /// What the readers' timeout keys start with.
    tag: Bytes,
    channel: Bytes,
}

impl Keys {
    fn new(names: Names) -> Self {
        Self { tag: names.derived("", ""), channel: names.derived("redisson_rwlock:", ""), names }
    }

    fn operation(&self, name: &'static str, effect: Effect) -> Operation {
        self.names.operation(&READ_WRITE, name, effect)
    }

    fn release(&self, name: &'static str, field: &Bytes) -> Operation {
        self.operation(name, Removes).arg(field).arg(&self.tag).arg(&self.channel)
    }

    fn force(&self, mode: &'static str) -> Operation {
        self.operation("rw.force", Breaks).arg(mode).arg(&self.channel)
    }
}

pub(crate) struct Read(Keys);

impl Read {
    pub fn new(names: Names) -> Self {
        Self(Keys::new(names))
    }

    fn renew(&self, owner: &Bytes, lease: Duration) -> Operation {
        let Keys { names, tag, .. } = &self.0;
        let timeout_key = [tag, &b":"[..], owner, b":rwlock_timeout:1"].concat().into();
        // The timeout key comes first, or another reader's release could lower the hash's TTL again.
        let parts = [
            self.0.operation("apart.raise", Writes).on(&timeout_key).arg(lease),
            lock::step(names, None, owner, Step::Renew(lease)),
        ];
        let whole = self.0.operation("rw.read_renew", Writes).arg(owner).arg(lease).arg(tag);
        whole.in_parts(move |replies| parts.get(replies.len()).cloned())
    }
}

impl Kind for Read {
    fn names(&self) -> &Names {
        &self.0.names
    }

    fn traits(&self) -> Traits {
        let (access, expiry) = (Access::Shared, Expiry::SharedLease);
        Traits { access, expiry, ..Traits::exclusive(Family::ReadWrite, true) }
    }

    fn step(&self, owner: &Bytes, step: Step<'_>) -> Operation {
        let Keys { names, tag, channel } = &self.0;
        let change = |name| self.0.operation(name, Writes).arg(owner);
        match step {
            Step::Acquire { lease, writer, .. } => {
                change("rw.read_acquire").arg(lease).arg(tag).arg(writer)
            }
            Step::SetCount(count) => change("rw.read_set_count").arg(count).arg(tag),
            Step::Renew(lease) => self.renew(owner, lease),
            Step::Adopt { from, lease } => change("rw.read_adopt").arg(from).arg(lease).arg(tag),
            Step::ExpireIn(lease) => {
                change("rw.read_expire_in").arg(&left(owner)).arg(lease).arg(tag).arg(channel)
            }
            Step::Release | Step::Withdraw(_) => self.0.release("rw.read_release", owner),
            _ => lock::step(names, None, owner, step),
        }
    }

    fn channel(&self, _: &Bytes) -> Option<Bytes> {
        Some(self.0.channel.clone())
    }
}

impl LockKind for Read {
    fn is_holder(&self, field: &str) -> bool {
        !field.ends_with(WRITE_SUFFIX)
    }

    fn force_unlock(&self) -> Operation {
        self.0.force("read")
    }
}

pub(crate) struct Write(Keys);

impl Write {
    pub fn new(names: Names) -> Self {
        Self(Keys::new(names))
    }
}

impl Kind for Write {
    fn names(&self) -> &Names {
        &self.0.names
    }

    fn traits(&self) -> Traits {
        Traits::exclusive(Family::ReadWrite, true)
    }

    fn field(&self, owner: Bytes) -> Bytes {
        [&owner[..], WRITE_SUFFIX.as_bytes()].concat().into()
    }

    fn step(&self, field: &Bytes, step: Step<'_>) -> Operation {
        let Keys { names, channel, .. } = &self.0;
        let change = |name| self.0.operation(name, Writes).arg(field);
        match step {
            Step::Acquire { lease, .. } => change("rw.write_acquire").arg(lease),
            Step::ExpireIn(lease) => {
                change("rw.write_expire_in").arg(&left(field)).arg(lease).arg(channel)
            }
            Step::Release | Step::Withdraw(_) => self.0.release("rw.write_release", field),
            _ => lock::step(names, Some(channel), field, step),
        }
    }

    fn channel(&self, _: &Bytes) -> Option<Bytes> {
        Some(self.0.channel.clone())
    }
}

impl LockKind for Write {
    fn is_holder(&self, field: &str) -> bool {
        field.ends_with(WRITE_SUFFIX)
    }

    fn force_unlock(&self) -> Operation {
        self.0.force("write")
    }
}
