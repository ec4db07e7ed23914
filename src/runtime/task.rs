//! What a thread has besides its place in the model: a stack, a descriptor and its attributes.

use alloc::boxed::Box;
use alloc::vec::Vec;
use core::ffi::c_int;
use core::ops::Range;

use unthread_engine::Map;
use unthread_engine::model::ThreadId;
use unthread_engine::model::event::text;

use super::stack::Stack;
use super::{me, signal};
use crate::sys::arch::{self, Entry};
use crate::sys::glibc::{Descriptor, Memory};
use crate::sys::global::Global;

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
    /// Virtual time that it has spent on other things than steps.
    pub busy_time: u64,
    pub name: [u8; 16],
    pub policy: c_int,
    pub priority: c_int,
    /// None stands for every processor.
    pub affinity: Option<Box<libc::cpu_set_t>>,
    pub signals: signal::ThreadState,
    pub cancel_requested: bool,
    pub cancel_asynchronous: bool,
    pub at_cancellation_point: bool,
    /// It is on its way out, and can no longer be cancelled.
    pub exiting: bool,
    /// Made by `thrd_create`, so its routine returns an `int`.
    pub returns_int: bool,
}

struct Tasks {
    all: Vec<Task>,
    /// The latest thread with each `pthread_t`, of those beyond the scanned ones.
    by_descriptor: Option<Map<usize, ThreadId>>,
    /// Those of the first `reviewed` threads that had not finished when [`living`] was last asked.
    living: Vec<ThreadId>,
    reviewed: usize,
}

const NO_TASKS: Tasks = Tasks { all: Vec::new(), by_descriptor: None, living: Vec::new(), reviewed: 0 };

#[unsafe(link_section = ".data.unthread_hot")]
static TASKS: Global<Tasks> = Global::new(NO_TASKS);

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
            busy_time: 0,
            name: [0; 16],
            policy: libc::SCHED_OTHER,
            priority: 0,
            affinity: None,
            signals: signal::ThreadState::default(),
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

#[inline(always)]
pub fn of(id: ThreadId) -> &'static mut Task {
    &mut TASKS.get().all[id.index()]
}

#[inline(always)]
pub fn running() -> &'static mut Task {
    of(me())
}

/// Adds the task of the newest thread.
#[inline(always)]
pub fn add(descriptor: Descriptor) -> &'static mut Task {
    let tasks = TASKS.get();
    if tasks.all.len() >= SCANNED {
        tasks.by_descriptor.get_or_insert_default().insert(descriptor.0, ThreadId(tasks.all.len() as u32));
    }
    tasks.all.push_mut(Task::new(descriptor))
}

/// Forgets every task, for a new model.
pub fn clear() {
    *TASKS.get() = Tasks { all: Vec::with_capacity(5), ..NO_TASKS };
}

/// The threads that have not finished, oldest first, in time that does not grow with those that have.
pub fn living() -> Vec<ThreadId> {
    let tasks = TASKS.get();
    tasks.living.extend((tasks.reviewed..tasks.all.len()).map(|index| ThreadId(index as u32)));
    tasks.reviewed = tasks.all.len();
    tasks.living.retain(|&id| !super::model().threads[id].finished);
    tasks.living.clone()
}

/// The latest thread that had this `pthread_t`.
#[inline]
pub fn find(handle: libc::pthread_t) -> Option<ThreadId> {
    let tasks = TASKS.get();
    let late = tasks.by_descriptor.as_ref().and_then(|map| map.get(&(handle as usize)).copied());
    late.or_else(|| {
        let scanned = &tasks.all[..tasks.all.len().min(SCANNED)];
        scanned.iter().rposition(|task| task.descriptor.0 == handle as usize).map(|index| ThreadId(index as u32))
    })
}

/// The program's state at the call in which a thread is; None if it has not started or has finished.
pub fn entry_of(id: ThreadId) -> Option<&'static Entry> {
    let thread = &super::model().threads[id];
    // SAFETY: an unfinished thread has its TLS, where the word is null or the entry that it is suspended in.
    (!thread.finished).then(|| unsafe { ((*arch::locals_of(of(id).descriptor.0))[0] as *const Entry).as_ref() })?
}

/// The memory that a thread's frames are in; empty once that has been given back.
pub fn stack_bounds(id: ThreadId) -> Range<usize> {
    match &of(id).stack {
        Some(stack) => stack.bottom..of(id).descriptor.area().start,
        None if id == ThreadId::MAIN => super::stack::of_main(),
        None => 0..0,
    }
}

/// Names a thread, cutting the name to what the kernel would keep.
pub fn set_name(id: ThreadId, name: &[u8]) {
    let name = &name[..name.len().min(15)];
    of(id).name = [0; 16];
    of(id).name[..name.len()].copy_from_slice(name);
    super::model().threads.log.push_text(text::THREAD_NAME, id, name);
}

/// A thread without a name of its own goes by its creator's, and in the end by the program's.
pub fn name_or_inherited(mut id: ThreadId) -> [u8; 16] {
    while of(id).name[0] == 0 && id != ThreadId::MAIN {
        id = super::model().threads[id].parent;
    }
    let mut name = of(id).name;
    if name[0] == 0 {
        // SAFETY: the kernel writes at most 16 bytes.
        unsafe { raw_syscall!(libc::SYS_prctl, libc::PR_GET_NAME, name.as_mut_ptr()) };
    }
    name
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

pub fn set_scheduling(id: ThreadId, policy: c_int, priority: c_int) -> Result<(), c_int> {
    check_scheduling(policy, priority)?;
    (of(id).policy, of(id).priority) = (policy, priority);
    Ok(())
}

#[inline(always)]
pub fn switch(from: ThreadId, to: ThreadId) {
    let (context, descriptor) = (of(to).context, of(to).descriptor);
    arch::prefetch(context);
    arch::prefetch(context + 64);
    arch::prefetch(context + 128);
    // SAFETY: `to` is suspended or new, so it has a complete descriptor and an intact context.
    unsafe {
        arch::set_thread_pointer(descriptor.0);
        arch::switch(&raw mut of(from).context, context);
    }
}
