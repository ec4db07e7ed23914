//! The thread API, end to end.

mod cases;
mod classic;
mod compressors;
mod hangs;
mod specs;
mod stops;
mod time;
