//! Exhaustive search, on scripted threads that drive the model as the library does.

mod machine;
mod oracles;
mod random;
mod searching;
