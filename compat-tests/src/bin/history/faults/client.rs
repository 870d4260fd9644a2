//! Faults of one worker and of its network. All of them are inside the promise.

use std::{thread::sleep, time::Duration};

use anyhow::Result;
use clap::ValueEnum;
use fastrand::Rng;
use testkit::Fault;

use super::{deal, rest, span};
use crate::{
    contender::{Contender, Stage},
    record::{Incident, LEASE, now},
    run::wait_for,
};

#[derive(Clone, Copy, Debug, ValueEnum)]
enum ClientFault {
    LostRequest,
    LostReply,
    CutBeforeRequest,
    CutBeforeReply,
    SlowReply,
    LateCopy,
    Repeat,
    CutAll,
    CutSubscribers,
    Refusal,
    Silence,
    StopHolder,
    KillHolder,
}
use ClientFault::*;

/// The operations that a trap waits for. One call carries many, so the rest are hit as well.
/// A `*` stands for any kind of lock.
const OPERATIONS: [&str; 9] = [
    "lock.acquire",
    "lock.release",
    "*.renew",
    "*.set_count",
    "fair.acquire",
    "fenced.acquire",
    "rw.read_acquire",
    "rw.write_acquire",
    "rw.read_release",
];

/// Troubles `worker` while `go_on` holds, and leaves it and its network in working order.
pub fn inject(
    worker: &mut Contender,
    mut rng: Rng,
    go_on: impl Fn() -> bool,
) -> Result<Vec<Incident>> {
    let mut incidents = Vec::new();
    // A JVM takes seconds to start, so it is killed less often.
    let mut deck = ClientFault::value_variants().repeat(if worker.is_java() { 3 } else { 1 });
    deck.retain(|kind| !matches!(kind, KillHolder));
    deck.push(KillHolder);
    for kind in deal(deck, rng.fork()) {
        rest(&mut rng);
        // Drawn in any case, so that timing does not change the rest of the schedule.
        let (span, operation) = (span(&mut rng), OPERATIONS[rng.usize(..OPERATIONS.len())]);
        while go_on() && worker.stage() == Stage::Starting {
            sleep(Duration::from_millis(20));
        }
        if !go_on() {
            break;
        }
        let start = now();
        let word = if worker.is_java() { "EVALSHA" } else { operation };
        if strike(worker, kind, word, span)? {
            let target = worker.label.clone();
            incidents.push(Incident { kind: format!("{kind:?}"), target, start, end: now() });
        }
    }
    Ok(incidents)
}

/// Returns whether the fault met anything.
fn strike(worker: &mut Contender, kind: ClientFault, word: &str, span: Duration) -> Result<bool> {
    let relay = &worker.relay;
    let trap = |fault| {
        let trap = relay.on_request(&[word], fault);
        wait_for(LEASE, || trap.is_sprung())
    };
    let lasting = |begin: &dyn Fn(), end: &dyn Fn()| {
        begin();
        sleep(span);
        end();
        true
    };
    Ok(match kind {
        LostRequest => trap(Fault::DropRequest),
        LostReply => trap(Fault::DropReply),
        CutBeforeRequest => trap(Fault::CutBeforeRequest),
        CutBeforeReply => trap(Fault::CutBeforeReply),
        SlowReply => trap(Fault::DelayReply(span)),
        Repeat => trap(Fault::Repeat),
        // The client retries on a new connection while the first copy is still on its way.
        LateCopy => trap(Fault::DelayRequest(span)) && lasting(&|| _ = relay.cut_all(), &|| ()),
        CutAll => relay.cut_all() > 0,
        CutSubscribers => relay.cut_subscribers() > 0,
        Refusal => lasting(&|| relay.refuse(), &|| relay.come_back()),
        Silence => lasting(&|| relay.go_silent(), &|| relay.come_back()),
        StopHolder => lasting(&|| worker.process.pause(), &|| worker.process.resume()),
        KillHolder => worker.replace().map(|()| true)?,
    })
}
