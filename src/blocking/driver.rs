//! Runs the async core for threads that block.
//!
//! All blocking clients share one single-threaded runtime, which the callers drive themselves: tokio
//! lets one of them at a time do the I/O while the others sleep. So a lone caller never waits for
//! another thread. A stand-in thread drives it once the calls have stopped.

use std::{
    io,
    pin::{Pin, pin},
    sync::{
        Arc, OnceLock,
        atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst},
    },
    task::{Context, Poll, Waker},
    thread,
    time::Duration,
};

use parking_lot::Mutex;
use tokio::{
    runtime::{Builder, Handle, Runtime},
    sync::Notify,
};
use tracing::Span;

use crate::{Error, Result, clock::Tick};

/// The stand-in takes over after this long without a new call.
const QUIET: Duration = Duration::from_millis(10);

type Work<'a> = Pin<&'a mut (dyn Future<Output = ()> + Send)>;

static DRIVER: OnceLock<Arc<Driver>> = OnceLock::new();

struct Driver {
    runtime: Runtime,
    /// Whether a call has begun since the stand-in last looked.
    called: AtomicBool,
    /// The threads that are inside a call.
    callers: AtomicUsize,
    standing_in: AtomicBool,
    relieved: Notify,
}

impl Driver {
    fn get() -> io::Result<&'static Self> {
        static STARTING: Mutex<()> = Mutex::new(());
        if let Some(driver) = DRIVER.get() {
            return Ok(driver);
        }
        let _starting = STARTING.lock();
        if let Some(driver) = DRIVER.get() {
            return Ok(driver);
        }
        let driver = Arc::new(Self {
            runtime: Builder::new_current_thread().enable_all().build()?,
            called: AtomicBool::new(false),
            callers: AtomicUsize::new(0),
            standing_in: AtomicBool::new(false),
            relieved: Notify::new(),
        });
        let stand_in = driver.clone();
        thread::Builder::new()
            .name("redisson-lock-io".into())
            .spawn(move || stand_in.stand_in())?;
        Ok(DRIVER.get_or_init(|| driver))
    }

    fn stand_in(&self) {
        loop {
            thread::sleep(QUIET);
            if !self.called.swap(false, SeqCst) {
                self.standing_in.store(true, SeqCst);
                self.runtime.block_on(self.relieved.notified());
            }
        }
    }

    fn block_on(&self, work: Work<'_>) {
        self.called.store(true, SeqCst);
        if self.standing_in.swap(false, SeqCst) {
            self.relieved.notify_one();
        }
        self.callers.fetch_add(1, SeqCst);
        self.runtime.block_on(work);
        self.callers.fetch_sub(1, SeqCst);
    }
}

/// Whether no other thread is inside a call.
fn is_only_caller() -> bool {
    DRIVER.get().is_some_and(|driver| driver.callers.load(SeqCst) == 1)
}

/// What becomes of a late grant, or a place in a queue, that is never given back.
#[derive(Clone, Copy)]
pub(super) enum Traces {
    Expire,
    Stay,
}

/// As [`call`], but a failed `attempt` is undone in Redis before the caller can end the process.
/// `owing` tells whether the client still has anything to give back.
pub(super) fn acquire<T: Send>(
    name: &str,
    traces: Traces,
    owing: impl Fn() -> bool + Sync,
    attempt: impl Future<Output = Result<T>> + Send,
) -> Result<T> {
    call(name, async {
        let result = attempt.await;
        if let Err(error) = &result {
            tidy(traces, matches!(error, Error::Busy { .. }), &owing).await;
        }
        result
    })
}

/// Beside other callers, what is owed may be theirs, so only a likely loss for good is waited for.
async fn tidy(traces: Traces, busy: bool, owing: &(dyn Fn() -> bool + Sync)) {
    let (most, insist) = match traces {
        Traces::Expire => (Duration::from_millis(50), false),
        Traces::Stay => (Duration::from_secs(2), !busy),
    };
    let deadline = Tick::now() + most;
    while (insist || is_only_caller()) && owing() && Tick::now() < deadline {
        tokio::time::sleep(Duration::from_micros(100)).await;
    }
}

/// Waits for a call on `name`, unless that would stall async code.
pub(super) fn call<T: Send>(name: &str, work: impl Future<Output = Result<T>> + Send) -> Result<T> {
    if Handle::try_current().is_ok() && has_budget(u8::MAX) {
        return Err(Error::Invalid {
            name: name.to_owned(),
            cause: "the blocking API was called from async code; use the async \
                    `redisson_lock::Client`, or move the call into `spawn_blocking`"
                .into(),
        });
    }
    finish(name, work)
}

/// Waits for `work` wherever it is called, for what must not be refused, such as a release.
pub(super) fn finish<T: Send>(
    name: &str,
    work: impl Future<Output = Result<T>> + Send,
) -> Result<T> {
    let mut output = None;
    let driven = drive(pin!(async { output = Some(work.await) }));
    output.unwrap_or_else(|| {
        let error = driven.err().unwrap_or_else(|| io::ErrorKind::Other.into());
        let cause = format!("its runtime or thread did not start: {error}");
        Err(Error::Closed { name: name.to_owned(), cause })
    })
}

/// Not generic, so that tokio's and the threads' code is compiled once and not for every call.
fn drive(work: Work<'_>) -> io::Result<()> {
    let driver = Driver::get()?;
    if Handle::try_current().is_err_and(|error| error.is_missing_context()) {
        driver.block_on(work);
        return Ok(());
    }
    // tokio may panic if it is entered from here: under another runtime, or as the thread ends.
    let span = Span::current();
    thread::scope(|scope| {
        let helper = thread::Builder::new()
            .spawn_scoped(scope, || span.in_scope(|| driver.block_on(work)))?;
        helper.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
        Ok(())
    })
}

/// Whether tokio makes this code yield within `steps` operations. It does that to async code and
/// not inside `spawn_blocking`, and offers no other way to tell the two apart. Each step is given
/// back as the recursion returns.
fn has_budget(steps: u8) -> bool {
    match tokio::task::coop::poll_proceed(&mut Context::from_waker(Waker::noop())) {
        Poll::Pending => true,
        Poll::Ready(_step) => steps > 0 && has_budget(steps - 1),
    }
}
