//! The driver behind the commands `unthread` and `unthread-fuzz`.

pub mod commands;
pub mod logic;
