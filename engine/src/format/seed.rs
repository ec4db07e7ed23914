//! Seeds.

use core::fmt;
use core::str::FromStr;

use serde::{Deserialize, Serialize};

/// Fixes the strategy, its parameters and every choice of a run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Seed(pub [u8; 16]);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct MalformedSeed;

impl fmt::Display for MalformedSeed {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("a seed is 32 hexadecimal digits")
    }
}

impl core::error::Error for MalformedSeed {}

impl Seed {
    pub fn from_words(words: [u64; 2]) -> Seed {
        Seed((u128::from(words[0]) << 64 | u128::from(words[1])).to_be_bytes())
    }

    /// The first and the last sixteen digits.
    pub fn words(self) -> [u64; 2] {
        let number = u128::from_be_bytes(self.0);
        [(number >> 64) as u64, number as u64]
    }
}

impl FromStr for Seed {
    type Err = MalformedSeed;

    fn from_str(text: &str) -> Result<Seed, MalformedSeed> {
        let mut bytes = [0; 16];
        hex::decode_to_slice(text.trim(), &mut bytes).map_err(|_| MalformedSeed)?;
        Ok(Seed(bytes))
    }
}

impl fmt::Display for Seed {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{:032x}", u128::from_be_bytes(self.0))
    }
}
