use std::{fmt, sync::Arc};

use crate::hold::Seats;

/// An identity that re-enters: all who lock with it count as one Java thread.
///
/// Clones are the same owner. See [`Lock::with_owner`](crate::Lock::with_owner).
#[derive(Clone, Default)]
pub struct Owner(pub(crate) Arc<Seats>);

impl Owner {
    /// An owner unlike any other.
    pub fn new() -> Self {
        Self::default()
    }
}

impl fmt::Debug for Owner {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Owner").field(&Arc::as_ptr(&self.0)).finish()
    }
}
