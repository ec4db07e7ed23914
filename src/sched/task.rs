//! What a thread has besides its place in the model: a stack, a descriptor and its attributes.

use alloc::boxed::Box;
use alloc::vec::Vec;
use core::ffi::c_int;
use core::ops::Range;

use unthread_engine::Map;
use unthread_engine::model::event::text;
use unthread_engine::model::{ThreadId, WaitQueue};

use super::stack::Stack;
use crate::cx::Cx;
use crate::sys::arch::{self, Entry};
use crate::sys::glibc::{Descriptor, Memory};
use crate::sys::main_stack;
use crate::sys::signal::Info;

/// Up to this many threads are found by looking at each, which spares small programs a hash table.
const SCANNED: usize = 8;

pub struct Task {
    /// Where it was suspended.
    pub context: usize,
    pub descriptor: Descriptor,
    /// None for the main thread, and once it has been given back.
    pub stack: Option<Stack>,
    pub memory: Memory,
    pub argument: usize,
    pub result: usize,
    /// For the search of states, which cannot see the library's locals: a value that the thread's present call will act
    /// on after its next step, such as whether its condition wait has timed out.
    pub call_state: u64,
    /// Virtual time that it has spent on other things than steps.
    pub busy_time: u64,
    pub name: [u8; 16],
    pub policy: c_int,
    pub priority: c_int,
    /// None stands for every processor.
    pub affinity: Option<Box<libc::cpu_set_t>>,
    pub signals: SignalState,
    pub cancel_requested: bool,
    pub cancel_asynchronous: bool,
    pub at_cancellation_point: bool,
    /// It is on its way out, and can no longer be cancelled.
    pub exiting: bool,
    /// Made by `thrd_create`, so its routine returns an `int`.
    pub returns_int: bool,
}

pub struct Tasks {
    all: Vec<Task>,
    /// The latest thread with each `pthread_t`, of those beyond the scanned ones.
    by_descriptor: Option<Map<usize, ThreadId>>,
    /// Those of the first `reviewed` threads that had not finished when [`living`] was last asked.
    living: Vec<ThreadId>,
    reviewed: usize,
}

impl Tasks {
    pub const NEW: Tasks = Tasks { all: Vec::new(), by_descriptor: None, living: Vec::new(), reviewed: 0 };

    /// Makes room for a few threads now, so that runs from a snapshot need not.
    pub fn reserve_usual(&mut self) {
        self.all.reserve(5);
    }

    /// Adds the task of the newest thread.
    #[inline(always)]
    pub fn add(&mut self, descriptor: Descriptor) -> &mut Task {
        if self.all.len() >= SCANNED {
            self.by_descriptor.get_or_insert_default().insert(descriptor.0, ThreadId(self.all.len() as u32));
        }
        self.all.push_mut(Task::new(descriptor))
    }

    /// The latest thread that had this `pthread_t`.
    #[inline]
    pub fn find(&self, handle: libc::pthread_t) -> Option<ThreadId> {
        let late = self.by_descriptor.as_ref().and_then(|map| map.get(&(handle as usize)).copied());
        late.or_else(|| {
            let scanned = &self.all[..self.all.len().min(SCANNED)];
            scanned.iter().rposition(|task| task.descriptor.0 == handle as usize).map(|index| ThreadId(index as u32))
        })
    }
}

impl core::ops::Index<ThreadId> for Tasks {
    type Output = Task;

    #[inline(always)]
    fn index(&self, id: ThreadId) -> &Task {
        &self.all[id.index()]
    }
}

impl core::ops::IndexMut<ThreadId> for Tasks {
    #[inline(always)]
    fn index_mut(&mut self, id: ThreadId) -> &mut Task {
        &mut self.all[id.index()]
    }
}

impl Task {
    #[inline(always)]
    fn new(descriptor: Descriptor) -> Task {
        Task {
            context: 0,
            descriptor,
            stack: None,
            memory: Memory::Fresh,
            argument: 0,
            result: 0,
            call_state: 0,
            busy_time: 0,
            name: [0; 16],
            policy: libc::SCHED_OTHER,
            priority: 0,
            affinity: None,
            signals: SignalState::default(),
            cancel_requested: false,
            cancel_asynchronous: false,
            at_cancellation_point: false,
            exiting: false,
            returns_int: false,
        }
    }

