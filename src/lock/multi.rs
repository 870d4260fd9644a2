//! The members of a lock, and how several are taken together.
//!
//! It waits for one member, and then tries the others. If one of those is busy, it gives all back and
//! waits for that one. It never waits for long while it holds a member, so no order of members, in Rust or
//! in Java, can deadlock with it.

use std::{sync::Arc, time::Duration};

use bytes::Bytes;
use smallvec::SmallVec;

use super::{
    acquire::Handle,
    context::Context,
    owner::{OwnerState, Owners, name_of},
    quorum::{Entries, OwnedEntry, Quorum, enough, gather},
    wait::{SILENCE, Wait},
};
use crate::{
    clock::Tick,
    error::{Error, Result},
    protocol::{Access, Family, HolderField, LockKind, Operation, Reply, overlap},
    state::backoff,
};

/// How long a majority lock waits for one member before it looks at the others again.
const MEMBER_WAIT: Duration = Duration::from_millis(500);
/// How long the other members are waited for once the outcome is clear.
const STRAGGLERS: Duration = Duration::from_millis(50);

/// The state of the owner that takes each member; `None` for a new owner.
pub(super) type OwnerStates = SmallVec<Option<Arc<OwnerState>>, 1>;

/// One lock, with the handle's settings.
#[derive(Clone)]
pub(crate) struct Member {
    pub handle: Handle,
    pub kind: Arc<dyn LockKind>,
    pub owner: Option<Arc<Owners>>,
    pub reentrant: bool,
}

impl Member {
    async fn acquire(&self, owner: &Option<Arc<OwnerState>>, wait: Wait) -> Result<OwnedEntry> {
        let entry = match owner {
            // Boxed, so that the future of a plain `lock()` stays small.
            Some(state) => {
                Box::pin(state.acquire(&self.handle, &*self.kind, self.reentrant, wait)).await
            }
            None => self.handle.acquire(wait).await,
        };
        Ok((entry?, owner.clone()))
    }

    /// The holders of this side of the lock, as `operation` lists them.
    async fn list_holders(&self, operation: Operation) -> Result<Vec<HolderField>> {
        let Reply::List(list) = self.handle.resource.call(operation).await? else {
            return Ok(Vec::new());
        };
        Ok(HolderField::parse(&list)
            .into_iter()
            .filter(|holder| self.kind.is_holder(&holder.field))
            .collect())
    }
}

#[derive(Clone)]
pub(crate) struct Members {
    pub name: Arc<str>,
    /// Empty if the list was unusable, and then `flaw` says why.
    pub list: SmallVec<Member, 1>,
    pub needed: usize,
    flaw: Option<&'static str>,
}

impl From<Member> for Members {
    fn from(member: Member) -> Self {
        Self {
            name: member.handle.resource.name.clone(),
            list: [member].into(),
            needed: 1,
            flaw: None,
        }
    }
}

impl Members {
    /// A lock whose every call fails, because of `flaw`.
    pub fn unusable(name: &str, flaw: &'static str) -> Self {
        Self { name: name.into(), list: SmallVec::new(), needed: 1, flaw: Some(flaw) }
    }

