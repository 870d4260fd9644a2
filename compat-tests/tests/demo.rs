//! The flash sale, with and without the lock.

use std::process::Command;

use parking_lot::Mutex;

/// The exit code and the output.
fn sale(args: &[&str]) -> (Option<i32>, String) {
    // One sale has 500 Java threads. With two at once, Redisson's replies time out on a busy machine.
    static RUNNING: Mutex<()> = Mutex::new(());
    let _alone = RUNNING.lock();
    let output = Command::new(env!("CARGO_BIN_EXE_demo")).args(args).output().unwrap();
    let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    (output.status.code(), text)
}

fn number_after(words: &str, text: &str) -> u32 {
    let (_, rest) = text.split_once(words).unwrap_or_else(|| panic!("no {words:?} in:\n{text}"));
    rest.split([' ', ',']).next().unwrap().parse().unwrap()
}

#[test]
fn under_the_lock_both_sides_sell_and_every_ticket_goes_once() {
    let (code, text) = sale(&[]);
    assert_eq!(code, Some(0), "{text}");
    let (java, rust) = (number_after("Java sold ", &text), number_after("Rust sold ", &text));
    assert!(java > 0 && rust > 0, "{text}");
    assert_eq!(java + rust, number_after("requests for ", &text), "{text}");
    assert!(text.contains("None was oversold."), "{text}");
}

#[test]
fn without_the_lock_the_sale_oversells_and_fails() {
    let (code, text) = sale(&["--no-lock"]);
    assert_eq!(code, Some(1), "{text}");
    assert!(number_after("Sold ", &text) > number_after("requests for ", &text), "{text}");
    assert!(text.contains("OVERSOLD"), "{text}");
}
