//! Sends the acquire of a waiter that came to the front behind the last permits, or behind readers.
//!
//! If those ahead are quick, a release takes that acquire along, and there is no need to ask or to
//! listen. So it is sent only once no grant has come for a moment. One task times a whole run of grants.

use std::{sync::Arc, time::Duration};

use super::{Engine, gate::Gate};
use crate::{clock::Tick, redis::Side};

const MOMENT: Duration = Duration::from_micros(500);

/// Runs on the keeper, which outlasts every caller's runtime.
pub(super) fn post(engine: &Arc<Engine>, gate: &Arc<Gate>) {
    let (weak, gate) = (Arc::downgrade(engine), gate.clone());
    engine.transport.runtime(Side::Keeper).spawn(async move {
        loop {
            tokio::time::sleep(MOMENT).await;
            let Some(engine) = weak.upgrade() else { return };
            if !gate.open(&engine).look_out(Tick::now(), MOMENT) {
                return;
            }
        }
    });
}
