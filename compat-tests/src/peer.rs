//! The Rust end of `compat.Peer`: a JVM that makes Redisson calls when it is told to.
//!
//! This is for tests, so a fault of the JVM panics with its cause.

use std::{
    collections::HashMap,
    fmt::Debug,
    io::{BufRead, BufReader, Write},
    process::{Child, Stdio},
    str::FromStr,
    sync::{
        Arc, OnceLock,
        atomic::{AtomicU64, Ordering},
    },
    thread,
    time::Duration,
};

use parking_lot::Mutex;
use redisson_lock::GroupValue;
use tokio::sync::oneshot::{self, error::TryRecvError};

use crate::Redisson;

/// How long a call may take before the test fails instead of hanging.
const PATIENCE: Duration = Duration::from_secs(90);

/// The result as text, or the exception.
type Outcome = Result<String, String>;
/// The calls that await an answer; `None` once the JVM has ended.
type Unanswered = Mutex<Option<HashMap<String, oneshot::Sender<Outcome>>>>;

/// A JVM with one version of Redisson. It ends with its last handle, or with this process.
///
/// ```no_run
/// # use compat_tests::{Peer, Redisson};
/// # async fn example(url: &str) {
/// let java = Peer::shared(Redisson::NEWEST).connect(url, &["watchdog=3000"]).await;
/// let (holder, waiter) = (java.get("fair", "job").await, java.get("fair", "job").await);
/// holder.call("lock()").await;
/// let waiting = waiter.start("tryLock(5, SECONDS)");
/// holder.call("unlock()").await;
/// assert_eq!(waiting.value().await, "true");
/// # }
/// ```
#[derive(Clone)]
pub struct Peer(Arc<Jvm>);

struct Jvm {
    version: Redisson,
    process: Mutex<Child>,
    unanswered: Arc<Unanswered>,
}

fn fresh_id() -> String {
    static NEXT: AtomicU64 = AtomicU64::new(0);
    NEXT.fetch_add(1, Ordering::Relaxed).to_string()
}

impl Peer {
    /// Starts a JVM of the caller's own, which it may kill.
    pub fn start(version: Redisson) -> Self {
        let mut process = version
            .quick_java("compat.Peer")
            .and_then(|mut java| java.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn())
            .unwrap_or_else(|error| panic!("{error}"));
        let replies = BufReader::new(process.stdout.take().expect("stdout is piped"));
        let unanswered = Arc::new(Mutex::new(Some(HashMap::new())));
        let jvm = Jvm { version, process: Mutex::new(process), unanswered: unanswered.clone() };
        thread::spawn(move || deliver(replies, &unanswered));
        Self(Arc::new(jvm))
    }

    /// The JVM that all tests of this process share.
    pub fn shared(version: Redisson) -> Self {
        static PEERS: [OnceLock<Peer>; Redisson::ALL.len()] =
            [const { OnceLock::new() }; Redisson::ALL.len()];
        PEERS[version as usize].get_or_init(|| Self::start(version)).clone()
    }

    /// Makes a client for a URL or a config file. `Clients.java` lists the settings.
    pub async fn connect(&self, target: &str, settings: &[&str]) -> JavaClient {
        self.try_connect(target, settings).await.unwrap_or_else(|error| panic!("{error}"))
    }

    /// Like [`connect`](Self::connect), but returns the exception.
    pub async fn try_connect(&self, target: &str, settings: &[&str]) -> Result<JavaClient, String> {
        let mut request = [&["connect", target], settings].concat();
        if self.0.version == Redisson::V3_11 {
            // This version starts a hold's renewal on a Netty thread, after `lock()` has returned.
            // If another one handles the reply to `unlock()` meanwhile, that call never returns
            // (Redisson issue 2355). A single thread handles the two in order.
            request.push("nettyThreads=1");
        }
        self.try_make(&request).await.map(JavaClient)
    }

    /// A `multi` or `red` lock over locks of this JVM.
    pub async fn combine(&self, kind: &str, members: &[JavaObject]) -> JavaObject {
        let ids = members.iter().map(|member| member.id.as_str());
        self.make(&["combine", kind].into_iter().chain(ids).collect::<Vec<_>>()).await
    }

