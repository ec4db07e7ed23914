//! From addresses to names and source lines.
