//! The kit's deployments do what tests rely on.

use testkit::{Certificates, Deployment, Options, Recorder, Server, Topology, eventually};

fn survives_failovers(redis: &Deployment) {
    redis.cmd("k", &["SET", "k", "v"]);
    eventually("the replica has the key", || redis.replicas_of("k")[0].keys() == ["k"]);
    let first = redis.master_of("k").port();
    assert_ne!(redis.failover("k").port(), first);
    let dead = redis.crash_master("k");
    assert_eq!(redis.master_of("k").port(), first);
    redis.rejoin("k", dead);
    assert_eq!(redis.cmd("k", &["GET", "k"]).text(), "v");
}

#[test]
fn a_list_of_nodes_fails_over() {
    survives_failovers(&Deployment::replicated());
}

#[test]
fn sentinels_fail_over() {
    let options = Options::new().password("data").sentinel_user("watcher", "other");
    survives_failovers(&Deployment::start(Topology::Sentinel { replicas: 1 }, &options));
}

#[test]
fn a_cluster_fails_over() {
    survives_failovers(&Deployment::cluster());
}

#[test]
fn a_key_is_found_while_its_slot_migrates() {
    let certificates = Certificates::generate();
    let redis = Deployment::start(
        Topology::Cluster { replicas: 0 },
        &Options::new().mutual_tls(&certificates),
    );
    redis.cmd("k", &["SET", "k", "v"]);
    let migration = redis.begin_migration("k");
    let target = migration.target;
    migration.move_keys();
    assert_eq!(redis.cmd("k", &["GET", "k"]).text(), "v");
    migration.finish();
    assert_eq!(target.cmd(&["GET", "k"]).text(), "v");
}

#[test]
fn a_restarted_server_is_empty_and_a_dropped_one_is_gone() {
    let server = Server::start();
    server.cmd(&["SET", "k", "v"]);
    server.restart();
    assert!(server.keys().is_empty());
    let pid = rustix::process::Pid::from_raw(server.pid().try_into().unwrap()).unwrap();
    drop(server);
    assert!(rustix::process::test_kill_process(pid).is_err());
}

#[test]
fn a_recorder_gives_each_message_once() {
    let server = Server::with(&Options::new().ipv6());
    let mut recorder = Recorder::classic(&server, "news");
    server.cmd(&["PUBLISH", "news", "0"]);
    assert_eq!(recorder.take(), ["0"]);
    assert!(recorder.take().is_empty());
}