    /// A `TimestampLock` on the single server at `url`.
    pub async fn timestamp_lock(&self, url: &str, name: &str, lease: Duration) -> JavaObject {
        self.make(&["timestamp", url, name, &lease.as_millis().to_string()]).await
    }

    /// Ends the JVM as a crash would.
    pub fn kill(&self) {
        self.0.kill();
    }

    async fn make(&self, request: &[&str]) -> JavaObject {
        self.try_make(request).await.unwrap_or_else(|error| panic!("{request:?}: {error}"))
    }

    async fn try_make(&self, request: &[&str]) -> Result<JavaObject, String> {
        let thread = Arc::new(JavaThread::new(self));
        let id = thread.send(request).outcome().await?;
        Ok(JavaObject { id, thread })
    }
}

fn deliver(replies: impl BufRead, unanswered: &Unanswered) {
    for line in replies.lines().map_while(Result::ok) {
        let [id, status, text] = line.splitn(3, '\t').collect::<Vec<_>>()[..] else {
            eprintln!("java: {line}");
            continue;
        };
        if let Some(caller) = unanswered.lock().as_mut().and_then(|calls| calls.remove(id)) {
            // The caller may have stopped listening.
            let _ = caller.send(if status == "ok" { Ok(text.into()) } else { Err(text.into()) });
        }
    }
    unanswered.lock().take();
}

impl Jvm {
    fn kill(&self) {
        let mut process = self.process.lock();
        // Both fail only if it has ended already.
        let _ = process.kill();
        let _ = process.wait();
    }
}

impl Drop for Jvm {
    fn drop(&mut self) {
        self.kill();
    }
}

struct JavaThread {
    peer: Peer,
    name: String,
}

impl JavaThread {
    fn new(peer: &Peer) -> Self {
        Self { peer: peer.clone(), name: fresh_id() }
    }

    fn send(&self, request: &[&str]) -> Reply {
        let (jvm, id) = (&self.peer.0, fresh_id());
        assert!(!request.concat().contains(['\t', '\n', '\r']), "{request:?} is not one line");
        let (caller, answer) = oneshot::channel();
        if let Some(calls) = jvm.unanswered.lock().as_mut() {
            calls.insert(id.clone(), caller);
        }
        let line = format!("{id}\t{}\t{}\n", self.name, request.join("\t"));
        if let Some(stdin) = &mut jvm.process.lock().stdin {
            // If the JVM has ended, the reply says so.
            let _ = stdin.write_all(line.as_bytes());
        }
        let (peer, thread) = (self.peer.clone(), self.name.clone());
        Reply { peer, thread, request: request.join(" "), answer, early: None }
    }
}

impl Drop for JavaThread {
    fn drop(&mut self) {
        self.send(&["end-thread"]);
    }
}

/// A `RedissonClient`, which shuts down when dropped.
pub struct JavaClient(JavaObject);

impl JavaClient {
    /// The UUID that its owners start with.
    pub async fn id(&self) -> String {
        self.0.call("getId()").await
    }

    /// A lock or synchronizer with a Java thread of its own. `Locks.java` lists the kinds.
    pub async fn get(&self, kind: &str, name: &str) -> JavaObject {
        self.0.thread.peer.make(&["get", &self.0.id, kind, name]).await
    }

    /// `getMultiLock(group, values)`. An encoded value is a `byte[]`.
    pub async fn group(&self, group: &str, values: &[GroupValue]) -> JavaObject {
        let hex = |bytes: &[u8]| bytes.iter().map(|byte| format!("{byte:02x}")).collect::<String>();
        let typed = |value: &GroupValue| match value {
            GroupValue::String(text) => format!("String:{}", hex(text.as_bytes())),
            GroupValue::Integer(number) => format!("Integer:{number}"),
            GroupValue::Long(number) => format!("Long:{number}"),
            GroupValue::Encoded(bytes) => format!("bytes:{}", hex(bytes)),
            _ => panic!("Java has no {value:?}"),
        };
        let values: Vec<_> = values.iter().map(typed).collect();
        let request =
            ["group", &self.0.id, group].into_iter().chain(values.iter().map(String::as_str));
        self.0.thread.peer.make(&request.collect::<Vec<_>>()).await
    }

