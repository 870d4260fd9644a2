//! TLS settings from a file. PEM is loaded; a Java store must be replaced by the caller.

use super::value::Value;
use crate::{Result, config::Config};

/// What a file says about TLS.
#[derive(Default)]
#[cfg_attr(not(feature = "tls"), expect(dead_code))]
pub(super) struct Stores {
    pub(super) trust: Option<Store>,
    pub(super) identity: Option<Store>,
    pub(super) any_host_name: bool,
}

#[cfg_attr(not(feature = "tls"), expect(dead_code))]
pub(super) struct Store {
    pub(super) setting: Value,
    /// The content, if it is PEM and could be read.
    pub(super) pem: Option<Vec<u8>>,
}

impl Stores {
    /// Turns TLS on, as `cause` asks.
    pub(super) fn apply(self, config: Config, cause: &Value) -> Result<Config> {
        let config = config.using_tls().map_err(|why| cause.error(why))?;
        #[cfg(feature = "tls")]
        let config = self.install(config);
        Ok(config)
    }

    #[cfg(feature = "tls")]
    fn install(self, mut config: Config) -> Config {
        use crate::config::Need;

        type Builder = fn(Config, &[u8]) -> Config;
        let trust: Builder = |config, pem| config.with_tls_ca_pem(pem);
        let identity: Builder = |config, pem| config.with_tls_client_pem(pem, pem);
        for (store, need, build, method) in [
            (self.trust, Need::TlsRoots, trust, "with_tls_ca_pem"),
            (self.identity, Need::TlsIdentity, identity, "with_tls_client_pem"),
        ] {
            let Some(Store { setting, pem }) = store else { continue };
            let cause = if let Some(pem) = pem {
                config = build(config, &pem);
                let Some(cause) = config.unmet.remove(&need) else { continue };
                cause
            } else {
                "it is a Java key store, or a file that cannot be read here".to_owned()
            };
            let remedy = format!("{cause}; pass its content as PEM to Config::{method}");
            config.unmet.insert(need, setting.describe(remedy));
        }
        config.with_tls_host_name_check(!self.any_host_name)
    }
}
