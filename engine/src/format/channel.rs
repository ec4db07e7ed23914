//! The sparse file that the driver shares with every process of a run, named by `UNTHREAD_CHANNEL`.
//!
//! It holds a [`Header`], the job, and a slot for each process with that process's
//! report and log. A process that is killed leaves all that it had written.

mod layout;

use core::sync::atomic::{AtomicU32, AtomicU64, Ordering::Relaxed};

pub use self::layout::{Layout, Slot};
use super::ending::{Ending, Stop};
use super::facts::{Coverage, Facts};

pub const VARIABLE: &str = "UNTHREAD_CHANNEL";
/// Says in a descendant which process of the run it is: `2.1` is the first child of the second.
pub const PROCESS_VARIABLE: &str = "UNTHREAD_PROCESS";

/// Changes with the layout, so that a library and a driver of different versions refuse each other.
pub const MAGIC: u64 = u64::from_le_bytes(*b"unthrd02");

pub const HEADER_SIZE: u64 = 4096;
/// The job, in postcard's encoding.
pub const JOB_OFFSET: u64 = HEADER_SIZE;
/// The most events in a log.
pub const LOG_CAPACITY: usize = 1 << 25;

/// Within a slot: the process's path as text, padded with zeros; the first process has an empty one.
pub const SLOT_PATH_CAPACITY: u64 = 4096;
/// Within a slot: a 32-bit length, then the report in postcard's encoding.
pub const SLOT_REPORT_OFFSET: u64 = SLOT_PATH_CAPACITY;

/// The slot with the log of the order of processes.
pub const PROCESS_LOG_SLOT: u32 = 1;

/// Bits of [`Header::options`].
pub mod option {
    /// Only the start of a long run is logged, since a single run is more likely to pass than to need a report.
    pub const SHORT_LOG: u32 = 1 << 3;
    /// The driver explains a stop, so the library prints nothing.
    pub const QUIET: u32 = 1;
    /// The run is one of many, so none of its processes may outlive it.
    pub const LEAVES_NO_PROCESS: u32 = 1 << 1;
    /// Set by a worker until its snapshot. Its descendants then have no job, and must do nothing that depends on one.
    pub const IN_PREFIX: u32 = 1 << 4;
}

/// Bits of [`Facts::flags`].
pub mod fact {
    /// A thread waited for something outside the process.
    pub const OUTSIDE_INPUT: u32 = 1;
    /// A process other than the first made choices.
    pub const DESCENDANT_CHOSE: u32 = 1 << 1;
    pub const INSTRUMENTED: u32 = 1 << 2;
    /// Some wait was too long to end early.
    pub const OUTLASTED_SLACK: u32 = 1 << 3;
    pub const LOG_OVERFLOWED: u32 = 1 << 4;
    /// The program called `unthread_observe`.
    pub const OBSERVES: u32 = 1 << 5;
    /// Some process ran a program that cannot be controlled, such as a static one.
    pub const UNCONTROLLED_CHILD: u32 = 1 << 6;
    /// The worker had to fork for this run.
    pub const FORKED: u32 = 1 << 7;
    /// The first process ran another program in its place.
    pub const REPLACED: u32 = 1 << 8;
    /// The worker has ended, since it needs a fork and the program's set-up has ruled those out.
    pub const NEEDS_EARLY_SNAPSHOT: u32 = 1 << 9;
    /// The program registered a temporal property.
    pub const PROPERTIES: u32 = 1 << 12;
    /// The run had to choose which process goes on.
    pub const PROCESS_CHOSEN: u32 = 1 << 13;
    /// The log of the order of processes has events.
    pub const PROCESS_LOG: u32 = 1 << 14;
    /// Some call could have had one of the faults that the settings allow.
    pub const COULD_FAULT: u32 = 1 << 19;
    /// The run changed files, which isolation kept private.
    pub const CHANGED_FILES: u32 = 1 << 20;
    /// An isolated run sent something to a process that is not part of it.
    pub const TALKED_OUTSIDE: u32 = 1 << 21;
    /// The run was stopped since it could not be kept isolated. The report says why.
    pub const ISOLATION_FAILED: u32 = 1 << 22;
    /// The program's code has probes, with which a run can switch at atomics and accesses.
    pub const PROBED: u32 = 1 << 24;
    /// Threads have run a locked instruction or a call on a file, which are steps from the level of atomics on.
    pub const ATOMICS_DIFFER: u32 = 1 << 25;
    /// The program marks its own steps through `unthread.h`, and the code between them counts as atomic.
    pub const MARKS_STEPS: u32 = 1 << 26;
    /// Some of the program's code may have run without probes.
    pub const UNPROBED_CODE: u32 = 1 << 27;
    /// The system does not let a process change its code, so there are no probes.
    pub const PATCHING_FORBIDDEN: u32 = 1 << 28;
    /// The log has a `SHARED_SITE`.
    pub const SHARED_SITES: u32 = 1 << 29;
    /// The count of rounds of loops may have shaped the schedule, so a replay needs patched code.
    pub const COUNTED_ROUNDS: u32 = 1 << 30;
    /// Nothing orders two uses of the same memory, and glibc makes one of them.
    pub const RACE_IN_GLIBC: u32 = 1 << 31;
}

#[derive(Debug, Default)]
#[repr(C)]
pub struct Header {
    // Set by the driver.
    pub magic: AtomicU64,
    /// The limit of the file's [`Layout`].
    pub size_limit: AtomicU64,
    pub options: AtomicU32,
    /// Zero means that the environment says what to run.
    pub job_length: AtomicU32,

