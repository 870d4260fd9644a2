//! Stock Redisson in a JVM, driven from Rust.
