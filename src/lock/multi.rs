//! The members of a lock, and how several are taken together.
//!
//! It waits for one member, and then tries the others. If one of those is busy, it gives all back and
//! waits for that one. Members that always have waiters are never free together, so from its third round it
//! keeps those before the busy one. Members are sorted by name and address, so callers that spell those
//! alike cannot wait for each other in a circle. Others may, such as Java's, so that wait has a time limit.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use bytes::Bytes;
use futures_util::TryFutureExt;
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
/// How long a multi-lock waits for one member while it keeps others. It doubles each time that it runs out.
const KEEPING_WAIT: Duration = Duration::from_millis(20);
/// How long the other members are waited for once the outcome is clear.
const STRAGGLERS: Duration = Duration::from_millis(50);

/// The state of the owner that takes each member; `None` for a new owner.
pub(super) type OwnerStates = SmallVec<Option<Arc<OwnerState>>, 1>;

/// The members that a caller has so far, by their index.
type Taken = BTreeMap<usize, OwnedEntry>;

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
        let (mut taken, mut timeouts) = (Taken::new(), 0);
        loop {
            let mut rest = self.candidates(owners);
            let candidates = rest.len();
            if let Some(index) = awaited.filter(|index| rest.contains(index)) {
                let limit = if !needs_all {
                    MEMBER_WAIT
                } else if taken.is_empty() {
                    Duration::MAX
                } else {
                    backoff(KEEPING_WAIT, Duration::MAX, timeouts)
                };
                let deadline = wait.deadline.min(Tick::now() + limit);
                match self.list[index].acquire(&owners[index], Wait { deadline, ..wait }).await {
                    Ok(entry) => {
                        outage_from = Tick::now();
                        taken.insert(index, entry);
                    }
                    Err(_) if !taken.is_empty() && Tick::now() < wait.deadline => {
                        give_back(&mut taken, 0);
                        timeouts += 1;
                        continue;
                    }
                    Err(error) if needs_all => return Err(error),
                    Err(_) => {}
                }
                // The warning about waiting on oneself comes once for all rounds.
                if Tick::now() >= wait.warn_at {
                    wait.warn_at = Tick::NEVER;
                }
            }
            rest.retain(|index| !taken.contains_key(index));
            let errors = self.try_the_rest(&mut taken, &rest, owners, wait).await?;
            if taken.values().filter(|(entry, _)| entry.held.is_valid()).count() >= self.needed {
                return Ok(Entries { list: taken.into_values().collect(), needed: self.needed });
            }
            let (busy, mut faults): (Vec<_>, Vec<_>) =
                errors.into_iter().partition(|(_, error)| matches!(error, Error::Busy { .. }));
            awaited = busy.first().map(|&(index, _)| index);
            let keeps = needs_all && round > 0 && faults.is_empty();
            give_back(&mut taken, awaited.filter(|_| keeps).unwrap_or(0));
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
            if round > 0 && taken.is_empty() {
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

    /// Tries the `rest` of the members at once, and adds those that it gets to `taken`. Returns the errors.
    async fn try_the_rest(
        &self,
        taken: &mut Taken,
        rest: &[usize],
        owners: &OwnerStates,
        wait: Wait,
    ) -> Result<Vec<(usize, Error)>> {
        let mut calls = Vec::new();
        for &index in rest {
            let (member, context) = (&self.list[index], &self.list[index].handle.resource.context);
            let deadline = wait.for_request(&context.config).min(context.response_deadline());
            let wait = Wait { deadline, waits: false, warn_at: Tick::NEVER, ..wait };
            calls.push(member.acquire(&owners[index], wait).map_ok(move |entry| (index, entry)));
        }
        let needed = self.needed - taken.len();
        let (entries, errors) =
            gather(self.context()?, calls.into_iter(), needed, STRAGGLERS).await;
        taken.extend(entries);
        Ok(errors.into_iter().map(|(at, error)| (rest[at], error)).collect())
    }
}

/// Releases the members from index `first` on. The last goes first, as in [`Entries`].
fn give_back(taken: &mut Taken, first: usize) {
    taken.split_off(&first).into_values().rev().for_each(drop);
}
