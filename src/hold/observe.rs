//! What the library tells `tracing` of its holds.

use std::{panic::Location, time::Duration};

use tracing::{Span, debug, debug_span, warn};

use super::Target;
use crate::{clock::Tick, redis::Failure};

pub(super) fn acquire_span(target: &Target) -> Span {
    debug_span!("acquire", lock = ?target.name)
}

pub(super) fn acquired(target: &Target, waited: Duration, contended: bool) {
    debug!(lock = ?target.name, ?waited, contended, "acquired");
}

/// Called once for each call of `acquired`, however the hold ends.
pub(super) fn ended(target: &Target, since: Tick) {
    debug!(lock = ?target.name, held = ?since.elapsed(), "hold ended");
}

pub(super) fn lost(target: &Target, cause: &str) {
    warn!(lock = ?target.name, cause, "hold lost");
}

pub(super) fn renewal_failed(target: &Target, cause: &str) {
    warn!(lock = ?target.name, cause, "renewal failed; trying again");
}

pub(super) fn release_failed(target: &Target, failure: &Failure) {
    warn!(lock = ?target.name, cause = &*failure.cause, "release failed");
}

pub(super) fn waits_on_itself(target: &Target, guard: &Location<'_>, waiter: &Location<'_>) {
    warn!(
        lock = ?target.name, %guard, %waiter,
        "waiting behind a guard that the same task took; to re-enter, use `run` or `with_owner`"
    );
}
