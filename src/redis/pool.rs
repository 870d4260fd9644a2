//! Keeps connections open for one of a node's send queues.
//!
//! One is enough until replicas must acknowledge. Redis reads nothing behind a `WAIT`, so requests on other
//! names would then each lose a round trip. When that happens, further connections are opened. They end
//! together with the first.

use std::{convert::Infallible, future::pending, rc::Rc, time::Duration};

use futures_util::{FutureExt, StreamExt, stream::FuturesUnordered};

use super::{
    connection::{Connection, Purpose},
    failure::{Failure, Fault},
    node::{Destination, Node},
    pipeline::Pipeline,
    recovery,
    request::Route,
    send_queue::SendQueue,
};

/// More would gain little for a few callers, and make the batches of many callers small.
const MOST_CONNECTIONS: usize = 4;

/// Serves the queue until the node is retired.
pub(super) async fn run(node: Rc<Node>, route: Route) {
    let queue = node.queue(route);
    let session = async || {
        let opened = tokio::select! {
            opened = node.until_rival(open(&node, route)) => opened.flatten(),
            never = expire_queued(queue) => match never {},
        };
        // A refused login is final. After any other refusal, the next connection may do.
        let is_final = opened.as_ref().is_err_and(|failure| failure.fault == Fault::Refused);
        let (failure, was_of_use) = match opened {
            Ok((first, is_master)) => {
                if route == Route::Commands {
                    node.set_up(is_master);
                }
                let served = node.until_rival(serve(&node, route, first)).await;
                served.unwrap_or_else(|failure| (failure, true))
            }
            Err(failure) => (failure, false),
        };
        tracing::debug!(server = %node.address, cause = &*failure.cause, "no connection");
        if route == Route::Commands {
            node.set_down(failure.clone());
        }
        node.shared.check_topology.notify_one();
        queue.expire(Some(&failure), is_final);
        was_of_use
    };
    let serving = async {
        // Most holds are never renewed, so that connection is opened when the first is.
        if route == Route::Renewals {
            queue.pushed.notified().await;
        }
        node.shared.connector.reconnect_forever(session).await;
    };
    node.until_retired(serving).await;
    for item in queue.take_all() {
        recovery::resend(&node, item, Destination::Usual);
    }
}

/// Returns why a connection was given up, and whether it was of any use.
async fn serve(node: &Node, route: Route, first: Connection) -> (Failure, bool) {
    let server = node.server();
    let serve_another = async |number| match open(node, route).await {
        // An address can come to lead to another server, and one client must not grant on two.
        // A replica has its master's replication id, so the role is checked too.
        Ok((another, true)) if server.is_some() && node.server() == server => {
            Pipeline::new(node, route, number, another).serve().await
        }
        // The others carry on, and this one is not tried again.
        _ => pending().await,
    };
    let mut pipelines = FuturesUnordered::new();
    pipelines.push(Pipeline::new(node, route, 0, first).serve().boxed_local());
    loop {
        let may_grow = route == Route::Commands && pipelines.len() < MOST_CONNECTIONS;
        tokio::select! {
            Some(ended) = pipelines.next() => return ended,
            () = node.queue(route).lacks_connection.notified(), if may_grow => {
                pipelines.push(serve_another(pipelines.len()).boxed_local());
            }
        }
    }
}

/// Also returns whether the server is a master.
async fn open(node: &Node, route: Route) -> Result<(Connection, bool), Failure> {
    let connector = &node.shared.connector;
    let purpose = if route == Route::Commands { Purpose::Commands } else { Purpose::Renewals };
    let connection = connector.open(&node.address, purpose).await?;
    let limit = connector.handshake_timeout(purpose).min(node.config().response_timeout);
    let is_master = node.check(&connection, limit).await?;
    Ok((connection, is_master))
}

/// Ends the requests whose time runs out while a connection takes long to open.
async fn expire_queued(queue: &SendQueue) -> Infallible {
    loop {
        tokio::time::sleep(Duration::from_millis(250)).await;
        queue.expire(None, false);
    }
}
