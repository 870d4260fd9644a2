//! One request to the dispatcher script, and its reply.

use std::time::Duration;

use bytes::Bytes;
use smallvec::SmallVec;

/// A function in `lua/`, with its keys and arguments.
#[derive(Clone)]
pub(crate) struct Operation {
    pub name: &'static str,
    /// The keys, then the arguments. The first key decides the slot.
    pub words: SmallVec<[Word; 4]>,
    pub keys: usize,
    pub effect: Effect,
    /// Where a retry fences off earlier copies.
    pub tombstone: Bytes,
}

/// What a second copy of an operation would do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Effect {
    Reads,
    /// Nothing, whenever it lands.
    Removes,
    /// Nothing if it lands at once; a tombstone stops a later one.
    Writes,
    /// Harm, so it is never sent again once it may have run.
    Breaks,
}

#[derive(Clone)]
pub(crate) enum Word {
    Text(Bytes),
    Number(i64),
}

impl Operation {
    /// Adds a key. Keys come before arguments.
    pub fn key(mut self, key: &Bytes) -> Self {
        self.keys += 1;
        self.arg(key)
    }

    pub fn arg(mut self, word: impl Into<Word>) -> Self {
        self.words.push(word.into());
        self
    }

    /// Adds the tombstone's name as an argument.
    pub fn tombstone(self) -> Self {
        let tombstone = self.tombstone.clone();
        self.arg(Word::Text(tombstone))
    }

    pub fn first_key(&self) -> &[u8] {
        match &self.words[0] {
            Word::Text(key) => key,
            Word::Number(_) => &[],
        }
    }
}

impl From<&Self> for Word {
    fn from(word: &Self) -> Self {
        word.clone()
    }
}

impl From<&Bytes> for Word {
    fn from(text: &Bytes) -> Self {
        Self::Text(text.clone())
    }
}

impl From<Option<&Bytes>> for Word {
    fn from(text: Option<&Bytes>) -> Self {
        Self::Text(text.cloned().unwrap_or_default())
    }
}

impl From<i64> for Word {
    fn from(number: i64) -> Self {
        Self::Number(number)
    }
}

impl From<u32> for Word {
    fn from(number: u32) -> Self {
        Self::Number(number.into())
    }
}

/// In ms, rounded up, so that Redis never ends a lease before the client does.
impl From<Duration> for Word {
    fn from(duration: Duration) -> Self {
        Self::Number(i64::try_from(duration.as_nanos().div_ceil(1_000_000)).unwrap_or(i64::MAX))
    }
}

/// What an operation that ran has to say. `lua/core.lua` has the encoding.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Reply {
    Done(i64),
    List(Vec<String>),
    Absent,
    Busy {
        retry_in: Option<Duration>,
        by_rust: bool,
    },
    /// Not tried, out of courtesy to other waiters.
    Yielded,
    Foreign(String),
    Invalid(String),
}

impl Reply {
    /// Whether the operation changed something, now or, if it was `repeated`, in an earlier copy.
    pub fn may_have_written(&self, repeated: impl FnOnce() -> bool) -> bool {
        matches!(self, Self::Done(_) | Self::List(_)) || *self == Self::Absent && repeated()
    }
}
