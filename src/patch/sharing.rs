//! Runs in which only listed instructions are scheduling points, as in an exhaustive search.
//!
//! The order of two accesses matters only if they conflict and no step orders them. A run of the search looks at
//! every access, and logs the instructions of such pairs. The search then starts again with those in its list.

use unthread_engine::format::channel::fact;
use unthread_engine::memory::cell;
use unthread_engine::memory::heap::QUARANTINE;
use unthread_engine::model::OpKind;
use unthread_engine::model::event::{Event, tag};
use unthread_rewriter::probe::Kind;

use super::accesses::{self, Access};
use super::{code, freed};
use crate::cx::Cx;
use crate::race;
use crate::sched::{channel, entry, hooks, me, op, step};
use crate::sys::call::Call;

/// Marks the call of glibc that stands for an access. The call may be a scheduling point, but has none within.
const IN_GLIBC: u64 = 1 << 63;
/// A key that no object or signal has.
const NEVER_ACQUIRED: u64 = 0;

/// The call of glibc at `site` reads or writes a buffer for the program.
pub fn on_buffer(cx: &mut Cx, address: u64, size: u64, kind: cell::Kind, site: u64) {
    if cx.switching.finds_sharing {
        record(cx, address, size.min(QUARANTINE), kind, site | IN_GLIBC);
    }
}

/// Whether the instruction at `address` is a scheduling point. Without a list, each may be.
#[inline]
fn is_point(cx: &Cx, address: u64) -> bool {
    cx.switching.sites.as_ref().is_none_or(|sites| {
        !sites.is_empty() && code::file_at(address).is_some_and(|file| sites.binary_search(&file.site(address)).is_ok())
    })
}

/// Like [`is_point`], for an instruction that is about to run. In a search of states each is a point, and joins the
/// list if the run is being logged, so that its schedule file has the same points.
#[inline]
pub fn takes_step(cx: &mut Cx, address: u64) -> bool {
    if !hooks::is_set(hooks::GUIDED) {
        return is_point(cx, address);
    }
    let Some(site) = code::file_at(address).map(|file| file.site(address)) else { return false };
    if let Some(sites) = cx.switching.sites.as_mut().filter(|_| cx.model.threads.log.is_on())
        && let Err(index) = sites.binary_search(&site)
    {
        sites.insert(index, site);
        super::log_switching(cx);
    }
    true
}

pub fn on_access(cx: &mut Cx, access: Access) {
    let is_point = takes_step(cx, access.instruction);
    if is_point && super::has_rivals(cx) || accesses::is_between_processes(cx, access) {
        accesses::take_steps(cx, access);
    }
    freed::check(cx, access);
    if !cx.switching.finds_sharing {
        return;
    }
    // The search tries both orders of conflicting steps, so in each run they order what comes before and after.
    let writes = access.kind != Kind::Read;
    if is_point && access.kind != Kind::Write {
        race::acquire(cx, access.address);
    }
    record(
        cx,
        access.address,
        access.size,
        if writes { cell::Kind::Write } else { cell::Kind::Read },
        access.instruction,
    );
    if is_point {
        // A read orders nothing. But it has to end the epoch, in which only a word's first reader is on record.
        race::release(cx, if writes { access.address } else { NEVER_ACQUIRED });
    }
}

/// The search has to order the program's futex calls with each other, and a wait with every write to its word.
pub fn before_call(cx: &mut Cx, call: &Call) {
    let site = (entry().return_address as u64).wrapping_sub(1);
    if call.number != libc::SYS_futex || code::file_at(site).is_none() {
        return;
    }
    let (word, second) = (call.args[0] as u64, call.args[4] as u64);
    let announced = match call.int(1) & libc::FUTEX_CMD_MASK {
        libc::FUTEX_WAIT | libc::FUTEX_WAIT_BITSET => op(OpKind::FutexWait, word).with(4),
        libc::FUTEX_WAKE | libc::FUTEX_WAKE_BITSET => op(OpKind::FutexWake, word),
        libc::FUTEX_REQUEUE | libc::FUTEX_CMP_REQUEUE | libc::FUTEX_WAKE_OP => op(OpKind::FutexWake, word).with(second),
        _ => return,
    };
    // A call that passes no symbol, as in OpenMP, is otherwise a step only if it blocks or wakes.
    if call.is_trapped() {
        cx.switching.has_stepped = true;
        step::point(cx, announced);
    }
    if announced.kind == OpKind::FutexWait && cx.switching.finds_sharing {
        record(cx, word, announced.second, cell::Kind::Read, site);
        race::release(cx, NEVER_ACQUIRED);
    }
}

/// The call at `site` frees or unmaps memory, which conflicts with every access to it.
pub fn freeing(cx: &mut Cx, address: u64, size: u64, site: u64) {
    if cx.switching.finds_sharing && code::file_at(site).is_some() {
        record(cx, address, size.min(QUARANTINE), cell::Kind::Write, site);
        // A mapping may be vast, so of the rest only the parts that have been used count.
        for part in race::unordered::used_parts(cx, address.saturating_add(QUARANTINE)..address.saturating_add(size)) {
            record(cx, part.start, part.end - part.start, cell::Kind::Write, site);
        }
    }
}

/// The block goes back to its allocator, which orders its next life after this one.
pub fn forget(cx: &mut Cx, address: u64, size: u64) {
    race::remapped(cx, address as usize..(address + size) as usize);
}

#[inline]
fn record(cx: &mut Cx, address: u64, size: u64, kind: cell::Kind, instruction: u64) {
    for other in race::unordered::record(cx, address, size, kind, instruction) {
        if (instruction | other) & IN_GLIBC != 0 {
            // A pair that this run has found may order the two, once the search has started again.
            if !cx.switching.found.is_empty() {
                continue;
            }
            channel::note(fact::RACE_IN_GLIBC);
        }
        for instruction in [instruction & !IN_GLIBC, other & !IN_GLIBC] {
            if !is_point(cx, instruction)
                && let Some(site) = code::file_at(instruction).map(|file| file.site(instruction))
                && !cx.switching.found.contains(&site)
            {
                cx.switching.found.push(site);
                channel::note(fact::SHARED_SITES);
                cx.model.threads.log.note(Event::new(tag::SHARED_SITE, 0, me(), [site.0, 0, 0]));
            }
        }
    }
}
