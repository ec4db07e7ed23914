//! Going on from a state of the search directly, without running the way to it again.
//!
//! A run pauses at each state. Its image is simply the memory that runs have written, the library's
//! own included, so threads, locks and the heap need no code here. What the kernel holds cannot be
//! kept so, and a program that holds new descriptors or mappings across a step is replayed instead.
//!
//! Comparing all that memory costs ten times as much as a step. It is done at first, for every new kind
//! of step, and otherwise now and then; observed variables and stacks are copied at every step regardless.
//! If a comparison finds a change that has gone unnoticed, the search starts again and compares for longer.

mod mirror;
mod queue;

use core::ops::Range;
use core::sync::atomic::Ordering::Relaxed;

use unthread_engine::format::channel::fact;
use unthread_engine::format::ending::Ending;
use unthread_engine::job::{Job, RestoreError, Run, Stepper};
use unthread_engine::{Set, mix};

use self::mirror::{StateCache, UntrackedWrites};
use super::serve::Server;
use crate::monitor::states::{self, pause};
use crate::sched::channel;
use crate::sched::config::{self, Source};
use crate::snapshot::{Pause, Phase};
use crate::sys::glibc::Descriptor;
use crate::sys::{PAGE, arch, heap};

/// The first steps are all compared, so that a small search takes no chances.
const CAREFUL_STEPS: u64 = 1 << 15;
/// Steps between two comparisons.
const SCAN_EVERY: u64 = 128;
/// So many steps after a surprise are compared too.
const WARY_STEPS: u64 = 64;
/// So many steps show which lines still change. They come at the start, and each time the search has grown eightfold.
const WATCHED_STEPS: u64 = 1024;

#[derive(Default)]
pub struct Images {
    mirror: StateCache,
    /// Memory holds a state of the search, not the snapshot.
    entered: bool,
    /// The open state is no longer the program's start.
    has_moved_on: bool,
    missed: bool,
    steps: u64,
    /// The latest step that was compared.
    compared_at: u64,
    /// Every step before this one is compared.
    careful_until: u64,
    /// The same, for the next search.
    distrusted_until: u64,
    /// When the lines were last watched, and the kinds of step since then.
    watched_at: u64,
    kinds: Set<u64>,
    /// How many of the worker's written pages the mirror has, and up to where the run's heap.
    pages_known: usize,
    heap_known: usize,
    /// The highest end of the program's heap in any state. The kernel's stays there, so that all those pages exist.
    program_heap_end: usize,
    stacks_replaced: u64,
    /// The observed variables.
    observed: Set<Range<usize>>,
}

impl Server {
    /// Adds the pages that have been written for the first time, and says whether there were any.
    #[inline]
    fn mirror_new_pages(&mut self) -> bool {
        let (images, pages) = (&mut self.images, &self.worker.pages);
        let heap_end = heap::run_heap_extent();
        if pages.written_count() == images.pages_known && heap_end <= images.heap_known {
            return false;
        }
        pages
            .originals()
            .skip(images.pages_known)
            .for_each(|(page, original)| images.mirror.add_page(page, Some(original)));
        images.pages_known = pages.written_count();
        // No snapshot holds what runs allocate.
        while images.heap_known < heap_end {
            images.mirror.add_page(images.heap_known, None);
            images.heap_known += PAGE;
        }
        true
    }

    /// Follows a step that has moved the end of the program's heap. False if memory has run out.
    #[cold]
    fn mirror_program_heap(&mut self) -> bool {
        let (images, undo) = (&mut self.images, &mut *self.cx.undo);
        let added = images.program_heap_end.next_multiple_of(PAGE)..undo.heap_end();
        added.step_by(PAGE).for_each(|page| images.mirror.add_page(page, None));
        images.program_heap_end = images.program_heap_end.max(undo.heap_end());
        images.careful_until = images.careful_until.max(images.steps + 1);
        undo.move_heap_end(images.program_heap_end)
    }

    /// Puts the open state in place of the snapshot.
    #[cold]
    fn enter(&mut self) {
        self.images.pages_known = 0;
        self.mirror_new_pages();
        self.images.mirror.scan(UntrackedWrites::PutBack);
        self.images.kinds.clear();
        self.images.entered = true;
    }

