//! Which profiles are active, and which documents they switch on.

use super::environment::Environment;
use crate::{
    Result,
    config::file::{Document, value::Value},
};

const MOST_PROFILES: usize = 100;

/// The active profiles; later ones win. `named` is the profile of the file that the caller chose.
pub(super) fn active(environment: &Environment, named: Option<&str>) -> Result<Vec<String>> {
    let texts = |values: Vec<Value>| values.into_iter().map(|value| value.text).collect::<Vec<_>>();
    let included = texts(environment.merged_list("spring.profiles.include")?);
    let listed = environment.list("spring.profiles.active").map(texts);
    if let Some(named) = named {
        let all =
            listed.and_then(|listed| expand(environment, [included.clone(), listed].concat()));
        return match all {
            Ok(all) if all.iter().any(|profile| profile == named) => Ok(all),
            _ => expand(environment, [included, vec![named.to_owned()]].concat()),
        };
    }
    let mut profiles = [included, listed?].concat();
    if profiles.is_empty() {
        profiles = texts(environment.list("spring.profiles.default")?);
    }
    if profiles.is_empty() {
        profiles.push("default".to_owned());
    }
    expand(environment, profiles)
}

/// Puts the members of each group after it.
fn expand(environment: &Environment, mut pending: Vec<String>) -> Result<Vec<String>> {
    let mut profiles = Vec::new();
    pending.reverse();
    while let Some(profile) = pending.pop() {
        if profiles.contains(&profile) {
            continue;
        }
        // Maven replaces @name@ while it builds; the profile that it stands for is unknown here.
        if profile.contains(['@', '/', '\\']) || profiles.len() == MOST_PROFILES {
            return Err(crate::config::invalid(
                "spring.profiles: it must list at most 100 plain names; if the build fills them \
                 in, read the built file or set SPRING_PROFILES_ACTIVE",
            ));
        }
        let members = environment.list(&format!("spring.profiles.group.{profile}"))?;
        pending.extend(members.into_iter().rev().map(|member| member.text));
        profiles.push(profile);
    }
    Ok(profiles)
}

/// Whether a document counts. Until the profiles are known, only unconditional ones do.
pub(super) fn applies(
    environment: &Environment,
    document: &Document,
    profiles: Option<&[String]>,
) -> Result<bool> {
    if let Some(platform) = document.first_within("spring.config.activate.on-cloud-platform") {
        if document.values().any(|value| value.key.to_ascii_lowercase().contains("redis")) {
            return Err(platform.error("the service's platform is unknown here; use a profile"));
        }
        return Ok(false);
    }
    // Before Boot 2.4 the key was `spring.profiles`.
    let mut conditions = environment.list_in(document, "spring.config.activate.on-profile")?;
    conditions.extend(environment.list_in(document, "spring.profiles")?);
    let mut any = conditions.is_empty();
    if let Some(profiles) = profiles {
        for condition in conditions {
            any |= evaluate(&condition.text, profiles).ok_or_else(|| {
                condition.error("it must be a profile or an expression such as (a | b) & !c")
            })?;
        }
    }
    Ok(any)
}

fn evaluate(expression: &str, profiles: &[String]) -> Option<bool> {
    // The length bounds the recursion.
    let mut rest = Some(expression).filter(|text| text.len() <= 500)?;
    let result = chain(&mut rest, profiles)?;
    rest.is_empty().then_some(result)
}

/// Terms joined by `&` or by `|`. Spring refuses a mix without parentheses.
fn chain(rest: &mut &str, profiles: &[String]) -> Option<bool> {
    let mut result = term(rest, profiles)?;
    let operator = if rest.starts_with('&') { '&' } else { '|' };
    while take(rest, operator) {
        let next = term(rest, profiles)?;
        result = if operator == '&' { result && next } else { result || next };
    }
    Some(result)
}

fn term(rest: &mut &str, profiles: &[String]) -> Option<bool> {
    if take(rest, '!') {
        return term(rest, profiles).map(|result| !result);
    }
    if take(rest, '(') {
        return chain(rest, profiles).filter(|_| take(rest, ')'));
    }
    let (name, after) = rest.split_at(rest.find(['&', '|', '(', ')', '!']).unwrap_or(rest.len()));
    *rest = after;
    (!name.is_empty()).then(|| profiles.iter().any(|profile| profile == name.trim()))
}

fn take(rest: &mut &str, symbol: char) -> bool {
    rest.strip_prefix(symbol).map(|after| *rest = after.trim_start()).is_some()
}
