//! The two sides of the read-write lock: `lua/rw.lua`.

use bytes::Bytes;

use super::{
    Access, Effect, Expiry, Family, Kind, LockKind, Names, Operation, Step, Traits, exclusive,
};

const WRITE_SUFFIX: &str = ":write";

struct Keys {
    names: Names,
    /// What the timeout keys start with.
    tag: Bytes,
    channel: Bytes,
}

impl Keys {
    fn new(names: Names) -> Self {
        Self { tag: names.derived("", ""), channel: names.derived("redisson_rwlock:", ""), names }
    }

    fn release(&self, name: &'static str, field: &Bytes) -> Operation {
        self.names.remove(name).arg(field).tombstone().arg(&self.tag).arg(&self.channel)
    }

    fn force(&self, mode: &'static str) -> Operation {
        let operation = self.names.operation("rw.force", Effect::Breaks);
        operation.arg(&Bytes::from_static(mode.as_bytes())).tombstone().arg(&self.channel)
    }
}

/// As `lua/rw.lua` names it.
pub(super) fn first_timeout_key(tag: &[u8], owner: &[u8]) -> Bytes {
    [tag, b":", owner, b":rwlock_timeout:1"].concat().into()
}

pub(crate) struct Read(Keys);

impl Read {
    pub fn new(names: Names) -> Self {
        Self(Keys::new(names))
    }
}

impl Kind for Read {
    fn names(&self) -> &Names {
        &self.0.names
    }

    fn traits(&self) -> Traits {
        let expiry = Expiry::SharedLease;
        Traits { family: Family::ReadWrite, access: Access::Shared, expiry, messages: 1 }
    }

    fn step(&self, owner: &Bytes, step: Step<'_>) -> Operation {
        let Keys { names, tag, channel } = &self.0;
        let change =
            |name, to: super::Word| names.write(name).arg(owner).arg(to).tombstone().arg(tag);
        match step {
            Step::Acquire { lease, writer, .. } => {
                change("rw.read_acquire", lease.into()).arg(writer)
            }
            Step::SetCount(count) => change("rw.read_set_count", count.into()),
            Step::Renew(lease) => change("rw.read_renew", lease.into()),
            Step::ExpireIn(lease) => change("rw.read_expire_in", lease.into()).arg(channel),
            Step::Release | Step::Withdraw { .. } => self.0.release("rw.read_release", owner),
            _ => exclusive::step(names, None, owner, step),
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
        Traits::exclusive(Family::ReadWrite, 2)
    }

    fn owner(&self, client: &str, number: u64) -> Bytes {
        super::owner(client, number, WRITE_SUFFIX)
    }

    fn step(&self, field: &Bytes, step: Step<'_>) -> Operation {
        let Keys { names, channel, .. } = &self.0;
        match step {
            Step::Acquire { lease, .. } => {
                names.write("rw.write_acquire").arg(field).arg(lease).tombstone()
            }
            Step::ExpireIn(lease) => {
                names.write("rw.write_expire_in").arg(field).arg(lease).tombstone().arg(channel)
            }
            Step::Release | Step::Withdraw { .. } => self.0.release("rw.write_release", field),
            _ => exclusive::step(names, None, field, step),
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
