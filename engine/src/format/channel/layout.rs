//! The sizes of the channel's parts.

use super::{HEADER_SIZE, JOB_OFFSET, LOG_CAPACITY};
use crate::model::event::Event;

const PAGE: u64 = 4096;
const LARGEST_JOB: u64 = (256 << 20) - HEADER_SIZE;
const MOST_SLOTS: u64 = 4096;
const LARGEST_LOG_OFFSET: u64 = 16 << 20;
const LARGEST_SLOT: u64 = LARGEST_LOG_OFFSET + (LOG_CAPACITY * size_of::<Event>()) as u64;
const SMALLEST_SLOT: u64 = 64 << 10;
/// How many slots after the first are still large under a limit.
const LARGE_SLOTS: u64 = 3;

/// Where the parts of the file are. The file counts against `ulimit -f` although it is sparse, so the parts shrink to
/// fit that limit. The first processes get the most room, since most runs have no others.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Layout {
    /// In bytes; at least [`Layout::LEAST_LIMIT`].
    pub limit: u64,
}

/// The place of a slot in the file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Slot {
    pub offset: u64,
    pub size: u64,
}

impl Layout {
    pub const LEAST_LIMIT: u64 = 4 << 20;

    /// So many 1,024ths of the limit, in whole pages.
    #[inline]
    fn share(self, parts: u64, most: u64) -> u64 {
        (self.limit / 1024 * parts / PAGE * PAGE).clamp(SMALLEST_SLOT, most)
    }

    pub fn job_capacity(self) -> u64 {
        self.share(64, LARGEST_JOB)
    }

    /// A process takes the next slot when it first has something to write; so does each program that it executes.
    #[inline]
    pub fn slot(self, index: u32) -> Slot {
        let [first, large, small] = [448, 64, 1].map(|parts| self.share(parts, LARGEST_SLOT));
        let start = JOB_OFFSET + self.job_capacity();
        match u64::from(index).checked_sub(1) {
            None => Slot { offset: start, size: first },
            Some(rank @ ..LARGE_SLOTS) => Slot { offset: start + first + rank * large, size: large },
            Some(rank) => {
                Slot { offset: start + first + LARGE_SLOTS * large + (rank - LARGE_SLOTS) * small, size: small }
            }
        }
    }

    /// Processes after so many are controlled, but leave no log.
    pub fn slots(self) -> u32 {
        let first_small = self.slot(LARGE_SLOTS as u32 + 1);
        (LARGE_SLOTS + 1 + self.limit.saturating_sub(first_small.offset) / first_small.size).min(MOST_SLOTS) as u32
    }

    pub fn file_size(self) -> u64 {
        self.slot(self.slots()).offset
    }
}

impl Slot {
    /// Within the slot: events, up to the first whose tag is `END`.
    #[inline]
    pub fn log_offset(self) -> u64 {
        (self.size / 4 / PAGE * PAGE).min(LARGEST_LOG_OFFSET)
    }

    #[inline]
    pub fn log_capacity(self) -> usize {
        (self.size - self.log_offset()) as usize / size_of::<Event>()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::format::channel::SLOT_REPORT_OFFSET;

    #[test]
    fn without_a_limit_every_slot_is_whole() {
        let layout = Layout { limit: u64::MAX };
        assert_eq!((layout.slots(), layout.slot(4095).log_capacity()), (4096, LOG_CAPACITY));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn slots_follow_each_other_within_the_limit(bits: u64, shift in 0..48u32, index in 0..8u32) {
            let layout = Layout { limit: (bits >> shift).max(Layout::LEAST_LIMIT) };
            let slot = layout.slot(index);
            prop_assert!(layout.file_size() <= layout.limit && layout.slots() >= 16);
            prop_assert_eq!(slot.offset + slot.size, layout.slot(index + 1).offset);
            prop_assert!(slot.offset.is_multiple_of(PAGE) && slot.log_offset() > SLOT_REPORT_OFFSET + 4);
        }
    }
}
