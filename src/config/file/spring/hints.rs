//! Signs that the service's own code sets up its locks, from settings that the starter does not read.
//!
//! Their meaning is in that code, so we never follow them. One that names what we read anyway is fine.

use super::{
    BOOT_2, BOOT_3, STARTER_CONFIG, STARTER_FILE, USE_FINAL_SETTINGS, files::Files,
    imports::Application, resource::visible_entries,
};
use crate::{
    Error, Result,
    config::{
        Address, Config, Topology,
        file::{
            expect_name_mapper, read_yaml, redisson, same_locks,
            value::{Value, variable_for},
        },
        invalid,
    },
};

/// Starters that wrap Redisson's locks.
const LIBRARIES: [&str; 3] = ["redlock", "klock", "lock4j"];
/// How a key ends. An address may also be in the plural.
const ADDRESS: [&str; 10] =
    ["address", "addr", "host", "hostname", ".ip", "url", "uri", "nodes", "endpoint", "server"];
const PORT: [&str; 3] = [".port", "redisport", "serverport"];
const DATABASE: [&str; 3] = ["database", "db", "dbindex"];
const PREFIX: [&str; 3] = ["prefix", "namespace", "namemapper"];
const EXTENSIONS: [&str; 3] = [".yaml", ".yml", ".json"];

/// A setting that may concern locks.
struct Hint {
    /// With its placeholders replaced.
    value: Value,
    /// In the form of [`Value::plain_key`].
    key: String,
    /// The start of `key`, up to the part that names locks or Redisson.
    section: String,
}

/// Refuses a sign of another server or database, and leaves a key prefix for the caller to supply.
/// `config` is what the starter would use, if anything.
pub(super) fn check(application: &Application, mut config: Option<&mut Config>) -> Result<()> {
    let hints = collect(application)?;
    for hint in &hints {
        let section = || hints.iter().filter(|other| other.section == hint.section);
        if hint.ends_with(&PREFIX) {
            config.iter_mut().for_each(|config| expect_name_mapper(config, &hint.value));
        } else if !hint.agrees(&section().collect::<Vec<_>>(), config.as_deref()) {
            return Err(refusal(&hint.value));
        }
    }
    // Code that configures Redisson commonly chooses a codec too.
    if let Some(config) = config
        && let Some(hint) = hints.iter().find(|hint| hint.section.contains("redisson"))
    {
        (config.codec, config.origins.codec) = (None, Some(hint.value.place()));
    }
    let excluded = application.environment.list("spring.autoconfigure.exclude")?;
    match excluded.iter().find(|class| class.text.contains("RedissonAutoConfiguration")) {
        Some(class) => Err(refusal(class)),
        None => Ok(()),
    }
}

fn refusal(setting: &Value) -> Error {
    setting.error(format!(
        "the service's own code may take its locks to another server or database with this; \
         {USE_FINAL_SETTINGS}, or set {}= (empty) here if it does not",
        setting.variable()
    ))
}

fn collect(application: &Application) -> Result<Vec<Hint>> {
    let environment = &application.environment;
    let starter_file = environment.get(STARTER_FILE).ok().flatten().map(|file| file.text);
    let mut hints = Vec::new();
    for value in environment.settings() {
        let key = value.plain_key();
        if let Some(section) = section(&key, &value.text) {
            hints.push(Hint { value: environment.resolve(&value)?, key, section });
        }
    }
    // Redisson's own configuration may use such variables as placeholders, and we have not kept its text.
    if starter_file.is_none() && matches!(environment.get(STARTER_CONFIG), Ok(None)) {
        let variables = environment.unused_variables("REDISSON");
        hints.extend(variables.into_iter().filter_map(Hint::of_variable));
    }
    let switches = hints.iter().filter(|hint| hint.is_off());
    let off: Vec<_> = switches.map(|hint| hint.section.clone()).collect();
    hints.retain(|Hint { value, section, .. }| {
        !off.contains(section)
            && !value.trimmed().is_empty()
            && starter_file.as_ref() != Some(&value.text)
    });
    Ok(hints)
}

