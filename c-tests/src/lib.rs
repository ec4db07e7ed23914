//! Builds test programs and runs them through the commands in `bin/`.
