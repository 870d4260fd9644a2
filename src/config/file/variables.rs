//! Redisson's `${NAME:-default}`, and the mark that stands in for a variable without a value.

use std::collections::BTreeMap;

use super::{LARGEST_FILE, value::Value};
use crate::{Result, config::invalid};

pub(super) type Variables = BTreeMap<String, String>;

/// A private-use character, which is plain text wherever YAML allows a value.
const MARK: char = '\u{F8FE}';

/// A stand-in that is an error only in a value that we use, not in a comment or a skipped key.
pub(super) fn unset(name: &str) -> String {
    format!("{MARK}{name}{MARK}")
}

/// Refuses a value with an [`unset`] variable, and turns a null into `None`.
pub(super) fn usable(value: Value) -> Result<Option<Value>> {
    match value.text.split(MARK).nth(1).map(str::escape_debug) {
        None => Ok(Some(value).filter(|value| !value.text.is_empty())),
        Some(name) => Err(value.error(format!(
            "the variable {name} has no value here; set it, or give it a default: \
             ${{{name}:-default}} for Redisson, ${{{name}:default}} for Spring"
        ))),
    }
}

/// Replaces variables in the raw text, as Redisson does before it parses.
pub(super) fn substitute(source: &str, text: &str, vars: &Variables) -> Result<String> {
    let mut out = String::new();
    // A variable ends at the first brace and stays on its line, so each piece has at most one.
    for piece in text.split_inclusive(['}', '\n']) {
        let found = piece.strip_suffix('}').and_then(|piece| {
            let mut starts = piece.match_indices("${").map(|(start, _)| start);
            starts.find_map(|start| Some((&piece[..start], replace(&piece[start + 2..], vars)?)))
        });
        match found {
            Some((before, value)) => out.extend([before, &value]),
            None => out.push_str(piece),
        }
        if out.len() > 2 * LARGEST_FILE {
            return Err(invalid(format!("{source}: its variables expand to more than 2 MiB")));
        }
    }
    Ok(out)
}

/// The value of what stands between `${` and `}`, unless that is no variable.
fn replace(inner: &str, vars: &Variables) -> Option<String> {
    let in_name = |c: char| c.is_ascii_alphanumeric() || matches!(c, '_' | '.');
    let (name, rest) = inner.split_at(inner.find(|c| !in_name(c)).unwrap_or(inner.len()));
    let default = rest.strip_prefix(":-").filter(|default| !default.is_empty());
    if name.is_empty() || !(rest.is_empty() || rest.starts_with(':')) {
        return None;
    }
    // Redisson leaves Spring's `${NAME:default}` as it is, which nobody means.
    let value = vars.get(name).filter(|_| rest.is_empty() || default.is_some());
    Some(value.map(String::as_str).or(default).map_or_else(|| unset(name), str::to_owned))
}
