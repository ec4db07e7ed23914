//! The order that uninstrumented code gives, in a library or in the executable.
//!
//! Machine code does not say which of its accesses are atomic. So its probes (see `patch`) count every store as a
//! release and every load as an acquire, and none of its accesses is checked for races.

use alloc::vec::Vec;
use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::Relaxed;

use unthread_engine::Map;
use unthread_engine::format::channel::prebuilt_order;

use super::interceptors::imports::Imports;
use super::{State, interceptors, is_instrumented};
use crate::cx::Cx;
use crate::sched::{channel, config, hooks, me};
use crate::sys::process_cell::ProcessCell;
use crate::sys::user::User;

/// The keys of memory's words have this bit, which no address has.
const WORDS: u64 = 1 << 59;
/// An instruction that runs this often within one stretch is computing. Its probe is muted until the stretch ends.
const VISITS_UNTIL_MUTED: u32 = 256;

/// The beginnings of the symbols of `std::string` and of the output streams, which the standard gives no
/// synchronisation. Their loads and stores would order the very accesses that race on such an object.
const UNSYNCHRONISED: [&[u8]; 7] = [
    b"_ZNSt7__cxx1112basic_string",
    b"_ZNKSt7__cxx1112basic_string",
    b"_ZNSt7__cxx1115basic_stringbuf",
    b"_ZNSt13basic_filebuf",
    b"_ZNSt15basic_streambuf",
    b"_ZNSo",
    b"_ZSt16__ostream_insert",
];

/// Sorted: the addresses of those functions, and the slots through which instrumented code calls its hooks.
static UNSYNCHRONISED_FUNCTIONS: ProcessCell<&[u64]> = ProcessCell::new(&[]);
static HOOK_SLOTS: ProcessCell<&[u64]> = ProcessCell::new(&[]);
/// The start and the length of the prebuilt file that has those functions. Its calls of `memcpy` are checked.
pub static STRING_CODE: [AtomicU64; 2] = [AtomicU64::new(0), AtomicU64::new(0)];

/// Takes note of the loaded files, before any of their functions gets probes.
pub fn survey(_: &mut Cx) {
    // SAFETY: no other thread runs, and so none unloads a file, until this function returns.
    let files = unsafe { Imports::of_all() };
    let imports = || files.iter().flat_map(|file| &file.list);
    let hooks = imports().filter(|import| import.name.to_bytes().starts_with(b"__tsan_"));
    HOOK_SLOTS.set(sorted(hooks.map(|import| import.slot.key())));
    let named = imports().filter(|import| UNSYNCHRONISED.iter().any(|start| import.name.to_bytes().starts_with(start)));
    let functions = sorted(named.map(|import| interceptors::look_up(libc::RTLD_DEFAULT, import.name) as u64));
    UNSYNCHRONISED_FUNCTIONS.set(functions);
    let count_in = |file: &Imports<'_>| functions.iter().filter(|&&at| file.extent.contains(&(at as usize))).count();
    let prebuilt = files.iter().filter(|file| !file.is_instrumented() && count_in(file) > 0);
    let extent = prebuilt.max_by_key(|file| count_in(file)).map_or(0..0, |file| file.extent.clone());
    STRING_CODE[0].store(extent.start as u64, Relaxed);
    STRING_CODE[1].store(extent.len() as u64, Relaxed);
}

fn sorted(addresses: impl Iterator<Item = u64>) -> &'static [u64] {
    let mut addresses: Vec<_> = addresses.collect();
    addresses.sort_unstable();
    addresses.leak()
}

/// Whether a function that calls through this slot is instrumented.
pub fn is_hook(slot: u64) -> bool {
    HOOK_SLOTS.get().binary_search(&slot).is_ok()
}

pub fn is_unsynchronised(function: u64) -> bool {
    UNSYNCHRONISED_FUNCTIONS.get().binary_search(&function).is_ok()
}

/// Whether any run of this process may need the order of uninstrumented code.
#[inline]
pub fn may_matter() -> bool {
    is_instrumented() && super::needs_order(config::settings())
}

/// Whether this run follows the plain accesses of uninstrumented code, and not only the locked ones.
/// A worker first tries without them, which is faster: see [`is_missed`].
#[inline]
pub fn is_followed() -> bool {
    may_matter()
        && channel::header().is_none_or(|header| header.prebuilt_order.load(Relaxed) == prebuilt_order::FOLLOWED)
}

/// For a decision that the order of uninstrumented code could change. If this run is not [`is_followed`], the
/// worker will make the run again, and the caller should let this one go on quietly to its end.
pub(super) fn is_missed() -> bool {
    let skipping = channel::header().filter(|header| header.prebuilt_order.load(Relaxed) != prebuilt_order::FOLLOWED);
    skipping.map(|header| header.prebuilt_order.store(prebuilt_order::MISSED, Relaxed)).is_some()
}

pub(super) fn word_key(address: u64) -> u64 {
    WORDS | (address / 8)
}

/// A *stretch* of uninstrumented code ends at the next scheduling point or instrumented access. Within one stretch no
/// other thread stores anything, and the running thread has nothing new to release.
#[derive(Default)]
pub(super) struct Probes {
    /// By a probe's countdown: the stretch of its latest visit, and its visits in that stretch.
    visits: Map<u64, ([u64; 2], u32)>,
    muted: Vec<User<i32>>,
}

impl Probes {
    #[inline(always)]
    pub fn unmute(&mut self) {
        if !self.muted.is_empty() {
            self.muted.drain(..).for_each(|countdown| countdown.write(0));
            hooks::set(hooks::MUTED_PROBES, false);
        }
    }
}

/// The running stretch has ended, or a file is about to be unloaded.
pub fn unmute(cx: &mut Cx) {
    if let Some(state) = cx.race.state() {
        state.probes.unmute();
    }
}

/// An instruction is about to access `address`. `countdown` is how many more visits its probe lets pass.
pub fn access(cx: &mut Cx, address: u64, [reads, writes]: [bool; 2], countdown: Option<User<i32>>) {
    let steps = cx.model.threads.steps;
    let Some(state) = cx.race.observing() else { return };
    if reads {
        state.history.acquire(me(), word_key(address));
    }
    state.prebuilt_access_to_atomic(address, reads, writes);
    if writes {
        state.history.release(me(), word_key(address));
    }
    if let Some(countdown) = countdown {
        state.count_visit(countdown, steps);
    }
}

impl State {
    fn count_visit(&mut self, countdown: User<i32>, steps: u64) {
        let stretch = [steps, self.running().counter.stop_countdown()];
        let visits = self.probes.visits.entry(countdown.key()).or_default();
        *visits = (stretch, if visits.0 == stretch { visits.1 + 1 } else { 1 });
        if visits.1 >= VISITS_UNTIL_MUTED {
            countdown.write(i32::MAX);
            self.probes.muted.push(countdown);
            hooks::set(hooks::MUTED_PROBES, true);
        }
    }
}