    /// Puts the snapshot back, for a run from the start.
    #[inline]
    pub(super) fn leave_images(&mut self) {
        if core::mem::take(&mut self.images.entered) {
            self.mirror_new_pages();
            self.images.missed |= self.images.mirror.scan(UntrackedWrites::Activate).is_some();
            self.return_to_snapshot();
        }
    }

    fn return_to_snapshot(&mut self) {
        self.images.entered = false;
        self.worker.pages.restore();
        self.cx.undo.apply();
        self.restore_files();
    }

    /// Takes one step from the open state, and leaves memory as the step does.
    #[inline]
    fn resume(&mut self, job: &Job) {
        self.header.runs_started.store(self.header.runs_started.load(Relaxed) + 1, Relaxed);
        self.header.begin_run();
        self.cx.output.begin_run();
        self.images.mirror.put_back();
        self.worker.pause.set(Pause { allowed: true, ..Pause::default() });
        let worker = self.worker;
        // SAFETY: memory is as it was when the context was suspended, and the job outlives the search.
        unsafe {
            config::set_source(Source::Job(&*core::ptr::from_ref(job)));
            let (context, thread_pointer) =
                pause::paused().unwrap_or((worker.start_context.get(), worker.start_thread.get()));
            heap::use_heap(core::ptr::null_mut());
            arch::set_thread_pointer(thread_pointer);
            worker.phase.set(Phase::InProcess);
            arch::switch(worker.server_context.as_ptr(), context);
            heap::use_heap(worker.heap.get());
            worker.pause.update(|pause| Pause { allowed: false, ..pause });
        }
    }

    /// Takes the step. None means that its state cannot be kept, and that the snapshot is back.
    #[inline]
    fn try_step(&mut self, job: &Job) -> Option<Ending> {
        self.resume(job);
        let is_fit = !self.are_stacks_stale()
            && self.header.flags.load(Relaxed) & fact::INSTRUMENTED == 0
            && (self.cx.undo.heap_end() == self.images.program_heap_end || self.mirror_program_heap())
            && (!self.worker.pause.get().paused
                || (self.cx.undo.is_empty() && !self.has_changed_files() && self.is_on_tracked_stack()));
        let ending = self.worker.ending.get().filter(|_| is_fit);
        if ending.is_none() {
            // No comparison can tell any more what the steps before this one have changed.
            self.images.missed |= self.images.compared_at + 1 < self.images.steps;
            self.return_to_snapshot();
        } else if !self.worker.pause.get().paused {
            self.cx.undo.apply_but_heap();
            self.restore_files();
        }
        ending
    }

    /// Finds out what the step has changed, if that may be something new.
    #[inline]
    fn learn(&mut self, job: &Job, kind: u64) -> Option<()> {
        let grown = self.mirror_new_pages();
        let images = &mut self.images;
        let pointer = paused_context();
        let is_new = grown | images.kinds.insert(kind) | (pointer != 0 && images.mirror.is_deeper(pointer));
        if is_new || images.steps < images.careful_until {
            let (bottom, top) = self.worker.pause.get().stack;
            images.mirror.use_stack(pointer, bottom..top);
            return self.compare(job, is_new);
        }
        if images.steps.is_multiple_of(SCAN_EVERY) {
            images.missed |= images.mirror.scan(UntrackedWrites::Activate).is_some();
            images.compared_at = images.steps;
        }
        Some(())
    }

    /// Activates the lines that the step has changed.
    #[inline(never)]
    fn compare(&mut self, job: &Job, is_new: bool) -> Option<()> {
        let images = &mut self.images;
        let is_alone = core::mem::replace(&mut images.compared_at, images.steps) + 1 == images.steps;
        // Changes may be those of the steps before, unless this one makes them again.
        let suspect = if is_alone { None } else { images.mirror.scan(UntrackedWrites::PutBack) };
        if suspect.is_some() {
            self.try_step(job)?;
        }
        let images = &mut self.images;
        let found = images.mirror.scan(UntrackedWrites::Activate);
        images.missed |= suspect.is_some() && suspect != found;
        if found.is_some() {
            images.careful_until = images.careful_until.max(images.steps + WARY_STEPS);
        }
        if is_new || found.is_some() {
            images.mirror.pin(Descriptor(self.worker.start_thread.get()).written_by_kernel());
            images.observed.extend(states::observed_ranges(&self.cx));
            images.observed.iter().for_each(|range| images.mirror.pin(range.clone()));
        }
        Some(())
    }
}

