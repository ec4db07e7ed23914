//! Which state the program is in: its observed bytes, its threads' positions, its synchronisation objects and signals.
//!
//! Nothing else may count. Registers, dead stack and the clock differ between two visits to one state.

use alloc::format;
use alloc::string::String;
use alloc::vec::Vec;

use smallvec::{SmallVec, smallvec};
use unthread_engine::mix;
use unthread_engine::model::{Fingerprint, Joinability, NEVER, OpKind, Space, ThreadId};
use unthread_engine::strategy::states::notes::{Identity, Traits, flag};
use unthread_engine::strategy::states::{MAX_THREADS, Rules};

use super::position::OFF_STACK;
use super::{guide, joins, observed, position, properties, steps, text_at, unobserved};
use crate::cx::Cx;
use crate::io;
use crate::sched::{mappings, me, task};
use crate::signal::timers;
use crate::sys::glibc;
use crate::sys::signal::Info;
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
    /// The status with which it is ending the process.
    exit_status: u8,
    /// It has disabled cancellation.
    defers_cancellation: bool,
    /// A hash of its values under `pthread_key_t`s.
    key_values: u64,
    /// A hash of all that only its own steps change, or zero until one is needed. See [`own_hash`].
    own_hash: u64,
    /// What each site read last, since the thread last did anything but access memory. That may
    /// be in a register, in the middle of a statement, where no program can observe it.
    temporaries: Vec<(u64, u64)>,
}

pub struct ThreadTable {
    /// By id.
    records: Vec<Record>,
    /// How many threads have been given a slot.
    placed: usize,
    /// A new thread takes the first slot whose thread is gone, so that threads can come and go for ever.
    slots: Vec<ThreadId>,
    /// Under symmetry, the threads of the latest description, in an order that all symmetric states share.
    order: Vec<ThreadId>,
    /// Whether a thread ended, with none waiting to join it, before any property was declared.
    has_unwatched_end: bool,
}

impl ThreadTable {
    pub const NEW: ThreadTable =
        ThreadTable { records: Vec::new(), placed: 0, slots: Vec::new(), order: Vec::new(), has_unwatched_end: false };
}

#[inline]
fn record(cx: &Cx, id: ThreadId) -> &Record {
    static FRESH: Record = Record {
        fairness: Fairness::Weak,
        slot: 0,
        wait_left: 0,
        exit_status: 0,
        defers_cancellation: false,
        key_values: 0,
        own_hash: 0,
        temporaries: Vec::new(),
    };
    cx.identity.records.get(id.index()).unwrap_or(&FRESH)
}

#[inline]
fn record_mut(cx: &mut Cx, id: ThreadId) -> &mut Record {
    let records = &mut cx.identity.records;
    if records.len() <= id.index() {
        records.resize(id.index() + 1, Record::default());
    }
    &mut records[id.index()]
}

pub fn set_fairness(cx: &mut Cx, fairness: Fairness) {
    super::activate(cx);
    record_mut(cx, me()).fairness = fairness;
}

pub fn set_exit_status(cx: &mut Cx, status: u8) {
    record_mut(cx, me()).exit_status = status;
}

#[inline]
fn is_gone(cx: &Cx, id: ThreadId) -> bool {
    let thread = &cx.model.threads[id];
    thread.finished && matches!(thread.joinability, Joinability::Joined | Joinability::Detached)
}

/// The running thread has announced its next step, or finished.
#[inline]
pub fn note_step(cx: &mut Cx) {
    for id in cx.model.threads.ids().skip(cx.identity.placed) {
        let free = cx.identity.slots.iter().position(|&holder| is_gone(cx, holder));
        let slot = free.unwrap_or_else(|| {
            cx.identity.slots.push(id);
            cx.identity.slots.len() - 1
        });
        cx.identity.slots[slot] = id;
        cx.identity.placed += 1;
        record_mut(cx, id).slot = slot.min(MAX_THREADS - 1) as u8;
    }
    let (thread, now) = (&cx.model.threads[me()], cx.model.now());
    let (deadline, op) = (thread.deadline, thread.op);
    let defers_cancellation = !thread.finished && !cx.tasks[me()].descriptor.cancel_enabled();
    let keys = (!thread.finished).then(glibc::key_values).into_iter().flatten();
    let key_values = keys.fold(0, |hash, (key, value)| mix(mix(hash, key as u64), value as u64));
    let record = record_mut(cx, me());
    record.key_values = key_values;
    (record.own_hash, record.defers_cancellation) = (0, defers_cancellation);
    record.wait_left = if deadline == NEVER { 0 } else { deadline.saturating_sub(now) };
    if op.kind.space() != Space::Memory {
        record.temporaries.clear();
    }
}

