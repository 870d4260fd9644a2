//! Locking goes on through what production does: slow replicas, restarts, rebuilds, gateways and
//! proxies, and many waiters on one lock.

mod addresses;
mod answers;
mod idle;
mod messages;
mod multi_locks;
mod pool;
mod proxies;
mod reconnects;
mod replaced_masters;
mod replicas;
#[path = "../rig/mod.rs"]
mod rig;
mod semaphores;
mod setup;
mod streaks;
