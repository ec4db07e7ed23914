//! Threads' stacks: a guard, the frames, and at the top the TLS block and descriptor.

use alloc::vec::Vec;
use core::ops::Range;

use super::me;
use crate::cx::Cx;
use crate::snapshot;
use crate::sys::PAGE;
use crate::sys::address_space::{self, READ_WRITE, STACKS};
use crate::sys::glibc::{self, Descriptor, Memory};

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

pub struct Stacks {
    next: usize,
    made: usize,
    spare: Vec<(Stack, Memory)>,
    /// The memory of those that were made in advance.
    early: Vec<Range<usize>>,
}

impl Stacks {
    pub const NEW: Stacks = Stacks { next: STACKS.start, made: 0, spare: Vec::new(), early: Vec::new() };

    /// Puts the list that every run changes beside the model, so that a restore has one page fewer.
    pub fn reserve_usual(&mut self) {
        self.spare.reserve(PREPARED);
    }
}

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
    pub fn obtain(cx: &mut Cx, size: usize, guard: usize) -> Option<(Stack, Memory)> {
        let state = &mut *cx.stacks;
        match state.spare.iter().rposition(|(stack, _)| (stack.size, stack.guard) == (size, guard)) {
            Some(index) => Some(state.spare.swap_remove(index)),
            None => Some((Stack::new(cx, size, guard)?, Memory::Fresh)),
        }
    }

    #[inline(never)]
    fn new(cx: &mut Cx, size: usize, guard: usize) -> Option<Stack> {
        let state = &mut *cx.stacks;
        let area = glibc::thread_area_size();
        let extra = if size < SMALL + area { HEADROOM + area } else { PAGE };
        let usable = size.checked_add(extra)?.checked_next_multiple_of(PAGE)?;
        let guard_pages = guard.max(PAGE).checked_next_multiple_of(PAGE)?;
        let end = state.next.checked_add(guard_pages)?.checked_add(usable).filter(|&end| end <= STACKS.end)?;
        let wanted = state.next..end;
        let start = if snapshot::provide_stack(wanted.clone(), guard_pages) {
            wanted.start
        } else {
            map(&wanted, guard_pages)?
        };
        let state = &mut *cx.stacks;
        state.next = end;
        state.made += 1;
        let stagger = state.made.saturating_sub(UNSTAGGERED) * STAGGER % PAGE;
        let (bottom, top) = (start + guard_pages, start + wanted.len());
        Some(Stack { bottom, top, size, guard, descriptor: Descriptor::astride(top - stagger), supplied: false })
    }

    /// Keeps an ended thread's stack for a later one. That thread may still be running on it until its last switch.
    #[inline]
    pub fn give_back(self, cx: &mut Cx) {
        if !self.supplied {
            cx.stacks.spare.push((self, Memory::Reused));
        }
    }
}

/// Makes the first few stacks, with their descriptors and TLS.
pub fn prepare(cx: &mut Cx, size: usize, guard: usize) {
    for _ in 0..PREPARED {
        let Some(stack) = Stack::new(cx, size, guard) else { return };
        cx.stacks.early.push(stack.bottom..stack.top);
        // SAFETY: the stack is new.
        if unsafe { stack.descriptor.initialise(Memory::Fresh) } {
            cx.stacks.spare.insert(0, (stack, Memory::Prepared));
        }
    }
}

/// All stacks that may exist before the first choice.
pub fn made_early(cx: &Cx) -> &[Range<usize>] {
    &cx.stacks.early
}

/// Each mapping makes a `fork` slower, so this gives up all but a few of the spare stacks.
pub fn before_fork(cx: &mut Cx) {
    const KEPT: usize = 64;
    let Stacks { spare, early, .. } = &mut *cx.stacks;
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
pub fn after_fork(cx: &mut Cx, are_listed: bool) {
    let forget = |stack: &Stack| {
        if are_listed {
            // SAFETY: each of these stacks has had a thread, or was prepared for one.
            unsafe { stack.descriptor.retire() }
        } else {
            stack.descriptor.mark_retired()
        }
    };
    for (stack, memory) in &mut cx.stacks.spare {
        forget(stack);
        *memory = Memory::Reused;
    }
    let others = cx.model.threads.ids().filter(|&id| id != me()).filter_map(|id| cx.tasks[id].stack.as_ref());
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