    /// Starts to add `rounds` to the number at the key `counter`, one at a time under `lock`.
    pub fn count(&self, counter: &str, lock: &JavaObject, rounds: u32) -> Reply {
        lock.thread.send(&["count", &self.0.id, counter, &lock.id, &rounds.to_string()])
    }
}

impl Drop for JavaClient {
    fn drop(&mut self) {
        self.0.start("shutdown(0, 5, SECONDS)");
    }
}

/// A Java object, and the Java thread that makes the calls on it.
#[derive(Clone)]
pub struct JavaObject {
    id: String,
    thread: Arc<JavaThread>,
}

impl JavaObject {
    /// The same object, called from the thread of `other`.
    #[must_use]
    pub fn on_thread_of(&self, other: &Self) -> Self {
        Self { id: self.id.clone(), thread: other.thread.clone() }
    }

    /// The number that ends this thread's owner ids.
    pub async fn thread_id(&self) -> String {
        self.thread.send(&["thread-id"]).value().await
    }

    /// Whether this thread is in a call that now waits for a message or for its timer.
    pub async fn is_asleep(&self) -> bool {
        let onlooker = JavaThread::new(&self.thread.peer);
        onlooker.send(&["asleep", &self.thread.name]).value().await == "true"
    }

    /// Starts a call written as in Java, such as `tryLock(5, SECONDS)`. `Calls.java` says how
    /// arguments are spelled.
    pub fn start(&self, call: &str) -> Reply {
        let (method, args) = call
            .strip_suffix(')')
            .and_then(|call| call.split_once('('))
            .unwrap_or_else(|| panic!("`{call}` is not a Java call"));
        let request = ["call", &self.id, method].into_iter().chain(args.split_terminator(", "));
        self.thread.send(&request.collect::<Vec<_>>())
    }

    /// Makes a call and returns its result as text; `null` if it has none.
    pub async fn call(&self, call: &str) -> String {
        self.start(call).value().await
    }

    /// Makes a call and parses its result.
    pub async fn ask<T: FromStr<Err: Debug>>(&self, call: &str) -> T {
        let text = self.call(call).await;
        text.parse().unwrap_or_else(|error| panic!("`{call}` gave `{text}`: {error:?}"))
    }
}

/// The answer to a call that has been started.
pub struct Reply {
    peer: Peer,
    /// The name of the Java thread that makes the call.
    thread: String,
    request: String,
    answer: oneshot::Receiver<Outcome>,
    early: Option<Outcome>,
}

impl Reply {
    /// Whether the call has returned or thrown.
    pub fn is_finished(&mut self) -> bool {
        if self.early.is_none() {
            match self.answer.try_recv() {
                Ok(outcome) => self.early = Some(outcome),
                Err(TryRecvError::Empty) => {}
                Err(TryRecvError::Closed) => panic!("the JVM ended during `{}`", self.request),
            }
        }
        self.early.is_some()
    }

    /// Waits for the result as text, or for the exception.
    pub async fn outcome(self) -> Result<String, String> {
        if let Some(outcome) = self.early {
            return outcome;
        }
        match tokio::time::timeout(PATIENCE, self.answer).await {
            Ok(Ok(outcome)) => outcome,
            Ok(Err(_)) => panic!("the JVM ended during `{}`", self.request),
            Err(_) => {
                let asked = JavaThread::new(&self.peer).send(&["stack", &self.thread]);
                let stack = tokio::time::timeout(PATIENCE, asked.answer).await;
                panic!("Java did not finish `{}` in {PATIENCE:?}: {stack:?}", self.request)
            }
        }
    }

    /// Waits for the result as text, and panics on an exception.
    pub async fn value(self) -> String {
        let request = self.request.clone();
        self.outcome().await.unwrap_or_else(|error| panic!("`{request}` threw {error}"))
    }
}
