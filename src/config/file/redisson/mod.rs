//! The meaning of Redisson's own YAML and JSON.

mod nat;
mod nodes;

use std::{path::Path, time::Duration};

pub(super) use self::nodes::Nodes;
use super::{
    Document, Variables, document, expect_name_mapper,
    login::Login,
    read,
    stores::{Store, Stores},
    value::Value,
    variables, yaml,
};
use crate::{
    Result,
    config::{
        Codec, Config, Credentials, Need, PubSubMode, SHORTEST_WATCHDOG_MS, Topology, invalid,
    },
};

const SINGLE: &str = "singleServerConfig";
const SENTINEL: &str = "sentinelServersConfig";
const CLUSTER: &str = "clusterServersConfig";
const MASTER_SLAVE: &str = "masterSlaveServersConfig";
pub(super) const BLOCKS: [&str; 5] =
    [SINGLE, SENTINEL, CLUSTER, MASTER_SLAVE, "replicatedServersConfig"];

/// How often Redisson's timer runs, and so what an interval of 0 comes to.
const TIMER_TICK: Duration = Duration::from_millis(100);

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

/// The name, without its package, of a class that comes with Redisson.
fn stock_class(class: &Value) -> Option<&str> {
    class.text.strip_prefix("org.redisson.")?.rsplit('.').next()
}

