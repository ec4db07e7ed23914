//! What is written down: for users, and between the library and the driver.

pub mod channel;
pub mod checks;
pub mod ending;
pub mod facts;
pub mod isolation;
pub(crate) mod plain_data;
pub mod report;
pub mod schedule;
pub mod seed;
pub mod seeds;
