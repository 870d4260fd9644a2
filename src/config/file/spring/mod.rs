//! What Redisson's Spring Boot starter makes of an application's properties.
//!
//! `imports` loads the properties as Boot does, and `connection` reads the Redis ones. `hints`,
//! `config_servers` and `unknowns` refuse an application whose locks may be somewhere else.

mod config_servers;
mod connection;
mod environment;
mod files;
mod hints;
mod imports;
mod locations;
mod profiles;
mod resource;
mod unknowns;

use std::path::{self, Path};

use self::{connection::Connection, environment::Environment, files::Files, imports::Application};
use super::{Variables, read_yaml, redisson, same_locks, unreadable, value::Value};
use crate::{
    Result,
    config::{Config, invalid},
};

const BOOT_2: &str = "spring.redis";
const BOOT_3: &str = "spring.data.redis";
const STARTER_CONFIG: &str = "spring.redis.redisson.config";
const STARTER_FILE: &str = "spring.redis.redisson.file";

/// The remedy wherever the service has settings that we cannot read.
const USE_FINAL_SETTINGS: &str =
    "give the service's final settings as a Redisson file or to Config::from_url";

pub(super) fn load(path: &Path, vars: &Variables) -> Result<Config> {
    let absolute = path.metadata().and_then(|_| path::absolute(path));
    let absolute = absolute.map_err(|error| unreadable(path, &error))?;
    let files = Files::around(&absolute, vars);
    let application = imports::load(&files, vars)?;
    let config = config(&application, &files)?;
    unknowns::check(&application, &files, config.as_ref())?;
    // Java would fall back on localhost, but more likely a profile or a file is missing.
    config.ok_or_else(|| {
        let elsewhere = ["spring.config.location", "spring.config.name"]
            .into_iter()
            .find_map(|key| application.environment.raw(key).filter(Value::is_variable));
        invalid(format!(
            "{}: no Redis settings were found under {BOOT_3}, {BOOT_2} or {}; if they belong to a \
             Spring profile, set SPRING_PROFILES_ACTIVE",
            elsewhere.map_or_else(|| path.display().to_string(), |value| value.place()),
            redisson::BLOCKS.join(", ")
        ))
    })
}

/// `None` if the application has no Redis settings.
fn config(application: &Application, files: &Files) -> Result<Option<Config>> {
    let environment = &application.environment;
    config_servers::check(environment)?;
    let mut config = embedded(environment, files)?;
    let is_embedded = config.is_some();
    if !is_embedded {
        config = from_boot_properties(environment, files)?;
    }
    hints::check(application, config.as_mut())?;
    if !is_embedded {
        hints::check_stray_file(application, files, config.as_ref())?;
    }
    Ok(config)
}

fn from_boot_properties(environment: &Environment, files: &Files) -> Result<Option<Config>> {
    let under = |prefix| Connection { environment, files, prefix }.config();
    match (under(BOOT_2)?, under(BOOT_3)?) {
        (Some(old), Some(new)) if !same_locks(&old, &new) => Err(invalid(format!(
            "{}: {BOOT_2} (Boot 2) and {BOOT_3} (Boot 3 and later) name different servers or \
             databases; remove the one that the service does not use",
            files.path.display()
        ))),
        (old, new) => Ok(new.or(old)),
    }
}

/// Redisson's own configuration, inline or referenced. It hides all of Boot's Redis properties.
fn embedded(environment: &Environment, files: &Files) -> Result<Option<Config>> {
    let vars = environment.vars;
    if let Some(inline) = environment.raw(STARTER_CONFIG) {
        let inline = environment.resolve(&inline)?;
        // Before 3.13.5 this key held a location.
        if inline.text.starts_with("classpath:") || inline.text.starts_with("file:") {
            let location = environment.get(STARTER_CONFIG)?;
            return location.map(|location| referenced(&location, files, vars)).transpose();
        }
        if !inline.text.is_empty() {
            return redisson::load(&inline.place(), &inline.text, vars).map(Some);
        }
    }
    if let Some(location) = environment.get(STARTER_FILE)? {
        return referenced(&location, files, vars).map(Some);
    }
    for document in &environment.documents {
        let nested = document.first_within(STARTER_CONFIG);
        if let Some(nested) = nested.filter(|value| value.plain_key().split('.').count() > 4) {
            return Err(nested.error("the starter takes this only as text; write `config: |`"));
        }
    }
    for key in ["spring.data.redis.redisson.config", "spring.data.redis.redisson.file"] {
        if let Some(stray) = environment.raw(key).filter(|value| !value.text.is_empty()) {
            return Err(stray.error(format!(
                "the starter ignores this key, in every Boot version; move it under \
                 spring.redis.redisson, or {USE_FINAL_SETTINGS}"
            )));
        }
    }
    Ok(None)
}

fn referenced(location: &Value, files: &Files, vars: &Variables) -> Result<Config> {
    let path = files.locate(location, location.trimmed())?;
    if !path.exists() {
        let cause = "that file is not beside this one; copy it there, or read it directly";
        return Err(location.error(cause));
    }
    redisson::load(&path.display().to_string(), &read_yaml(&path, vars)?, vars)
}
