//! The requests that wait for one of a node's connections.
//!
//! Requests on one name must reach Redis in order. Otherwise an acquire could pass the release of a guard that
//! was dropped just before it, or be undone by an earlier forced unlock. So while a name is on its way on one
//! connection, no other takes it.

use std::{
    cell::RefCell,
    collections::{HashSet, VecDeque},
    hash::{BuildHasher, RandomState},
    rc::{Rc, Weak},
};

use tokio::sync::Notify;

use super::{call::Item, failure::Failure};
use crate::clock::Tick;

const LONGEST_BATCH: usize = 1024;
/// A batch ends early once its names are this long together.
const LONGEST_NAMES: usize = 1 << 18;

#[derive(Default)]
pub(super) struct SendQueue {
    items: RefCell<VecDeque<Item>>,
    /// For each batch that is on its way: the number of its connection, and the hashes of its names.
    sent: RefCell<Vec<(usize, Weak<[u64]>)>>,
    hasher: RandomState,
    pub pushed: Notify,
    /// Notified when a request has had to wait although nothing was on its way for its name.
    pub lacks_connection: Notify,
}

impl SendQueue {
    pub fn push(&self, item: Item) {
        self.items.borrow_mut().push_back(item);
        self.pushed.notify_one();
    }

    /// Puts a request that got no answer before those that have yet to be sent.
    pub fn put_back(&self, item: Item) {
        self.items.borrow_mut().push_front(item);
    }

    pub fn len(&self) -> usize {
        self.items.borrow().len()
    }

    /// Takes the next batch for `connection`. Its names count as on their way until they are dropped.
    pub fn take_batch(&self, connection: usize) -> (Vec<Item>, Rc<[u64]>) {
        let others = self.sent_by(|sender| sender != connection);
        let elsewhere: HashSet<_> = others.iter().flat_map(|names| names.iter()).collect();
        let (mut batch, mut passed, mut length) = (Vec::new(), Vec::new(), 0);
        let mut items = self.items.borrow_mut();
        while batch.len() + passed.len() < LONGEST_BATCH && length < LONGEST_NAMES {
            let Some(item) = items.pop_front() else { break };
            length += item.first_key().len();
            if !elsewhere.is_empty() && elsewhere.contains(&self.hash(&item)) {
                passed.push(item)
            } else {
                batch.push(item)
            }
        }
        passed.into_iter().rev().for_each(|item| items.push_front(item));
        if items.is_empty() {
            items.shrink_to(LONGEST_BATCH);
        }
        let names: Rc<[u64]> = batch.iter().map(|item| self.hash(item)).collect();
        self.sent.borrow_mut().push((connection, Rc::downgrade(&names)));
        (batch, names)
    }

    fn hash(&self, item: &Item) -> u64 {
        self.hasher.hash_one(item.first_key())
    }

    fn sent_by(&self, is_chosen: impl Fn(usize) -> bool) -> Vec<Rc<[u64]>> {
        let mut sent = self.sent.borrow_mut();
        sent.retain(|(_, names)| names.strong_count() > 0);
        let chosen = sent.iter().filter(|(connection, _)| is_chosen(*connection));
        chosen.filter_map(|(_, names)| names.upgrade()).collect()
    }

    /// Shows `look` the requests of the next batch.
    pub fn with_next<T>(&self, look: impl FnOnce(&mut dyn Iterator<Item = &Item>) -> T) -> T {
        look(&mut self.items.borrow().iter().take(LONGEST_BATCH))
    }

    /// A `WAIT` has been answered. Asks for another connection if the next request could have used one.
    pub fn wait_ended(&self) {
        let is_free = |next: &Item| {
            !self.sent_by(|_| true).iter().any(|names| names.contains(&self.hash(next)))
        };
        if self.items.borrow().front().is_some_and(is_free) {
            self.lacks_connection.notify_one();
        }
    }

    /// Tells the requests why they wait, if that is known, and ends those that may wait no longer. See
    /// [`Request::outlasts`](super::Request::outlasts).
    pub fn expire(&self, failure: Option<&Failure>, refused: bool) {
        let now = Tick::now();
        self.items.borrow_mut().retain(|item| {
            failure.into_iter().for_each(|failure| item.request.note(failure.clone()));
            item.request.outlasts(refused, now)
        });
    }

    pub fn take_all(&self) -> VecDeque<Item> {
        self.items.take()
    }
}
