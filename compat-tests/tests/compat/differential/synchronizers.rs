//! Sequences of calls on semaphores and latches, each made by either language.

use compat_tests::{JavaObject, Redisson};
use fastrand::Rng;
use redisson_lock::{Error, Result};
use testkit::{Raw, Recorder};

use super::{Cast, Record, SEEDS, STEPS, compare, snapshot};
use crate::support::{LONG, Scene, Side, Stage};

for_versions!(semaphore_sequences_match, latch_sequences_match);
// Earlier versions store permit ids in another form.
for_versions!(from V3_21: expirable_sequences_match);

/// Makes each call in the language that the cast chooses, and records it.
struct Player<'a> {
    scene: &'a Scene<'a>,
    java: JavaObject,
    redis: Raw,
    recorder: Recorder,
    cast: Cast,
    records: Vec<Record>,
}

impl<'a> Player<'a> {
    async fn new(scene: &'a Scene<'a>, kind: &str, cast: Cast) -> Self {
        let channel = match kind {
            "latch" => format!("redisson_countdownlatch__channel__{{{}}}", scene.name),
            _ => format!("redisson_sc:{}", scene.tag()),
        };
        let recorder = Recorder::classic(scene.redis.master_of(&scene.name), &channel);
        Self {
            scene,
            java: scene.in_java(kind).await,
            redis: scene.connection(),
            recorder,
            cast,
            records: Vec::new(),
        }
    }

    /// Makes the Java `call` or awaits its Rust form, and returns the result with ids in full.
    async fn step<T: ToString>(
        &mut self,
        call: &str,
        rust: impl Future<Output = Result<T>>,
    ) -> String {
        let side = self.cast.next();
        let result = match side {
            Side::Java => self.java.call(call).await,
            Side::Rust => rust.await.unwrap().to_string(),
        };
        let mut messages = self.recorder.take();
        let (step, keys) = (hide_ids(call), snapshot(self.scene, &mut self.redis));
        if side == Side::Java {
            let changed = self.records.last().is_none_or(|before| before.keys != keys);
            self.as_rust_announces(call, changed, &mut messages);
        }
        self.records.push(Record { step, result: hide_ids(&result), keys, messages });
        result
    }

    fn as_rust_announces(&self, call: &str, changed: bool, messages: &mut Vec<String>) {
        if call.starts_with("addPermits") || call.starts_with("reducePermits") {
            *messages = vec![self.scene.ask("GET").text().to_owned()];
        } else if call.starts_with("setPermits") && !changed {
            // Before 3.23.4 Java announces the total even if it stays the same.
            messages.clear();
        } else if call.ends_with(", 600, SECONDS)") && changed {
            // The shortest lease in these sequences, so a permit's deadline has come closer.
            messages.push("1".to_owned());
        }
        if call == "delete()" {
            messages.fill("0".to_owned());
        } else if call != "countDown()" {
            messages.retain(|permits| permits.parse::<i32>().unwrap() > 0);
        }
    }
}

fn hide_ids(text: &str) -> String {
    let words = text.split(['(', ',', ')']).map(|word| if word.len() == 32 { "ID" } else { word });
    words.collect::<Vec<_>>().join(" ")
}

/// What Java prints for a method that returns nothing.
async fn void<T>(call: impl Future<Output = Result<T>>) -> Result<&'static str> {
    call.await.map(|_| "null")
}

/// The grant, or `None` where Java would report a refusal.
fn unless_busy<T>(result: Result<T>) -> Result<Option<T>> {
    match result {
        Err(Error::Busy { .. }) => Ok(None),
        other => other.map(Some),
    }
}

