//! The driver behind the commands `unthread` and `unthread-fuzz`.

pub mod commands;
pub mod compile;
pub mod exhaustive;
pub mod explain;
pub mod home;
pub mod logic;
pub mod states;
pub mod symbols;
pub mod trace;
