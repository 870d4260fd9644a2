use std::time::Duration;

use redisson_lock::{Config, Credentials, PubSubMode};

use crate::{assert_refused, assert_same, ms, url};

type Setter = fn(Config, Duration) -> Config;

const DURATIONS: [(&str, Setter, &str); 7] = [
    ("watchdog_timeout", Config::with_watchdog_timeout, "30s"),
    ("fair_wait_timeout", Config::with_fair_wait_timeout, "300s"),
    ("connect_timeout", Config::with_connect_timeout, "10s"),
    ("response_timeout", Config::with_response_timeout, "3s"),
    ("outage_timeout", Config::with_outage_timeout, "30s"),
    ("replica_ack_timeout", Config::with_replica_ack_timeout, "1s"),
    ("scan_interval", Config::with_scan_interval, "1s"),
];

#[test]
fn each_duration_has_its_default_and_its_builder() {
    for (name, set, default) in DURATIONS {
        assert!(format!("{:?}", url("redis://a")).contains(&format!(" {name}: {default},")));
        let config = set(url("redis://a"), ms(100));
        config.validate().unwrap();
        assert!(format!("{config:?}").contains(&format!(" {name}: 100ms,")));
    }
}

#[test]
fn names_are_looked_up_as_often_as_in_redisson() {
    assert!(format!("{:?}", url("redis://a")).contains(" dns_monitoring_interval: Some(5s),"));
}

#[test]
fn zero_and_overflowing_durations_are_refused() {
    for (name, set, _) in DURATIONS {
        for bad in [Duration::ZERO, Duration::from_micros(999), Duration::MAX] {
            assert_refused(Ok(set(url("redis://a"), bad)), &[name]);
        }
    }
    assert_refused(Ok(url("redis://a").with_watchdog_timeout(ms(99))), &["100 ms"]);
}

#[test]
fn replicas_acknowledge_by_default() {
    for text in [
        "redis://a",
        "redis+unix:///r.sock",
        "redis-cluster://a",
        "redis-replicated://a",
        "redis-sentinel://a?sentinelServiceName=m",
    ] {
        assert!(format!("{:?}", url(text)).contains("replica_ack: true,"), "{text}");
    }
}

#[test]
fn builders_override_the_url() {
    let config = url("redis://old:x@a/1").with_database(2);
    assert_same(
        Ok(config.with_credentials(Credentials::new("new", "y"))),
        url("redis://new:y@a/2"),
    );
    let config = url("redis-cluster://a").with_pubsub_mode(PubSubMode::Classic);
    assert!(format!("{config:?}").contains("pubsub_mode: Classic"));
}

#[test]
fn settings_that_cannot_apply_are_refused() {
    assert_refused(Ok(url("redis://a").with_client_name("two words")), &["client_name"]);
    let config = url("redis://a").with_sentinel_credentials(Credentials::password("s3cret"));
    assert_refused(Ok(config), &["redis-sentinel://"]);
}

#[cfg(feature = "tls")]
#[test]
fn bad_tls_material_is_refused() {
    assert_refused(Ok(url("redis://a").with_tls_ca_pem("")), &["plain text", "rediss://"]);
    assert_refused(Ok(url("redis://a").with_tls_client_pem("", "")), &["plain text"]);
    assert_refused(Ok(url("redis://a").with_tls_host_name_check(false)), &["plain text"]);
    assert_refused(Ok(url("rediss://a").with_tls_ca_pem("ca.pem")), &["no certificate in PEM"]);
    let config = url("rediss://a").with_tls_client_pem("", "-----BEGIN s3cret");
    assert_refused(Ok(config), &["private key"]);
}
