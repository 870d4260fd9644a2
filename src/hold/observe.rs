//! What the library tells `tracing` and `metrics` of its holds. `docs/observability.md` lists it all.

use std::{panic::Location, time::Duration};

use tracing::{Span, debug, debug_span, warn};

use super::{Target, meter};
use crate::{
    Error,
    clock::Tick,
    protocol::{Access, Family},
    redis::Failure,
};

/// The kind, as events and metrics name it.
pub(super) fn kind(target: &Target) -> &'static str {
    match (target.traits.family, target.traits.access) {
        (Family::Plain, _) => "lock",
        (Family::Fair, _) => "fair",
        (Family::ReadWrite, Access::Shared) => "read",
        (Family::ReadWrite, _) => "write",
        (Family::Timestamp, _) => "timestamp",
        (Family::Semaphore, _) => "semaphore",
        (Family::Latch, _) => "latch",
    }
}

pub(super) fn acquire_span(target: &Target) -> Span {
    debug_span!("acquire", lock = ?target.name, kind = kind(target))
}

/// Called at most once for an attempt, when it finds that it has to wait.
pub(super) fn waiting(target: &Target) {
    debug!(lock = ?target.name, "waiting");
    meter::count(meter::CONTENDED, target);
}

pub(super) fn acquired(target: &Target, waited: Duration, contended: bool) {
    debug!(lock = ?target.name, ?waited, contended, "acquired");
    meter::waited(target, "acquired", waited);
    meter::began(target);
}

/// A latch has let a waiter through.
pub(super) fn passed(target: &Target, waited: Duration) {
    debug!(lock = ?target.name, ?waited, "passed");
    meter::waited(target, "acquired", waited);
}

/// An attempt has ended in `error`, or without one was dropped. `contended` says whether `waiting`
/// was called for it.
pub(super) fn gave_up(target: &Target, waited: Duration, contended: bool, error: Option<&Error>) {
    let outcome = match error {
        Some(Error::Busy { .. }) => "busy",
        Some(_) => "failed",
        None => "cancelled",
    };
    let error = error.map(tracing::field::display);
    debug!(lock = ?target.name, ?waited, outcome, error, "not acquired");
    if outcome == "busy" && !contended {
        meter::count(meter::CONTENDED, target);
    }
    meter::waited(target, outcome, waited);
}

/// Called once for each call of `acquired`, however the hold ends.
pub(super) fn ended(target: &Target, since: Tick) {
    debug!(lock = ?target.name, held = ?since.elapsed(), "hold ended");
    meter::ended(target, since);
}

pub(super) fn lost(target: &Target, cause: &str) {
    warn!(lock = ?target.name, cause, "hold lost");
    meter::count(meter::LOST, target);
}

pub(super) fn renewal_failed(target: &Target, cause: &str) {
    warn!(lock = ?target.name, cause, "renewal failed; trying again");
    meter::count(meter::RENEWAL_FAILURES, target);
}

pub(super) fn release_failed(target: &Target, failure: &Failure) {
    warn!(lock = ?target.name, cause = &*failure.cause, "release failed");
    meter::count(meter::RELEASE_FAILURES, target);
}

pub(super) fn waits_on_itself(target: &Target, guard: &Location<'_>, waiter: &Location<'_>) {
    warn!(
        lock = ?target.name, %guard, %waiter,
        "waiting behind a guard that the same task took; to re-enter, use `run` or `with_owner`"
    );
}
