//! TLS with a private authority and client certificates.

use std::fs::read;

use redisson_lock::{Client, Config, Error};
use testkit::{Certificates, Deployment, Options, Server, Topology};

use crate::rig::{assert_fails, config, secs};
use crate::workout;

fn trusting(url: &str, certificates: &Certificates) -> Config {
    config(url).with_connect_timeout(secs(5)).with_tls_ca_pem(read(certificates.ca()).unwrap())
}

fn identified(config: Config, certificates: &Certificates) -> Config {
    config.with_tls_client_pem(
        read(certificates.client_cert()).unwrap(),
        read(certificates.client_key()).unwrap(),
    )
}

async fn with_client_certificates(topology: Topology) {
    let certificates = Certificates::generate();
    let redis =
        Deployment::start(topology, &Options::new().mutual_tls(&certificates).password("secret"));
    workout::everything(&redis, identified(trusting(&redis.url(), &certificates), &certificates))
        .await;
}

#[tokio::test]
async fn under_sentinels() {
    with_client_certificates(Topology::Sentinel { replicas: 1 }).await;
}

#[tokio::test]
async fn in_a_cluster() {
    with_client_certificates(Topology::Cluster { replicas: 1 }).await;
}

#[tokio::test]
async fn a_server_that_another_authority_signed_is_refused() {
    let (theirs, ours) = (Certificates::generate(), Certificates::generate());
    let server = Server::with(&Options::new().tls(&theirs));
    for config in [
        trusting(&server.url(), &ours),
        trusting(&server.url(), &ours).with_tls_host_name_check(false),
    ] {
        assert_fails!(Client::with_config(config).await, Error::Refused { .. }, "certificate");
    }
    Client::with_config(trusting(&server.url(), &theirs)).await.unwrap();
}

#[tokio::test]
async fn a_certificate_for_another_host_is_refused_unless_the_check_is_off() {
    let certificates = Certificates::for_hosts(&["redis.test"]);
    let server = Server::with(&Options::new().tls(&certificates));
    let config = trusting(&server.url(), &certificates);
    assert_fails!(Client::with_config(config.clone()).await, Error::Refused { .. }, "certificate");
    Client::with_config(config.with_tls_host_name_check(false)).await.unwrap();
}

#[tokio::test]
async fn a_client_without_a_certificate_is_refused_where_one_is_required() {
    let certificates = Certificates::generate();
    let server = Server::with(&Options::new().mutual_tls(&certificates));
    let result = Client::with_config(trusting(&server.url(), &certificates)).await;
    assert_fails!(
        result,
        (Error::Unreachable { .. } | Error::Refused { .. }),
        &server.addr().to_string()
    );
}

#[tokio::test]
async fn a_tls_url_never_falls_back_to_plain_text() {
    let (server, certificates) = (Server::start(), Certificates::generate());
    let config = trusting(&format!("rediss://{}", server.addr()), &certificates)
        .with_connect_timeout(secs(1));
    let pings = server.calls("ping");
    assert_fails!(Client::with_config(config).await, Error::Unreachable { .. });
    assert_eq!(server.calls("ping"), pings);
}
