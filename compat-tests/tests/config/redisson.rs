//! Redisson's own YAML and JSON.

use std::{fs, time::Duration};

use compat_tests::{Peer, Redisson};
use redisson_lock::{Client, Config};
use testkit::{Deployment, Options, SENTINEL_SERVICE, Server, Topology};

use crate::{assert_busy, assert_stored};

const PASSWORD: &str = "s3cret";

/// Each version with the formats that it reads.
const READERS: [(Redisson, &str); 5] = [
    (Redisson::V3_11, "yaml"),
    (Redisson::V3_11, "json"),
    (Redisson::V3_21, "yaml"),
    (Redisson::V3_21, "json"),
    (Redisson::V4_9, "yaml"),
];

/// A file with one block, whose `settings` are keys and JSON values.
fn render(format: &str, block: &str, settings: &[(&str, String)]) -> String {
    if format == "json" {
        let pairs: Vec<_> =
            settings.iter().map(|(key, value)| format!("\"{key}\": {value}")).collect();
        format!("{{\"{block}\": {{\n{}\n}}}}", pairs.join(",\n"))
    } else {
        let pairs: String =
            settings.iter().map(|(key, value)| format!("  {key}: {value}\n")).collect();
        format!("# Für beide Sprachen\n{block}:\n{pairs}")
    }
}

fn address(server: &Server) -> String {
    format!("\"redis://{}\"", server.addr())
}

fn addresses(servers: &[Server]) -> String {
    format!("[{}]", servers.iter().map(address).collect::<Vec<_>>().join(", "))
}

/// Where a lock named `job` must end up, and what we add to the file to get there.
struct Expected<'a> {
    server: &'a Server,
    database: u32,
    key: &'a str,
    complete: fn(Config) -> Config,
}

async fn contend(version: Redisson, format: &str, text: &str, expected: &Expected<'_>) {
    let case = format!("Redisson {version} with\n{text}\n");
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join(format!("redisson.{format}"));
    fs::write(&path, text).unwrap();
    let java = Peer::shared(version).connect(path.to_str().unwrap(), &[]).await;
    let config = (expected.complete)(Config::from_file(&path).unwrap());
    let client = Client::with_config(config).await.unwrap();
    let (theirs, ours) = (java.get("lock", "job").await, client.get_lock("job"));

    theirs.call("lock()").await;
    assert_stored(expected.server, expected.database, expected.key, &case);
    assert_busy(&ours, &case).await;
    theirs.call("unlock()").await;

    let guard = ours.try_lock_for(Duration::from_secs(20)).await.unwrap();
    assert_eq!(theirs.call("tryLock()").await, "false", "{case}");
    guard.unlock().await.unwrap();
}

/// Contends through `block` in every version and format, with a password and variables.
async fn every_reader(servers: &Deployment, block: &str, own: &[(&str, String)], database: u32) {
    let mut settings = own.to_vec();
    settings.push(("password", format!("\"${{REDISSON_LOCK_UNSET:-{PASSWORD}}}\"")));
    if database != 0 {
        settings.push(("database", format!("${{REDISSON_LOCK_UNSET:-{database}}}")));
    }
    let expected =
        Expected { server: servers.master_of("job"), database, key: "job", complete: |same| same };
    for (version, format) in READERS {
        contend(version, format, &render(format, block, &settings), &expected).await;
    }
}

fn start(topology: Topology) -> Deployment {
    Deployment::start(topology, &Options::new().password(PASSWORD))
}

#[tokio::test]
async fn single_server() {
    let servers = start(Topology::Single);
    let own = [("address", address(&servers.nodes()[0]))];
    every_reader(&servers, "singleServerConfig", &own, 3).await;
}

#[tokio::test]
async fn sentinel() {
    let servers = start(Topology::Sentinel { replicas: 1 });
    let own = [
        ("sentinelAddresses", addresses(servers.sentinels())),
        ("masterName", format!("\"{SENTINEL_SERVICE}\"")),
    ];
    every_reader(&servers, "sentinelServersConfig", &own, 4).await;
}

