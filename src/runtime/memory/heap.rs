//! The program's heap, on top of whichever allocator comes after us.

use unthread_engine::memory::cell::Kind;
use unthread_engine::memory::heap::{AccessSite, Block, QUARANTINE};
use unthread_engine::model::OpKind;

use super::{State, observing, report, state};
use crate::runtime::{call_out, me, op, step};
use crate::sys::arch::{self, Entry};
use crate::sys::user::User;

/// `realloc` moves every block up to this size, so that a stale pointer shows. Growing larger ones so would be slow.
const ALWAYS_MOVED: u64 = 4096;

/// The allocator has given out `address`, which is null if it failed.
pub fn allocated(address: usize, size: usize) -> usize {
    if let Some(state) = state().filter(|_| address != 0) {
        let stack_id = state.place_of_call();
        state.shadow.forget(address as u64, size as u64);
        state.heap.add(address as u64, size as u64, AccessSite { thread: me(), stack_id });
    }
    address
}

/// The size that was asked for, as only that much is forgotten when the memory is used again.
pub fn size_of(address: usize) -> Option<usize> {
    Some(state()?.heap.get(address as u64)?.size as usize)
}

/// `free` is the allocator's own function.
pub fn free(address: usize, free: usize) {
    match give_up(address) {
        Some(block) if block.size <= QUARANTINE => hold(block, free),
        block => {
            block.inspect(forget);
            call_out(free, [address]);
        }
    }
}

pub fn reallocate(address: usize, size: usize, [malloc, realloc, free]: [usize; 3]) -> usize {
    match give_up(address) {
        Some(block) if block.size <= ALWAYS_MOVED && size != 0 => {
            let moved = allocated(call_out(malloc, [size]), size);
            if moved != 0 {
                let kept = size.min(block.size as usize);
                User::at(moved).bytes(kept).copy_from_slice(User::at(address).bytes(kept));
                hold(block, free);
            }
            moved
        }
        block => {
            // The allocator may switch threads, and give the old address to another, before it returns.
            block.inspect(forget);
            let moved = allocated(call_out(realloc, [address, size]), size);
            if let Some(block) = block.filter(|_| moved == 0 && size != 0) {
                allocated(address, block.size as usize);
            }
            moved
        }
    }
}

/// Checks that the block may be freed now. None stands for one that is older than the instrumentation.
fn give_up(address: usize) -> Option<Block> {
    let size = size_of(address)? as u64;
    if observing().is_some_and(|state| state.preempts_plain && state.threads.len() > 1 && state.is_called_directly()) {
        step::point(op(OpKind::Free, address as u64).with(size));
    }
    let state = state()?;
    let block = state.heap.get(address as u64)?;
    if block.freed.is_some() {
        report::double_free(block, state.place_of_call());
    }
    Some(block)
}

/// Marks the block as freed. Only instrumented code's `free` can race: a library may count references unseen.
fn mark_freed(address: u64, size: u64) -> Option<AccessSite> {
    let state = state()?;
    let (is_checked, stack_id) = (state.is_called_directly() && state.running().ignoring == 0, state.place_of_call());
    if !is_checked {
        state.shadow.forget(address, size);
    }
    state.check(address, size, Kind::Free, stack_id);
    Some(AccessSite { thread: me(), stack_id })
}

fn hold(block: Block, free: usize) {
    if let Some(access_site) = mark_freed(block.address, block.size)
        && let Some(state) = state()
    {
        state.heap.hold(block.address, access_site);
        state.free = free;
    }
    while let Some(oldest) = state().and_then(|state| state.heap.evict()) {
        super::remapped(oldest.address as usize..(oldest.address + oldest.size) as usize);
        call_out(free, [oldest.address as usize]);
    }
}

/// For a block that goes back to its allocator at once. Of a large one only the start is checked for races.
fn forget(block: &Block) {
    mark_freed(block.address, block.size.min(QUARANTINE));
    if let Some(state) = state() {
        state.shadow.forget(block.address, block.size);
        state.heap.remove(block.address);
    }
}

/// Gives back what a model that has ended still holds.
pub(super) fn release_all(&State { ref heap, free, .. }: &State) {
    arch::with_entry(Entry::default(), || heap.held().for_each(|address| _ = call_out(free, [address as usize])));
}
