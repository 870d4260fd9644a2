//! How long a call may take, and where it was made.

use std::{panic::Location, sync::Arc, time::Duration};

use super::Target;
use crate::{Config, clock::Tick};

/// After this long behind a guard of its own task, a waiter says so.
pub(super) const SUSPICIOUS: Duration = Duration::from_secs(1);
/// The least time that a request gets for its answer, however short the caller's wait.
pub(super) const LEAST_ROUND_TRIP: Duration = Duration::from_millis(250);
/// After Redis has answered during a wait, it must be silent for this long to count as unreachable.
pub(super) const SILENCE: Duration = Duration::from_secs(1);

#[derive(Clone, Copy)]
pub(crate) struct Wait {
    /// Bounds the whole call.
    pub deadline: Tick,
    /// Whether a busy lock is waited for.
    pub patient: bool,
    pub location: &'static Location<'static>,
}

impl Wait {
    /// A wait of zero asks once, and has the response timeout for that.
    pub fn new(wait: Duration, config: &Config, location: &'static Location<'static>) -> Self {
        let patient = !wait.is_zero();
        Self {
            deadline: Tick::now() + if patient { wait } else { config.response_timeout },
            patient,
            location,
        }
    }

    /// A call that does not wait must still leave others their gaps, or a loop of tries would starve them.
    pub async fn leave_gaps(self, targets: impl IntoIterator<Item = &Arc<Target>>) {
        let gap = |target: &Arc<Target>| target.engine.gates.gap(target, Tick::now());
        if !self.patient
            && let Some(gap) = targets.into_iter().filter_map(gap).max()
        {
            // Boxed, so that a call that need not sleep has a small future.
            Box::pin(tokio::time::sleep(gap)).await;
        }
    }

    /// The deadline for one request that is made now.
    pub fn for_request(self, config: &Config) -> Tick {
        let now = Tick::now();
        self.deadline.min(now + config.outage_timeout).max(now + LEAST_ROUND_TRIP)
    }
}

/// Who made a call, for the warning about waiting on oneself.
#[derive(Clone, Copy)]
pub(super) struct Site {
    pub caller: Caller,
    pub location: &'static Location<'static>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Caller {
    Task(tokio::task::Id),
    Thread(std::thread::ThreadId),
}

impl Site {
    pub fn here(location: &'static Location<'static>) -> Self {
        let thread = || Caller::Thread(std::thread::current().id());
        Self { caller: tokio::task::try_id().map_or_else(thread, Caller::Task), location }
    }
}
