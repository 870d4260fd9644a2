//! Writes operations as one call of the dispatcher (`lua/dispatch.lua`), and reads its reply.

use std::{sync::Arc, time::Duration};

use bytes::Bytes;
use fred::types::{Resp3Frame as Frame, Value};

use super::{
    Job,
    connection::{items, number, text},
    job::Manner,
};
use crate::protocol::{Reply, SCRIPT, Word};

/// A job, and how this copy of it is sent.
pub(super) type Passenger = (Arc<Job>, Manner);

/// What became of one operation in a call.
pub(super) enum Verdict {
    Ran(Reply),
    /// It released the lock, and left the message to the client.
    Withheld,
    /// A newer batch has fenced this one off.
    Stale,
    /// Redis's error, or one of ours that reads like it.
    Error(String),
}

/// The command and its arguments. `load` sends the script itself.
pub(super) fn encode(
    passengers: &[Passenger],
    batch: i64,
    mode: &'static str,
    load: bool,
) -> (&'static str, Vec<Value>) {
    let operations = || passengers.iter().map(|(job, _)| &job.operation);
    let keys: usize = operations().map(|operation| operation.keys).sum();
    let words: usize = operations().map(|operation| operation.words.len() + 1).sum();
    let mut values = Vec::with_capacity(words + 8);
    values.push(Value::Bytes(if load { &SCRIPT.source } else { &SCRIPT.digest }.clone()));
    values.push(Value::Integer(keys as i64));
    for operation in operations() {
        values.extend(operation.words[..operation.keys].iter().map(value));
    }
    values.extend([Value::Integer(batch), word(mode)]);
    for (job, manner) in passengers {
        let operation = &job.operation;
        if manner.fenced {
            values.extend([word("fence"), Value::Bytes(operation.tombstone.clone())]);
        }
        if let Some(listeners) = manner.courtesy {
            values.extend([word("courtesy"), Value::Integer(listeners.into())]);
        }
        values.push(word(operation.name_in(manner.voice)));
        values.extend(operation.words[operation.keys..].iter().map(value));
    }
    (if load { "EVAL" } else { "EVALSHA" }, values)
}

fn word(text: &'static str) -> Value {
    Value::Bytes(Bytes::from_static(text.as_bytes()))
}

fn value(word: &Word) -> Value {
    match word {
        Word::Text(text) => Value::Bytes(text.clone()),
        Word::Number(number) => Value::Integer(*number),
    }
}

/// The verdicts on `count` operations, or `None` if this is not the reply to that batch.
pub(super) fn decode(
    frame: &Frame,
    batch: i64,
    count: usize,
) -> Option<impl Iterator<Item = Verdict>> {
    let (echo, replies) = items(frame).split_first()?;
    (number(echo) == Some(batch) && replies.len() == count).then(|| {
        replies.iter().map(|reply| {
            verdict(reply)
                .unwrap_or_else(|| Verdict::Error(format!("ERR unreadable reply {reply:?}")))
        })
    })
}

fn verdict(frame: &Frame) -> Option<Verdict> {
    let reply = match frame {
        Frame::Number { data: -1, .. } => Reply::Absent,
        Frame::Number { data: -2, .. } => return Some(Verdict::Stale),
        Frame::Number { data: -3, .. } => {
            return Some(Verdict::Error("TRYAGAIN the slot is migrating".into()));
        }
        Frame::Number { data: -10, .. } => return Some(Verdict::Withheld),
        Frame::Array { data, .. } => match (number::<i64>(data.first()?)?, &data[1..]) {
            (-4, [ms, rust]) => Reply::Busy {
                retry_in: number(ms).map(Duration::from_millis),
                by_rust: number(rust) == Some(1),
            },
            (-5, []) => Reply::Yielded,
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
