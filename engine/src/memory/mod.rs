//! Vector clocks, races and weak memory.
