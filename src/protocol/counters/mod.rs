//! The synchronizers that are a number in a string: `lua/once.lua` and its users.

mod latch;
mod permits;
mod semaphore;

use bytes::Bytes;

pub(crate) use self::{
    latch::Latch,
    permits::{Permits, TakeIds},
    semaphore::{Semaphore, Take},
};
use super::Operation;

/// What makes a request without an owner apply once, however often it is sent.
#[derive(Clone)]
pub(crate) struct Receipt {
    /// Lent to this request alone, until it has its answer.
    pub key: Bytes,
    /// Higher than any earlier on this key. The next number is reserved too, for the release.
    pub serial: i64,
}

impl Receipt {
    /// Adds the receipt to an operation that has its other keys and no arguments yet.
    fn stamp(&self, operation: Operation) -> Operation {
        operation.key(&self.key).arg(self.serial).tombstone()
    }

    fn next(&self) -> Self {
        Self { key: self.key.clone(), serial: self.serial + 1 }
    }
}
