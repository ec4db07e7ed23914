//! The thread API, end to end.

mod cases;
mod classic;
mod hangs;
mod specs;
mod stops;
mod time;
