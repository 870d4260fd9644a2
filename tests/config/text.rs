//! Whole files: as people save them, and damaged or oversized.

use proptest::{prelude::*, test_runner::RngSeed};
use redisson_lock::Config;

use crate::{
    assert_refused, assert_same,
    folder::{load, properties, redisson, yml},
    ms, url,
};

const SAMPLES: [(&str, &str); 4] = [
    ("redisson.yaml", include_str!("samples/redisson.yaml")),
    ("redisson.json", include_str!("samples/redisson.json")),
    ("orders.yml", include_str!("samples/orders.yml")),
    ("billing.properties", include_str!("samples/billing.properties")),
];

fn meaning(name: &str) -> Config {
    let config = if name.starts_with("redisson") {
        url("redis-sentinel://orders:x@s1.internal/3?node=s2.internal:26380&sentinelServiceName=main")
            .with_watchdog_timeout(ms(20_000))
            .with_replica_ack(false)
    } else {
        url("redis://orders:x@prod.internal:6380/3")
    };
    config.with_connect_timeout(ms(4000)).with_response_timeout(ms(2500))
}

#[test]
fn samples_read_the_same_however_they_were_saved() {
    for (name, text) in SAMPLES {
        let utf16 = format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect();
        let mut forms: Vec<Vec<u8>> = vec![
            text.into(),
            format!("\u{feff}{text}").into(),
            text.replace('\n', "\r\n").into(),
            text.replace('\n', "\r").into(),
            text.trim_end().into(),
            format!("# 订单服务 für Käufer\n{text}").into(),
            [b"# f\xfcr K\xe4ufer\n", text.as_bytes()].concat(),
            utf16,
        ];
        if !name.ends_with("properties") {
            forms.push(text.replace(": 3\n", ": 3.0\n").into());
            forms.push(text.replace(": 3\n", ": \"3\"\n").into());
        }
        for form in forms {
            assert_same(load(&[(name, form)], &[]), meaning(name));
        }
    }
}

#[test]
fn syntax_errors_give_the_file_and_line_and_no_password() {
    for password in ["*s3cret", "@s3cret", "\"s3cret\\q\"", "s3cret: x", "!s3cret!x y"] {
        let text = format!("singleServerConfig:\n  address: redis://a:1\n  password: {password}\n");
        assert_refused(redisson(&text), &["redisson.yaml:3: bad YAML"]);
    }
    assert_refused(properties("a=b\nc=s3cret\\u12"), &["application.properties:2"]);
    assert_refused(yml(""), &["application.yml", "no Redis settings"]);
    for missing in ["no/such.yml", "no/such.properties"] {
        assert_refused(Config::from_file(missing), &["cannot read", missing]);
    }
}

#[test]
fn oversized_files_are_refused() {
    let start = "spring.redis.host: a\n#";
    let of_size = |size: usize| format!("{start}{}", "x".repeat(size - start.len()));
    assert_same(yml(&of_size(1 << 20)), url("redis://a"));
    assert_refused(yml(&of_size((1 << 20) + 1)), &["1 MiB"]);
    assert_refused(properties(&of_size((1 << 20) + 1)), &["1 MiB"]);
}

#[test]
fn expansion_without_bound_is_refused() {
    let lines = |count, line: fn(usize, usize) -> String| -> String {
        (1..count).map(|level| line(level, level - 1) + "\n").collect()
    };
    let doubling = lines(50, |n, m| format!("a{n}: &a{n} [*a{m}, *a{m}]"));
    assert_refused(yml(&format!("a0: &a0 x\n{doubling}")), &["aliases"]);
    let chain = lines(20_000, |n, m| format!("a{n}: &a{n} [*a{m}]"));
    assert_refused(yml(&format!("a0: &a0 x\n{chain}")), &["64 levels"]);
    assert_refused(yml("a: &a [*a]"), &["alias contains itself"]);
    assert_refused(yml(&"[".repeat(100_000)), &["application.yml:1"]);
    let placeholders = lines(30, |n, m| format!("a{n}=${{a{m}}}${{a{m}}}"));
    assert_refused(
        properties(&format!("a0=\n{placeholders}spring.redis.host=${{a29}}")),
        &["too far"],
    );
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 500,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn a_damaged_file_never_panics_or_shows_its_password(
        sample in 0..SAMPLES.len(),
        at in any::<prop::sample::Index>(),
        cut in 0..6_usize,
        insert in "[-:#&*!|>'\"%@`{}\\[\\],$ \n\t\\\\é]{0,4}",
    ) {
        let (name, text) = SAMPLES[sample];
        let at = at.index(text.len() - cut);
        let damaged = format!("{}{insert}{}", &text[..at], &text[at + cut..]);
        if let Err(error) = load(&[(name, damaged)], &[]) {
            prop_assert!(!error.to_string().contains("s3cret"), "{error}");
        }
    }
}
