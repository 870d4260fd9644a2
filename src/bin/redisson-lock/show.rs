//! Locks as tables, sentences and JSON.

use std::{
    io::{self, Write},
    time::Duration,
};

use redisson_lock::{Holder, LockKind, LockStatus};
use serde_json::{Value, json};
use tabwriter::TabWriter;

/// A name, and what is known of it.
#[derive(Default)]
pub struct View {
    pub name: String,
    /// `None` if it is free.
    pub kind: Option<LockKind>,
    pub holders: Vec<Holder>,
    pub queued: u64,
    pub waiters: Vec<String>,
    pub token: Option<u64>,
}

impl From<LockStatus> for View {
    fn from(LockStatus { name, kind, holders, queued, waiters, token, .. }: LockStatus) -> Self {
        Self { name, kind: Some(kind), holders, queued, waiters, token }
    }
}

impl View {
    /// The kind of the hold at `index`, in the words of `run --kind`.
    fn kind_at(&self, index: usize) -> Option<&'static str> {
        Some(match self.kind? {
            LockKind::Fair => "fair",
            LockKind::Fenced => "fenced",
            LockKind::Write if index == 0 => "write",
            LockKind::Write | LockKind::Read => "read",
            LockKind::Timestamp => "timestamp",
            _ => "reentrant",
        })
    }

    /// Who holds it, without the time left, so that it changes only when they do.
    pub fn summary(&self) -> String {
        let state = match &self.holders[..] {
            [] => "free".into(),
            holders => format!("held by {}", owners(holders)),
        };
        let side = match self.kind {
            Some(LockKind::Read) => " for reading",
            Some(LockKind::Write) => " for writing",
            _ => "",
        };
        match self.queued {
            0 => format!("{state}{side}"),
            queued => format!("{state}{side}; {queued} queued"),
        }
    }

    pub fn json(&self) -> Value {
        let holder = |(index, holder): (usize, &Holder)| {
            json!({
                "owner": holder.owner,
                "language": language(&holder.owner),
                "kind": self.kind_at(index),
                "count": holder.count,
            })
        };
        let left = self.holders.first().map(|holder| holder.remaining.as_millis());
        json!({
            "name": self.name,
            "locked": !self.holders.is_empty(),
            "kind": self.kind_at(0),
            "holders": self.holders.iter().enumerate().map(holder).collect::<Value>(),
            "remaining_ms": left.and_then(|ms| u64::try_from(ms).ok()),
            "queued": self.queued,
            "waiters": self.waiters,
            "token": self.token,
        })
    }
}

/// This library's client ids are version 8 UUIDs, and Redisson's version 4.
pub fn language(owner: &str) -> &'static str {
    match owner.as_bytes().get(14) {
        Some(b'8') => "rust",
        _ => "java",
    }
}

pub fn owners(holders: &[Holder]) -> String {
    let one = |Holder { owner, count, .. }: &Holder| match count {
        1 => format!("{} ({})", printable(owner), language(owner)),
        _ => format!("{} ({}, {count} times)", printable(owner), language(owner)),
    };
    holders.iter().map(one).collect::<Vec<_>>().join(", ")
}

fn time_left(left: Duration) -> String {
    match left.as_secs() {
        u64::MAX => "forever".into(),
        0..60 => format!("{:.1}s", left.as_secs_f64()),
        seconds => humantime::format_duration(Duration::from_secs(seconds)).to_string(),
    }
}

/// A row for each holder.
pub fn table(views: &[View]) -> io::Result<()> {
    let mut out = TabWriter::new(io::BufWriter::new(io::stdout().lock()));
    writeln!(out, "NAME\tKIND\tOWNER\tLANGUAGE\tCOUNT\tLEFT\tQUEUED")?;
    for view in views {
        let (name, queued) = (printable(&view.name), view.queued);
        if view.holders.is_empty() {
            writeln!(out, "{name}\t{}\t-\t-\t0\t-\t{queued}", view.kind_at(0).unwrap_or("-"))?;
        }
        for (index, Holder { owner, count, remaining, .. }) in view.holders.iter().enumerate() {
            let (kind, language) = (view.kind_at(index).unwrap_or("-"), language(owner));
            let (owner, left) = (printable(owner), time_left(*remaining));
            writeln!(out, "{name}\t{kind}\t{owner}\t{language}\t{count}\t{left}\t{queued}")?;
        }
    }
    out.flush()
}

/// Whether a terminal would obey it or hide it: controls, direction marks and the like.
fn is_unprintable(c: char) -> bool {
    // Accents and vowel signs are escaped only at the start of a text.
    let after_a_letter = || String::from_iter(['a', c]).escape_debug().nth(1) == Some('\\');
    if c.is_ascii() { c.is_ascii_control() } else { after_a_letter() }
}

fn escaping(text: &str, escape: impl Fn(char) -> String) -> String {
    let mut escaped = String::with_capacity(text.len());
    for c in text.chars() {
        if is_unprintable(c) { escaped.push_str(&escape(c)) } else { escaped.push(c) }
    }
    escaped
}

pub fn printable(text: &str) -> String {
    escaping(text, |c| c.escape_debug().to_string())
}

/// Prints a line of JSON that is also safe on a terminal.
pub fn print_json(value: &Value) -> io::Result<()> {
    let units =
        |c: char| c.encode_utf16(&mut [0; 2]).iter().map(|u| format!("\\u{u:04x}")).collect();
    writeln!(io::stdout(), "{}", escaping(&value.to_string(), units))
}
