//! Past-time CTL over the executions equivalent to one trace.
