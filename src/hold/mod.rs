//! Waiting, deadlines, leases, renewal and loss, written once for every kind.

mod attempt;
mod courtesy;
mod engine;
mod gate;
mod gates;
mod keeper;
mod lease;
mod lookout;
mod member;
mod meter;
mod multi;
mod observe;
mod pause;
mod quorum;
mod receipts;
mod schedule;
mod scope;
mod seat;
mod target;
mod tenure;
mod wait;

pub(crate) use self::{
    attempt::{Request, acquire, pass},
    engine::Engine,
    lease::{Terms, check_lease},
    member::{Holders, Member},
    multi::Members,
    quorum::{Holding, Shares},
    scope::run,
    seat::Seats,
    target::Target,
    wait::Wait,
};
