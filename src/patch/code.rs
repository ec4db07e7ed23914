//! The program's code: which files get probes, and finding one's way between a copy and its original.

use alloc::boxed::Box;
use alloc::vec::Vec;
use core::ops::Range;
use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::Relaxed;

use unthread_engine::format::channel::fact;
use unthread_engine::format::ending::Stop;
use unthread_engine::format::report::Report;
use unthread_rewriter::function::{self, Function};
use unthread_rewriter::patcher::Probes;

use super::file::{File, Forbidden, Loaded};
use super::order;
use super::{breakpoints, forked, hook, library_calls};
use crate::cx::Cx;
use crate::monitor::debugger;
use crate::race;
use crate::sched::{channel, end};
use crate::snapshot;
use crate::sys::arch::{self, SignalContext};
use crate::sys::process_cell::ProcessCell;
use crate::sys::{PAGE, heap, modules};

/// The library is built on these, or they take the place of something that it is built on. Their calls are
/// scheduling points already, or are atomic by contract.
const LEFT_ALONE: [&str; 12] = [
    "ld-linux",
    "linux-vdso",
    "libc.",
    "libm.",
    "libpthread",
    "libgcc_s",
    "libunwind",
    "libunthread",
    "libasan",
    "libubsan",
    "libclang_rt",
    "vgpreload",
];

/// About how many bytes the decoder allocates when it starts.
const DECODER_TABLES: usize = 400 << 10;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Stage {
    Unpatched,
    /// With at most these probes.
    Patched(Probes),
    Forbidden,
}

static STAGE: ProcessCell<Stage> = ProcessCell::new(Stage::Unpatched);
/// A signal handler reads the list, so a change replaces it whole.
static FILES: ProcessCell<&[&File]> = ProcessCell::new(&[]);
/// [`modules::fingerprint`] when the list was made.
static LISTED: AtomicU64 = AtomicU64::new(0);
/// The program's `main`, once it is known.
pub static MAIN: ProcessCell<usize> = ProcessCell::new(0);
/// Whether some of the program's code may have run without probes.
static HAS_GAPS: ProcessCell<bool> = ProcessCell::new(false);

/// The most probes that the code has.
#[inline]
pub fn probes() -> Probes {
    if let Stage::Patched(probes) = STAGE.get() { probes } else { Probes::None }
}

/// Any kernel thread may ask.
pub fn is_patched() -> bool {
    LISTED.load(Relaxed) != 0
}

/// Whether files have been loaded that [`follow_loader`] has not seen: those without `_init`, and those of `dlmopen`.
pub fn has_missed_files() -> bool {
    is_patched() && LISTED.load(Relaxed) != modules::fingerprint()
}

#[inline]
pub fn is_forbidden() -> bool {
    STAGE.get() == Stage::Forbidden
}

/// Bits from [`fact`] that hold for the whole process.
#[inline]
pub fn facts() -> u32 {
    let forbidden = if is_forbidden() { fact::PATCHING_FORBIDDEN } else { 0 };
    forbidden | if HAS_GAPS.get() { fact::UNPROBED_CODE } else { 0 }
}

/// Patches what is loaded and what will be, unless that is done. No thread may be in the middle of the program's code.
#[inline]
pub fn patch(cx: &mut Cx, most: impl FnOnce() -> Probes) {
    if STAGE.get() == Stage::Unpatched {
        STAGE.set(Stage::Patched(most()));
        follow_loader(cx);
    }
}

/// Patches the files that have been loaded since the last call, and forgets those that are gone.
#[cold]
pub fn follow_loader(cx: &mut Cx) {
    if probes() == Probes::None || LISTED.swap(modules::fingerprint(), Relaxed) == LISTED.load(Relaxed) {
        return;
    }
    if FILES.get().is_empty() {
        heap::prefault_run_heap(DECODER_TABLES);
        library_calls::find_own_code();
    }
    function::build_decoder_tables();
    if modules::has_other_namespaces() {
        note_gap();
    }
    if race::is_instrumented() {
        race::prebuilt::survey(cx);
    }
    let mut loaded = programs_files();
    let is_same = |file: &File, loaded: &Loaded| file.extent == loaded.extent && file.name_hash == loaded.name_hash();
    let (kept, gone): (Vec<&File>, _) = FILES.get().iter().partition(|file| loaded.iter().any(|it| is_same(file, it)));
    FILES.set(kept.leak());
    for file in gone {
        account_for(cx, libc::SYS_munmap, file.mapping());
        file.unmap();
    }
    loaded.retain(|it| !FILES.get().iter().any(|file| is_same(file, it)));
    if !loaded.is_empty() && race::unordered::has_watcher() {
        library_calls::watch(cx);
    }
    if loaded.into_iter().try_for_each(|loaded| add(cx, loaded)).is_err() {
        if !FILES.get().is_empty() {
            refuse();
        }
        STAGE.set(Stage::Forbidden);
    }
    if is_left_to_debugger() {
        debugger::offer_probe_hook(cx, arch::probe_hook(breakpoints::on_breakpoint));
    }
}

