//! A run step by step: as text, for Perfetto, and as a page.

pub mod html;
mod interleaving;
pub mod perfetto;
mod relations;
pub mod text;
