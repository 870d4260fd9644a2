//! URLs and logins, against servers of their own.

use redisson_lock::{Client, Config};
use testkit::{Options, Server};

use crate::harness::{assert_mentions, fails};

#[tokio::test]
async fn a_url_carries_the_user_the_password_and_the_database() {
    let server = Server::with(&Options::new().user("shop", "s3cret", "~* &* +@all"));
    let url = format!("redis://shop:s3cret@{}", server.addr());
    let third = Client::connect(&format!("{url}/3")).await.unwrap();
    let _guard = third.get_lock("job").lock().await.unwrap();
    assert!(!Client::connect(&url).await.unwrap().get_lock("job").is_locked().await.unwrap());
    let mut raw = server.raw();
    raw.cmd(&["SELECT", "3"]);
    assert_eq!(raw.cmd(&["EXISTS", "job"]).int(), 1);
    assert!(!format!("{third:?}").contains("s3cret"));
}

#[tokio::test]
async fn a_wrong_or_missing_password_is_refused_and_never_shown() {
    let server = Server::with(&Options::new().password("s3cret"));
    let wrong = Client::connect(&format!("redis://:mistyped@{}", server.addr())).await;
    assert!(!format!("{wrong:?}").contains("mistyped"));
    assert_mentions(&fails!(wrong, Refused), &["password"]);
    let missing = Client::connect(&format!("redis://{}", server.addr())).await;
    assert_mentions(&fails!(missing, Refused).to_lowercase(), &["auth"]);
}

#[tokio::test]
async fn a_database_that_the_server_lacks_is_refused() {
    let server = Server::start();
    let missing = Client::connect(&format!("redis://{}/99", server.addr())).await;
    assert_mentions(&fails!(missing, Refused), &["DB index"]);
}

#[tokio::test]
async fn no_server_is_unreachable_by_address() {
    let server = Server::start();
    server.kill();
    let refused = Client::connect(&server.url()).await;
    assert_mentions(&fails!(refused, Unreachable), &[&server.addr().to_string()]);
}

#[tokio::test]
async fn a_bad_url_is_a_configuration_error() {
    for url in ["", "127.0.0.1", "http://127.0.0.1", "redis://", "redis://:s3cret@127.0.0.1:port"] {
        assert!(!fails!(Client::connect(url).await, Config).contains("s3cret"));
    }
}

#[tokio::test]
async fn rediss_never_connects_in_plain_text() {
    let server = Server::with(&Options::new().password("s3cret"));
    let connect = async {
        let config = Config::from_url(&format!("rediss://:s3cret@{}", server.addr()))?;
        Client::with_config(config.with_connect_timeout(crate::harness::BRIEF)).await
    };
    // The kit's own connection logs in once for each count.
    let (first, second) = (server.calls("auth"), server.calls("auth"));
    assert!(connect.await.is_err());
    assert_eq!(server.calls("auth") - second, second - first);
    assert_eq!(server.calls("hello"), 0);
}

#[tokio::test]
async fn the_name_mapper_decides_the_key_and_errors_keep_the_callers_name() {
    let server = Server::start();
    let config = Config::from_url(&server.url()).unwrap();
    let mapped = config.clone().with_name_mapper(|name| format!("shop:{name}"));
    let lock = Client::with_config(mapped).await.unwrap().get_lock("job");
    let _guard = lock.lock().await.unwrap();
    assert_eq!((lock.name(), server.keys()), ("job", vec!["shop:job".to_owned()]));
    assert!(fails!(lock.try_lock().await, Busy).starts_with("\"job\""));
    fails!(Client::with_config(config).await.unwrap().get_lock("shop:job").try_lock().await, Busy);
}

#[tokio::test]
async fn a_client_that_is_dropped_or_shut_down_closes_its_connections() {
    let server = Server::start();
    for shuts_down in [false, true] {
        let client = Client::connect(&server.url()).await.unwrap();
        let lock = client.get_lock("job");
        let guard = lock.lock().await.unwrap();
        fails!(lock.try_lock_for(crate::harness::BRIEF).await, Busy);
        if shuts_down {
            client.shutdown().await;
        } else {
            drop((guard, lock, client));
        }
        let alone = async || server.info("connected_clients").unwrap() == "1";
        testkit::eventually_async("only the kit is connected", alone).await;
        assert_eq!(server.cmd(&["EXISTS", "job"]).int(), 0);
    }
}