    // Kept by a worker, so that the driver knows where it was if it hangs or dies.
    pub runs_started: AtomicU64,
    /// The running job's seed, if `has_seed` is not zero.
    pub seed: [AtomicU64; 2],
    pub has_seed: AtomicU32,

    // Written by the processes of a run.
    /// How many programs have loaded the library. None means that the run was not under control.
    pub attached: AtomicU32,
    /// The first of them, which is killed when a descendant stops the run.
    pub root_pid: AtomicU32,
    /// A futex that is not zero while the run goes on although that process has exited. The descendants keep raising it,
    /// since the last of them may be killed before it can clear it.
    pub outlives_root: AtomicU32,
    /// The signal of a crash in a descendant that no process has waited for.
    pub unclaimed_crash: AtomicU32,
    pub slots_taken: AtomicU32,
    /// The [`Stop::code`] of the first stop.
    pub stop: AtomicU32,
    /// One more than the slot whose report explains the first stop or crash.
    pub culprit_slot: AtomicU32,
    pub flags: AtomicU32,
    /// The most threads that any process has had in all.
    pub threads: AtomicU32,
    /// The events in the first slot, once its process has ended.
    pub log_length: AtomicU32,
    pub steps: AtomicU64,
    pub busy_time: AtomicU64,
    pub signature: AtomicU64,
    pub feedback: [AtomicU64; 4],
    /// The [`Coverage`]. It lasts from run to run, as a worker's patched code does.
    pub probed_functions: AtomicU32,
    pub functions_left_alone: AtomicU32,

    // For the race detector. Both last from run to run.
    /// One of [`prebuilt_order`].
    pub prebuilt_order: AtomicU32,
    /// Whether a default suppression names an instruction.
    pub default_suppressions: Answers,
}

/// Whether a run of an instrumented program follows the order that its uninstrumented code gives.
pub mod prebuilt_order {
    pub const FOLLOWED: u32 = 0;
    pub const SKIPPED: u32 = 1;
    /// It was skipped, and the run has turned out to depend on it.
    pub const MISSED: u32 = 2;
}

/// Remembers the answers to the latest few questions. Each word has a question's hash, and its answer in the low bit.
#[derive(Debug, Default)]
#[repr(transparent)]
pub struct Answers([AtomicU64; 32]);

impl Answers {
    pub const fn new() -> Answers {
        Answers([const { AtomicU64::new(0) }; 32])
    }

    pub fn get_or_ask(&self, hash: u64, ask: impl FnOnce() -> bool) -> bool {
        if let Some(known) = self.0.iter().map(|word| word.load(Relaxed)).find(|word| word >> 1 == hash >> 1) {
            return known & 1 == 1;
        }
        let (answer, free) = (ask(), self.0.iter().find(|word| word.load(Relaxed) == 0));
        free.unwrap_or(&self.0[hash as usize % self.0.len()]).store(hash & !1 | u64::from(answer), Relaxed);
        answer
    }
}

/// Tells from [`Header::outlives_root`] whether a run is over.
#[derive(Default)]
pub struct Heartbeat {
    last: u32,
    /// The short waits since it last changed.
    waits: u32,
}

impl Heartbeat {
    /// `wait` sleeps for so many nanoseconds, unless the futex is woken or has another value than the one given.
    pub fn goes_on(&mut self, header: &Header, wait: impl FnOnce(&AtomicU32, u32, u64)) -> bool {
        const WAIT: u64 = 1_000_000;
        const MOST_WAITS: u32 = 2_000;
        let beat = header.outlives_root.load(Relaxed);
        self.waits = if core::mem::replace(&mut self.last, beat) == beat { self.waits + 1 } else { 0 };
        if beat != 0 {
            wait(&header.outlives_root, beat, WAIT);
        }
        header.outlives_root.load(Relaxed) != 0 && self.waits < MOST_WAITS
    }
}

impl Header {
    #[inline]
    pub fn layout(&self) -> Layout {
        Layout { limit: self.size_limit.load(Relaxed) }
    }

    /// Clears what the last run wrote here.
    pub fn begin_run(&self) {
        self.runs_started.store(self.runs_started.load(Relaxed) + 1, Relaxed);
        for field in [&self.slots_taken, &self.stop, &self.culprit_slot, &self.flags, &self.threads, &self.log_length] {
            field.store(0, Relaxed);
        }
        self.outlives_root.store(0, Relaxed);
        self.unclaimed_crash.store(0, Relaxed);
        self.steps.store(0, Relaxed);
        self.busy_time.store(0, Relaxed);
        self.signature.store(0, Relaxed);
        self.feedback.iter().for_each(|word| word.store(0, Relaxed));
    }

    /// What the run came to, given how its first process ended.
    #[inline]
    pub fn facts(&self, process: Ending) -> Facts {
        let process = match (process, self.unclaimed_crash.load(Relaxed)) {
            (Ending::Exited(0), signal @ 1..) => Ending::Signalled(signal as u8),
            _ => process,
        };
        Facts {
            ending: Stop::from_code(self.stop.load(Relaxed)).map_or(process, Ending::Stopped),
            flags: self.flags.load(Relaxed),
            threads: self.threads.load(Relaxed),
            steps: self.steps.load(Relaxed),
            busy_time: self.busy_time.load(Relaxed),
            signature: self.signature.load(Relaxed),
            feedback: self.feedback.each_ref().map(|word| word.load(Relaxed)),
            coverage: Coverage {
                probed: self.probed_functions.load(Relaxed),
                left_alone: self.functions_left_alone.load(Relaxed),
            },
        }
    }
}
