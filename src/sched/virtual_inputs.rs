//! Inputs that would otherwise differ from run to run: thread ids, processors and random bytes.

use alloc::vec::Vec;
use core::ffi::c_int;

use unthread_engine::mix;
use unthread_engine::model::ThreadId;

use super::{config, me};
use crate::cx::Cx;
use crate::snapshot;
use crate::sys::process_cell::ProcessCell;
use crate::sys::syscall::{failure, process_id};
use crate::sys::user::User;

/// Above any real process id, so that a call that escapes us can reach no other process.
const FIRST_TID: c_int = 5_000_000;
/// Each process of a run has its own range, since process-shared locks know their owners by these ids.
const TIDS_PER_PROCESS: c_int = 1_000_000;

static RANGE: ProcessCell<Option<usize>> = ProcessCell::new(None);

pub struct Inputs {
    /// How many random words the program has drawn.
    random_words: u64,
    /// The thread whose id is the process's: the first, or in the child of a `fork` the one that forked.
    leader: ThreadId,
    /// By thread. Those that have been created since it was last used are added by [`inherited`].
    inherited: Vec<Inherited>,
}

/// What the kernel would keep for each thread, and copy to the threads that it creates. None is the real thread's value.
#[derive(Clone, Copy, Default)]
pub struct Inherited {
    pub name: Option<[u8; 16]>,
    pub nice: Option<c_int>,
    pub io_priority: Option<c_int>,
    /// Some of those that `prctl` sets.
    pub options: [Option<isize>; Inherited::OPTIONS],
}

impl Inherited {
    pub const OPTIONS: usize = 3;
}

impl Inputs {
    pub const NEW: Inputs = Inputs { random_words: 0, leader: ThreadId::MAIN, inherited: Vec::new() };
}

fn process_hash() -> u64 {
    config::process().iter().fold(0, |hash, &ordinal| mix(hash, ordinal.into()))
}

/// Gives this process a range of thread ids that no other living process of the run has.
pub fn set_range_of_tids(range: usize) {
    RANGE.set(Some(range));
}

/// The range that a thread's id is in. None for a real id.
pub fn range_of_tid(tid: c_int) -> Option<usize> {
    (tid >= FIRST_TID).then(|| ((tid - FIRST_TID) / TIDS_PER_PROCESS) as usize)
}

/// A process that does not know the others can only take a range at random.
fn first_tid() -> c_int {
    FIRST_TID + RANGE.get().unwrap_or_else(|| process_hash() as usize % 1_000) as c_int * TIDS_PER_PROCESS
}

/// Every change comes through here, so a parent that has yet to pass its values on still has those from the creation.
pub fn inherited(cx: &mut Cx, thread: ThreadId) -> &mut Inherited {
    let all = &mut cx.inputs.inherited;
    for id in cx.model.threads.ids().skip(all.len()) {
        all.push(all.get(cx.model.threads[id].parent.index()).copied().unwrap_or_default());
    }
    &mut all[thread.index()]
}

pub fn name(cx: &mut Cx, thread: ThreadId) -> [u8; 16] {
    inherited(cx, thread).name.unwrap_or_else(|| {
        let mut name = [0; 16];
        // SAFETY: the kernel writes at most 16 bytes.
        unsafe { raw_syscall!(libc::SYS_prctl, libc::PR_GET_NAME, name.as_mut_ptr()) };
        name
    })
}

pub fn nice(cx: &mut Cx, thread: ThreadId) -> c_int {
    // SAFETY: no pointers.
    inherited(cx, thread).nice.unwrap_or_else(|| 20 - unsafe { raw_syscall!(libc::SYS_getpriority, 0, 0) } as c_int)
}

pub fn leader(cx: &Cx) -> ThreadId {
    cx.inputs.leader
}

/// Whether this is the id of a live thread that the kernel does not know.
pub fn is_virtual(cx: &Cx, tid: c_int) -> bool {
    tid >= FIRST_TID && thread_with_tid(cx, tid).is_some()
}

pub fn set_leader(cx: &mut Cx, thread: ThreadId) {
    cx.inputs.leader = thread;
}

/// Programs tell the main thread by its id being the process's.
pub fn tid(cx: &mut Cx, thread: ThreadId) -> c_int {
    if thread == cx.inputs.leader {
        snapshot::before_process_id(cx);
        return process_id();
    }
    first_tid() + thread.0 as c_int
}

/// The live thread with this id; zero is the caller.
pub fn thread_with_tid(cx: &Cx, tid: c_int) -> Option<ThreadId> {
    let thread = match tid {
        0 => me(),
        FIRST_TID.. => ThreadId(u32::try_from(tid - first_tid()).ok()?),
        _ => Some(cx.inputs.leader).filter(|_| tid == process_id())?,
    };
    (thread.index() < cx.model.threads.ids().len() && !cx.model.threads[thread].finished).then_some(thread)
}

/// The same bytes in every run, so that a seed decides only the schedule.
pub fn fill_random(cx: &mut Cx, buffer: &mut [u8]) {
    for chunk in buffer.chunks_mut(8) {
        let drawn = &mut cx.inputs.random_words;
        *drawn += 1;
        chunk.copy_from_slice(&mix(mix(process_hash(), *drawn), *drawn).to_le_bytes()[..chunk.len()]);
    }
}

fn processors() -> usize {
    config::settings().cpus as usize
}

fn may_run_on(cx: &Cx, thread: ThreadId, processor: usize) -> bool {
    // SAFETY: the index is checked against the set's size.
    let allowed = |set: &libc::cpu_set_t| unsafe { libc::CPU_ISSET(processor, set) };
    processor < processors() && cx.tasks[thread].affinity.as_deref().is_none_or(allowed)
}

/// As the system call: the result is the number of bytes written.
pub fn get_affinity(cx: &Cx, thread: ThreadId, size: usize, mut set: User<u8>) -> isize {
    let needed = processors().div_ceil(64) * 8;
    if size < needed || !size.is_multiple_of(8) {
        return failure(libc::EINVAL);
    }
    for (index, byte) in set.bytes_mut(needed).iter_mut().enumerate() {
        *byte = (0..8).map(|bit| u8::from(may_run_on(cx, thread, index * 8 + bit)) << bit).sum();
    }
    needed as isize
}

/// A set of processors from the program, unless none of them exists.
pub fn decode_affinity(bytes: &[u8]) -> Option<alloc::boxed::Box<libc::cpu_set_t>> {
    let mut set = [0u8; size_of::<libc::cpu_set_t>()];
    set.iter_mut().zip(bytes).for_each(|(ours, theirs)| *ours = *theirs);
    let any = (0..processors()).any(|processor| set[processor / 8] >> (processor % 8) & 1 == 1);
    // SAFETY: a set is plain bits.
    any.then(|| alloc::boxed::Box::new(unsafe { core::mem::transmute::<[u8; 128], libc::cpu_set_t>(set) }))
}

pub fn set_affinity(cx: &mut Cx, thread: ThreadId, set: &[u8]) -> Result<(), c_int> {
    cx.tasks[thread].affinity = Some(decode_affinity(set).ok_or(libc::EINVAL)?);
    Ok(())
}

/// The processor that the running thread is said to be on.
pub fn processor(cx: &Cx) -> c_int {
    let mut from_its_own = (0..processors()).map(|offset| (me().index() + offset) % processors());
    from_its_own.find(|&processor| may_run_on(cx, me(), processor)).unwrap_or(0) as c_int
}
