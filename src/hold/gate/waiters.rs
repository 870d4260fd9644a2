//! Lining up, and whose acquire is sent when.

use std::sync::Arc;

use super::{Entry, Waiter};
use crate::{
    clock::Tick,
    hold::courtesy::Turn,
    protocol::{Access, Reply, Traits},
    redis::{Failure, Job, Side},
};

impl Entry<'_> {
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
    pub(super) fn hand_to(
        &mut self,
        job: &Arc<Job>,
        traits: Traits,
        release: Option<&Arc<Job>>,
    ) -> bool {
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

    /// A user goes without holding anything.
    pub fn leave(&mut self, ticket: u64) {
        self.state.users -= 1;
        let was_front = self.is_front(ticket);
        self.line().waiters.remove(&ticket);
        if was_front {
            self.advance();
        }
    }

    /// Fails every waiter that has nothing on its way.
    pub fn fail_parked(&mut self, failure: &Failure) {
        for waiter in self.line().waiters.values().filter(|waiter| waiter.parked) {
            waiter.job.fail(failure.clone());
        }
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
