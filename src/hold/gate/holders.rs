//! What a local grant or release means for those in line.

use std::{sync::Arc, time::Duration};

use super::{Entry, Waiter};
use crate::{
    clock::Tick,
    hold::wait::Site,
    protocol::{Access, Traits},
    redis::{Job, Side},
};

/// A release whose message has not come back by then is taken to have sent none.
const ECHO: Duration = Duration::from_millis(2);

impl Entry<'_> {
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

    /// Where the local holder was granted, if `caller` is who took it.
    pub fn held_by(&self, caller: Site) -> Option<Site> {
        self.state.holder.map(|(_, site)| site).filter(|site| site.caller == caller.caller)
    }
}
