//! Who the owner is: a new one, the handle's, or that of the `run` which the call is nested in.

use std::{future::poll_fn, panic::Location, pin::pin, sync::Arc, task::Poll, time::Duration};

use smallvec::SmallVec;
use tokio::sync::Mutex;

use super::{Holding, Member, Members, Shares, Target, Wait, multi::Seating, seat::Seat};
use crate::{Error, Result};

tokio::task_local! {
    static RUNS: Arc<Run>;
}

/// A `run` on one name, and those that it is nested in.
struct Run {
    outer: Option<Arc<Run>>,
    target: Arc<Target>,
    seat: Arc<Seat>,
    /// Taken by each `run` directly inside it on the same name, so that the branches of a `join!`
    /// do not overlap.
    turn: Mutex<()>,
}

/// The innermost `run` on the target's name and client.
fn enclosing(target: &Target) -> Option<Arc<Run>> {
    let same = |run: &&Arc<Run>| {
        Arc::ptr_eq(&run.target.engine, &target.engine) && run.target.key() == target.key()
    };
    RUNS.try_with(|run| {
        std::iter::successors(Some(run), |run| run.outer.as_ref()).find(same).cloned()
    })
    .ok()?
}

fn own_seat(member: &Member) -> Option<Arc<Seat>> {
    member.owner.as_ref().map(|seats| seats.seat(&member.target))
}

impl Members {
    /// Takes the lock for a guard.
    pub async fn lock(
        &self,
        wait: Duration,
        location: &'static Location<'static>,
    ) -> Result<Shares> {
        let wait = Wait::new(wait, self.first()?.target.engine.config(), location);
        let seating: Seating = self.list.iter().map(own_seat).collect();
        for (member, seat) in self.list.iter().zip(&seating) {
            let is_other =
                |run: Arc<Run>| seat.as_ref().is_none_or(|seat| !Arc::ptr_eq(seat, &run.seat));
            if enclosing(&member.target).is_some_and(is_other) {
                return Err(member.target.deadlock(
                    "it is inside a `run` on that name; nest another `run` to re-enter",
                ));
            }
        }
        self.acquire(&seating, wait).await
    }
}

/// Takes the lock, does the work while the hold lasts, and releases.
pub(crate) async fn run<F: Future>(
    members: &Members,
    wait: Duration,
    location: &'static Location<'static>,
    work: impl FnOnce(Holding) -> F,
) -> Result<F::Output> {
    let wait = Wait::new(wait, members.first()?.target.engine.config(), location);
    let outer: SmallVec<[_; 1]> =
        members.list.iter().map(|member| enclosing(&member.target)).collect();
    let (mut seating, mut turns) = (Seating::new(), SmallVec::<[_; 1]>::new());
    let mut chain = RUNS.try_with(Arc::clone).ok();
    for (Member { target, .. }, (own, outer)) in
        members.list.iter().zip(members.list.iter().map(own_seat).zip(&outer))
    {
        let seat = own.or_else(|| Some(outer.as_ref()?.seat.clone())).unwrap_or_default();
        if let Some(outer) = outer {
            if !Arc::ptr_eq(&seat, &outer.seat) {
                return Err(target.deadlock("it is inside a `run` on that name by another owner"));
            }
            let turn = match outer.turn.try_lock() {
                Err(_) if wait.patient => wait.deadline.limit(outer.turn.lock()).await,
                turn => turn.ok(),
            };
            turns.push(turn.ok_or_else(|| target.busy())?);
        }
        chain = Some(Arc::new(Run {
            outer: chain,
            target: target.clone(),
            seat: seat.clone(),
            turn: Mutex::new(()),
        }));
        seating.push(Some(seat));
    }
    let shares = members.acquire(&seating, wait).await?;
    let Some(chain) = chain else { unreachable!("a lock has a member") };
    let holding = shares.holding();
    let value =
        while_held(&holding, RUNS.scope(chain, async { work(holding.clone()).await })).await?;
    match shares.release(None).await {
        Err(lost @ Error::Lost { .. }) => Err(lost),
        // The hold lasted to the end, and the release is still being retried.
        _ => Ok(value),
    }
}

/// Polls the work only while the hold is valid.
async fn while_held<F: Future>(holding: &Holding, work: F) -> Result<F::Output> {
    let (mut work, mut lost) = (pin!(work), None);
    poll_fn(|cx| {
        holding.check()?;
        if let Poll::Ready(value) = work.as_mut().poll(cx) {
            return Poll::Ready(Ok(value));
        }
        lost.get_or_insert_with(|| Box::pin(holding.lost())).as_mut().poll(cx).map(Err)
    })
    .await
}
