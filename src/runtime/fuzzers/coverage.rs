//! Schedule coverage in a fuzzer's own map. We join it as an instrumented library would, so it takes no room from the code.

use alloc::boxed::Box;
use alloc::vec;
use core::cell::Cell;
use core::ffi::CStr;

use unthread_engine::model::settings::parse_switch;
use unthread_engine::strategy::{Strategy, entropy};

use crate::sched::config;
use crate::sys::process_cell::ProcessCell;

/// A fuzzer goes through its whole map after each run, so more would cost speed.
const SLOTS: usize = 1 << 13;

#[derive(Clone, Copy)]
enum Map {
    None,
    /// AFL++ gives each guard a place in its map, and counts when `trace` is called with it.
    Guards {
        guards: &'static [Cell<u32>],
        trace: extern "C" fn(*mut u32),
    },
    /// libFuzzer reads and clears these itself.
    Counters(&'static [Cell<u8>]),
}

static MAP: ProcessCell<Map> = ProcessCell::new(Map::None);

/// A function of the fuzzer's runtime that takes the two ends of an array.
fn registrar(name: &CStr) -> Option<extern "C" fn(usize, usize)> {
    // SAFETY: the callers name functions of this type; null is None.
    unsafe { core::mem::transmute::<usize, Option<extern "C" fn(usize, usize)>>(symbol(name)) }
}

pub fn symbol(name: &CStr) -> usize {
    // SAFETY: the name is terminated.
    unsafe { libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr()) as usize }
}

fn register<T: Clone>(with: extern "C" fn(usize, usize), element: T) -> &'static [Cell<T>] {
    let array = Cell::from_mut(vec![element; SLOTS].leak()).as_slice_of_cells();
    let ends = array.as_ptr_range();
    with(ends.start as usize, ends.end as usize);
    array
}

fn is_wanted() -> bool {
    matches!(MAP.get(), Map::None) && config::variable("UNTHREAD_COVERAGE", parse_switch).unwrap_or(true)
}

/// This has to come before the fork server starts, which tells AFL++ the size of the map.
pub fn join_afl() {
    let trace = symbol(c"__sanitizer_cov_trace_pc_guard");
    if let Some(init) = registrar(c"__sanitizer_cov_trace_pc_guard_init")
        && trace != 0
        && symbol(c"__afl_area_ptr") != 0
        && is_wanted()
    {
        // SAFETY: the function has this type.
        let trace = unsafe { core::mem::transmute::<usize, extern "C" fn(*mut u32)>(trace) };
        let guards = register(init, 0);
        MAP.set(Map::Guards { guards, trace });
    }
}

pub fn join_libfuzzer() {
    if let Some(counters) = registrar(c"__sanitizer_cov_8bit_counters_init")
        && let Some(addresses) = registrar(c"__sanitizer_cov_pcs_init")
        && is_wanted()
    {
        MAP.set(Map::Counters(register(counters, 0)));
        // It insists on a code address and flags for each counter.
        register(addresses, [count as *const () as usize, 0]);
    }
}

pub fn cover(strategy: Box<dyn Strategy>) -> Box<dyn Strategy> {
    if matches!(MAP.get(), Map::None) { strategy } else { entropy::with_coverage(strategy, count) }
}

fn count(feature: u64) {
    let slot = feature as usize % SLOTS;
    match MAP.get() {
        Map::None => {}
        Map::Guards { guards, trace } => trace(guards[slot].as_ptr()),
        Map::Counters(counters) => counters[slot].update(|count| count.saturating_add(1)),
    }
}
