//! `status`, `list`, `watch` and `force-unlock`.

use std::thread;

use redisson_lock::blocking::Client;
use serde_json::{Value, json};
use testkit::{Recorder, Server, eventually};

use crate::{Running, finish, tool};

const JAVA_OWNER: &str = "0c6f1c5e-7a0b-4c57-9a51-3d1f2b6e8a10:57";

fn output(server: &Server, args: &[&str]) -> String {
    let finished = finish(tool(&server.url(), args));
    assert_eq!(finished.status, 0, "{finished:?}");
    finished.out
}

fn parsed(server: &Server, args: &[&str]) -> Value {
    serde_json::from_str(&output(server, &[args, &["--json"]].concat())).unwrap()
}

#[test]
fn status_is_a_table_or_json() {
    let server = Server::start();
    assert_eq!(output(&server, &["status", "job"]), "job is free\n");
    assert_eq!(parsed(&server, &["status", "job"])["locked"], false);
    server.cmd(&["HSET", "job", JAVA_OWNER, "2"]);
    let table = output(&server, &["status", "job"]);
    let row: Vec<_> = table.lines().nth(1).unwrap().split_whitespace().collect();
    assert_eq!(row, ["job", "reentrant", JAVA_OWNER, "java", "2", "forever", "0"]);
    let holder = json!({"owner": JAVA_OWNER, "language": "java", "kind": "reentrant", "count": 2});
    assert_eq!(
        parsed(&server, &["status", "job"]),
        json!({
            "name": "job", "locked": true, "kind": "reentrant", "holders": [holder],
            "remaining_ms": null, "queued": 0, "waiters": [], "token": null,
        })
    );
}

#[test]
fn list_escapes_names_and_leaves_out_other_data() {
    let server = Server::start();
    let name = "é-हिंदी\x1b[2J\n\t\u{9b}\u{202e}\x7f";
    let _guard = Client::connect(&server.url()).unwrap().get_lock(name).lock().unwrap();
    server.cmd(&["HSET", "user", "name", "Ada"]);
    let table = output(&server, &["list"]);
    let rows: Vec<_> = table.lines().skip(1).filter_map(|row| row.split(' ').next()).collect();
    assert_eq!(rows, [r"é-हिंदी\u{1b}[2J\n\t\u{9b}\u{202e}\u{7f}"]);
    assert!(!output(&server, &["list", "--json"]).contains(['\x1b', '\u{9b}', '\u{202e}', '\x7f']));
    let listed = parsed(&server, &["list"]);
    assert_eq!(listed[0]["name"], name);
    assert_eq!(listed[0]["holders"][0]["language"], "rust");
    assert_eq!(parsed(&server, &["list", "us*"]), json!([]));
}

#[test]
fn watch_prints_each_change_and_is_no_listener() {
    let server = Server::start();
    let lock = Client::connect(&server.url()).unwrap().get_lock("job");
    let watching = Running::start(tool(&server.url(), &["watch", "job"]));
    watching.expect("free");
    let guard = lock.lock().unwrap();
    assert_eq!(watching.expect("held by"), format!("{} (rust)", guard.owner()));
    assert_eq!(server.calls("subscribe"), 0);
    drop(guard);
    assert!(watching.lines.recv().unwrap().ends_with("free"));
    server.kill();
    watching.expect("unreachable");
    server.restart();
    watching.expect("free");
}

#[test]
fn force_unlock_names_the_holder_and_wakes_each_kinds_waiters() {
    let server = Server::start();
    let client = Client::connect(&server.url()).unwrap();
    for (lock, channel) in [
        (client.get_lock("a"), "redisson_lock__channel:{a}"),
        (client.get_read_write_lock("b").read_lock(), "redisson_rwlock:{b}"),
        (client.get_read_write_lock("c").write_lock(), "redisson_rwlock:{c}"),
    ] {
        let (guard, mut heard) = (lock.lock().unwrap(), Recorder::classic(&server, channel));
        assert!(output(&server, &["force-unlock", lock.name()]).contains(guard.owner()));
        assert!(!lock.is_locked().unwrap() && !heard.take().is_empty(), "{lock:?}");
    }
    assert_eq!(output(&server, &["force-unlock", "a"]), "a was free\n");

    let fair = client.get_fair_lock("fair");
    let _guard = fair.lock().unwrap();
    let waiter = thread::spawn(move || fair.lock().map(drop));
    eventually("it queues", || parsed(&server, &["status", "fair"])["queued"] == 1);
    let queued = server.cmd(&["LINDEX", "redisson_lock_queue:{fair}", "0"]);
    assert!(output(&server, &["status", "fair"]).contains(&format!("1. {} (rust)", queued.text())));
    let channel = format!("redisson_lock__channel:{{fair}}:{}", queued.text());
    let mut heard = Recorder::classic(&server, &channel);
    output(&server, &["force-unlock", "fair"]);
    assert!(!heard.take().is_empty());
    waiter.join().unwrap().unwrap();
}

#[test]
fn force_unlock_leaves_other_data() {
    let server = Server::start();
    server.cmd(&["HSET", "user", "name", "Ada"]);
    server.cmd(&["MSET", "stock", "3", "date", "9999999999999"]);
    for args in [&["user"][..], &["stock"], &["date"], &["stock", "--timestamp"]] {
        let refused = finish(tool(&server.url(), &[&["force-unlock"], args].concat()));
        assert!(refused.status == 65 && refused.err.contains("other data"), "{refused:?}");
    }
    assert_eq!(server.cmd(&["EXISTS", "user", "stock", "date"]).int(), 3);
    output(&server, &["force-unlock", "date", "--timestamp"]);
    assert_eq!(server.cmd(&["EXISTS", "date"]).int(), 0);
}
