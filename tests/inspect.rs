//! `Client::inspect` and `Client::list_locks`.

use std::time::Duration;

use redisson_lock::{Client, Config, Error, LockKind, Owner};
use testkit::{Deployment, Options, Server, eventually_async};

async fn names(client: &Client, pattern: &str) -> Vec<String> {
    client.list_locks(pattern).await.unwrap().into_iter().map(|lock| lock.name).collect()
}

#[tokio::test]
async fn each_kind_is_told_with_its_holder() {
    let server = Server::start();
    let client = Client::connect(&server.url()).await.unwrap();
    for (lock, kind) in [
        (client.get_lock("plain"), LockKind::Exclusive),
        (client.get_fenced_lock("fenced"), LockKind::Fenced),
        (client.get_read_write_lock("read").read_lock(), LockKind::Read),
        (client.get_read_write_lock("write").write_lock(), LockKind::Write),
        (client.get_timestamp_lock("timestamp"), LockKind::Timestamp),
    ] {
        let lock = lock.with_owner(&Owner::new()).with_lease(Duration::from_secs(600));
        let (outer, inner) = (lock.lock().await.unwrap(), lock.lock().await.unwrap());
        let status = client.inspect(lock.name()).await.unwrap().unwrap();
        let [holder] = &status.holders[..] else { panic!("{status:?}") };
        assert_eq!((status.kind, status.token), (kind, outer.token()));
        assert_eq!((&*holder.owner, holder.count), (outer.owner(), 2));
        assert!((500..=600).contains(&holder.remaining.as_secs()), "{status:?}");
        inner.unlock().await.unwrap();
        outer.unlock().await.unwrap();
        assert_eq!(client.inspect(lock.name()).await.unwrap(), None);
    }
}

#[tokio::test]
async fn a_writer_comes_before_its_read_hold() {
    let server = Server::start();
    let client = Client::connect(&server.url()).await.unwrap();
    let (both, owner) = (client.get_read_write_lock("rw"), Owner::new());
    let writing = both.write_lock().with_owner(&owner).lock().await.unwrap();
    let reading = both.read_lock().with_owner(&owner).lock().await.unwrap();
    let holders = client.inspect("rw").await.unwrap().unwrap().holders;
    let owners: Vec<_> = holders.iter().map(|holder| &holder.owner).collect();
    assert_eq!(owners, [writing.owner(), reading.owner()]);
}

#[tokio::test]
async fn a_long_queue_is_counted_and_its_start_is_shown() {
    let server = Server::start();
    let client = Client::connect(&server.url()).await.unwrap();
    let lock = client.get_fair_lock("fair");
    let _guard = lock.lock().await.unwrap();
    for lock in vec![lock; 120] {
        tokio::spawn(async move { lock.lock().await.map(drop) });
    }
    let status = async || client.inspect("fair").await.unwrap().unwrap();
    eventually_async("all are queued", async || status().await.queued == 120).await;
    let first = server.cmd(&["LRANGE", "redisson_lock_queue:{fair}", "0", "99"]).texts();
    assert_eq!((status().await.kind, status().await.waiters), (LockKind::Fair, first));
}

#[tokio::test]
async fn other_data_is_no_lock() {
    let server = Server::start();
    let client = Client::connect(&server.url()).await.unwrap();
    let owner = "0c6f1c5e-7a0b-4c57-9a51-3d1f2b6e8a10:1";
    for command in [
        &["HSET", "user", "name", "Ada"][..],
        &["HSET", "file", "mode", "read", "size", "3"],
        &["HSET", "scores", owner, "1", "bonus", "2"],
        &["SET", "date", "9999999999999"],
        &["RPUSH", "jobs", owner],
    ] {
        server.cmd(command);
        assert!(matches!(client.inspect(command[1]).await, Err(Error::ForeignKey { .. })));
    }
    let _guard = client.get_lock("real").lock().await.unwrap();
    assert_eq!(names(&client, "*").await, ["real"]);
}

#[tokio::test]
async fn a_list_covers_every_page_of_every_master() {
    let cluster = Deployment::cluster();
    let client = Client::connect(&cluster.url()).await.unwrap();
    let expected: Vec<_> = (0..2500).map(|number| format!("job:{number:04}")).collect();
    let all = expected.iter().map(String::as_str).chain(["other"]);
    let locks: Vec<_> = all.map(|name| client.get_lock(name)).collect();
    let mut guards = Vec::new();
    for some in locks.chunks(100) {
        guards.push(futures_util::future::try_join_all(some.iter().map(|lock| lock.lock())).await);
    }
    cluster.cmd("job:}", &["HSET", "job:}", "braces", "that no lock may have"]);
    assert_eq!(names(&client, "job:*").await, expected);
    assert!(cluster.masters().iter().all(|node| node.calls("scan") > 1 && node.calls("keys") == 0));
}

#[tokio::test]
async fn a_list_sees_through_the_name_mapper() {
    let server = Server::start();
    let config = Config::from_url(&server.url()).unwrap().with_database(3);
    let plain = Client::with_config(config.clone()).await.unwrap();
    let mapped = config.clone().with_name_mapper(|name| format!("[app]:{name}:*"));
    let mapped = Client::with_config(mapped).await.unwrap();
    let _guards = (mapped.get_lock("job").lock().await, plain.get_lock("a:job:b").lock().await);
    assert_eq!(names(&mapped, "j*b").await, ["job"]);
    assert_eq!(names(&plain, "*").await, ["[app]:job:*", "a:job:b"]);
    let shouting = Client::with_config(config.with_name_mapper(str::to_uppercase)).await.unwrap();
    assert!(matches!(shouting.list_locks("*").await, Err(Error::Invalid { .. })));
}

#[tokio::test]
async fn a_user_with_rights_to_a_prefix_can_look() {
    let server = Server::with(&Options::new().user("app", "secret", "~app:* +@all"));
    let client = Client::connect(&server.url()).await.unwrap();
    let _guard = client.get_lock("app:job").lock().await.unwrap();
    assert_eq!(names(&client, "app:*").await, ["app:job"]);
}
