//! Reads the configuration that a Java service already has.
//!
//! `yaml` and `properties` turn text into flat [`Document`]s; `redisson` and `spring` give the
//! keys their meaning. Errors name keys and never quote values: one slip in the indentation
//! makes a password part of its neighbour.

mod document;
mod properties;
mod redisson;
mod spring;
mod stores;
mod value;
mod variables;
mod yaml;

use std::{env, fs::File, io::Read, path::Path};

use self::{document::Document, variables::Variables};
use super::{Config, invalid};
use crate::Result;

const LARGEST_FILE: usize = 1024 * 1024;

impl Config {
    /// Reads Redisson's YAML or JSON, or Spring Boot's `application.properties` or
    /// `application.yml` with its profiles. Needs the `config-file` feature.
    ///
    /// Variables come from the environment. Where the file names Java code or a Java key store,
    /// supply the equivalent with a `with_` method; otherwise connecting fails and says which.
    ///
    /// ```no_run
    /// let config = redisson_lock::Config::from_file("redisson.yaml")?
    ///     .with_name_mapper(|name| format!("shop:{name}"));
    /// # Ok::<(), redisson_lock::Error>(())
    /// ```
    pub fn from_file(path: impl AsRef<Path>) -> Result<Self> {
        let text = |(name, value): (std::ffi::OsString, std::ffi::OsString)| {
            (name.to_string_lossy().into_owned(), value.to_string_lossy().into_owned())
        };
        Self::from_file_with_vars(path, env::vars_os().map(text))
    }

    /// Like [`from_file`](Self::from_file), with `vars` in place of the environment. They also
    /// stand in for the JVM's system properties.
    ///
    /// ```no_run
    /// let vars = [("spring.profiles.active", "prod"), ("REDIS_HOST", "10.0.0.5")];
    /// let config = redisson_lock::Config::from_file_with_vars("application.yml", vars)?;
    /// # Ok::<(), redisson_lock::Error>(())
    /// ```
    pub fn from_file_with_vars(
        path: impl AsRef<Path>,
        vars: impl IntoIterator<Item = (impl Into<String>, impl Into<String>)>,
    ) -> Result<Self> {
        let vars = vars.into_iter().map(|(name, value)| (name.into(), value.into())).collect();
        load(path.as_ref(), &vars)
    }
}

fn load(path: &Path, vars: &Variables) -> Result<Config> {
    if !is_properties(path) {
        let (name, text) = (path.display().to_string(), read_text(path)?);
        // Redisson's files need not be valid YAML until their variables are replaced.
        let documents = yaml::parse(&name, &text);
        if documents.map_or(true, |documents| documents.iter().any(redisson::has_servers)) {
            return redisson::load(&name, &text, vars);
        }
    }
    spring::load(path, vars)
}

fn is_properties(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("properties"))
}

fn read(path: &Path) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(LARGEST_FILE as u64 + 1).read_to_end(&mut bytes))
        .map_err(|error| invalid(format!("cannot read {}: {error}", path.display())))?;
    if bytes.len() > LARGEST_FILE {
        return Err(invalid(format!("{} is larger than 1 MiB", path.display())));
    }
    Ok(bytes)
}

fn read_text(path: &Path) -> Result<String> {
    Ok(encoding_rs::UTF_8.decode(&read(path)?).0.into_owned())
}
