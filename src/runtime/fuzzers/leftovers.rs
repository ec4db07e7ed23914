//! Clears away the threads of a run that is over, in a process that goes on.

use core::ops::Range;

use unthread_engine::model::ThreadId;

use super::coverage::symbol;
use crate::cx::Cx;
use crate::sync::mutex::{Lock, Spin};
use crate::sys::process_cell::ProcessCell;
use crate::sys::syscall;
use crate::sys::user::User;

/// AddressSanitizer's function that makes memory usable again, or zero.
static UNPOISON: ProcessCell<usize> = ProcessCell::new(0);

/// Frames deeper than this are rare, and the shadow of a whole stack takes long to clear.
const POISONED_DEPTH: usize = 256 << 10;

pub fn prepare() {
    UNPOISON.set(symbol(c"__asan_unpoison_memory_region"));
}

/// Abandons every thread but the main one, and frees all locks. No thread of the run may run again.
pub fn clear(cx: &mut Cx) {
    let mutexes = cx.model.held_mutexes().map(|(address, ..)| address);
    mutexes.chain(cx.model.held_rwlocks().map(|(address, ..)| address)).for_each(free_lock);
    for id in cx.model.threads.ids().filter(|&id| id != ThreadId::MAIN) {
        let Some(stack) = cx.tasks[id].stack.take() else { continue };
        if !cx.model.threads[id].finished {
            // SAFETY: a thread that has not finished has not been retired.
            unsafe { stack.descriptor.retire() };
            forget_frames(stack.bottom..stack.descriptor.area().start);
        }
        stack.give_back(cx);
    }
}

/// glibc has to find the lock free too. Its memory may have been freed or reused, so only our own marks are undone.
fn free_lock(address: u64) {
    // SAFETY: the program had a lock here, and `peek` shows that the memory is still mapped before it is touched.
    let (word, mut bytes) = (unsafe { User::<i32>::at(address as usize) }, [0; 4]);
    if syscall::peek(word.address(), &mut bytes) < bytes.len() {
        return;
    }
    match i32::from_ne_bytes(bytes) {
        Spin::TAKEN => Spin(word).mark(false),
        1 => word.write(0),
        _ => {}
    }
}

/// Frames that never returned leave their red zones behind for the next user of the stack.
pub fn forget_frames(stack: Range<usize>) {
    let length = stack.len().min(POISONED_DEPTH) & !7;
    // SAFETY: the function has this type; null is None.
    let unpoison = unsafe { core::mem::transmute::<usize, Option<extern "C" fn(usize, usize)>>(UNPOISON.get()) };
    if let Some(unpoison) = unpoison {
        unpoison((stack.end & !7) - length, length);
    }
}
