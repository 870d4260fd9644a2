//! The keeper's part: it asks who listens, and sends what was withheld if anybody may.

use std::{sync::Arc, time::Duration};

use super::{
    Phase,
    late::{self, Withheld},
    ledger::Ledger,
    roster::{Doubt, Roster},
};
use crate::{
    clock::Tick,
    redis::{Transport, contacts::Contacts},
};

const LONGEST_ROUND: Duration = Duration::from_millis(50);

/// A node that joins a shard takes longer than this to be synchronised and found by other clients.
const ROSTER_LIFE: Duration = Duration::from_millis(200);

struct Rounds<'a> {
    transport: &'a Transport,
    contacts: Contacts<'a>,
    ledger: Ledger,
    /// The releases of the current round.
    withheld: Vec<Withheld>,
}

/// Holds a spell whenever the client is busy and has rested from the last.
pub(in crate::redis) async fn run(transport: Arc<Transport>) {
    let hush = &transport.hush;
    let (contacts, ledger) = (Contacts::new(&transport.config), Ledger::default());
    let mut rounds = Rounds { transport: &transport, contacts, ledger, withheld: Vec::new() };
    loop {
        hush.busy.notified().await;
        rounds.ledger.open();
        if let Err(Doubt::Listener) = rounds.spell().await {
            rounds.ledger.heard();
        }
        let (mut withheld, kept) = hush.end_spell();
        withheld.append(&mut rounds.withheld);
        late::send(transport.clone(), withheld, kept).await;
        tokio::time::sleep(rounds.ledger.rest()).await;
        hush.state.lock().phase = Phase::default();
    }
}

impl Rounds<'_> {
    /// Withholds for as long as that pays and nobody listens.
    async fn spell(&mut self) -> Result<(), Doubt> {
        let (hush, mode) = (&self.transport.hush, self.transport.config.pubsub_mode);
        // The first questions open the connections, and the next show that a round can be over in time.
        let mut roster = self.read_roster().await?;
        roster.ask(&self.contacts, mode, &[]).await?;
        self.round(&mut roster).await?;
        hush.state.lock().phase = Phase::Hushing;
        loop {
            tokio::time::sleep(self.ledger.pause()).await;
            let began;
            (self.withheld, began) = hush.begin_round();
            if !self.withheld.is_empty() {
                self.round(&mut roster).await?;
            }
            let saved = |batch: Withheld| batch.jobs.len() * roster.messages(&batch.master, mode);
            let messages = self.withheld.drain(..).map(saved).sum();
            if !self.ledger.book(messages, roster.nodes(), hush.end_round(began)) {
                return Ok(());
            }
        }
    }

    async fn read_roster(&self) -> Result<Roster, Doubt> {
        let master = fastrand::choice(self.transport.nodes()).ok_or(Doubt::Unknown)?;
        Roster::read(&self.contacts, &master.address).await
    }

    async fn round(&self, roster: &mut Roster) -> Result<(), Doubt> {
        let asking = async {
            if roster.read.elapsed() > ROSTER_LIFE {
                *roster = self.read_roster().await?;
            }
            roster.ask(&self.contacts, self.transport.config.pubsub_mode, &self.withheld).await
        };
        (Tick::now() + LONGEST_ROUND).limit(asking).await.unwrap_or(Err(Doubt::Unknown))
    }
}