/// The loaded files that are to get probes.
pub fn programs_files() -> Vec<Loaded> {
    let mut loaded = Vec::new();
    modules::each(|info, headers| loaded.push(Loaded::new(info, headers)));
    loaded.retain(|it| it.has_code() && !LEFT_ALONE.iter().any(|name| it.name.starts_with(name.as_bytes())));
    loaded
}

/// Breakpoints can stand in for a few probes, but not for all those that show the order of uninstrumented code.
fn is_left_to_debugger() -> bool {
    debugger::sets_probes() && !race::prebuilt::may_matter()
}

fn add(cx: &mut Cx, loaded: Loaded) -> Result<(), Forbidden> {
    let has_library = loaded.extent.contains(&(add as *const () as usize));
    if has_library && arch::linked_code().is_empty() {
        return Ok(());
    }
    let words = arch::probe_word_offsets();
    let Some(file) = File::new(loaded, probes(), arch::probe_hook(hook::on_probe), words)? else {
        note_gap();
        return Ok(());
    };
    let file: &File = Box::leak(Box::new(file));
    account_for(cx, libc::SYS_mmap, file.mapping());
    FILES.set([FILES.get(), &[file]].concat().leak());
    if file.extent.contains(&MAIN.get()) {
        expect_function(MAIN.get() as u64);
    }
    // The handler of the faults cannot itself fault, and a debugger would stop at each.
    if is_left_to_debugger() {
        Ok(())
    } else if has_library || debugger::forbids_signals(cx) || debugger::is_driving() {
        file.code_pages().try_for_each(|pages| rewrite(file, pages))
    } else {
        file.await_first_uses()
    }
}

/// Has a run from a snapshot undo our mapping as it undoes the loader's.
fn account_for(cx: &mut Cx, call: libc::c_long, mapping: Range<usize>) {
    snapshot::completed(cx, call, &[mapping.start, mapping.len(), 0, 0, 0, 0], mapping.start as isize);
}

fn rewrite(file: &File, pages: Range<usize>) -> Result<(), Forbidden> {
    let choose = |function: &Function<'_>| {
        if race::is_instrumented() { order::probes_for(function, &file.patcher.module, probes()) } else { probes() }
    };
    snapshot::outside_run(|| file.rewrite(pages, &choose))?;
    if let Some(header) = channel::header() {
        let coverage = FILES.get().iter().map(|file| file.coverage());
        header.probed_functions.fetch_max(coverage.clone().map(|it| it.probed).sum(), Relaxed);
        header.functions_left_alone.fetch_max(coverage.map(|it| it.left_alone).sum(), Relaxed);
    }
    if file.coverage().left_alone > 0 {
        note_gap();
    }
    Ok(())
}

/// Rewrites all that is still to be rewritten.
pub fn finish() {
    if !debugger::sets_probes() {
        let finish_file = |file: &&File| file.code_pages().try_for_each(|pages| rewrite(file, pages));
        FILES.get().iter().try_for_each(finish_file).unwrap_or_else(|Forbidden| refuse());
    }
}

/// Some of the program's code may run without probes.
#[cold]
pub fn note_gap() {
    HAS_GAPS.set(true);
    channel::note(fact::UNPROBED_CODE);
}

#[cold]
fn refuse() -> ! {
    let message = "unsupported: the process may no longer change its code, which Unthread does to switch threads in it";
    end::stop_at_start(Stop::Unsupported, Report::new(message))
}

/// Called for each fault at fetching an instruction. Says whether it was the first use of a page, which may now run.
pub fn absorb_fault(address: usize) -> bool {
    let Some(file) = file_at(address as u64).filter(|file| file.is_pending(address)) else { return false };
    let page = address & !(PAGE - 1);
    rewrite(file, page..page + PAGE).unwrap_or_else(|Forbidden| refuse());
    forked::note_page(page);
    true
}

#[inline]
pub fn file_at(address: u64) -> Option<&'static File> {
    FILES.get().iter().copied().find(|file| file.extent.contains(&(address as usize)))
}

/// Notes a gap if `function` is in one of the program's files, and has no unwind tables.
pub fn expect_function(function: u64) {
    if file_at(function).is_some_and(|file| file.patcher.module.function_at(function).is_none()) {
        note_gap();
    }
}

/// The address in the original of the instruction at `address`. It allocates.
pub fn original_of(address: usize) -> usize {
    let copied = FILES.get().iter().find_map(|file| file.patcher.copy_at(file.area(), address as u64));
    copied.map_or(address, |copied| copied.original_of(address as u64) as usize)
}

/// Makes a fault in a copy look like one in the original, to a report and to the program's handler.
pub fn show_original(context: SignalContext) {
    context.jump_to(original_of(context.instruction()));
}

/// Has a context that the program's handler has seen go on in the copy, since the original has jumps written over it.
pub fn resume_in_copy(context: SignalContext) {
    let address = context.instruction();
    absorb_fault(address);
    if let Some(copy) = copy_of(address as u64) {
        context.jump_to(copy as usize);
    }
}

/// Where the original instruction at `address` is in the copy that the running thread has selected, past its probes.
pub fn copy_of(address: u64) -> Option<u64> {
    let is_full = arch::with_probe_words(|words| words.probes_plain.get() != 0);
    let file = file_at(address)?;
    file.patcher.copy_for(file.area(), address)?.copy_of(address, is_full)
}
