//! Scheduling points in code that was built without instrumentation.
//!
//! The program's code gets probes in memory, when its run begins to choose; `unthread_rewriter` makes them. A worker
//! patches before its snapshot, and each run then selects its level through words of TLS, without changing code.

mod accesses;
mod breakpoints;
pub mod code;
mod file;
mod file_calls;
pub mod forked;
pub mod freed;
mod hook;
pub mod library_calls;
mod loops;
mod order;
pub mod sharing;

use alloc::collections::BTreeSet;
use alloc::vec::Vec;

use unthread_engine::format::channel::fact;
use unthread_engine::format::ending::Stop;
use unthread_engine::format::report::Report;
use unthread_engine::job::Plan;
use unthread_engine::model::{CodeSite, SwitchLevel, Switching};
use unthread_rewriter::patcher::Probes;

use crate::cx::Cx;
use crate::monitor::debugger;
use crate::race::access::Sharing;
use crate::race::unordered::WATCHES_ACCESSES;
use crate::sched::{channel, config, end, entry, hooks, mappings, step, tick};
use crate::sys::call::Call;
use crate::sys::{arch, modules};
use crate::{processes, race, snapshot};

run_state! {
    #![unsafe(link_section = ".data.unthread_hot")]
    switching: Chosen = Chosen::NEW,
    visits: Option<accesses::Visits> = None,
    loops: loops::Loops = loops::Loops::NEW,
    quarantine: freed::Quarantine = freed::Quarantine::NEW,
    logged_calls: BTreeSet<u64> = BTreeSet::new(),
    countdowns: breakpoints::Countdowns = breakpoints::Countdowns::new(),
}

/// Where this run's threads switch.
pub struct Chosen {
    pub level: SwitchLevel,
    /// Whether the rounds of loops take virtual time.
    pub compute_time: bool,
    sites: Option<Vec<CodeSite>>,
    /// Whether the run belongs to an exhaustive search that switches at more than calls, or repeats such a run.
    is_exhaustive: bool,
    /// Whether the run looks for instructions that belong in `sites`, and those that it has found.
    finds_sharing: bool,
    found: Vec<CodeSite>,
    /// Whether the program has marked a step of its own.
    marks_steps: bool,
    /// Whether a probe has been a scheduling point.
    has_stepped: bool,
    /// Whether the process shares memory with others.
    is_shared: bool,
}

impl Chosen {
    const NEW: Chosen = Chosen {
        level: SwitchLevel::Calls,
        compute_time: false,
        sites: None,
        is_exhaustive: false,
        finds_sharing: false,
        found: Vec::new(),
        marks_steps: false,
        has_stepped: false,
        is_shared: false,
    };

    fn describe(&self) -> Switching {
        let sites = self.is_exhaustive.then(|| self.sites.clone().unwrap_or_default());
        Switching { level: self.level, compute_time: self.compute_time, sites }
    }
}

/// Whether the running thread's accesses need steps. A search that reorders steps needs them even once the other
/// threads have finished, unless joins order all that those did.
#[inline]
fn has_rivals(cx: &Cx) -> bool {
    cx.model.threads.alive() > 1 || cx.switching.is_exhaustive && cx.model.threads.has_unjoined()
}

/// Starts over, for a fuzzer that makes its next run in the same process.
pub fn begin_run(cx: &mut Cx) {
    cx.visits.iter_mut().for_each(accesses::Visits::wind_back);
    WATCHES_ACCESSES.set(false);
    forget_run(cx);
    begin_thread(cx);
}

/// In a worker, whose runs may be of any level that the settings allow.
pub fn before_snapshot(cx: &mut Cx) {
    forked::start();
    patch_for(cx, config::settings().switch.unwrap_or(SwitchLevel::Accesses));
}