/// [`Hint::section`], or `None` if the setting says nothing of locks.
fn section(key: &str, text: &str) -> Option<String> {
    let names_locks = |part: &str| {
        let other_words = ["block", "clock", "lockout", "shedlock"];
        other_words
            .iter()
            .fold(part.to_owned(), |part, word| part.replace(word, ""))
            .contains("lock")
    };
    let is_read = [STARTER_FILE, STARTER_CONFIG].contains(&key);
    let is_other_use =
        ["logging.", "management.", "spring.config."].iter().any(|start| key.starts_with(start))
            || key.ends_with("tableprefix")
            || (!names_locks(key) && ["cache", "session"].iter().any(|word| key.contains(word)));
    if is_read || is_other_use {
        return None;
    }
    let up_to = |is_last: &dyn Fn(&str) -> bool| {
        let parts: Vec<_> = key.split('.').collect();
        parts.iter().position(|part| is_last(part)).map(|last| parts[..=last].join("."))
    };
    let is_prefix = PREFIX.iter().any(|ending| key.ends_with(ending));
    let in_boot =
        [BOOT_2, BOOT_3].iter().find_map(|start| key.strip_prefix(start)?.strip_prefix('.'));
    let is_redis = key.contains("redis") || is_url(text);
    up_to(&|part| part.contains("redisson") || LIBRARIES.contains(&part))
        .or_else(|| up_to(&names_locks).filter(|_| is_redis || is_prefix))
        .or_else(|| {
            let is_unread =
                in_boot.is_some_and(|own| is_prefix || own.starts_with("masterreplica."));
            let is_file = text.to_ascii_lowercase().contains("redisson") && names_a_file(text);
            (is_unread || is_file).then(|| key.to_owned())
        })
}

fn is_url(text: &str) -> bool {
    text.starts_with("redis://") || text.starts_with("rediss://")
}

fn names_a_file(text: &str) -> bool {
    EXTENSIONS.iter().any(|extension| text.trim().ends_with(extension))
}

impl Hint {
    /// Boot binds a variable such as `JEECG_REDISSON_ADDRESS` although no file has its key. This process
    /// has variables of its own too, so one counts only if it names a server or a database, or is a switch
    /// that turns those off.
    fn of_variable(value: Value) -> Option<Self> {
        let key = value.plain_key();
        // Kubernetes sets such variables for each Service in the namespace, whatever it is.
        let is_injected = value.text.starts_with("tcp://")
            || ["_SERVICE_HOST", "_SERVICE_PORT", "_TCP_"].iter().any(|it| value.key.contains(it));
        if is_injected || key.starts_with("redisson.lock.") {
            return None;
        }
        let hint = Self { section: section(&key, &value.text)?, value, key };
        let names_a_place = hint.is_address() || hint.is_port() || hint.ends_with(&DATABASE);
        (names_a_place || hint.is_off()).then_some(hint)
    }

    /// Whether it turns its whole section off.
    fn is_off(&self) -> bool {
        let rest = self.key.strip_prefix(&self.section);
        matches!(rest, Some(".enabled" | ".enable")) && self.value.flag().is_ok_and(|on| !on)
    }

    fn ends_with(&self, endings: &[&str]) -> bool {
        endings.iter().any(|ending| self.key.ends_with(ending))
    }

    fn is_port(&self) -> bool {
        self.ends_with(&PORT)
    }

    fn is_address(&self) -> bool {
        let stems = ["", "s", "es"].into_iter().filter_map(|plural| self.key.strip_suffix(plural));
        let has_ending =
            stems.into_iter().any(|stem| ADDRESS.iter().any(|end| stem.ends_with(end)));
        // A key such as `single-server` may be a switch.
        is_url(self.value.trimmed()) || has_ending && self.value.flag().is_err()
    }

