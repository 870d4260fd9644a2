//! A client's I/O thread, and the handle through which any other thread gives it work.
//!
//! The thread owns the connections and runs its own tokio runtime. Callers only wait for results, so
//! they can be on any runtime, or on none.

use std::{
    io,
    rc::Rc,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
};

use bytes::Bytes;
use futures_util::{FutureExt, future::LocalBoxFuture};
use smallvec::SmallVec;
use tokio::{
    sync::{Notify, mpsc, oneshot, watch},
    task::{LocalSet, spawn_local},
};

use super::{
    call::Item,
    connection::Connector,
    contacts::Contacts,
    failure::Failure,
    monitor::{self, Connected},
    node::{Listener, Shared},
    request::Request,
    router::Router,
};
use crate::config::Config;

/// The thread ends when this is dropped.
pub(crate) struct Redis {
    messages: mpsc::UnboundedSender<Message>,
    connected: watch::Receiver<Connected>,
    subscriptions: Arc<AtomicUsize>,
    /// Notified when a master has been replaced or has restarted, so that it may lack some holds.
    pub server_changed: Arc<Notify>,
}

type Task = Box<dyn FnOnce(Rc<Router>, Rc<Contacts>) -> LocalBoxFuture<'static, ()> + Send>;

enum Message {
    Submit(SmallVec<Arc<Request>, 2>),
    GiveUp(Arc<Request>),
    Subscribe(Arc<Listener>),
    Unsubscribe(Arc<Listener>),
    Spawn(Task),
    ShutDown,
    Exit,
}

impl Redis {
    /// Starts the thread, which connects in the background. `connection_name` is for the monitoring
    /// connections.
    pub fn start(config: Arc<Config>, connection_name: String) -> io::Result<Self> {
        let ((messages, inbox), (report, connected)) =
            (mpsc::unbounded_channel(), watch::channel(None));
        let (started, has_started) = std::sync::mpsc::channel();
        let server_changed = Arc::new(Notify::new());
        let serving = (config, inbox, report, server_changed.clone());
        std::thread::Builder::new().name("redisson-lock".into()).spawn(move || {
            match tokio::runtime::Builder::new_current_thread().enable_all().build() {
                Ok(runtime) => {
                    let _ = started.send(Ok(()));
                    let (config, inbox, report, server_changed) = serving;
                    LocalSet::new().block_on(
                        &runtime,
                        serve(config, connection_name, inbox, report, server_changed),
                    );
                    // A name look-up may be blocked, and nobody needs its result.
                    runtime.shutdown_background();
                }
                Err(error) => drop(started.send(Err(error))),
            }
        })?;
        has_started.recv().map_err(io::Error::other)??;
        Ok(Self { messages, connected, subscriptions: Arc::default(), server_changed })
    }

    /// How the first attempt to connect ends. The thread goes on trying after a failure.
    pub async fn connected(&self) -> Result<(), Failure> {
        let mut connected = self.connected.clone();
        let result =
            connected.wait_for(Option::is_some).await.ok().and_then(|result| result.clone());
        result.unwrap_or_else(|| Err(Failure::shut_down()))
    }

    fn post(&self, message: Message) {
        let _ = self.messages.send(message);
    }

    /// Sends requests together and in order. Their callbacks never run within this call.
    pub fn submit(&self, requests: impl IntoIterator<Item = Arc<Request>>) {
        self.post(Message::Submit(requests.into_iter().collect()));
    }

    /// No further copy of the request is sent. One that is on its way still gets its answer.
    pub fn cancel(&self, request: &Arc<Request>) {
        if !request.retry(|retry| retry.cancel()) {
            self.post(Message::GiveUp(request.clone()));
        }
    }

    /// Calls `notify` on the I/O thread for each message on `channel`, once the subscription stands, and
    /// whenever a message may have been missed.
    pub fn subscribe(
        &self,
        channel: Bytes,
        notify: impl Fn() + Send + Sync + 'static,
    ) -> Subscription {
        let listener =
            Arc::new(Listener { channel, subscriptions: 0.into(), notify: Box::new(notify) });
        self.post(Message::Subscribe(listener.clone()));
        self.subscriptions.fetch_add(1, Relaxed);
        Subscription {
            listener,
            messages: self.messages.clone(),
            total: self.subscriptions.clone(),
        }
    }

