//! What the pump does during a [`Vigil`], in place of sleeping until a reply comes.

use std::{
    pin::pin,
    task::{Context, Waker},
    time::Duration,
};

use tokio::runtime::Handle;

use super::{Job, flight::Flight, postponed::Postponed, vigil::Vigil};
use crate::clock::Tick;

/// The longest that it keeps one of the runtime's threads at a stretch.
const STINT: Duration = Duration::from_micros(100);

pub(super) struct Polling {
    pub vigil: Vigil,
    /// Zero unless another thread can read the reply meanwhile.
    stint: Duration,
    /// Whoever awaits the release of the last hand-over. It is woken once the next batch is written,
    /// since a second thread that ran it sooner would take the core that Redis needs.
    pub releaser: Postponed,
}

impl Polling {
    pub fn new() -> Self {
        let has_siblings = Handle::current().metrics().num_workers() > 1;
        let stint = if has_siblings { STINT } else { Duration::ZERO };
        Self { vigil: Vigil::default(), stint, releaser: Postponed::new() }
    }

    fn is_vigilant(&self) -> bool {
        self.vigil.is_kept(Tick::now())
    }

    /// Waits a stint for the flight's next reply or for other work, giving way to any other thread.
    pub fn linger(&self, flight: &mut Flight, has_work: impl Fn() -> bool) {
        let mut until = None;
        // The pump polls both again, and registers the task's own waker.
        let mut cx = Context::from_waker(Waker::noop());
        while self.is_vigilant() && !flight.has_reply(&mut cx) && !has_work() {
            std::thread::yield_now();
            let now = Tick::now();
            if now >= *until.get_or_insert(now + self.stint) {
                break;
            }
        }
    }

    /// Takes over waking the releaser, if the flight is a hand-over that is about to land.
    pub fn put_off_releaser(&mut self, flight: &mut Flight, cx: &mut Context<'_>) {
        if !self.stint.is_zero()
            && self.is_vigilant()
            && let Some(waker) = flight.finished_release(cx).and_then(Job::take_waker)
        {
            self.releaser.put_off(waker, cx);
        }
    }

    /// Has the task polled again once the runtime has run all else, and has looked for I/O.
    pub fn stay_awake(&self, cx: &mut Context<'_>) {
        if self.is_vigilant() || self.releaser.is_pending() {
            let _ = pin!(tokio::task::yield_now()).poll(cx);
        }
    }
}
