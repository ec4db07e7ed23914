//! The end of the program's heap, as runs from a snapshot see it.
//!
//! Moving the real one costs each run system calls, and a page fault for each new page. So the kernel's stays
//! ahead, the pages between are part of the snapshot, and `brk` is answered here.

use super::undo::Undo;
use crate::sys::PAGE;
use crate::sys::process_cell::ProcessCell;

const RESERVE: usize = 32 << 20;

/// The end that the program has asked for, and the highest that it has been in this run. A restore puts both back.
#[unsafe(link_section = ".data.unthread_hot")]
static ENDS: ProcessCell<(usize, usize)> = ProcessCell::new((0, 0));

/// Gives the kernel's end, after moving it to `end` if that is possible.
pub fn set_real(end: usize) -> usize {
    // SAFETY: zero only asks, and the callers never take away memory that the program's allocator has.
    unsafe { raw_syscall!(libc::SYS_brk, end) as usize }
}

/// Called just before the snapshot.
pub fn reserve() {
    let end = set_real(0);
    ENDS.set((end, end));
    set_real(end + RESERVE);
}

/// For a process that no restore will follow.
pub fn give_up_reserve() {
    set_real(ENDS.get().0);
}

/// Carries out `brk(wanted)`, where `wanted` is zero or not below the start of the heap.
pub fn answer(undo: &mut Undo, wanted: usize) -> usize {
    let (end, highest) = ENDS.get();
    let real = wanted.max(undo.first_heap_end());
    if wanted == 0 || real != undo.heap_end() && !undo.move_heap_end(real) {
        return end;
    }
    // Pages that the program gave up and now takes again have to be zero, as the kernel's would be.
    let reused = end.next_multiple_of(PAGE)..wanted.min(highest).min(undo.first_heap_end());
    for page in reused.step_by(PAGE) {
        // SAFETY: the page is below the kernel's end, and the program has nothing in it.
        let words = unsafe { &mut *(page as *mut [u64; PAGE / 8]) };
        if words.iter().any(|&word| word != 0) {
            words.fill(0);
        }
    }
    ENDS.set((wanted, highest.max(wanted)));
    wanted
}
