use proptest::{prelude::*, test_runner::RngSeed};
use redisson_lock::Config;

use crate::{assert_refused, assert_same, url};

fn tcp(host: &str, port: u16) -> String {
    format!("Tcp {{ host: {host:?}, port: {port} }}")
}

#[test]
fn each_form_names_its_servers_and_database() {
    let (a, b) = (tcp("a", 6379), tcp("::1", 7001));
    let socket = |path| format!("Single(Unix({path:?}))");
    let sentinel = format!(
        "Sentinel {{ sentinels: [{}, {b}], master_name: \"my master\", credentials: None }}",
        tcp("a", 26379)
    );
    for (text, topology, database) in [
        ("redis://a", format!("Single({a})"), 0),
        (" VALKEY://a:6379/\n", format!("Single({a})"), 0),
        ("redis://u:p@[0:0::1]:7001/300", format!("Single({b})"), 300),
        ("redis://[::1]", format!("Single({})", tcp("::1", 6379)), 0),
        ("redis-cluster://a?node=[::1]:7001&node=a", format!("Cluster([{a}, {b}, {a}])"), 0),
        ("valkey-replicated://a/2?node=%5B::1%5D:7001", format!("Replicated([{a}, {b}])"), 2),
        ("redis-sentinel://a/1?node=[::1]:7001&sentinelServiceName=my%20master", sentinel, 1),
        ("redis+unix:///run/redis@1/a%20b.sock?db=4", socket("/run/redis@1/a b.sock"), 4),
        ("redis+unix://u:p@/run/r.sock", socket("/run/r.sock"), 0),
        ("valkey+unix://u:p@ignored/run/r.sock", socket("/run/r.sock"), 0),
    ] {
        let shown = format!("{:?}", url(text));
        let expected = format!("topology: {topology}, database: {database},");
        assert!(shown.contains(&expected), "{text}: {shown}");
    }
}

#[test]
fn a_lone_part_is_the_password_and_not_the_user() {
    assert_same(Config::from_url("redis://s3cret@a"), url("redis://:s3cret@a"));
    assert!(format!("{:?}", url("redis://a%40b:s3cret@a")).contains(r#"username: Some("a@b")"#));
}

#[test]
fn a_bad_url_is_refused_with_its_cause() {
    for (text, cause) in [
        ("", "must start with redis://"),
        ("localhost:6379", "must start with redis://"),
        ("http://a", "must start with redis://"),
        ("redis-clustre://a", "must start with redis://"),
        ("rediss+unix:///run/r.sock", "must start with redis://"),
        ("redis://", "host is missing"),
        ("redis://a,b", "neither a name nor an IP"),
        ("redis://a:1,b:2", "colon"),
        ("redis://::1", "[::1]"),
        ("redis://a:0", "port"),
        ("redis://a:65536", "port"),
        ("redis://a/-1", "database"),
        ("redis://a/1/2", "database"),
        ("redis://a?db=2", "unknown query key \"db\""),
        ("redis://a?node=b", "unknown query key \"node\""),
        ("redis://a?password=s3cret", "unknown query key"),
        ("redis://u:s3cret", "port"),
        ("redis://u:%ff@a", "UTF-8"),
        ("redis-cluster://a?node=", "in node=, the host is missing"),
        ("redis-sentinel://a", "sentinelServiceName"),
        ("redis-sentinel://a?sentinelServiceName=m&sentinelServiceName=n", "twice"),
        ("redis-sentinel://a?sentinelServiceName=m&sentinelUsername=u", "sentinelPassword"),
        ("redis+unix://run/r.sock", "absolute"),
        (&format!("redis://{}", "a".repeat(70_000)), "64 KiB"),
    ] {
        assert_refused(Config::from_url(text), &[cause]);
    }
}

#[test]
fn a_tls_scheme_never_means_plain_text() {
    for text in [
        "rediss://a",
        "valkeys://a",
        "rediss-cluster://a",
        "rediss-replicated://a",
        "valkeys-sentinel://a?sentinelServiceName=m",
    ] {
        if cfg!(feature = "tls") {
            assert!(format!("{:?}", url(text)).contains("tls: true"), "{text}");
        } else {
            assert_refused(Config::from_url(text), &["`tls` feature"]);
        }
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 2000,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn no_piece_of_an_unescaped_password_is_shown(password in "(QQ|[/?#@&=:%\\[\\] é1]){1,8}") {
        for text in [
            format!("redis://user:{password}@host:6379/1"),
            format!("redis-cluster://:{password}@host?node=b"),
            format!("redis+unix://user:{password}@/run/r.sock"),
            format!("redis-sentinel://host?sentinelPassword={password}&sentinelServiceName=m"),
            format!("user:{password}@host"),
        ] {
            let shown = format!("{:?}", Config::from_url(&text));
            prop_assert!(!shown.contains("QQ"), "{text} gave {shown}");
        }
    }
}
