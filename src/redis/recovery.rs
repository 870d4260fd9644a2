//! What to do about each error that Redis answers a call with.

use std::sync::{Arc, atomic::Ordering::Relaxed};

use super::{Failure, Job, flight::Session, parts};
use crate::config::Address;

impl Session<'_> {
    /// Deals with a job that `error` kept from running. If its call was `shared` with other jobs,
    /// the error may be theirs. Fails if the connection should be given up.
    pub(super) fn recover(
        &mut self,
        job: &Arc<Job>,
        error: &str,
        shared: bool,
    ) -> Result<(), Failure> {
        let server = &self.node.address;
        let refused = || Failure::refused(format_args!("{server}: {error}"));
        // Redis 6 puts the script's position before the code of an error that a script ran into.
        let code =
            error.rsplit(" -").next().and_then(|error| error.split(' ').next()).unwrap_or_default();
        match code {
            "NOSCRIPT" => {
                self.must_load = true;
                self.resend(job, None);
            }
            "MOVED" | "ASK" if !self.transport.is_cluster() => {
                job.bounce(false);
                let remedy = "it is a cluster node; connect with a redis-cluster:// URL";
                job.fail(Failure::refused(format_args!("{server}: {remedy}")));
            }
            "CROSSSLOT" if shared && !self.node.splits_slots.swap(true, Relaxed) => {
                self.resend(job, None)
            }
            "ASK" | "CROSSSLOT" | "TRYAGAIN" | "NOPERM" if shared => {
                job.adjust(|manner| manner.alone = true);
                self.resend(job, None);
            }
            "MOVED" | "ASK" => {
                let (slot, address) = redirect(error, server).ok_or_else(refused)?;
                job.bounce(false);
                self.transport.redirect(self.side, job, slot, &address, code == "ASK");
            }
            // The address may lead to a new master by now, or the login may have expired.
            _ if code == "NOAUTH" || error.contains("READONLY") => {
                self.resend(job, Some(&refused()));
                return Err(refused());
            }
            _ if is_migrating(code, error) && parts::are_due(job) => {
                parts::start(self.transport, self.side, job, Failure::unreachable(server, error));
            }
            _ if is_passing(code, error) => {
                self.transport.look_again();
                self.resend(job, Some(&Failure::unreachable(server, error)));
            }
            // A release is worth retrying until the server has replicas, memory or a disk again.
            _ if code == "NOREPLICAS" || job.is_owed() && matches!(code, "OOM" | "MISCONF") => {
                self.resend(job, Some(&refused()));
            }
            _ => {
                job.bounce(false);
                job.fail(refused());
            }
        }
        Ok(())
    }

    /// Sends again a job whose last copy did not run.
    pub(super) fn resend(&self, job: &Arc<Job>, failure: Option<&Failure>) {
        job.bounce(false);
        self.transport.retry(self.side, job.clone(), failure);
    }
}

/// A script is told the second when it reaches for a key that has left.
fn is_migrating(code: &str, error: &str) -> bool {
    code == "TRYAGAIN" || error.contains("non local key")
}

fn is_passing(code: &str, error: &str) -> bool {
    is_migrating(code, error)
        || matches!(code, "LOADING" | "BUSY" | "MASTERDOWN" | "CLUSTERDOWN")
        || ["hash slot", "cluster is down"].iter().any(|text| error.contains(text))
}

/// Reads `MOVED <slot> <host>:<port>`. An empty host is that of the server that said so.
fn redirect(error: &str, from: &Address) -> Option<(u16, Address)> {
    let mut words = error.split(' ').skip(1);
    let slot =
        words.next()?.parse().ok().filter(|&slot| usize::from(slot) < super::routes::SLOTS)?;
    let (host, port) = words.next()?.rsplit_once(':')?;
    Some((slot, super::discovery::announced(host, port.parse().ok()?, from)?))
}
