//! The count-down latch: `lua/latch.lua`.

use bytes::Bytes;

use super::Receipt;
use crate::protocol::{Access, Expiry, Family, Kind, Names, Operation, Step, Traits};

pub(crate) struct Latch {
    names: Names,
    channel: Bytes,
}

impl Latch {
    pub fn new(names: Names) -> Self {
        // Unlike other channels it has no colon, and braces even if the name has its own.
        let channel =
            [b"redisson_countdownlatch__channel__{", &names.key[..], b"}"].concat().into();
        Self { names, channel }
    }

    pub fn try_set(&self, receipt: &Receipt, count: i64) -> Operation {
        receipt.stamp(self.names.write("latch.try_set")).arg(count).arg(&self.channel)
    }

    pub fn count_down(&self, receipt: &Receipt) -> Operation {
        receipt.stamp(self.names.write("latch.count_down")).arg(&self.channel)
    }

    pub fn delete(&self, receipt: &Receipt) -> Operation {
        receipt.stamp(self.names.write("latch.delete")).arg(&self.channel)
    }

    pub fn count(&self) -> Operation {
        self.names.read("query.number")
    }
}

/// Waiting for a latch is acquiring something that all can share and nobody need give back.
impl Kind for Latch {
    fn names(&self) -> &Names {
        &self.names
    }

    fn traits(&self) -> Traits {
        Traits { family: Family::Latch, access: Access::Shared, expiry: Expiry::Never, messages: 1 }
    }

    fn step(&self, _: &Bytes, _: Step<'_>) -> Operation {
        self.names.read("latch.pass")
    }

    fn channel(&self, _: &Bytes) -> Option<Bytes> {
        Some(self.channel.clone())
    }
}
