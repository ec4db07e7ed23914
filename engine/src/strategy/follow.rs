//! Following a schedule.

use alloc::boxed::Box;

use crate::strategy::{Strategy, Unpreempted};

#[derive(Clone, Debug, Default, serde::Serialize, serde::Deserialize)]
pub struct Plan {}

impl Plan {
    pub fn strategy<'plan>(&'plan self, _process: &[u32]) -> Box<dyn Strategy + 'plan> {
        Box::new(Unpreempted)
    }
}
