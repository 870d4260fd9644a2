//! What every kind does, wherever it applies.

mod bad_input;
mod cancellation;
mod closing;
mod courtesy;
mod exclusion;
mod foreign_keys;
mod leases;
mod loss;
mod owners;
mod processes;
mod queries;
mod release;
mod waiting;
