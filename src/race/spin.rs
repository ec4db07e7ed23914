//! Spins: making the thread give way, letting time pass, and ending a run that nothing else can end.
//!
//! A loop that rereads the same values may be counting its rounds, or computing. It is stuck
//! only while its registers and its stack are the same in every round too. A verdict compares all other memory as well.

use alloc::vec::Vec;

use unthread_engine::format::ending::Stop;
use unthread_engine::format::report::{Object, Report, Role};
use unthread_engine::memory::cell::Kind;
use unthread_engine::memory::spin::{LONGEST_ROUND, Novelty, Reading, Spin, mark_polling};
use unthread_engine::memory::stack_depot::StackId;
use unthread_engine::mix;
use unthread_engine::model::{NEVER, Op, OpKind, Space, ThreadId};

use super::{State, Thread};
use crate::cx::Cx;
use crate::sched::{end, entry, explain, mappings, me, program_state, step, upcalls};
use crate::sys::syscall::peek;
use crate::sys::user::User;

/// A loop that is not stuck counts as waiting, so that time flies, after so many rounds.
const ROUNDS_UNTIL_WAITING: u32 = 100_000;
/// How much of the stack is compared in each round. All of it is, ever more rarely.
const GLANCE: u64 = 256;
/// After so many rounds the whole stack has been compared, and every outdated store has worn out.
const SURELY_STUCK: u32 = 128;
/// How often a stuck thread asks whether all are. If they are twice in a row, with the same memory, the run ends.
const ROUNDS_PER_CHECK: u32 = 10_000;
const WARM_UP: u32 = 2;
const LISTED: usize = 32;

#[derive(Default)]
pub struct Watch {
    spin: Spin,
    rounds: u32,
    /// The rounds in a row that changed nothing at all,
    stuck: u32,
    /// and of those, the ones that did not consult the clock or the kernel either.
    closed: u32,
    glance: u64,
    whole: u64,
    /// The thread's steps and busy time after its latest step for an access.
    steps: u64,
    busy_time: u64,
    check: Check,
}

/// The thread's latest comparison of memory, which shows progress that no access does, as within `fgetc`.
#[derive(Default)]
struct Check {
    memory: Option<u64>,
    /// The steps of each thread that could move.
    steps: Vec<u64>,
    /// How many checks have found all threads stuck. Hashing is slow, so ever fewer of them do that.
    count: u32,
}

/// The scheduling point before an access or a fence.
#[inline(always)]
pub fn point(cx: &mut Cx, op: Op) {
    if let Some(thread) = cx.race.state().map(State::running) {
        let (watch, modelled) = (&mut thread.watch, &cx.model.threads[me()]);
        let other_steps = modelled.steps.wrapping_sub(watch.steps);
        let paused = other_steps > 0 && matches!(modelled.op.kind, OpKind::Yield | OpKind::Sleep);
        if core::mem::take(&mut thread.wrote) || other_steps > 0 && !paused {
            watch.spin.reset();
        }
        if other_steps > 1 || cx.tasks[me()].busy_time != watch.busy_time {
            watch.closed = 0;
        }
    }
    step::point(cx, op);
    if let Some(thread) = cx.race.state().map(State::running) {
        (thread.watch.steps, thread.watch.busy_time) = (cx.model.threads[me()].steps, cx.tasks[me()].busy_time);
    }
}

/// The running step has seen `value`, and changed nothing. Says whether the thread is stuck.
#[inline(always)]
pub fn read(cx: &mut Cx, address: u64, size: u64, value: u128, stack_id: StackId) -> bool {
    let Some(thread) = cx.race.state().map(State::running) else { return false };
    match thread.watch.spin.read(Reading { stack_id, size: size as u8, address, value: fold(value) }) {
        Novelty::New => {
            (thread.watch.rounds, thread.watch.stuck, thread.watch.closed) = (0, 0, 0);
            false
        }
        novelty => repeat(cx, novelty),
    }
}

/// The running step is a plain access. Says whether the thread is stuck.
pub fn plain_step(cx: &mut Cx, address: u64, size: u64, kind: Kind, stack_id: StackId) -> bool {
    if kind == Kind::Read && size <= 16 {
        return read(cx, address, size, value_at(address, size as u8), stack_id);
    }
    if cx.race.state().is_some_and(|state| state.running().watch.stuck > 0) {
        cx.model.mark_spin();
    }
    false
}

#[inline(never)]
fn repeat(cx: &mut Cx, novelty: Novelty) -> bool {
    let Some(thread) = cx.race.state().map(State::running) else { return false };
    if novelty == Novelty::Round {
        thread.compare_rounds();
    }
    let Watch { rounds, stuck, closed, .. } = thread.watch;
    if stuck > 0 || rounds > ROUNDS_UNTIL_WAITING {
        cx.model.mark_no_progress();
    } else {
        mark_polling(&mut cx.model);
    }
    if novelty == Novelty::Round && closed > 0 && closed.is_multiple_of(ROUNDS_PER_CHECK) {
        stop_if_all_are_stuck(cx);
    }
    stuck > 0
}

