//! Feeds the `metrics` facade. Without the feature, these functions are empty.
#![cfg_attr(not(feature = "metrics"), allow(unused_variables, dead_code))]

use std::time::Duration;

use super::Target;
use crate::clock::Tick;

pub(super) const CONTENDED: &str = "redisson_lock_contended_total";
pub(super) const LOST: &str = "redisson_lock_lost_total";
pub(super) const RENEWAL_FAILURES: &str = "redisson_lock_renewal_failures_total";
pub(super) const RELEASE_FAILURES: &str = "redisson_lock_release_failures_total";
const WAIT: &str = "redisson_lock_wait_seconds";
const HOLD: &str = "redisson_lock_hold_seconds";
const HELD: &str = "redisson_lock_held";

/// Gives the recorder each metric's unit and help text.
pub(super) fn describe() {
    #[cfg(feature = "metrics")]
    {
        use metrics::{Unit::Seconds, describe_counter, describe_gauge, describe_histogram};
        describe_histogram!(WAIT, Seconds, "Time from asking for a lock to the outcome");
        describe_histogram!(HOLD, Seconds, "Time from a grant to its release or loss");
        describe_gauge!(HELD, "Holds that this process has now");
        describe_counter!(CONTENDED, "Attempts that had to wait, or were refused as busy");
        describe_counter!(LOST, "Holds that ended before they were released");
        describe_counter!(RENEWAL_FAILURES, "Renewals that failed or were overdue");
        describe_counter!(RELEASE_FAILURES, "Releases that were given up");
    }
}

#[cfg(feature = "metrics")]
fn labels(target: &Target) -> Vec<metrics::Label> {
    let mut labels = vec![metrics::Label::new("kind", super::observe::kind(target))];
    let group = target.engine.config().metrics_group.as_ref();
    labels.extend(group.map(|group| metrics::Label::new("group", group(&target.name))));
    labels
}

pub(super) fn count(counter: &'static str, target: &Target) {
    #[cfg(feature = "metrics")]
    metrics::counter!(counter, labels(target)).increment(1);
}

pub(super) fn waited(target: &Target, outcome: &'static str, time: Duration) {
    #[cfg(feature = "metrics")]
    {
        let mut labels = labels(target);
        labels.push(metrics::Label::new("outcome", outcome));
        metrics::histogram!(WAIT, labels).record(time);
    }
}

pub(super) fn began(target: &Target) {
    #[cfg(feature = "metrics")]
    metrics::gauge!(HELD, labels(target)).increment(1);
}

pub(super) fn ended(target: &Target, since: Tick) {
    #[cfg(feature = "metrics")]
    {
        metrics::gauge!(HELD, labels(target)).decrement(1);
        metrics::histogram!(HOLD, labels(target)).record(since.elapsed());
    }
}