#[inline]
fn patch_for(cx: &mut Cx, level: SwitchLevel) {
    // A debugger's breakpoints are in the original code.
    let is_debugged = debugger::forbids_signals(cx);
    code::patch(cx, || match level {
        _ if race::prebuilt::may_matter() => Probes::Full,
        SwitchLevel::Calls if is_debugged || debugger::sets_probes() => Probes::None,
        _ if race::is_instrumented() => Probes::Light,
        // A run of any level learns from the full copies what a spin reads.
        _ => Probes::Full,
    });
}

/// Whether neither the user nor a schedule has said where to switch.
fn is_level_open() -> bool {
    config::settings().switch.is_none() && !config::job().is_some_and(|job| matches!(job.plan, Plan::Follow(_)))
}

/// What the plan and the settings ask for.
#[inline(always)]
fn wanted() -> Switching {
    let setting = config::settings().switch;
    let by_setting = || Switching { level: setting.unwrap_or_default(), ..Switching::default() };
    config::job().map_or_else(by_setting, |job| job.plan.switching(setting))
}

/// The run makes its first choice.
#[inline]
pub fn begin_choosing(cx: &mut Cx) {
    let Switching { mut level, compute_time, sites } = wanted();
    if cx.switching.marks_steps && is_level_open() {
        level = SwitchLevel::Calls;
    } else if race::is_instrumented() {
        // Instrumented code has its own scheduling points, and the locks of the rest need theirs.
        level = level.min(SwitchLevel::Atomics);
    }
    patch_for(cx, level);
    cx.switching.level = match code::probes() {
        Probes::None => SwitchLevel::Calls,
        Probes::Light => level.min(SwitchLevel::Atomics),
        Probes::Full => level,
    };
    cx.switching.compute_time = compute_time;
    cx.switching.is_exhaustive = sites.is_some() && cx.switching.level > SwitchLevel::Calls;
    loops::begin_counting(cx);
    if cx.switching.level == SwitchLevel::Accesses {
        cx.switching.finds_sharing =
            sites.is_some() && config::job().is_some_and(|job| matches!(job.plan, Plan::Explore(_)));
        cx.switching.sites = sites;
        library_calls::begin(cx);
        if cx.switching.finds_sharing {
            race::unordered::start(cx);
        }
    }
    // A process that makes one run has only the probes of that run.
    let probed = if code::is_forbidden() || race::is_instrumented() { 0 } else { fact::PROBED };
    channel::note(code::facts() | probed | if cx.switching.marks_steps { fact::MARKS_STEPS } else { 0 });
    begin_thread(cx);
}

/// A process that shares memory with others needs probes, even if it never has a second thread.
pub fn begin_sharing(cx: &mut Cx) {
    let is_first = mappings::any_shared_writable(cx) && processes::is_member() && !cx.switching.is_shared;
    if is_first {
        cx.switching.is_shared = true;
        if !step::has_begun(cx) {
            begin_choosing(cx);
        }
        let switching = cx.switching.describe();
        processes::log::switching(cx, &switching);
        race::access::begin_sharing(
            cx,
            if switching.is_of_first_release() { Sharing::UntilFirstChoice } else { Sharing::Always },
        );
    }
}

/// Tells the log, which a schedule file is made from, where this run switches.
#[inline]
pub fn log_switching(cx: &mut Cx) {
    if cx.model.threads.log.is_on() {
        cx.switching.describe().log(&mut cx.model.threads.log);
    }
}

/// Selects the probes of the running thread.
#[inline]
pub fn begin_thread(cx: &mut Cx) {
    loops::begin_thread(cx);
    select_probes(cx.switching.level);
}

#[inline]
fn select_probes(level: SwitchLevel) {
    let (locked, plain) = if race::is_instrumented() {
        (level >= SwitchLevel::Atomics || race::prebuilt::may_matter(), race::prebuilt::is_followed())
    } else {
        (level >= SwitchLevel::Atomics, level == SwitchLevel::Accesses)
    };
    arch::with_probe_words(|words| {
        // The search of states has to see which atomic variables a step writes.
        words.probes_locked.set((locked || hooks::is_set(hooks::GUIDED)).into());
        words.probes_plain.set(plain.into());
    });
}

