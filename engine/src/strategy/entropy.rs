//! Choices from a stream of bytes: one byte for each, or as many as its options need.
//!
//! A byte counts on from what a run without preemption would do, so zero never switches.

mod coverage;

use alloc::boxed::Box;

pub use coverage::with_coverage;

use super::{OrHalt, Strategy};
use crate::model::{ChoiceKind, ThreadId, Threads};

/// Gives the next byte; `None` means that the run goes on without preemption.
pub type Source = Box<dyn FnMut() -> OrHalt<Option<u8>>>;

/// Bytes from this one up cause a spurious event, so that random ones seldom do.
const SPURIOUS: u32 = 0xe0;
/// Bytes from this one up cause a fault.
const FAULT: u32 = 0xf0;
/// Up to this many threads are counted in the order of their creation, which a mutation elsewhere leaves alone.
const ORDERED_THREADS: u32 = 256;

pub fn strategy(source: Source) -> Box<dyn Strategy> {
    Box::new(Entropy(source))
}

struct Entropy(Source);

impl Entropy {
    /// Reads enough bytes for so many options, the lowest first.
    fn number(&mut self, options: u32) -> OrHalt<u32> {
        let width = (options - 1).max(1).ilog2() / 8 + 1;
        (0..width).try_fold(0, |number, place| Ok(number | u32::from((self.0)()?.unwrap_or(0)) << (8 * place)))
    }
}

impl Strategy for Entropy {
    fn begin(&mut self, threads: &mut Threads) {
        threads.has_per_wait_candidates = true;
    }

    fn pick(&mut self, threads: &mut Threads) -> OrHalt<ThreadId> {
        let count = threads.candidate_count();
        if count == 1 {
            return Ok(threads.candidate(0));
        }
        let (rank, usual) = (self.number(count)? % count, threads.unpreempted());
        let total = threads.ids().len() as u32;
        let id = if rank == 0 {
            usual
        } else if total <= ORDERED_THREADS {
            let in_turn = (usual.0..total).chain(0..usual.0).map(ThreadId);
            in_turn.filter(|&id| threads.is_candidate(id)).nth(rank as usize).unwrap_or(usual)
        } else {
            Some(threads.candidate(rank)).filter(|&id| id != usual).unwrap_or_else(|| threads.candidate(0))
        };
        Ok(threads.within_bound(id))
    }

    fn choose(&mut self, threads: &mut Threads, choice: ChoiceKind, options: u32) -> OrHalt<u32> {
        Ok(match choice {
            ChoiceKind::Spurious if threads.candidate_count() == 0 => 0,
            ChoiceKind::Spurious | ChoiceKind::WeakFailure => u32::from(self.number(options)? >= SPURIOUS),
            _ if choice.is_fault() => {
                self.number(options)?.checked_sub(FAULT).map_or(0, |rank| 1 + rank % (options - 1))
            }
            _ => self.number(options)? % options,
        })
    }
}
