//! That the benchmark runs and reports. Its figures are not judged here.

use std::{fs, path::Path, process::Command};

const BENCH: &str = env!("CARGO_BIN_EXE_bench");

fn bench(args: &str) -> Result<String, String> {
    let output = Command::new(BENCH).args(args.split(' ')).output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    if output.status.success() { Ok(text(output.stdout)) } else { Err(text(output.stderr)) }
}

#[test]
fn a_row_measures_both_sides_and_is_kept_for_the_report() {
    let printed = bench("one-64 --rounds 1 --seconds 0.2 --longest-warm-up 0.01").unwrap();
    assert!(printed.contains("| one-64 | 64 workers, one name | redisson-lock |"), "{printed}");
    assert!(printed.contains("| Redisson |"), "{printed}");
    assert_eq!(bench("one-64 --report").unwrap(), printed);
    let chart = fs::read_to_string(Path::new(BENCH).with_file_name("bench-results/chart.svg"));
    assert!(chart.unwrap().contains(">one-64</text>"));
}

#[test]
fn bad_arguments_are_refused_by_name() {
    for (args, cause) in [
        ("core one-65", "\"one-65\""),
        ("--rounds 0", "--rounds"),
        ("--seconds NaN", "--seconds"),
        ("--sides go", "--sides"),
    ] {
        let error = bench(args).unwrap_err();
        assert!(error.contains(cause), "{error}");
    }
}
