//! Learns how large the program's runs are.
//!
//! A priority policy lets a polling loop spin for as long as it expects the run to be, so an estimate taken from such
//! runs would grow for ever. Walks do not depend on the estimate, and their lengths bound it.

use crate::strategy::seeded::{Rng, Scale, Summary};

const WALKS: usize = 4;
/// Estimates are kept in these fractions of a step, so that small ones fade too.
const UNIT: u64 = 256;

#[derive(Debug, Default)]
pub struct LengthEstimate {
    /// The steps of the latest walks; until there is one, of the first run.
    walks: [u64; WALKS],
    walks_seen: usize,
    /// Maxima that decay, so that one unusual run is forgotten.
    contested: u64,
    places: u64,
}

impl LengthEstimate {
    #[inline]
    pub fn measure(&mut self, summary: Summary, steps: u64, is_walk: bool) {
        let steps = steps.max(summary.contested);
        if summary.contested == 0 {
            return;
        }
        if self.contested == 0 || is_walk && self.walks_seen == 0 {
            self.walks = [steps; WALKS];
            self.contested = steps.saturating_mul(UNIT);
        }
        if is_walk {
            self.walks[self.walks_seen % WALKS] = steps;
            self.walks_seen += 1;
        }
        let fade = |old: u64, new: u64| (old - old / 128).max(new.saturating_mul(UNIT));
        self.contested = fade(self.contested, summary.contested);
        if summary.places > 0 {
            self.places = fade(self.places, summary.places);
        }
    }

    #[inline]
    pub fn scale(&self, rng: &mut Rng) -> Option<Scale> {
        if self.contested == 0 {
            return None;
        }
        let bits = rng.word();
        let walk = self.walks[bits as usize % WALKS];
        // Now and then far more, for a window that only an unfair run is long enough to reach.
        let stretch = match bits >> 56 {
            0 => 5,
            1..8 => 2,
            _ => 0,
        };
        let length = self.contested.div_ceil(UNIT).min(walk + walk / 4) << stretch;
        let places = if self.places == 0 { length.min(16) } else { self.places.div_ceil(UNIT) };
        Some(Scale { length, places })
    }
}
