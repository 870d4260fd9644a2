//! The timestamp lock beside the hand-written pattern, whose steps are sent here as bare commands.

use crate::harness::{Case, Kind, LONG, Suite, assert_mentions, fails};

fn suite() -> Suite {
    Suite::only(Kind::Timestamp)
}

/// The time `offset` ms from now, as the pattern writes it.
fn expiry(offset: i64) -> String {
    (std::time::UNIX_EPOCH.elapsed().unwrap().as_millis() as i64 + offset).to_string()
}

fn value(case: &Case) -> String {
    case.cmd(&["GET", &case.name]).text().to_owned()
}

#[test]
fn its_value_is_its_expiry_so_that_the_pattern_stays_out() {
    suite().run(async |case| {
        let (lease, earliest) = (LONG.as_millis() as i64, expiry(LONG.as_millis() as i64));
        let guard = case.lock().lock().await.unwrap();
        assert!((earliest..=expiry(lease)).contains(&value(case)), "{}", value(case));
        assert_eq!(case.cmd(&["SETNX", &case.name, &expiry(lease)]).int(), 0);
        guard.unlock().await.unwrap();
        assert_eq!(case.cmd(&["EXISTS", &case.name]).int(), 0);
    });
}

#[test]
fn it_never_overwrites_a_live_holder_and_polls_for_its_release() {
    suite().run(async |case| {
        let theirs = expiry(600_000);
        case.cmd(&["SETNX", &case.name, &theirs]);
        fails!(case.lock().try_lock_for(crate::harness::BRIEF).await, Busy);
        assert_eq!(value(case), theirs);
        assert_eq!(case.lock().holder().await.unwrap().unwrap().owner, theirs);
        let waiter = case.subject().spawn_waiter();
        case.until_waiting().await;
        case.cmd(&["DEL", &case.name]);
        waiter.await.unwrap().unwrap().release().await.unwrap();
    });
}

#[test]
fn it_takes_over_once_the_value_is_in_the_past() {
    suite().run(async |case| {
        let theirs = expiry(300);
        case.cmd(&["SETNX", &case.name, &theirs]);
        let guard = case.lock().lock().await.unwrap();
        assert!(expiry(0) > theirs && value(case) > theirs);
        guard.unlock().await.unwrap();
    });
}

#[test]
fn it_neither_renews_nor_deletes_a_value_that_is_not_its_own() {
    suite().run(async |case| {
        let (guard, theirs) = (case.lock().lock().await.unwrap(), expiry(60_000));
        case.cmd(&["GETSET", &case.name, &theirs]);
        fails!(guard.extend(LONG).await, Lost);
        fails!(guard.unlock().await, Lost);
        assert_eq!(case.cmd(&["GETDEL", &case.name]).text(), theirs);
    });
}

#[test]
fn a_number_that_is_no_time_is_other_data() {
    suite().run(async |case| {
        for number in ["0", "42", "-1", "1700000000", "99999999999999999999999"] {
            case.cmd(&["SET", &case.name, number]);
            assert_mentions(&fails!(case.lock().lock().await, ForeignKey), &[&case.name]);
            fails!(case.lock().force_unlock().await, ForeignKey);
            assert_eq!(case.cmd(&["GETDEL", &case.name]).text(), number);
        }
    });
}
