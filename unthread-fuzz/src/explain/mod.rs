//! Shrinking a failure, and its report.
