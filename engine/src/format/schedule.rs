//! Schedule files.

use alloc::string::String;

use super::settings::Settings;
use crate::strategy::follow;

/// Files larger than this are refused.
pub const MAX_BYTES: usize = 256 << 20;

/// Reads a schedule file as the settings of its run and a plan that follows it strictly. An error names the line.
pub fn load(_bytes: &[u8]) -> Result<(Settings, follow::Plan), String> {
    Err("this build reads no schedule files".into())
}
