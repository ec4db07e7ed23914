//! The default search on hard bugs, and the fuzzers.

mod fuzzers;
mod hard;
