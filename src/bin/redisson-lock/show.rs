//! Locks as tables, sentences and JSON.

use std::{
    io::{self, Write},
    time::Duration,
};

use redisson_lock::{Holder, LockKind, LockStatus};
use serde_json::{Value, json};
use tabwriter::TabWriter;
use unicode_properties::{GeneralCategoryGroup, UnicodeGeneralCategory};

/// A name, and what is known of it.
#[derive(Default)]
pub struct View {
    pub name: String,
    /// `None` if it is free.
    pub kind: Option<LockKind>,
    pub holders: Vec<Holder>,
    pub queued: u64,
    pub waiters: Vec<String>,
    pub listeners: Option<u64>,
    pub token: Option<u64>,
}

impl From<LockStatus> for View {
    fn from(
        LockStatus { name, kind, holders, queued, waiters, listeners, token, .. }: LockStatus,
    ) -> Self {
        Self { name, kind: Some(kind), holders, queued, waiters, listeners, token }
    }
}

impl View {
    /// The kind of the hold at `index`. Those after a writer's are its own read holds.
    pub fn kind_at(&self, index: usize) -> Option<LockKind> {
        self.kind
            .map(|kind| if kind == LockKind::Write && index > 0 { LockKind::Read } else { kind })
    }

    /// The same, in the words of `run --kind`.
    fn kind_name(&self, index: usize) -> Option<&'static str> {
        Some(match self.kind_at(index)? {
            LockKind::Fair => "fair",
            LockKind::Fenced => "fenced",
            LockKind::Write => "write",
            LockKind::Read => "read",
            LockKind::Timestamp => "timestamp",
            LockKind::Group => "group",
            _ => "reentrant",
        })
    }

    /// To follow the summary. Empty unless somebody listens.
    pub fn listening(&self) -> String {
        let listeners = self.listeners.filter(|&count| count > 0);
        listeners.map(|count| format!("; {count} listening")).unwrap_or_default()
    }

    /// To follow the summary: the age of the oldest hold, if that is known.
    pub fn held_for(&self) -> String {
        let longest = self.holders.iter().filter_map(|holder| holder.held).max();
        longest.map(|held| format!("; held for {}", duration(held))).unwrap_or_default()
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
        let milliseconds = |time: Duration| u64::try_from(time.as_millis()).ok();
        let holder = |(index, holder): (usize, &Holder)| {
            let process = holder.process.as_ref();
            json!({
                "owner": holder.owner,
                "language": language(&holder.owner),
                "kind": self.kind_name(index),
                "count": holder.count,
                "host": process.map(|process| &process.host),
                "pid": process.map(|process| process.pid),
                "client_name": process.and_then(|process| process.client_name.as_ref()),
                "held_ms": holder.held.and_then(milliseconds),
                "thread": holder.java_thread(),
            })
        };
        json!({
            "name": self.name,
            "locked": !self.holders.is_empty(),
            "kind": self.kind_name(0),
            "holders": self.holders.iter().enumerate().map(holder).collect::<Value>(),
            "remaining_ms": self.holders.first().and_then(|holder| milliseconds(holder.remaining)),
            "listeners": self.listeners,
            "queued": self.queued,
            "waiters": self.waiters,
            "token": self.token,
        })
    }
}

pub fn language(owner: &str) -> &'static str {
    if Holder::is_rust_owner(owner) { "rust" } else { "java" }
}

pub fn owners(holders: &[Holder]) -> String {
    let one = |Holder { owner, count, process, .. }: &Holder| {
        let mut facts = vec![language(owner).to_owned()];
        if let Some(process) = process {
            facts.extend(process.client_name.clone());
            facts.push(format!("pid {} on {}", process.pid, process.host));
        }
        facts.extend((*count != 1).then(|| format!("{count} times")));
        printable(&format!("{owner} ({})", facts.join(", ")))
    };
    holders.iter().map(one).collect::<Vec<_>>().join(", ")
}

fn duration(time: Duration) -> String {
    match time.as_secs() {
        u64::MAX => "forever".into(),
        0..60 => format!("{:.1}s", time.as_secs_f64()),
        seconds => humantime::format_duration(Duration::from_secs(seconds)).to_string(),
    }
}

/// A cell of a table. A dash stands for what is unknown.
fn cell(value: Option<impl ToString>) -> String {
    value.map_or_else(|| "-".into(), |value| printable(&value.to_string()))
}

/// A row for each holder. The last column is there only if one of the locks has a queue.
pub fn table(views: &[View]) -> io::Result<()> {
    const HEADINGS: [&str; 12] = [
        "NAME",
        "KIND",
        "OWNER",
        "LANGUAGE",
        "COUNT",
        "LEFT",
        "HELD",
        "HOST",
        "PID",
        "CLIENT",
        "LISTENERS",
        "QUEUED",
    ];
    let columns = HEADINGS.len() - usize::from(views.iter().all(|view| view.queued == 0));
    let mut out = TabWriter::new(io::BufWriter::new(io::stdout().lock()));
    writeln!(out, "{}", HEADINGS[..columns].join("\t"))?;
    for view in views {
        // A fair lock between two holders has a row too.
        for index in 0..view.holders.len().max(1) {
            let holder = view.holders.get(index);
            let process = holder.and_then(|holder| holder.process.as_ref());
            let row = [
                printable(&view.name),
                cell(view.kind_name(index)),
                cell(holder.map(|holder| &holder.owner)),
                cell(holder.map(|holder| language(&holder.owner))),
                holder.map_or(0, |holder| holder.count).to_string(),
                cell(holder.map(|holder| duration(holder.remaining))),
                cell(holder.and_then(|holder| holder.held).map(duration)),
                cell(process.map(|process| &process.host)),
                cell(process.map(|process| process.pid)),
                cell(process.and_then(|process| process.client_name.as_ref())),
                cell(view.listeners),
                cell(Some(view.queued).filter(|&queued| queued > 0)),
            ];
            writeln!(out, "{}", row[..columns].join("\t"))?;
        }
    }
    out.flush()
}

/// Whether a terminal would obey it or hide it: controls, direction marks and the like.
fn is_unprintable(c: char) -> bool {
    // `escape_debug` also escapes accents and vowel signs, which are part of ordinary words.
    let is_mark = || c.general_category_group() == GeneralCategoryGroup::Mark;
    if c.is_ascii() { c.is_ascii_control() } else { c.escape_debug().len() > 1 && !is_mark() }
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
