//! What Redisson's Spring Boot starter makes of an application's properties.

mod connection;
mod environment;
mod files;
mod profiles;

use std::path::Path;

use self::{connection::Connection, environment::Environment, files::Files};
use super::{Variables, read_text, redisson};
use crate::{
    Result,
    config::{Config, invalid},
};

const BOOT_2: &str = "spring.redis";
const BOOT_3: &str = "spring.data.redis";

pub(super) fn load(path: &Path, vars: &Variables) -> Result<Config> {
    let files = Files::around(path);
    let environment = files.load(vars)?;
    if let Some(config) = embedded(&environment, &files, vars)? {
        return Ok(config);
    }
    let under = |prefix| Connection { environment: &environment, files: &files, prefix }.config();
    let target = |config: &Config| (config.topology.clone(), config.database);
    match (under(BOOT_2)?, under(BOOT_3)?) {
        (Some(old), Some(new)) if target(&old) != target(&new) => Err(invalid(format!(
            "{}: {BOOT_2} (Boot 2) and {BOOT_3} (Boot 3 and later) name different servers or \
             databases; remove the one that the service does not use",
            path.display()
        ))),
        // Java would fall back on localhost, but more likely a profile or a file is missing.
        (old, new) => new.or(old).ok_or_else(|| {
            invalid(format!(
                "{}: no Redis settings were found under {BOOT_3}, {BOOT_2} or {}; if they belong \
                 to a Spring profile, set SPRING_PROFILES_ACTIVE",
                path.display(),
                redisson::BLOCKS.join(", ")
            ))
        }),
    }
}

/// Redisson's own configuration, inline or referenced. It hides all of Boot's Redis properties.
fn embedded(environment: &Environment, files: &Files, vars: &Variables) -> Result<Option<Config>> {
    if let Some(inline) = environment.raw("spring.redis.redisson.config") {
        let inline = environment.resolve(&inline)?;
        // Before 3.13.5 this key held a location.
        if inline.text.starts_with("classpath:") || inline.text.starts_with("file:") {
            return referenced(&inline, files, vars).map(Some);
        }
        if !inline.text.is_empty() {
            return redisson::load(&inline.place(), &inline.text, vars).map(Some);
        }
    }
    if let Some(location) = environment.get("spring.redis.redisson.file")? {
        return referenced(&location, files, vars).map(Some);
    }
    for document in &environment.documents {
        if let Some(nested) = document.first_within("spring.redis.redisson.config") {
            return Err(nested.error("the starter takes this only as text; write `config: |`"));
        }
        if let Some(stray) = document.first_within("spring.data.redis.redisson") {
            return Err(stray.error(
                "the starter ignores this key, in every Boot version; move it under \
                 spring.redis.redisson, or read the Redisson file that the service uses",
            ));
        }
    }
    Ok(None)
}

fn referenced(location: &super::value::Value, files: &Files, vars: &Variables) -> Result<Config> {
    let path = files.locate(location, location.trimmed())?;
    if !path.exists() {
        let cause = "that file is not beside this one; copy it there, or read it directly";
        return Err(location.error(cause));
    }
    redisson::load(&path.display().to_string(), &read_text(&path)?, vars)
}