/// How long it is until this thread can move.
#[inline]
fn delay_of(cx: &Cx, id: ThreadId) -> u64 {
    if cx.model.needs_timeout(id) { record(cx, id).wait_left } else { 0 }
}

/// How long it is until some fair thread can move.
fn least_delay(cx: &Cx) -> u64 {
    let is_due = |&id: &ThreadId| cx.model.threads.is_candidate(id) && record(cx, id).fairness != Fairness::Unfair;
    cx.identity.slots.iter().copied().filter(is_due).map(|it| delay_of(cx, it)).min().unwrap_or(NEVER)
}

/// The search has picked this thread, whose operation has yet to happen.
#[inline]
pub fn note_pick(cx: &mut Cx, id: ThreadId) {
    if delay_of(cx, id) > 0 {
        let passed = delay_of(cx, id).min(least_delay(cx));
        for index in 0..cx.identity.slots.len() {
            let record = record_mut(cx, cx.identity.slots[index]);
            record.wait_left = record.wait_left.saturating_sub(passed);
        }
    }
    let op = cx.model.threads[id].op;
    let is_awaited = cx.model.threads[id].joinability == Joinability::BeingJoined;
    cx.identity.has_unwatched_end |= op.kind == OpKind::Finish && !is_awaited && cx.properties.is_empty();
}

/// The running thread has been picked, and its operation comes next.
#[inline(always)]
pub fn note_read(cx: &mut Cx) {
    if matches!(cx.model.threads[me()].op.kind, OpKind::Read | OpKind::Load | OpKind::Update) {
        keep_temporary(cx);
    }
}

#[inline(never)]
fn keep_temporary(cx: &mut Cx) {
    let op = cx.model.threads[me()].op;
    // SAFETY: the thread is about to read these bytes.
    let value = Fingerprint::START.and_bytes(unsafe { User::<u8>::at(op.object as usize) }.bytes(op.second as usize));
    let record = record_mut(cx, me());
    record.temporaries.retain(|&(site, _)| site != op.site);
    record.temporaries.push((op.site, value.short()));
}

/// The thread that a script means. Under symmetry the state must have been described.
#[inline]
pub fn thread_in(cx: &Cx, slot: u8) -> Option<ThreadId> {
    in_order(cx).nth(slot.into())
}

/// The threads in the order of their bits in a state's traits. Some may be gone.
#[inline]
pub fn in_order(cx: &Cx) -> impl Iterator<Item = ThreadId> {
    let table = &*cx.identity;
    if cx.guide.rules.symmetry { &table.order } else { &table.slots }.iter().copied()
}

pub fn bit_of(cx: &Cx, id: ThreadId) -> u64 {
    1 << record(cx, id).slot
}

/// The thread's pending step, for a person.
pub fn next_step(cx: &Cx, id: ThreadId) -> String {
    let op = cx.model.threads[id].op;
    match op.kind {
        OpKind::Step | OpKind::Await => {
            // SAFETY: the operation's object is the label that the program gave.
            format!("{:?}", String::from_utf8_lossy(text_at(unsafe { User::at(op.object as usize) })))
        }
        kind => kind.name().into(),
    }
}

#[inline]
fn position_of(cx: &Cx, id: ThreadId) -> u64 {
    let thread = &cx.model.threads[id];
    let op = thread.op;
    // The same local of another thread counts as the same.
    let place = |address: u64| observed::depth_in(cx, id, address as usize).map_or(address, |depth| depth as u64);
    let object = match (op.kind, op.kind.space()) {
        _ if thread.finished => return 8,
        // The step after the exit handlers, whose chain of calls depends on the runner.
        (OpKind::Exit, _) if op.site == 0 => return 4,
        (OpKind::Step | OpKind::Await, _) => {
            // SAFETY: the operation's object is the label that the program gave.
            Fingerprint::START.and_bytes(text_at(unsafe { User::at(op.object as usize) })).short()
        }
        (OpKind::SignalWait, _) => cx.tasks[id].signals.awaited.map_or(0, |(set, _)| set),
        (_, Space::Local | Space::Thread) => 0,
        _ => mix(place(op.object), place(op.second)),
    };
    let chain = task::entry_of(cx, id).map_or(0, |entry| position::chain(&entry, guide::memo(cx)));
    mix(mix(mix(object, op.kind as u64), cx.tasks[id].call_state), chain) & !OFF_STACK | chain & OFF_STACK
}

