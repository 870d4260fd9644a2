//! Runs each program in `examples/` against a real server.

use std::{
    io::{BufRead, BufReader, Read, Write},
    net::TcpStream,
    process::{Child, Command, Stdio},
};

use testkit::Server;

/// An example that is running, and is killed on drop.
struct Example(Child);

impl Example {
    fn start(name: &str, server: &Server) -> Self {
        let test = std::env::current_exe().unwrap();
        let mut places = test.ancestors().map(|folder| folder.join("examples").join(name));
        let path = places.find(|path| path.is_file()).expect("run `cargo build --examples`");
        let mut example = Command::new(path);
        Self(example.env("REDIS_URL", server.url()).stdout(Stdio::piped()).spawn().unwrap())
    }

    fn lines(&mut self) -> impl Iterator<Item = String> + use<> {
        BufReader::new(self.0.stdout.take().unwrap()).lines().map(Result::unwrap)
    }

    fn output(mut self) -> Vec<String> {
        let lines = self.lines().collect();
        assert!(self.0.wait().unwrap().success());
        lines
    }
}

impl Drop for Example {
    fn drop(&mut self) {
        let _ = (self.0.kill(), self.0.wait());
    }
}

#[test]
fn reentry_counts_two() {
    let server = Server::start();
    assert_eq!(Example::start("reentry", &server).output()[1], "the count in Redis is 2");
}

#[test]
fn a_scheduled_job_is_done_once() {
    let server = Server::start();
    assert_eq!(Example::start("scheduled_job", &server).output(), ["report written"]);
    assert!(Example::start("scheduled_job", &server).output()[0].starts_with("skipped"));
}

#[test]
fn a_late_write_is_fenced_off() {
    let server = Server::start();
    let output = Example::start("fenced_write", &server).output();
    let [(newer, accepted), (older, refused)] = [&output[0], &output[1]].map(|line| {
        let (token, outcome) = line.strip_prefix("token ").unwrap().split_once(' ').unwrap();
        (token.parse::<u64>().unwrap(), outcome)
    });
    assert_eq!([accepted, refused], ["writes 100: accepted", "writes 50: refused"]);
    assert!(newer > older);
}

#[test]
fn a_killed_leader_is_replaced() {
    let server = Server::start();
    let mut first = Example::start("leader_election", &server);
    let mut lines = first.lines();
    let term = next_term(&mut lines);
    let mut second = Example::start("leader_election", &server);
    drop(first);
    assert!(next_term(&mut second.lines()) > term);
}

fn next_term(lines: &mut impl Iterator<Item = String>) -> u64 {
    lines.find_map(|line| line.strip_prefix("leading in term ")?.parse().ok()).expect("it leads")
}

#[test]
fn the_leader_outlasts_a_server_that_is_down_full_or_restarted() {
    let server = Server::start();
    server.kill();
    let mut example = Example::start("leader_election", &server);
    let mut lines = example.lines();
    assert_eq!(lines.next().unwrap(), "standing for election");
    server.restart();
    let first_term = next_term(&mut lines);

    server.cmd(&["CONFIG", "SET", "maxmemory", "1"]);
    server.cmd(&["DEL", "leader"]);
    assert!(lines.any(|line| line.contains("OOM")));
    server.cmd(&["CONFIG", "SET", "maxmemory", "0"]);
    let term = next_term(&mut lines);
    assert!(term > first_term);

    server.restart();
    assert!(lines.any(|line| line.contains("was lost")));
    assert!(next_term(&mut lines) > term);
}

#[test]
fn the_handler_answers() {
    let server = Server::start();
    let mut example = Example::start("axum_handler", &server);
    let url = example.lines().next().unwrap();
    let (address, path) = url.trim_start_matches("http://").split_once('/').unwrap();
    let ask = |request: &str| {
        let (mut socket, mut response) = (TcpStream::connect(address).unwrap(), String::new());
        write!(socket, "{request} HTTP/1.0\r\n\r\n").unwrap();
        socket.read_to_string(&mut response).unwrap();
        response
    };
    let response = ask(&format!("POST /{path}"));
    assert!(response.contains(" 200 ") && response.ends_with("order 7 paid"), "{response}");
    assert!(ask("GET /ready").contains(" 200 "));
    server.cmd(&["CONFIG", "SET", "maxmemory", "1"]);
    assert!(ask("GET /ready").contains(" 503 "));
}
