//! Why a request got no answer from its operation.

use std::{fmt::Display, sync::Arc};

use crate::error::Error;

#[derive(Clone, Debug)]
pub(crate) struct Failure {
    pub fault: Fault,
    pub cause: Arc<str>,
    /// Whether the request may have run, or may yet.
    pub in_doubt: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Fault {
    Unreachable,
    Refused,
    Unacknowledged,
    Closed,
}

impl Failure {
    pub fn new(fault: Fault, cause: impl Display) -> Self {
        Self { fault, cause: cause.to_string().into(), in_doubt: false }
    }

    pub(super) fn unreachable(server: impl Display, what: impl Display) -> Self {
        Self::new(Fault::Unreachable, format_args!("{server}: {what}"))
    }

    pub(super) fn refused(server: impl Display, what: impl Display) -> Self {
        Self::new(Fault::Refused, format_args!("{server}: {what}"))
    }

    /// For an error that a server has answered with. One that will pass by itself is no refusal.
    pub(super) fn replied(server: impl Display, error: &str) -> Self {
        if matches!(error_code(error), "LOADING" | "BUSY" | "MASTERDOWN" | "CLUSTERDOWN") {
            Self::unreachable(server, error)
        } else {
            Self::refused(server, error)
        }
    }

    pub(super) fn unacknowledged() -> Self {
        Self::new(Fault::Unacknowledged, "no replica acknowledged it")
    }

    pub fn shut_down() -> Self {
        Self::new(Fault::Closed, "it was shut down")
    }

    /// The one to report when several servers or addresses have failed. A refusal says more than silence.
    pub(super) fn most_telling(failures: Vec<Self>) -> Option<Self> {
        failures.into_iter().min_by_key(|failure| failure.fault != Fault::Refused)
    }

    /// Whether the server lacks the command, or the user the right to it.
    pub fn is_unavailable(&self) -> bool {
        is_command_unavailable(&self.cause)
    }

    /// The error for a request whose effect, if it had any, is undone or harmless.
    pub fn harmless(&self, name: &str) -> Error {
        let (name, cause) = (name.to_owned(), self.cause.to_string());
        match self.fault {
            Fault::Unreachable => Error::Unreachable { name, cause },
            Fault::Refused => Error::Refused { name, cause },
            Fault::Unacknowledged => Error::Unacknowledged { name },
            Fault::Closed => Error::Closed { name, cause },
        }
    }

    /// The error for a request whose effect, if it had any, stands.
    pub fn lasting(&self, name: &str) -> Error {
        if self.in_doubt && self.fault != Fault::Unacknowledged {
            Error::OutcomeUnknown { name: name.to_owned(), cause: self.cause.to_string() }
        } else {
            self.harmless(name)
        }
    }
}

/// The first word of an error, such as `OOM`. Redis 6 puts the script's position before the code of an
/// error that a script ran into.
pub(super) fn error_code(error: &str) -> &str {
    let error = error.rsplit_once(": -").map_or(error, |(_, own)| own);
    error.split(' ').next().unwrap_or_default()
}

/// Whether an error says that the server lacks the command, or the user the right to it.
pub(super) fn is_command_unavailable(error: &str) -> bool {
    let error = error.to_ascii_lowercase();
    ["noperm", "unknown command", "unsupported command"].iter().any(|words| error.contains(words))
}
