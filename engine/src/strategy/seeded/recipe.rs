//! The layout of a seed.
//!
//! ```text
//! 5eeded FF LL PP RRRRRRRRRRRRRRRRRRRR    family, length, places, 80 random bits
//! ```
//!
//! The families 09 to 10 have the policies of 01 to 08. In their runs computing takes virtual time, and the last two
//! bits say where threads switch: 0 at calls, 1 at atomics too, 2 or 3 at accesses too.
//!
//! Any other seed is hashed, and the hash draws the family and the scale. So every value is valid, and
//! counting up from zero gives a mix. A later strategy takes a new family code, which nothing hands out today.

use super::{Rng, StallTarget};
use crate::format::seed::Seed;
use crate::mix;
use crate::model::SwitchLevel;

const TAG: [u8; 3] = [0x5e, 0xed, 0xed];
/// What a family's code is raised by in a seed that names a level.
const WITH_LEVEL: u8 = Family::ALL.len() as u8;
const LEVEL_BITS: u8 = 3;

/// The numbers are the codes in seeds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub enum Family {
    /// Each candidate is as likely as any other.
    Uniform = 1,
    /// A walk that mostly stays with the running thread.
    Sticky = 2,
    Pct = 3,
    Pos = 4,
    /// PCT in which threads with one start routine rank side by side.
    GroupedPct = 5,
    /// PCT that counts first visits to places in the code instead of steps.
    Places = 6,
    /// A priority for each class of operations, whichever thread is about to do one.
    Classes = 7,
    /// Every thread stops in front of the class of operations that the first 16 random bits name.
    Stall = 8,
}

impl Family {
    pub const ALL: [Family; 8] = {
        use Family::*;
        [Uniform, Sticky, Pct, Pos, GroupedPct, Places, Classes, Stall]
    };

    /// What an untagged seed draws from.
    const MIX: [Family; 16] = {
        use Family::*;
        [
            Uniform, Uniform, Sticky, Pct, Pct, Pos, Pos, Pos, GroupedPct, Places, Places, Classes, Classes, Classes,
            Classes, Classes,
        ]
    };

    /// One of the mix, with its share.
    pub fn drawn(bits: u8) -> Family {
        Family::MIX[usize::from(bits) % Family::MIX.len()]
    }

    /// The family that a seed names, and whether it names a level too.
    #[inline]
    fn named_by(seed: Seed) -> Option<(Family, bool)> {
        let [first, second, third, code, ..] = seed.0;
        let index =
            Some(code.wrapping_sub(1)).filter(|&index| [first, second, third] == TAG && index < 2 * WITH_LEVEL)?;
        Some((Family::ALL[usize::from(index % WITH_LEVEL)], index >= WITH_LEVEL))
    }

    /// The seed of this family that has the last 80 of these bits. Without a scale it draws its own.
    #[inline]
    pub fn seed(self, scale: Option<Scale>, bits: Seed) -> Seed {
        let (length, places) = scale.map_or((0, 0), |scale| (compress(scale.length), compress(scale.places)));
        let head = u64::from_be_bytes([TAG[0], TAG[1], TAG[2], self as u8, length, places, 0, 0]);
        let [high, low] = bits.words();
        Seed::from_words([head | high & 0xffff, low])
    }
}

/// The level that a seed names, if it is of a family that does.
#[inline]
pub fn level_of(seed: Seed) -> Option<SwitchLevel> {
    let (_, names_level) = Family::named_by(seed)?;
    names_level.then(|| SwitchLevel::ALL[usize::from(seed.0[15] & LEVEL_BITS).min(SwitchLevel::Accesses as usize)])
}

/// The seed with the policy of `seed` that names `level`. One that names no policy stays as it is.
#[inline]
pub fn at_level(mut seed: Seed, level: SwitchLevel) -> Seed {
    if let Some((family, _)) = Family::named_by(seed) {
        (seed.0[3], seed.0[15]) = (family as u8 + WITH_LEVEL, seed.0[15] & !LEVEL_BITS | level as u8);
    }
    seed
}

/// The seed for one process of several, which would all make the same choices if they shared their random numbers. It has
/// the policy and the level of `seed`, and half the time its fault too. A seed of release 0.1 has to stay as it is.
#[inline]
pub fn varied(seed: Seed, variation: u64) -> Seed {
    const FAULT_BITS: u64 = !0 << 32;
    if variation == 0 || level_of(seed).is_none() {
        return seed;
    }
    let [high, low] = seed.words();
    let drawn = mix(mix(low, variation), high);
    let kept = u64::from(LEVEL_BITS) | if drawn & 1 == 0 { FAULT_BITS } else { 0 };
    Seed::from_words([high, low & kept | drawn & !kept])
}

