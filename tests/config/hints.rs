//! Signs that the service sets up its locks from something that we do not read.

use crate::{
    assert_refused, assert_same,
    folder::{load, redisson, yml},
    url,
};

const BOOT: &str = "spring.data.redis: {host: 127.0.0.1, database: 3}\n";
const EXPECTED: &str = "redis://127.0.0.1/3";

#[test]
fn a_key_prefix_must_be_supplied() {
    for key in [
        "redisson.keyPrefix",
        "acme.redisson.key-prefix",
        "spring.data.redis.key-prefix",
        "spring.redis.redisson.name-mapper",
        "lock4j.lock-key-prefix",
        "app.lock.namespace",
    ] {
        let config = yml(&format!("{BOOT}{key}: shop")).unwrap();
        assert_refused(Ok(config.clone()), &[&format!(":2: {key}"), "with_name_mapper"]);
        config.with_name_mapper(|name| format!("shop:{name}")).validate().unwrap();
    }
    let files = [("application.yml", BOOT)];
    assert_refused(load(&files, &[("REDISSON_KEY_PREFIX", "shop")]), &["REDISSON_KEY_PREFIX"]);
    let own = "singleServerConfig: {address: 'redis://a:1'}\nkeyPrefix: shop";
    assert_refused(redisson(own), &[":2: keyPrefix", "with_name_mapper"]);
    let pointer = "spring.redis.redisson.file: classpath:r.yaml\nredisson.keyPrefix: shop";
    let files = [("application.yml", pointer), ("r.yaml", own.lines().next().unwrap())];
    assert_refused(load(&files, &[]), &[":2: redisson.keyPrefix"]);
}

#[test]
fn a_sign_of_another_server_or_database_is_refused_until_it_is_overridden() {
    for (setting, variable) in [
        // Without a database of its own, it means 0.
        ("jeecg.redisson.address: 127.0.0.1:6379", "JEECG_REDISSON_ADDRESS"),
        ("jeecg.redisson: {address: ':s3cret@b:6379', database: 3}", "JEECG_REDISSON_ADDRESS"),
        ("redisson.database: 4", "REDISSON_DATABASE"),
        ("redisson.port: 6380", "REDISSON_PORT"),
        ("redisson.redis-port: 6380", "REDISSON_REDISPORT"),
        ("redisson.host: ${UNSET}", "REDISSON_HOST"),
        ("redisson.host-name: b", "REDISSON_HOSTNAME"),
        ("redisson.ip: 10.0.0.2", "REDISSON_IP"),
        ("redisson.servers: b:1,c:1", "REDISSON_SERVERS"),
        ("redisson.endpoints: [b:1]", "REDISSON_ENDPOINTS"),
        ("redisson.connection: redis://b:6379/3", "REDISSON_CONNECTION"),
        ("redisson.cluster.node-addresses: [a:1, b:2]", "REDISSON_CLUSTER_NODEADDRESSES"),
        ("redisson.config: classpath:locks.yml", "REDISSON_CONFIG"),
        ("app.redis-file: classpath:redisson-prod.yaml", "APP_REDISFILE"),
        (
            "spring.redis.redisson.singleServerConfig.address: redis://b:1",
            "SPRING_REDIS_REDISSON_SINGLESERVERCONFIG_ADDRESS",
        ),
        ("spring.klock.address: b:1", "SPRING_KLOCK_ADDRESS"),
        ("app.distributed-lock.redis.host: b", "APP_DISTRIBUTEDLOCK_REDIS_HOST"),
        ("app.locks.url: redis://b", "APP_LOCKS_URL"),
        ("spring.data.redis.masterreplica.nodes: b:1", "SPRING_DATA_REDIS_MASTERREPLICA_NODES"),
        (
            "spring.autoconfigure.exclude: [org.redisson.spring.starter.RedissonAutoConfigurationV2]",
            "SPRING_AUTOCONFIGURE_EXCLUDE",
        ),
    ] {
        let files = [("application.yml", format!("{BOOT}{setting}"))];
        assert_refused(
            load(&files, &[]),
            &["application.yml:2: ", "from_url", &format!(" {variable}=")],
        );
        assert_same(load(&files, &[(variable, "")]), url(EXPECTED));
    }
    assert_refused(yml("redisson.address: redis://a:1"), &[":1: redisson.address", "from_url"]);
}

