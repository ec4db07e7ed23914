//! A state's hash, which stands for the state.

use crate::mix;

/// Two unrelated 64-bit hashes of the same words.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Fingerprint(pub u64, pub u64);

impl Fingerprint {
    pub const START: Fingerprint = Fingerprint(0x243f_6a88_85a3_08d3, 0x1319_8a2e_0370_7344);
    /// The sum of no parts.
    pub const ZERO: Fingerprint = Fingerprint(0, 0);

    /// For a fixed prefix each lane is a bijection of `word`, and for a fixed `word` a bijection of the lane's state.
    #[inline]
    #[must_use]
    pub const fn and(self, word: u64) -> Fingerprint {
        let first = (self.0 ^ word).wrapping_mul(0xff51_afd7_ed55_8ccd);
        let second = self.1.wrapping_add(word.rotate_left(32)).wrapping_mul(0xc4ce_b9fe_1a85_ec53);
        Fingerprint(first ^ first >> 32, (second ^ second >> 29).wrapping_add(self.0))
    }

    #[inline]
    #[must_use]
    pub fn and_bytes(self, bytes: &[u8]) -> Fingerprint {
        let (words, rest) = bytes.as_chunks::<8>();
        let whole = words.iter().fold(self, |hash, &word| hash.and(u64::from_le_bytes(word)));
        whole.and(rest.iter().fold(1, |word, &byte| word << 8 | u64::from(byte)))
    }

    /// Adds a part whose place among the other parts does not matter.
    #[inline]
    #[must_use]
    pub const fn plus(self, part: Fingerprint) -> Fingerprint {
        Fingerprint(self.0.wrapping_add(part.short()), self.1.wrapping_add(mix(part.1, !part.0.rotate_left(23))))
    }

    #[inline]
    #[must_use]
    pub const fn then(self, part: Fingerprint) -> Fingerprint {
        self.and(part.0).and(part.1)
    }

    #[inline]
    pub const fn short(self) -> u64 {
        mix(self.0, self.1)
    }
}
