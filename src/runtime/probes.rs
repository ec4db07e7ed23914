//! What an exhaustive search needs to see of the program.

use unthread_engine::model::Probes;

pub const PROBES: Probes = Probes { output: || 0, locals: || 0 };
