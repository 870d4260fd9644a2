//! The group lock: `lua/group.lua`.

use std::collections::BTreeSet;

use bytes::Bytes;

use super::{
    holders::left,
    kind::{Family, Kind, LockKind, Step, Traits},
    lock::CHANNEL_PREFIX,
    names::Names,
    operation::{
        Effect::{self, Breaks, Reads, Removes, Writes},
        Operation,
    },
    script::GROUP,
};

/// Stands between the key and the values in an identity. No name has it, since it is not UTF-8.
const SEPARATOR: u8 = 0xff;

/// One set of values in a group.
pub(crate) struct Group {
    names: Names,
    channel: Bytes,
    /// The values' digests, in order, with spaces between.
    values: Bytes,
    identity: Bytes,
}

impl Group {
    pub fn new(names: Names, digests: BTreeSet<String>) -> Self {
        let values = Bytes::from(Vec::from_iter(digests).join(" "));
        let identity = [&names.key[..], &[SEPARATOR], &values].concat().into();
        Self { channel: names.derived(CHANNEL_PREFIX, ""), names, values, identity }
    }

    fn operation(&self, name: &'static str, effect: Effect) -> Operation {
        self.names.operation(&GROUP, name, effect).arg(&self.values)
    }
}

/// Whether two [identities](Kind::identity) are different sets of one group, with a value in common.
pub(crate) fn overlap(a: &[u8], b: &[u8]) -> bool {
    let Some(end) = a.iter().position(|&byte| byte == SEPARATOR) else { return false };
    let values = |identity| {
        let values = <[u8]>::strip_prefix(identity, &a[..=end])?;
        Some(values.split(|&byte| byte == b' ').collect::<BTreeSet<_>>())
    };
    a != b && values(b).is_some_and(|b| values(a).is_some_and(|a| !a.is_disjoint(&b)))
}

impl Kind for Group {
    fn names(&self) -> &Names {
        &self.names
    }

    fn traits(&self) -> Traits {
        Traits::exclusive(Family::Group, true)
    }

    fn identity(&self) -> &Bytes {
        &self.identity
    }

    fn step(&self, owner: &Bytes, step: Step<'_>) -> Operation {
        let start = |name, effect| self.operation(name, effect).arg(owner);
        match step {
            Step::Acquire { lease, .. } => start("group.acquire", Writes).arg(lease),
            Step::Release | Step::Withdraw(_) => start("group.release", Removes).arg(&self.channel),
            Step::SetCount(count) => start("group.set_count", Writes).arg(count),
            Step::Renew(lease) => start("group.renew", Writes).arg(lease),
            Step::Adopt { from, lease } => start("group.adopt", Writes).arg(from).arg(lease),
            Step::Confirm(lease) => start("group.renew", Writes).arg(lease).arg(&self.channel),
            Step::ExpireIn(lease) => {
                start("group.expire_in", Writes).arg(&left(owner)).arg(lease).arg(&self.channel)
            }
            Step::Count | Step::Queue(_) => start("group.count", Reads),
        }
    }

    fn channel(&self, _: &Bytes) -> Option<Bytes> {
        Some(self.channel.clone())
    }
}

impl LockKind for Group {
    fn holders(&self) -> Operation {
        self.operation("group.holders", Reads)
    }

    fn force_unlock(&self) -> Operation {
        self.operation("group.force", Breaks).arg(&self.channel)
    }

    fn force_release(&self, owner: Bytes) -> Operation {
        self.operation("group.release", Breaks).arg(&owner).arg(&self.channel).arg("some suffice")
    }
}
