//! The driver behind the commands `unthread` and `unthread-fuzz`.
//!
//! The modules are listed in layers, lowest first. Each imports only those before it.

// Helpers that know nothing of runs.
pub mod files;
pub mod logic;
pub mod seed_file;
pub mod symbols;
pub mod terminal;

// Finding the library, and building a program for it.
pub mod home;

pub mod compile;

// Making runs.
pub mod launch;

// Results, and what a run means.
pub mod explain;
pub mod shard;
pub mod summary;

pub mod events;
pub mod trace;

// Searching.
pub mod campaign;

pub mod search;
pub mod suite;

// The command line.
pub mod commands;
