//! The meaning of Redisson's own YAML and JSON.

mod nodes;

use std::path::Path;

pub(super) use self::nodes::Nodes;
use super::{
    Document, Variables, document, read,
    stores::{Store, Stores},
    value::Value,
    variables, yaml,
};
use crate::{
    Result,
    config::{Config, Credentials, Need, PubSubMode, SHORTEST_WATCHDOG_MS, Topology, invalid},
};

const SINGLE: &str = "singleServerConfig";
const SENTINEL: &str = "sentinelServersConfig";
const CLUSTER: &str = "clusterServersConfig";
const MASTER_SLAVE: &str = "masterSlaveServersConfig";
pub(super) const BLOCKS: [&str; 5] =
    [SINGLE, SENTINEL, CLUSTER, MASTER_SLAVE, "replicatedServersConfig"];

pub(super) fn has_servers(document: &Document) -> bool {
    BLOCKS.iter().any(|block| document.first_within(block).is_some())
}

pub(super) fn load(source: &str, text: &str, vars: &Variables) -> Result<Config> {
    let documents = yaml::parse(source, &variables::substitute(source, text, vars)?)?;
    if let Some(extra) = documents.iter().skip(1).flat_map(Document::values).next() {
        return Err(extra.error("it is in a second document; Redisson reads only one"));
    }
    let mut blocks = documents.iter().flat_map(|document| {
        BLOCKS.into_iter().filter_map(move |block| {
            Some(File { document, block, start: document.first_within(block)? })
        })
    });
    let Some(file) = blocks.next() else {
        return Err(invalid(format!("{source}: it has none of {}", BLOCKS.join(", "))));
    };
    if let Some(second) = blocks.next() {
        return Err(second.start.error(format!("there is also a {}; keep one", file.block)));
    }
    file.config()
}

struct File<'a> {
    document: &'a Document,
    /// The key of the topology block.
    block: &'static str,
    /// Something in the block, to point at when a key is missing.
    start: &'a Value,
}

