use std::time::Duration;

use super::{at, for_seeds, ms};
use crate::state::{Replicas, Report};

fn offsets(master: u64, replicas: &[u64]) -> Report {
    Report::Offsets { master, replicas: replicas.into() }
}

/// A report at `time`, and then a look.
fn round(replicas: &mut Replicas, report: &Report, is_master: bool, time: u64) {
    let (reported, began) = (at(ms(time)), at(ms(time)) + Duration::from_nanos(1));
    replicas.reported(report, reported);
    replicas.looked(began, is_master);
}

#[test]
fn only_a_look_that_began_after_a_count_lets_it_lower_what_is_required() {
    for_seeds(300, |random| {
        let (mut replicas, mut look_began, mut lowered) = (Replicas::default(), 0, false);
        // Each count, with its time.
        let mut counts = Vec::new();
        for now in (1..600).map(|step| step * 100) {
            let before = replicas.required();
            let count = random.u32(..=before.max(2)) / random.u32(1..3);
            let is_master = random.u8(..8) > 0;
            let confirms = match random.u8(..4) {
                0 if before > 0 => {
                    replicas.waited(before, count, at(ms(now)));
                    counts.push((count, now));
                    None
                }
                1 => {
                    replicas.reported(&offsets(now, &vec![now; count as usize]), at(ms(now)));
                    // Those that have yet to catch up do not count.
                    counts.push((count.min(replicas.in_sync().unwrap_or(0)), now));
                    None
                }
                _ => {
                    replicas.looked(at(ms(look_began)), is_master);
                    is_master.then_some(std::mem::replace(&mut look_began, now))
                }
            };
            let after = replicas.required();
            if after < before {
                let began = confirms.expect("only a look that confirms the master lowers it");
                assert!(counts.iter().any(|&(count, time)| count <= after && time < began));
                lowered = true;
            }
            if after != before || confirms.is_some() {
                counts.retain(|&(_, time)| time >= confirms.unwrap_or(now));
            }
        }
        assert!(lowered);
    });
}

#[test]
fn a_replica_that_missed_a_wait_is_counted_again_only_once_it_has_caught_up() {
    let mut replicas = Replicas::default();
    round(&mut replicas, &offsets(10, &[10, 10]), true, 0);
    assert_eq!(replicas.required(), 2);
    replicas.waited(2, 1, at(ms(1000)));
    assert_eq!(replicas.required(), 2);
    for second in 2..5 {
        round(&mut replicas, &offsets(20, &[20, 10]), true, second * 1000);
        assert_eq!(replicas.required(), 1);
    }
    round(&mut replicas, &offsets(30, &[30, 20]), true, 5000);
    assert_eq!(replicas.required(), 2);
}

#[test]
fn a_replica_that_answers_again_before_the_look_stays_required() {
    let mut replicas = Replicas::default();
    round(&mut replicas, &offsets(10, &[10, 10]), true, 0);
    replicas.waited(2, 1, at(ms(1000)));
    replicas.waited(2, 2, at(ms(1100)));
    replicas.looked(at(ms(1001)), true);
    assert_eq!(replicas.required(), 2);
}

#[test]
fn a_missed_wait_does_not_stand_in_for_the_first_report() {
    let mut replicas = Replicas::default();
    replicas.waited(1, 0, at(ms(0)));
    replicas.looked(at(ms(1)), true);
    assert_eq!(replicas.required(), 1);
}

#[test]
fn a_replica_that_disconnects_is_still_required_while_the_master_is_in_doubt() {
    let mut replicas = Replicas::default();
    round(&mut replicas, &offsets(10, &[10, 10]), true, 0);
    round(&mut replicas, &offsets(10, &[10]), false, 1000);
    assert_eq!(replicas.required(), 2);
    round(&mut replicas, &offsets(10, &[10]), true, 2000);
    assert_eq!(replicas.required(), 1);
}

#[test]
fn a_master_that_had_replicas_grants_alone_only_after_being_confirmed_for_a_while() {
    for_seeds(300, |random| {
        let (mut replicas, mut now, mut doubted) = (Replicas::default(), 0, 0);
        round(&mut replicas, &offsets(0, &[0]), true, 0);
        let mut went_alone = false;
        for _ in 0..300 {
            now += random.u64(..400);
            let before = replicas.required();
            if before > 0 && random.u8(..8) == 0 {
                let count = random.u32(..=before);
                replicas.waited(before, count, at(ms(now)));
                doubted = if count > 0 { now } else { doubted };
            } else {
                let (online, confirmed) = (usize::from(random.u8(..15) == 0), random.u8(..15) > 0);
                round(&mut replicas, &offsets(now, &[now][..online]), confirmed, now);
                doubted = if confirmed { doubted } else { now };
            }
            if before > 0 && replicas.required() == 0 {
                assert!(now - doubted >= 1500);
                went_alone = true;
            }
        }
        assert!(went_alone);
    });
}

#[test]
fn a_master_that_had_replicas_stops_granting_alone_once_it_is_doubted() {
    let mut replicas = Replicas::default();
    let mut report = |online: &[u64], confirmed, time| {
        round(&mut replicas, &offsets(0, online), confirmed, time);
        replicas.required()
    };
    assert_eq!([report(&[0], true, 0), report(&[], true, 1), report(&[], true, 2000)], [1, 1, 0]);
    assert_eq!([report(&[], false, 2001), report(&[], true, 2002)], [1, 1]);
}

#[test]
fn time_without_a_report_does_not_confirm_a_master() {
    let mut replicas = Replicas::default();
    round(&mut replicas, &offsets(0, &[0]), true, 0);
    round(&mut replicas, &offsets(0, &[]), true, 1);
    replicas.unreported();
    round(&mut replicas, &offsets(0, &[]), true, 60_000);
    assert_eq!(replicas.required(), 1);
}

#[test]
fn a_listed_replica_that_the_first_count_lacks_is_required_until_a_look() {
    for report in [offsets(0, &[0]), Report::Answered { count: 1, may_have_more: true }] {
        let mut replicas = Replicas::default();
        replicas.expect(2);
        round(&mut replicas, &report, false, 0);
        assert_eq!(replicas.required(), 2, "{report:?}");
        replicas.waited(2, 1, at(ms(1)));
        assert!(replicas.is_about_to_do_without_one());
        round(&mut replicas, &report, true, 2);
        assert_eq!(replicas.required(), 1, "{report:?}");
    }
}

#[test]
fn a_master_whose_listed_replica_was_never_seen_stops_granting_alone_once_it_is_doubted() {
    let mut replicas = Replicas::default();
    replicas.expect(1);
    round(&mut replicas, &offsets(0, &[]), true, 0);
    assert_eq!(replicas.required(), 0);
    round(&mut replicas, &offsets(0, &[]), false, 1);
    assert_eq!(replicas.required(), 1);
}

#[test]
fn only_a_listed_replica_is_missed_by_a_master_that_has_none() {
    for listed in 0..2 {
        let mut replicas = Replicas::default();
        replicas.expect(listed);
        replicas.reported(&offsets(0, &[]), at(ms(0)));
        assert_eq!(replicas.is_about_to_do_without_one(), listed > 0);
    }
}
