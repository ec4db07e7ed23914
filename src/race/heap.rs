//! The program's heap, on top of whichever allocator comes after us.

use unthread_engine::memory::cell::Kind;
use unthread_engine::memory::heap::{AccessSite, Block, QUARANTINE};
use unthread_engine::model::OpKind;

use super::{State, report};
use crate::cx::Cx;
use crate::sched::{call_out, me, op, step};
use crate::sys::arch::{self, Entry};
use crate::sys::user::Callback;

/// `realloc` moves every block up to this size, so that a stale pointer shows. Growing larger ones so would be slow.
const ALWAYS_MOVED: u64 = 4096;

/// The allocator has given out `address`, which is null if it failed.
pub fn allocated(cx: &mut Cx, address: usize, size: usize) -> usize {
    if let Some(state) = cx.race.state().filter(|_| address != 0) {
        let stack_id = state.stack_of_call();
        state.shadow.forget(address as u64, size as u64);
        state.heap.add(address as u64, size as u64, AccessSite { thread: me(), stack_id });
    }
    address
}

/// The size that the program asked for. Accesses beyond it would stay on record when the memory is reused.
pub fn size_of(cx: &mut Cx, address: usize) -> Option<usize> {
    Some(cx.race.state()?.heap.get(address as u64)?.size as usize)
}

/// The size of the block that starts at `address`, unless the block has been freed.
pub fn live_size(cx: &mut Cx, address: usize) -> Option<usize> {
    let block = cx.race.observing()?.heap.get(address as u64)?;
    block.freed.is_none().then_some(block.size as usize)
}

pub fn live_bytes(cx: &mut Cx) -> u64 {
    cx.race.observing().map_or(0, |state| state.heap.live_bytes())
}

/// `free` is the allocator's own function.
pub fn free(cx: &mut Cx, address: usize, free: Callback) {
    match before_free(cx, address) {
        Some(block) if block.size <= QUARANTINE => quarantine(cx, block, free),
        block => {
            block.inspect(|it| forget(cx, it));
            call_out(cx, free, [address]);
        }
    }
}

pub fn reallocate(cx: &mut Cx, address: usize, size: usize, [malloc, realloc, free]: [Callback; 3]) -> usize {
    match before_free(cx, address) {
        Some(block) if block.size <= ALWAYS_MOVED && size != 0 => {
            let moved = call_out(cx, malloc, [size]);
            allocated(cx, moved, size);
            if moved != 0 {
                let kept = size.min(block.size as usize);
                // SAFETY: both blocks are the allocator's, and at least `kept` bytes long.
                unsafe { (moved as *mut u8).copy_from_nonoverlapping(address as *const u8, kept) };
                quarantine(cx, block, free);
            }
            moved
        }
        block => {
            // The allocator may switch threads, and give the old address to another, before it returns.
            block.inspect(|it| forget(cx, it));
            let moved = call_out(cx, realloc, [address, size]);
            allocated(cx, moved, size);
            if let Some(block) = block.filter(|_| moved == 0 && size != 0) {
                allocated(cx, address, block.size as usize);
            }
            moved
        }
    }
}

/// Checks that the block may be freed now. None stands for a block that was allocated before instrumented code was loaded.
fn before_free(cx: &mut Cx, address: usize) -> Option<Block> {
    let size = size_of(cx, address)? as u64;
    if cx
        .race
        .observing()
        .is_some_and(|state| state.preempts_plain && state.threads.len() > 1 && state.is_called_directly())
    {
        step::point(cx, op(OpKind::Free, address as u64).with(size));
    }
    let state = cx.race.state()?;
    let block = state.heap.get(address as u64)?;
    if block.freed.is_some() {
        let stack_id = state.stack_of_call();
        report::double_free(cx, block, stack_id);
    }
    Some(block)
}

/// Marks the block as freed. Only instrumented code's `free` can race: a library may count references unseen.
fn mark_freed(cx: &mut Cx, address: u64, size: u64) -> Option<AccessSite> {
    let state = cx.race.state()?;
    let (is_checked, stack_id) = (state.is_called_directly() && state.running().ignoring == 0, state.stack_of_call());
    if !is_checked {
        state.shadow.forget(address, size);
    }
    super::access::check(cx, address, size, Kind::Free, stack_id);
    Some(AccessSite { thread: me(), stack_id })
}

fn quarantine(cx: &mut Cx, block: Block, free: Callback) {
    if let Some(access_site) = mark_freed(cx, block.address, block.size)
        && let Some(state) = cx.race.state()
    {
        state.heap.hold(block.address, access_site);
        state.free = free;
    }
    while let Some(oldest) = cx.race.state().and_then(|state| state.heap.evict()) {
        super::remapped(cx, oldest.address as usize..(oldest.address + oldest.size) as usize);
        call_out(cx, free, [oldest.address as usize]);
    }
}

/// For a block that goes back to its allocator at once. Of a large block only the start is checked for races.
fn forget(cx: &mut Cx, block: &Block) {
    mark_freed(cx, block.address, block.size.min(QUARANTINE));
    if let Some(state) = cx.race.state() {
        state.shadow.forget(block.address, block.size);
        state.heap.remove(block.address);
    }
}

/// Frees the blocks that a run that has ended still has in quarantine.
pub(super) fn release_all(cx: &mut Cx, &State { ref heap, free, .. }: &State) {
    arch::with_entry(Entry::default(), || heap.held().for_each(|address| _ = call_out(cx, free, [address as usize])));
}
