//! Keeps holds alive, and finds out when they are not.

use std::{collections::BTreeMap, pin::pin, sync::Arc, time::Duration};

use parking_lot::Mutex;
use tokio::sync::Notify;

use super::{
    check_lease, observe,
    tenure::{State, Tenure},
};
use crate::{
    Error, Result,
    clock::Tick,
    protocol::{Family, Step},
    redis::{Job, Side},
};

/// A holder that awaits its loss for longer than this starts to look out for it.
const LOOK_OUT_AFTER: Duration = Duration::from_millis(100);
/// How often it then checks, where a forced unlock sends no message that it could hear.
const CHECK_EVERY: Duration = Duration::from_secs(1);

/// Every valid hold, by when the keeper must next see to it.
#[derive(Default)]
pub(super) struct Schedule {
    plan: Mutex<Plan>,
    /// Wakes the keeper for something that is due before it meant to wake.
    pub sooner: Notify,
}

#[derive(Default)]
struct Plan {
    holds: BTreeMap<(Tick, u64), Arc<Tenure>>,
    keeper_wakes: Tick,
}

impl Schedule {
    pub fn insert(&self, due: Tick, tenure: &Arc<Tenure>) {
        let mut plan = self.plan.lock();
        plan.holds.insert((due, tenure.claim.number), tenure.clone());
        if due < plan.keeper_wakes {
            self.sooner.notify_one();
        }
    }

    pub fn remove(&self, due: Tick, number: u64) -> Option<Arc<Tenure>> {
        self.plan.lock().holds.remove(&(due, number))
    }

    /// Up to `most` holds that are due. They stay on the schedule until their visit moves them.
    pub fn due(&self, now: Tick, most: usize) -> Vec<Arc<Tenure>> {
        self.plan
            .lock()
            .holds
            .range(..=(now, u64::MAX))
            .take(most)
            .map(|(_, tenure)| tenure.clone())
            .collect()
    }

    /// When the keeper should wake: at `latest`, unless something is due before.
    pub fn next_wake(&self, latest: Tick) -> Tick {
        let mut plan = self.plan.lock();
        plan.keeper_wakes = plan.holds.keys().next().map_or(latest, |&(due, _)| due.min(latest));
        plan.keeper_wakes
    }

    pub fn len(&self) -> usize {
        self.plan.lock().holds.len()
    }
}

impl Tenure {
    fn reschedule(self: &Arc<Self>, state: &mut State) {
        let schedule = &self.target().engine.schedule;
        let old = std::mem::replace(&mut state.due, state.lease.due());
        if old != state.due {
            // In this order, so that a shutdown never misses it.
            schedule.insert(state.due, self);
            schedule.remove(old, self.claim.number);
        }
    }

    /// The keeper's visit: ends the hold if its time is up, and renews it if that is due.
    pub(super) fn visit(self: &Arc<Self>) {
        let (Ok(mut state), now) = (self.live(), Tick::now()) else { return };
        let Some(lease) = state.lease.renewal(now) else { return };
        state.lease.postpone(now);
        self.reschedule(&mut state);
        // The keeper's connection is given up quickly. On a link that is merely slow, the caller's
        // gets through, so an overdue renewal is sent there as well.
        let idle = |side: &Side| state.renewals[*side as usize].is_none();
        let Some(side) = [Side::Keeper, Side::Caller].into_iter().find(idle) else { return };
        let (target, tenure) = (self.target(), self.clone());
        let job = Job::new(
            target.kind.step(self.owner(), Step::Renew(lease)),
            state.lease.valid_until() - now,
        );
        state.renewals[side as usize] = Some(job.clone());
        drop(state);
        if side == Side::Caller {
            observe::renewal_failed(target, "no answer yet");
        }
        job.then(None, move |outcome| {
            let renewed = tenure.is_still_there(outcome);
            let Ok(mut state) = tenure.live() else { return };
            state.renewals[side as usize] = None;
            match outcome {
                Ok(answer) if renewed => {
                    state.lease.confirm(answer.sent, lease);
                    tenure.reschedule(&mut state);
                }
                Ok(_) => {}
                Err(failure) => {
                    drop(state);
                    observe::renewal_failed(tenure.target(), &failure.cause);
                }
            }
        });
        target.engine.transport.submit(side, &[&job]);
    }

    /// Gives it at least `lease` from now.
    pub async fn extend(self: &Arc<Self>, lease: Duration) -> Result<()> {
        let target = self.target();
        check_lease(&target.name, "extension", lease)?;
        self.check()?;
        let outcome = target.send(target.kind.step(self.owner(), Step::Renew(lease))).await;
        self.is_still_there(&outcome);
        let mut state = self.live().map_err(|cause| target.lost(cause))?;
        state.lease.extend(outcome.map_err(|failure| failure.lasting(&target.name))?.sent, lease);
        self.reschedule(&mut state);
        Ok(())
    }

    /// Finishes when the hold has ended.
    pub async fn lost(&self) -> Error {
        let mut looking = pin!(self.look_out());
        loop {
            let ending = self.ending.notified();
            if let Err(error) = self.check() {
                return error;
            }
            tokio::select! {
                biased;
                () = ending => {}
                () = &mut looking => {}
            }
        }
    }

    /// Asks Redis whenever there is a sign that the hold may be gone. Never finishes.
    async fn look_out(&self) {
        tokio::time::sleep(LOOK_OUT_AFTER).await;
        let target = self.target();
        // A semaphore's channel is busy with other permits.
        let announced = target.traits.messages > 0 && target.traits.family != Family::Semaphore;
        let channel = target.kind.channel(self.owner()).filter(|_| announced);
        let channel = channel.map(|name| target.engine.transport.listen(name));
        let mut asked = Tick::default() + Duration::from_nanos(1);
        let mut answered = true;
        loop {
            match &channel {
                Some(channel) if answered && !channel.news().denied => {
                    channel.wait_for(|news| news.latest >= asked).await;
                }
                _ => tokio::time::sleep(CHECK_EVERY).await,
            }
            asked = Tick::now();
            answered = self.count().await.is_ok();
        }
    }
}
