//! What `Debug` hides, checked against a server: passwords and name mappers.

use redisson_lock::{Client, Config, Error, Result};
use testkit::{Options, Server};

/// Takes a lock named `job`, and returns the keys that the server then has.
pub async fn keys_while_held(server: &Server, config: Config) -> Result<Vec<String>> {
    let client = Client::with_config(config).await?;
    let guard = client.get_lock("job").try_lock().await?;
    let keys = server.keys();
    guard.unlock().await?;
    Ok(keys)
}

fn server_with_password(password: &str) -> Server {
    Server::with(&Options::new().config(format!("requirepass \"{password}\"")))
}

#[tokio::test]
async fn a_url_password_is_percent_decoded() {
    let server = server_with_password("a@b/c+d:é");
    let with = |password| crate::url(&format!("redis://:{password}@{}", server.addr()));
    for password in ["a%40b%2Fc+d:%C3%A9", "a@b%2fc%2Bd%3Aé"] {
        assert_eq!(keys_while_held(&server, with(password)).await.unwrap(), ["job"]);
    }
    let error = keys_while_held(&server, with("s3cret")).await.unwrap_err();
    assert!(matches!(error, Error::Refused { .. }) && !format!("{error:?}").contains("s3cret"));
}

#[cfg(feature = "config-file")]
#[tokio::test]
async fn a_password_in_a_file_keeps_its_spelling() {
    for password in ["0123", "1.50", "1e3", "true", "a#b", "é"] {
        let server = server_with_password(password);
        let file = format!(
            "singleServerConfig:\n  address: redis://{}\n  password: wrong\npassword: {password} # new",
            server.addr()
        );
        let config = crate::folder::redisson(&file).unwrap();
        assert_eq!(keys_while_held(&server, config).await.unwrap(), ["job"]);
    }
}

#[cfg(feature = "config-file")]
#[tokio::test]
async fn a_missing_name_mapper_stops_the_client_before_it_connects() {
    let server = Server::start();
    let relay = testkit::Relay::to(&server);
    let with = |mapper| {
        let file = format!(
            "singleServerConfig:\n  address: redis://{}\nnameMapper: {mapper}",
            relay.addr()
        );
        crate::folder::redisson(&file).unwrap()
    };
    let config = with("!<com.acme.Tenant> {}");
    let refusal = keys_while_held(&server, config.clone()).await;
    assert!(matches!(refusal, Err(Error::Config { .. })), "{refusal:?}");
    assert_eq!(relay.total_connections(), 0);

    let config = config.with_name_mapper(|name| format!("acme:{name}"));
    assert_eq!(keys_while_held(&server, config).await.unwrap(), ["acme:job"]);
    let config = with("!<org.redisson.config.PrefixNameMapper> {prefix: 'shop:'}");
    assert_eq!(keys_while_held(&server, config).await.unwrap(), ["shop:job"]);
}
