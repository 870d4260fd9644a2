//! A user name and a password.

use std::fmt;

/// A user name and a password. `Debug` never shows the password.
///
/// ```
/// let credentials = redisson_lock::Credentials::new("orders", "secret");
/// assert!(!format!("{credentials:?}").contains("secret"));
/// ```
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Credentials {
    pub(crate) username: Option<String>,
    pub(crate) password: Option<String>,
}

impl Credentials {
    /// An ACL user and its password.
    ///
    /// ```
    /// let credentials = redisson_lock::Credentials::new("orders", "secret");
    /// ```
    pub fn new(username: impl Into<String>, password: impl Into<String>) -> Self {
        let username = Some(username.into()).filter(|name| !name.is_empty());
        // A `nopass` user logs in with an empty password; the default user needs no login then.
        let password = Some(password.into()).filter(|word| username.is_some() || !word.is_empty());
        Self { username, password }
    }

    /// The password of the default user, as set by `requirepass`.
    ///
    /// ```
    /// let credentials = redisson_lock::Credentials::password("secret");
    /// ```
    pub fn password(password: impl Into<String>) -> Self {
        Self::new("", password)
    }
}

impl fmt::Debug for Credentials {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Credentials").field("username", &self.username).finish_non_exhaustive()
    }
}
