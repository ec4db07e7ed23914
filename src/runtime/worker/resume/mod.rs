//! Going on from a state of the search directly, without running the path to it again.
//!
//! A run pauses at each state. The state's image is simply the memory that runs have written, the library's
//! own included, so threads, locks and the heap need no code here. What the kernel holds cannot be
//! kept so, and a program that holds new descriptors or mappings across a step is replayed instead.

mod cache;
mod compared;
mod delta;
mod dictionary;
mod queue;

use alloc::vec::Vec;
use core::sync::atomic::Ordering::Relaxed;

use unthread_engine::format::channel::fact;
use unthread_engine::format::ending::{Ending, Stop};
use unthread_engine::job::{Job, Run, Stepper};

use self::cache::StateCache;
use self::queue::Queue;
use super::serve::Server;
use crate::monitor::states::pause;
use crate::sched::channel;
use crate::sched::config::{self, Source};
use crate::snapshot::{Pause, Phase};
use crate::sys::arch::{Line, vectorised};
use crate::sys::{PAGE, arch, heap};

static ZEROS: [Line; PAGE / size_of::<Line>()] = [Line([0; 16]); _];

#[derive(Default)]
pub struct Images {
    cache: StateCache,
    queue: Queue,
    /// The delta of each descent that has not been undone.
    descents: Vec<Vec<u32>>,
    /// Memory holds a state of the search, not the snapshot.
    entered: bool,
    /// How many of the worker's written pages the cache has, and up to where it has the run's heap.
    pages_known: usize,
    heap_known: usize,
    /// The highest end of the program's heap in any state. The kernel's stays there, so that all those pages exist.
    program_heap_end: usize,
    stacks_replaced: u64,
}

impl Server {
    /// Adds the pages that have been written for the first time.
    #[inline]
    fn cache_new_pages(&mut self) {
        let (images, pages) = (&mut self.images, &self.worker.pages);
        if pages.written_count() != images.pages_known {
            for (page, original) in pages.originals().skip(images.pages_known) {
                // SAFETY: an original is a whole page, which no run changes.
                images.cache.add_page(page, unsafe { &*(original as *const _) });
                images.pages_known += 1;
            }
        }
        // No snapshot holds what runs allocate.
        while images.heap_known < heap::run_heap_extent() {
            images.cache.add_page(images.heap_known, &ZEROS);
            images.heap_known += PAGE;
        }
    }

    /// Follows a step that has changed mappings or moved the end of the program's heap. Either can clear a page without
    /// a fault. False if memory has run out.
    #[cold]
    fn follow_mappings(&mut self) -> bool {
        let (images, undo) = (&mut self.images, &mut *self.cx.undo);
        let added = images.program_heap_end.next_multiple_of(PAGE)..undo.heap_end();
        added.step_by(PAGE).for_each(|page| images.cache.add_page(page, &ZEROS));
        images.program_heap_end = images.program_heap_end.max(undo.heap_end());
        let is_mapped = undo.move_heap_end(images.program_heap_end);
        undo.has_remapped = false;
        images.cache.thaw_all(&self.worker.pages);
        is_mapped
    }

    /// Prepares the snapshot's memory to hold states. False if memory has run out.
    #[cold]
    fn enter(&mut self) -> bool {
        if !self.cx.undo.move_heap_end(self.images.program_heap_end) {
            return false;
        }
        // The snapshot may have protected some pages again. Only a page that it knows to be written can be frozen.
        for page in self.images.cache.addresses().filter(|&page| self.worker.pages.tracks(page)) {
            // SAFETY: no run is under way, the value stays, and the fault is absorbed.
            unsafe { (page as *mut u8).write_volatile((page as *const u8).read_volatile()) };
        }
        (self.images.pages_known, self.images.entered) = (0, true);
        self.compare();
        true
    }

    /// Puts the snapshot back, for a run from the start.
    #[inline]
    pub(super) fn leave_images(&mut self) {
        if core::mem::take(&mut self.images.entered) {
            // A page can thaw only while it is mapped in its place.
            self.cx.undo.apply_but_heap();
            self.images.cache.thaw_all(&self.worker.pages);
            self.clean_up();
        }
    }

    #[inline]
    fn compare(&mut self) {
        self.cache_new_pages();
        vectorised(
            #[inline(always)]
            |vectors| self.images.cache.compare(vectors, &self.worker.pages),
        );
    }

    /// Runs the program from the state that is in memory until it pauses or ends.
    #[inline]
    fn resume(&mut self, from_start: bool) {
        self.header.begin_run();
        self.cx.output.begin_run();
        let worker = self.worker;
        worker.pause.set(Pause { allowed: true, ..Pause::default() });
        // SAFETY: only the run allocates until the heap is changed back, and memory is as it was when the context was
        // suspended.
        unsafe {
            heap::use_heap(core::ptr::null_mut());
            let start = (worker.start_context.get(), worker.start_thread.get());
            match if from_start { Some(start) } else { pause::begin_step(&mut self.cx) } {
                Some((context, thread_pointer)) => {
                    arch::set_thread_pointer(thread_pointer);
                    worker.phase.set(Phase::InProcess);
                    arch::switch(worker.server_context.as_ptr(), context);
                }
                None => worker.ending.set(Some(Ending::Stopped(Stop::Redundant))),
            }
            heap::use_heap(worker.heap.get());
        }
        worker.pause.update(|pause| Pause { allowed: false, ..pause });
    }

