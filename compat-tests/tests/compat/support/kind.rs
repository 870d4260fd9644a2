//! What each version of Redisson has of the locks that live in one hash.

use compat_tests::Redisson;
use testkit::Kind::{self, *};

/// The kinds that `version` has.
pub fn kinds(version: Redisson) -> impl Iterator<Item = Kind> {
    Kind::all().filter(move |kind| match kind {
        Plain | Fair | Write | Read => true,
        Fenced | Spin => version >= Redisson::V3_21,
        NonReentrant | NonReentrantFair => version >= Redisson::V4_9,
        Timestamp | Group | Multi | Red | Counting | Expirable => false,
    })
}

/// Those that admit one holder.
pub fn exclusive_kinds(version: Redisson) -> impl Iterator<Item = Kind> {
    kinds(version).filter(|&kind| kind != Read)
}

/// Whether a Java waiter notices that the holder's lease has ended. Before 3.32.0 a queued
/// fair waiter goes by the lease that it first saw, and after that by messages alone.
pub fn java_notices_expiry(kind: Kind, version: Redisson) -> bool {
    !kind.is_fair() || version > Redisson::V3_21
}