    /// How many [`Subscription`]s there are.
    pub fn subscriptions(&self) -> usize {
        self.subscriptions.load(Relaxed)
    }

    /// Runs a task on the I/O thread, until that ends.
    pub fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) {
        self.post(Message::Spawn(Box::new(|_, _| task.boxed_local())));
    }

    /// Runs `ask` on the I/O thread, and returns its result.
    pub(super) async fn on_io_thread<T: Send + 'static>(
        &self,
        ask: impl AsyncFnOnce(&Router, &Contacts) -> Result<T, Failure> + Send + 'static,
    ) -> Result<T, Failure> {
        let (answer, answered) = oneshot::channel();
        self.post(Message::Spawn(Box::new(|router, contacts| {
            async move { drop(answer.send(ask(&router, &contacts).await)) }.boxed_local()
        })));
        answered.await.unwrap_or_else(|_| Err(Failure::shut_down()))
    }

    /// Closes the connections, and fails every request from now on.
    pub fn shut_down(&self) {
        self.post(Message::ShutDown);
    }
}

impl Drop for Redis {
    fn drop(&mut self) {
        self.post(Message::Exit);
    }
}

/// The client listens on a channel for as long as this lives.
pub(crate) struct Subscription {
    listener: Arc<Listener>,
    messages: mpsc::UnboundedSender<Message>,
    total: Arc<AtomicUsize>,
}

impl Subscription {
    pub fn channel(&self) -> &Bytes {
        &self.listener.channel
    }

    /// How many of the listeners that Redis counts are this client: one for each pub/sub family, and
    /// none until the subscription stands.
    pub fn count(&self) -> i64 {
        self.listener.subscriptions.load(Relaxed).max(0).into()
    }

    /// Whether the user has no right to the channel.
    pub fn is_denied(&self) -> bool {
        self.listener.subscriptions.load(Relaxed) < 0
    }
}

impl Drop for Subscription {
    fn drop(&mut self) {
        self.total.fetch_sub(1, Relaxed);
        let _ = self.messages.send(Message::Unsubscribe(self.listener.clone()));
    }
}

/// The I/O thread's main task.
async fn serve(
    config: Arc<Config>,
    connection_name: String,
    mut inbox: mpsc::UnboundedReceiver<Message>,
    connected: watch::Sender<Connected>,
    server_changed: Arc<Notify>,
) {
    let (connector, (retries, mut retried)) =
        (Rc::new(Connector::new(config)), mpsc::unbounded_channel());
    let contacts = Rc::new(Contacts::new(connector.clone(), connection_name));
    let router = Router::new(Rc::new(Shared {
        connector,
        retries,
        check_topology: Notify::new(),
        look_now: Notify::new(),
        look_began: Default::default(),
        server_changed,
        last_batch: 0.into(),
        warned_of_channel_rights: false.into(),
    }));
    let monitor = spawn_local(monitor::run(router.clone(), contacts.clone(), connected));
    let retrying = router.clone();
    spawn_local(async move {
        while let Some((item, to)) = retried.recv().await {
            retrying.retry(item, to);
        }
    });
    // Messages are taken many at a time, so that what callers have queued leaves in one batch.
    let mut messages = Vec::new();
    while inbox.recv_many(&mut messages, 1024).await > 0 {
        for message in messages.drain(..) {
            match message {
                Message::Submit(requests) => {
                    requests.into_iter().map(Item::new).for_each(|item| router.submit(item))
                }
                Message::GiveUp(request) => request.give_up(),
                Message::Subscribe(listener) => router.subscribe(listener),
                Message::Unsubscribe(listener) => router.unsubscribe(&listener),
                Message::Spawn(task) => drop(spawn_local(task(router.clone(), contacts.clone()))),
                Message::ShutDown => {
                    monitor.abort();
                    router.shut_down();
                    contacts.retain(|_| false);
                }
                Message::Exit => return,
            }
        }
    }
}