impl StallTarget {
    /// The seed that stalls this class, and has the last 64 of these bits.
    #[inline]
    pub fn seed(self, scale: Option<Scale>, bits: Seed) -> Seed {
        Family::Stall.seed(scale, Seed::from_words([self.0.into(), bits.words()[1]]))
    }
}

/// How large a run is expected to be.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Scale {
    /// Steps with more than one candidate: PCT's k.
    pub length: u64,
    /// Places in the code at which those steps are taken.
    pub places: u64,
}

/// Five bits of exponent and three of mantissa, rounded up. Zero is kept for "unknown".
#[inline]
pub(super) fn compress(count: u64) -> u8 {
    let below = count.clamp(1, expand(u8::MAX)) - 1;
    let shift = (below | 8).ilog2() - 3;
    (u64::from(shift) * 8 + (below >> shift) + 1) as u8
}

#[inline]
pub(super) fn expand(code: u8) -> u64 {
    match (code >> 3, u64::from(code & 7)) {
        (0, mantissa) => mantissa,
        (exponent, mantissa) => (8 + mantissa) << (exponent - 1),
    }
}

/// A decoded seed.
#[derive(Clone, Debug)]
pub struct Recipe {
    /// Whether release 0.1 gave this seed a schedule, which it has to keep.
    pub is_released: bool,
    pub family: Family,
    pub scale: Scale,
    /// The length of the first phase, in contested steps.
    pub(super) first_phase: u64,
    pub(super) target: StallTarget,
    pub(super) rng: Rng,
    pub(super) seed: Seed,
}

impl Recipe {
    #[inline]
    pub fn of(seed: Seed) -> Recipe {
        let [high, low] = seed.words();
        let mut rng = Rng::new(mix(mix(high, 1).wrapping_add(low), 2).wrapping_add(high));
        let [_, _, _, _, length, places, ..] = seed.0;
        let named = Family::named_by(seed).map(|(family, _)| family);
        let family = named.unwrap_or_else(|| rng.among(&Family::MIX));
        let (target, is_released) = (StallTarget(high as u16), level_of(seed).is_none());
        // A walk that was asked for by name stays uniform to the end.
        let at_least = if named == Some(Family::Uniform) { u64::MAX } else { 0 };
        if named.is_some() && length != 0 {
            let scale = Scale { length: expand(length), places: expand(places).max(1) };
            return Recipe {
                is_released,
                family,
                scale,
                first_phase: at_least.max(2 * scale.length + 64),
                target,
                rng,
                seed,
            };
        }
        let length = rng.among(&[8, 12, 16, 24, 32, 48, 64, 128, 256, 512, 1024, 4096]);
        let places = rng.among(&[6, 12, 24, 64]);
        let first_phase = at_least.max(rng.among(&[1 << 12, 1 << 12, 1 << 13, 1 << 16]));
        Recipe { is_released, family, scale: Scale { length, places }, first_phase, target, rng, seed }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_seed_keeps_its_family_and_rounds_its_scale_up() {
        for (family, length) in Family::ALL.into_iter().cycle().zip((1..3000).chain([1 << 20, 1 << 33])) {
            let recipe = Recipe::of(family.seed(Some(Scale { length, places: 9 }), Seed([0xff; 16])));
            assert_eq!((recipe.family, recipe.scale.places), (family, 9));
            assert!((length..=length + length / 8).contains(&recipe.scale.length), "{length}: {recipe:?}");
        }
    }

    #[test]
    fn only_the_later_families_name_a_level() {
        for (family, level) in Family::ALL.into_iter().flat_map(|family| SwitchLevel::ALL.map(|level| (family, level)))
        {
            let first = family.seed(None, Seed([0xff; 16]));
            let later = at_level(first, level);
            assert_eq!((level_of(first), level_of(later), Recipe::of(later).family), (None, Some(level), family));
            assert_eq!(later.0[3], family as u8 + 8);
        }
        assert_eq!(level_of(Seed([9; 16])), None);
    }

    #[test]
    fn counting_gives_every_family_of_the_mix() {
        for shift in [0, 64, 120] {
            let families: Vec<_> = (0..64u128).map(|n| Recipe::of(Seed((n << shift).to_be_bytes())).family).collect();
            assert!(Family::MIX.iter().all(|family| families.contains(family)), "{families:?}");
        }
    }
}
