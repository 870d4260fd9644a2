use redisson_lock::{Credentials, PubSubMode};

use crate::{
    assert_refused, assert_same,
    folder::{load, redisson},
    ms, url,
};

const SINGLE: &str = "singleServerConfig:\n  address: redis://a:1\n";

#[test]
fn each_topology_is_read() {
    for (text, expected) in [
        (SINGLE, "redis://a:1"),
        ("singleServerConfig: {address: 'valkey://::1:1', database: '7'}", "redis://[::1]:1/7"),
        ("singleServerConfig: {address: 'redis+uds:///r.sock'}", "redis+unix:///r.sock"),
        (
            "singleServerConfig: null\nclusterServersConfig:\n  nodeAddresses:\n  - redis://a:1\n  - redis://[::1]:2",
            "redis-cluster://a:1?node=[::1]:2",
        ),
        (
            "masterSlaveServersConfig: {slaveAddresses: ['redis://b:2'], masterAddress: 'redis://a:1', database: 2}",
            "redis://a:1/2",
        ),
        (
            "replicatedServersConfig: {nodeAddresses: ['redis://a:1', 'redis://b:2']}",
            "redis-replicated://a:1?node=b:2",
        ),
        (
            "sentinelServersConfig: {sentinelAddresses: ['redis://a:1'], masterName: m, sentinelUsername: u, password: p}",
            "redis-sentinel://:p@a:1?sentinelServiceName=m&sentinelUsername=u&sentinelPassword=p",
        ),
    ] {
        assert_same(redisson(text), url(expected));
    }
}

#[test]
fn lock_settings_are_read() {
    let text = "
clusterServersConfig:
  nodeAddresses: [redis://a:1]
  scanInterval: 5_000
  shardedSubscriptionMode: OFF
  clientName: orders
  dnsMonitoringInterval: 700
lazyInitialization: true
fairLockWaitTimeout: 7000
slavesSyncTimeout: 250";
    let expected = url("redis-cluster://a:1")
        .with_scan_interval(ms(5000))
        .with_pubsub_mode(PubSubMode::Classic)
        .with_client_name("orders")
        .with_dns_monitoring_interval(ms(700))
        .with_lazy_initialization(true)
        .with_fair_wait_timeout(ms(7000))
        .with_replica_ack_timeout(ms(250));
    assert_same(redisson(text), expected);
}

#[test]
fn special_values_mean_what_they_do_to_redisson() {
    let with = |line| redisson(&format!("{SINGLE}{line}"));
    let plain = url("redis://a:1");
    assert_same(
        with("  dnsMonitoringInterval: -1"),
        plain.clone().with_dns_monitoring_interval(None),
    );
    assert_refused(with("  dnsMonitoringInterval: -2"), &[":3:", "dnsMonitoringInterval"]);
    assert_same(with("  timeout: 0\n  connectTimeout: 0"), plain.clone());
    assert_same(with("checkLockSyncedSlaves: false"), plain);
}

#[test]
fn a_stock_nat_mapper_also_maps_the_sentinels_and_another_must_be_supplied() {
    let with = |mapper| {
        redisson(&format!(
            "sentinelServersConfig:\n  masterName: m\n  sentinelAddresses: [redis://a:1, redis://b:1]\n  \
             natMapper: {mapper}"
        ))
    };
    let same = |host: &str, port| (host.to_owned(), port);
    assert_same(
        with("!<org.redisson.api.HostPortNatMapper> {hostsPortMap: {'a:1': 'c:2'}}"),
        url("redis-sentinel://c:2?node=b:1&sentinelServiceName=m").with_address_mapper(same),
    );
    let no_port = with("!<org.redisson.api.HostPortNatMapper> {hostsPortMap: {'a:1': c}}");
    assert_refused(no_port, &[":4:", "port is missing"]);
    let misspelled = with("!<org.redisson.api.HostNatMapper> {hosts-map: {a: c}}");
    assert_refused(misspelled, &[":4:", "spells it"]);

    let custom = with("!<com.acme.HostNatMapper> {hostsMap: {a: c}}").unwrap();
    assert_refused(Ok(custom.clone()), &[":4:", "natMapper", "with_address_mapper"]);
    custom.with_address_mapper(same).validate().unwrap();
}

#[test]
fn a_path_in_an_address_selects_no_database() {
    assert_same(redisson("singleServerConfig: {address: 'redis://a:1/2'}"), url("redis://a:1/0"));
}

#[test]
fn the_address_beats_the_top_level_which_beats_the_block() {
    let file = |address, top| {
        redisson(&format!(
            "singleServerConfig: {{address: 'redis://{address}', username: block, password: p}}\n{top}"
        ))
    };
    assert_same(file("a:1", ""), url("redis://block:p@a:1"));
    assert_same(file("a:1", "username: top"), url("redis://top:p@a:1"));
    assert_same(file("p@a:1", "username: top"), url("redis://top:p@a:1"));
    assert_same(file("in+it:p@a:1", "username: top"), url("redis://in%20it:p@a:1"));
    assert_same(redisson(&format!("{SINGLE}  username: nobody")), url("redis://a:1"));
}

#[test]
fn variables_are_replaced_before_parsing() {
    let text = r#"{"singleServerConfig": {"address": "redis://${redis.host:-a}:${PORT:-1}",
        "database": ${DB:-5}, "clientName": "${HOSTNAME}"}, "threads": ${UNSET}}"#;
    let with = |vars| load(&[("redisson.json", text)], vars);
    assert_same(with(&[]), url("redis://a:1/5"));
    assert_same(with(&[("redis.host", "b"), ("DB", "6")]), url("redis://b:1/6"));
    assert_same(with(&[("DB", "")]), url("redis://a:1/0"));
}

