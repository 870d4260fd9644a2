//! Stock Redisson for the cross-language tests, the demo and the benchmark.
//!
//! [`Redisson::java`] builds the Maven project in `java/` and runs any of its classes. [`Peer`] is
//! a JVM that a test drives call by call.

mod build;
mod peer;

pub use build::Redisson;
pub use peer::{JavaClient, JavaObject, Peer, Reply};
