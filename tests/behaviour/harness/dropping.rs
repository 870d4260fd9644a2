//! Dropping a future at each of its awaits.

use std::{future::poll_fn, pin::pin, task::Poll};

use testkit::eventually_async;

/// Drops `future` after `steps`, where a poll and the wake-up after it are a step each.
/// Returns whether it finished first.
pub async fn drop_after(mut steps: usize, future: impl Future<Output = ()>) -> bool {
    let mut future = pin!(future);
    poll_fn(|cx| {
        if steps == 0 {
            return Poll::Ready(false);
        } else if future.as_mut().poll(cx).is_ready() {
            return Poll::Ready(true);
        } else if steps == 1 {
            return Poll::Ready(false);
        }
        steps -= 2;
        Poll::Pending
    })
    .await
}

/// Calls `attempt` with ever more steps until it finishes, having been dropped under way.
pub async fn at_every_await(mut attempt: impl AsyncFnMut(usize) -> bool) {
    assert!(!attempt(0).await);
    // A thread that is descheduled can find every answer ready within one poll.
    eventually_async("it is dropped under way", async || !attempt(1).await).await;
    let mut steps = 2;
    while !attempt(steps).await {
        // Every one of the first steps. Later ones only repeat a wait, or belong to a further member.
        steps += 1 + steps / 12;
    }
}
