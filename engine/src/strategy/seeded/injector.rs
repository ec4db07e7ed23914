//! Which calls of a seeded run get a fault.
//!
//! A run has one target: a call site, by the order in which sites first come, and one visit to that site. Some runs
//! have a second fault soon after the first, which tests the code that handles errors, and in a few the site goes on
//! failing. A search names the target in the seed, and any other seed draws one:
//!
//! ```text
//! ................ fa SSSS VV ........    tag; the site; about how many visits the site gets
//! ```

use alloc::boxed::Box;

use super::Rng;
use super::recipe::{compress, expand};
use crate::format::seed::Seed;
use crate::{Set, mix};

const TAG: u8 = 0xfa;
/// A site that goes on failing does so this often, so that a loop of retries ends.
const MOST_REPEATS: u32 = 32;

/// A call site, in a form that does not depend on addresses.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FaultSite {
    /// Whether calls from one instruction differ by the depth of the stack, which tells a wrapper's callers apart.
    pub by_depth: bool,
    /// How many other sites come first.
    pub rank: u16,
}

impl FaultSite {
    pub const RANKS: u16 = 1 << 15;

    /// The seed whose run has a fault at one of about `visits` visits to this site.
    pub fn seed(self, visits: u32, mut bits: Seed) -> Seed {
        let [high, low] = (u16::from(self.by_depth) * FaultSite::RANKS + self.rank).to_be_bytes();
        bits.0[8..12].copy_from_slice(&[TAG, high, low, compress(visits.into())]);
        bits
    }

    /// The site that a seed names, and its number of visits.
    fn named_by(seed: Seed) -> Option<(FaultSite, u64)> {
        let [.., TAG, high, low, visits, _, _, _, _] = seed.0 else { return None };
        let code = u16::from_be_bytes([high, low]);
        Some((FaultSite { by_depth: code >= FaultSite::RANKS, rank: code % FaultSite::RANKS }, expand(visits).max(1)))
    }
}

/// What a run tells its search. It is all zeros if no call could have had a fault.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct FaultSummary {
    /// How the run told sites apart.
    pub by_depth: bool,
    pub sites: u16,
    /// Visits to the target.
    pub visits: u32,
}

impl FaultSummary {
    /// It takes the low 49 bits.
    #[inline]
    pub(super) fn pack(self) -> u64 {
        u64::from(self.by_depth) << 48 | u64::from(self.sites) << 32 | u64::from(self.visits)
    }

    #[inline]
    pub(super) fn unpack(word: u64) -> FaultSummary {
        FaultSummary { by_depth: word >> 48 != 0, sites: (word >> 32) as u16, visits: word as u32 }
    }
}

/// What follows the first fault.
#[derive(Clone, Copy)]
enum Sequel {
    Nothing,
    /// One more, at any site, once so many calls have passed.
    After(u64),
    /// So many more visits to the target fail.
    Repeats(u32),
}

/// It has random numbers of its own, and draws none until a call asks.
pub struct Injector {
    seed: Seed,
    state: Option<Box<State>>,
}

struct State {
    rng: Rng,
    target: FaultSite,
    /// The visit to the target that fails, from 0.
    visit: u64,
    sequel: Sequel,
    sites: Set<u64>,
    /// The target's member of `sites`, once it has come.
    target_key: Option<u64>,
    visits: u64,
}

impl Injector {
    #[inline]
    pub fn new(seed: Seed) -> Injector {
        Injector { seed, state: None }
    }

    /// The child of a `fork` draws a target of its own, or else all children would fail alike.
    pub fn forked(&mut self, process: &[u32]) {
        let salt = process.iter().fold(self.seed.words()[0], |state, &rank| mix(state, rank.into()));
        *self = Injector::new(Seed::from_words([salt, mix(salt, self.seed.words()[1])]));
    }

    /// Answers a call at `instruction`, which is `depth` bytes deep in its stack.
    #[cold]
    pub fn answer(&mut self, [instruction, depth]: [u64; 2], options: u32) -> u32 {
        let state = self.state.get_or_insert_with(|| Box::new(State::new(self.seed)));
        let key = if state.target.by_depth { mix(instruction, depth) } else { instruction };
        if state.fails(key) { 1 + state.rng.below(u64::from(options) - 1) as u32 } else { 0 }
    }

    #[inline]
    pub fn summary(&self) -> FaultSummary {
        self.state.as_ref().map_or_else(FaultSummary::default, |state| FaultSummary {
            by_depth: state.target.by_depth,
            sites: state.sites.len() as u16,
            visits: state.visits.try_into().unwrap_or(u32::MAX),
        })
    }
}

impl State {
    fn new(seed: Seed) -> State {
        let [high, low] = seed.words();
        let mut rng = Rng::new(mix(mix(high, 3).wrapping_add(low), 4));
        let (target, visits) = FaultSite::named_by(seed).unwrap_or_else(|| {
            // The size of the program is unknown, so both numbers are drawn on a log scale.
            let sites = 1 << rng.among(&[0, 0, 1, 1, 2, 2, 3, 3, 4, 5, 6, 9]);
            let target = FaultSite { by_depth: rng.one_in(2), rank: rng.below(sites) as u16 };
            (target, 1 << rng.among(&[0, 0, 0, 1, 2, 3, 5, 8]))
        });
        let visit = if rng.one_in(4) { 0 } else { rng.below(visits) };
        let distances = 1 << rng.among(&[0, 0, 1, 2, 3, 4, 6, 9]);
        let sequel = match rng.below(16) {
            0 => Sequel::Repeats(MOST_REPEATS),
            1..=5 => Sequel::After(rng.below(distances)),
            _ => Sequel::Nothing,
        };
        State { rng, target, visit, sequel, sites: Set::default(), target_key: None, visits: 0 }
    }

    fn fails(&mut self, key: u64) -> bool {
        let has_failed = self.visits > self.visit;
        let has_room = self.sites.len() < FaultSite::RANKS.into();
        if has_room && self.sites.insert(key) && self.sites.len() == usize::from(self.target.rank) + 1 {
            self.target_key = Some(key);
        }
        let is_target = self.target_key == Some(key);
        self.visits += u64::from(is_target);
        let (fails, sequel) = match self.sequel {
            sequel if !has_failed => (self.visits > self.visit, sequel),
            Sequel::After(0) => (true, Sequel::Nothing),
            Sequel::After(calls) => (false, Sequel::After(calls - 1)),
            Sequel::Repeats(left @ 1..) if is_target => (true, Sequel::Repeats(left - 1)),
            sequel => (false, sequel),
        };
        self.sequel = sequel;
        fails
    }
}
