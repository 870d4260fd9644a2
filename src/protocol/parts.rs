//! How a hold is kept and released while a migration has left its two keys on different nodes:
//! `lua/apart.lua`.

use std::time::Duration;

use bytes::Bytes;
use smallvec::smallvec;

use super::{Effect, Operation, Word, read_write::first_timeout_key};

impl Operation {
    /// The next of the operations, on one key each, that together have this one's effect. `found` has
    /// the replies of those before it, and the last reply stands for the whole.
    pub fn part(&self, found: &[i64]) -> Option<Self> {
        let on = |key: &Word, name, effect| {
            let (words, tombstone) = (smallvec![key.clone()], self.tombstone.clone());
            Self { name, words, keys: 1, effect, tombstone }
        };
        let write = |key, name| on(key, name, Effect::Writes);
        let recall = |record, owner: &Word, field| {
            on(record, "apart.recall", Effect::Reads).arg(owner).arg(&Bytes::from_static(field))
        };
        let restamp = |key, value: i64, lease: Word| {
            write(key, "apart.restamp").arg(value).arg(lease).tombstone()
        };
        Some(match (self.name, &self.words[..], found) {
            // The timeout key comes first, or another reader's release could lower the hash's TTL again.
            ("rw.read_renew", [_, Word::Text(owner), lease, _, Word::Text(tag)], []) => {
                let key = Word::Text(first_timeout_key(tag, owner));
                on(&key, "apart.raise", Effect::Writes).arg(lease).tombstone()
            }
            ("rw.read_renew", [key, owner, lease, ..], [_]) => {
                write(key, "holder.renew").arg(owner).arg(lease).tombstone()
            }

            ("permits.renew", [_, granted, ids, lease, ..], []) => {
                write(granted, "apart.renew_permits").arg(ids).arg(lease).tombstone()
            }
            ("permits.release", [_, granted, ids, channel], []) => {
                on(granted, "apart.end_permits", Effect::Removes).arg(ids).arg(channel)
            }

            // The record says which value is the owner's, the lock must have it, and the record follows.
            (
                "timestamp.renew" | "timestamp.set_count" | "timestamp.count" | "timestamp.release",
                [_, record, owner, ..],
                [],
            ) => recall(record, owner, b"value"),
            ("timestamp.release", [key, ..], &[value]) => {
                on(key, "apart.unstamp", Effect::Removes).arg(value)
            }
            ("timestamp.renew", [key, _, _, lease, _], &[value]) => {
                restamp(key, value, lease.into())
            }
            ("timestamp.set_count" | "timestamp.count", [key, ..], &[value]) => {
                restamp(key, value, Duration::ZERO.into())
            }
            ("timestamp.renew", [_, record, owner, ..], &[_, value]) => {
                write(record, "apart.note").arg(owner).arg(value).arg(None)
            }
            ("timestamp.set_count", [_, record, owner, count, _], &[_, value]) => {
                write(record, "apart.note").arg(owner).arg(value).arg(count)
            }
            ("timestamp.count", [_, record, owner], [_, _]) => recall(record, owner, b"count"),
            _ => return None,
        })
    }
}