    /// Whether it names no other server or database than `config` has.
    fn agrees(&self, section: &[&Self], config: Option<&Config>) -> bool {
        let text = self.value.trimmed();
        if names_a_file(text) || redisson::BLOCKS.iter().any(|block| text.contains(block)) {
            false
        } else if self.ends_with(&DATABASE) {
            config
                .is_some_and(|config| self.value.number().is_ok_and(|n: u32| n == config.database))
        } else if self.ends_with(&["mastername", ".master"]) {
            config.is_some_and(|config| {
                matches!(&config.topology, Topology::Sentinel { master_name, .. } if master_name == text)
            })
        } else if self.is_port() {
            let is_it = |&(_, port): &(&str, u16)| port.to_string() == text;
            config.is_some_and(|config| endpoints(config).iter().any(is_it))
        } else if self.is_address() {
            config.is_some_and(|config| self.names_the_servers_of(config, section))
        } else {
            true
        }
    }

    /// An address without a port or a database beside it means 6379 and 0.
    fn names_the_servers_of(&self, config: &Config, section: &[&Self]) -> bool {
        let port = section.iter().find(|hint| hint.is_port());
        let port = port.map_or(Some(6379), |port| port.value.number().ok());
        let is_ours = |text: &str| {
            let text = text.trim().rsplit(['@']).next().unwrap_or(text);
            let text = text.split_once("://").map_or(text, |(_, rest)| rest);
            let (node, path) = text.split_once('/').unwrap_or((text, ""));
            let Ok(Address::Tcp { host, port }) = Address::parse(node, port) else { return false };
            endpoints(config).contains(&(canonical(&host), port))
                && (path.is_empty() || path == config.database.to_string())
        };
        self.value.text.split(',').all(is_ours)
            && (config.database == 0 || section.iter().any(|hint| hint.ends_with(&DATABASE)))
    }
}

fn endpoints(config: &Config) -> Vec<(&str, u16)> {
    let nodes = match &config.topology {
        Topology::Single(node) => std::slice::from_ref(node),
        Topology::Replicated(nodes)
        | Topology::Cluster(nodes)
        | Topology::Sentinel { sentinels: nodes, .. } => nodes,
    };
    let endpoints = nodes.iter().filter_map(|node| match node {
        Address::Tcp { host, port } => Some((canonical(host), *port)),
        Address::Unix(_) => None,
    });
    endpoints.collect()
}

fn canonical(host: &str) -> &str {
    if host == "localhost" { "127.0.0.1" } else { host }
}

/// Refuses a Redisson file on the class path that no setting names, and that leads elsewhere than
/// `config`. A `RedissonClient` bean commonly loads such a file.
pub(super) fn check_stray_file(
    application: &Application,
    files: &Files,
    config: Option<&Config>,
) -> Result<()> {
    let Application { environment, profiles, .. } = application;
    if files.name != "application" || environment.raw(STARTER_FILE).is_some() {
        return Ok(());
    }
    let settings = environment.settings();
    let is_stray = |name: &str| {
        let stem = EXTENSIONS.iter().find_map(|extension| name.strip_suffix(extension));
        let variant = stem.and_then(|stem| stem.strip_prefix("redisson"));
        variant.map(|variant| variant.trim_start_matches('-')).is_some_and(|variant| {
            matches!(variant, "" | "config") || profiles.iter().any(|profile| profile == variant)
        }) && !settings.iter().any(|value| value.text.contains(name))
    };
    for path in
        [visible_entries(files.root)?, visible_entries(&files.root.join("config"))?].concat()
    {
        if !path.file_name().is_some_and(|name| is_stray(&name.to_string_lossy())) {
            continue;
        }
        let text = read_yaml(&path, environment.vars)?;
        let agrees = redisson::load("", &text, environment.vars)
            .is_ok_and(|own| config.is_some_and(|config| same_locks(config, &own)));
        if !agrees && redisson::BLOCKS.iter().any(|block| text.contains(block)) {
            return Err(invalid(format!(
                "{}: no setting names this file, but the service's own code may load it, and its \
                 locks would be elsewhere; read that file instead, or set {}= (empty) here if it \
                 is not in use",
                path.display(),
                variable_for(STARTER_FILE)
            )));
        }
    }
    Ok(())
}
