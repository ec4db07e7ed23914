//! Which state the program is in: its observed bytes, its threads' positions and its synchronisation objects.
//!
//! Nothing else may count. Registers, dead stack and the clock differ between two visits to one state.

use alloc::format;
use alloc::string::String;
use alloc::vec::Vec;

use unthread_engine::mix;
use unthread_engine::model::{Fingerprint, Joinability, NEVER, OpKind, Space, ThreadId};
use unthread_engine::strategy::states::MAX_THREADS;
use unthread_engine::strategy::states::notes::{Identity, Traits, flag};

use super::{guide, joins, observed, position, properties, steps, text_at};
use crate::runtime::{me, model, task};
use crate::sys::global::Global;
use crate::sys::user::User;

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Fairness {
    Unfair,
    #[default]
    Weak,
    Strong,
}

#[derive(Clone, Default)]
struct Record {
    fairness: Fairness,
    slot: u8,
    /// What is left of its timed wait. Only the time in which no fair thread could run counts.
    wait_left: u64,
    /// The condition wait that it is returning from has timed out.
    timed_out: bool,
    /// The thread that its last step joined, under symmetry.
    joined: Option<ThreadId>,
    /// A hash of its pending operation and its chain of calls, or zero until one is needed.
    position: u64,
    /// What each site read last, since the thread last did anything but access memory. That may
    /// be in a register, in the middle of a statement, where no program can observe it.
    temporaries: Vec<(u64, u64)>,
}

/// The sums of one thread's parts.
#[derive(Clone, Copy)]
struct Sums {
    observed: Fingerprint,
    rest: Fingerprint,
}

const NO_SUMS: Sums = Sums { observed: Fingerprint::ZERO, rest: Fingerprint::ZERO };

struct ThreadTable {
    /// By id.
    records: Vec<Record>,
    /// How many threads have been given a slot.
    seated: usize,
    /// A new thread takes the first slot whose thread is gone, so that threads can come and go for ever.
    slots: Vec<ThreadId>,
    /// The threads of the latest description, in the order of its bits.
    order: Vec<(u64, ThreadId)>,
    sums: Vec<Sums>,
}

const EMPTY_TABLE: ThreadTable =
    ThreadTable { records: Vec::new(), seated: 0, slots: Vec::new(), order: Vec::new(), sums: Vec::new() };

static TABLE: Global<ThreadTable> = Global::new(EMPTY_TABLE);

pub fn reset() {
    *TABLE.get() = EMPTY_TABLE;
}

#[inline]
fn record(id: ThreadId) -> &'static mut Record {
    let records = &mut TABLE.get().records;
    if records.len() <= id.index() {
        records.resize(id.index() + 1, Record::default());
    }
    &mut records[id.index()]
}

pub fn set_fairness(fairness: Fairness) {
    super::activate();
    record(me()).fairness = fairness;
}

#[inline]
fn is_gone(id: ThreadId) -> bool {
    let thread = &model().threads[id];
    thread.finished && matches!(thread.joinability, Joinability::Joined | Joinability::Detached)
}

/// The running thread has announced its next step, or finished.
#[inline]
pub fn note_step() {
    let table = TABLE.get();
    for id in model().threads.ids().skip(table.seated) {
        let slot = table.slots.iter().position(|&holder| is_gone(holder)).unwrap_or_else(|| {
            table.slots.push(id);
            table.slots.len() - 1
        });
        table.slots[slot] = id;
        table.seated += 1;
        record(id).slot = slot.min(MAX_THREADS - 1) as u8;
    }
    let (record, deadline) = (record(me()), model().threads[me()].deadline);
    record.position = 0;
    record.wait_left = if deadline == NEVER { 0 } else { deadline.saturating_sub(model().now()) };
    if model().threads[me()].op.kind.space() != Space::Memory {
        record.temporaries.clear();
    }
}

/// How long it is until this thread can move.
#[inline]
fn delay_of(id: ThreadId) -> u64 {
    if model().needs_timeout(id) { record(id).wait_left } else { 0 }
}

/// How long it is until some fair thread can move.
fn least_delay() -> u64 {
    let is_due = |&id: &ThreadId| model().threads.is_candidate(id) && record(id).fairness != Fairness::Unfair;
    TABLE.get().slots.iter().copied().filter(is_due).map(delay_of).min().unwrap_or(NEVER)
}

