//! Compiling with instrumentation.
