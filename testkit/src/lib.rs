//! Real Redis servers on loopback, for tests.
