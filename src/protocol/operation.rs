//! One function of a script with its keys and arguments, and its reply.

use std::{sync::Arc, time::Duration};

use bytes::Bytes;
use smallvec::SmallVec;

use super::script::Script;

#[derive(Clone)]
pub(crate) struct Operation {
    pub script: &'static Script,
    /// The function's name in the script, such as `lock.acquire`.
    pub name: &'static str,
    /// Never empty. The first decides which server gets the operation.
    pub keys: SmallVec<Bytes, 1>,
    pub arguments: SmallVec<Argument, 2>,
    pub effect: Effect,
    /// The key by which a retry keeps earlier copies from running. See `run` in `lua/prelude.lua`.
    pub tombstone: Bytes,
    pub parts: Option<Parts>,
}

/// Another way to have an operation's effect: by operations on one key each, for when a migration has
/// left its keys on different nodes. It gives the next of them from the replies of those before, and
/// `None` when the last reply stands for the whole.
pub(crate) type Parts = Arc<dyn Fn(&[i64]) -> Option<Operation> + Send + Sync>;

/// What a second copy of an operation would do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Effect {
    /// Nothing: it changes nothing that matters.
    Reads,
    /// Nothing, whenever it arrives.
    Removes,
    /// Nothing if it arrives at once. A tombstone stops one that arrives later.
    Writes,
    /// Harm, so it is never sent again once it may have run.
    Breaks,
}

#[derive(Clone)]
pub(crate) enum Argument {
    Text(Bytes),
    Number(i64),
}

impl Operation {
    pub fn key(mut self, key: &Bytes) -> Self {
        self.keys.push(key.clone());
        self
    }

    pub fn arg(mut self, argument: impl Into<Argument>) -> Self {
        self.arguments.push(argument.into());
        self
    }

    /// The same operation, with `key` as its only key.
    pub fn on(mut self, key: &Bytes) -> Self {
        self.keys.clear();
        self.key(key)
    }

    pub fn in_parts(self, parts: impl Fn(&[i64]) -> Option<Self> + Send + Sync + 'static) -> Self {
        Self { parts: Some(Arc::new(parts)), ..self }
    }
}

impl From<&Bytes> for Argument {
    fn from(text: &Bytes) -> Self {
        Self::Text(text.clone())
    }
}

/// `None` is the empty string.
impl From<Option<&Bytes>> for Argument {
    fn from(text: Option<&Bytes>) -> Self {
        Self::Text(text.cloned().unwrap_or_default())
    }
}

impl From<&'static str> for Argument {
    fn from(text: &'static str) -> Self {
        Self::Text(Bytes::from_static(text.as_bytes()))
    }
}

impl From<i64> for Argument {
    fn from(number: i64) -> Self {
        Self::Number(number)
    }
}

impl From<u32> for Argument {
    fn from(number: u32) -> Self {
        Self::Number(number.into())
    }
}

/// In ms, rounded up, so that Redis never ends a lease before the client does.
impl From<Duration> for Argument {
    fn from(duration: Duration) -> Self {
        Self::Number(i64::try_from(duration.as_nanos().div_ceil(1_000_000)).unwrap_or(i64::MAX))
    }
}

/// `None`, for a time without an end, is -1.
impl From<Option<Duration>> for Argument {
    fn from(duration: Option<Duration>) -> Self {
        duration.map_or(Self::Number(-1), Self::from)
    }
}

/// What an operation that ran has to say. `lua/prelude.lua` has the encoding.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Reply {
    Done(i64),
    List(Vec<String>),
    /// The caller has no hold, or there is nothing to act on.
    Absent,
    /// Somebody else has it. `free` is how many permits a semaphore has left.
    Busy {
        retry_in: Option<Duration>,
        free: i64,
    },
    /// A part found that the replies of the parts before it are out of date.
    Changed,
    /// The key holds this other data.
    Foreign(String),
    Invalid(String),
}
