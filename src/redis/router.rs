//! Knows which master serves which key, and hands each request and subscription to its node.

use std::{
    cell::RefCell,
    collections::VecDeque,
    rc::Rc,
    sync::{Arc, atomic::Ordering::Relaxed},
    time::Duration,
};

use bytes::Bytes;
use fred::util::redis_keyslot;
use tokio::task::spawn_local;

use super::{
    call::Item,
    discovery::Master,
    failure::{Failure, Fault},
    node::{Destination, Listener, Node, Shared, Status},
    pool,
    request::Route,
    send_queue::SendQueue,
    server::SLOTS,
    subscriber,
};
use crate::{clock::Tick, config::Address, state::backoff};

/// This many copies of a request follow each other at once, which is enough for a redirect.
const IMMEDIATE_COPIES: u32 = 4;
/// A master that is known only from redirects is kept for this long after one. It may be importing its
/// first slot, or be newer than the last look at the topology.
const KEEP_REDIRECTED: Duration = Duration::from_secs(10);

pub(super) struct Router {
    pub shared: Rc<Shared>,
    routes: RefCell<Routes>,
}

enum Routes {
    /// No master is known yet. Requests wait here.
    Unknown(SendQueue),
    Known(Table),
    ShutDown,
}

struct Table {
    /// Never empty.
    nodes: Vec<Rc<Node>>,
    /// In a cluster, each slot's index in `nodes`; otherwise empty. A slot that nobody is known to serve
    /// goes to the first node, which will redirect or refuse.
    slots: Vec<u16>,
}

impl Table {
    fn node_for(&self, key: &[u8]) -> &Rc<Node> {
        let index =
            if self.slots.is_empty() { 0 } else { self.slots[usize::from(redis_keyslot(key))] };
        &self.nodes[usize::from(index)]
    }
}

impl Router {
    pub fn new(shared: Rc<Shared>) -> Rc<Self> {
        Rc::new(Self { shared, routes: Routes::Unknown(SendQueue::default()).into() })
    }

    pub fn nodes(&self) -> Vec<Rc<Node>> {
        match &*self.routes.borrow() {
            Routes::Known(table) => table.nodes.clone(),
            _ => Vec::new(),
        }
    }

    /// The index of the first of `keys` that each master serves.
    pub fn first_key_of_each(&self, keys: &[Bytes]) -> Vec<usize> {
        let Routes::Known(table) = &*self.routes.borrow() else { return vec![0] };
        let first = |node| keys.iter().position(|key| Rc::ptr_eq(table.node_for(key), node));
        table.nodes.iter().filter_map(first).collect()
    }

    pub fn submit(&self, item: Item) {
        match &*self.routes.borrow() {
            Routes::Known(table) => push(table.node_for(item.first_key()), item),
            Routes::Unknown(waiting) => waiting.push(item),
            Routes::ShutDown => item.request.fail(Failure::shut_down()),
        }
    }

    /// Sends a request again, unless its time is up.
    pub fn retry(self: &Rc<Self>, mut item: Item, to: Destination) {
        let (may_send, copies) =
            item.request.retry(|retry| (retry.may_send(Tick::now()), retry.copies()));
        if !may_send {
            return item.request.give_up();
        }
        match to {
            Destination::Usual => {}
            Destination::Moved(slot, address) => {
                item.flags.migrating = false;
                self.shared.check_topology.notify_one();
                if let (Some((index, _)), Routes::Known(table)) =
                    (self.node_at(address, false), &mut *self.routes.borrow_mut())
                {
                    table.slots[usize::from(slot)] = index as u16;
                }
            }
            Destination::Ask(address) => {
                if let Some((_, node)) = self.node_at(address, true) {
                    item.flags.asking = true;
                    return push(&node, item);
                }
            }
        }
        let Some(pauses) = copies.checked_sub(IMMEDIATE_COPIES) else { return self.submit(item) };
        let longest =
            (self.shared.connector.config.watchdog_timeout / 30).min(Duration::from_millis(50));
        let router = self.clone();
        spawn_local(async move {
            tokio::time::sleep(backoff(Duration::from_millis(10), longest, pauses)).await;
            router.submit(item);
        });
    }

    /// The cluster node that a redirect names, and its index. It is added if it is new. No look lists
    /// a node that `is_importing` its first slot, so only that one is taken for a master on the redirect's word.
    fn node_at(&self, address: Address, is_importing: bool) -> Option<(usize, Rc<Node>)> {
        let Routes::Known(Table { nodes, .. }) = &mut *self.routes.borrow_mut() else {
            return None;
        };
        let index = nodes.iter().position(|node| node.address == address).unwrap_or_else(|| {
            let identity = nodes[0].master.borrow().identity.clone();
            nodes.push(self.start_node(Master::at(address, is_importing, identity), true));
            nodes.len() - 1
        });
        nodes[index].last_redirect.set(Some(Tick::now()));
        Some((index, nodes[index].clone()))
    }

