//! Follows a loop from probe to probe, to learn whether it spins and what it reads.
//!
//! The thread runs the full copies meanwhile, so every access in the program's own code calls. The trace first finds a
//! *cycle*: rounds after which the registers and the stack are as before. It records one cycle, and then lets the
//! thread go on to the best place to wait. There it compares all memory, one cycle apart.

use alloc::vec::Vec;
use core::ops::Range;

use unthread_engine::model::ThreadId;
use unthread_rewriter::probe::Kind;

use super::SAMPLE_DEPTH;
use crate::cx::Cx;
use crate::patch::accesses::Access;
use crate::sched::{entry, me, program_state, task};
use crate::sys::arch;
use crate::sys::glibc::Descriptor;

/// The bounds of the rounds that a trace may take to find and record a cycle.
const FEWEST_ROUNDS: u64 = 64;
const MOST_ROUNDS: u64 = 1 << 16;
/// The most words of shared memory that a spin may write, and the most bytes that it may read at once.
const MOST_CELLS: usize = u64::BITS as usize;
const LARGEST_LOAD: u64 = 4_096;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Progress {
    Undecided,
    /// The loop works, or has ended, or we cannot tell.
    NoSpin,
    /// The loop spins, and the thread is at the place to wait.
    Spin,
}

/// If any of this changes, the loop has called the library or the kernel, and may have learnt something there.
#[derive(PartialEq, Eq)]
struct Surroundings {
    thread: ThreadId,
    steps: u64,
    time: u64,
    system_calls: u64,
}

impl Surroundings {
    fn now(cx: &Cx) -> Surroundings {
        let (steps, time) = (cx.model.threads.steps, cx.model.now());
        Surroundings { thread: me(), steps, time, system_calls: program_state::system_calls() }
    }
}

enum Stage {
    /// Brent's algorithm: each round is compared with `sample`, which is replaced after `power` rounds.
    Searching { sample: u64, since: u64, power: u64 },
    /// Until the thread has this state again.
    Recording { sample: u64, other_locals: u64 },
    /// On the way to the place to wait, with the hashes from the previous time there.
    Approaching { probes_left: usize, hashes: Option<[u64; 2]> },
}

/// Up to a word that the loop writes, and that other threads can see.
struct Cell {
    address: u64,
    size: u64,
    first: Option<u64>,
}

/// A probe in the cycle.
struct Place {
    stack: usize,
    instruction: u64,
    /// A bit for each cell: whether the cell is zero here and was not at first, or the other way round.
    toggled: u64,
}

pub struct Trace {
    /// The instruction at which the thread's state was seen to repeat.
    pub site: u64,
    pub compares_memory: bool,
    /// Whether the accesses on the way are no steps. A step ends the trace.
    pub hides_steps: bool,
    /// Where the thread waited, if this trace is to show that it still spins there.
    pub rechecked_place: Option<u64>,
    surroundings: Surroundings,
    rounds: u64,
    most_rounds: u64,
    stage: Stage,
    loads: Vec<Range<usize>>,
    cells: Vec<Cell>,
    /// A bit for each cell that has more than one value during the cycle.
    flickering: u64,
    places: Vec<Place>,
}

impl Trace {
    pub fn new(cx: &Cx, site: u64, most_rounds: u64, compares_memory: bool, hides_steps: bool) -> Trace {
        Trace {
            site,
            compares_memory,
            hides_steps,
            rechecked_place: None,
            surroundings: Surroundings::now(cx),
            rounds: 0,
            most_rounds: most_rounds.clamp(FEWEST_ROUNDS, MOST_ROUNDS),
            stage: Stage::Searching { sample: 0, since: 0, power: 0 },
            loads: Vec::new(),
            cells: Vec::new(),
            flickering: 0,
            places: Vec::new(),
        }
    }

    /// Another trace of the spin that this one has found, in which the thread has waited at `place`.
    pub fn again(&self, cx: &Cx, place: u64, compares_memory: bool) -> Trace {
        Trace {
            rechecked_place: Some(place),
            ..Trace::new(cx, self.site, 4 * self.rounds, compares_memory, self.hides_steps)
        }
    }

    /// The memory that the cycle reads, but for the frames below the present one, which the library's replace.
    pub fn loads(&self) -> Vec<Range<usize>> {
        let replaced = task::running_stack().start..entry().stack - arch::RED_ZONE;
        let mut loads = Vec::from_iter(self.loads.iter().filter(|load| !replaced.contains(&load.start)).cloned());
        loads.sort_unstable_by_key(|load| (load.start, load.end));
        loads.dedup();
        loads
    }

