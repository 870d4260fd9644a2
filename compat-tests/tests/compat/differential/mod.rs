//! Seeded sequences of operations leave the same keys and publish the same messages, whichever
//! language performs each. Where `docs/compatibility.md` lists a difference, the Java record is
//! changed to what Rust must do, so that the difference is tested too.

mod locks;
mod synchronizers;

use std::fmt::Debug;

use fastrand::Rng;
use testkit::Raw;

use crate::support::{Scene, Side, fresh_name};

const SEEDS: std::ops::Range<u64> = 0..2;
const STEPS: usize = 60;

/// Chooses the language of each caller or step.
#[derive(Clone, Debug)]
enum Cast {
    Only(Side),
    Mixed(Rng),
}

impl Cast {
    fn next(&mut self) -> Side {
        match self {
            Self::Only(side) => *side,
            Self::Mixed(rng) => Side::BOTH[rng.usize(..2)],
        }
    }
}

/// What one step did.
#[derive(Debug, PartialEq)]
struct Record {
    step: String,
    result: String,
    keys: Vec<String>,
    messages: Vec<String>,
}

/// Every shared key with its content, and whether it expires.
fn snapshot(scene: &Scene<'_>, redis: &mut Raw) -> Vec<String> {
    let mut lines = Vec::new();
    for key in scene.keys_by(redis) {
        let expires = if redis.cmd(&["PTTL", &key]).int() > 0 { "expiring" } else { "lasting" };
        let entries = match redis.cmd(&["TYPE", &key]).text() {
            "hash" => redis
                .cmd(&["HGETALL", &key])
                .map()
                .iter()
                .map(|(field, value)| format!("{field} = {value}"))
                .collect(),
            // Permit ids are random, and their deadlines are compared to the nearest ten minutes.
            "zset" => {
                let members = redis.cmd(&["ZRANGE", &key, "0", "-1", "WITHSCORES"]).texts();
                members.chunks(2).map(|member| lease_of(member[1].parse().unwrap())).collect()
            }
            _ => vec![redis.cmd(&["GET", &key]).text().to_owned()],
        };
        let key = key.replace(&scene.name, "NAME");
        lines.extend(entries.iter().map(|entry: &String| format!("{expires} {key}: {entry}")));
    }
    lines
}

fn lease_of(deadline: i64) -> String {
    match deadline {
        922_337_203_685_477 => "for ever".to_owned(),
        _ => format!("{}0 minutes", (deadline - crate::support::now_ms() + 300_000) / 600_000),
    }
}

/// Plays one sequence in Java, in Rust and in both, and compares the records.
async fn compare(
    scene: &mut Scene<'_>,
    seed: u64,
    play: impl AsyncFn(&Scene<'_>, Rng, Cast) -> Vec<Record>,
) {
    let expected = play(scene, Rng::with_seed(seed), Cast::Only(Side::Java)).await;
    assert!(expected.iter().any(|record| !record.keys.is_empty()));
    for cast in [Cast::Only(Side::Rust), Cast::Mixed(Rng::with_seed(seed))] {
        scene.name = fresh_name();
        let played = play(scene, Rng::with_seed(seed), cast.clone()).await;
        for (n, (played, wanted)) in played.iter().zip(&expected).enumerate() {
            assert_eq!(played, wanted, "with {cast:?}, after {:#?}", expected[..n].last());
        }
        assert_eq!(played.len(), expected.len());
    }
}

fn seeded<T: Copy + Debug>(cases: impl IntoIterator<Item = T>) -> Vec<(T, u64)> {
    cases.into_iter().flat_map(|case| SEEDS.map(move |seed| (case, seed))).collect()
}
