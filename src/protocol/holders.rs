//! Owners and their fields, and the lists of holders that scripts give.

use std::time::Duration;

use bytes::Bytes;

/// What follows the owner in the field of a write hold.
pub(super) const WRITE_SUFFIX: &str = ":write";

/// One field of a lock's hash.
pub(crate) struct HolderField {
    pub field: String,
    pub count: u32,
    /// The lock's TTL; `Duration::MAX` if it has none.
    pub remaining: Duration,
}

impl HolderField {
    /// Reads the TTL in ms, then each field and its count. A writer comes first.
    pub fn parse(list: &[String]) -> Vec<Self> {
        let Some((ttl, fields)) = list.split_first() else { return Vec::new() };
        let remaining = ttl.parse().map_or(Duration::MAX, Duration::from_millis);
        let mut pairs: Vec<_> = fields.as_chunks::<2>().0.iter().collect();
        pairs.sort_by_key(|pair| (!pair[0].ends_with(WRITE_SUFFIX), &pair[0]));
        let holder = |pair: &[String; 2]| Self {
            field: pair[0].clone(),
            count: pair[1].parse().unwrap_or(u32::MAX),
            remaining,
        };
        pairs.into_iter().map(holder).collect()
    }

    /// The owner as its guard gave it, whether or not it has [`left`] the hold since.
    pub fn owner(&self) -> String {
        let owner = owner_in(&self.field);
        if is_rust_owner(owner) { owner.replacen(":-", ":", 1) } else { owner.into() }
    }
}

/// A holder that listens on a lock's `channel` for a forced unlock subscribes to this one too, on which
/// nothing is published. So whoever counts the waiters can leave it out.
pub(crate) fn holders_channel(channel: &[u8]) -> Bytes {
    [channel, b"#holder"].concat().into()
}

/// The owner in a field of a lock's hash.
pub(crate) fn owner_in(field: &str) -> &str {
    field.strip_suffix(WRITE_SUFFIX).unwrap_or(field)
}

/// The field under which a Rust hold is left to run out: its own, with the number negated. No late
/// renewal can reach that, and it shows that the hold has no guard, so that it may be adopted.
pub(crate) fn left(field: &[u8]) -> Bytes {
    String::from_utf8_lossy(field).replacen(':', ":-", 1).into()
}

/// This library's client ids are version 8 UUIDs, and Redisson's version 4.
pub(crate) fn is_rust_owner(owner: &str) -> bool {
    owner.as_bytes().get(14) == Some(&b'8')
}

/// Whether `text` has the form of an owner in either language: `<client uuid>:<number>`.
pub(crate) fn is_owner(text: &str) -> bool {
    text.split_once(':').is_some_and(|(client, number)| {
        client.parse::<uuid::fmt::Hyphenated>().is_ok() && number.parse::<i64>().is_ok()
    })
}
