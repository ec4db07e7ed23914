//! The default search on hard bugs, injected faults, and the fuzzers.

mod faults;
mod fuzzers;
mod hard;