/// The search has picked this thread, whose operation has yet to happen.
#[inline]
pub fn note_pick(id: ThreadId) {
    if delay_of(id) > 0 {
        let passed = delay_of(id).min(least_delay());
        for &id in &TABLE.get().slots {
            record(id).wait_left = record(id).wait_left.saturating_sub(passed);
        }
    }
    let (record, op) = (record(id), model().threads[id].op);
    record.joined = joins::target(id);
    record.timed_out = op.kind == OpKind::CondWake && model().needs_timeout(id);
    if matches!(op.kind, OpKind::Read | OpKind::Load | OpKind::Update) {
        let value = Fingerprint::START.and_bytes(User::<u8>::at(op.object as usize).bytes(op.second as usize)).short();
        record.temporaries.retain(|&(site, _)| site != op.site);
        record.temporaries.push((op.site, value));
    }
}

/// The thread that a script means. Under symmetry the state must have been described.
#[inline]
pub fn thread_in(slot: u8) -> Option<ThreadId> {
    if guide::rules().symmetry {
        TABLE.get().order.get(usize::from(slot)).map(|&(_, id)| id)
    } else {
        TABLE.get().slots.get(usize::from(slot)).copied()
    }
}

/// As of the latest description.
#[inline]
pub fn position(id: ThreadId) -> u64 {
    record(id).position
}

pub fn bit_of(id: ThreadId) -> u64 {
    1 << record(id).slot
}

/// The thread's pending step, for a person.
pub fn next_step(id: ThreadId) -> String {
    let op = model().threads[id].op;
    match op.kind {
        OpKind::Step | OpKind::Await => format!("{:?}", String::from_utf8_lossy(text_at(User::at(op.object as usize)))),
        kind => kind.name().into(),
    }
}

#[inline]
fn position_of(id: ThreadId) -> u64 {
    let thread = &model().threads[id];
    let op = thread.op;
    // The same local of another thread counts as the same.
    let place = |address: u64| observed::depth_in(id, address as usize).map_or(address, |depth| depth as u64);
    let object = match (op.kind, op.kind.space()) {
        _ if thread.finished => return 1,
        // The step after the exit handlers, whose chain of calls depends on the runner.
        (OpKind::Exit, _) if op.site == 0 => return 4,
        (OpKind::Step | OpKind::Await, _) => {
            Fingerprint::START.and_bytes(text_at(User::at(op.object as usize))).short()
        }
        (_, Space::Local | Space::Thread) => 0,
        _ => mix(place(op.object), place(op.second)),
    };
    let chain = task::entry_of(id).map_or(0, |entry| position::chain(entry, guide::memo()));
    mix(mix(object, op.kind as u64), chain) | 2
}

/// The threads that are not gone, and some that are.
#[inline]
pub fn seated() -> impl Iterator<Item = ThreadId> {
    TABLE.get().slots.iter().copied()
}

/// Threads that may change places have the same one.
#[inline]
pub fn name_of(id: ThreadId) -> u64 {
    let role = mix(model().threads[id].routine, task::of(id).argument as u64);
    if guide::rules().symmetry { role } else { role.wrapping_add(record(id).slot.into()) }
}

/// Describes the state of a process that has ended.
pub fn describe_end(traits: &mut Traits) -> Identity {
    let mut observed = Fingerprint::ZERO;
    observed::identify(|owner, part| {
        observed = observed.plus(owner.map_or(part, |owner| part.and(name_of(owner))));
    });
    (traits.enabled, traits.weak, traits.strong, traits.flags) = (0, 0, 0, flag::ENDED);
    conclude(traits, observed, Fingerprint::ZERO)
}

