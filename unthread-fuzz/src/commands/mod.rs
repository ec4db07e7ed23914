//! One module for each subcommand of `unthread`.

pub mod check;
