//! Instrumented accesses.
