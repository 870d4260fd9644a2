//! The ways in which the plain lock's release can be announced in a cluster: `lua/lock.lua`.

use bytes::Bytes;

use super::{Effect, Operation, Word};

pub(super) const RELEASE: &str = "lock.release";

/// How one copy of a release treats its message.
#[derive(Clone, Copy, Default)]
pub(crate) enum Voice {
    #[default]
    Usual,
    /// Withholds it if nobody listens on the lock's node.
    Hushed,
    /// Sends it even if the lock is gone, since an earlier copy may have withheld it.
    Insistent,
}

impl Operation {
    /// The channel, if this is a release that can be hushed.
    pub fn unlock_channel(&self) -> Option<&Bytes> {
        match &self.words[..] {
            [_, _, Word::Text(channel)] if self.name == RELEASE && !channel.is_empty() => {
                Some(channel)
            }
            _ => None,
        }
    }

    /// Sends the message that this release withheld. It is routed by the lock but declares no key, since
    /// an absent one would be redirected during a migration, away from those who listen.
    pub fn late_message(&self) -> Self {
        Self { name: "lock.tell", keys: 0, effect: Effect::Reads, ..self.clone() }
    }

    pub fn name_in(&self, voice: Voice) -> &'static str {
        match voice {
            Voice::Usual => self.name,
            Voice::Hushed => "lock.hush",
            Voice::Insistent => "lock.insist",
        }
    }
}