#[test]
fn a_variable_is_such_a_sign_unless_it_agrees_or_fills_a_placeholder() {
    let files = [("application.yml", BOOT)];
    for (name, value) in [("JEECG_REDISSON_ADDRESS", "b:6379"), ("REDISSON_DATABASE", "4")] {
        assert_refused(load(&files, &[(name, value)]), &[&format!(" {name}=")]);
        assert_same(load(&files, &[(name, "")]), url(EXPECTED));
    }
    let unrelated = [
        ("REDISSON_VERSION", "4"),
        ("OTHER_REDIS_HOST", "b"),
        ("JEECG_REDISSON_ENABLED", "false"),
        ("JEECG_REDISSON_ADDRESS", "b:6379"),
        ("REDISSON_DEMO_SERVICE_HOST", "10.0.0.2"),
        ("REDISSON_DEMO_SERVICE_PORT", "80"),
        ("REDISSON_DEMO_PORT", "tcp://10.0.0.2:80"),
        ("REDISSON_DEMO_PORT_80_TCP_ADDR", "10.0.0.2"),
    ];
    assert_same(load(&files, &unrelated), url(EXPECTED));
    let agreeing = [("REDISSON_HOST", "localhost"), ("REDISSON_DB", "3")];
    load(&files, &agreeing).unwrap().validate().unwrap();
    let no_file = [("application.yml", format!("{BOOT}spring.redis.redisson.file: ${{FILE:}}"))];
    assert_refused(load(&no_file, &[("REDISSON_DB", "4")]), &[" REDISSON_DB="]);
    let other_placeholder = [("application.yml", format!("{BOOT}key: ${{REDISSON_DB_KEY}}"))];
    assert_refused(load(&other_placeholder, &[("REDISSON_DB", "4")]), &[" REDISSON_DB="]);

    let host = [("REDISSON_HOST", "127.0.0.1")];
    for placeholder in ["${REDISSON_HOST}", "${redisson.host}"] {
        let in_boot = format!("spring.data.redis: {{host: '{placeholder}', database: 3}}");
        assert_same(load(&[("application.yml", in_boot)], &host), url(EXPECTED));
    }
    let pointer = "spring.redis.redisson.file: classpath:r.yaml";
    let own = "singleServerConfig: {address: 'redis://${REDISSON_HOST}:6379', database: 3}";
    assert_same(load(&[("application.yml", pointer), ("r.yaml", own)], &host), url(EXPECTED));
}

#[test]
fn settings_that_agree_or_concern_something_else_are_fine() {
    for setting in [
        "redisson: {keyPrefix: , threads: 4, singleServerConfig: {clientName: a, timeout: 3000}}",
        "jeecg.redisson: {address: 'localhost:6379', database: 3, type: STANDALONE}",
        "jeecg.redisson: {address: 'b:6379', enabled: false}",
        "redisson: {host: '${spring.data.redis.host}', port: 6379, database: '${spring.data.redis.database}'}",
        "redisson: {single-server: true, server-type: single, zip: always}",
        "lock4j: {acquire-timeout: 3000, expire: 30000}",
        "spring.cache.redis.key-prefix: shop\nspring.session.redis.namespace: shop",
        "spring.jpa.properties.hibernate.cache.redisson.config: redisson.yaml",
        "logging.level.org.redisson.connection.address: DEBUG",
        "app: {blocklist.redis.host: b, redis.host: b, task-lock.zookeeper.address: 'b:2181'}",
        "spring.integration.jdbc.lock.table-prefix: INT_\nshedlock.prefix: a",
        "spring.cloud.nacos: {server-addr: b, discovery.namespace: c, config: {enabled: false, group: d}}",
        "spring.cloud.config: {import-check.enabled: false, server.git.uri: b}",
        "---\nspring.config.activate.on-profile: other\nredisson.keyPrefix: shop",
    ] {
        let own = [("REDISSON_LOCK_URL", "redis://b"), ("REDISSON_CONFIG", "redisson.yml")];
        assert_same(load(&[("application.yml", format!("{BOOT}{setting}"))], &own), url(EXPECTED));
    }
}

#[test]
fn a_redisson_file_that_no_setting_names_must_agree() {
    let with = |database, vars| {
        let own = format!(
            "singleServerConfig: {{address: 'redis://127.0.0.1:6379', database: {database}}}"
        );
        load(&[("application.yml", BOOT), ("redisson.yml", &own)], vars)
    };
    assert_same(with(3, &[]), url(EXPECTED));
    assert_refused(with(4, &[]), &["redisson.yml", "SPRING_REDIS_REDISSON_FILE="]);
    assert_same(with(4, &[("SPRING_REDIS_REDISSON_FILE", "")]), url(EXPECTED));
}

#[test]
fn a_configuration_server_is_refused_until_its_client_is_switched_off() {
    for (file, setting, switch) in [
        (
            "bootstrap.yml",
            "spring.cloud.config.uri: http://u:s3cret@b",
            "SPRING_CLOUD_CONFIG_ENABLED",
        ),
        (
            "bootstrap.properties",
            "spring.cloud.nacos.server-addr=b",
            "SPRING_CLOUD_NACOS_CONFIG_ENABLED",
        ),
        ("bootstrap-default.yml", "spring.cloud.vault.token: s3cret", "SPRING_CLOUD_VAULT_ENABLED"),
        ("application.yaml", "apollo.bootstrap.enabled: true", "APOLLO_BOOTSTRAP_ENABLED"),
        (
            "application.yaml",
            "spring.config.import: 'optional:nacos:a.yml'",
            "SPRING_CLOUD_NACOS_CONFIG_ENABLED",
        ),
    ] {
        let files = [("application.yml", BOOT), (file, setting)];
        assert_refused(load(&files, &[]), &[&format!("{file}:1: "), "from_url", switch]);
        assert_same(load(&files, &[(switch, "false")]), url(EXPECTED));
    }
}
