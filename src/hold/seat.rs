//! What one owner holds of one name, so that it re-enters instead of waiting.

use std::{
    collections::HashMap,
    sync::{
        Arc, Weak,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
};

use bytes::Bytes;
use parking_lot::Mutex;

use super::{
    Holding, Member, Members, Request, Target, Wait, acquire,
    tenure::{Share, Tenure},
};
use crate::{
    Result,
    protocol::{Access, Family},
};

/// A client, by its address in memory, and a key.
pub(super) type SeatKey = (usize, Bytes);

pub(super) fn seat_key(target: &Target) -> SeatKey {
    (Arc::as_ptr(&target.engine) as usize, target.key().clone())
}

/// An owner's seats. Each lives while the owner holds, or asks for, its name.
#[derive(Default)]
pub(crate) struct Seats(Mutex<HashMap<SeatKey, Weak<Seat>>>);

#[derive(Default)]
pub(super) struct Seat {
    /// The owner's acquires take turns, so that the second finds the first's hold.
    turn: tokio::sync::Mutex<()>,
    /// Whether the acquire whose turn it is may be waiting for a busy lock.
    waiting: AtomicBool,
    /// The exclusive hold, and the read hold.
    holds: Mutex<[Weak<Tenure>; 2]>,
    home: Option<(Arc<Seats>, SeatKey)>,
}

impl Seats {
    /// What the owner holds of a lock, if that is enough of its members.
    pub fn holding(&self, members: &Members) -> Option<Holding> {
        let hold = |Member { target, .. }: &Member| {
            let seat = self.0.lock().get(&seat_key(target))?.upgrade()?;
            seat.hold(side(target)).filter(|hold| layout(hold.target()) == layout(target))
        };
        let tenures = members.list.iter().filter_map(hold).collect();
        Some(Holding { tenures, needed: members.needed })
            .filter(|holding| holding.tenures.len() >= holding.needed.max(1))
    }

    pub(super) fn seat(self: &Arc<Self>, target: &Target) -> Arc<Seat> {
        let (key, mut seats) = (seat_key(target), self.0.lock());
        seats.get(&key).and_then(Weak::upgrade).unwrap_or_else(|| {
            let (turn, waiting, holds) = Default::default();
            let seat =
                Arc::new(Seat { turn, waiting, holds, home: Some((self.clone(), key.clone())) });
            seats.insert(key, Arc::downgrade(&seat));
            seat
        })
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        if let Some((seats, key)) = &self.home {
            let mut seats = seats.0.lock();
            if seats.get(key).is_some_and(|seat| seat.strong_count() == 0) {
                seats.remove(key);
            }
        }
    }
}

fn side(target: &Target) -> usize {
    usize::from(target.traits.access == Access::Shared)
}

/// Plain and fair locks are the same hash, and re-enter each other.
fn layout(target: &Target) -> Family {
    if target.traits.family == Family::Fair { Family::Plain } else { target.traits.family }
}

impl Seat {
    fn hold(&self, side: usize) -> Option<Arc<Tenure>> {
        self.holds.lock()[side].upgrade()
    }

    /// Whether an acquire of `target` would be a re-entry.
    pub fn has(&self, target: &Target) -> bool {
        self.hold(side(target)).is_some_and(|hold| hold.has_shares())
    }

    pub async fn acquire(self: &Arc<Self>, member: &Member, wait: Wait) -> Result<Share> {
        let target = &member.target;
        target.check()?;
        member.terms.check(&target.name)?;
        let _turn = match self.turn.try_lock() {
            Ok(turn) => turn,
            Err(_) if !wait.patient && self.waiting.load(Relaxed) => return Err(target.busy()),
            Err(_) => wait.deadline.limit(self.turn.lock()).await.ok_or_else(|| target.busy())?,
        };
        self.waiting.store(false, Relaxed);
        let (own, other) =
            (self.hold(side(target)), self.hold(1 - side(target)).filter(|hold| hold.is_valid()));
        let holds = || own.iter().chain(&other).filter(|hold| hold.is_valid());
        if holds().any(|hold| layout(hold.target()) != layout(target)) {
            return Err(target.deadlock("its owner holds that name as another kind of lock"));
        } else if !member.reentrant && holds().next().is_some() {
            return Err(target.deadlock("its owner holds it already, and it is not reentrant"));
        }
        let reentry = match &own {
            Some(hold) => hold.reenter(wait).await,
            None => None,
        };
        let mut share = match reentry {
            Some(share) => share?,
            None if other.is_some() && target.traits.access == Access::Exclusive => {
                return Err(target.deadlock("a read hold cannot be upgraded; release it first"));
            }
            None => {
                self.waiting.store(wait.patient && other.is_none(), Relaxed);
                let writer = other.as_deref().map(Tenure::owner);
                let share = acquire(target, Request { terms: member.terms, wait, writer }).await?;
                self.holds.lock()[side(target)] = Arc::downgrade(&share.tenure);
                share
            }
        };
        share.seat = Some(self.clone());
        Ok(share)
    }
}