fn misspelled(found: &Value, key: &str) -> crate::Error {
    found.error(format!("Redisson spells it {key}"))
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
            // Redisson stays with this address even if one of its `slaveAddresses` is promoted.
            MASTER_SLAVE => vec![self.require("masterAddress")?],
            _ => self.require_list("nodeAddresses")?,
        };
        let origin = addresses.first().map(Value::place);
        let Nodes { mut addresses, credentials: mut in_address, tls } =
            Nodes::parse(&addresses, self.block == SINGLE)?;
        let mut config = Config::new(match self.block {
            SINGLE | MASTER_SLAVE => Topology::Single(addresses.remove(0)),
            SENTINEL => Topology::Sentinel {
                sentinels: addresses,
                master_name: self.require("masterName")?.text,
                credentials: None,
            },
            CLUSTER => Topology::Cluster(addresses),
            _ => Topology::Replicated(addresses),
        });
        config.origins.servers = origin;
        if self.block == SENTINEL {
            self.sentinel_login(std::mem::take(&mut in_address))?
                .apply_to_sentinels(&mut config)?;
        }
        self.read_credentials(&mut config, in_address)?;
        self.read_settings(&mut config)?;
        self.read_codec(&mut config)?;
        config = self.read_nat_mapper(config)?;
        config = self.read_name_mapper(config)?;
        // Redisson has no such key, so the service's own code reads it.
        let is_prefix =
            |value: &&Value| !value.text.is_empty() && value.plain_key().ends_with("keyprefix");
        if let Some(prefix) = self.document.values().find(is_prefix) {
            expect_name_mapper(&mut config, prefix);
        }
        match tls {
            Some(cause) => self.stores()?.apply(config, &cause),
            None => Ok(config),
        }
    }

    fn read_credentials(&self, config: &mut Config, in_address: Credentials) -> Result<()> {
        if in_address.password.is_none()
            && let Some((_, class)) = self.custom_class("credentialsResolver")?
        {
            let cause = "it is Java code; supply the login with \
                Config::with_credentials_provider or Config::with_credentials";
            config.unmet.insert(Need::Credentials, class.describe(cause));
            return Ok(());
        }
        let username = self.or_key(in_address.username, "username")?;
        let password = self.or_key(in_address.password, "password")?;
        Login { username, password }.apply_to_data_nodes(config)
    }

    fn sentinel_login(&self, in_address: Credentials) -> Result<Login> {
        let username = self.or_key(in_address.username, "sentinelUsername")?;
        let mut password = self.or_key(in_address.password, "sentinelPassword")?;
        if username.is_some() && password.is_none() {
            password = self.or_key(None, "password")?;
        }
        Ok(Login { username, password })
    }

    fn read_settings(&self, config: &mut Config) -> Result<()> {
        if let Some(database) = self.inner("database")? {
            config.database = database.number()?;
            config.origins.database = Some(database.place());
        }
        // Java files write 0 for "no time-out". Ours stays, since it is how a dead server is noticed.
        let timeout = |key| -> Result<_> {
            Ok(self.inner(key)?.filter(|value| !matches!(value.number(), Ok(0_u64))))
        };
        for (value, least_ms, setting) in [
            (self.get("lockWatchdogTimeout")?, SHORTEST_WATCHDOG_MS, &mut config.watchdog_timeout),
            (self.get("fairLockWaitTimeout")?, 1, &mut config.fair_wait_timeout),
            (self.get("slavesSyncTimeout")?, 1, &mut config.replica_ack_timeout),
            (timeout("connectTimeout")?, 1, &mut config.connect_timeout),
            (timeout("timeout")?, 1, &mut config.response_timeout),
            (self.inner("scanInterval")?, 1, &mut config.scan_interval),
        ] {
            if let Some(value) = value {
                *setting = value.millis(least_ms)?;
            }
        }
        if let Some(interval) = self.inner("dnsMonitoringInterval")? {
            config.dns_monitoring_interval = match interval.number()? {
                -1_i64 => None,
                0 => Some(TIMER_TICK),
                _ => Some(interval.millis(1)?),
            };
        }
        if let Some(lazy) = self.get("lazyInitialization")? {
            config.lazy_initialization = lazy.flag()?;
        }
        // Redisson never waits for the replicas of a single server, so there the key is no choice
        // of the author's, and it does not take our acknowledgement away.
        if let Some(check) = self.get("checkLockSyncedSlaves")? {
            config.replica_ack &= check.flag()? || self.block == SINGLE;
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

    fn read_codec(&self, config: &mut Config) -> Result<()> {
        let class = self.spelled("codec.class")?.or_else(|| self.document.first_within("codec"));
        let has_settings = self.document.values().any(|value| {
            value.key.strip_prefix("codec.").is_some_and(|setting| setting != "class")
        });
        config.origins.codec = class.map(Value::place);
        config.codec = Some(match class.map(stock_class) {
            _ if has_settings => Codec::Other,
            None | Some(Some("Kryo5Codec")) => Codec::Kryo5,
            Some(Some("StringCodec")) => Codec::String,
            Some(Some("JsonJacksonCodec")) => Codec::JsonJackson,
            Some(_) => Codec::Other,
        });
        Ok(())
    }

    fn read_name_mapper(&self, mut config: Config) -> Result<Config> {
        let Some((key, class)) = self.custom_class("nameMapper")? else { return Ok(config) };
        if class.text == "org.redisson.config.PrefixNameMapper" {
            let setting = self.get(&format!("{key}.prefix"))?;
            let prefix = setting.as_ref().map(|prefix| prefix.text.clone()).unwrap_or_default();
            config = config.with_name_mapper(move |name| {
                format!("{prefix}{}", name.strip_prefix(&prefix).unwrap_or(name))
            });
            config.origins.name_mapper = Some(setting.as_ref().unwrap_or(class).place());
            return Ok(config);
        }
        let cause = "it is Java code that changes every key; \
            supply the same mapping with Config::with_name_mapper";
        config.unmet.insert(Need::NameMapper, class.describe(cause));
        Ok(config)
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
        let is_default =
            |class| stock_class(class).is_some_and(|class| class.eq_ignore_ascii_case(&default));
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
            (None, Some(other)) => Err(misspelled(other, key)),
            (found, _) => Ok(found),
        }
    }

    /// A value that is not null, and may be of no use.
    fn raw(&self, key: &str) -> Result<Option<Value>> {
        if let Some(item) = self.document.get(&format!("{key}[0]")) {
            return Err(item.error("it must be one value, not a list"));
        }
        Ok(self.spelled(key)?.filter(|value| !value.text.is_empty()).cloned())
    }

    fn get(&self, key: &str) -> Result<Option<Value>> {
        self.raw(key)?.map_or(Ok(None), variables::usable)
    }

    fn key(&self, inner: &str) -> String {
        format!("{}.{inner}", self.block)
    }

    fn inner(&self, key: &str) -> Result<Option<Value>> {
        self.get(&self.key(key))
    }

    /// A key that 4.x has at the top level, where it wins, and 3.x in the block.
    fn either(&self, key: &str) -> Result<Option<Value>> {
        self.raw(key)?.map_or_else(|| self.raw(&self.key(key)), |value| Ok(Some(value)))
    }

    /// A part of the login, for which an address wins.
    fn or_key(&self, in_address: Option<String>, key: &str) -> Result<Option<Value>> {
        match in_address {
            Some(text) => Ok(Some(self.start.with_text(text))),
            None => self.either(key),
        }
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
