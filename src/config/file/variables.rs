//! The caller's variables, Redisson's `${NAME:-default}`, and the mark that stands in for a variable without a value.

use std::collections::BTreeMap;

use super::{LARGEST_FILE, tooling, value::Value};
use crate::{Result, config::invalid};

pub(super) type Variables = BTreeMap<String, String>;

/// A private-use character, which is plain text wherever YAML allows a value.
const MARK: char = '\u{F8FE}';

/// Adds each `-Dname=value` from the variables that the JVM, or by custom its start script, takes
/// options from. Earlier ones win.
///
/// If a variable has the same name and another value, which of them counts depends on Redisson's version,
/// so neither can be used.
pub(super) fn with_jvm_options(mut vars: Variables) -> Variables {
    let mut properties = Variables::new();
    for list in ["_JAVA_OPTIONS", "JAVA_OPTS", "JDK_JAVA_OPTIONS", "JAVA_TOOL_OPTIONS"] {
        let options = vars.get(list).map(|text| split_options(text)).unwrap_or_default();
        for option in options.iter().rev() {
            if let Some(property) = option.strip_prefix("-D") {
                let (name, value) = property.split_once('=').unwrap_or((property, ""));
                properties.entry(name.to_owned()).or_insert_with(|| value.to_owned());
            }
        }
    }
    for (name, value) in properties {
        let known = vars.entry(name.clone()).or_insert_with(|| value.clone());
        if *known != value {
            *known = unset(&format!("-D{name}"));
        }
    }
    vars
}

/// The JVM splits at white space outside quotes, and has no escapes.
fn split_options(text: &str) -> Vec<String> {
    let (mut options, mut option, mut quote) = (Vec::new(), String::new(), None);
    for c in text.chars() {
        match quote {
            None if c.is_whitespace() => options.push(std::mem::take(&mut option)),
            None if matches!(c, '"' | '\'') => quote = Some(c),
            Some(open) if c == open => quote = None,
            _ => option.push(c),
        }
    }
    options.push(option);
    options
}

/// A stand-in that is an error only in a value that we use, not in a comment or a skipped key.
pub(super) fn unset(name: &str) -> String {
    format!("{MARK}{name}{MARK}")
}

/// Refuses a value with an [`unset`] variable or one that is not filled in. A null is `None`.
pub(super) fn usable(value: Value) -> Result<Option<Value>> {
    if let Some(cause) = tooling::unfilled(&value) {
        return Err(value.error(cause));
    }
    match value.text.split(MARK).nth(1).map(|name| name.escape_debug().to_string()) {
        None => {
            Ok((!value.text.is_empty()).then(|| value.with_text(tooling::unmarked(&value.text))))
        }
        Some(option) if option.starts_with("-D") => Err(value.error(format!(
            "the JVM option {option} and the variable of that name differ; keep here only the one \
             that the service uses"
        ))),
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
