//! Choices from a stream of bytes.

use alloc::boxed::Box;

use super::{Choice, Strategy, Unpreempted};

/// Gives the next byte; `None` means that the run goes on without preemption.
pub type Source = Box<dyn FnMut() -> Choice<Option<u8>>>;

pub fn strategy(_source: Source) -> Box<dyn Strategy> {
    Box::new(Unpreempted)
}