impl File<'_> {
    fn config(&self) -> Result<Config> {
        let addresses = match self.block {
            SINGLE => vec![self.require("address")?],
            SENTINEL => self.require_list("sentinelAddresses")?,
            MASTER_SLAVE => {
                [vec![self.require("masterAddress")?], self.list("slaveAddresses")?].concat()
            }
            _ => self.require_list("nodeAddresses")?,
        };
        let Nodes { mut addresses, credentials: mut in_address, tls } =
            Nodes::parse(&addresses, self.block == SINGLE)?;
        let mut config = Config::new(match self.block {
            SINGLE => Topology::Single(addresses.remove(0)),
            SENTINEL => Topology::Sentinel {
                sentinels: addresses,
                master_name: self.require("masterName")?.text,
                credentials: self.sentinel_credentials(std::mem::take(&mut in_address))?,
            },
            CLUSTER => Topology::Cluster(addresses),
            _ => Topology::Replicated(addresses),
        });
        self.read_credentials(&mut config, in_address)?;
        self.read_settings(&mut config)?;
        self.check_nat_mapper()?;
        config = self.read_name_mapper(config)?;
        match tls {
            Some(cause) => self.stores()?.apply(config, &cause),
            None => Ok(config),
        }
    }

    fn read_credentials(&self, config: &mut Config, in_address: Credentials) -> Result<()> {
        if in_address.password.is_none()
            && let Some((_, class)) = self.custom_class("credentialsResolver")?
        {
            let cause = "it is Java code; supply the credentials with \
                Config::with_credentials_provider or Config::with_credentials";
            config.unmet.insert(Need::Credentials, class.describe(cause));
            return Ok(());
        }
        let username = self.or_key(in_address.username, "username")?;
        if let Some(password) = self.or_key(in_address.password, "password")? {
            config.credentials = Credentials::new(username.unwrap_or_default(), password);
        }
        Ok(())
    }

    fn sentinel_credentials(&self, in_address: Credentials) -> Result<Option<Credentials>> {
        let username = self.or_key(in_address.username, "sentinelUsername")?;
        let mut password = self.or_key(in_address.password, "sentinelPassword")?;
        if username.is_some() {
            password = self.or_key(password, "password")?;
        }
        Ok(password.map(|password| Credentials::new(username.unwrap_or_default(), password)))
    }

    fn read_settings(&self, config: &mut Config) -> Result<()> {
        if let Some(database) = self.inner("database")? {
            config.database = database.number()?;
        }
        for (value, least_ms, setting) in [
            (self.get("lockWatchdogTimeout")?, SHORTEST_WATCHDOG_MS, &mut config.watchdog_timeout),
            (self.get("fairLockWaitTimeout")?, 1, &mut config.fair_wait_timeout),
            (self.get("slavesSyncTimeout")?, 1, &mut config.replica_ack_timeout),
            (self.inner("connectTimeout")?, 1, &mut config.connect_timeout),
            (self.inner("timeout")?, 1, &mut config.response_timeout),
            (self.inner("scanInterval")?, 1, &mut config.scan_interval),
        ] {
            if let Some(value) = value {
                *setting = value.millis(least_ms)?;
            }
        }
        if let Some(check) = self.get("checkLockSyncedSlaves")? {
            config.replica_ack &= check.flag()?;
        }
        if let Some(mode) = self.inner("shardedSubscriptionMode")? {
            use PubSubMode::{Both, Classic, Sharded};
            config.pubsub_mode =
                mode.choice(&[("AUTO", Both), ("ON", Sharded), ("OFF", Classic)])?;
        }
        // A name such as ${HOSTNAME} is only a label, so it is not worth refusing the file.
        config.client_name = self.inner("clientName").ok().flatten().map(|name| name.text);
        Ok(())
    }

    fn read_name_mapper(&self, mut config: Config) -> Result<Config> {
        let Some((key, class)) = self.custom_class("nameMapper")? else { return Ok(config) };
        if class.text == "org.redisson.config.PrefixNameMapper" {
            let prefix = self.get(&format!("{key}.prefix"))?.map(|prefix| prefix.text);
            let prefix = prefix.unwrap_or_default();
            return Ok(config.with_name_mapper(move |name| {
                format!("{prefix}{}", name.strip_prefix(&prefix).unwrap_or(name))
            }));
        }
        let cause = "it is Java code that changes every key; \
            supply the same mapping with Config::with_name_mapper";
        config.unmet.insert(Need::NameMapper, class.describe(cause));
        Ok(config)
    }

    fn check_nat_mapper(&self) -> Result<()> {
        let mapper = self.custom_class("natMapper")?.map(|(_, class)| class);
        match mapper.or_else(|| self.document.first_within(&self.key("natMap"))) {
            Some(mapper) => Err(mapper.error(
                "rewriting the addresses that servers announce is not supported; have them \
                 announce addresses that this process can reach, and use a file without this key",
            )),
            None => Ok(()),
        }
    }

    fn stores(&self) -> Result<Stores> {
        let kind = self.either("sslKeystoreType")?;
        let is_pem = kind.is_some_and(|kind| kind.text.eq_ignore_ascii_case("PEM"));
        let store = |key: &str| {
            // The caller may replace the store, so a variable in its path need not be set.
            let keys = [key.to_owned(), self.key(key)];
            let setting = keys.iter().find_map(|key| self.document.first_within(key))?.clone();
            let path = setting.text.strip_prefix("file:").filter(|_| is_pem);
            Some(Store { pem: path.and_then(|path| read(Path::new(path)).ok()), setting })
        };
        let mut any_host_name = false;
        for key in ["sslVerificationMode".to_owned(), self.key("sslVerificationMode")] {
            if let Some(mode) = self.get(&key)? {
                any_host_name |=
                    mode.choice(&[("STRICT", false), ("CA_ONLY", true), ("NONE", true)])?;
            }
        }
        if let Some(identify) = self.inner("sslEnableEndpointIdentification")? {
            any_host_name |= !identify.flag()?;
        }
        Ok(Stores { trust: store("sslTruststore"), identity: store("sslKeystore"), any_host_name })
    }

    /// The full key and the class of a setting that is not Redisson's do-nothing default.
    fn custom_class(&self, name: &str) -> Result<Option<(String, &Value)>> {
        let default = format!("default{name}");
        let is_default = |class: &Value| {
            class.text.rsplit_once('.').is_some_and(|(package, class)| {
                package.starts_with("org.redisson.") && class.eq_ignore_ascii_case(&default)
            })
        };
        for key in [name.to_owned(), self.key(name)] {
            let class = self.spelled(&format!("{key}.class"))?;
            if let Some(class) = class.or_else(|| self.document.first_within(&key))
                && !is_default(class)
            {
                return Ok(Some((key, class)));
            }
        }
        Ok(None)
    }

    /// Some versions reject a misspelled key and some skip it, so its effect cannot be known.
    fn spelled(&self, key: &str) -> Result<Option<&Value>> {
        match (self.document.get(key), self.document.get_relaxed(key)) {
            (None, Some(other)) => Err(other.error(format!("Redisson spells it {key}"))),
            (found, _) => Ok(found),
        }
    }

    fn get(&self, key: &str) -> Result<Option<Value>> {
        if let Some(item) = self.document.get(&format!("{key}[0]")) {
            return Err(item.error("it must be one value, not a list"));
        }
        self.spelled(key)?.cloned().map_or(Ok(None), variables::usable)
    }

    fn key(&self, inner: &str) -> String {
        format!("{}.{inner}", self.block)
    }

    fn inner(&self, key: &str) -> Result<Option<Value>> {
        self.get(&self.key(key))
    }

    /// A key that 4.x has at the top level, where it wins, and 3.x in the block.
    fn either(&self, key: &str) -> Result<Option<Value>> {
        self.get(key)?.map_or_else(|| self.inner(key), |value| Ok(Some(value)))
    }

    fn or_key(&self, first: Option<String>, key: &str) -> Result<Option<String>> {
        Ok(if first.is_some() { first } else { self.either(key)?.map(|value| value.text) })
    }

    fn list(&self, key: &str) -> Result<Vec<Value>> {
        let items = document::items(&self.key(key), |key| self.document.get(key).cloned());
        items.into_iter().filter_map(|item| variables::usable(item).transpose()).collect()
    }

    fn require(&self, key: &str) -> Result<Value> {
        self.inner(key)?.ok_or_else(|| self.missing(key))
    }

    fn require_list(&self, key: &str) -> Result<Vec<Value>> {
        Some(self.list(key)?).filter(|list| !list.is_empty()).ok_or_else(|| self.missing(key))
    }

    fn missing(&self, key: &str) -> crate::Error {
        Value { key: self.key(key), ..self.start.clone() }.error("it is missing")
    }
}
