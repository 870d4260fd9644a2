//! Writes a script call for some requests, and reads its reply. `run` in
//! `lua/prelude.lua` is the other side.

use std::{sync::Arc, time::Duration};

use bytes::Bytes;
use fred::types::Value;

use super::{
    frame::{Frame, items, number, text},
    request::{Request, Route},
};
use crate::{
    clock::Tick,
    protocol::{Argument, Effect, Operation, Reply},
    state::Tombstone,
};

/// A request, and how its next copy is sent.
pub(super) struct Item {
    pub request: Arc<Request>,
    pub flags: Flags,
    tombstone: Tombstone,
    /// Set while its operation runs in parts.
    pub part: Option<Box<Part>>,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Flags {
    /// In a call of its own, since the error of a shared call may have been another's.
    pub alone: bool,
    /// Its slot is migrating. Redis then refuses a call if one of its keys is absent, as the tombstone
    /// mostly is, so that is left out.
    pub migrating: bool,
    /// It found no hold in a shared call. If it finds one alone, that call went to another server.
    pub missed_its_hold: bool,
    /// After `ASKING`.
    pub asking: bool,
    /// With the script's source, since the server lacked it.
    pub with_source: bool,
}

pub(super) struct Part {
    pub operation: Operation,
    /// The replies of the parts before it, and when the first of those was sent.
    pub replies: Vec<i64>,
    pub first_sent: Tick,
}

impl Item {
    pub fn new(request: Arc<Request>) -> Self {
        Self { request, flags: Flags::default(), tombstone: Tombstone::None, part: None }
    }

    /// Notes that a copy leaves now. If none may, it ends the request and returns false.
    pub fn start_copy(&mut self, now: Tick) -> bool {
        let Some(tombstone) = self.request.send(now) else { return false };
        self.tombstone = if self.flags.migrating { Tombstone::None } else { tombstone };
        true
    }

    pub fn operation(&self) -> &Operation {
        self.part.as_ref().map_or(&self.request.operation, |part| &part.operation)
    }

    pub fn first_key(&self) -> &Bytes {
        &self.operation().keys[0]
    }

    /// Whether it only acts on a hold that it finds by its owner, and so can succeed on no other server than
    /// the right one. A tombstone would be left wherever the call goes.
    pub fn finds_its_hold(&self) -> bool {
        let is_for_a_hold =
            self.operation().effect == Effect::Removes || self.request.route == Route::Renewals;
        is_for_a_hold && self.tombstone != Tombstone::Leave
    }

    fn keys(&self) -> impl Iterator<Item = &Bytes> {
        let operation = self.operation();
        let tombstone = (self.tombstone != Tombstone::None).then_some(&operation.tombstone);
        operation.keys.iter().chain(tombstone)
    }
}

/// Requests that leave in one `EVAL` or `EVALSHA`. [`sharing`](super::sharing) decides which.
pub(super) struct Call {
    /// Never empty, and all of one script.
    pub items: Vec<Item>,
    /// Whether some of them may belong on another server than the first.
    pub may_go_astray: bool,
}

/// The arguments of `EVAL` or `EVALSHA`, of which the first is `script`.
pub(super) fn encode(
    call: &[Item],
    script: &Bytes,
    batch: i64,
    pubsub: &'static str,
) -> Vec<Value> {
    let word = |text: &'static str| Value::Bytes(Bytes::from_static(text.as_bytes()));
    let count = |count: usize| Value::Integer(count as i64);
    let mut values = Vec::with_capacity(9 + 5 * call.len());
    values.extend([Value::Bytes(script.clone()), Value::Null]);
    values.extend(call.iter().flat_map(Item::keys).cloned().map(Value::Bytes));
    values[1] = count(values.len() - 2);
    values.extend([Value::Integer(batch), word(pubsub)]);
    let shape = |item: &Item| {
        (
            item.operation().name,
            item.keys().count(),
            item.operation().arguments.len(),
            item.tombstone,
        )
    };
    for row in call.chunk_by(|a, b| shape(a) == shape(b)) {
        let (name, keys, arguments, tombstone) = shape(&row[0]);
        let tombstone = match tombstone {
            Tombstone::None => "none",
            Tombstone::Check => "check",
            Tombstone::Leave => "leave",
        };
        values.extend([
            word(name),
            count(row.len()),
            count(keys),
            count(arguments),
            word(tombstone),
        ]);
        let arguments = row.iter().flat_map(|item| &item.operation().arguments);
        values.extend(arguments.map(|argument| match argument {
            Argument::Text(text) => Value::Bytes(text.clone()),
            Argument::Number(number) => Value::Integer(*number),
        }));
    }
    values
}

/// What became of one operation in a call.
pub(super) enum Verdict {
    Ran(Reply),
    /// It did not run, because a later batch has left a tombstone.
    Stale,
    /// Redis's error, or one of the script's that reads like it.
    Error(String),
}

/// The verdicts on `count` operations, or `None` if this is not the reply to that batch.
pub(super) fn decode(frame: &Frame, batch: i64, count: usize) -> Option<Vec<Verdict>> {
    let (echo, replies) = items(frame).split_first()?;
    if number(echo) != Some(batch) || replies.len() != count {
        return None;
    }
    replies.iter().map(verdict).collect()
}

fn verdict(frame: &Frame) -> Option<Verdict> {
    let reply = match frame {
        Frame::Number { data: -1, .. } => Reply::Absent,
        Frame::Number { data: -2, .. } => return Some(Verdict::Stale),
        Frame::Number { data: -3, .. } => {
            return Some(Verdict::Error("TRYAGAIN the slot is migrating".into()));
        }
        Frame::Number { data: -5, .. } => Reply::Changed,
        Frame::Array { data, .. } => match (number::<i64>(data.first()?)?, &data[1..]) {
            (-4, [ms, free]) => {
                Reply::Busy { retry_in: number(ms).map(Duration::from_millis), free: number(free)? }
            }
            (-6, [found]) => Reply::Foreign(text(found)?),
            (-7, [error]) => return text(error).map(Verdict::Error),
            (-8, [why]) => Reply::Invalid(text(why)?),
            (-9, list) => Reply::List(list.iter().map(text).collect::<Option<_>>()?),
            _ => return None,
        },
        _ => Reply::Done(number(frame)?),
    };
    Some(Verdict::Ran(reply))
}
