//! Replays a counterexample: checks that its loop closes, is fair, and violates the property.

use alloc::format;
use alloc::vec::Vec;

use unthread_engine::format::ending::Stop;
use unthread_engine::format::report::{Report, Role};
use unthread_engine::format::schedule::Schedule;
use unthread_engine::model::Fingerprint;
use unthread_engine::model::event::text;
use unthread_engine::strategy::states::notes::Traits;
use unthread_engine::strategy::states::{Claim, Kind, Monitor};

use super::{identity, properties, steps};
use crate::runtime::{config, explain, me, model};
use crate::sys::global::Global;

/// What the loop has shown so far. Threads are bits, by slot.
struct Lap {
    first: Fingerprint,
    moved: u64,
    always_weak: u64,
    sometimes_strong: u64,
    /// For each property, whether the loop violates it.
    violates: Vec<bool>,
}

static CLAIM: Global<Option<Claim>> = Global::new(None);
static LAP: Global<Option<Lap>> = Global::new(None);

pub fn of_schedule(schedule: &Schedule) -> Option<Claim> {
    let part = schedule.part(&config::get().process);
    let lasso = part.and_then(|part| Some((part.loop_start? as u64, part.steps.len() as u64)));
    Some(Claim { property: schedule.property.clone()?, lasso })
}

pub fn begin(claim: Claim) {
    *CLAIM.get() = Some(claim);
}

/// Whether this run judges the property with this name.
pub fn covers(name: &str) -> bool {
    CLAIM.get().as_ref().is_none_or(|claim| claim.property == name)
}

pub fn is_under_way() -> bool {
    CLAIM.get().as_ref().is_some_and(|claim| claim.lasso.is_none_or(|(_, end)| steps() <= end))
}

pub fn between_steps() {
    let Some(Claim { property, lasso: Some((start, end)) }) = CLAIM.get() else { return };
    if !(*start..=*end).contains(&steps()) {
        return;
    }
    let mut traits = Traits::default();
    let fingerprint = identity::describe(&mut traits).fingerprint;
    let owing = properties::all().iter().map(|property| (property.kind, property.monitor == Monitor::Owing));
    let lap = LAP.get().get_or_insert_with(|| {
        let remark = if start == end { "from here on no thread moves" } else { "the loop begins here" };
        model().threads.log.push_text(text::REMARK, me(), remark.as_bytes());
        let violates = owing.clone().map(|(_, owing)| owing).collect();
        Lap { first: fingerprint, moved: 0, always_weak: u64::MAX, sometimes_strong: 0, violates }
    });
    if steps() > *start {
        lap.moved |= identity::bit_of(me());
    }
    lap.always_weak &= traits.weak;
    lap.sometimes_strong |= traits.strong;
    for (violates, (kind, owing)) in lap.violates.iter_mut().zip(owing) {
        *violates = if Kind::fails_once_a_loop(kind) { *violates || owing } else { *violates && owing };
    }
    if steps() == *end && fingerprint == lap.first && (lap.always_weak | lap.sometimes_strong) & !lap.moved == 0 {
        conclude(property, &lap.violates, *end - *start, traits.enabled);
    }
}

/// The run has gone round a fair loop. Returns if that violates nothing, as after a repair.
fn conclude(name: &str, violates: &[bool], length: u64, enabled: u64) {
    let how = match length {
        0 if enabled == 0 => "no thread can move any more".into(),
        0 => "the threads that can move are unfair, so they may stop here for ever".into(),
        1 => "the last step repeats for ever".into(),
        _ => format!("the last {length} steps repeat for ever, which is fair to every thread"),
    };
    let mut named = properties::all().iter().zip(violates).filter(|(property, _)| property.name == name);
    if let Some((property, _)) = named.find(|&(_, &violates)| violates) {
        property.fail(&format!("{how}, and {}", property.lack()));
    }
    let mut report = Report::new(match name {
        Claim::TERMINATION => "livelock: the program need not end",
        Claim::PROGRESS => "livelock: threads poll, and nothing that they observe can change any more",
        _ => return,
    });
    let unfinished = model().threads.ids().filter(|&id| !model().threads[id].finished);
    let annotation = |id| explain::annotation(Role::Waiting, id, format!("stays at {}", identity::next_step(id)), None);
    report.annotations.extend(unfinished.map(annotation));
    properties::stop(Stop::Livelock, report, &how)
}
