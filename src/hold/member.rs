//! One lock as a handle sees it: its target, with the handle's terms and owner.

use std::{sync::Arc, time::Duration};

use super::{Request, Seats, Target, Terms, Wait, acquire, seat::Seat, tenure::Share};
use crate::{
    Result,
    protocol::{LockKind, Operation, Reply},
};

#[derive(Clone)]
pub(crate) struct Member {
    pub target: Arc<Target>,
    pub kind: Arc<dyn LockKind>,
    pub terms: Terms,
    pub owner: Option<Arc<Seats>>,
    pub reentrant: bool,
}

/// Who holds a lock: each field with its count, and the time left, if it has a TTL.
pub(crate) type Holders = (Vec<(String, u32)>, Option<Duration>);

impl Member {
    /// Takes it as `seat`'s owner, or as a new one.
    pub(super) async fn acquire(&self, seat: Option<&Arc<Seat>>, wait: Wait) -> Result<Share> {
        match seat {
            // Boxed, so that the future of a plain `lock()` stays small.
            Some(seat) => Box::pin(seat.acquire(self, wait)).await,
            None => acquire(&self.target, Request { terms: self.terms, wait, writer: None }).await,
        }
    }

    pub async fn holders(&self) -> Result<Holders> {
        self.describe(self.kind.holders()).await
    }

    /// Returns whose holds it ended.
    pub async fn force_unlock(&self) -> Result<Holders> {
        self.describe(self.kind.force_unlock()).await
    }

    async fn describe(&self, operation: Operation) -> Result<Holders> {
        let Reply::List(list) = self.target.call(operation).await? else {
            return Ok(Holders::default());
        };
        let left = list.first().and_then(|ms| ms.parse().ok()).map(Duration::from_millis);
        let fields = list
            .get(1..)
            .unwrap_or_default()
            .chunks_exact(2)
            .filter(|pair| self.kind.is_holder(&pair[0]));
        Ok((
            fields.map(|pair| (pair[0].clone(), pair[1].parse().unwrap_or(u32::MAX))).collect(),
            left,
        ))
    }
}