    fn start_node(&self, master: Master, is_news: bool) -> Rc<Node> {
        let (listed, node) = (master.listed_replicas, Node::new(self.shared.clone(), master));
        if is_news {
            tracing::info!(server = %node.address, "new master");
        } else {
            // After a failover the list also has the old master, which holders cannot wait for.
            node.change_replicas(|replicas| replicas.expect(listed.unwrap_or(0)));
        }
        spawn_local(pool::run(node.clone(), Route::Commands));
        spawn_local(pool::run(node.clone(), Route::Renewals));
        spawn_local(subscriber::run(node.clone()));
        node
    }

    /// Routes to these masters from now on. If they are of another deployment, no connection is kept.
    pub fn set_masters(&self, masters: Vec<Master>, same_deployment: bool) {
        let (old, waiting) = match self.routes.replace(Routes::ShutDown) {
            Routes::ShutDown => return,
            Routes::Unknown(waiting) => {
                (Table { nodes: Vec::new(), slots: Vec::new() }, waiting.take_all())
            }
            Routes::Known(table) => (table, VecDeque::new()),
        };
        let in_cluster = masters.iter().any(|master| !master.slots.is_empty());
        let mut table =
            Table { nodes: Vec::new(), slots: vec![0; if in_cluster { SLOTS } else { 0 }] };
        for (index, master) in masters.into_iter().enumerate() {
            master.slots.iter().for_each(|range| table.slots[range.clone()].fill(index as u16));
            let known =
                old.nodes.iter().find(|node| same_deployment && node.address == master.address);
            table.nodes.push(match known {
                Some(node) => {
                    node.master.send_replace(master);
                    node.clone()
                }
                None => self.start_node(master, !old.nodes.is_empty()),
            });
        }
        for node in &old.nodes {
            if table.nodes.iter().any(|kept| Rc::ptr_eq(kept, node)) {
                continue;
            }
            let is_unlisted = node.master.borrow().slots.is_empty()
                && node.last_redirect.get().is_some_and(|at| at.elapsed() < KEEP_REDIRECTED);
            if is_unlisted && same_deployment {
                table.nodes.push(node.clone());
            } else {
                node.retire();
                self.shared.server_changed.notify_one();
            }
        }
        old.nodes.iter().for_each(|node| move_listeners(node, &table));
        self.routes.replace(Routes::Known(table));
        waiting.into_iter().for_each(|item| self.submit(item));
    }

    /// Tells the requests that wait for the first master why there is none.
    pub fn no_masters(&self, failure: &Failure) {
        if let Routes::Unknown(waiting) = &*self.routes.borrow() {
            waiting.expire(Some(failure), failure.fault == Fault::Refused);
        }
    }

    /// Fails every request from now on, and closes the connections.
    pub fn shut_down(&self) {
        match self.routes.replace(Routes::ShutDown) {
            Routes::Unknown(waiting) => {
                waiting.take_all().into_iter().for_each(|item| self.submit(item))
            }
            Routes::Known(table) => table.nodes.iter().for_each(|node| node.retire()),
            Routes::ShutDown => {}
        }
    }

    pub fn subscribe(&self, listener: Arc<Listener>) {
        if let Routes::Known(table) = &*self.routes.borrow() {
            add_listener(table.node_for(&listener.channel), listener);
        }
    }

    pub fn unsubscribe(&self, listener: &Arc<Listener>) {
        // A redirect may have changed the routes since it subscribed.
        for node in self.nodes() {
            let mut listeners = node.channels.listeners.borrow_mut();
            let Some(others) = listeners.get_mut(&listener.channel) else { continue };
            others.retain(|other| !Arc::ptr_eq(other, listener));
            if others.is_empty() {
                listeners.remove(&listener.channel);
                node.channels.mark_changed(&listener.channel);
            }
            if listeners.is_empty() {
                listeners.shrink_to(256);
            }
        }
    }
}

fn push(node: &Node, item: Item) {
    // A caller that gives up before the next attempt to connect still learns what is wrong.
    if let Status::Down(failure) = &*node.status.borrow() {
        item.request.note(failure.clone());
    }
    node.queue(item.request.route).push(item);
}

fn add_listener(node: &Node, listener: Arc<Listener>) {
    node.channels.mark_changed(&listener.channel);
    node.channels
        .listeners
        .borrow_mut()
        .entry(listener.channel.clone())
        .or_default()
        .push(listener);
}

/// Moves the listeners of channels whose slots `node` no longer serves.
fn move_listeners(node: &Rc<Node>, table: &Table) {
    let mut listeners = node.channels.listeners.borrow_mut();
    for (channel, moved) in
        listeners.extract_if(|channel, _| !Rc::ptr_eq(table.node_for(channel), node))
    {
        node.channels.mark_changed(&channel);
        for listener in moved {
            listener.subscriptions.store(0, Relaxed);
            (listener.notify)();
            add_listener(table.node_for(&channel), listener);
        }
    }
}