/// The running thread has made one that starts at `routine`.
#[inline]
pub fn spawned(cx: &mut Cx, routine: usize) {
    if cx.switching.finds_sharing {
        code::expect_function(routine as u64);
        if code::has_missed_files() {
            code::note_gap();
        }
    } else if cx.switching.level == SwitchLevel::Accesses {
        cx.visits.get_or_insert_default().spawned();
    }
}

/// The program is about to make a system call.
#[inline]
pub fn before_call(cx: &mut Cx, call: &Call) {
    const PR_SET_MDWE: i32 = 65;
    if has_rivals(cx) {
        file_calls::charge(cx, call);
        file_calls::point(cx, call);
        if cx.switching.is_exhaustive {
            sharing::before_call(cx, call);
        }
        if cx.switching.sites.is_some() {
            freed::before_call(cx, call);
        }
    }
    let is_executable = call.int(2) & libc::PROT_EXEC != 0;
    match call.number {
        libc::SYS_mmap if is_executable && !modules::is_loader(entry().return_address) => code::note_gap(),
        libc::SYS_mprotect if is_executable => code::note_gap(),
        libc::SYS_prctl if !matches!(call.int(0), libc::PR_SET_SECCOMP | PR_SET_MDWE) => {}
        // A thread may compute until the timer stops it, with no other thread and no step.
        // Within a fuzzer's own process there are no ticks, and no handler that could patch a page at its first use.
        libc::SYS_alarm | libc::SYS_setitimer | libc::SYS_timer_settime
            if !loops::is_counting(cx) && tick::ticker().is_some() =>
        {
            snapshot::before_first_choice(cx);
            let Switching { level, compute_time, .. } = wanted();
            patch_for(cx, level);
            cx.switching.compute_time = compute_time;
            loops::begin_counting(cx);
        }
        // Afterwards it may be too late to change any code.
        libc::SYS_seccomp | libc::SYS_prctl => {
            snapshot::before_first_choice(cx);
            patch_for(cx, wanted().level);
            code::finish();
        }
        _ => {}
    }
}

/// The only thread seems to spin. Says whether the code has been patched just now, so that the probes can tell.
pub fn for_spin(cx: &mut Cx) -> bool {
    let was_patched = code::is_patched();
    patch_for(cx, SwitchLevel::Accesses);
    code::is_patched() && !was_patched
}

/// The loader has loaded or unloaded files.
pub fn follow_loader(cx: &mut Cx) {
    race::prebuilt::unmute(cx);
    cx.visits.iter_mut().for_each(accesses::Visits::wind_back);
    code::follow_loader(cx);
}

/// The program marks a step, or a state, through `unthread.h`. The manual makes the code between such steps atomic.
#[inline]
pub fn note_marked_step(cx: &mut Cx) {
    if !core::mem::replace(&mut cx.switching.marks_steps, true) {
        fall_back_to_calls(cx);
    }
}

#[cold]
fn fall_back_to_calls(cx: &mut Cx) {
    channel::note(fact::MARKS_STEPS);
    if cx.switching.level == SwitchLevel::Calls || !is_level_open() {
        return;
    }
    if cx.switching.has_stepped {
        let mut report = Report::new("dropped: the run has switched threads between the program's own steps");
        report.help.push("add `--switch calls`, or `--switch accesses` if that is what you want".into());
        end::stop(cx, Stop::Discarded, report);
    }
    (cx.switching.level, cx.switching.sites, cx.switching.finds_sharing) = (SwitchLevel::Calls, None, false);
    cx.switching.is_exhaustive = false;
    WATCHES_ACCESSES.set(false);
    *cx.quarantine = freed::Quarantine::NEW;
    log_switching(cx);
}
