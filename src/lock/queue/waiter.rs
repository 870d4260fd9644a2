//! One call in a queue, and the requests that it needs.

use std::{sync::Arc, task::Waker, time::Duration};

use bytes::Bytes;
use tokio::sync::{SetOnce, watch};

use crate::{
    clock::Tick,
    error::Error,
    lock::{context::Cleanup, resource::Resource, wait::Wait},
    protocol::{Family, Operation, Place, Step},
    redis::Request,
    state::{Holding, LeaseOptions, Persistence},
};

/// How a call gets its hold. All but the first ask once, and at once.
#[derive(Clone, PartialEq, Eq)]
pub(crate) enum Mode {
    Wait,
    Try,
    /// Reads under the caller's own write hold, which has this field.
    ReadUnder(Bytes),
    /// Takes charge of the hold that has this field.
    Adopt(Bytes),
}

pub(in crate::lock) struct Waiter {
    pub(super) resource: Arc<Resource>,
    pub(super) options: LeaseOptions,
    pub(super) mode: Mode,
    pub(super) arrived: Tick,
    /// How Redis will know the hold. Empty until the first acquire.
    pub(super) field: Bytes,
    pub(super) place: Option<FairPlace>,
    pub(super) refusals: u32,
    /// Whether a request that got no answer may have left a grant or a place in Redis.
    pub(super) in_doubt: bool,
    pub(super) status: Status,
    pub(super) waker: Option<Waker>,
}

/// A waiter's place in a fair lock's queue in Redis.
pub(super) struct FairPlace {
    pub name: Bytes,
    pub allowance: Duration,
    /// When Redis last gave or renewed it.
    pub renewed: Option<Tick>,
}

pub(super) enum Status {
    Sleeping,
    Asking(Arc<Request>),
    Granted(Grant),
    Failed(Error),
    /// The caller has gone while a request was on its way. What that did is undone when it is over.
    Abandoned(Arc<Request>, Cleanup),
}

pub(in crate::lock) struct Grant {
    pub field: Bytes,
    /// The time from which its lease runs.
    pub sent: Tick,
    /// The number in the reply: a fenced lock's token.
    pub number: i64,
    pub holding: Holding,
    /// If it is part of a streak: set when Redis denies that the field is there.
    pub streak_lost: Option<Arc<SetOnce<()>>>,
    /// Set as the caller takes it from the queue. A shutdown would find it nowhere until it is a hold.
    pub delays_shutdown: Option<watch::Receiver<()>>,
}

impl Waiter {
    pub fn new(
        resource: Arc<Resource>,
        options: LeaseOptions,
        mode: Mode,
        wait: Wait,
    ) -> Box<Self> {
        let arrived = Tick::now();
        let place = (mode == Mode::Wait && resource.traits.family == Family::Fair).then(|| {
            let allowance = resource.context.config.fair_wait_timeout.min(wait.deadline - arrived);
            let (name, allowance) =
                (resource.context.new_owner(), allowance.max(Duration::from_millis(1)));
            FairPlace { name, allowance, renewed: None }
        });
        let (field, status) = (Bytes::new(), Status::Sleeping);
        Box::new(Self {
            resource,
            options,
            mode,
            arrived,
            field,
            place,
            refusals: 0,
            in_doubt: false,
            status,
            waker: None,
        })
    }

    /// For how long its place in a fair queue lasts without renewal, if it has one.
    pub fn allowance(&self) -> Option<Duration> {
        self.place.as_ref().map(|place| place.allowance)
    }

    fn place(&self) -> Option<Place<'_>> {
        self.place.as_ref().map(|FairPlace { name, allowance, renewed }| Place {
            waiter: name,
            allowance: *allowance,
            waited: renewed.unwrap_or(self.arrived).elapsed(),
        })
    }

    fn ttl(&self) -> Duration {
        self.options.ttl(self.resource.context.config.watchdog_timeout)
    }

    /// Whether its hold may share a field with the holds before and after it.
    pub(super) fn may_join_streak(&self) -> bool {
        self.resource.traits.allows_streaks()
            && self.options == LeaseOptions::default()
            && matches!(self.mode, Mode::Wait | Mode::Try)
    }

    pub(super) fn acquire_request(&mut self) -> Request {
        let Resource { kind, context, .. } = &*self.resource;
        if let Some(id) = self.adopted_permit() {
            self.field = id.clone();
        } else if !self.in_doubt || self.field.is_empty() {
            self.field = kind.field(context.new_owner());
        }
        let (lease, place) = (self.ttl(), self.place());
        let step = match &self.mode {
            Mode::Wait | Mode::Try => Step::Acquire { lease, place, writer: None },
            Mode::ReadUnder(writer) => Step::Acquire { lease, place, writer: Some(writer) },
            Mode::Adopt(from) => Step::Adopt { from, lease },
        };
        self.request(kind.step(&self.field, step))
    }

    /// The request that takes or renews its place in a fair queue, if it needs one.
    pub(super) fn place_request(&self) -> Option<Request> {
        Some(self.request(self.resource.kind.step(&self.field, Step::Queue(self.place()?))))
    }

    fn request(&self, operation: Operation) -> Request {
        let persistence =
            if self.mode == Mode::Wait { Persistence::Waiter } else { Persistence::Call };
        Request::new(operation, persistence, self.resource.patience())
    }

    /// A permit that is adopted keeps its id, by which Java may still release it.
    fn adopted_permit(&self) -> Option<&Bytes> {
        match &self.mode {
            Mode::Adopt(id) if self.resource.traits.family == Family::Semaphore => Some(id),
            _ => None,
        }
    }

    /// The request that gives up what it has, or may have, under `field`. That takes `step`, except that an
    /// adopted hold goes back to its owner, and that a latch or an adopted permit leaves nothing to undo.
    pub(super) fn undo(&self, field: &Bytes, step: Step<'_>) -> Option<Request> {
        let Resource { kind, traits, .. } = &*self.resource;
        let operation = match &self.mode {
            _ if traits.family == Family::Latch || self.adopted_permit().is_some() => return None,
            Mode::Adopt(from) => {
                // Adopting never lowers the TTL, so the least lease leaves it as it is.
                kind.step(from, Step::Adopt { from: field, lease: Duration::from_millis(1) })
            }
            _ => kind.step(field, step),
        };
        Some(self.resource.cleanup(operation, self.ttl()))
    }

    /// The request that undoes what it may have left in Redis without a grant, if anything.
    pub(super) fn withdrawal(&self) -> Option<Request> {
        let has_place = self.place.as_ref().is_some_and(|place| place.renewed.is_some());
        if !self.in_doubt && !has_place {
            return None;
        }
        let request = self.undo(&self.field, Step::Withdraw(self.place()))?;
        Some(if self.in_doubt { request.superseding() } else { request })
    }
}