    /// All of the locks, or a majority of them. One that is listed twice counts once.
    pub fn combine(locks: impl Iterator<Item = Self>, majority: bool) -> Self {
        let (mut list, mut flaw) = (SmallVec::<Member, 1>::new(), None);
        for lock in locks {
            let nested = lock.list.len() > 1 && (majority || lock.needed < lock.list.len());
            flaw = flaw
                .or(lock.flaw)
                .or(nested.then_some("a majority lock and a multi-lock cannot contain each other"));
            list.extend(lock.list);
        }
        let place = |Member { handle: Handle { resource, .. }, .. }: &Member| {
            let config = &resource.context.config;
            (resource.kind.identity().clone(), format!("{:?}", config.topology), config.database)
        };
        // Of the two sides of a read-write lock, the write side comes first and stays.
        list.sort_by_cached_key(|member| {
            (place(member), member.handle.resource.traits.access == Access::Shared)
        });
        list.dedup_by(|a, b| a.kind.identity() == b.kind.identity() && place(a) == place(b));
        let is_group = |member: &&Member| member.handle.resource.traits.family == Family::Group;
        let groups: Vec<_> = list.iter().filter(is_group).map(place).collect();
        let collide = |a: &(Bytes, String, _)| {
            groups.iter().any(|b| (&a.1, a.2) == (&b.1, b.2) && overlap(&a.0, &b.0))
        };
        if groups.iter().any(collide) {
            flaw = Some("two of its members share a value of one group; make them one group lock");
        }
        let mut names: Vec<_> = list.iter().map(|member| &*member.handle.resource.name).collect();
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

    pub(super) fn context(&self) -> Result<&Context> {
        Ok(&self.first()?.handle.resource.context)
    }

    /// The holders of each member, as `ask` lists them. A majority lock does without a minority.
    pub async fn holders(
        &self,
        ask: fn(&dyn LockKind) -> Operation,
    ) -> Result<SmallVec<Vec<HolderField>, 1>> {
        let calls: Vec<_> =
            self.list.iter().map(|member| member.list_holders(ask(&*member.kind))).collect();
        enough(self.context()?, calls.into_iter(), self.needed).await
    }

    /// What the handle's owners hold of the lock, if that is enough of its members.
    pub fn held(&self) -> Option<Quorum> {
        let held = |Member { handle, owner, .. }: &Member| {
            owner.as_ref()?.get(&handle.resource)?.held(&handle.resource)
        };
        let quorum =
            Quorum { members: self.list.iter().filter_map(held).collect(), needed: self.needed };
        (quorum.members.len() >= self.needed.max(1)).then_some(quorum)
    }

    pub(super) async fn acquire(&self, owners: &OwnerStates, wait: Wait) -> Result<Entries> {
        Ok(self.granted(match &self.list[..] {
            [only] => Entries { list: [only.acquire(&owners[0], wait).await?].into(), needed: 1 },
            _ => Box::pin(self.acquire_several(owners, wait)).await?,
        }))
    }

    /// Starts the minimum holds. That waits until the caller has the lock, so that the members of a failed
    /// round are really given back.
    pub(super) fn granted(&self, entries: Entries) -> Entries {
        for Member { handle, .. } in &self.list {
            let Some(least) = handle.options.min_hold else { continue };
            let mut holds = entries.list.iter().map(|(entry, _)| &entry.held);
            if let Some(held) =
                holds.find(|held| name_of(&held.resource) == name_of(&handle.resource))
            {
                let mut state = held.state.lock();
                state.keep_until = state.keep_until.max(Tick::now() + least);
            }
        }
        entries
    }

    async fn acquire_several(&self, owners: &OwnerStates, mut wait: Wait) -> Result<Entries> {
        for Member { handle, .. } in &self.list {
            handle.options.check(&self.name)?;
            if let Err(error @ Error::Invalid { .. }) = handle.resource.check() {
                return Err(error);
            }
        }
        let (context, needs_all) = (self.context()?, self.needed == self.list.len());
        // Callers begin with the same member, so that one of them wins. A majority lock cannot count on any
        // one member to answer, so it does that only to queue behind other local callers.
        let is_in_use = |Member { handle, .. }: &Member| {
            wait.waits && handle.client.queues.get(&handle.resource).is_some()
        };
        let mut awaited = self.list.iter().position(|member| needs_all || is_in_use(member));
        let (mut outage_from, mut answered, mut round) = (Tick::now(), None, 0u32);
        loop {
            let (mut entries, mut rest) =
                (Entries { list: SmallVec::new(), needed: self.needed }, self.candidates(owners));
            let candidates = rest.len();
            if let Some(index) = awaited.filter(|index| rest.contains(index)) {
                let deadline = if needs_all {
                    wait.deadline
                } else {
                    wait.deadline.min(Tick::now() + MEMBER_WAIT)
                };
                match self.list[index].acquire(&owners[index], Wait { deadline, ..wait }).await {
                    Ok(entry) => {
                        outage_from = Tick::now();
                        entries.list.push(entry);
                        rest.retain(|&other| other != index);
                    }
                    Err(error) if needs_all => return Err(error),
                    Err(_) => {}
                }
                // The warning about waiting on oneself comes once for all rounds.
                if Tick::now() >= wait.warn_at {
                    wait.warn_at = Tick::NEVER;
                }
            }
            let errors = self
                .take_the_rest(&mut entries, &rest, owners, wait, if needs_all { round } else { 0 })
                .await?;
            if entries.list.iter().filter(|(entry, _)| entry.held.is_valid()).count() >= self.needed
            {
                return Ok(entries);
            }
            drop(entries);
            let (busy, mut faults): (Vec<_>, Vec<_>) =
                errors.into_iter().partition(|(_, error)| matches!(error, Error::Busy { .. }));
            awaited = busy.first().map(|&(index, _)| index);
            let (now, mut error) = (Tick::now(), Error::Busy { name: self.name.to_string() });
            if candidates - faults.len() >= self.needed {
                (outage_from, answered) = (now, Some(now));
            } else {
                faults.sort_by_key(|(_, error)| matches!(error, Error::Unreachable { .. }));
                let fault = faults.swap_remove(0).1;
                // The round that ends the wait has had little time for its answers.
                let was_brief =
                    now >= wait.deadline && answered.is_some_and(|at| now - at < SILENCE);
                if !(was_brief && matches!(fault, Error::Unreachable { .. })) {
                    error = fault;
                }
            }
            let may_pass = matches!(error, Error::Busy { .. } | Error::Unreachable { .. });
            let is_outage_over_long = now - outage_from >= context.config.outage_timeout;
            if !wait.waits || !may_pass || now >= wait.deadline || is_outage_over_long {
                return Err(error);
            }
            // Two callers that each got some members would otherwise collide again.
            if round > 0 {
                let pause = backoff(Duration::from_millis(1), Duration::from_millis(16), round - 1);
                context
                    .timers
                    .sleep_until(wait.deadline.min(now + pause.mul_f64(fastrand::f64())))
                    .await;
            }
            round += 1;
        }
    }

    /// The members to ask. A re-entry takes none anew, since the outermost hold's lease rules.
    fn candidates(&self, owners: &OwnerStates) -> Vec<usize> {
        let all = 0..self.list.len();
        let is_held = |&index: &usize| {
            owners[index]
                .as_ref()
                .is_some_and(|owner| owner.held(&self.list[index].handle.resource).is_some())
        };
        let held: Vec<_> = all.clone().filter(is_held).collect();
        if held.len() >= self.needed { held } else { all.collect() }
    }

    /// Asks for the `rest` of the members at once, and adds those that it gets to `entries`. Returns the errors.
    ///
    /// A member that always has waiters is never free for a try. So after two rounds in vain it waits for the
    /// rest too, for a time that doubles with each round.
    async fn take_the_rest(
        &self,
        entries: &mut Entries,
        rest: &[usize],
        owners: &OwnerStates,
        wait: Wait,
        round: u32,
    ) -> Result<Vec<(usize, Error)>> {
        let patience = round
            .checked_sub(2)
            .map(|rounds| backoff(Duration::from_millis(20), Duration::MAX, rounds));
        let mut calls = Vec::new();
        for &index in rest {
            let (member, context) = (&self.list[index], &self.list[index].handle.resource.context);
            let deadline = match patience {
                Some(patience) => wait.deadline.min(Tick::now() + patience),
                None => wait.for_request(&context.config).min(context.response_deadline()),
            };
            let wait = Wait { deadline, waits: patience.is_some(), warn_at: Tick::NEVER, ..wait };
            calls.push(member.acquire(&owners[index], wait));
        }
        let needed = self.needed - entries.list.len();
        let (taken, errors) = gather(self.context()?, calls.into_iter(), needed, STRAGGLERS).await;
        entries.list.extend(taken);
        Ok(errors.into_iter().map(|(at, error)| (rest[at], error)).collect())
    }
}
