//! A wake-up that the pump puts off until its next batch is written.

use std::{
    pin::Pin,
    task::{Context, Waker},
    time::Duration,
};

use tokio::time::{Instant, Sleep, sleep};

/// A shorter timer would fire often enough to slow the hand-overs down.
const LONGEST: Duration = Duration::from_millis(10);

pub(super) struct Postponed {
    waker: Option<Waker>,
    /// Has another thread poll the pump, should a caller keep this one. It is set again only once
    /// it has run out.
    backstop: Pin<Box<Sleep>>,
}

impl Postponed {
    pub fn new() -> Self {
        Self { waker: None, backstop: Box::pin(sleep(LONGEST)) }
    }

    pub fn is_pending(&self) -> bool {
        self.waker.is_some()
    }

    pub fn put_off(&mut self, waker: Waker, cx: &mut Context<'_>) {
        self.wake();
        self.waker = Some(waker);
        while self.backstop.as_mut().poll(cx).is_ready() {
            self.backstop.as_mut().reset(Instant::now() + LONGEST);
        }
    }

    pub fn wake(&mut self) {
        self.waker.take().into_iter().for_each(Waker::wake);
    }
}

impl Drop for Postponed {
    fn drop(&mut self) {
        self.wake();
    }
}

#[cfg(test)]
mod tests {
    use std::{future::poll_fn, sync::mpsc, task::Poll};

    use super::*;

    #[tokio::test(flavor = "multi_thread", worker_threads = 2)]
    async fn its_task_is_polled_again_though_nothing_else_wakes_it() {
        let (polled, was_polled) = mpsc::channel();
        tokio::spawn(async move {
            let mut postponed = Postponed::new();
            poll_fn(|cx| {
                if postponed.is_pending() {
                    return Poll::Ready(polled.send(()));
                }
                postponed.put_off(Waker::noop().clone(), cx);
                Poll::Pending
            })
            .await
        });
        assert!(was_polled.recv_timeout(Duration::from_secs(30)).is_ok());
    }
}
