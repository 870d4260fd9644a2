//! Short runs of the history checker: the lock passes, and a lock that is broken on purpose does not.

use std::process::Command;

use parking_lot::Mutex;

const REPLICATION_FAULTS: [&str; 7] = [
    "Failover\n",
    "PartitionOfReplica",
    "PartitionOfMaster",
    "FailoverInPartition",
    "CrashWithLaggingReplica",
    "CrashWithReplicaOutOfSync",
    "CrashWithDetachedReplica",
];

/// Runs the checker, and returns its report if it exits with `code`.
#[track_caller]
fn history(arguments: &str, code: i32) -> String {
    // One run keeps two processors busy. Beside others, its JVM cannot connect within its time-outs.
    static RUNNING: Mutex<()> = Mutex::new(());
    let _alone = RUNNING.lock();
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
    assert!(!report.contains("continued a streak: 0\n"), "no streak in\n{report}");
}

/// The runs end at the first violation; `--grants` gives a busy machine more of them.
#[track_caller]
fn catches(arguments: &str, violation: &str) {
    let report = history(&format!("--on=single --seconds=2 --grants=20000 {arguments}"), 1);
    assert!(report.contains(violation), "no {violation:?} in\n{report}");
}

#[test]
fn one_server_keeps_the_promise() {
    let arguments = "--on=single --password=true --round-trip=1 --seconds=12 --seed=1";
    passes(arguments, &["RestartWithData", "RestartEmpty"]);
}

#[test]
fn sentinel_keeps_the_promise() {
    passes("--on=sentinel --round-trip=2 --seed=2", &REPLICATION_FAULTS);
}

#[test]
fn sentinel_with_two_replicas_keeps_the_promise() {
    let faults = [&REPLICATION_FAULTS[..], &["CrashWithOtherReplicaOutOfSync"]].concat();
    passes("--on=sentinel --replicas=2 --password=true --seed=4", &faults);
}

#[test]
fn a_cluster_keeps_the_promise() {
    let faults = [&REPLICATION_FAULTS[..], &["Migration"]].concat();
    passes("--on=cluster --password=true --seed=3", &faults);
}

#[test]
fn a_cluster_with_two_replicas_keeps_the_promise() {
    let faults = [&REPLICATION_FAULTS[..], &["CrashWithOtherReplicaOutOfSync"]].concat();
    passes("--on=cluster --replicas=2 --round-trip=2 --seed=5", &faults);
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
    catches("--sabotage=lower-counters", "Java's token fell");
}

#[test]
fn catches_a_streak_that_skips_its_confirmation() {
    catches("--sabotage=skip-confirmation --jvms=0", "VIOLATION Overlap on hot-0");
}

#[test]
fn catches_a_hold_that_is_never_released() {
    let report = history("--on=single --seconds=0 --sabotage=leak-guard --jvms=0 --patience=5", 1);
    for complaint in ["no progress", "left over: the key"] {
        assert!(report.contains(complaint), "no {complaint:?} in\n{report}");
    }
}
