//! Threads' stacks: a guard, the frames, and at the top the TLS block and descriptor.

use alloc::vec::Vec;
use core::ops::Range;

use super::{me, model, task};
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

/// So many threads are made ready before the first starts, which a snapshot then spares each run.
const PREPARED: usize = 4;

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
    spare: Vec<(Stack, Memory)>,
    /// The memory of those that were made in advance.
    early: Vec<Range<usize>>,
    main: Range<usize>,
}

#[unsafe(link_section = ".data.unthread_hot")]
static STATE: Global<Stacks> =
    Global::new(Stacks { next: STACKS.start, made: 0, spare: Vec::new(), early: Vec::new(), main: 0..0 });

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
        match state.spare.iter().rposition(|(stack, _)| (stack.size, stack.guard) == (size, guard)) {
            Some(index) => Some(state.spare.swap_remove(index)),
            None => Some((Stack::new(size, guard)?, Memory::Fresh)),
        }
    }

    #[inline(never)]
    fn new(size: usize, guard: usize) -> Option<Stack> {
        let state = STATE.get();
        let area = glibc::thread_area_size();
        let extra = if size < SMALL + area { HEADROOM + area } else { PAGE };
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
        Some(Stack { bottom, top, size, guard, descriptor: Descriptor::astride(top - stagger), supplied: false })
    }

    /// Keeps an ended thread's stack for a later one. That thread may still be running on it until its last switch.
    #[inline]
    pub fn give_back(self) {
        if !self.supplied {
            STATE.get().spare.push((self, Memory::Reused));
        }
    }
}

/// Makes the first few stacks, with their descriptors and TLS.
pub fn prepare(size: usize, guard: usize) {
    for stack in core::iter::from_fn(|| Stack::new(size, guard)).take(PREPARED) {
        STATE.get().early.push(stack.bottom..stack.top);
        // SAFETY: the stack is new.
        if unsafe { stack.descriptor.initialise(Memory::Fresh) } {
            STATE.get().spare.insert(0, (stack, Memory::Prepared));
        }
    }
}

/// All stacks that may exist before the first choice.
pub fn made_early() -> &'static [Range<usize>] {
    &STATE.get().early
}

/// Each mapping makes a `fork` slower, so this gives up all but a few of the spare stacks.
pub fn before_fork() {
    const KEPT: usize = 64;
    let Stacks { spare, early, .. } = STATE.get();
    let is_late = |(stack, _): &mut (Stack, Memory)| !early.contains(&(stack.bottom..stack.top));
    for (stack, _) in spare.extract_if(KEPT.min(spare.len()).., is_late) {
        // SAFETY: its thread has ended, and glibc forgets the descriptor first.
        unsafe {
            stack.descriptor.retire();
            address_space::unmap(stack.bottom - stack.guard.max(PAGE).next_multiple_of(PAGE)..stack.top);
        }
    }
}

/// In the child of a `fork`, glibc has to forget every thread but the running one.
/// Just after the system call it has yet to, and later versions walk the list first, which must then be whole.
pub fn after_fork(are_listed: bool) {
    let forget = |stack: &Stack| {
        if are_listed {
            // SAFETY: each of these stacks has had a thread, or was prepared for one.
            unsafe { stack.descriptor.retire() }
        } else {
            stack.descriptor.mark_retired()
        }
    };
    for (stack, memory) in &mut STATE.get().spare {
        forget(stack);
        *memory = Memory::Reused;
    }
    let others = model().threads.ids().filter(|&id| id != me()).filter_map(|id| task::of(id).stack.as_ref());
    others.filter(|stack| !stack.supplied).for_each(forget);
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