    /// How the step ended. None means that its state cannot be kept.
    #[inline]
    fn finish_step(&mut self) -> Option<Ending> {
        let Pause { paused, stack: (bottom, top), is_off_stack, .. } = self.worker.pause.get();
        if self.are_stacks_stale() || self.header.flags.load(Relaxed) & fact::INSTRUMENTED != 0 {
            return None;
        }
        if paused {
            let pointer = pause::stack_pointer(&self.cx);
            let is_tracked = (bottom..top).contains(&pointer) || self.worker.pages.tracks(pointer);
            (is_tracked && self.cx.undo.is_empty() && !self.has_changed_files()).then_some(())?;
            self.images.cache.use_stack(if is_off_stack { bottom } else { pointer }, bottom..top);
        } else {
            self.cx.undo.apply_but_heap();
            self.restore_files();
        }
        if self.cx.undo.has_failed || (self.cx.undo.has_remapped && !self.follow_mappings()) {
            return None;
        }
        self.worker.ending.get()
    }

    #[inline]
    fn are_stacks_stale(&self) -> bool {
        self.worker.pages.stacks_replaced.get() != self.images.stacks_replaced
    }

    /// Changes the open state by a delta that is not from the queue.
    fn move_by(&mut self, delta: &[u32]) {
        let Images { cache, queue, entered, .. } = &mut self.images;
        vectorised(
            #[inline(always)]
            |vectors| {
                cache.apply(vectors, delta, queue.dictionary(), *entered, &self.worker.pages);
                queue.note_move(vectors, delta);
            },
        );
    }
}

impl Stepper for Server {
    fn begin(&mut self) -> bool {
        self.leave_images();
        self.images = Images {
            heap_known: self.heap_start,
            program_heap_end: self.cx.undo.first_heap_end(),
            stacks_replaced: self.worker.pages.stacks_replaced.get(),
            ..Images::default()
        };
        self.snapshots
    }

    #[inline]
    fn step(&mut self, job: &Job, from_start: bool) -> Option<Run<'_>> {
        if from_start {
            self.leave_images();
        }
        if self.are_stacks_stale() || !(self.images.entered || self.enter()) {
            return None;
        }
        if from_start {
            // SAFETY: the search keeps its job in one place until it calls `begin` again, and no image outlives that.
            config::set_source(Source::Job(unsafe { &*core::ptr::from_ref(job) }));
        } else {
            vectorised(
                #[inline(always)]
                |_| self.images.cache.restore(&self.worker.pages),
            );
        }
        self.resume(from_start);
        let Some(ending) = self.finish_step() else {
            self.begin();
            return None;
        };
        self.compare();
        let Pause { paused, events, threads, .. } = self.worker.pause.get();
        let mut facts = self.header.facts(ending);
        let mut length = self.header.log_length.load(Relaxed) as usize;
        if paused {
            (facts.threads, length) = (threads, events);
        }
        // SAFETY: the slot stays mapped, and no run is writing it.
        let log = unsafe { channel::log_at(self.slot) };
        let [stdout, stderr] = self.cx.output.streams();
        Some(Run { facts, events: &log[..length.min(log.len())], stdout, stderr })
    }

    fn keep(&mut self) {
        let Images { cache, queue, .. } = &mut self.images;
        vectorised(
            #[inline(always)]
            |vectors| cache.write_delta(vectors, queue.note_step()),
        );
    }

    fn confirm(&mut self, accepted: &[bool]) {
        self.images.queue.confirm(accepted);
    }

    fn open_next(&mut self) {
        let (Images { cache, queue, entered, .. }, pages) = (&mut self.images, &self.worker.pages);
        vectorised(
            #[inline(always)]
            |vectors| {
                queue.take(
                    vectors,
                    #[inline(always)]
                    |image, dictionary| cache.apply(vectors, image, dictionary, *entered, pages),
                )
            },
        );
    }

    fn descend(&mut self) {
        let mut delta = Vec::new();
        vectorised(
            #[inline(always)]
            |vectors| self.images.cache.write_delta(vectors, &mut delta),
        );
        self.move_by(&delta);
        self.images.descents.push(delta);
    }

    fn ascend(&mut self) {
        if let Some(delta) = self.images.descents.pop() {
            self.move_by(&delta);
        }
    }

    fn bytes(&self) -> u64 {
        let Images { cache, queue, descents, .. } = &self.images;
        (cache.bytes() + queue.bytes() + descents.iter().map(|delta| size_of_val(&delta[..])).sum::<usize>()) as u64
    }
}
