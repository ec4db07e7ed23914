//! Rewrites made-up functions, and runs them.

mod loaded;
mod refusals;
mod running;
