//! In-process fuzzers.
