//! Two threads can reach a name's local queue in another order than they called.

use std::{
    io,
    pin::pin,
    sync::{Arc, Barrier, Once},
};

use futures_util::poll;
use redisson_lock::Client;
use testkit::{PATIENCE, Server};
use tokio::{sync::Notify, task::block_in_place, time::timeout};
use tracing::{Level, instrument::WithSubscriber};
use tracing_subscriber::fmt::format::FmtSpan;

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_waiter_that_was_overtaken_on_its_way_into_the_queue_still_asks() {
    let server = Server::start();
    let connect = async || Client::connect(&server.url()).await.unwrap();
    let held = connect().await.get_lock("job").lock().await.unwrap();
    let lock = connect().await.get_lock("job");

    // A call opens its span just before it lines up, and logs just after.
    let (stop, lined_up) = (Arc::new(Barrier::new(2)), Arc::new(Notify::new()));
    let (its_stop, it_lined_up, span) = (stop.clone(), lined_up.clone(), Once::new());
    let log = move || {
        if span.is_completed() {
            it_lined_up.notify_one();
        }
        span.call_once(|| (0..2).for_each(|_| _ = its_stop.wait()));
        io::sink()
    };
    let stopping = tracing_subscriber::fmt()
        .with_max_level(Level::DEBUG)
        .with_span_events(FmtSpan::NEW)
        .with_writer(log)
        .finish();
    let cycle = async |lock: redisson_lock::Lock| lock.lock().await?.unlock().await;
    let first = tokio::spawn(cycle(lock.clone()).with_subscriber(stopping));
    block_in_place(|| stop.wait());

    let mut second = pin!(cycle(lock.clone()));
    assert!(poll!(&mut second).is_pending());
    block_in_place(|| stop.wait());
    lined_up.notified().await;
    // Its reply follows the second's refusal.
    assert!(lock.is_locked().await.unwrap());
    held.unlock().await.unwrap();
    let (first, second) = timeout(PATIENCE, async { tokio::join!(first, second) }).await.unwrap();
    assert!(matches!((first, second), (Ok(Ok(())), Ok(()))));
}
