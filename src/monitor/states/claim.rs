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
use crate::cx::Cx;
use crate::sched::{config, explain, me};

/// What the loop has shown so far. Threads are bits, by slot.
struct Lap {
    first: Fingerprint,
    moved: u64,
    always_weak: u64,
    sometimes_strong: u64,
    /// For each property, whether the loop violates it.
    violates: Vec<bool>,
}

/// The counterexample that this run replays, if any.
pub struct Replay {
    claim: Option<Claim>,
    lap: Option<Lap>,
}

impl Replay {
    pub const NEW: Replay = Replay { claim: None, lap: None };
}

pub fn of_schedule(schedule: &Schedule) -> Option<Claim> {
    let part = schedule.part(config::process());
    let lasso = part.and_then(|part| Some((part.loop_start? as u64, part.steps.len() as u64)));
    Some(Claim { property: schedule.property.clone()?, lasso })
}

pub fn begin(cx: &mut Cx, claim: Claim) {
    cx.claim.claim = Some(claim);
}

/// Whether this run judges the property with this name.
pub fn covers(cx: &Cx, name: &str) -> bool {
    cx.claim.claim.as_ref().is_none_or(|claim| claim.property == name)
}

pub fn is_under_way(cx: &Cx) -> bool {
    cx.claim.claim.as_ref().is_some_and(|claim| claim.lasso.is_none_or(|(_, end)| steps(cx) <= end))
}

pub fn between_steps(cx: &mut Cx) {
    let Some(Claim { lasso: Some((start, end)), .. }) = cx.claim.claim else { return };
    let (step, my_bit) = (steps(cx), identity::bit_of(cx, me()));
    if !(start..=end).contains(&step) {
        return;
    }
    let mut traits = Traits::default();
    let fingerprint = identity::describe(cx, &mut traits).fingerprint;
    let owing = cx.properties.iter().map(|property| (property.kind, property.monitor == Monitor::Owing));
    let lap = cx.claim.lap.get_or_insert_with(|| {
        let remark = if start == end { "from here on no thread moves" } else { "the loop begins here" };
        cx.model.threads.log.push_text(text::REMARK, me(), remark.as_bytes());
        let violates = owing.clone().map(|(_, owing)| owing).collect();
        Lap { first: fingerprint, moved: 0, always_weak: u64::MAX, sometimes_strong: 0, violates }
    });
    if step > start {
        lap.moved |= my_bit;
    }
    lap.always_weak &= traits.weak;
    lap.sometimes_strong |= traits.strong;
    for (violates, (kind, owing)) in lap.violates.iter_mut().zip(owing) {
        *violates = if Kind::fails_once_a_loop(kind) { *violates || owing } else { *violates && owing };
    }
    if step == end && fingerprint == lap.first && (lap.always_weak | lap.sometimes_strong) & !lap.moved == 0 {
        let violates = lap.violates.clone();
        let property = cx.claim.claim.as_ref().map(|claim| claim.property.clone()).unwrap_or_default();
        conclude(cx, &property, &violates, end - start, traits.enabled);
    }
}

/// The run has gone round a fair loop. Returns if that violates nothing, as after a repair.
fn conclude(cx: &mut Cx, name: &str, violates: &[bool], length: u64, enabled: u64) {
    let how = match length {
        0 if enabled == 0 => "no thread can move any more".into(),
        0 => "the threads that can move are unfair, so they may stop here for ever".into(),
        1 => "the last step repeats for ever".into(),
        _ => format!("the last {length} steps repeat for ever, which is fair to every thread"),
    };
    let mut named = cx.properties.iter().zip(violates).filter(|(property, _)| property.name == name);
    if let Some((property, _)) = named.find(|&(_, &violates)| violates) {
        properties::stop(cx, Stop::Property, property.violation(), &format!("{how}, and {}", property.lack()));
    }
    let mut report = Report::new(match name {
        Claim::TERMINATION => "livelock: the program need not end",
        Claim::PROGRESS => "livelock: threads poll, and nothing that they observe can change any more",
        _ => return,
    });
    let unfinished = cx.model.threads.ids().filter(|&id| !cx.model.threads[id].finished);
    let annotation =
        |id| explain::annotation(cx, Role::Waiting, id, format!("stays at {}", identity::next_step(cx, id)), None);
    report.annotations.extend(unfinished.map(annotation));
    properties::stop(cx, Stop::Livelock, report, &how)
}
