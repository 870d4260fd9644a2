//! The channels that somebody in this process listens on: one subscription each.

use std::{
    collections::HashMap,
    sync::{Arc, Once, Weak},
};

use bytes::Bytes;
use parking_lot::Mutex;
use tokio::sync::watch;

use super::Transport;
use crate::clock::Tick;

pub(super) struct Channels {
    by_name: Mutex<HashMap<Bytes, Weak<Channel>>>,
    /// Missing channel rights are reported once.
    pub denial: Once,
}

/// Subscribed for as long as it lives.
pub(crate) struct Channel {
    pub name: Bytes,
    transport: Arc<Transport>,
    news: watch::Sender<News>,
}

#[derive(Clone, Copy, Default)]
pub(crate) struct News {
    pub messages: u64,
    /// When the last message came, or when one may last have been missed.
    pub latest: Tick,
    /// How many of the listeners that Redis counts are this client: one per pub/sub family.
    pub subscriptions: u32,
    /// Whether the user has no right to the channel.
    pub denied: bool,
}

impl Channel {
    pub fn news(&self) -> News {
        *self.news.borrow()
    }

    /// How many channels the client listens on.
    pub fn siblings(&self) -> usize {
        self.transport.channel_count()
    }

    pub async fn wait_for(&self, wanted: impl FnMut(&News) -> bool) {
        let _ = self.news.subscribe().wait_for(wanted).await;
    }

    pub(super) fn heard(&self) {
        self.news
            .send_modify(|news| (news.messages, news.latest) = (news.messages + 1, Tick::now()));
    }

    /// Also wakes the listeners, since anything may have happened before this.
    pub(super) fn subscribed(&self, subscriptions: u32) {
        let (latest, denied) = (Tick::now(), subscriptions == 0);
        self.news.send_modify(|news| *news = News { latest, subscriptions, denied, ..*news });
    }

    pub(super) fn cut_off(&self) {
        self.news.send_if_modified(|news| std::mem::take(&mut news.subscriptions) > 0);
    }
}

impl Drop for Channel {
    fn drop(&mut self) {
        let mut channels = self.transport.channels.by_name.lock();
        if channels.get(&self.name).is_some_and(|channel| channel.strong_count() == 0) {
            channels.remove(&self.name);
        }
        if channels.capacity() > 1024.max(channels.len() * 8) {
            channels.shrink_to_fit();
        }
        drop(channels);
        self.transport.review_channel(&self.name);
    }
}

impl Channels {
    pub fn new() -> Self {
        Self { by_name: Mutex::default(), denial: Once::new() }
    }

    pub fn get(&self, name: &[u8]) -> Option<Arc<Channel>> {
        self.by_name.lock().get(name)?.upgrade()
    }

    pub fn names(&self) -> Vec<Bytes> {
        self.by_name.lock().keys().cloned().collect()
    }
}

impl Transport {
    /// Starts to subscribe, unless somebody has. [`News::latest`] moves when the subscription stands.
    pub fn listen(self: &Arc<Self>, name: Bytes) -> Arc<Channel> {
        let mut channels = self.channels.by_name.lock();
        if let Some(channel) = channels.get(&name).and_then(Weak::upgrade) {
            return channel;
        }
        let channel = Arc::new(Channel { name, transport: self.clone(), news: Default::default() });
        channels.insert(channel.name.clone(), Arc::downgrade(&channel));
        drop(channels);
        self.review_channel(&channel.name);
        channel
    }

    /// How many of a channel's listeners are this client.
    pub fn subscriptions(&self, name: &[u8]) -> u32 {
        self.channels.get(name).map_or(0, |channel| channel.news().subscriptions)
    }

    pub fn channel_count(&self) -> usize {
        self.channels.by_name.lock().len()
    }

    /// Has the channel's node subscribe or unsubscribe, whichever is due.
    fn review_channel(self: &Arc<Self>, name: &Bytes) {
        let node = self.routes.read().node_for(name).cloned();
        if let Some(node) = node {
            super::subscriber::post(self, &node, Some(name.clone()));
        }
    }

    /// Moves subscriptions to where their slots now are.
    pub(super) fn reroute_channels(self: &Arc<Self>) {
        self.nodes().iter().for_each(|node| super::subscriber::post(self, node, None));
        self.channels.names().iter().for_each(|name| self.review_channel(name));
    }
}
