//! Serves the driver's requests, on any runner.

use alloc::vec::Vec;

use crate::job::{Job, Runner};

#[derive(Default)]
pub struct Session {}

impl Session {
    /// Carries out an encoded request, and gives the encoded reply.
    pub fn serve(&mut self, request: &[u8], runner: &mut dyn Runner) -> Vec<u8> {
        let facts = postcard::from_bytes::<Job>(request).ok().map(|job| runner.run(&job).facts);
        postcard::to_allocvec(&facts).unwrap_or_default()
    }
}
