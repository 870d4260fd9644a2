//! The local queue for one name. Only its front talks to Redis.
//!
//! A waiter parks its next acquire here, ready to send, and awaits the reply. Whoever frees the way
//! sends it, so a release and the next acquire travel in one call. The gate gives order and speed;
//! exclusion is Redis's alone.

mod holders;
mod waiters;

use std::{
    collections::BTreeMap,
    sync::{Arc, Weak},
    time::Duration,
};

use bytes::Bytes;
use parking_lot::{Mutex, MutexGuard};

use super::{Engine, courtesy::Courtesy, wait::Site};
use crate::{
    clock::Tick,
    protocol::{Family, Traits},
    redis::{Channel, Job},
};

/// How long the front waits for a local holder before it also asks Redis, where the hold may be gone.
const TRUST_HOLDER: Duration = Duration::from_millis(50);
/// How long a subscription outlives its use, so that a contended lock does not subscribe for each wait.
const KEEP_CHANNEL: Duration = Duration::from_millis(150);

pub(super) struct Gate {
    pub key: (Family, Bytes),
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    tickets: u64,
    /// Attempts and holds, and the holds alone.
    users: u32,
    holders: u32,
    /// The latest local holder, by ticket.
    holder: Option<(u64, Site)>,
    /// Dropped while nothing happens, so that a long hold costs little memory.
    line: Option<Box<Line>>,
    /// Whether the sweep has it on its list, and whether it was used since the last sweep.
    listed: bool,
    touched: bool,
}

#[derive(Default)]
struct Line {
    /// By ticket, which is the order of arrival.
    waiters: BTreeMap<u64, Waiter>,
    /// The local hold that keeps the waiters from asking, by ticket, and since when.
    held: Option<(u64, Tick)>,
    courtesy: Courtesy,
    /// When a local hold was last released.
    released: Tick,
    channel: Option<(Arc<Channel>, Tick)>,
    /// The channel's count of messages once the last local release has echoed.
    echoed: u64,
    /// While a lookout is posted: the acquire that it is to send, and from when its moment counts.
    unasked: Option<(Weak<Job>, Tick)>,
}

struct Waiter {
    job: Arc<Job>,
    traits: Traits,
    parked: bool,
    /// When it may stop standing back, if it was told to.
    grace_ends: Tick,
}

impl Waiter {
    fn new(job: &Arc<Job>, traits: Traits, parked: bool) -> Self {
        Self { job: job.clone(), traits, parked, grace_ends: Tick::default() }
    }
}

/// A gate, locked.
pub(super) struct Entry<'a> {
    engine: &'a Engine,
    state: MutexGuard<'a, State>,
}

impl Gate {
    pub fn new(key: (Family, Bytes)) -> Arc<Self> {
        Arc::new(Self { key, state: Mutex::default() })
    }

    pub fn open<'a>(self: &'a Arc<Self>, engine: &'a Engine) -> Entry<'a> {
        let mut state = self.state.lock();
        state.touched = true;
        if !std::mem::replace(&mut state.listed, true) {
            engine.gates.list(self.clone());
        }
        Entry { engine, state }
    }

    /// Counts a user, until [`Entry::leave`] or [`Entry::release`].
    pub fn join(&self) {
        self.state.lock().users += 1;
    }

    /// Whether somebody local has it, wants it, or has only just let it go.
    pub fn is_in_use(&self) -> bool {
        let state = self.state.lock();
        state.users > 0 || state.line.as_ref().is_some_and(|line| line.courtesy.follows_release())
    }

    pub fn is_forgotten(&self) -> bool {
        let state = self.state.lock();
        state.users == 0 && !state.listed
    }

    /// The keeper's visit. Returns whether it needs another.
    pub fn sweep(&self, engine: &Engine, now: Tick) -> bool {
        let mut entry = Entry { engine, state: self.state.lock() };
        if entry.line().held.take_if(|(_, since)| now - *since >= TRUST_HOLDER).is_some() {
            entry.advance();
        }
        let line = entry.line();
        line.channel.take_if(|(channel, used)| {
            Arc::strong_count(channel) == 1 && now - *used >= KEEP_CHANNEL
        });
        let idle = line.waiters.is_empty();
        // A hold that follows another may be part of a streak.
        let follows = line.released != Tick::default();
        let changing = line.held.is_some() || idle && line.channel.is_some();
        let state = &mut *entry.state;
        state.listed = std::mem::take(&mut state.touched) || changing;
        if idle && !state.listed && !(follows && state.holders > 0) {
            state.line = None;
        }
        state.listed
    }
}

impl Entry<'_> {
    fn line(&mut self) -> &mut Line {
        self.state.line.get_or_insert_default()
    }

    pub fn courtesy(&mut self) -> &mut Courtesy {
        &mut self.line().courtesy
    }

    /// The subscription to `name`, and its count of messages once the last local release has echoed.
    pub fn listen(&mut self, name: Bytes, now: Tick) -> (Arc<Channel>, u64) {
        let channel = match self.line().channel.take() {
            Some((channel, _)) if channel.name == name => channel,
            _ => {
                let channel = self.engine.transport.listen(name);
                self.line().echoed = channel.news().messages;
                channel
            }
        };
        self.line().channel = Some((channel.clone(), now));
        (channel, self.line().echoed)
    }
}
