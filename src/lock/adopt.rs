//! Taking charge of a hold that another owner has left in Redis. The hold moves to a new owner, so it can
//! be adopted only once, and nothing that the former owner sends can reach it.

use std::{panic::Location, time::Duration};

use super::{
    multi::{Member, Members},
    queue::Mode,
    quorum::Entries,
    scope::own_state,
    wait::Wait,
};
use crate::{
    error::{Error, Result},
    protocol::{is_owner, is_rust_owner, left},
};

impl Members {
    pub async fn adopt(
        &self,
        owner: String,
        location: &'static Location<'static>,
    ) -> Result<Entries> {
        let member @ Member { handle, kind, .. } = self.first()?;
        let (resource, state) = (&handle.resource, own_state(member));
        if self.list.len() > 1 {
            let cause = "each member of a multi-lock has its own owner; adopt them one by one";
            return Err(Error::invalid(&*self.name, cause));
        } else if !is_owner(&owner) {
            return Err(resource.invalid("an owner is `<client uuid>:<number>`"));
        } else if state.as_ref().is_some_and(|state| state.held(resource).is_some()) {
            return Err(
                resource.deadlock("the adopting owner has a guard on it; release that first")
            );
        }
        let wait = Wait::new(Duration::ZERO, &resource.context.config, location);
        // A Rust hold that still has a guard has another field, and so is not found.
        let owner = if is_rust_owner(&owner) { left(owner.as_bytes()) } else { owner.into() };
        let entry = handle.acquire_as(Mode::Adopt(kind.field(owner)), wait).await?;
        // Nothing is awaited from here on, so the hold is changed only if the caller gets its guard.
        entry.reset_count();
        state.iter().for_each(|state| state.remember(&entry.held));
        Ok(self.granted(Entries { list: [(entry, state)].into(), needed: 1 }))
    }
}
