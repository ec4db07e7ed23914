//! The requests that the driver makes of a worker, and the loop that serves them.

pub mod protocol;
pub mod session;
