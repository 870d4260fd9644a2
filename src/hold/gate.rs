//! The local queue for one name. Only its front talks to Redis.
//!
//! A waiter parks its next acquire here, ready to send, and awaits the reply. Whoever frees the way
//! sends it, so a release and the next acquire travel in one call. The gate gives order and speed;
//! exclusion is Redis's alone.

use std::{
    collections::BTreeMap,
    sync::{Arc, Weak},
    time::Duration,
};

use bytes::Bytes;
use parking_lot::{Mutex, MutexGuard};

use super::{
    Engine,
    courtesy::{Courtesy, Turn},
    wait::Site,
};
use crate::{
    clock::Tick,
    protocol::{Access, Family, Reply, Traits},
    redis::{Channel, Failure, Job, Side},
};

/// How long the front waits for a local holder before it also asks Redis, where the hold may be gone.
const TRUST_HOLDER: Duration = Duration::from_millis(50);
/// How long a subscription outlives its use, so that a contended lock does not subscribe for each wait.
const KEEP_CHANNEL: Duration = Duration::from_millis(150);
/// A release whose message has not come back by then is taken to have sent none.
const ECHO: Duration = Duration::from_millis(2);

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

    /// A place at the back. Its owner lines up before this entry ends, or a later one could get ahead of it.
    pub fn ticket(&mut self) -> u64 {
        self.state.tickets += 1;
        self.state.tickets
    }

    /// Whether a newcomer must wait its turn.
    pub fn is_blocked(&mut self) -> bool {
        self.line().held.is_some() || !self.line().waiters.is_empty()
    }

    pub fn is_front(&mut self, ticket: u64) -> bool {
        self.line().held.is_none() && self.line().waiters.keys().next() == Some(&ticket)
    }

    /// Lines up with an acquire, which is sent at once if the way is free. Those that can hold
    /// together line up only once they have been refused.
    pub fn enter(&mut self, ticket: u64, job: &Arc<Job>, traits: Traits) {
        let free = !self.is_blocked();
        if !free || !self.hand_to(job, traits, None) || traits.access == Access::Exclusive {
            self.line().waiters.insert(ticket, Waiter::new(job, traits, !free));
        }
    }

    /// Lines up, or stays in line, with a job that is sent now whatever its place.
    pub fn send(&mut self, ticket: u64, job: &Arc<Job>, traits: Traits) {
        self.line().waiters.insert(ticket, Waiter::new(job, traits, false));
        self.engine.transport.submit(Side::Caller, &[job]);
    }

    /// Lines up, or stays in line, with an acquire that is sent later.
    pub fn park(&mut self, ticket: u64, job: &Arc<Job>, traits: Traits, grace_ends: Tick) {
        self.line().waiters.insert(ticket, Waiter { grace_ends, ..Waiter::new(job, traits, true) });
        if let Err(closed) = self.engine.transport.check_open() {
            job.fail(closed);
        }
    }

    pub fn is_parked(&mut self, ticket: u64) -> bool {
        self.line().waiters.get(&ticket).is_some_and(|waiter| waiter.parked)
    }

    /// Sends a waiter's acquire, unless somebody has.
    pub fn launch(&mut self, ticket: u64) {
        if let Some(waiter) = self.line().waiters.get_mut(&ticket).filter(|waiter| waiter.parked) {
            waiter.parked = false;
            let (job, traits) = (waiter.job.clone(), waiter.traits);
            self.hand_to(&job, traits, None);
        }
    }

    /// Sends the front's acquire, if nothing local is in its way.
    pub fn advance(&mut self) {
        let line = self.line();
        if let Some(&front) = line.waiters.keys().next().filter(|_| line.held.is_none()) {
            self.launch(front);
        }
    }

    /// Sends an acquire, behind `release` if there is one, or tells it to stand back. Returns whether
    /// it was sent.
    fn hand_to(&mut self, job: &Arc<Job>, traits: Traits, release: Option<&Arc<Job>>) -> bool {
        let (engine, now) = (self.engine, Tick::now());
        let transport = &engine.transport;
        let go = match transport.check_open().map(|()| self.line().courtesy.turn(traits, now)) {
            Ok(Turn::Go) => true,
            Ok(Turn::GoUnlessHeard(others)) => {
                let own = self
                    .line()
                    .channel
                    .as_ref()
                    .map_or(0, |(channel, _)| channel.news().subscriptions);
                job.yield_above(others + own);
                true
            }
            Ok(Turn::StandBack) => {
                job.answer(Reply::Yielded, now);
                false
            }
            Err(closed) => {
                job.fail(closed);
                false
            }
        };
        match (release, go) {
            (Some(release), true) => transport.submit(Side::Caller, &[release, job]),
            (Some(only), false) => transport.submit(Side::Caller, &[only]),
            (None, true) => transport.submit(Side::Caller, &[job]),
            (None, false) => {}
        }
        go
    }

    /// A grant, with `left` permits to spare where there are permits. Returns whether a lookout must be posted.
    pub fn granted(
        &mut self,
        ticket: u64,
        access: Access,
        mut left: u64,
        site: Site,
        now: Tick,
    ) -> bool {
        let queued = self.line().waiters.remove(&ticket).is_some();
        self.state.holder = Some((ticket, site));
        self.state.holders += 1;
        self.line().courtesy.granted(now);
        if access == Access::Exclusive {
            self.line().held = Some((ticket, now));
            return false;
        } else if !queued {
            return false;
        }
        // Let in all that fit. They leave the line, and rejoin it at their place if refused.
        while let Some(front) = self.line().waiters.first_entry().filter(|front| front.get().parked)
        {
            match front.get().traits.access {
                Access::Shared => {}
                Access::Permits(wanted) if u64::from(wanted) <= left => left -= u64::from(wanted),
                Access::Permits(_) | Access::Exclusive => {
                    let Waiter { job, grace_ends, .. } = front.get();
                    let unasked = (Arc::downgrade(job), now.max(*grace_ends));
                    return self.line().unasked.replace(unasked).is_none();
                }
            }
            let job = front.remove().job;
            self.engine.transport.submit(Side::Caller, &[&job]);
        }
        false
    }

    /// The lookout's visit. Returns whether it needs another.
    pub fn look_out(&mut self, now: Tick, moment: Duration) -> bool {
        let line = self.line();
        let Some((job, _)) = line.unasked.take_if(|(_, since)| now - *since >= moment) else {
            return line.unasked.is_some();
        };
        // With a later job the front has been answered, and has a pause of its own.
        if line.waiters.values().next().is_some_and(|front| Arc::as_ptr(&front.job) == job.as_ptr())
        {
            self.advance();
        }
        false
    }

    /// A user goes without holding anything.
    pub fn leave(&mut self, ticket: u64) {
        self.state.users -= 1;
        let was_front = self.is_front(ticket);
        self.line().waiters.remove(&ticket);
        if was_front {
            self.advance();
        }
    }

    /// A holder goes with no release. The next waiter asks Redis how long it must wait.
    pub fn walk_away(&mut self, ticket: u64) {
        self.state.holders -= 1;
        self.vacate(ticket);
        self.leave(ticket);
        self.advance();
    }

    /// Whether a local hold can have been in the way of an acquire that was submitted then.
    pub fn was_held_since(&mut self, submitted: Tick) -> bool {
        self.state.holders > 0 || self.line().released > submitted
    }

    /// Fails every waiter that has nothing on its way.
    pub fn fail_parked(&mut self, failure: &Failure) {
        for waiter in self.line().waiters.values().filter(|waiter| waiter.parked) {
            waiter.job.fail(failure.clone());
        }
    }

    /// A hold has ended, and keeps nobody waiting.
    pub fn vacate(&mut self, ticket: u64) {
        self.state.holder.take_if(|(holder, _)| *holder == ticket);
        self.line().held.take_if(|(holder, _)| *holder == ticket);
    }

    /// A holder since `since` goes. Sends its release, and the next waiter's acquire with it.
    pub fn release(&mut self, ticket: u64, release: &Arc<Job>, traits: Traits, since: Tick) {
        self.vacate(ticket);
        self.state.users -= 1;
        self.state.holders -= 1;
        let state = self.line();
        let now = Tick::now();
        let earlier = std::mem::replace(&mut state.released, now);
        state.courtesy.releasing(since);
        if let Some(news) = state.channel.as_ref().map(|(channel, _)| channel.news()) {
            // Permits can be released together, each with an echo to come.
            let overlaps = matches!(traits.access, Access::Permits(_)) && now - earlier < ECHO;
            let before = if overlaps { state.echoed.max(news.messages) } else { news.messages };
            state.echoed = before + u64::from(news.subscriptions * traits.messages);
        }
        // Permits can go to several at once, but a small request does not overtake a larger one.
        let mut line = state.waiters.values_mut().peekable();
        let next = match line.peek().map(|front| front.traits.access) {
            _ if state.held.is_some() => None,
            Some(Access::Permits(first)) => line.find(|waiter| waiter.parked).filter(
                |waiter| matches!(waiter.traits.access, Access::Permits(wanted) if wanted >= first),
            ),
            _ => line.next().filter(|front| front.parked),
        };
        if let Some(waiter) = next {
            waiter.parked = false;
            let (job, traits) = (waiter.job.clone(), waiter.traits);
            self.hand_to(&job, traits, Some(release));
        } else {
            self.engine.transport.submit(Side::Caller, &[release]);
        }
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

    /// Where the local holder was granted, if `caller` is who took it.
    pub fn held_by(&self, caller: Site) -> Option<Site> {
        self.state.holder.map(|(_, site)| site).filter(|site| site.caller == caller.caller)
    }

    /// The job on which the whole line waits, if it is on its way.
    pub fn front_job(&mut self) -> Option<Arc<Job>> {
        self.line()
            .waiters
            .values()
            .next()
            .filter(|front| !front.parked)
            .map(|front| front.job.clone())
    }
}