/// A hash of what only the thread's own steps change. It is never zero, and has the position's bit [`OFF_STACK`].
#[inline]
fn own_hash(cx: &Cx, id: ThreadId) -> u64 {
    let (record, position) = (record(cx, id), position_of(cx, id));
    let small = u64::from(record.exit_status) << 1 | u64::from(record.defers_cancellation);
    let temporaries = record.temporaries.iter().fold(small, |sum, &(site, value)| sum.wrapping_add(mix(site, value)));
    // A result that waits to be joined is nowhere that the program could observe.
    let rest = mix(mix(name_of(cx, id), cx.tasks[id].result as u64), temporaries.wrapping_add(record.key_values));
    mix(rest, position) & !OFF_STACK | position & OFF_STACK | 2
}

/// Whether frames of the running thread may lie below its stack pointer. The state must have been described.
#[inline]
pub fn is_off_stack(cx: &Cx) -> bool {
    record(cx, me()).own_hash & OFF_STACK != 0
}

/// Threads that may change places have the same one.
#[inline]
pub fn name_of(cx: &Cx, id: ThreadId) -> u64 {
    let role = mix(cx.model.threads[id].routine, cx.tasks[id].argument as u64);
    if cx.guide.rules.symmetry { role } else { role.wrapping_add(record(cx, id).slot.into()) }
}

/// Describes the state of a process that has ended.
pub fn describe_end(cx: &mut Cx, traits: &mut Traits) -> Identity {
    let mut observed = Fingerprint::ZERO;
    observed::identify(cx, |_, part| observed = observed.plus(part));
    (traits.enabled, traits.weak, traits.strong, traits.inert, traits.flags) = (0, 0, 0, 0, flag::ENDED);
    conclude(cx, traits, observed, Fingerprint::ZERO)
}

/// Describes a state between steps, in which the properties have been evaluated.
pub fn describe(cx: &mut Cx, traits: &mut Traits) -> Identity {
    let mut parts: Parts = smallvec![Fingerprint::START; cx.identity.slots.len()];
    let (observed, mut rest) = hash_objects(cx, &mut parts);
    rest = hash_threads(cx, rest, &mut parts, traits);
    if cx.guide.rules.symmetry {
        rest = rest.plus(sort_threads(cx, &parts));
        rank_traits(cx, traits);
    }
    traits.inert &= traits.inert.wrapping_neg();
    traits.flags |= u16::from(cx.identity.slots.len() > MAX_THREADS) * flag::TOO_MANY_THREADS;
    traits.flags |= u16::from(cx.unobserved.has_counter) * flag::ENDLESS_ATOMIC;
    // Threads may have ended early, because no property had been declared by then.
    if cx.guide.rules.reduction && cx.identity.has_unwatched_end && !cx.properties.is_empty() {
        traits.flags |= flag::IRREDUCIBLE;
    }
    if cx.model.has_alarms() {
        rest = add_timers(cx, rest, traits);
    }
    conclude(cx, traits, observed, rest)
}

/// Which timers are set is part of a state, but not how far each has come.
#[cold]
fn add_timers(cx: &Cx, rest: Fingerprint, traits: &mut Traits) -> Fingerprint {
    cx.model.armed_alarms().fold(rest, |rest, alarm| {
        let has_waited = cx.guide.rung != Some(alarm);
        traits.flags |= u16::from(has_waited) * flag::TIMER;
        let (signal, repeats) = timers::effect(cx, alarm).unwrap_or_default();
        let small = (signal as u64) << 2 | u64::from(repeats) << 1 | u64::from(has_waited);
        rest.plus(Fingerprint::START.and(alarm.0.into()).and(small))
    })
}

/// A hash of the handlers, and of the signals that are pending for the process.
#[inline]
fn process_signals(cx: &Cx) -> u64 {
    let changed = cx.actions.iter().filter(|(_, action)| action.handler != libc::SIG_DFL);
    let handlers =
        changed.map(|(number, it)| [it.handler as u64, it.flags, it.mask].into_iter().fold(*number as u64, mix));
    with_signals(handlers.fold(0, u64::wrapping_add), &cx.pending_signals)
}

#[inline]
fn with_signals(hash: u64, pending: &[Info]) -> u64 {
    pending.iter().fold(hash, |hash, info| mix(mix(hash, info.number as u64), info.value as u64))
}

/// By slot, the hash of all that concerns one thread.
type Parts = SmallVec<[Fingerprint; 16]>;

#[inline]
fn slot_of(cx: &Cx, id: ThreadId) -> usize {
    record(cx, id).slot.into()
}

