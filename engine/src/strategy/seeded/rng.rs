//! The random numbers within a run. Setting up ChaCha would take a tenth of a short run.

/// A probability, in 1,024ths.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Probability(u16);

impl Probability {
    pub const NEVER: Probability = Probability(0);
    pub const ALWAYS: Probability = Probability(1024);

    pub const fn one_in(count: u16) -> Probability {
        Probability(1024 / count)
    }

    pub const fn all_but_one_in(count: u16) -> Probability {
        Probability(1024 - 1024 / count)
    }
}

/// A counter passed through a folded multiplication, as in wyrand.
#[derive(Clone, Debug)]
pub struct Rng(u64);

impl Rng {
    #[inline]
    pub fn new(entropy: u64) -> Rng {
        Rng(entropy)
    }

    #[inline]
    pub fn word(&mut self) -> u64 {
        self.0 = self.0.wrapping_add(0xa076_1d64_78bd_642f);
        let product = u128::from(self.0) * u128::from(self.0 ^ 0xe703_7ed1_a0b4_28db);
        (product >> 64) as u64 ^ product as u64
    }

    #[inline]
    pub fn below(&mut self, bound: u64) -> u64 {
        ((u128::from(self.word()) * u128::from(bound)) >> 64) as u64
    }

    #[inline]
    pub fn index(&mut self, length: usize) -> usize {
        self.below(length as u64) as usize
    }

    #[inline]
    pub fn among<T: Copy>(&mut self, options: &[T]) -> T {
        options[self.index(options.len())]
    }

    #[inline]
    pub fn hits(&mut self, probability: Probability) -> bool {
        self.word() >> 54 < u64::from(probability.0)
    }

    #[inline]
    pub fn one_in(&mut self, count: u16) -> bool {
        self.hits(Probability::one_in(count))
    }
}
