//! A call that waits, and the proof that a message ends its wait.
//!
//! A Java waiter's timer is the holder's lease, which tests make longer than their patience. A Rust
//! waiter also asks again about once a second, which a `Stage` turns off.

use std::time::Duration;

use compat_tests::JavaObject;
use testkit::{PATIENCE, eventually_async};
use tokio::task::JoinHandle;

use super::Scene;

pub struct Waiting<T> {
    task: JoinHandle<T>,
    java_thread: Option<JavaObject>,
}

impl<T: Send + 'static> Waiting<T> {
    pub fn java(
        on: &JavaObject,
        call: &str,
        then: impl FnOnce(String) -> T + Send + 'static,
    ) -> Self {
        let reply = on.start(call);
        let task = tokio::spawn(async { then(reply.value().await) });
        Self { task, java_thread: Some(on.clone()) }
    }

    pub fn rust(call: impl Future<Output = T> + Send + 'static) -> Self {
        Self { task: tokio::spawn(call), java_thread: None }
    }

    pub fn is_finished(&self) -> bool {
        self.task.is_finished()
    }

    /// Drops a Rust call's future.
    pub async fn cancel(self) {
        self.task.abort();
        assert!(self.task.await.is_err(), "the call was not waiting");
    }

    /// Waits for the call's result, by whatever means it comes.
    pub async fn finish(self) -> T {
        tokio::time::timeout(PATIENCE, self.task).await.expect("the waiter never got in").unwrap()
    }

    /// Returns once the waiter listens. A Java one has also been refused since it began to.
    pub async fn until_asleep(&self, scene: &Scene<'_>) {
        eventually_async("the waiter sleeps", async || {
            assert!(!self.is_finished(), "the caller did not wait");
            match &self.java_thread {
                Some(thread) => thread.is_asleep().await,
                None => scene.has_listener("CHANNELS") || scene.has_listener("SHARDCHANNELS"),
            }
        })
        .await;
    }

    /// The result, if `event` wakes the sleeping waiter within `patience` and with no timer's help.
    pub async fn after(
        self,
        scene: &Scene<'_>,
        event: impl Future,
        patience: Duration,
    ) -> Option<T> {
        self.until_asleep(scene).await;
        once_settled(scene, patience, async {
            event.await;
            self.task.await.unwrap()
        })
        .await
    }

    /// The result, which `event` must bring about with no timer's help.
    pub async fn woken_by(self, scene: &Scene<'_>, event: impl Future) -> T {
        // From 4.9.0 a fair waiter in Java asks again after 30 s, whatever the lease.
        self.after(scene, event, Duration::from_secs(20)).await.expect("no message woke the waiter")
    }
}

/// Runs `work` for at most `patience`, once no request of a Rust waiter is under way.
pub async fn once_settled<T>(
    scene: &Scene<'_>,
    patience: Duration,
    work: impl Future<Output = T>,
) -> Option<T> {
    // Requests keep their order, so these come after the one that follows a waiter's subscription.
    let neighbour = scene.rust.get_lock(format!("{}neighbour", scene.tag()));
    for _ in 0..5 {
        neighbour.is_locked().await.unwrap();
    }
    tokio::time::timeout(patience, work).await.ok()
}
