//! What an attempt does between its requests.

use std::time::Duration;

use super::Attempt;
use crate::{
    clock::Tick,
    hold::{
        observe,
        pause::{Pause, Reason},
        tenure::Claim,
        wait::{LEAST_ROUND_TRIP, SUSPICIOUS},
    },
    redis::Outcome,
};

/// A fair waiter at the front asks at least this often: a third of `ALIVE_MS` in `lua/queue.lua`.
const SIGN_OF_LIFE: Duration = Duration::from_secs(2);

impl Attempt<'_> {
    pub(super) async fn outcome(&mut self) -> Outcome {
        match self.job.as_ref().filter(|_| !self.contended) {
            Some(job) => job.outcome().await,
            // Boxed, so that a call that need not wait has a small future.
            None => Box::pin(self.outcome_in_line()).await,
        }
    }

    /// Awaits the job's outcome, and sends the job when it is parked at the front and its pause is over.
    async fn outcome_in_line(&mut self) -> Outcome {
        loop {
            let Some(job) = self.job.clone() else { unreachable!("an attempt starts with a job") };
            let (parked, front, own_guard) = {
                let (mut gate, ticket) = (self.gate(), self.claim.ticket);
                (gate.is_parked(ticket), gate.is_front(ticket), gate.held_by(self.site))
            };
            let pause = self.pause.as_ref().filter(|_| parked && front);
            let keeps_place = parked && !front && self.queues_in_redis();
            let suspect = own_guard.filter(|_| !self.warned);
            let alarm = [
                keeps_place.then(|| self.placed + (self.allowance() / 3).max(LEAST_ROUND_TRIP)),
                suspect.map(|_| self.started + SUSPICIOUS),
            ];
            let alarm = alarm.into_iter().flatten().min().unwrap_or(Tick::NEVER);
            let paused = async {
                match pause {
                    Some(pause) => pause.over().await,
                    None => std::future::pending().await,
                }
            };
            tokio::select! {
                biased;
                event = alarm.limit(job.outcome()) => match event {
                    Some(outcome) => return outcome,
                    None => self.ring(keeps_place),
                },
                heard = paused => {
                    if heard && std::mem::take(&mut self.standing_back) {
                        self.gate().courtesy().stood_back(true);
                    }
                    self.gate().launch(self.claim.ticket);
                }
            }
        }
    }

    fn ring(&mut self, keeps_place: bool) {
        let Claim { target, gate, ticket, .. } = self.claim.clone();
        let mut gate = gate.open(&target.engine);
        let own_guard = gate
            .held_by(self.site)
            .filter(|_| !self.warned && self.started.elapsed() >= SUSPICIOUS);
        if keeps_place && gate.is_parked(ticket) {
            gate.send(ticket, &self.prepare(true), target.traits);
        }
        drop(gate);
        if let Some(guard) = own_guard {
            self.warned = true;
            observe::waits_on_itself(&target, guard.location, self.site.location);
        }
    }

    pub(super) fn pause_after_refusal(
        &self,
        asked: Tick,
        retry_in: Option<Duration>,
        by_rust: bool,
    ) -> Pause {
        let sign_of_life = self.queues_in_redis().then_some(SIGN_OF_LIFE);
        let retry_in = retry_in.into_iter().chain(sign_of_life).min();
        let name = self.claim.target.kind.channel(&self.claim.owner);
        let mut gate = self.gate();
        let crowded = gate.courtesy().heard() >= 2 || self.refusals >= 3;
        Pause {
            channel: name.map(|name| gate.listen(name, Tick::now()).0),
            reason: Reason::Refused { asked, retry_in, refusals: self.refusals },
            hesitate: by_rust && crowded && !self.queues_in_redis(),
        }
    }

    pub(super) fn stand_back(&mut self) -> Pause {
        self.standing_back = true;
        let target = &self.claim.target;
        let mut gate = self.gate();
        let (heard, grace) =
            (gate.courtesy().heard(), gate.courtesy().gap(target.traits, Tick::now()));
        let name = target.kind.channel(&self.claim.owner).filter(|_| heard > 0);
        let (channel, echoed) = name.map(|name| gate.listen(name, Tick::now())).unzip();
        Pause {
            channel,
            reason: Reason::StandingBack { echoed: echoed.unwrap_or(0), grace },
            hesitate: heard >= 2,
        }
    }
}
