//! Values that the build, a template or a decrypting library fills in.

use redisson_lock::Credentials;
use testkit::{Options, Server};

use crate::{
    assert_refused, assert_same,
    folder::{load, properties, redisson, yml},
    servers::keys_while_held,
    url,
};

#[test]
fn they_do_not_matter_in_keys_that_we_skip() {
    let text = "info:\n  version: @project.version@\n  tags: [@a@, @b@-x]\n  title: {{ title }}\n\
        spring.datasource.password: ENC(abc)\nspring.redis:\n  host: a\n  client-name: @name@";
    assert_same(yml(text), url("redis://a"));
    let text = "singleServerConfig: {address: 'redis://a:1'}\nthreads: @threads@";
    assert_same(redisson(text), url("redis://a:1"));
}

#[test]
fn a_profile_that_the_build_fills_in_can_be_supplied() {
    let mut files = [
        ("application.yml", "spring:\n  profiles:\n    active: @profiles.active@"),
        ("application-p.yml", "spring.redis.host: a"),
    ];
    let parts = [":3: spring.profiles.active", "@profiles.active@", "SPRING_PROFILES_ACTIVE"];
    assert_refused(load(&files, &[]), &parts);
    for name in ["SPRING_PROFILES_ACTIVE", "profiles.active"] {
        assert_same(load(&files, &[(name, "p")]), url("redis://a"));
    }
    files.reverse();
    assert_same(load(&files, &[]), url("redis://a"));
}

#[test]
fn the_error_names_the_key_and_the_variable_that_replaces_it() {
    for value in
        ["@redis.db@", "'@db@'", "{{ db }}", "ENC(s3cret)", "'{cipher}s3cret'", "${app.db}"]
    {
        let text = format!("app.db: ENC(x)\nspring.redis:\n  host: a\n  database: {value}");
        let files = [("application.yml", text)];
        assert_refused(load(&files, &[]), &[":4: spring.redis.database", "SPRING_REDIS_DATABASE"]);
        assert_same(load(&files, &[("SPRING_REDIS_DATABASE", "2")]), url("redis://a/2"));
    }
    assert_refused(properties("spring.redis.host=@host@"), &[":1: spring.redis.host", "@host@"]);

    assert_refused(properties("spring.data.redis.url=redis://:@my.s3cret@@a"), &["redis.url"]);
    let files = [("r.yaml", "singleServerConfig:\n  address: redis://@redis.host@:@redis.port@")];
    assert_refused(load(&files, &[]), &[":2: singleServerConfig.address", "@redis.host@"]);
    assert_same(load(&files, &[("redis.host", "a"), ("redis.port", "1")]), url("redis://a:1"));
}

#[test]
fn a_login_can_be_supplied_instead() {
    for password in ["ENC(s3cret)", "'{cipher}s3cret'", "@redis.s3cret@"] {
        for config in [
            yml(&format!("spring.redis:\n  password: {password}")),
            redisson(&format!(
                "singleServerConfig:\n  password: {password}\n  address: redis://a:1"
            )),
        ] {
            let config = config.unwrap();
            assert_refused(Ok(config.clone()), &[":2: ", ".password", "with_credentials"]);
            config.with_credentials(Credentials::password("x")).validate().unwrap();
        }
    }
    let config = yml("spring.redis.sentinel: {master: m, nodes: 'a:1', password: ENC(x)}").unwrap();
    assert_refused(Ok(config.clone()), &["sentinel.password", "with_sentinel_credentials"]);
    config.with_sentinel_credentials(Credentials::password("x")).validate().unwrap();
}

#[tokio::test]
async fn a_password_may_have_at_signs() {
    for password in ["@Secret1@", "p@s.s@word", "a!@b@"] {
        let server = Server::with(&Options::new().password(password));
        let text = format!(
            "spring.redis.host=127.0.0.1\nspring.redis.port={}\nspring.redis.password={password}",
            server.port()
        );
        assert_eq!(keys_while_held(&server, properties(&text).unwrap()).await.unwrap(), ["job"]);
    }
}

#[test]
fn a_variable_and_a_jvm_option_of_one_name_must_agree_where_they_are_used() {
    let spring = ("application.yml", "spring.data.redis.host: ${HOST}");
    let redisson = ("redisson.yaml", "singleServerConfig: {address: 'redis://${HOST}:6379'}");
    for file in [spring, redisson] {
        let with = |options| load(&[file], &[("HOST", "a"), ("TZ", "UTC"), ("JAVA_OPTS", options)]);
        assert_same(with("-DHOST=a -DTZ=CET"), url("redis://a"));
        assert_refused(with("-DHOST=b"), &[":1: ", "-DHOST", "differ"]);
    }
    let dotted = [("spring.data.redis.host", "a"), ("JAVA_OPTS", "-Dspring.data.redis.host=b")];
    assert_refused(load(&[spring], &dotted), &["-Dspring.data.redis.host", "differ"]);
}
