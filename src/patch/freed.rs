//! Uses of freed memory. A run that probes accesses holds freed blocks back from the allocator for a while.

use alloc::collections::{BTreeMap, VecDeque};
use alloc::format;
use alloc::string::String;
use alloc::vec::Vec;

use unthread_engine::format::channel::option;
use unthread_engine::format::ending::Stop;
use unthread_engine::format::report::{Annotation, Object, Report, Role};
use unthread_engine::job::Record;
use unthread_engine::memory::heap::QUARANTINE;
use unthread_engine::model::{OpKind, ThreadId};
use unthread_rewriter::probe::Kind;

use super::accesses::Access;
use super::{code, library_calls, sharing};
use crate::cx::Cx;
use crate::sched::{backtrace, call_out, channel, config, end, entry, explain, hooks, me, op, step};
use crate::sys::call::{Call, Origin};
use crate::sys::user::Callback;

/// What holding a block costs beyond its bytes, so that small ones are bounded too.
const OVERHEAD: u64 = 128;
/// Vector code may read past the end of its own block, or before its start, within a wider aligned piece.
const WIDEST_CHECKED: u64 = 16;
/// `realloc` moves every block up to this size that has to grow. Moving larger ones could take quadratic time.
const ALWAYS_MOVED: usize = 4 << 10;
/// Unwinding costs many times what `free` does, so a run that is expected to pass gives up on it after so many.
const STACKS_IN_A_SHORT_LOG: u64 = 50_000;

struct Block {
    size: u64,
    thread: ThreadId,
    /// Where it was freed: the call, and its callers if the run is recorded.
    site: u64,
    stack: Vec<u64>,
}

pub struct Quarantine {
    blocks: BTreeMap<u64, Block>,
    oldest_first: VecDeque<u64>,
    bytes: u64,
    frees: u64,
}

impl Quarantine {
    pub const NEW: Quarantine =
        Quarantine { blocks: BTreeMap::new(), oldest_first: VecDeque::new(), bytes: 0, frees: 0 };

    #[inline]
    fn containing(&self, address: u64) -> Option<u64> {
        let (&start, block) = self.blocks.range(..=address).next_back()?;
        (address - start < block.size).then_some(start)
    }

    fn evict(&mut self) -> Option<(u64, u64)> {
        let address = self.oldest_first.pop_front_if(|_| self.bytes > QUARANTINE)?;
        let size = self.blocks.remove(&address)?.size;
        self.bytes -= size + OVERHEAD;
        Some((address, size))
    }
}

/// The program frees `block`. The other two are glibc's `malloc_usable_size` and `free`.
pub fn free(cx: &mut Cx, block: usize, [usable_size, free]: [Callback; 2]) {
    if block == 0 {
        return;
    }
    let size = call_out(cx, usable_size, [block]) as u64;
    before_release(cx, block as u64, size);
    hold(cx, block as u64, size, free);
}

#[inline(always)]
fn before_release(cx: &mut Cx, address: u64, size: u64) {
    let site = site_of_release(cx);
    point(cx, address, size, site);
    if cx.quarantine.blocks.contains_key(&address) {
        stop(cx, "double free", "frees {} again".into(), address);
    }
    sharing::freeing(cx, address, size, site);
}

/// The step keeps the code before the call and the release of the memory apart.
#[inline(always)]
fn point(cx: &mut Cx, address: u64, size: u64, site: u64) {
    if code::file_at(site).is_some() && super::has_rivals(cx) && sharing::takes_step(cx, site) {
        step::point(cx, op(OpKind::Free, address).with(size));
    }
}

/// A destructor that is `free`, or ends by jumping there, has no call in the program. In a list of sites, the start of
/// `main` stands for all those.
#[inline(always)]
fn site_of_release(cx: &Cx) -> u64 {
    let site = (entry().return_address as u64).wrapping_sub(1);
    let is_callback = || code::file_at(site).is_none() && (cx.tasks[me()].exiting || library_calls::is_own_code(site));
    if cx.switching.sites.is_some() && is_callback() { code::MAIN.get() as u64 } else { site }
}

/// In a run with a list of sites, a system call that takes memory away is a release too.
pub fn before_call(cx: &mut Cx, call: &Call) {
    let takes_memory = match call.number {
        libc::SYS_munmap | libc::SYS_mprotect => true,
        libc::SYS_mmap => call.int(3) & libc::MAP_FIXED != 0,
        _ => false,
    };
    // glibc's own calls are for blocks that have been freed already.
    if takes_memory && (!call.is_trapped() || call.origin == Origin::Trapped(0)) {
        let (address, size, site) = (call.args[0] as u64, call.args[1] as u64, site_of_release(cx));
        point(cx, address, size, site);
        sharing::freeing(cx, address, size, site);
    }
}

