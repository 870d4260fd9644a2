//! A named object of some kind on some client: what every handle points to.

use std::{sync::Arc, time::Duration};

use bytes::Bytes;

use super::{Engine, receipts::Lent};
use crate::{
    Error, Result,
    clock::Tick,
    protocol::{Effect, Expiry, Family, Kind, Names, Operation, Receipt, Reply, Traits},
    redis::{Job, Outcome, Side},
};

const LONGEST_NAME: usize = 64 * 1024;
/// A request with a receipt is retried for no longer than half the receipt's life.
const LONGEST_RETRY: Duration = Duration::from_secs(60);

pub(crate) struct Target {
    pub engine: Arc<Engine>,
    /// As the caller gave it, before the name mapper.
    pub name: Arc<str>,
    pub kind: Arc<dyn Kind>,
    pub traits: Traits,
    pub(super) gate_key: (Family, Bytes),
    /// Why the name cannot be used. Handles are made without I/O or errors, so each call reports it.
    flaw: Option<&'static str>,
}

impl Target {
    /// Maps and checks the name, and has `make` build the kind on it.
    pub fn new<K: Kind + 'static>(
        engine: &Arc<Engine>,
        name: &str,
        make: impl FnOnce(Names) -> K,
    ) -> (Arc<Self>, Arc<K>) {
        let check = |name: &str| match name.len() {
            0 => Some("the name is empty"),
            1..=LONGEST_NAME => None,
            _ => Some("the name is longer than 64 KiB"),
        };
        let mapper = engine.config().name_mapper.as_ref().filter(|_| check(name).is_none());
        let mapped = mapper.map(|mapper| mapper(name));
        let key = mapped.as_deref().unwrap_or(name);
        let mut flaw = check(key);
        let kind = Arc::new(make(Names::new(if flaw.is_none() { key } else { "" }, &engine.id)));
        let (names, traits) = (kind.names(), kind.traits());
        let scattered =
            !names.share_a_slot() || traits.family == Family::Latch && names.has_braces();
        if flaw.is_none() && scattered && engine.transport.is_cluster() {
            flaw =
                Some("its braces put Redisson's companion keys or channel in another cluster slot");
        }
        let name = match name.len() {
            0..=LONGEST_NAME => name.into(),
            _ => name.chars().take(256).collect::<String>().into(),
        };
        let gate_key = (traits.family, names.key.clone());
        (
            Arc::new(Self {
                engine: engine.clone(),
                name,
                kind: kind.clone(),
                traits,
                gate_key,
                flaw,
            }),
            kind,
        )
    }

    /// The same object, held in another way.
    pub fn with_kind(&self, kind: impl Kind + 'static) -> Arc<Self> {
        Arc::new(Self {
            engine: self.engine.clone(),
            name: self.name.clone(),
            traits: kind.traits(),
            kind: Arc::new(kind),
            gate_key: self.gate_key.clone(),
            flaw: self.flaw,
        })
    }

    pub fn key(&self) -> &Bytes {
        &self.gate_key.1
    }

    /// Whether a call may begin.
    pub fn check(&self) -> Result<()> {
        self.flaw.map_or(Ok(()), |flaw| Err(self.invalid(flaw)))?;
        self.engine.transport.check_open().map_err(|closed| closed.harmless(&self.name))
    }

    /// For how long a request that somebody waits for is retried.
    pub(super) fn patience(&self) -> Duration {
        let config = self.engine.config();
        let patience = config.outage_timeout.max(config.response_timeout);
        if self.traits.expiry == Expiry::Never { patience.min(LONGEST_RETRY) } else { patience }
    }

    /// For how long the release of a hold with this much lease is retried.
    pub(super) fn patience_for(&self, lease: Duration) -> Duration {
        if self.traits.expiry == Expiry::Never { LONGEST_RETRY } else { self.patience().max(lease) }
    }

    pub(super) fn response_deadline(&self) -> Tick {
        Tick::now() + self.engine.config().response_timeout
    }

    /// A job that nobody waits for and that the process should not end without.
    pub(super) fn owed(self: &Arc<Self>, operation: Operation, lease: Duration) -> Arc<Job> {
        let (job, target) = (Job::new(operation, self.patience_for(lease)), self.clone());
        job.then(self.engine.transport.debt(), move |outcome| {
            if let Err(failure) = outcome {
                super::observe::release_failed(&target, failure);
            }
        });
        job
    }

    /// Sends an operation, and gives it the response timeout.
    pub(super) async fn send(self: &Arc<Self>, operation: Operation) -> Outcome {
        self.send_keeping(operation, ()).await
    }

    /// As `send`. `kept` lives until the operation can no longer be sent.
    async fn send_keeping(
        self: &Arc<Self>,
        operation: Operation,
        kept: impl Send + 'static,
    ) -> Outcome {
        let (target, effect) = (self.clone(), operation.effect);
        let job =
            Sent(Job::new(operation, self.engine.config().response_timeout.min(LONGEST_RETRY)));
        job.0.then(None, move |outcome| {
            let _kept = kept;
            // The caller has been told that the outcome is unknown. From here on it does not change.
            if effect != Effect::Reads && outcome.as_ref().is_err_and(|failure| failure.uncertain) {
                let fence =
                    target.owed(target.kind.names().remove("query.nothing"), Duration::ZERO);
                fence.fence();
                target.engine.transport.submit(Side::Caller, &[&fence]);
            }
        });
        self.engine.transport.submit(Side::Caller, &[&job.0]);
        job.0.outcome_by(self.response_deadline()).await
    }

    /// Runs an operation that belongs to no hold.
    pub async fn call(self: &Arc<Self>, operation: Operation) -> Result<Reply> {
        self.call_keeping(operation, ()).await
    }

    /// Runs an operation that needs a receipt, and returns its number.
    pub async fn call_once(
        self: &Arc<Self>,
        make: impl FnOnce(&Receipt) -> Operation,
    ) -> Result<i64> {
        let receipt = self.lend_receipt();
        let reply = self.call_keeping(make(receipt.as_ref()), receipt).await?;
        self.number(reply)
    }

    async fn call_keeping(
        self: &Arc<Self>,
        operation: Operation,
        kept: impl Send + 'static,
    ) -> Result<Reply> {
        self.check()?;
        let reads = operation.effect == Effect::Reads;
        match self.send_keeping(operation, kept).await.map(|answer| answer.reply) {
            Ok(reply @ (Reply::Foreign(_) | Reply::Invalid(_))) => Err(self.rejected(reply)),
            Ok(reply) => Ok(reply),
            Err(failure) if reads => Err(failure.harmless(&self.name)),
            Err(failure) => Err(failure.lasting(&self.name)),
        }
    }

    pub fn lend_receipt(&self) -> Lent {
        self.engine.receipts.lend(self.kind.names())
    }

    pub fn number(&self, reply: Reply) -> Result<i64> {
        if let Reply::Done(number) = reply { Ok(number) } else { Err(self.rejected(reply)) }
    }

    pub fn busy(&self) -> Error {
        Error::Busy { name: self.name.to_string() }
    }

    pub fn lost(&self, cause: &str) -> Error {
        Error::Lost { name: self.name.to_string(), cause: cause.to_owned() }
    }

    pub fn invalid(&self, cause: impl Into<String>) -> Error {
        Error::Invalid { name: self.name.to_string(), cause: cause.into() }
    }

    pub(super) fn deadlock(&self, cause: &str) -> Error {
        Error::Deadlock { name: self.name.to_string(), cause: cause.to_owned() }
    }

    /// The error for a reply that is not what the operation set out to get.
    pub fn rejected(&self, reply: Reply) -> Error {
        let name = self.name.to_string();
        match reply {
            Reply::Foreign(found) => Error::ForeignKey { name, found },
            Reply::Invalid(cause) => Error::Invalid { name, cause },
            other => Error::Refused { name, cause: format!("unexpected reply {other:?}") },
        }
    }
}

/// A job that is no longer retried once its caller has gone.
struct Sent(Arc<Job>);

impl Drop for Sent {
    fn drop(&mut self) {
        self.0.cancel();
    }
}
