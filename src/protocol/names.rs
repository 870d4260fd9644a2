//! The keys and channels that derive from a name.

use bytes::Bytes;
use smallvec::SmallVec;

use super::{
    operation::{Effect, Operation},
    script::Script,
};

const CLIENT_ID_LEN: usize = 36;

/// A lock's key, after the name mapper, and this client's tombstone for it.
#[derive(Clone)]
pub(crate) struct Names {
    pub key: Bytes,
    /// `<name>:{<name>}:rl:<client id>`, or `<name>:rl:<client id>` if the name has a `{`. Like all
    /// our private keys it starts with the name, for ACLs, and shares its slot.
    tombstone: Bytes,
}

impl Names {
    pub fn new(name: &str, client: &str) -> Self {
        let tombstone = Bytes::from(if name.contains('{') {
            [name, ":rl:", client].concat()
        } else {
            [name, ":{", name, "}:rl:", client].concat()
        });
        Self { key: tombstone.slice(..name.len()), tombstone }
    }

    /// Whether a cluster puts the derived names in the key's slot.
    pub fn share_a_slot(&self) -> bool {
        let mut rest = self.key.iter();
        if rest.any(|&byte| byte == b'{') {
            rest.position(|&byte| byte == b'}').is_some_and(|len| len > 0)
        } else {
            !self.key.contains(&b'}')
        }
    }

    pub fn has_braces(&self) -> bool {
        self.key.contains(&b'{')
    }

    /// The name between `before` and `after`, wrapped in braces unless it has one: Redisson's rule.
    pub fn derived(&self, before: &str, after: &str) -> Bytes {
        let (open, close): (&[u8], &[u8]) =
            if self.has_braces() { (b"", b"") } else { (b"{", b"}") };
        [before.as_bytes(), open, &self.key, close, after.as_bytes()].concat().into()
    }

    /// What this library's private keys for the name start with.
    pub fn private_prefix(&self) -> Bytes {
        self.tombstone.slice(..self.tombstone.len() - CLIENT_ID_LEN)
    }

    /// A private key that is the same for all clients.
    pub fn private(&self, suffix: &str) -> Bytes {
        [&self.private_prefix()[..], suffix.as_bytes()].concat().into()
    }

    /// A private key of this client alone.
    pub fn own(&self, suffix: &str) -> Bytes {
        [&self.tombstone[..], b":", suffix.as_bytes()].concat().into()
    }

    /// Starts an operation whose first key is the lock.
    pub(super) fn operation(
        &self,
        script: &'static Script,
        name: &'static str,
        effect: Effect,
    ) -> Operation {
        let (keys, tombstone) = (SmallVec::from([self.key.clone()]), self.tombstone.clone());
        Operation { script, name, keys, arguments: SmallVec::new(), effect, tombstone, parts: None }
    }
}

#[cfg(test)]
mod tests {
    use testkit::key_slot;

    use super::*;

    const CLIENT: &str = "00000000-0000-8000-8000-000000000000";

    #[test]
    fn derived_names_follow_redissons_rule() {
        assert_eq!(Names::new("job", CLIENT).derived("p:", ""), "p:{job}");
        assert_eq!(Names::new("a{b}c", CLIENT).derived("p:", ""), "p:a{b}c");
        assert_eq!(Names::new("a{b", CLIENT).derived("", ":s"), "a{b:s");
        assert_eq!(Names::new("job", CLIENT).private("holder"), "job:{job}:rl:holder");
    }

    #[test]
    fn share_a_slot_agrees_with_the_slot_function() {
        for name in ["job", "a{b}c", "{a}", "a{b", "a{}b", "a}b", "}{x}", "{}{x}", "é:{ü}"] {
            let names = Names::new(name, CLIENT);
            let same = [names.derived("p:", ""), names.own("0")]
                .iter()
                .all(|key| key_slot(str::from_utf8(key).unwrap()) == key_slot(name));
            assert_eq!(names.share_a_slot(), same, "{name}");
        }
    }
}
