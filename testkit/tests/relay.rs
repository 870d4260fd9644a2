//! The relay's faults are the ones that it names.

use std::time::{Duration, Instant};

use testkit::{Deployment, Fault, Options, Port, Raw, Relay, Reply, Server, Topology, eventually};

const INCR: &[&str] = &["INCR", "n"];

fn start() -> (Server, Relay, Raw) {
    let server = Server::start();
    server.cmd(&["SET", "n", "0"]);
    let relay = Relay::to(&server);
    let client = Raw::connect(relay.addr()).unwrap();
    (server, relay, client)
}

fn count(server: &Server) -> i64 {
    server.cmd(&["GET", "n"]).int()
}

#[test]
fn a_lost_request_does_not_run_and_a_lost_reply_does() {
    for (fault, runs) in [
        (Fault::DropRequest, 0),
        (Fault::CutBeforeRequest, 0),
        (Fault::DropReply, 1),
        (Fault::CutBeforeReply, 1),
    ] {
        let (server, relay, mut client) = start();
        let trap = relay.on_request(INCR, fault);
        assert_eq!(client.cmd(&["GET", "n"]).int(), 0);
        client.send(INCR).unwrap();
        assert_eq!(trap.request(), INCR);
        eventually("the server has answered what reached it", || {
            trap.reply().is_some() == (runs == 1)
        });
        if matches!(fault, Fault::DropRequest | Fault::DropReply) {
            assert_eq!(relay.cut_all(), 1);
        }
        assert!(client.receive().is_err(), "{fault:?}");
        assert_eq!(count(&server), runs, "{fault:?}");
    }
}

#[test]
fn a_late_request_lands_after_its_client_has_gone() {
    let (server, relay, mut client) = start();
    let trap = relay.on_request(INCR, Fault::LateRequest);
    assert!(client.try_cmd(INCR).is_err());
    assert_eq!(Raw::connect(relay.addr()).unwrap().cmd(INCR).int(), 1);
    assert_eq!(trap.deliver().int(), 2);
    assert_eq!((count(&server), relay.total_connections()), (2, 2));
    eventually("both connections have closed", || relay.open_connections() == 0);
}

#[test]
fn a_repeated_request_is_answered_once() {
    let (_server, relay, mut client) = start();
    relay.on_request(INCR, Fault::Repeat);
    let watcher = relay.watch(INCR);
    assert_eq!([client.cmd(INCR).int(), client.cmd(INCR).int()], [1, 3]);
    assert_eq!(watcher.hits(), 2);
}

#[test]
fn what_is_sent_during_silence_arrives_afterwards() {
    let (server, relay, mut client) = start();
    let watcher = relay.watch(INCR);
    relay.go_silent();
    client.send(INCR).unwrap();
    watcher.request();
    assert_eq!(count(&server), 0);
    relay.come_back();
    assert_eq!(client.receive().unwrap().int(), 1);
}

#[test]
fn delayed_requests_overlap() {
    let (_server, relay, mut client) = start();
    let delay = Duration::from_millis(200);
    relay.set_round_trip(delay);
    let start = Instant::now();
    (0..100).for_each(|_| client.send(INCR).unwrap());
    assert!((1..=100).all(|expected| client.receive().unwrap().int() == expected));
    assert!((delay..delay * 50).contains(&start.elapsed()));
}

#[test]
fn only_subscribers_are_cut() {
    let (_server, relay, mut client) = start();
    let mut subscriber = Raw::connect(relay.addr()).unwrap();
    subscriber.cmd(&["SUBSCRIBE", "news"]);
    assert_eq!(relay.cut_subscribers(), 1);
    assert!(subscriber.receive().is_err());
    assert_eq!(client.cmd(INCR).int(), 1);
}

#[test]
fn redirections_lead_through_the_relay() {
    let redis = Deployment::start(Topology::Cluster { replicas: 0 }, &Options::new());
    let relay = Relay::in_front_of(&redis);
    let elsewhere = redis.master_of(&redis.name_on_other_shard("n", "other"));
    let mut client = Raw::connect(relay.entrance_to(elsewhere.addr())).unwrap();
    let owner = relay.entrance_to(redis.master_of("n").addr());
    assert_eq!(
        client.try_cmd(INCR).unwrap(),
        Reply::Error(format!("MOVED {} {owner}", testkit::key_slot("n")))
    );
    assert!(client.cmd(&["CLUSTER", "NODES"]).text().contains(&owner.to_string()));
}

#[test]
fn no_port_can_be_taken_for_a_slot() {
    let ports = std::iter::repeat_with(|| Port::reserve().number());
    assert!(ports.take(10_000).all(|port| port > 16_383));
}
