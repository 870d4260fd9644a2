//! Spares a busy cluster the release messages that nobody listens for.
//!
//! A message goes to every node, or if sharded to every replica, and costs each of them time.
//! So during a spell of many releases, one that nobody hears on its own node withholds its message. The
//! keeper then asks the other nodes, in rounds, and sends the messages unless each says that nobody listens.
//!
//! That misses no waiter. One that sleeps through a release has subscribed and been refused before it,
//! and the question comes after it.

mod late;
mod ledger;
mod roster;
mod rounds;

use std::{sync::Arc, time::Duration};

use parking_lot::Mutex;
use tokio::sync::Notify;

pub(super) use self::rounds::run;
use self::{late::Withheld, ledger::Load};
use super::{Job, Side, Transport, job::Embargo};
use crate::{clock::Tick, config::Address, protocol::Reply};

#[derive(Default)]
pub(super) struct Hush {
    state: Mutex<State>,
    busy: Notify,
}

#[derive(Default)]
struct State {
    phase: Phase,
    unasked: Vec<Withheld>,
    /// The latest release that somebody awaits, and since when. Its caller waits until its round is
    /// over or a later one takes its place, so a process may exit after its last `unlock()`.
    kept: Option<(Embargo, Tick)>,
}

enum Phase {
    Counting(Load),
    Hushing,
    /// Just before or after a spell.
    Off,
}

impl Default for Phase {
    fn default() -> Self {
        Self::Counting(Load::default())
    }
}

impl Hush {
    pub fn is_hushing(&self) -> bool {
        matches!(self.state.lock().phase, Phase::Hushing)
    }

    /// Notes a batch with this many releases that could be hushed.
    pub fn count(&self, releases: usize, now: Tick) {
        let mut state = self.state.lock();
        if let Phase::Counting(load) = &mut state.phase
            && load.add(releases, now)
        {
            state.phase = Phase::Off;
            self.busy.notify_one();
        }
    }

    /// Returns the releases for the next round, and when it began.
    fn begin_round(&self) -> (Vec<Withheld>, Tick) {
        let mut state = self.state.lock();
        (std::mem::take(&mut state.unasked), Tick::now())
    }

    /// Nobody listens for the round that `began` then. Returns how long a caller has waited to hear it.
    fn end_round(&self, began: Tick) -> Duration {
        let kept = self.state.lock().kept.take_if(|(_, since)| *since < began);
        kept.map_or(Duration::ZERO, |(_, since)| since.elapsed())
    }

    /// Returns the releases that no round has taken, and the one that was kept.
    #[must_use = "their messages are owed"]
    fn end_spell(&self) -> (Vec<Withheld>, Option<Embargo>) {
        let mut state = self.state.lock();
        state.phase = Phase::Off;
        (std::mem::take(&mut state.unasked), state.kept.take().map(|(kept, _)| kept))
    }

    /// Gives up what is owed, for when nothing can be sent any more.
    pub fn discard(&self) {
        drop(self.end_spell());
    }
}

impl Transport {
    /// Answers releases that were `sent` to `master`, are confirmed, and withheld their messages. The
    /// messages are left to the next round, or sent now if the spell is over.
    pub(super) fn owe_messages(self: &Arc<Self>, master: &Address, jobs: &[Arc<Job>], sent: Tick) {
        let withheld = Withheld::new(self, master, jobs);
        let kept = jobs.iter().rev().find_map(Job::embargo);
        let mut state = self.hush.state.lock();
        if matches!(state.phase, Phase::Hushing) && !self.is_stopped() {
            state.unasked.push(withheld);
            let _relieved = kept.and_then(|kept| state.kept.replace((kept, Tick::now())));
            drop(state);
        } else {
            drop(state);
            self.runtime(Side::Keeper).spawn(late::send(self.clone(), vec![withheld], kept));
        }
        jobs.iter().for_each(|job| job.answer(Reply::Done(0), sent));
    }
}
