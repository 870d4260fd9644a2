//! One call's way to a new hold, on the caller's side: it joins the wait queue, and waits for a grant
//! or its deadline.

use std::{future::poll_fn, sync::Arc, time::Duration};

use tracing::Instrument;

use super::{
    client::ClientState,
    entry::Entry,
    exit,
    held::{HeldLock, lease_of},
    queue::{Grant, Mode, Queue, Waiter},
    resource::Resource,
    telemetry,
    wait::{CallSite, FIRST_ANSWER, Wait},
};
use crate::{
    clock::Tick,
    error::{Error, Result},
    protocol::{Kind, Names},
    redis::Failure,
    state::{LeaseOptions, Ticket},
};

/// How often a call asks again when its lease had run out by the time that it saw the grant.
const MOST_LATE_GRANTS: u32 = 2;

/// What every public handle has: an object on a client, and how its holds should last.
#[derive(Clone)]
pub(crate) struct Handle {
    pub client: Arc<ClientState>,
    pub resource: Arc<Resource>,
    pub options: LeaseOptions,
}

impl Handle {
    /// See [`Resource::new`].
    pub fn new<K: Kind + 'static>(
        client: &Arc<ClientState>,
        name: &str,
        make: impl FnOnce(Names) -> K,
    ) -> (Self, Arc<K>) {
        let (resource, kind) = Resource::new(&client.context, name, make);
        (Self { client: client.clone(), resource, options: LeaseOptions::default() }, kind)
    }

    /// The same object, held in another way.
    pub fn with_kind(&self, kind: impl Kind + 'static) -> Self {
        Self {
            client: self.client.clone(),
            resource: self.resource.with_kind(kind),
            options: self.options,
        }
    }

    /// Takes a new hold. If this future is dropped, whatever it did in Redis is undone.
    pub async fn acquire(&self, wait: Wait) -> Result<Entry> {
        self.acquire_as(if wait.waits { Mode::Wait } else { Mode::Try }, wait).await
    }

    pub async fn acquire_as(&self, mode: Mode, wait: Wait) -> Result<Entry> {
        let (queue, mut grant) = self.grant(mode, wait).await?;
        let _delays_shutdown = grant.delays_shutdown.take();
        let (resource, holds) = (&self.resource, &self.client.holds);
        let entry = Entry::first(HeldLock::begin(
            resource,
            queue,
            holds,
            grant,
            self.options,
            wait.location,
        ));
        // Checked after it is among the client's holds, where a shutdown would find it.
        resource.check().map(|()| entry)
    }

    /// Waits for a latch to open. Nothing is held afterwards.
    pub async fn pass(&self, wait: Wait) -> Result<()> {
        let (queue, grant) =
            self.grant(if wait.waits { Mode::Wait } else { Mode::Try }, wait).await?;
        queue.end_hold(grant.holding, false);
        Ok(())
    }

    async fn grant(&self, mode: Mode, wait: Wait) -> Result<(Arc<Queue>, Grant)> {
        self.resource.check()?;
        self.options.check(&self.resource.name)?;
        let mut attempt = Attempt {
            handle: self,
            wait,
            site: CallSite::here(wait.location),
            started: Tick::now(),
            place: None,
            contended: false,
            result: None,
        };
        let result = attempt.run(mode).instrument(telemetry::acquire_span(&self.resource)).await;
        attempt.result = Some(result.as_ref().map(drop).map_err(Error::clone));
        result
    }
}

/// `Ok(None)` is a grant that came too late to be used.
type Granted = Result<Option<Grant>>;

struct Attempt<'a> {
    handle: &'a Handle,
    wait: Wait,
    site: CallSite,
    started: Tick,
    /// Set while it has an entry in the queue.
    place: Option<(Arc<Queue>, Ticket)>,
    /// Whether it has had to wait.
    contended: bool,
    result: Option<Result<()>>,
}