#[test]
fn an_unset_variable_in_a_key_that_matters_is_refused() {
    for key in ["database", "password"] {
        let file = redisson(&format!("{SINGLE}  {key}: ${{MISSING}} # or ${{OTHER}}"));
        assert_refused(file, &[&format!("redisson.yaml:3: singleServerConfig.{key}"), "MISSING"]);
    }
    let spring_style = format!("{SINGLE}  database: ${{DB:2}}");
    assert_refused(load(&[("r.yml", spring_style)], &[("DB", "3")]), &["${DB:-default}"]);
}

#[test]
fn a_java_name_mapper_must_be_supplied() {
    for mapper in [
        "  nameMapper: !<com.acme.Tenant> {}",
        "  nameMapper: {class: com.acme.Tenant}",
        "  nameMapper: com.acme.Tenant",
        "  nameMapper: !<com.acme.DefaultNameMapper> {}",
        "nameMapper: !!com.acme.Tenant {tenant: a}",
        "nameMapper: !com.acme.Tenant",
        "  nameMapper: !<com.acme.Tenant> {}\nnameMapper: !<org.redisson.config.DefaultNameMapper> {}",
    ] {
        let config = redisson(&format!("{SINGLE}{mapper}")).unwrap();
        assert_refused(Ok(config.clone()), &["redisson.yaml:3", "nameMapper", "with_name_mapper"]);
        config.with_name_mapper(|name| format!("a:{name}")).validate().unwrap();
    }
}

#[test]
fn a_java_credentials_resolver_must_be_supplied() {
    let config = redisson(&format!("{SINGLE}credentialsResolver: !<com.acme.Vault> {{}}")).unwrap();
    assert_refused(Ok(config.clone()), &["credentialsResolver", "with_credentials_provider"]);
    let provider = || async { Ok::<_, String>(Credentials::password("s3cret")) };
    config.with_credentials_provider(provider).validate().unwrap();
}

#[test]
fn java_key_stores_must_be_replaced_where_tls_is_on() {
    let stores = "  sslTruststore: file:trust.jks\nsslKeystore: file:${UNSET}/me.p12";
    assert_same(redisson(&format!("{SINGLE}{stores}")), url("redis://a:1"));
    let config = redisson(&format!("singleServerConfig:\n  address: rediss://a:1\n{stores}"));
    if cfg!(feature = "tls") {
        let parts = [":3: singleServerConfig.sslTruststore", "with_tls_ca_pem", ":4: sslKeystore"];
        assert_refused(config, &parts);
    } else {
        assert_refused(config, &["redisson.yaml:2", "`tls` feature"]);
    }
}

#[test]
fn what_could_mean_another_server_or_database_is_refused() {
    let cluster = "clusterServersConfig:\n  nodeAddresses:\n  - redis://:s3cret@a:1\n";
    for (text, parts) in [
        (format!("{SINGLE}{cluster}"), [":5:", "also a singleServerConfig"]),
        (format!("{SINGLE}---\n{SINGLE}"), [":5:", "second document"]),
        (format!("{SINGLE}  Database: 2"), [":3:", "spells it singleServerConfig.database"]),
        (format!("{SINGLE}lock-watchdog-timeout: 500"), [":3:", "lockWatchdogTimeout"]),
        (format!("{SINGLE}  database: 010"), [":3:", "octal"]),
        (format!("{SINGLE}  database: -1"), [":3:", "whole number"]),
        (format!("{SINGLE}  database: [2]"), [":3:", "not a list"]),
        (format!("{SINGLE}  database: 1\n    password s3cret"), [":3:", "whole number"]),
        (format!("{SINGLE}  timeout: -1"), [":3:", "whole number"]),
        (format!("{SINGLE}lockWatchdogTimeout: 30"), [":3:", "from 100 ms"]),
        (format!("{cluster}  - rediss://b:2"), [":4:", "TLS"]),
        (format!("{cluster}  - redis://:other@b:2"), [":4:", "credentials"]),
        (format!("{cluster}  - b:2"), [":4:", "redis://"]),
        (format!("{cluster}  - redis://:s3cret@b"), [":4:", "port"]),
        ("singleServerConfig:\n  database: 1".into(), [":2:", "address: it is missing"]),
        (
            "proxyServersConfig:\n  addresses: [a]".into(),
            ["no Redis settings", "singleServerConfig"],
        ),
    ] {
        assert_refused(redisson(&text), &parts);
    }
}
