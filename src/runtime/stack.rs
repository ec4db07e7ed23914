//! Threads' stacks: a guard, the frames, and at the top the TLS block and descriptor.

use alloc::vec::Vec;
use core::ops::Range;

use crate::sys::PAGE;
use crate::sys::address_space::{self, READ_WRITE, STACKS};
use crate::sys::glibc::{self, Descriptor, Memory};
use crate::sys::global::Global;
use crate::worker;

/// Small stacks get this much more, since our frames and signal frames are on them too.
const HEADROOM: usize = 64 << 10;
const SMALL: usize = 256 << 10;

/// After this many stacks, tops are staggered so that they do not all compete for the same cache sets.
const UNSTAGGERED: usize = 16;
const STAGGER: usize = 7 * 64;

#[derive(Clone, Debug)]
pub struct Stack {
    pub bottom: usize,
    pub top: usize,
    /// As the program asked for them.
    pub size: usize,
    pub guard: usize,
    pub descriptor: Descriptor,
    /// The program supplied the memory.
    pub supplied: bool,
}

struct Stacks {
    next: usize,
    made: usize,
    spare: Vec<Stack>,
    main: Range<usize>,
}

static STATE: Global<Stacks> = Global::new(Stacks { next: STACKS.start, made: 0, spare: Vec::new(), main: 0..0 });

impl Stack {
    pub fn supplied(memory: Range<usize>) -> Option<Stack> {
        let (bottom, top, size) = (memory.start, memory.end, memory.len());
        (size > glibc::thread_area_size() + PAGE).then(|| Stack {
            bottom,
            top,
            size,
            guard: 0,
            descriptor: Descriptor::below(top),
            supplied: true,
        })
    }

    /// The stack most recently given back that fits, or a new one.
    #[inline]
    pub fn obtain(size: usize, guard: usize) -> Option<(Stack, Memory)> {
        let state = STATE.get();
        if let Some(index) = state.spare.iter().rposition(|stack| (stack.size, stack.guard) == (size, guard)) {
            return Some((state.spare.swap_remove(index), Memory::Reused));
        }
        let area = glibc::thread_area_size();
        let extra = if size < SMALL + area { HEADROOM + area } else { 0 };
        let usable = size.checked_add(extra)?.checked_next_multiple_of(PAGE)?;
        let guard_pages = guard.max(PAGE).checked_next_multiple_of(PAGE)?;
        let end = state.next.checked_add(guard_pages)?.checked_add(usable).filter(|&end| end <= STACKS.end)?;
        let wanted = state.next..end;
        let start =
            if worker::provide_stack(wanted.clone(), guard_pages) { wanted.start } else { map(&wanted, guard_pages)? };
        let state = STATE.get();
        state.next = end;
        state.made += 1;
        let stagger = state.made.saturating_sub(UNSTAGGERED) * STAGGER % PAGE;
        let (bottom, top) = (start + guard_pages, start + wanted.len());
        Some((
            Stack { bottom, top, size, guard, descriptor: Descriptor::below(top - stagger), supplied: false },
            Memory::Fresh,
        ))
    }

    /// Keeps an ended thread's stack for a later one. That thread may still be running on it until its last switch.
    #[inline]
    pub fn give_back(self) {
        if !self.supplied {
            STATE.get().spare.push(self);
        }
    }
}

fn map(wanted: &Range<usize>, guard: usize) -> Option<usize> {
    let start = address_space::map(wanted.start, wanted.len(), libc::PROT_NONE)?;
    // SAFETY: the mapping is new. Huge pages would make each stack cost megabytes.
    unsafe {
        raw_syscall!(libc::SYS_madvise, start, wanted.len(), libc::MADV_NOHUGEPAGE);
        address_space::protect(start + guard..start + wanted.len(), READ_WRITE).then_some(start)
    }
}

/// Notes how far the main thread's stack may grow.
pub fn find_main() {
    unsafe extern "C" {
        static __libc_stack_end: usize;
    }
    let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: the kernel writes one `rlimit`, and the loader has set the variable.
    let top = unsafe {
        raw_syscall!(libc::SYS_getrlimit, libc::RLIMIT_STACK, &raw mut limit);
        __libc_stack_end
    };
    STATE.get().main = top.saturating_sub(limit.rlim_cur.min(1 << 36) as usize)..top;
}

pub fn of_main() -> Range<usize> {
    STATE.get().main.clone()
}
