use std::time::Duration;

use super::{PLAIN, at, for_seeds, ms};
use crate::{
    protocol::Traits,
    state::{Streak, fairness::Fairness},
};

/// Takes the lock as fast as fairness allows for two seconds. Returns the longest time without a gap
/// that another client could use, and the share of the time that such gaps take.
fn saturate(
    traits: Traits,
    round_trip: Duration,
    hold: Duration,
    mut others: impl FnMut(&mut Fairness, Duration),
) -> (Duration, f64) {
    let (mut fairness, mut now) = (Fairness::default(), ms(0));
    let (mut last_gap, mut longest, mut free) = (ms(0), ms(0), ms(0));
    while now < ms(2000) {
        fairness.measured(round_trip);
        fairness.granted(traits, at(now), true);
        now += round_trip + hold;
        fairness.released(traits, hold, at(now));
        let gap = fairness.gap_ends_for_waiters - at(now);
        assert!(fairness.gap_ends_for_tries - at(now) <= round_trip * 2 + ms(1));
        longest = longest.max(now - last_gap);
        if gap > round_trip * 2 {
            (now, free) = (now + gap, free + gap);
            last_gap = now;
            others(&mut fairness, now);
        }
    }
    (longest, free.div_duration_f64(now))
}

fn link_and_hold(random: &mut fastrand::Rng) -> (Duration, Duration) {
    (Duration::from_micros(random.u64(50..2000)), Duration::from_micros(random.u64(..2000)))
}

#[test]
fn a_client_that_is_alone_leaves_rare_brief_gaps() {
    for_seeds(100, |random| {
        let (round_trip, hold) = link_and_hold(random);
        let (longest, free) = saturate(PLAIN, round_trip, hold, |_, _| {});
        assert!(longest <= ms(100) + round_trip + hold && free < 0.05, "{longest:?}, {free}");
    });
}

#[test]
fn another_holder_gets_half_of_the_time_or_more_if_it_is_not_seen_to_listen() {
    for_seeds(100, |random| {
        let (round_trip, hold) = link_and_hold(random);
        for (listens, share) in [(true, 0.35..0.6), (false, 0.6..0.8)] {
            let (_, free) = saturate(PLAIN, round_trip, hold, |fairness, now| {
                fairness.saw_other_holder(at(now));
                fairness.has_listeners = listens;
            });
            assert!(share.contains(&free), "{free}");
        }
    });
}

#[test]
fn a_polled_lock_is_free_for_about_a_tenth_of_the_time() {
    for_seeds(100, |random| {
        let (round_trip, hold) = link_and_hold(random);
        let (_, free) = saturate(Traits { announced: false, ..PLAIN }, round_trip, hold, |_, _| {});
        assert!((0.08..0.11).contains(&free), "{free}");
    });
}

#[test]
fn a_listener_ends_a_streak_early() {
    let mut fairness = Fairness::default();
    fairness.granted(PLAIN, at(ms(0)), true);
    assert!(!fairness.is_streak_over(PLAIN, at(ms(50))));
    fairness.has_listeners = true;
    assert!(
        !fairness.is_streak_over(PLAIN, at(ms(7))) && fairness.is_streak_over(PLAIN, at(ms(8)))
    );
}

#[test]
fn a_waiter_enters_a_streak_only_on_a_fresh_reply_to_a_later_request() {
    for_seeds(500, |random| {
        let micros = |random: &mut fastrand::Rng, most| Duration::from_micros(random.u64(..most));
        let (mut sent, round_trip) = (ms(10), micros(random, 5000));
        let mut answered = sent + round_trip + micros(random, 50_000);
        let mut streak = Streak::new(at(sent), at(answered), round_trip);
        for _ in 0..50 {
            let (arrived, now) =
                (sent - ms(1) + micros(random, 2000), answered + micros(random, 20_000));
            let is_confirmed = arrived < sent && now - answered <= ms(5).max(round_trip * 3);
            assert_eq!(streak.admit(at(arrived), at(now)), is_confirmed.then_some(at(sent)));
            if is_confirmed {
                // The holder that left needs a later confirmation, and soon.
                assert!(streak.confirmation_due() <= at(answered + round_trip));
                sent = now + Duration::from_micros(1);
                answered = sent + round_trip;
                streak.confirm(at(sent), at(answered), round_trip);
                assert_eq!(streak.confirmation_due(), crate::clock::Tick::NEVER);
            }
        }
    });
}