/// A timeout with a longer delay than this is withheld.
#[inline]
fn timeout_horizon(cx: &Cx) -> u64 {
    let slack = cx.guide.rules.slack;
    let waits_long = |&id: &ThreadId| record(cx, id).wait_left > slack && !cx.model.threads[id].finished;
    if cx.identity.slots.iter().any(waits_long) { least_delay(cx).saturating_add(slack) } else { NEVER }
}

/// Adds to `parts` what each thread owns. Gives the hash of the observed variables, and that of all that has no owner.
#[inline]
fn hash_objects(cx: &Cx, parts: &mut [Fingerprint]) -> (Fingerprint, Fingerprint) {
    let (mut observed, mut rest) = (Fingerprint::ZERO, Fingerprint::START.and(process_signals(cx)));
    observed::identify(cx, |owner, part| {
        // Without symmetry, the variable's hash says whose it is.
        if cx.guide.rules.symmetry
            && let Some(owner) = owner
        {
            parts[slot_of(cx, owner)] = parts[slot_of(cx, owner)].plus(part);
        }
        observed = observed.plus(part);
    });
    let mut add = |owner: Option<ThreadId>, part| match owner.filter(|&owner| !is_gone(cx, owner)) {
        Some(owner) => parts[slot_of(cx, owner)] = parts[slot_of(cx, owner)].plus(part),
        None => rest = rest.plus(part),
    };
    cx.model.identify_objects(|thread, address, fact| {
        match if cx.guide.rules.symmetry { observed::locate(cx, address as usize) } else { (None, 0) } {
            // The same local of an interchangeable thread counts as the same, unless another thread uses it.
            (Some(owner), depth) if thread.is_none_or(|thread| thread == owner) => {
                add(Some(owner), fact.and(depth as u64))
            }
            (owner, _) => {
                add(thread, fact.and(address));
                owner.into_iter().for_each(|owner| add(Some(owner), Fingerprint::START.and(address)));
            }
        }
    });
    unobserved::identify(cx, &mut add);
    io::contents::identify(cx, |part| add(None, part));
    for &id in &cx.identity.slots {
        let thread = &cx.model.threads[id];
        if thread.op.kind.space() == Space::Thread && !thread.finished {
            let target = ThreadId(thread.op.object as u32);
            let fact = Fingerprint::START.and(name_of(cx, id)).and(thread.op.kind as u64);
            // `sort_threads` accounts for which thread it is.
            if cx.guide.rules.symmetry && thread.op.kind == OpKind::Join {
                add(Some(id), fact.and(name_of(cx, target)));
            } else {
                add(Some(target), fact);
            }
        }
    }
    (observed, rest)
}

/// Completes each thread's part, and adds it to `rest`. Fills in the traits by slot, with every inert thread.
#[inline]
fn hash_threads(cx: &mut Cx, mut rest: Fingerprint, parts: &mut [Fingerprint], traits: &mut Traits) -> Fingerprint {
    let (horizon, Rules { slack, symmetry, reduction, .. }) = (timeout_horizon(cx), cx.guide.rules);
    let (mut enabled, mut weak, mut strong, mut inert, mut flags) = (0, 0, 0, 0, 0);
    for (slot, part) in parts.iter_mut().enumerate() {
        let (id, bit) = (cx.identity.slots[slot], 1 << (slot % MAX_THREADS));
        if is_gone(cx, id) {
            continue;
        }
        if record(cx, id).own_hash == 0 {
            record_mut(cx, id).own_hash = own_hash(cx, id);
        }
        let (model, record, task) = (&*cx.model, record(cx, id), &cx.tasks[id]);
        let (thread, is_candidate) = (&model.threads[id], model.threads.is_candidate(id));
        let needs_timeout = model.needs_timeout(id);
        let (waits_long, is_withheld) =
            if needs_timeout { (record.wait_left > slack, record.wait_left > horizon) } else { (false, false) };
        // Whether a join can complete follows from its target, which must not decide the joiner's rank under symmetry.
        let can_move = if thread.op.kind == OpKind::Join { model.threads.is_woken_early(id) } else { is_candidate };
        let is_anonymous = symmetry && thread.joinability == Joinability::BeingJoined;
        let joinability = if is_anonymous { Joinability::Joinable } else { thread.joinability };
        let waiting = [can_move, needs_timeout, is_withheld, waits_long];
        let bits = waiting.into_iter().chain([task.cancel_requested, task.cancel_asynchronous]);
        let small = bits.fold((joinability as u64) << 2 | record.fairness as u64, |all, bit| all << 1 | u64::from(bit));
        let small = small << 16 | u64::from(task.policy as u8) << 8 | u64::from(task.priority as u8);
        *part = part.and(record.own_hash).and(with_signals(mix(small, task.signals.mask), &task.signals.pending));
        rest = rest.plus(*part);

        // A thread may be alone only because the reduction has let the others end first.
        if reduction && !thread.finished && model.threads.has_unjoined() {
            flags |= u16::from(!model.commutes_with_inert(id)) * flag::IRREDUCIBLE;
            inert |= u64::from(model.threads.alive() > 1 && model.is_inert(id, cx.properties.is_empty())) * bit;
        }
        if thread.op.kind == OpKind::Shared && is_beyond_model(cx, thread.op.object as usize) {
            flags |= flag::SHARED_OBJECT;
        }
        let candidate = u64::from(is_candidate & !thread.finished) * bit;
        weak |= u64::from(record.fairness == Fairness::Weak) * candidate;
        strong |= u64::from(record.fairness == Fairness::Strong) * candidate;
        enabled |= u64::from(!is_withheld) * candidate;
        let own_flags = if is_withheld { flag::WITHHELD } else { flags_of(thread.op.kind, needs_timeout) };
        flags |= u16::from(candidate != 0) * own_flags;
    }
    (traits.enabled, traits.weak, traits.strong, traits.inert, traits.flags) = (enabled, weak, strong, inert, flags);
    rest
}

