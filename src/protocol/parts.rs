//! How a hold is kept and released while a migration has left its two keys on different nodes:
//! `lua/apart.lua`.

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

            // The lock's value is read, the record vouches for it, and it is changed if it is still there.
            (
                "timestamp.renew" | "timestamp.set_count" | "timestamp.count" | "timestamp.release",
                [key, ..],
                [],
            ) => on(key, "apart.value", Effect::Reads),
            ("timestamp.count" | "timestamp.release", [key, record, owner], &[value]) => {
                on(record, "apart.count", Effect::Reads).arg(owner).arg(value).arg(key)
            }
            ("timestamp.set_count", [key, record, owner, count, _], &[value]) => {
                write(record, "apart.recount").arg(owner).arg(value).arg(key).arg(count).tombstone()
            }
            ("timestamp.renew", [key, record, owner, lease, _], &[value]) => {
                write(record, "apart.plan").arg(owner).arg(value).arg(key).arg(lease)
            }
            ("timestamp.renew", [key, ..], &[value, next]) => {
                write(key, "apart.swap").arg(value).arg(next).tombstone()
            }
            ("timestamp.release", [key, ..], &[value, _]) => {
                on(key, "apart.swap", Effect::Removes).arg(value).arg(None).tombstone()
            }
            _ => return None,
        })
    }
}
