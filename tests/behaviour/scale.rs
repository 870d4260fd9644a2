//! Ten thousand waiters are all served, over a fixed number of connections.

use futures_util::future::try_join_all;
use redisson_lock::Client;
use testkit::{Server, eventually_async};
use tokio::task::JoinSet;

use crate::harness::{LONG, PROCESSORS, census, patient_config, unless_idle};

const WAITERS: usize = 10_000;
/// For commands, renewals and subscriptions.
const CONNECTIONS: usize = 3;

/// Spreads the waiters over `names` locks that another client holds at first.
async fn all_are_served(names: usize) {
    let _alone = PROCESSORS.write().await;
    let server = Server::start();
    let connect = async || Client::with_config(patient_config(&server.url(), LONG)).await.unwrap();
    let (holder, name) = (connect().await, |number| format!("job:{}", number % names));
    let hold = async |number| holder.get_lock(name(number)).lock().await;
    let guards = try_join_all((0..names).map(hold)).await.unwrap();

    let mut raw = server.raw();
    let mut connections = || {
        let info = raw.cmd(&["INFO", "stats"]);
        info.field("total_connections_received").unwrap().parse::<usize>().unwrap()
    };
    let before = connections();
    let (client, mut waiters) = (connect().await, JoinSet::new());
    for number in 0..WAITERS {
        let lock = client.get_lock(name(number));
        waiters.spawn(async move { lock.run(async |_| ()).await });
    }
    eventually_async("they wait", async || census(&client, "subscriptions") == names).await;
    assert!(waiters.try_join_next().is_none());
    drop(guards);
    assert_eq!(waiters.join_all().await.into_iter().map(Result::unwrap).count(), WAITERS);
    // The holder, too, may have connected for renewals meanwhile.
    let made = connections() - before;
    assert!(made <= CONNECTIONS + 1, "{made} connections");
    eventually_async("nothing is left", async || unless_idle(&client).is_none()).await;
    assert_eq!(raw.cmd(&["DBSIZE"]).int(), 0);
}

#[tokio::test]
async fn on_one_name() {
    all_are_served(1).await;
}

#[tokio::test]
async fn on_a_name_each() {
    all_are_served(WAITERS).await;
}