#[tokio::test]
async fn a_nat_mapper_leads_to_the_sentinel() {
    let (servers, decoy) = (Deployment::sentinel(), Server::start());
    let expected = Expected {
        server: servers.master_of("job"),
        database: 0,
        key: "job",
        complete: |same| same,
    };
    for (version, package) in [(Redisson::V3_21, "api"), (Redisson::V4_9, "config")] {
        let mapper = format!(
            "!<org.redisson.{package}.HostPortNatMapper> {{hostsPortMap: {{'{}': '{}'}}}}",
            decoy.addr(),
            servers.sentinels()[0].addr()
        );
        let settings = [
            ("sentinelAddresses", format!("[{}]", address(&decoy))),
            ("masterName", SENTINEL_SERVICE.to_owned()),
            ("checkSentinelsList", "false".to_owned()),
            ("natMapper", mapper),
        ];
        let text = render("yaml", "sentinelServersConfig", &settings);
        contend(version, "yaml", &text, &expected).await;
    }
}

#[tokio::test]
async fn cluster() {
    let servers = start(Topology::Cluster { replicas: 0 });
    let own = [("nodeAddresses", addresses(servers.nodes()))];
    every_reader(&servers, "clusterServersConfig", &own, 0).await;
}

#[tokio::test]
async fn master_and_replicas() {
    let servers = start(Topology::Replicated { replicas: 1 });
    let nodes = servers.nodes();
    let own = [("masterAddress", address(&nodes[0])), ("slaveAddresses", addresses(&nodes[1..]))];
    every_reader(&servers, "masterSlaveServersConfig", &own, 5).await;
    every_reader(&servers, "replicatedServersConfig", &[("nodeAddresses", addresses(nodes))], 6)
        .await;
}

#[tokio::test]
async fn a_variable_comes_from_the_shared_environment() {
    // Cargo sets this for the test, and the JVM inherits it.
    let server =
        Server::with(&Options::new().password(&std::env::var("CARGO_PKG_VERSION").unwrap()));
    let settings =
        [("address", address(&server)), ("password", "\"${CARGO_PKG_VERSION:-x}\"".into())];
    let expected = Expected { server: &server, database: 0, key: "job", complete: |same| same };
    for (version, format) in READERS {
        contend(version, format, &render(format, "singleServerConfig", &settings), &expected).await;
    }
}

#[tokio::test]
async fn an_address_carries_a_password_but_no_database() {
    let server = Server::with(&Options::new().config("requirepass \"a b@c\""));
    let text = format!("singleServerConfig:\n  address: redis://:a+b%40c@{}/2", server.addr());
    let expected = Expected { server: &server, database: 0, key: "job", complete: |same| same };
    contend(Redisson::V4_9, "yaml", &text, &expected).await;
}

#[tokio::test]
async fn a_name_mapper_is_supplied_in_rust() {
    let server = Server::start();
    let complete = |config: Config| {
        assert!(config.validate().is_err());
        config.with_name_mapper(|name| format!("app:{name}"))
    };
    let expected = Expected { server: &server, database: 0, key: "app:job", complete };
    let file = |format, mapper: &str| {
        let settings = [("address", address(&server)), ("nameMapper", mapper.to_owned())];
        render(format, "singleServerConfig", &settings)
    };
    let in_block = file("yaml", "!<compat.PrefixMapper> {}");
    let at_top = in_block.replace("  nameMapper", "nameMapper");
    let json = file("json", r#"{"class": "compat.PrefixMapper"}"#);
    contend(Redisson::V3_21, "yaml", &in_block, &expected).await;
    contend(Redisson::V3_21, "json", &json, &expected).await;
    contend(Redisson::V4_9, "yaml", &in_block, &expected).await;
    contend(Redisson::V4_9, "yaml", &at_top, &expected).await;
}
