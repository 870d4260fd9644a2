//! What becomes of a request after each reply: it finishes, goes on to its next part, or is sent again.

use std::time::Duration;

use super::{
    call::{Flags, Item, Part},
    failure::{Failure, error_code, is_command_unavailable},
    node::{Destination, Node},
    server::{SLOTS, announced},
};
use crate::{clock::Tick, protocol::Reply, state::Persistence};

/// Keys are mostly apart only for a moment, and one call on both is better than several.
const IN_PARTS_AFTER: Duration = Duration::from_millis(200);

/// Where an error came from.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Source {
    /// The operation itself, inside the script.
    Operation,
    /// A call that had only this operation.
    OwnCall,
    /// A call that had others too, whose error it may be.
    SharedCall,
}

/// Gives a request its reply. If that was the reply of a part, it sends the next part.
pub(super) fn deliver(node: &Node, mut item: Item, reply: Reply, sent: Tick) {
    let (Some(part), Some(parts)) = (item.part.take(), &item.request.operation.parts) else {
        return item.request.answer(reply, sent);
    };
    let Part { mut replies, first_sent, .. } = *part;
    let first_sent = first_sent.min(sent);
    match reply {
        Reply::Done(number) => {
            replies.push(number);
            let Some(operation) = parts(&replies) else {
                return item.request.answer(reply, first_sent);
            };
            item.part = Some(Box::new(Part { operation, replies, first_sent }));
        }
        // It starts again as a whole.
        Reply::Changed => {}
        _ => return item.request.answer(reply, first_sent),
    }
    resend(node, item, Destination::Usual);
}

/// Sends again a request whose last copy did not run.
pub(super) fn resend(node: &Node, item: Item, to: Destination) {
    item.request.retry(|retry| retry.returned(false));
    let _ = node.shared.retries.send((item, to));
}

/// Deals with a request that met `error`. Fails if the connection should be given up.
pub(super) fn recover(
    node: &Node,
    mut item: Item,
    error: &str,
    source: Source,
) -> Result<(), Failure> {
    let (server, code) = (&node.address, error_code(error));
    let (refused, passing) = (Failure::refused(server, error), Failure::unreachable(server, error));
    let is_cleanup = item.request.retry(|retry| retry.persistence() == Persistence::Cleanup);
    // A script is told the last when it reaches for a key that has left.
    let is_migrating = matches!(code, "ASK" | "TRYAGAIN") || error.contains("non local key");
    let (mut to, mut connection) = (Destination::Usual, Ok(()));
    match code {
        "NOSCRIPT" => item.flags.with_source = true,
        "MOVED" | "ASK" if !node.is_in_cluster() => {
            let remedy = "it is a cluster node; connect with a redis-cluster:// URL";
            return fail(&item, Failure::refused(server, remedy));
        }
        _ if is_migrating && !item.flags.migrating => {
            item.flags = Flags { alone: true, migrating: true, ..item.flags };
        }
        "MOVED" | "ASK" => match redirect(node, error) {
            Some(destination) => to = destination,
            None => return fail(&item, refused),
        },
        _ if is_migrating => {
            item.request.note(passing);
            start_parts(&mut item);
        }
        "CROSSSLOT" | "NOPERM" if source == Source::SharedCall => item.flags.alone = true,
        // The address may lead to a new master by now, or the login may have expired.
        _ if code == "NOAUTH" || error.contains("READONLY") => {
            item.request.note(refused.clone());
            connection = Err(refused);
        }
        _ if matches!(code, "LOADING" | "BUSY" | "MASTERDOWN" | "CLUSTERDOWN")
            || source == Source::Operation
                && ["hash slot", "cluster is down"].iter().any(|words| error.contains(words)) =>
        {
            node.shared.check_topology.notify_one();
            item.request.note(passing);
        }
        // These end when the server has replicas, memory or a disk again.
        "NOREPLICAS" => item.request.note(refused),
        "OOM" | "MISCONF" if is_cleanup => item.request.note(refused),
        "OOM" | "MISCONF" | "CROSSSLOT" => return fail(&item, refused),
        _ if source == Source::Operation || is_command_unavailable(error) => {
            return fail(&item, refused);
        }
        // This is not one of the errors with which Redis turns a call away. A proxy may have sent it
        // after it had passed the call on.
        _ => {
            item.request.retry(|retry| retry.returned(true));
            item.request.note(passing);
            item.flags.alone = true;
        }
    }
    resend(node, item, to);
    connection
}

/// Ends the request. The connection stays.
fn fail(item: &Item, failure: Failure) -> Result<(), Failure> {
    item.request.retry(|retry| retry.returned(false));
    item.request.fail(failure);
    Ok(())
}

fn start_parts(item: &mut Item) {
    if item.part.is_none()
        && item.request.created.elapsed() >= IN_PARTS_AFTER
        && let Some(operation) = item.request.operation.parts.as_ref().and_then(|parts| parts(&[]))
    {
        item.part =
            Some(Box::new(Part { operation, replies: Vec::new(), first_sent: Tick::NEVER }));
    }
}

/// Reads `MOVED <slot> <host>:<port>`, or the same with `ASK`.
fn redirect(from: &Node, error: &str) -> Option<Destination> {
    let mut words = error.split(' ');
    let (code, slot) = (words.next()?, words.next()?.parse().ok()?);
    let (host, port) = words.next()?.rsplit_once(':')?;
    let address = announced(from.config(), host, port.parse().ok()?, &from.address)?;
    match code {
        "ASK" => Some(Destination::Ask(address)),
        _ => (usize::from(slot) < SLOTS).then_some(Destination::Moved(slot, address)),
    }
}