    pub fn observe(&mut self, cx: &Cx, access: Access) -> Progress {
        if Surroundings::now(cx) != self.surroundings || access.is_opaque() {
            return Progress::NoSpin;
        }
        if access.kind == Kind::Loop && self.begin_round().is_none() {
            return Progress::NoSpin;
        }
        match &mut self.stage {
            Stage::Searching { .. } => Progress::Undecided,
            Stage::Recording { .. } => self.record(access).map_or(Progress::NoSpin, |()| Progress::Undecided),
            Stage::Approaching { probes_left: probes_left @ 1.., .. } => {
                *probes_left -= 1;
                Progress::Undecided
            }
            Stage::Approaching { .. } if !self.compares_memory => Progress::Spin,
            Stage::Approaching { probes_left, hashes } => {
                let locals = program_state::locals(usize::MAX) ^ program_state::other_locals(usize::MAX);
                let now = [locals, program_state::memory(cx, &[me()])];
                *probes_left = self.places.len() - 1;
                match hashes.replace(now) {
                    None => Progress::Undecided,
                    Some(before) if before == now => Progress::Spin,
                    Some(_) => Progress::NoSpin,
                }
            }
        }
    }

    /// None if the loop is no spin.
    fn begin_round(&mut self) -> Option<()> {
        let (sample_now, other_locals_now) =
            (|| program_state::locals(SAMPLE_DEPTH), || program_state::other_locals(SAMPLE_DEPTH));
        match &mut self.stage {
            Stage::Searching { sample, since, power } => {
                let now = sample_now();
                *since += 1;
                if now == *sample {
                    self.stage = Stage::Recording { sample: now, other_locals: other_locals_now() };
                } else if since >= power {
                    (*sample, *since, *power) = (now, 0, (2 * *power).max(1));
                }
            }
            &mut Stage::Recording { sample, other_locals } if sample == sample_now() => {
                let is_unchanged = |cell: &Cell| arch::try_load(cell.address, cell.size) == cell.first;
                (other_locals == other_locals_now() && self.cells.iter().all(is_unchanged)).then_some(())?;
                self.stage = Stage::Approaching { probes_left: self.place_to_wait()?, hashes: None };
            }
            Stage::Recording { .. } => {}
            Stage::Approaching { .. } => return Some(()),
        }
        self.rounds += 1;
        (self.rounds <= self.most_rounds).then_some(())
    }

    /// None if the loop reads or writes too much for a spin.
    fn record(&mut self, Access { kind, address, size, instruction }: Access) -> Option<()> {
        let mut toggled = 0;
        for (index, cell) in self.cells.iter().enumerate() {
            let now = arch::try_load(cell.address, cell.size);
            self.flickering |= u64::from(now != cell.first) << index;
            toggled |= u64::from((now == Some(0)) != (cell.first == Some(0))) << index;
        }
        self.places.push(Place { stack: entry().stack, instruction, toggled });
        if matches!(kind, Kind::Read | Kind::Modify | Kind::Locked) {
            (size <= LARGEST_LOAD).then_some(())?;
            self.loads.push(address as usize..(address + size) as usize);
        }
        let is_private =
            [task::running_stack(), Descriptor::running().area()].iter().any(|own| own.contains(&(address as usize)));
        if matches!(kind, Kind::Write | Kind::Modify | Kind::Locked) && !is_private {
            for offset in (0..size).step_by(8) {
                let (address, size) = (address + offset, (size - offset).min(8));
                if !self.cells.iter().any(|cell| (cell.address, cell.size) == (address, size)) {
                    (self.cells.len() < MOST_CELLS).then_some(())?;
                    self.cells.push(Cell { address, size, first: arch::try_load(address, size) });
                }
            }
        }
        Some(())
    }

    /// The index of a place in the outermost frame at which each flickering cell is zero. Such a cell may be a lock,
    /// which the thread must not hold while it waits.
    fn place_to_wait(&self) -> Option<usize> {
        let nonzero_at_first = self.cells.iter().rfold(0, |bits, cell| bits << 1 | u64::from(cell.first != Some(0)));
        let places = self.places.iter().enumerate();
        let unlocked = places.filter(|(_, place)| (nonzero_at_first ^ place.toggled) & self.flickering == 0);
        unlocked.min_by_key(|(_, place)| (core::cmp::Reverse(place.stack), place.instruction)).map(|(index, _)| index)
    }
}
