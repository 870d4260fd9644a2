//! The semaphore: `lua/semaphore.lua`.

use std::sync::Arc;

use bytes::Bytes;

use super::Receipt;
use crate::protocol::{Access, Expiry, Family, Kind, Names, Operation, Step, Traits};

pub(crate) struct Semaphore {
    pub names: Names,
    pub(super) channel: Bytes,
}

impl Semaphore {
    pub fn new(names: Names) -> Self {
        Self { channel: names.derived("redisson_sc:", ""), names }
    }

    fn change(&self, name: &'static str, receipt: &Receipt, permits: i64) -> Operation {
        receipt.stamp(self.names.write(name)).arg(permits).arg(&self.channel)
    }

    pub fn add(&self, receipt: &Receipt, permits: i64) -> Operation {
        self.change("semaphore.release", receipt, permits)
    }

    pub fn add_if_exists(&self, receipt: &Receipt, permits: i64) -> Operation {
        self.change("semaphore.release_if_exists", receipt, permits)
    }

    pub fn try_set(&self, receipt: &Receipt, permits: i64) -> Operation {
        self.change("semaphore.try_set", receipt, permits)
    }

    pub fn drain(&self, receipt: &Receipt) -> Operation {
        receipt.stamp(self.names.write("semaphore.drain"))
    }

    pub fn delete(&self, receipt: &Receipt) -> Operation {
        receipt.stamp(self.names.write("semaphore.delete"))
    }

    pub fn available(&self) -> Operation {
        self.names.read("query.number")
    }
}

/// The semaphore as a whole. What is held of it is a [`Take`].
impl Kind for Semaphore {
    fn names(&self) -> &Names {
        &self.names
    }

    fn traits(&self) -> Traits {
        Traits {
            family: Family::Semaphore,
            access: Access::Permits(0),
            expiry: Expiry::Never,
            messages: 1,
        }
    }

    fn step(&self, _: &Bytes, _: Step<'_>) -> Operation {
        self.available()
    }

    fn channel(&self, _: &Bytes) -> Option<Bytes> {
        Some(self.channel.clone())
    }
}

/// One caller's hold on some permits. `R` keeps the receipt lent for as long as it lives.
pub(crate) struct Take<R> {
    pub semaphore: Arc<Semaphore>,
    pub permits: u32,
    pub receipt: R,
}

impl<R: AsRef<Receipt> + Send + Sync> Kind for Take<R> {
    fn names(&self) -> &Names {
        &self.semaphore.names
    }

    fn traits(&self) -> Traits {
        Traits { access: Access::Permits(self.permits), ..self.semaphore.traits() }
    }

    fn owner(&self, _: &str, _: u64) -> Bytes {
        Bytes::new()
    }

    fn step(&self, _: &Bytes, step: Step<'_>) -> Operation {
        let (Semaphore { names, channel }, receipt) = (&*self.semaphore, self.receipt.as_ref());
        match step {
            Step::Acquire { .. } => {
                receipt.stamp(names.write("semaphore.acquire")).arg(self.permits)
            }
            Step::Withdraw { granted: false, .. } => {
                let operation = receipt.next().stamp(names.write("semaphore.withdraw"));
                operation.arg(self.permits).arg(receipt.serial).arg(channel)
            }
            Step::Release | Step::Withdraw { .. } => {
                self.semaphore.add(&receipt.next(), self.permits.into())
            }
            // These permits have no owner, count or lease.
            _ => self.semaphore.available(),
        }
    }

    fn channel(&self, _: &Bytes) -> Option<Bytes> {
        Some(self.semaphore.channel.clone())
    }
}
