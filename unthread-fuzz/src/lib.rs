//! The driver behind the commands `unthread` and `unthread-fuzz`.

pub mod campaign;
pub mod classic;
pub mod commands;
pub mod compile;
pub mod events;
pub mod exhaustive;
pub mod explain;
pub mod files;
pub mod home;
pub mod launch;
pub mod logic;
pub mod options;
pub mod seed_file;
pub mod shard;
pub mod states;
pub mod summary;
pub mod symbols;
pub mod terminal;
pub mod trace;