fn check(version: Redisson, play: impl AsyncFn(&Scene<'_>, Rng, Cast) -> Vec<Record> + Sync) {
    Stage::new(version).each(SEEDS, async |scene, seed| compare(scene, seed, &play).await);
}

fn semaphore_sequences_match(version: Redisson) {
    check(version, async |scene, mut rng, cast| {
        let mut player = Player::new(scene, "semaphore", cast).await;
        let rust = scene.rust.get_semaphore(&scene.name);
        for _ in 0..STEPS * 2 {
            let (n, change) = (rng.u32(1..4), rng.i32(-4..4));
            let acquire = async {
                Ok(unless_busy(rust.try_acquire(n).await)?.map(|permit| permit.forget()).is_some())
            };
            match rng.u32(..10) {
                0 => player.step(&format!("trySetPermits({n})"), rust.try_set_permits(n)).await,
                1 if version == Redisson::V3_11 => {
                    let reduce = void(rust.add_permits(-(n as i32)));
                    player.step(&format!("reducePermits({n})"), reduce).await
                }
                1 => {
                    player
                        .step(&format!("addPermits({change})"), void(rust.add_permits(change)))
                        .await
                }
                2 => player.step("drainPermits()", rust.drain_permits()).await,
                3 => player.step("availablePermits()", rust.available_permits()).await,
                4 => player.step("delete()", rust.delete()).await,
                5 if version >= Redisson::V4_9 => {
                    player.step(&format!("releaseIfExists({n})"), rust.release_if_exists(n)).await
                }
                5 | 6 => player.step(&format!("release({n})"), void(rust.release(n))).await,
                _ => player.step(&format!("tryAcquire({n})"), acquire).await,
            };
        }
        player.records
    });
}

fn latch_sequences_match(version: Redisson) {
    check(version, async |scene, mut rng, cast| {
        let mut player = Player::new(scene, "latch", cast).await;
        let rust = scene.rust.get_count_down_latch(&scene.name);
        for _ in 0..STEPS {
            let n = rng.u64(1..4);
            match rng.u32(..8) {
                0 | 1 => player.step(&format!("trySetCount({n})"), rust.try_set_count(n)).await,
                2 => player.step("getCount()", rust.count()).await,
                3 => player.step("delete()", rust.delete()).await,
                _ => player.step("countDown()", void(rust.count_down())).await,
            };
        }
        player.records
    });
}

fn expirable_sequences_match(version: Redisson) {
    check(version, async |scene, mut rng, cast| {
        let mut player = Player::new(scene, "expirable", cast).await;
        let rust = scene.rust.get_permit_expirable_semaphore(&scene.name).with_lease(LONG * 2);
        // Released ids stay, so that calls on them are compared too.
        let mut ids = vec!["0f".repeat(16)];
        for _ in 0..STEPS * 2 {
            let (n, change) = (rng.u32(1..6), rng.i32(-2..3));
            let id = &ids[rng.usize(ids.len().saturating_sub(4)..ids.len())];
            let acquire = async {
                let permit = unless_busy(rust.try_acquire(1).await)?;
                Ok(permit.map_or("null".to_owned(), |permit| permit.into_ids().remove(0)))
            };
            let update = |seconds: i32| format!("updateLeaseTime({id}, {seconds}, SECONDS)");
            let result = match rng.u32(..14) {
                0 => player.step(&format!("trySetPermits({n})"), rust.try_set_permits(n)).await,
                1 => player.step(&format!("setPermits({n})"), void(rust.set_permits(n))).await,
                2 => {
                    player
                        .step(&format!("addPermits({change})"), void(rust.add_permits(change)))
                        .await
                }
                3 => player.step("availablePermits()", rust.available_permits()).await,
                4 => player.step("acquiredPermits()", rust.acquired_permits()).await,
                5 => player.step("getPermits()", rust.permits()).await,
                6 => player.step(&update(-1), rust.update_lease(id, None)).await,
                7 => player.step(&update(600), rust.update_lease(id, Some(LONG))).await,
                8 | 9 => player.step(&format!("tryRelease({id})"), rust.release(id)).await,
                _ => player.step("tryAcquire(0, 1200, SECONDS)", acquire).await,
            };
            ids.extend((result.len() == 32).then_some(result));
        }
        player.records
    });
}
