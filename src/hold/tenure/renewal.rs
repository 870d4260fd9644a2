//! Keeps holds alive, and finds out when they are not.

use std::{pin::pin, sync::Arc, time::Duration};

use super::{State, Tenure};
use crate::{
    Error, Result,
    clock::Tick,
    hold::{check_lease, observe},
    protocol::{Family, Step},
    redis::{Job, Side},
};

/// A holder that awaits its loss for longer than this starts to look out for it.
const LOOK_OUT_AFTER: Duration = Duration::from_millis(100);
/// How often it then checks, where a forced unlock sends no message that it could hear.
const CHECK_EVERY: Duration = Duration::from_secs(1);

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
    pub(in crate::hold) fn visit(self: &Arc<Self>) {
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
