//! Spares a busy cluster the release messages that nobody listens for.
//!
//! A message goes to every node, or if sharded to every replica, which can cost more than the release.
//! So during a spell of many releases, one that nobody hears on its own node withholds its message. The
//! keeper then asks the other nodes, in rounds, and sends the messages unless each says that nobody listens.
//!
//! That misses no waiter. One that sleeps through a release has subscribed and been refused before it,
//! and the question comes after it.

mod ledger;
mod roster;
mod rounds;

use std::{sync::Arc, time::Duration};

use bytes::Bytes;
use parking_lot::Mutex;
use tokio::sync::Notify;

use self::ledger::Load;
pub(super) use self::rounds::run;
use super::Job;
use crate::{
    Config,
    clock::Tick,
    config::{Address, Topology},
    protocol::Reply,
};

/// With less, a release that waits for a round could be reported as unanswered.
const LEAST_RESPONSE_TIMEOUT: Duration = Duration::from_millis(500);

#[derive(Default)]
pub(super) struct Hush {
    state: Mutex<State>,
    busy: Notify,
}

#[derive(Default)]
struct State {
    phase: Phase,

    unasked: Vec<Withheld>,
    kept: Option<Kept>,
}

enum Phase {
    Counting(Load),
    Hushing,
    /// Just before or after a spell, or stopped.
    Off,
}

/// The releases of one batch that withheld their messages.
pub(super) struct Withheld {
    pub master: Address,
    pub jobs: Vec<Arc<Job>>,
    /// The process should not end without their round.
    pub _debt: Option<Arc<()>>,
}

/// The latest release that somebody awaits. It is answered when its round is over or a later one takes
/// its place, so a process that exits right after its last `unlock()` leaves no message unsent.
struct Kept {
    job: Arc<Job>,
    sent: Tick,
    since: Tick,
}

impl Default for Phase {
    fn default() -> Self {
        Self::Counting(Load::default())
    }
}

impl Withheld {
    fn channels(&self) -> impl Iterator<Item = &Bytes> {
        self.jobs.iter().filter_map(|job| job.operation.unlock_channel())
    }
}

impl Kept {
    fn answer(self) {
        self.job.answer(Reply::Done(0), self.sent);
    }
}

impl Hush {
    /// `None` for a client that never withholds.
    pub fn new(config: &Config) -> Option<Self> {
        (matches!(config.topology, Topology::Cluster(_))
            && config.response_timeout >= LEAST_RESPONSE_TIMEOUT)
            .then(Self::default)
    }

    pub fn is_hushing(&self) -> bool {
        matches!(self.state.lock().phase, Phase::Hushing)
    }

    /// Notes a batch with this many releases that could have withheld.
    pub fn count(&self, releases: usize, now: Tick) {
        let mut state = self.state.lock();
        if let Phase::Counting(load) = &mut state.phase
            && load.add(releases, now)
        {
            state.phase = Phase::Off;
            self.busy.notify_one();
        }
    }

    /// Takes over releases that were `sent` then and are confirmed, and answers them. Returns false,
    /// and leaves them unanswered, if the spell has ended meanwhile.
    pub fn take_over(&self, withheld: Withheld, sent: Tick) -> bool {
        let jobs = withheld.jobs.clone();
        let last = jobs.iter().rposition(|job| job.is_awaited());
        let mut state = self.state.lock();
        if !matches!(state.phase, Phase::Hushing) {
            return false;
        }
        state.unasked.push(withheld);
        let kept = last.map(|last| Kept { job: jobs[last].clone(), sent, since: Tick::now() });
        let relieved = kept.and_then(|kept| state.kept.replace(kept));
        drop(state);
        relieved.into_iter().for_each(Kept::answer);
        for (_, job) in jobs.iter().enumerate().filter(|&(index, _)| Some(index) != last) {
            job.answer(Reply::Done(0), sent);
        }
        true
    }

    /// Returns the releases for the next round, and when it began.
    fn begin_round(&self) -> (Vec<Withheld>, Tick) {
        let mut state = self.state.lock();
        (std::mem::take(&mut state.unasked), Tick::now())
    }

    /// Nobody listens for the round that `began` then. Returns how long a caller has waited to hear it.
    fn end_round(&self, began: Tick) -> Duration {
        let kept = self.state.lock().kept.take_if(|kept| kept.since < began);
        let stalled = kept.as_ref().map_or(Duration::ZERO, |kept| kept.since.elapsed());
        kept.into_iter().for_each(Kept::answer);
        stalled
    }

    /// Ends a spell, and returns the releases that no round has taken.
    fn end_spell(&self) -> Vec<Withheld> {
        let mut state = self.state.lock();
        state.phase = Phase::Off;
        std::mem::take(&mut state.unasked)
    }

    /// Ends a spell, if there is one, and answers the release that was kept.
    pub fn stop(&self) {
        self.end_spell();
        let kept = self.state.lock().kept.take();
        kept.into_iter().for_each(Kept::answer);
    }
}
