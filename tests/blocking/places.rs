//! Calls and drops in awkward places: under tokio, in a panic, as a thread or the process ends.

use std::{cell::RefCell, env, sync::OnceLock, thread, time::Duration};

use redisson_lock::{
    Error,
    blocking::{Client, Guard},
};
use tokio::runtime::Builder;

use crate::{start, this_test};

fn assert_refused<T>(result: Result<T, Error>) {
    let Err(error @ Error::Invalid { .. }) = result else { panic!("it was not refused") };
    assert!(error.to_string().contains("called from async code"), "{error}");
}

#[test]
fn async_code_is_refused_but_may_drop_things() {
    for mut builder in [Builder::new_current_thread(), Builder::new_multi_thread()] {
        let (server, client) = start();
        let lock = client.get_lock("job");
        let guard = lock.lock().unwrap();
        builder.build().unwrap().block_on(async {
            assert_refused(Client::connect(&server.url()));
            assert_refused(guard.is_held());
            let task = tokio::spawn(async move {
                assert_refused(lock.lock());
                assert!(tokio::task::coop::has_budget_remaining());
            });
            task.await.unwrap();
            drop(guard);
            assert!(server.keys().is_empty());
            client.shutdown();
            drop(client);
        });
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn tokios_blocking_threads_may_call() {
    let work = || {
        let (_server, client) = start();
        let lock = client.get_lock("job");
        let _guards = (lock.lock().unwrap(), lock.try_lock().unwrap());
        lock.hold_count().unwrap()
    };
    assert_eq!(tokio::task::spawn_blocking(work).await.unwrap(), 2);
    assert_eq!(tokio::task::block_in_place(work), 2);
    // It cannot be told from those, and must at least not panic.
    assert_eq!(tokio::task::unconstrained(async { work() }).await, 2);
}

#[test]
fn a_panic_releases() {
    let (server, client) = start();
    let lock = client.get_lock("job");
    assert!(thread::spawn(move || lock.run(|_| panic!("on purpose"))).join().is_err());
    assert!(server.keys().is_empty());
}

#[test]
fn a_guard_in_a_thread_local_is_released_as_the_thread_ends() {
    thread_local!(static KEPT: RefCell<Option<Guard>> = const { RefCell::new(None) });
    let (server, client) = start();
    // Touched first, it is destroyed after the thread-locals of tokio and of the library.
    let keep = move || KEPT.with_borrow_mut(|kept| *kept = client.get_lock("job").lock().ok());
    thread::spawn(keep).join().unwrap();
    assert!(server.calls("hset") == 1 && server.keys().is_empty());
}

/// The test starts itself again as the process that ends.
#[test]
fn nothing_is_left_by_a_process_that_exits_with_its_client_in_a_static() {
    const URL: &str = "EXITING_CLIENT_URL";
    const NAME: &str = "EXITING_CLIENT_LOCK";
    static CLIENT: OnceLock<Client> = OnceLock::new();
    if let Ok(url) = env::var(URL) {
        let client = CLIENT.get_or_init(|| Client::connect(&url).unwrap());
        let name = env::var(NAME).unwrap();
        let held = client.get_fair_lock(name).try_lock_for(Duration::from_millis(500)).is_ok();
        std::process::exit(if held { 7 } else { 8 });
    }
    let (server, client) = start();
    let _taken = client.get_fair_lock("taken").lock().unwrap();
    for (name, status, trace) in [("job", 7, "job"), ("taken", 8, "redisson_lock_queue:{taken}")] {
        let mut child = this_test();
        child.env(URL, server.url()).env(NAME, name);
        assert_eq!(child.output().unwrap().status.code(), Some(status));
        assert_eq!(server.cmd(&["EXISTS", trace]).int(), 0, "{trace}");
    }
}

#[test]
fn a_late_grant_of_permits_is_undone_before_the_process_exits() {
    const URL: &str = "LATE_GRANT_URL";
    if let Ok(url) = env::var(URL) {
        let semaphore = Client::connect(&url).unwrap().get_semaphore("s");
        let granted = semaphore.try_acquire_for(1, Duration::from_millis(1)).is_ok();
        std::process::exit(if granted { 7 } else { 8 });
    }
    let (server, client) = start();
    let semaphore = client.get_semaphore("s");
    semaphore.try_set_permits(3).unwrap();
    drop(semaphore.acquire(1).unwrap());
    let relay = testkit::Relay::to(&server);
    relay.set_round_trip(Duration::from_millis(400));
    let taken = server.calls("decrby");
    assert_eq!(this_test().env(URL, relay.url()).output().unwrap().status.code(), Some(8));
    testkit::eventually("it is granted", || server.calls("decrby") > taken);
    testkit::eventually("it is given back", || server.cmd(&["GET", "s"]).text() == "3");
}