impl Thread {
    fn compare_rounds(&mut self) {
        let watch = &mut self.watch;
        watch.rounds = watch.rounds.saturating_add(1);
        let lasting = self.calls.lasting_frames().filter(|start| self.stack.contains(start));
        // The first rounds overwrite what earlier calls left behind, which is not the same under every runner.
        let Some(start) = lasting.filter(|_| watch.rounds > WARM_UP) else { return };
        let registers = entry().registers.iter().fold(start, |hash, &register| mix(hash, register as u64));
        // SAFETY: the range is within the running thread's stack.
        let hash =
            |end: u64| (start..end).step_by(8).map(|at| unsafe { User::at(at as usize) }.read()).fold(registers, mix);
        let is_same = |kept: &mut u64, now: u64| core::mem::replace(kept, now) == now;
        let mut same = is_same(&mut watch.glance, hash(self.stack.end.min(start + GLANCE)));
        if same && watch.stuck >= SURELY_STUCK / 4 && watch.stuck.is_power_of_two() {
            same = is_same(&mut watch.whole, hash(self.stack.end)) || watch.stuck == SURELY_STUCK / 4;
        }
        (watch.stuck, watch.closed) = if same { (watch.stuck.saturating_add(1), watch.closed + 1) } else { (0, 0) };
    }
}

fn value_at(address: u64, size: u8) -> u128 {
    (0..size.into()).rfold(0, |value, index| {
        // SAFETY: the program is reading these bytes.
        value << 8 | u128::from(unsafe { User::<u8>::at(address as usize) }.field::<u8>(index).read())
    })
}

#[inline]
fn fold(value: u128) -> u64 {
    value as u64 ^ ((value >> 64) as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15)
}

impl State {
    /// Whether the thread will go round its loop until another changes something.
    fn is_stuck(&self, cx: &Cx, id: ThreadId) -> bool {
        let (thread, next) = (&self.threads[id.index()], cx.model.threads[id].op.kind);
        let is_final = |reading: &Reading| {
            let mut bytes = [0; 16];
            let readable = peek(reading.address as usize, &mut bytes[..reading.size.into()]) == reading.size.into();
            readable
                && fold(u128::from_le_bytes(bytes)) == reading.value
                && !mappings::is_shared(cx, reading.address as usize)
        };
        (next.space() == Space::Memory || matches!(next, OpKind::Fence | OpKind::Yield | OpKind::Sleep))
            && thread.watch.closed >= SURELY_STUCK
            && !thread.wrote
            && thread.watch.spin.readings().iter().all(is_final)
    }
}

#[cold]
fn stop_if_all_are_stuck(cx: &mut Cx) {
    if cx.model.has_alarms() || (upcalls::get().outside_may_act)(cx) {
        return;
    }
    let Some(state) = &cx.race.0 else { return };
    let threads = &cx.model.threads;
    let is_blocked = |id: ThreadId| id != me() && !threads.is_candidate(id) && threads[id].deadline == NEVER;
    let moving: Vec<_> = threads.ids().filter(|&id| !threads[id].finished && !is_blocked(id)).collect();
    if !moving.iter().all(|&id| state.is_stuck(cx, id)) {
        return;
    }
    if !has_same_memory(cx, &moving) {
        return;
    }
    let Some(state) = &cx.race.0 else { return };
    let mut report = Report::new("no progress: a spin that nothing can end");
    for &id in moving.iter().take(LISTED) {
        let reading = state.threads[id.index()].watch.spin.readings().last();
        let object = reading.map(|reading| Object { noun: "variable".into(), address: reading.address });
        let mut annotation =
            explain::annotation(cx, Role::Waiting, id, "spins on {}, which no thread will change".into(), object);
        annotation.stack = reading.map_or(annotation.stack, |reading| state.stack(reading.stack_id));
        report.annotations.push(annotation);
    }
    end::stop(cx, Stop::Livelock, report)
}

/// Whether each of the threads `moving` has gone round its loop since the previous check, and no memory has changed.
fn has_same_memory(cx: &mut Cx, moving: &[ThreadId]) -> bool {
    let Some(thread) = cx.race.state().map(State::running) else { return false };
    let Check { memory: before, steps: steps_before, count } = core::mem::take(&mut thread.watch.check);
    let memory = (before.is_some() || (count + 1).is_power_of_two()).then(|| program_state::memory(cx, moving));
    let steps: Vec<u64> = moving.iter().map(|&id| cx.model.threads[id].steps).collect();
    let have_moved = steps.len() == steps_before.len()
        && steps.iter().zip(&steps_before).all(|(now, before)| *now > before + LONGEST_ROUND as u64);
    let is_same = memory.is_some() && memory == before;
    let check = match before {
        // A thread that has not had its turn may be the one that works.
        Some(_) if is_same && steps.len() == steps_before.len() => Check { memory, steps: steps_before, count },
        Some(_) => Check { memory: None, steps, count },
        None => Check { memory, steps, count: count + 1 },
    };
    if let Some(thread) = cx.race.state().map(State::running) {
        thread.watch.check = check;
    }
    is_same && have_moved
}