#[inline(always)]
fn hold(cx: &mut Cx, address: u64, size: u64, free: Callback) {
    let site = entry().return_address as u64;
    if size > QUARANTINE / 4 * 3 {
        sharing::forget(cx, address, size);
        call_out(cx, free, [address as usize]);
        return;
    }
    cx.quarantine.frees += 1;
    let is_long = cx.quarantine.frees > STACKS_IN_A_SHORT_LOG && channel::has_option(option::SHORT_LOG);
    let stack = if config::record() >= Record::Report && !is_long { backtrace::of(cx, me()) } else { Vec::new() };
    cx.quarantine.blocks.insert(address, Block { size, thread: me(), site, stack });
    cx.quarantine.oldest_first.push_back(address);
    cx.quarantine.bytes += size + OVERHEAD;
    hooks::set(hooks::FREED, true);
    while let Some((address, size)) = cx.quarantine.evict() {
        sharing::forget(cx, address, size);
        call_out(cx, free, [address as usize]);
    }
}

/// The program resizes `block`. The others are glibc's `malloc_usable_size`, `free`, `malloc` and `realloc`.
pub fn reallocate(
    cx: &mut Cx,
    block: usize,
    size: usize,
    [usable_size, release, malloc, realloc]: [Callback; 4],
) -> usize {
    let old_size = if block == 0 { 0 } else { call_out(cx, usable_size, [block]) };
    if block == 0 || size <= old_size {
        check_bytes(cx, Kind::Read, block as u64, old_size as u64);
        return call_out(cx, realloc, [block, size]);
    }
    before_release(cx, block as u64, old_size as u64);
    if old_size > ALWAYS_MOVED {
        sharing::forget(cx, block as u64, old_size as u64);
        return call_out(cx, realloc, [block, size]);
    }
    let moved = call_out(cx, malloc, [size]);
    if moved != 0 {
        // SAFETY: both blocks are the allocator's, and the old one is the smaller.
        unsafe { (moved as *mut u8).copy_from_nonoverlapping(block as *const u8, old_size) };
        hold(cx, block as u64, old_size as u64, release);
    }
    moved
}

/// The access is about to happen.
#[inline]
pub fn check(cx: &mut Cx, Access { kind, address, size, .. }: Access) {
    if size <= WIDEST_CHECKED || kind != Kind::Read {
        check_bytes(cx, kind, address, size);
    }
}

/// Like [`check`], for bytes that are all in use.
#[inline]
pub fn check_bytes(cx: &mut Cx, kind: Kind, address: u64, size: u64) {
    if let Some(block) = cx.quarantine.containing(address)
        && size != 0
    {
        let verb = match kind {
            Kind::Read => "reads",
            Kind::Locked => "atomically writes",
            _ => "writes",
        };
        let text =
            format!("{verb} {size} byte{} at offset {} of {{}}", if size == 1 { "" } else { "s" }, address - block);
        stop(cx, "use after free", text, block);
    }
}

/// Called on the picked thread before each step, while `hooks::FREED` is set.
pub fn after_pick(cx: &mut Cx) {
    use OpKind::*;
    let op = cx.model.threads[me()].op;
    // The other operations may end a wait, or wake a waiter, after the object's last user has rightly freed it.
    let begins_use = matches!(
        op.kind,
        Lock | TryLock
            | Unlock
            | CondWait
            | Signal
            | Broadcast
            | ReadLock
            | WriteLock
            | ReadUnlock
            | WriteUnlock
            | SemPost
    );
    if begins_use && let Some(block) = cx.quarantine.containing(op.object) {
        stop(
            cx,
            "use after free",
            format!("uses the {} at offset {} of {{}}", op.kind.noun(), op.object - block),
            block,
        );
    }
}

#[cold]
fn stop(cx: &mut Cx, headline: &str, text: String, address: u64) -> ! {
    let object = Some(Object { noun: "block".into(), address });
    let mut report = Report::new(headline);
    report.annotations.push(explain::annotation(cx, Role::Culprit, me(), text, object.clone()));
    let Block { thread, site, stack, .. } = &cx.quarantine.blocks[&address];
    let stack = if stack.is_empty() { alloc::vec![*site] } else { stack.clone() };
    report.annotations.push(Annotation { role: Role::Freed, thread: *thread, text: "freed {}".into(), object, stack });
    end::stop(cx, Stop::Memory, report)
}
