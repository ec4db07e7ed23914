//! A thread's chain of calls, as a hash.
//!
//! Unwinding takes microseconds. So the search lends a memo, which outlives its runs, of where the
//! return addresses were for each call site and stack pointer. If they are all there, the chain is the same.

use alloc::vec::Vec;
use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::Relaxed;

use unthread_engine::mix;

use crate::sched::{backtrace, unwind};
use crate::sys::arch::{self, Entry};
use crate::sys::user::User;

/// The memo begins with how many words the records take up, then the latest record of each bucket.
const BUCKETS: usize = 1024;
const RECORDS: usize = 1 + BUCKETS;
/// A record is the one before it in its bucket, the stack pointer, the hash, a count, and so many places with their words.
const HEAD: usize = 4;

/// Set in a hash if the calls do not lead straight up to the start of the thread, as on a coroutine's stack or on one
/// for signal handlers. Such a stack may lie within the thread's own, above frames that are in use.
pub const OFF_STACK: u64 = 1;

#[inline]
pub fn chain(entry: &Entry, memo: &[AtomicU64]) -> u64 {
    recall(entry, memo).map_or_else(|| unwind(entry, memo), |(hash, _)| hash)
}

/// Like [`backtrace::walk`], but from the memo where that is possible, and then only up to the start of the thread.
pub fn walk(entry: &Entry, memo: &[AtomicU64], mut visit: impl FnMut(backtrace::Frame) -> bool) {
    if !memo.is_empty() {
        chain(entry, memo);
    }
    let Some((_, places)) = recall(entry, memo) else { return backtrace::walk(entry, visit) };
    let mut frames = places.iter().map(|words| words.each_ref().map(|word| word.load(Relaxed) as usize));
    _ = frames.all(|[place, return_address]| {
        visit(backtrace::Frame { return_address, stack: arch::stack_after_return(place) })
    });
}

#[inline]
fn bucket_of(entry: &Entry) -> usize {
    1 + mix(entry.return_address as u64, entry.stack as u64) as usize % BUCKETS
}

/// The hash, and each place with its return address, if the memo has this chain.
#[inline]
fn recall<'memo>(entry: &Entry, memo: &'memo [AtomicU64]) -> Option<(u64, &'memo [[AtomicU64; 2]])> {
    let mut record = memo.get(bucket_of(entry)).map_or(0, |word| word.load(Relaxed) as usize);
    while record != 0 {
        let [earlier, stack, hash, count] = core::array::from_fn(|index| memo[record + index].load(Relaxed));
        let (places, _) = memo[record + HEAD..][..2 * count as usize].as_chunks();
        let is_there = |[place, word]: &[AtomicU64; 2]| {
            // SAFETY: the place is in the stack of a thread that was at this very stack pointer.
            unsafe { User::<u64>::at(place.load(Relaxed) as usize) }.read() == word.load(Relaxed)
        };
        if stack == entry.stack as u64 && places.iter().all(is_there) {
            return Some((hash, places));
        }
        record = earlier as usize;
    }
    None
}

#[cold]
fn unwind(entry: &Entry, memo: &[AtomicU64]) -> u64 {
    let (mut hash, mut places, mut on_stack) = (0, Vec::new(), true);
    let (base, mut has_base, mut ascends, mut below) = (unwind::base_frame(), false, true, 0);
    backtrace::walk(entry, |frame| {
        let (place, address) = (arch::return_slot(frame.stack), frame.return_address);
        hash = mix(hash, address as u64);
        places.extend([place as u64, address as u64]);
        // A frame that a signal interrupted has its address elsewhere.
        // SAFETY: the unwinder has found the frame on the stack.
        on_stack &= frame.stack != 0 && unsafe { User::<usize>::at(place) }.read() == address;
        ascends &= core::mem::replace(&mut below, frame.stack) <= frame.stack;
        has_base = base.contains(&address);
        !has_base
    });
    let hash = hash & !OFF_STACK | if has_base && ascends { 0 } else { OFF_STACK };
    if let Some(used) = memo.first().filter(|_| on_stack && !places.is_empty()) {
        let (record, bucket) = (RECORDS + used.load(Relaxed) as usize, bucket_of(entry));
        let head = [memo[bucket].load(Relaxed), entry.stack as u64, hash, places.len() as u64 / 2];
        if let Some(room) = memo.get(record..record + HEAD + places.len()) {
            room.iter().zip(head.iter().chain(&places)).for_each(|(word, &value)| word.store(value, Relaxed));
            used.fetch_add(room.len() as u64, Relaxed);
            memo[bucket].store(record as u64, Relaxed);
        }
    }
    hash
}
