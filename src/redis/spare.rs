//! A lane's second connection, for batches of many calls.
//!
//! fred writes each call by itself, so in a cluster a batch takes a packet for every slot. With Nagle's
//! algorithm TCP joins them, but holds all except the first back for a round trip. So a lane whose
//! batches are large keeps a connection of each sort, and changes over while nothing is in flight.

use std::{task::Context, time::Duration};

use futures_util::FutureExt;
use tokio::task::JoinHandle;

use super::{
    Failure,
    connection::{Connection, Purpose},
    flight::Session,
};
use crate::clock::Tick;

/// About what it costs to send and receive a packet.
const PACKET: Duration = Duration::from_micros(15);
/// No link is so short that fewer calls than this gain.
const LEAST_CALLS: f32 = 10.0;
const RETRY: Duration = Duration::from_secs(10);

#[derive(Default)]
pub(super) struct Spare {
    state: State,
    /// The moving average of the calls in a batch.
    calls: f32,
}

#[derive(Default)]
enum State {
    #[default]
    Absent,
    Opening(JoinHandle<Result<Connection, Failure>>),
    Open(Connection),
    /// It could not be opened then, and the lane does without for a while.
    Refused(Tick),
}

impl Spare {
    pub fn count(&mut self, calls: usize) {
        self.calls += (calls as f32 - self.calls) / 4.0;
    }

    /// Whether a packet for each call costs more than the round trip that joining them adds. It
    /// leans towards what the lane does now.
    fn is_worth_joining(&self, joining: bool, round_trip: Duration) -> bool {
        let calls = if joining { self.calls * 1.5 } else { self.calls };
        calls >= LEAST_CALLS && PACKET.mul_f32(calls) >= round_trip
    }

    /// Whether the other sort of connection is better and is open. If it is only better, this opens it.
    pub fn is_due(&mut self, cx: &mut Context<'_>, session: &Session<'_>) -> bool {
        let joining = session.connection.joins_writes;
        if self.is_worth_joining(joining, session.fastest) == joining {
            return false;
        }
        if let State::Opening(task) = &mut self.state
            && let Some(opened) = task.now_or_never()
        {
            self.state =
                opened.ok().and_then(Result::ok).map_or(State::Refused(Tick::now()), State::Open);
        }
        match &mut self.state {
            State::Opening(_) => return false,
            State::Refused(at) if at.elapsed() < RETRY => return false,
            State::Open(spare) => {
                if spare.poll_ended(cx).is_pending() {
                    return true;
                }
            }
            State::Absent | State::Refused(_) => {}
        }
        let (transport, node, side) =
            (session.transport.clone(), session.node.clone(), session.side);
        let purpose = if joining { Purpose::Commands } else { Purpose::Bulk };
        self.state = State::Opening(tokio::spawn(async move {
            let timeout = transport.connect_timeout(side);
            Connection::open(&transport.config, &node.address, purpose, timeout).await
        }));
        false
    }

    pub fn swap(&mut self, current: &mut Connection) {
        if let State::Open(spare) = &mut self.state {
            std::mem::swap(spare, current);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn after(batches: usize, calls: usize, mut spare: Spare) -> Spare {
        (0..batches).for_each(|_| spare.count(calls));
        spare
    }

    #[test]
    fn calls_are_joined_where_they_are_many_for_the_length_of_the_link() {
        let (near, far) = (Duration::from_micros(100), Duration::from_millis(1));
        assert!(!after(20, 4, Spare::default()).is_worth_joining(false, near));
        assert!(after(20, 128, Spare::default()).is_worth_joining(false, far));
        let busy = after(20, 20, Spare::default());
        assert!(busy.is_worth_joining(false, near) && !busy.is_worth_joining(false, far));
        let dip = after(1, 1, busy);
        assert!(dip.is_worth_joining(true, near));
        assert!(!after(4, 1, dip).is_worth_joining(true, near));
    }
}
