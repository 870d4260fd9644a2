//! TLS settings from files, against servers.

use std::fs;

use testkit::{Certificates, Options, Server};

use crate::{
    assert_refused,
    folder::{redisson, yml},
    servers::keys_while_held,
};

fn block(server: &Server) -> String {
    format!("singleServerConfig:\n  address: rediss://{}\n", server.addr())
}

#[tokio::test]
async fn java_stores_are_replaced_by_pem() {
    let certificates = Certificates::generate();
    let server = Server::with(&Options::new().mutual_tls(&certificates));
    let read = |path| fs::read(path).unwrap();
    let from_redisson = block(&server) + "  sslTruststore: file:t.jks\n  sslKeystore: file:k.p12";
    let from_spring = format!(
        "spring.data.redis: {{host: 127.0.0.1, port: {}, ssl.bundle: b}}\n\
         spring.ssl.bundle.jks.b: {{truststore.location: t.jks, keystore.location: k.p12}}",
        server.port()
    );
    for config in [redisson(&from_redisson), yml(&from_spring)] {
        let config = config.unwrap().with_tls_ca_pem(read(certificates.ca()));
        assert_refused(Ok(config.clone()), &["with_tls_client_pem"]);
        let config = config
            .with_tls_client_pem(read(certificates.client_cert()), read(certificates.client_key()));
        assert_eq!(keys_while_held(&server, config).await.unwrap(), ["job"]);
    }
}

#[tokio::test]
async fn a_pem_bundle_is_loaded() {
    let certificates = Certificates::generate();
    let server = Server::with(&Options::new().mutual_tls(&certificates));
    let text = format!(
        "spring.data.redis: {{host: 127.0.0.1, port: {}, ssl.bundle: b}}\n\
         spring.ssl.bundle.pem.b:\n  truststore.certificate: {:?}\n  \
         keystore.certificate: file:{}\n  keystore.private-key: file:{}",
        server.port(),
        fs::read_to_string(certificates.ca()).unwrap(),
        certificates.client_cert().display(),
        certificates.client_key().display()
    );
    assert_eq!(keys_while_held(&server, yml(&text).unwrap()).await.unwrap(), ["job"]);
}

#[tokio::test]
async fn the_host_name_check_can_be_turned_off_but_never_the_chain_check() {
    let (own, other) = (Certificates::for_hosts(&["elsewhere.test"]), Certificates::generate());
    let server = Server::with(&Options::new().tls(&own));
    for (trusted, mode, connects) in [
        (&own, "STRICT", false),
        (&own, "CA_ONLY", true),
        (&own, "NONE", true),
        (&other, "NONE", false),
    ] {
        let text = format!(
            "{}sslKeystoreType: PEM\nsslTruststore: file:{}\nsslVerificationMode: {mode}",
            block(&server),
            trusted.ca().display()
        );
        match keys_while_held(&server, redisson(&text).unwrap()).await {
            Ok(_) => assert!(connects, "{mode}"),
            Err(error) => {
                assert!(
                    !connects && error.to_string().to_lowercase().contains("certificate"),
                    "{error}"
                )
            }
        }
    }
}
