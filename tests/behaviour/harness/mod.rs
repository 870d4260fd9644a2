//! Runs one test body over kinds and topologies, and checks that it leaves nothing behind.

mod case;
mod child;
mod dropping;
mod site;
mod subject;
mod suite;
mod venue;
mod warnings;

use std::{
    sync::atomic::{AtomicU32, Ordering::SeqCst},
    time::{Duration, Instant},
};

pub use case::Case;
pub use child::{Child, Orders};
pub use dropping::{at_every_await, drop_after};
pub use site::{WORKERS, census, patient_config, unless_idle};
pub use subject::{Subject, Waiter};
pub use suite::Suite;
pub use testkit::Kind;
use tokio::sync::RwLock;
pub use warnings::warnings_about;

/// Taken for writing by a test that keeps the processors busy, which would starve others' renewals.
/// Other tests take it for reading, two at a time, since each starts up to a hundred cases at once.
pub static PROCESSORS: RwLock<()> = RwLock::const_with_max_readers((), 2);

/// A lease that runs out within a test, and is long enough to be renewed on a busy machine.
pub const LEASE: Duration = Duration::from_secs(2);
/// Longer than any test may take, so that expiry cannot stand in for a missing release.
pub const LONG: Duration = Duration::from_secs(600);
pub const FOREVER: Duration = Duration::MAX;
pub const NO_WAIT: Duration = Duration::ZERO;
/// A wait that is meant to run out. It leaves a busy machine time to answer.
pub const BRIEF: Duration = Duration::from_millis(1200);

pub const fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

/// Asserts that a result is that variant of `Error`, and gives its message.
macro_rules! fails {
    ($result:expr, $variant:ident) => {
        match $result {
            Err(error @ redisson_lock::Error::$variant { .. }) => error.to_string(),
            other => panic!("expected {}, got {other:?}", stringify!($variant)),
        }
    };
}
pub(crate) use fails;

#[track_caller]
pub fn assert_mentions(message: &str, words: &[&str]) {
    for word in words {
        assert!(message.contains(word), "{message:?} does not mention {word:?}");
    }
}

pub async fn timed<T>(future: impl Future<Output = T>) -> (T, Duration) {
    let start = Instant::now();
    (future.await, start.elapsed())
}

/// Counts who is inside a critical section.
#[derive(Default)]
pub struct Room {
    inside: AtomicU32,
    most: AtomicU32,
    visits: AtomicU32,
}

impl Room {
    /// Stays for long enough that an intruder would be seen.
    pub async fn visit(&self) {
        self.most.fetch_max(self.inside.fetch_add(1, SeqCst) + 1, SeqCst);
        tokio::time::sleep(ms(1)).await;
        self.inside.fetch_sub(1, SeqCst);
        self.visits.fetch_add(1, SeqCst);
    }

    pub fn most_at_once(&self) -> u32 {
        self.most.load(SeqCst)
    }

    pub fn visits(&self) -> u32 {
        self.visits.load(SeqCst)
    }
}
