//! Keeps the processes of a run on one processor.
//!
//! Only one of them runs at a time. The kernel would wake the next on another processor, which takes many times as long
//! as a switch on the same one. Now and then the kernel may choose again, so that two runs do not stay on one processor.

use core::ffi::c_int;
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicU32, AtomicU64};

use unthread_engine::model::processes::{MOST_PROCESSES, Slot};

use crate::sys::syscall::check;

const WORDS: usize = 16;
/// The kernel chooses again after so many of the watchdog's ticks.
const TICKS_PER_MOVE: u32 = 16;
/// In place of a processor.
const ANY: u32 = 0;

#[repr(C)]
pub struct Affinity {
    /// The processors that the run may use. None if there is only one, or they are not known.
    allowed: [AtomicU64; WORDS],
    ticks: AtomicU32,
    /// For each process, one more than the processor that it is bound to.
    bound: [AtomicU32; MOST_PROCESSES],
}

impl Affinity {
    pub fn start(&self) {
        let mut allowed = [0_u64; WORDS];
        // SAFETY: the kernel writes within the array.
        let known = check(unsafe { raw_syscall!(libc::SYS_sched_getaffinity, 0, WORDS * 8, allowed.as_mut_ptr()) });
        if known.is_ok() && allowed.iter().map(|word| word.count_ones()).sum::<u32>() > 1 {
            self.allowed.iter().zip(allowed).for_each(|(shared, word)| shared.store(word, Relaxed));
        }
    }

    fn bind(&self, slot: Slot, pid: c_int, processor: u32) {
        if self.bound[slot.index()].swap(processor, Relaxed) == processor {
            return;
        }
        let mut set = self.allowed.each_ref().map(|word| word.load(Relaxed));
        if let Some(index) = processor.checked_sub(1) {
            set = core::array::from_fn(|word| u64::from(word == index as usize / 64) << (index % 64));
        }
        // SAFETY: the kernel reads within the array.
        unsafe { raw_syscall!(libc::SYS_sched_setaffinity, pid, WORDS * 8, set.as_ptr()) };
    }

    /// Has a process run where the caller does. Zero is the caller itself.
    pub fn bring_here(&self, slot: Slot, pid: c_int) {
        if self.allowed.iter().all(|word| word.load(Relaxed) == 0) {
            return;
        }
        if self.ticks.load(Relaxed) >= TICKS_PER_MOVE {
            self.ticks.store(0, Relaxed);
            return self.bind(slot, pid, ANY);
        }
        let mut processor = 0_u32;
        // SAFETY: the kernel writes one number.
        unsafe { raw_syscall!(libc::SYS_getcpu, &raw mut processor, 0, 0) };
        self.bind(slot, pid, processor + 1);
    }

    /// A child starts with the processors of its parent.
    pub fn inherit(&self, child: Slot, parent: Slot) {
        self.bound[child.index()].store(self.bound[parent.index()].load(Relaxed), Relaxed);
    }

    pub fn release(&self, me: Slot) {
        self.bind(me, 0, ANY);
    }

    /// Called in the process that runs.
    pub fn tick(&self, me: Slot) {
        if self.ticks.fetch_add(1, Relaxed) >= TICKS_PER_MOVE {
            self.release(me);
        }
    }
}
