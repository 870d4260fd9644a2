//! What the front of a gate waits for before it asks Redis again.

use std::{sync::Arc, time::Duration};

use tokio::time::{sleep, timeout};

use crate::{clock::Tick, redis::Channel};

/// Messages get lost and expiry sends none, so a waiter asks at least this often.
const FALLBACK: Duration = Duration::from_secs(1);
/// With more channels than this, a subscribed one is asked about less often, to keep waiting cheap.
const FALLBACKS_PER_SECOND: usize = 500;
/// Fallbacks fall on multiples of this, so that those of many waiters travel together.
const GRID: Duration = Duration::from_millis(100);
const SLOWEST_POLL: Duration = Duration::from_millis(64);
/// Rust reacts to a message sooner than Java. When several Rust clients pass a lock round, they
/// leave this much time for anybody else.
const HESITATION: Duration = Duration::from_micros(200);

pub(super) struct Pause {
    pub channel: Option<Arc<Channel>>,
    pub reason: Reason,
    pub hesitate: bool,
}

pub(super) enum Reason {
    /// The request that was sent at `asked` was the `refusals`-th in a row to be refused.
    Refused { asked: Tick, retry_in: Option<Duration>, refusals: u32 },
    /// Until the channel has had more than `echoed` messages, or the grace is over.
    StandingBack { echoed: u64, grace: Duration },
}

impl Pause {
    /// How long it stands back for others.
    pub fn grace(&self) -> Duration {
        match self.reason {
            Reason::StandingBack { grace, .. } => grace,
            Reason::Refused { .. } => Duration::ZERO,
        }
    }

    /// Waits it out. Returns whether a message ended it.
    pub async fn over(&self) -> bool {
        let channel = self.channel.as_deref();
        let message = async {
            let Some(channel) = channel else { return std::future::pending().await };
            match self.reason {
                Reason::Refused { asked, .. } => {
                    channel.wait_for(|news| news.latest >= asked || news.subscriptions == 0).await;
                    // Without a subscription only asking finds a release, however many others wait.
                    let message = channel.wait_for(|news| news.latest >= asked);
                    timeout(fallback(1), message).await.is_ok()
                }
                Reason::StandingBack { echoed, .. } => {
                    channel.wait_for(|news| news.messages > echoed).await;
                    true
                }
            }
        };
        let time = match self.reason {
            Reason::StandingBack { grace, .. } => grace,
            Reason::Refused { retry_in, refusals, .. } => {
                let interval = match channel.filter(|channel| !channel.news().denied) {
                    Some(channel) => fallback(channel.siblings()),
                    None => jitter(Duration::from_micros(500 << refusals.min(8)).min(SLOWEST_POLL)),
                };
                interval.min(retry_in.unwrap_or(interval))
            }
        };
        let heard = timeout(time, message).await == Ok(true);
        if heard && self.hesitate {
            sleep(HESITATION).await;
        }
        heard
    }
}

fn fallback(channels: usize) -> Duration {
    let interval = jitter(FALLBACK * (channels / FALLBACKS_PER_SECOND).max(1) as u32);
    let then = Tick::now() + interval - Tick::default();
    interval - Duration::from_nanos((then.as_nanos() % GRID.as_nanos()) as u64)
}

/// Between three quarters and all of `interval`, so that clients do not ask in step.
pub(super) fn jitter(interval: Duration) -> Duration {
    interval.mul_f64(1.0 - fastrand::f64() / 4.0)
}