/// Zero at the program's start.
#[inline]
fn paused_context() -> usize {
    pause::paused().map_or(0, |(context, _)| context)
}

impl Images {
    /// Lines that changed only while the program started would slow every later step down.
    #[inline]
    fn count_step(&mut self) {
        self.steps += 1;
        if self.steps == self.watched_at + WATCHED_STEPS {
            self.mirror.relax();
        } else if self.steps == 8 * (self.watched_at + WATCHED_STEPS / 2) {
            self.watched_at = self.steps;
            self.careful_until = self.careful_until.max(self.steps + WATCHED_STEPS);
            self.kinds.clear();
            self.mirror.watch();
        }
    }
}

impl Stepper for Server {
    fn begin(&mut self) -> bool {
        self.leave_images();
        self.images = Images {
            careful_until: self.images.distrusted_until.max(CAREFUL_STEPS),
            heap_known: self.heap_start,
            program_heap_end: self.cx.undo.first_heap_end(),
            stacks_replaced: self.worker.pages.stacks_replaced.get(),
            ..Images::default()
        };
        self.snapshots
    }

    #[inline]
    fn step(&mut self, job: &Job) -> Result<Run<'_>, RestoreError> {
        if self.are_stacks_stale() {
            return Err(RestoreError::Unsupported);
        }
        if !self.images.has_moved_on {
            // The start may use stack that no later state does, and only the snapshot holds that.
            self.leave_images();
            self.images.careful_until = self.images.careful_until.max(self.images.steps + 2);
        }
        if !self.images.entered {
            if !self.cx.undo.move_heap_end(self.images.program_heap_end) {
                return Err(RestoreError::Unsupported);
            }
            self.enter();
        }
        self.images.count_step();
        let ending = self.try_step(job).ok_or(RestoreError::Unsupported)?;
        let Pause { paused, kind, events, threads, .. } = self.worker.pause.get();
        let mut facts = self.header.facts(ending);
        let mut length = self.header.log_length.load(Relaxed) as usize;
        if paused {
            (facts.threads, length) = (threads, events);
        }
        let kind = if paused { kind } else { mix(kind, ending.status(0).into()) };
        self.learn(job, kind).ok_or(RestoreError::Unsupported)?;
        if self.images.missed {
            return Err(self.distrust());
        }
        // SAFETY: the slot stays mapped, and no run is writing it.
        let log = unsafe { channel::log_at(self.slot) };
        Ok(Run { facts, events: &log[..length.min(log.len())], stdout: &[], stderr: &[] })
    }

    #[inline]
    fn keep(&mut self) {
        self.images.mirror.keep();
    }

    #[inline]
    fn open_next(&mut self) {
        self.images.has_moved_on = true;
        self.images.mirror.open_next();
    }

    fn settle(&mut self) -> Result<(), RestoreError> {
        self.leave_images();
        if self.images.missed { Err(self.distrust()) } else { Ok(()) }
    }

    fn bytes(&self) -> u64 {
        self.images.mirror.bytes() as u64
    }
}

impl Server {
    #[inline]
    fn are_stacks_stale(&self) -> bool {
        self.worker.pages.stacks_replaced.get() != self.images.stacks_replaced
    }

    #[inline]
    fn is_on_tracked_stack(&self) -> bool {
        !self.images.mirror.is_deeper(paused_context()) || self.worker.pages.tracks(paused_context())
    }

    fn distrust(&mut self) -> RestoreError {
        self.images.distrusted_until = self.images.steps.saturating_mul(8);
        RestoreError::MissedWrite
    }
}