/// Puts the threads in the order of their parts, and gives a hash of which joins which. Joins only break ties, so an
/// ordinary run, which may join other threads than the search did, can still follow the search's script.
#[cold]
fn sort_threads(cx: &mut Cx, parts: &[Fingerprint]) -> Fingerprint {
    let (mut joins, mut links) = (Fingerprint::ZERO, Parts::from_elem(Fingerprint::ZERO, parts.len()));
    for &id in &cx.identity.slots {
        let thread = &cx.model.threads[id];
        if thread.op.kind == OpKind::Join && !thread.finished {
            let (joiner, target) = (slot_of(cx, id), slot_of(cx, ThreadId(thread.op.object as u32)));
            let link = parts[joiner].then(parts[target]);
            joins = joins.plus(link);
            links[joiner] = links[joiner].plus(link);
            links[target] = links[target].plus(link.and(0));
        }
    }
    let mut order = core::mem::take(&mut cx.identity.order);
    order.clear();
    order.extend(cx.identity.slots.iter().filter(|&&id| !is_gone(cx, id)));
    order.sort_unstable_by_key(|&id| (parts[slot_of(cx, id)], links[slot_of(cx, id)], id));
    cx.identity.order = order;
    joins
}

/// Whether this is an object that processes share, which glibc works on, and which the program has not observed.
#[cold]
fn is_beyond_model(cx: &Cx, object: usize) -> bool {
    mappings::is_shared(cx, object) && !observed::ranges(cx).any(|range| range.contains(&object))
}

/// Turns traits by slot into traits by rank in the order of [`sort_threads`].
#[cold]
fn rank_traits(cx: &Cx, traits: &mut Traits) {
    for set in [&mut traits.enabled, &mut traits.weak, &mut traits.strong, &mut traits.inert] {
        let ranks = in_order(cx).zip(0..MAX_THREADS).filter(|&(id, _)| *set & bit_of(cx, id) != 0);
        *set = ranks.fold(0, |ranked, (_, rank)| ranked | 1 << rank);
    }
    if in_order(cx).any(|id| !cx.model.threads[id].finished && joins::breaks_symmetry(cx, id))
        || joins::names_a_peer(cx)
    {
        traits.flags |= flag::ASYMMETRIC;
    }
}

#[inline]
fn flags_of(kind: OpKind, needs_timeout: bool) -> u16 {
    use OpKind::*;
    let is_labelled = matches!(kind, Step | Await);
    let tries = matches!(kind, TryLock | TryReadLock | TryWriteLock | SemTryWait | TryJoin);
    let polls = tries | matches!(kind, Yield | Sleep | Load | Read | Update) | needs_timeout;
    if is_labelled { flag::LABELLED } else { u16::from(polls) * flag::POLLING }
}

#[inline]
fn conclude(cx: &Cx, traits: &mut Traits, observed: Fingerprint, rest: Fingerprint) -> Identity {
    traits.readings.clear();
    traits.readings.extend(cx.properties.iter().map(properties::Property::reading));
    // A predicate may read more than is observed.
    let readings = traits.readings.iter().fold(0u64, |sum, reading| sum.wrapping_add(mix(reading.bits(), 0)));
    Identity { fingerprint: rest.then(observed).and(readings), observed: observed.short(), steps: steps(cx) as u32 }
}
