//! Redisson's addresses, which differ from our URLs: a port is required, a path means nothing,
//! and `+` in a password is a space.

use crate::{
    Result,
    config::{Address, Credentials, file::value::Value, url::parse_user_info},
};

/// The addresses of one block.
pub(in crate::config::file) struct Nodes {
    pub addresses: Vec<Address>,
    pub credentials: Credentials,
    /// An address that asks for TLS.
    pub tls: Option<Value>,
}

impl Nodes {
    pub fn parse(values: &[Value], allow_socket: bool) -> Result<Self> {
        let mut nodes =
            Self { addresses: Vec::new(), credentials: Credentials::default(), tls: None };
        for value in values {
            let (address, credentials, tls) =
                parse_one(value, allow_socket).map_err(|cause| value.error(cause))?;
            if !nodes.addresses.is_empty() && tls != nodes.tls.is_some() {
                return Err(value.error("some addresses use TLS and some do not; use one scheme"));
            }
            if nodes.credentials.password.is_none() {
                nodes.credentials = credentials;
            } else if credentials.password.is_some() && credentials != nodes.credentials {
                return Err(value.error("the addresses differ in their credentials; use one set"));
            }
            nodes.addresses.push(address);
            nodes.tls = tls.then(|| value.clone());
        }
        Ok(nodes)
    }
}

fn parse_one(value: &Value, allow_socket: bool) -> Result<(Address, Credentials, bool), String> {
    let (tls, rest) = match value.trimmed().split_once("://") {
        Some(("redis" | "valkey", rest)) => (false, rest),
        Some(("rediss" | "valkeys", rest)) => (true, rest),
        Some(("redis+uds" | "valkey+uds", path)) if allow_socket && !path.is_empty() => {
            return Ok((Address::Unix(path.into()), Credentials::default(), false));
        }
        _ => return Err("it must start with redis://, rediss://, valkey:// or valkeys://".into()),
    };
    let (user_info, rest) = rest.rsplit_once('@').unwrap_or(("", rest));
    let (host, ignored) = rest.split_at(rest.find(['/', '?']).unwrap_or(rest.len()));
    let address = Address::parse(host, None)?;
    if !matches!(ignored, "" | "/" | "/0") {
        let cause = "Redisson ignores what follows the port, so it selects no database here either";
        tracing::warn!("{}", value.describe(cause));
    }
    Ok((address, parse_user_info(&user_info.replace('+', " "))?, tls))
}
