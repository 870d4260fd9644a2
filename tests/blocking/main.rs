//! The blocking API, against real servers.

mod counters;
mod locks;
mod places;

use redisson_lock::blocking::Client;
use testkit::Server;

fn start() -> (Server, Client) {
    let server = Server::start();
    let client = Client::connect(&server.url()).unwrap();
    (server, client)
}

/// The command that runs the calling test again, in a process of its own.
fn this_test() -> std::process::Command {
    let mut command = std::process::Command::new(std::env::current_exe().unwrap());
    command.args(["--exact", std::thread::current().name().unwrap()]);
    command
}

fn on_another_thread<T: Send>(work: impl FnOnce() -> T + Send) -> T {
    std::thread::scope(|scope| scope.spawn(work).join().unwrap())
}
