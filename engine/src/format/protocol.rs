//! What the driver and a worker say to each other over a stream socket.
//!
//! A message is its length in four little-endian bytes, then that many bytes.

use serde::{Deserialize, Serialize};

/// Makes the first process a worker: `FD,RUNNER,TIMEOUT`, with the socket's descriptor,
/// `auto`, `snapshot` or `fork`, and the real time for one run in milliseconds.
pub const WORKER_VARIABLE: &str = "UNTHREAD_WORKER";

/// A worker's first message, once it is ready for requests.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Hello {
    /// Why no run can be made from a snapshot, if that is so.
    pub no_snapshot: Option<alloc::string::String>,
}
