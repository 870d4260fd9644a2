//! Short runs of the history checker: the lock passes, and a lock that is broken on purpose does not.

use std::process::Command;

/// Runs the checker, and returns its report if it exits with `code`.
#[track_caller]
fn history(arguments: &str, code: i32) -> String {
    let mut command = Command::new(env!("CARGO_BIN_EXE_history"));
    let output = command.args(arguments.split(' ')).output().expect("run the checker");
    let report = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    assert_eq!(output.status.code(), Some(code), "history {arguments}\n{report}");
    report
}

#[track_caller]
fn passes(arguments: &str, faults: &[&str]) {
    let report = history(arguments, 0);
    for fault in ["ClientPause", "ScriptFlush", "OutOfMemory", "Eviction"].iter().chain(faults) {
        assert!(report.contains(fault), "no {fault} in\n{report}");
    }
}

/// The runs end at the first violation; `--grants` gives a busy machine more of them.
#[track_caller]
fn catches(arguments: &str, violation: &str) {
    let report = history(&format!("--on=single --seconds=2 --grants=20000 {arguments}"), 1);
    assert!(report.contains(violation), "no {violation:?} in\n{report}");
}

#[test]
fn one_server_keeps_the_promise() {
    passes("--on=single --seconds=12 --seed=1", &["RestartWithData", "RestartEmpty"]);
}

#[test]
fn sentinel_keeps_the_promise() {
    passes("--on=sentinel --seed=2", &["Failover", "CrashWithLaggingReplica"]);
}

#[test]
fn a_cluster_keeps_the_promise() {
    passes("--on=cluster --seed=3", &["Failover", "CrashWithLaggingReplica", "Migration"]);
}

#[test]
fn catches_a_holder_that_outstays_its_lease() {
    catches("--sabotage=ignore-loss --jvms=0", "overlap: Rust and Rust");
}

#[test]
fn catches_rust_and_java_locking_different_keys() {
    catches("--sabotage=other-keys --names=1", "overlap: Rust and Java");
}

#[test]
fn catches_writers_that_share() {
    catches("--sabotage=writers-share --jvms=0", "VIOLATION Overlap on rw-");
}

#[test]
fn catches_tokens_that_fall() {
    catches("--sabotage=lower-counters --jvms=0", "VIOLATION Token on fenced-");
}

#[test]
fn catches_a_hold_that_is_never_released() {
    let report = history("--on=single --seconds=0 --sabotage=leak-guard --jvms=0 --patience=5", 1);
    for complaint in ["no progress", "left over: the key"] {
        assert!(report.contains(complaint), "no {complaint:?} in\n{report}");
    }
}
