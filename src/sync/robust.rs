//! Robust mutexes that processes share. glibc keeps a list of those that a thread holds, for the kernel to
//! go through when the thread ends; as the kernel knows only one of our threads, we do that for the others.

use alloc::vec::Vec;
use core::sync::atomic::AtomicU32;
use core::sync::atomic::Ordering::SeqCst;

use unthread_engine::model::ThreadId;

use crate::cx::Cx;
use crate::sched::{me, task, virtual_inputs};
use crate::sys::process_cell::ProcessCell;
use crate::sys::user::User;
use crate::{io, race};

const WAITERS: u32 = 1 << 31;
const OWNER_DIED: u32 = 1 << 30;
/// The kernel's own limit, against a list that has become a cycle.
const MAX_HELD: usize = 2048;

/// The kernel's `robust_list_head`.
#[derive(Clone, Copy)]
#[repr(C)]
struct Head {
    first: usize,
    /// From an entry to its mutex's word.
    word_offset: isize,
    pending: usize,
}

/// Where a thread's descriptor has its list, and the list's `word_offset`.
static LAYOUT: ProcessCell<Option<(usize, isize)>> = ProcessCell::new(None);
static IN_USE: ProcessCell<bool> = ProcessCell::new(false);

/// Learns the layout from the list that glibc has registered for the process's first thread.
pub fn start(cx: &Cx) {
    let (mut head, mut size) = (0usize, 0usize);
    // SAFETY: the kernel writes one word to each.
    let known = unsafe { raw_syscall!(libc::SYS_get_robust_list, 0, &raw mut head, &raw mut size) } == 0;
    if known && head != 0 {
        let offset = head.wrapping_sub(cx.tasks[ThreadId::MAIN].descriptor.0);
        // SAFETY: the kernel has given the list that glibc registered.
        LAYOUT.set(Some((offset, unsafe { User::<Head>::at(head) }.read().word_offset)));
    }
}

fn head_of(cx: &Cx, thread: ThreadId) -> Option<User<Head>> {
    // SAFETY: every descriptor has its list at the same offset.
    LAYOUT.get().map(|(offset, _)| unsafe { User::at(cx.tasks[thread].descriptor.0.wrapping_add(offset)) })
}

/// Before glibc works on a shared object for the running thread, which may be one that glibc did not make.
pub fn prepare(cx: &Cx) {
    let (Some(head), Some((_, word_offset))) = (head_of(cx, me()), LAYOUT.get()) else { return };
    IN_USE.set(true);
    if head.read().word_offset != word_offset {
        head.write(Head { first: head.address(), word_offset, pending: 0 });
        // glibc links the list backwards through the word before each entry.
        // SAFETY: that word is in the descriptor too.
        (unsafe { User::at(head.address() - size_of::<usize>()) }).write(head.address());
    }
}

/// Hands on what `thread` holds, as it is ending.
#[inline(always)]
pub fn abandon(cx: &mut Cx, thread: ThreadId) {
    if IN_USE.get() {
        let tid = virtual_inputs::tid(cx, thread) as u32;
        head_of(cx, thread).into_iter().for_each(|head| abandon_list(cx, head, tid));
    }
}

#[inline(always)]
pub fn abandon_all(cx: &mut Cx) {
    if IN_USE.get() {
        task::living(cx).into_iter().for_each(|it| abandon(cx, it));
    }
}

#[cold]
fn abandon_list(cx: &mut Cx, head: User<Head>, tid: u32) {
    let list = head.read();
    // The lowest bit of a link marks priority inheritance.
    let entries = core::iter::successors(Some(list.first & !1), |&entry| {
        // SAFETY: the entry is in a mutex that the thread holds.
        (entry != 0).then(|| unsafe { User::<usize>::at(entry) }.read() & !1)
    });
    let held = entries.take_while(|&entry| entry != 0 && entry != head.address()).take(MAX_HELD);
    for entry in held.collect::<Vec<_>>() {
        let address = entry.wrapping_add_signed(list.word_offset);
        // SAFETY: the word of a mutex that this thread has locked, which other processes change only atomically.
        let word = unsafe { AtomicU32::from_ptr(address as *mut u32) };
        let mark = |value: u32| (value & !(WAITERS | OWNER_DIED) == tid).then_some(value & WAITERS | OWNER_DIED);
        if word.fetch_update(SeqCst, SeqCst, mark).is_ok() {
            race::release(cx, race::shared_key(cx, address));
            io::wake_shared(cx, address);
        }
    }
    head.write(Head { first: head.address(), ..list });
}
