//! A private certificate authority.

use std::path::PathBuf;

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use tempfile::TempDir;

/// PEM files: a fresh authority, and a server and a client certificate that it signed.
#[derive(Debug)]
pub struct Certificates {
    dir: TempDir,
}

impl Certificates {
    /// The server's certificate is valid for `localhost`, `127.0.0.1` and `::1`.
    pub fn generate() -> Self {
        Self::for_hosts(&["localhost", "127.0.0.1", "::1"])
    }

    /// The server's certificate is valid for `hosts` alone.
    pub fn for_hosts(hosts: &[&str]) -> Self {
        let dir = tempfile::tempdir().expect("create a directory");
        let write = |file: String, pem: String| {
            std::fs::write(dir.path().join(file), pem).expect("write a PEM file")
        };
        let subject = |name: &str| {
            let hosts: Vec<String> = hosts.iter().map(|&host| host.to_owned()).collect();
            let mut params = CertificateParams::new(hosts).expect("valid host names");
            params.distinguished_name.push(DnType::CommonName, name);
            (params, KeyPair::generate().expect("generate a key"))
        };

        let (mut params, key) = subject("authority");
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        let authority = CertifiedIssuer::self_signed(params, key).expect("sign the authority");
        write("ca.crt".into(), authority.pem());
        for name in ["server", "client"] {
            let (params, key) = subject(name);
            write(
                format!("{name}.crt"),
                params.signed_by(&key, &authority).expect("sign a certificate").pem(),
            );
            write(format!("{name}.key"), key.serialize_pem());
        }
        Self { dir }
    }

    /// The authority's certificate.
    pub fn ca(&self) -> PathBuf {
        self.dir.path().join("ca.crt")
    }

    /// The client's certificate.
    pub fn client_cert(&self) -> PathBuf {
        self.dir.path().join("client.crt")
    }

    /// The client's private key, in PKCS #8.
    pub fn client_key(&self) -> PathBuf {
        self.dir.path().join("client.key")
    }

    pub(crate) fn server_config(&self) -> [String; 3] {
        [
            ("tls-ca-cert-file", "ca.crt"),
            ("tls-cert-file", "server.crt"),
            ("tls-key-file", "server.key"),
        ]
        .map(|(setting, file)| format!("{setting} {:?}", self.dir.path().join(file)))
    }
}