impl Attempt<'_> {
    async fn run(&mut self, mode: Mode) -> Result<(Arc<Queue>, Grant)> {
        let Handle { client, resource, options } = self.handle;
        // A call that does not wait must still leave other clients their gap, or a loop of tries
        // would starve them. That takes two round trips and a millisecond at most.
        if mode == Mode::Try
            && let Some(queue) = client.queues.get(resource)
        {
            resource.context.timers.sleep_until(queue.gap_ends()).await;
        }
        for _ in 0..=MOST_LATE_GRANTS {
            let waiter = Waiter::new(resource.clone(), *options, mode.clone(), self.wait);
            let allowance = waiter.allowance();
            let (queue, ticket) = client.queues.enqueue(resource, waiter);
            self.place = Some((queue.clone(), ticket));
            let grant = match self.until_deadline(&queue, ticket, allowance).await {
                Some(result) => result?,
                None => self.after_deadline(&queue, ticket).await?,
            };
            self.place = None;
            match grant {
                Some(grant) => return Ok((queue, grant)),
                None => queue.abandon(ticket),
            }
        }
        Err(resource.lost("its lease ran out before the grant arrived (use a longer lease)"))
    }

    /// Waits for as long as the caller allows. Meanwhile it renews a place in a fair queue, which lasts for
    /// `allowance`, and warns once if the caller waits for a guard of its own.
    async fn until_deadline(
        &mut self,
        queue: &Arc<Queue>,
        ticket: Ticket,
        allowance: Option<Duration>,
    ) -> Option<Granted> {
        let (resource, site) = (&self.handle.resource, self.site);
        let mut warn_at = queue.held_by(site).map_or(Tick::NEVER, |_| self.wait.warn_at);
        loop {
            let renew_place_at =
                allowance.map_or(Tick::NEVER, |time| Tick::now() + (time / 3).max(FIRST_ANSWER));
            let alarm = self.wait.deadline.min(warn_at).min(renew_place_at);
            if let Some(result) = self.grant_by(queue, ticket, alarm).await {
                return Some(result);
            } else if alarm == warn_at {
                warn_at = Tick::NEVER;
                if let Some(guard) = queue.held_by(site) {
                    telemetry::waits_on_itself(resource, guard.location, site.location);
                }
            } else if alarm == renew_place_at {
                queue.keep_place(ticket);
            } else {
                return None;
            }
        }
    }

    /// A wait must not fail where a try would succeed. So a call that Redis has not answered yet leaves other
    /// clients their gap, as a try does, and then gets one answer.
    async fn after_deadline(&mut self, queue: &Arc<Queue>, ticket: Ticket) -> Granted {
        if let Some(result) = self.grant_by(queue, ticket, queue.gap_ends()).await {
            return result;
        }
        let (answer_by, resource) = (queue.stop_waiting(ticket), &self.handle.resource);
        self.grant_by(queue, ticket, answer_by).await.unwrap_or_else(|| {
            let failure = queue.why_overdue(ticket);
            Err(failure.map_or_else(|| resource.busy(), |failure| failure.harmless(&resource.name)))
        })
    }

    /// The call's result, unless `deadline` comes first.
    async fn grant_by(&mut self, queue: &Queue, ticket: Ticket, deadline: Tick) -> Option<Granted> {
        let Handle { resource, options, .. } = self.handle;
        let is_usable = |grant: &Grant| {
            let is_gone = grant.streak_lost.as_ref().is_some_and(|lost| lost.initialized());
            !is_gone && lease_of(resource, *options, grant).is_valid(Tick::now())
        };
        let granted = poll_fn(|cx| {
            let was_contended = self.contended;
            let result = queue.poll_grant(ticket, self.site, &mut self.contended, is_usable, cx);
            if self.contended && !was_contended {
                telemetry::waiting(resource);
            }
            result.map_err(|error| {
                error.unwrap_or_else(|| Failure::shut_down().harmless(&resource.name))
            })
        });
        resource.context.timers.until(deadline, granted).await
    }
}

/// Failure, time-out and cancellation are one path: the queue undoes what the call did.
impl Drop for Attempt<'_> {
    fn drop(&mut self) {
        let (resource, waited) = (&self.handle.resource, self.started.elapsed());
        if self.contended {
            telemetry::stopped_waiting(resource);
        }
        match &self.result {
            Some(Ok(())) => telemetry::acquired(resource, waited, self.contended),
            Some(Err(error)) => telemetry::gave_up(resource, waited, self.contended, Some(error)),
            None => telemetry::gave_up(resource, waited, self.contended, None),
        }
        if let Some((queue, ticket)) = self.place.take() {
            queue.abandon(ticket);
            exit::wait_when_runtime_ends();
        }
    }
}
