//! The memory that the program has glibc use, as in `memcpy`, `printf` or `strtok`.
//!
//! glibc's code gets no probes. In a run that switches at accesses, such a call stands for its accesses: the call is
//! the scheduling point, and is checked for uses of freed memory. Where computing takes time, so does a large copy.

use alloc::vec::Vec;
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::Relaxed;

use unthread_engine::format::channel::option;
use unthread_engine::memory::cell;
use unthread_engine::model::SwitchLevel;
use unthread_engine::model::event::{Event, tag};
use unthread_rewriter::probe::Kind;

use super::accesses::{self, Access};
use super::{code, freed, loops, sharing};
use crate::cx::Cx;
use crate::race;
use crate::race::prebuilt::STRING_CODE;
use crate::race::unordered::{self, Use, WATCHES_ACCESSES, Watcher};
use crate::sched::{channel, config, entry, hooks, me};
use crate::sys::{arch, modules};

static WATCHER: Watcher = Watcher { announce, record };

/// The start and the length of the code whose large copies take time: all but the library's, or none.
#[unsafe(link_section = ".data.unthread_hot")]
pub static TIMED_CODE: [AtomicUsize; 2] = [AtomicUsize::new(0), AtomicUsize::new(0)];
/// The length that stands for all but the library's code.
#[unsafe(link_section = ".data.unthread_hot")]
static OTHER_CODE_LENGTH: AtomicUsize = AtomicUsize::new(0);

pub fn find_own_code() {
    let linked = Some(arch::linked_code()).filter(|code| !code.is_empty());
    if let Some(own) = linked.or_else(|| modules::containing(find_own_code as *const () as usize)) {
        TIMED_CODE[0].store(own.end, Relaxed);
        OTHER_CODE_LENGTH.store(own.len().wrapping_neg(), Relaxed);
    }
}

#[inline]
pub fn time_copies(takes_time: bool) {
    TIMED_CODE[1].store(if takes_time { OTHER_CODE_LENGTH.load(Relaxed) } else { 0 }, Relaxed);
}

/// Redirecting the imports changes the addresses of glibc's functions, so it is best done before the program stores any.
pub fn before_constructors(cx: &mut Cx) {
    let is_worker = channel::has_option(option::IN_PREFIX);
    let level = if is_worker { config::settings().switch } else { Some(super::wanted().level) };
    if level.is_none_or(|level| level == SwitchLevel::Accesses) {
        watch(cx);
    }
}

/// Redirects the imports of the program's files, where that is not done yet.
#[cold]
pub fn watch(cx: &mut Cx) {
    if !race::is_instrumented() {
        let starts = Vec::from_iter(code::programs_files().iter().map(|file| file.extent.start));
        unordered::watch_buffers(cx, |start| starts.contains(&start), &WATCHER);
    }
}

/// The run begins to switch at accesses.
#[inline]
pub fn begin(cx: &mut Cx) {
    if !unordered::has_watcher() {
        watch(cx);
    }
    WATCHES_ACCESSES.set(true);
    // An executable that has the static library in it imports no `memcpy`. Its calls come to `in_export`.
    let own = arch::linked_code();
    if !own.is_empty() {
        STRING_CODE[0].store(own.end as u64, Relaxed);
        STRING_CODE[1].store((own.len() as u64).wrapping_neg(), Relaxed);
    }
}

/// One of the string functions that the library defines is about to use a buffer.
pub fn in_export(cx: &mut Cx, address: u64, size: u64, kind: cell::Kind) {
    let is_ours = |file: &super::file::File| file.extent.contains(&arch::linked_code().start);
    if WATCHES_ACCESSES.get() && code::file_at(call_site()).is_some_and(is_ours) {
        announce(cx, Use { address, size, kind, is_locked: false });
        record(cx, address, size, kind);
    }
}

/// One of the library's own functions is about to store its result for the program.
#[inline]
pub fn before_result(cx: &mut Cx, address: usize, size: usize) {
    if cx.switching.sites.is_some() && address != 0 && code::file_at(call_site()).is_some() {
        let (address, size, kind) = (address as u64, size as u64, cell::Kind::Write);
        announce(cx, Use { address, size, kind, is_locked: false });
        record(cx, address, size, kind);
    }
}

/// Whether `address` is in the shared library's own code.
pub fn is_own_code(address: u64) -> bool {
    let length = OTHER_CODE_LENGTH.load(Relaxed);
    length != 0 && (address as usize).wrapping_sub(TIMED_CODE[0].load(Relaxed)) >= length
}

fn call_site() -> u64 {
    (entry().return_address as u64).wrapping_sub(1)
}

/// Not while the library itself runs a function of the program, such as a predicate.
fn is_probing() -> bool {
    arch::with_probe_words(|words| words.probes_plain.get() != 0)
}

/// `unthread debug` has to know that no breakpoint is to stand in for a probe here.
#[inline]
fn log_call(cx: &mut Cx) {
    let site = entry().return_address as u64;
    if cx.model.threads.log.is_on() && cx.logged_calls.insert(site) {
        cx.model.threads.log.push(Event::new(tag::LIBRARY_CALL, 0, me(), [0, 0, site]));
    }
}

fn probe_kind(kind: cell::Kind) -> Kind {
    if kind == cell::Kind::Read { Kind::Read } else { Kind::Write }
}

fn announce(cx: &mut Cx, Use { address, size, kind, is_locked }: Use) {
    let is_constant = || code::file_at(address).is_some_and(|file| file.patcher.module.image.is_constant(address));
    if !is_probing() || is_constant() {
        return;
    }
    log_call(cx);
    let access = Access { kind: probe_kind(kind), address, size: size.max(1), instruction: call_site() };
    let has_others = super::has_rivals(cx);
    // A state has no room for a thread that is in the middle of a call.
    if loops::hides_steps(cx) || hooks::is_set(hooks::GUIDED) && cx.switching.sites.is_some() {
        return freed::check_bytes(cx, access.kind, address, size);
    }
    if cx.switching.sites.is_none() {
        if accesses::is_counted_point(cx, access, None) && has_others {
            accesses::take_steps(cx, access);
        }
    } else if is_locked {
        sharing::on_access(cx, access);
    } else if sharing::takes_step(cx, access.instruction) && has_others {
        accesses::take_steps(cx, access);
    }
    freed::check_bytes(cx, access.kind, address, size);
}

fn record(cx: &mut Cx, address: u64, size: u64, kind: cell::Kind) {
    if is_probing() {
        log_call(cx);
        freed::check_bytes(cx, probe_kind(kind), address, size);
        sharing::on_buffer(cx, address, size, kind, call_site());
    }
}
