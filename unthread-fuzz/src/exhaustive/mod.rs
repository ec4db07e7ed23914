//! The driver's side of an exhaustive search.