/// Describes a state between steps, in which the properties have been evaluated.
pub fn describe(traits: &mut Traits) -> Identity {
    let table = TABLE.get();
    let (mut observed, mut rest) = (Fingerprint::ZERO, Fingerprint::START);
    table.sums.clear();
    table.sums.resize(table.slots.len(), NO_SUMS);
    let sums = &mut table.sums;
    observed::identify(|owner, part| {
        observed = observed.plus(match owner {
            Some(owner) => {
                let sum = &mut sums[usize::from(record(owner).slot)].observed;
                *sum = sum.plus(part);
                part.and(name_of(owner))
            }
            None => part,
        })
    });
    let mut add = |owner: Option<ThreadId>, part| match owner.filter(|&owner| !is_gone(owner)) {
        Some(owner) => {
            sums[usize::from(record(owner).slot)].rest = sums[usize::from(record(owner).slot)].rest.plus(part)
        }
        None => rest = rest.plus(part),
    };
    model().identify_objects(&mut add);
    let threads = &model().threads;
    let mut waits_long = false;
    for &id in table.slots.iter().filter(|&&id| !threads[id].finished) {
        let op = threads[id].op;
        if op.kind.space() == Space::Thread {
            let (target, fact) = (ThreadId(op.object as u32), Fingerprint::START.and(name_of(id)).and(op.kind as u64));
            if guide::rules().symmetry && matches!(op.kind, OpKind::Create | OpKind::Join) {
                add(Some(id), fact.and(name_of(target)));
            } else {
                add(Some(target), fact);
            }
        }
        waits_long |= record(id).wait_left > guide::rules().slack;
    }

    let horizon = if waits_long { least_delay().saturating_add(guide::rules().slack) } else { NEVER };
    let is_withheld = |id| waits_long && delay_of(id) > horizon;
    table.order.clear();
    for (&id, sums) in table.slots.iter().zip(&table.sums) {
        let mut order = 0;
        if !is_gone(id) {
            let part = thread_part(id, is_withheld(id)).then(sums.observed).then(sums.rest);
            rest = rest.plus(part);
            order = part.0;
        }
        table.order.push((order, id));
    }
    if guide::rules().symmetry {
        table.order.retain(|&(_, id)| !is_gone(id));
        table.order.sort_unstable();
    }

    (traits.enabled, traits.weak, traits.strong) = (0, 0, 0);
    traits.flags = if table.slots.len() > MAX_THREADS { flag::CROWDED } else { 0 };
    if guide::rules().symmetry {
        table.order.iter().for_each(|&(_, id)| traits.flags |= joins::flags(id, record(id).joined));
    }
    for (slot, &(_, id)) in table.order.iter().enumerate().take(MAX_THREADS).filter(|(_, (_, id))| can_move(*id)) {
        match record(id).fairness {
            Fairness::Unfair => {}
            Fairness::Weak => traits.weak |= 1 << slot,
            Fairness::Strong => traits.strong |= 1 << slot,
        }
        if is_withheld(id) {
            traits.flags |= flag::WITHHELD;
        } else {
            traits.enabled |= 1 << slot;
            traits.flags |= flags_of(id);
        }
    }
    conclude(traits, observed, rest)
}

#[inline]
fn can_move(id: ThreadId) -> bool {
    model().threads.is_candidate(id) && !joins::must_wait(id)
}

#[inline]
fn thread_part(id: ThreadId, is_withheld: bool) -> Fingerprint {
    let (record, thread, task) = (record(id), &model().threads[id], task::of(id));
    if record.position == 0 {
        record.position = position_of(id);
    }
    let waits_long = record.wait_left > guide::rules().slack && model().needs_timeout(id);
    let bits =
        [can_move(id), model().needs_timeout(id), is_withheld, waits_long, record.timed_out, task.cancel_requested];
    let is_anonymous = guide::rules().symmetry && thread.joinability == Joinability::BeingJoined;
    let joinability = if is_anonymous { Joinability::Joinable } else { thread.joinability };
    let small =
        bits.iter().fold((joinability as u64) << 2 | record.fairness as u64, |all, &bit| all << 1 | u64::from(bit));
    let temporaries = record.temporaries.iter().fold(small, |sum, &(site, value)| sum.wrapping_add(mix(site, value)));
    // A result that waits to be joined is nowhere that the program could observe.
    Fingerprint::START.and(name_of(id)).and(task.result as u64).and(record.position).and(temporaries)
}

#[inline]
fn flags_of(id: ThreadId) -> u16 {
    use OpKind::*;
    match model().threads[id].op.kind {
        Step | Await => flag::LABELLED,
        Yield | Sleep | TryLock | TryReadLock | TryWriteLock | SemTryWait | TryJoin | Load | Read | Update => {
            flag::POLLING
        }
        _ if model().needs_timeout(id) => flag::POLLING,
        _ => 0,
    }
}

#[inline]
fn conclude(traits: &mut Traits, observed: Fingerprint, rest: Fingerprint) -> Identity {
    traits.readings.clear();
    traits.readings.extend(properties::all().iter().map(properties::Property::reading));
    // A predicate may read more than is observed.
    let readings = traits.readings.iter().fold(0u64, |sum, reading| sum.wrapping_add(mix(reading.bits(), 0)));
    Identity { fingerprint: rest.then(observed).and(readings), observed: observed.short(), steps: steps() as u32 }
}