    pub fn name(&self) -> &[u8] {
        self.name.split(|&byte| byte == 0).next().unwrap_or_default()
    }
}

/// The threads that have not finished, oldest first, in time that does not grow with those that have.
pub fn living(cx: &mut Cx) -> Vec<ThreadId> {
    let tasks = &mut *cx.tasks;
    tasks.living.extend((tasks.reviewed..tasks.all.len()).map(|index| ThreadId(index as u32)));
    tasks.reviewed = tasks.all.len();
    tasks.living.retain(|&id| !cx.model.threads[id].finished);
    tasks.living.clone()
}

/// The program's state at the call in which a thread is; None if it has not started or has finished.
pub fn entry_of(cx: &Cx, id: ThreadId) -> Option<Entry> {
    if cx.model.threads[id].finished {
        return None;
    }
    // SAFETY: an unfinished thread has its TLS, where the word is null or the entry that it is suspended in.
    unsafe { ((*arch::locals_of(cx.tasks[id].descriptor.0))[0] as *const Entry).as_ref() }.copied()
}

/// The memory that a thread's frames are in; empty once that has been given back.
pub fn stack_bounds(cx: &Cx, id: ThreadId) -> Range<usize> {
    match &cx.tasks[id].stack {
        Some(stack) => stack.bottom..cx.tasks[id].descriptor.area().start,
        None if id == ThreadId::MAIN => main_stack::extent(),
        None => 0..0,
    }
}

/// The same for the running thread. It reads no state of the run, so a strategy or a signal handler may ask.
#[inline]
pub fn running_stack() -> Range<usize> {
    match arch::stack_bottom() {
        0 => main_stack::extent(),
        bottom => bottom..Descriptor::running().area().start,
    }
}

/// Names a thread, cutting the name to what the kernel would keep.
pub fn set_name(cx: &mut Cx, id: ThreadId, name: &[u8]) {
    let name = &name[..name.len().min(15)];
    cx.tasks[id].name = [0; 16];
    cx.tasks[id].name[..name.len()].copy_from_slice(name);
    super::virtual_inputs::inherited(cx, id).name = Some(cx.tasks[id].name);
    cx.model.threads.log.push_text(text::THREAD_NAME, id, name);
}

/// Whether a policy has this priority. Both are stored and have no effect: the strategy decides who runs.
pub fn check_scheduling(policy: c_int, priority: c_int) -> Result<(), c_int> {
    let priorities = match policy & !libc::SCHED_RESET_ON_FORK {
        libc::SCHED_FIFO | libc::SCHED_RR => 1..=99,
        libc::SCHED_OTHER | libc::SCHED_BATCH | libc::SCHED_IDLE => 0..=0,
        _ => return Err(libc::EINVAL),
    };
    if priorities.contains(&priority) { Ok(()) } else { Err(libc::EINVAL) }
}

pub fn set_scheduling(cx: &mut Cx, id: ThreadId, policy: c_int, priority: c_int) -> Result<(), c_int> {
    check_scheduling(policy, priority)?;
    (cx.tasks[id].policy, cx.tasks[id].priority) = (policy, priority);
    Ok(())
}

#[inline(always)]
pub fn switch(cx: &mut Cx, from: ThreadId, to: ThreadId) {
    let (context, descriptor) = (cx.tasks[to].context, cx.tasks[to].descriptor);
    arch::prefetch(context);
    arch::prefetch(context + 64);
    arch::prefetch(context + 128);
    // SAFETY: `to` is suspended or new, so it has a complete descriptor and an intact context.
    unsafe {
        arch::set_thread_pointer(descriptor.0);
        arch::switch(&raw mut cx.tasks[from].context, context);
    }
}

#[derive(Default)]
pub struct SignalState {
    pub mask: u64,
    pub pending: Vec<Info>,
    /// The start and size of the alternate stack.
    pub alternate: (usize, usize),
    /// `SS_AUTODISARM`: there is no alternate stack while a handler runs.
    pub disarms: bool,
    /// What its latest `sigwait` was for, and where it waits.
    pub awaited: Option<(u64, WaitQueue)>,
}
