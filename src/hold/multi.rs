//! The members of a lock, and how several are taken together.
//!
//! It never waits for one member while it holds another, so no order of members, in Rust or in Java,
//! can deadlock with it.

use std::{sync::Arc, time::Duration};

use smallvec::SmallVec;

use super::{
    Member, Shares, Target, Wait, observe,
    pause::jitter,
    quorum::gather,
    seat::Seat,
    tenure::Share,
    wait::{SILENCE, SUSPICIOUS, Site},
};
use crate::{Error, Result, clock::Tick, protocol::Access};

/// How long a majority waits for one member before it looks at the others again.
const MEMBER_WAIT: Duration = Duration::from_millis(500);
/// How long the other members are waited for once the outcome is clear.
const STRAGGLERS: Duration = Duration::from_millis(50);

/// The seat in which each member is taken; `None` for a new owner.
pub(super) type Seating = SmallVec<[Option<Arc<Seat>>; 1]>;

#[derive(Clone)]
pub(crate) struct Members {
    pub name: Arc<str>,
    /// Empty if the list was unusable, and then `flaw` says why.
    pub list: SmallVec<[Member; 1]>,
    pub needed: usize,
    flaw: Option<&'static str>,
}

impl From<Member> for Members {
    fn from(member: Member) -> Self {
        Self { name: member.target.name.clone(), list: [member].into(), needed: 1, flaw: None }
    }
}

impl Members {
    /// All of the locks, or a majority of them. One that is listed twice counts once.
    pub fn combine(locks: impl Iterator<Item = Self>, majority: bool) -> Self {
        let (mut list, mut flaw) = (SmallVec::<[Member; 1]>::new(), None);
        for lock in locks {
            let nested = lock.list.len() > 1 && (majority || lock.needed < lock.list.len());
            flaw = flaw
                .or(lock.flaw)
                .or(nested.then_some("a majority lock and a multi-lock cannot contain each other"));
            list.extend(lock.list);
        }
        let place = |member: &Member| {
            let config = member.target.engine.config();
            (member.target.key().clone(), format!("{:?}", config.topology), config.database)
        };
        // Of the two sides of a read-write lock, the write side comes first and stays.
        list.sort_by_cached_key(|member| {
            (place(member), member.target.traits.access == Access::Shared)
        });
        list.dedup_by(|a, b| a.target.key() == b.target.key() && place(a) == place(b));
        let mut names: Vec<_> = list.iter().map(|member| &*member.target.name).collect();
        names.dedup();
        let (name, needed) =
            (names.join(", ").into(), if majority { list.len() / 2 + 1 } else { list.len() });
        flaw = flaw.or(list.is_empty().then_some("a multi-lock needs at least one member"));
        Self { name, list: if flaw.is_some() { SmallVec::new() } else { list }, needed, flaw }
    }

    /// The first member, if the lock can be used.
    pub fn first(&self) -> Result<&Member> {
        let invalid = || Error::Invalid {
            name: self.name.to_string(),
            cause: self.flaw.unwrap_or_default().into(),
        };
        self.list.first().ok_or_else(invalid)
    }

    fn targets(&self) -> impl Iterator<Item = &Arc<Target>> + Send {
        self.list.iter().map(|member| &member.target)
    }

    pub(super) async fn acquire(&self, seating: &Seating, wait: Wait) -> Result<Shares> {
        wait.leave_gaps(self.targets()).await;
        match &self.list[..] {
            [only] => only.acquire(seating[0].as_ref(), wait).await.map(Shares::from),
            _ => Box::pin(self.acquire_several(seating, wait)).await,
        }
    }

