//! Why a request got no answer from its operation.

use std::{fmt::Display, sync::Arc};

use crate::Error;

#[derive(Clone, Debug)]
pub(crate) struct Failure {
    pub fault: Fault,
    pub cause: Arc<str>,
    /// Whether the request may have run, or may yet.
    pub uncertain: bool,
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
        Self { fault, cause: cause.to_string().into(), uncertain: false }
    }

    pub fn unreachable(server: impl Display, what: impl Display) -> Self {
        Self::new(Fault::Unreachable, format_args!("{server}: {what}"))
    }

    pub fn refused(cause: impl Display) -> Self {
        Self::new(Fault::Refused, cause)
    }

    pub fn cancelled() -> Self {
        Self::new(Fault::Closed, "the call was cancelled")
    }

    pub fn unacknowledged() -> Self {
        Self::new(Fault::Unacknowledged, "no replica acknowledged it")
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
        if self.uncertain && self.fault != Fault::Unacknowledged {
            Error::OutcomeUnknown { name: name.to_owned(), cause: self.cause.to_string() }
        } else {
            self.harmless(name)
        }
    }
}
