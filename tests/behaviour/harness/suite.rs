//! The matrix of kinds and deployments. Its cases run side by side, since most of them only wait.

use std::{
    sync::{Mutex, PoisonError},
    thread,
    time::Duration,
};

use futures_util::future::LocalBoxFuture;
use redisson_lock::Config;
use testkit::PATIENCE;

use super::{
    Case, Kind, LONG, PROCESSORS,
    site::{Site, runtime},
    venue::VENUES,
};

type Body<'a> = &'a (dyn for<'c> Fn(&'c Case<'c>) -> LocalBoxFuture<'c, ()> + Sync);

pub struct Suite {
    kinds: Vec<Kind>,
    venues: usize,
    watchdog: Duration,
    rechecks: bool,
    own_clients: bool,
    heavy: bool,
    losses: bool,
}

impl Suite {
    /// The kinds that `applies` to, on every deployment.
    pub fn over(applies: impl Fn(Kind) -> bool) -> Self {
        let kinds = Kind::all().filter(|&kind| applies(kind)).collect();
        Self {
            kinds,
            venues: VENUES.len(),
            watchdog: LONG,
            rechecks: true,
            own_clients: false,
            heavy: false,
            losses: false,
        }
    }

    pub fn all() -> Self {
        Self::over(|_| true)
    }

    pub fn locks() -> Self {
        Self::over(Kind::is_lock)
    }

    pub fn only(kind: Kind) -> Self {
        Self::over(|other| other == kind)
    }

    /// For a test that makes its own handles.
    pub fn topologies() -> Self {
        Self::only(Kind::Plain)
    }

    /// For what does not depend on the servers.
    pub fn on_one_server(self) -> Self {
        Self { venues: 1, ..self }
    }

    pub fn with_watchdog(self, watchdog: Duration) -> Self {
        Self { watchdog, ..self }
    }

    /// Waiters and holders that listen do not ask again by their timers, so a test hangs if a message is
    /// missed. The kinds that poll, and a RedLock's waiters, still ask.
    pub fn without_rechecks(self) -> Self {
        Self { rechecks: false, ..self }
    }

    /// Gives each case a runtime and a first client that it may block, close or inspect.
    pub fn with_own_clients(self) -> Self {
        Self { own_clients: true, ..self }
    }

    /// For a test that breaks holds. A broken reader's timeout key is left to run out, as in Redisson.
    pub fn with_losses(self) -> Self {
        Self { losses: true, ..self }
    }

    /// For cases that keep a processor busy: no other suite runs meanwhile, and a deployment's kinds take turns.
    pub fn heavy(self) -> Self {
        Self { heavy: true, ..self }
    }

    /// Runs `test` on each case, which must then have left nothing.
    pub fn run(self, test: impl AsyncFn(&Case) + Sync + Copy + 'static) {
        self.run_boxed(&move |case| Box::pin(async move { test(case).await }));
    }

    fn run_boxed(&self, test: Body<'_>) {
        // The TLS server answers nobody while it shakes hands with dozens of new clients.
        let is_alone = self.heavy || self.own_clients;
        let _alone = is_alone.then(|| PROCESSORS.blocking_write());
        let _sharing = (!is_alone).then(|| PROCESSORS.blocking_read());
        let venues = VENUES[..self.venues].iter().enumerate();
        side_by_side(venues.map(|(index, (label, _))| (label.to_string(), index)), &|index| {
            let (site, turn) = (Site::new(index, |config| self.configure(config)), Mutex::new(()));
            side_by_side(self.kinds.iter().map(|&kind| (format!("{kind:?}"), kind)), &|kind| {
                let _turn = self.heavy.then(|| turn.lock().unwrap_or_else(PoisonError::into_inner));
                self.case(&site, kind, test);
            });
            site.assert_nothing_left(self.losses);
        });
    }

    fn configure(&self, config: Config) -> Config {
        let config = config.with_watchdog_timeout(self.watchdog);
        if self.rechecks { config } else { config.with_recheck_interval(LONG) }
    }

    fn case(&self, site: &Site, kind: Kind, test: Body<'_>) {
        let own = self.own_clients.then(runtime);
        own.as_ref().unwrap_or(&site.runtime).block_on(async {
            let case = Case::new(site, kind, self.own_clients).await;
            tokio::time::timeout(PATIENCE * 3 / 2, test(&case)).await.expect("the test hangs");
        });
    }
}

/// Gives each item a thread whose name ends in its label, so that a failure says where it was.
fn side_by_side<T: Send>(items: impl Iterator<Item = (String, T)>, work: &(dyn Fn(T) + Sync)) {
    let parent = thread::current();
    let failed: Vec<String> = thread::scope(|scope| {
        let start = |(label, item)| {
            let name = format!("{} / {label}", parent.name().unwrap_or_default());
            (
                label,
                thread::Builder::new().name(name).spawn_scoped(scope, move || work(item)).unwrap(),
            )
        };
        let threads: Vec<_> = items.map(start).collect();
        threads
            .into_iter()
            .filter_map(|(label, thread)| thread.join().err().map(|_| label))
            .collect()
    });
    assert!(failed.is_empty(), "failed for {}", failed.join(", "));
}
