//! The deployments that the suite runs on, and how a client gets into each.

use std::time::Duration;

use redisson_lock::Config;
use testkit::{Certificates, Deployment, Keyless, Options, PATIENCE, Routing, Topology};

use super::{LONG, patient_config};

type Start = fn() -> Venue;

pub const VENUES: [(&str, Start); 7] = [
    ("single", || Venue::open(Topology::Single)),
    ("replicated", || Venue::open(Topology::Replicated { replicas: 1 })),
    ("sentinel", || Venue::open(Topology::Sentinel { replicas: 1 })),
    ("cluster", || Venue::open(Topology::Cluster { replicas: 1 })),
    ("tls-ipv6", Venue::encrypted),
    ("restricted-unix", Venue::restricted),
    ("sharding-proxy", Venue::sharded),
];

pub struct Venue {
    pub redis: Deployment,
    pub access: Access,
    /// Made once, since a TLS URL has the system's certificates read.
    pub config: Config,
}

/// What a client needs, as text that a child process can be given.
pub struct Access {
    pub url: String,
    /// For TLS: the authority, the client's certificate and its key.
    pub pems: Vec<String>,
}

impl Venue {
    fn open(topology: Topology) -> Self {
        Self::start(topology, Options::new(), Vec::new())
    }

    /// A server on IPv6. With the `tls` feature it speaks TLS and wants a client certificate.
    /// It is no cluster, to spare the handshakes with each node.
    fn encrypted() -> Self {
        let options = Options::new().ipv6();
        if !cfg!(feature = "tls") {
            return Self::start(Topology::Single, options, Vec::new());
        }
        // The files can go once the servers have read them, since none is restarted.
        let files = Certificates::generate();
        let pems = [files.ca(), files.client_cert(), files.client_key()];
        let pems = pems.map(|file| std::fs::read_to_string(file).unwrap());
        Self::start(Topology::Single, options.mutual_tls(&files), pems.into())
    }

    /// A Unix socket, and a user with some names only and without what managed services withhold.
    fn restricted() -> Self {
        let rules = "~*test-* resetchannels &*test-* +@all -@admin -@dangerous \
            -wait -info -client -config -script -hello -pubsub +pubsub|numsub";
        let redis =
            Deployment::start(Topology::Single, &Options::new().user("app", "secret", rules));
        let url = redis.nodes()[0].unix_url().replace("://", "://app:secret@");
        Self::new(redis, Access { url, pems: Vec::new() })
    }

    /// The proxy that is hardest to tell from one server: it refuses nothing, and its `INFO` is real.
    fn sharded() -> Self {
        let redis = Deployment::sharded(Routing::Fnv, Keyless::Passed);
        let url = redis.url();
        Self::new(redis, Access { url, pems: Vec::new() })
    }

    fn start(topology: Topology, options: Options, pems: Vec<String>) -> Self {
        let redis = Deployment::start(topology, &options.failure_timeout(PATIENCE / 2));
        let url = redis.url();
        Self::new(redis, Access { url, pems })
    }

    fn new(redis: Deployment, access: Access) -> Self {
        Self { config: access.config(LONG), redis, access }
    }
}

impl Access {
    pub fn config(&self, watchdog: Duration) -> Config {
        let config = patient_config(&self.url, watchdog);
        #[cfg(feature = "tls")]
        if let [authority, certificate, key] = &self.pems[..] {
            return config.with_tls_ca_pem(authority).with_tls_client_pem(certificate, key);
        }
        config
    }
}
