//! The targets, and whether an outcome meets them.

use std::time::Duration;

use crate::{
    outcome::{Figures, Outcome, Store},
    wire::Side,
};

#[derive(Clone, Copy)]
pub enum Target {
    /// At least this many times that side's rate.
    Rate(Side, f64),
    /// Never behind Redisson; twice its rate, or within 15% of the load's limit.
    TwiceOrLimit,
    /// These three are at most this fraction of Redisson's.
    P99(f64),
    ClientCpu(f64),
    RedisCpu(f64),
    /// Beside Rust, Java keeps this fraction of the rate that it has beside a JVM.
    JavaKeeps(f64),
    /// No lock lapses, they take little memory, and no script call is long.
    Kept,
    /// Every waiter is served, over few connections.
    Served,
    Idle,
    /// Time and memory per lock are about those of the named, smaller row.
    Flat(&'static str),
    AddsUnder(Duration),
}

pub struct Verdict {
    pub text: String,
    pub met: bool,
}

fn at_least(what: &str, value: f64, bound: f64) -> Verdict {
    Verdict { text: format!("{what} {value:.2} ≥ {}", rounded(bound)), met: value >= bound }
}

fn at_most(what: &str, value: f64, bound: f64) -> Verdict {
    let text = format!("{what} {} ≤ {}", rounded(value), rounded(bound));
    Verdict { text, met: value <= bound }
}

fn rounded(value: f64) -> f64 {
    (value * 100.0).round() / 100.0
}

/// A figure of ours, divided by the same figure of another side.
pub fn ratio(outcome: &Outcome, other: Side, figure: fn(&Figures) -> f64) -> Option<f64> {
    let Outcome::Sides { sides, .. } = outcome else { return None };
    Some(figure(sides.get(&Side::Rust)?) / figure(sides.get(&other)?))
}

impl Target {
    /// `None` if a figure that it needs was not measured.
    pub fn judge(self, outcome: &Outcome, store: &Store) -> Option<Vec<Verdict>> {
        let to_java = |figure| ratio(outcome, Side::Java, figure);
        let rate = |figures: &Figures| figures.rate;
        Some(match (self, outcome) {
            (Self::Rate(side, times), _) => {
                vec![at_least(&format!("× {}", side.title()), ratio(outcome, side, rate)?, times)]
            }
            (Self::TwiceOrLimit, Outcome::Sides { sides, limit }) => {
                let (times, reached) = (to_java(rate)?, sides.get(&Side::Rust)?.rate / limit);
                if times >= 2.0 || reached < times / 2.0 * 0.85 {
                    vec![at_least("× Redisson", times, 2.0)]
                } else {
                    // The limit is the nearer of the two goals.
                    vec![at_least("× Redisson", times, 1.0), at_least("× limit", reached, 0.85)]
                }
            }
            (Self::P99(most), _) => vec![at_most("× p99", to_java(|it| it.p99_micros)?, most)],
            (Self::ClientCpu(most), _) => {
                vec![at_most("× client CPU", to_java(|it| it.client_cpu)?, most)]
            }
            (Self::RedisCpu(most), _) => {
                vec![at_most("× Redis CPU", to_java(|it| it.redis_cpu)?, most)]
            }
            (Self::JavaKeeps(least), _) => vec![at_least("× Java's rate", to_java(rate)?, least)],
            (Self::Kept, Outcome::Held(held)) => vec![
                at_most("lapsed", held.lapsed as f64, 0.0),
                at_most("KiB each", held.bytes / 1024.0, 1.0),
                at_most("× memory refilled", held.bytes_refilled / held.bytes, 1.25),
                at_most("ms in a call", held.longest_call_micros / 1000.0, 5.0),
            ],
            (Self::Served, Outcome::Waiters(waiters)) => vec![
                at_most("unserved", waiters.unserved as f64, 0.0),
                at_most("connections", waiters.connections, 4.0),
            ],
            (Self::Idle, Outcome::Waiters(waiters)) => vec![
                at_most("% client CPU", waiters.client_cpu * 100.0, 5.0),
                at_most("% Redis CPU", waiters.redis_cpu * 100.0, 5.0),
            ],
            (Self::Flat(smaller), _) => {
                let (large, small) = (per_lock(outcome)?, per_lock(store.outcomes.get(smaller)?)?);
                vec![
                    at_most("× time each", large.0 / small.0, 1.5),
                    at_most("× memory each", large.1 / small.1, 1.5),
                ]
            }
            (Self::AddsUnder(most), Outcome::Command { added_micros }) => {
                vec![at_most("ms", added_micros / 1000.0, most.as_secs_f64() * 1000.0)]
            }
            _ => return None,
        })
    }
}

/// Time and memory.
fn per_lock(outcome: &Outcome) -> Option<(f64, f64)> {
    match outcome {
        Outcome::Held(held) => Some((held.acquire_micros, held.bytes)),
        Outcome::Waiters(waiters) => Some((waiters.serve_micros, waiters.bytes)),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn meets_general_target(java: f64, rust: f64, limit: f64) -> bool {
        let figures = |rate| Figures {
            rate,
            neighbour_rate: 0.0,
            p50_micros: 0.0,
            p99_micros: 0.0,
            client_cpu: 0.0,
            redis_cpu: 0.0,
            errors: 0,
        };
        let sides = [(Side::Java, figures(java)), (Side::Rust, figures(rust))].into();
        let store = Store { directory: Default::default(), outcomes: Default::default() };
        let verdicts = Target::TwiceOrLimit.judge(&Outcome::Sides { sides, limit }, &store);
        verdicts.unwrap().iter().all(|verdict| verdict.met)
    }

    #[test]
    fn the_limit_excuses_less_than_twice_but_never_less_than_level() {
        assert!(meets_general_target(100.0, 200.0, 10_000.0));
        assert!(!meets_general_target(100.0, 190.0, 10_000.0));
        assert!(meets_general_target(100.0, 110.0, 120.0));
        assert!(!meets_general_target(100.0, 110.0, 150.0));
        assert!(!meets_general_target(100.0, 95.0, 100.0));
    }
}