    async fn acquire_several(&self, seating: &Seating, wait: Wait) -> Result<Shares> {
        for member in &self.list {
            member.terms.check(&self.name)?;
            if let Err(error @ Error::Invalid { .. }) = member.target.check() {
                return Err(error);
            }
        }
        let (spare, config) = (self.list.len() - self.needed, self.first()?.target.engine.config());
        // Local callers line up at one member. A majority cannot count on any one to answer.
        let lined_up = |member: &Member| {
            spare == 0 || member.target.engine.gates.is_in_use(&member.target.gate_key)
        };
        let mut awaited = self.list.iter().position(lined_up).filter(|_| wait.patient);
        let started = Tick::now();
        let (mut answered, mut warned) = (None, false);
        for round in 0u32.. {
            let (mut first, candidates) = (None, self.candidates(seating));
            if let Some(index) = awaited.filter(|index| candidates.contains(index)) {
                let target = &self.list[index].target;
                // Each wait is too brief to notice this by itself.
                if !warned
                    && spare > 0
                    && started.elapsed() >= SUSPICIOUS
                    && let Some(guard) =
                        target.engine.gates.held_by(target, Site::here(wait.location))
                {
                    warned = true;
                    observe::waits_on_itself(target, guard.location, wait.location);
                }
                let brief = Wait { deadline: wait.deadline.min(Tick::now() + MEMBER_WAIT), ..wait };
                match self.list[index]
                    .acquire(seating[index].as_ref(), if spare == 0 { wait } else { brief })
                    .await
                {
                    Ok(share) => first = Some((index, share)),
                    Err(error) if spare == 0 => return Err(error),
                    Err(_) => {}
                }
            }
            let (shares, errors) = self.try_the_rest(first, &candidates, seating, wait).await;
            let valid = shares.iter().filter(|share| share.tenure.is_valid()).count();
            let shares = Shares::new(shares, self.needed);
            if valid >= self.needed {
                return Ok(shares);
            }
            drop(shares);
            awaited = errors
                .iter()
                .find(|(_, error)| matches!(error, Error::Busy { .. }))
                .map(|&(index, _)| index);
            let mut faults: Vec<_> = errors
                .into_iter()
                .filter(|(_, error)| !matches!(error, Error::Busy { .. }))
                .collect();
            let (now, mut error) = (Tick::now(), Error::Busy { name: self.name.to_string() });
            if candidates.len() - faults.len() < self.needed {
                faults.sort_by_key(|(_, error)| matches!(error, Error::Unreachable { .. }));
                let fault = faults.swap_remove(0).1;
                // The round that ends the wait has had little time for its answers.
                let hasty = now >= wait.deadline && answered.is_some_and(|at| now - at < SILENCE);
                if !(hasty && matches!(fault, Error::Unreachable { .. })) {
                    error = fault;
                }
            } else {
                answered = Some(now);
            }
            let passing = matches!(error, Error::Busy { .. } | Error::Unreachable { .. });
            if !wait.patient
                || !passing
                || now >= wait.deadline
                || now - answered.unwrap_or(started) >= config.outage_timeout
            {
                return Err(error);
            }
            // Two callers that each got some members would otherwise collide again.
            if round > 0 {
                let backoff =
                    jitter(Duration::from_micros(500 << round.min(5))).mul_f64(fastrand::f64());
                tokio::time::sleep(backoff.min(wait.deadline - now)).await;
            }
        }
        Err(Error::Busy { name: self.name.to_string() })
    }

    /// The members to ask. A re-entry takes none anew, since the outermost hold's terms rule.
    fn candidates(&self, seating: &Seating) -> Vec<usize> {
        let all = 0..self.list.len();
        let is_held = |&index: &usize| {
            seating[index].as_ref().is_some_and(|seat| seat.has(&self.list[index].target))
        };
        let held: Vec<_> = all.clone().filter(is_held).collect();
        if held.len() >= self.needed { held } else { all.collect() }
    }

    /// Tries all but the member that it has, at once.
    async fn try_the_rest(
        &self,
        first: Option<(usize, Share)>,
        candidates: &[usize],
        seating: &Seating,
        wait: Wait,
    ) -> (SmallVec<[Share; 1]>, Vec<(usize, Error)>) {
        let had = first.as_ref().map(|&(index, _)| index);
        let rest: Vec<_> = candidates.iter().copied().filter(|&index| Some(index) != had).collect();
        let mut tries = Vec::new();
        for &index in &rest {
            let (member, config) = (&self.list[index], self.list[index].target.engine.config());
            let deadline = wait.for_request(config).min(member.target.response_deadline());
            tries.push(
                member.acquire(seating[index].as_ref(), Wait { deadline, patient: false, ..wait }),
            );
        }
        let (mut shares, mut errors): (SmallVec<_>, _) =
            (first.into_iter().map(|(_, share)| share).collect(), Vec::new());
        let results = gather(tries.into_iter(), self.needed - shares.len(), STRAGGLERS).await;
        for (index, result) in rest.into_iter().zip(results) {
            match result {
                Some(Ok(share)) => shares.push(share),
                Some(Err(error)) => errors.push((index, error)),
                None => {}
            }
        }
        (shares, errors)
    }
}
