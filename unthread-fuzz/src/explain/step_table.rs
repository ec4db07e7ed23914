//! The few steps of a run that matter, as a table.

use std::collections::BTreeSet;

use unthread_engine::format::report::Role;
use unthread_engine::model::event::{flag, text};
use unthread_engine::model::{ChoiceKind, OpKind};

use super::annotated::{AnnotatedTrace, Step};
use crate::terminal::counted;

/// A run with no more steps is shown whole.
const FEW_STEPS: usize = 20;
/// A run with labels is a model's counterexample, in which every step counts.
const FEW_LABELLED_STEPS: usize = 200;
/// Only the last so many perturbations are shown.
const MOST_PERTURBATIONS: usize = 6;
const LAST_STEPS: usize = 3;
/// A wider cell pushes its own row out of line, and not all the others.
const WIDEST_CELL: usize = 60;

/// Whether the step is a perturbation: a preemption, an interruption, an early timer, a spurious result, a stale
/// load or a fault.
pub fn is_perturbation(step: &Step) -> bool {
    step.has(flag::PREEMPTS | flag::EARLY | flag::INTERRUPTED)
        || [ChoiceKind::Spurious, ChoiceKind::WeakFailure, ChoiceKind::Store]
            .into_iter()
            .chain(ChoiceKind::FAULTS)
            .any(|asked| step.answers(asked))
}

/// The indices of the steps to show, given those that decide the failure.
fn selection(trace: &AnnotatedTrace, deciding: &[usize]) -> BTreeSet<usize> {
    let steps = &trace.steps;
    let labelled = trace.loop_start.is_some() || steps.iter().any(|step| step.texts(text::LABEL).next().is_some());
    let whole = if labelled { FEW_LABELLED_STEPS } else { FEW_STEPS };
    let last = if steps.len() <= whole || labelled { whole } else { LAST_STEPS };
    let mut shown: BTreeSet<usize> = (steps.len().saturating_sub(last)..steps.len()).collect();
    let perturbations = (0..steps.len()).rev().filter(|&index| is_perturbation(&steps[index])).take(MOST_PERTURBATIONS);
    for index in perturbations.chain(deciding.iter().copied()).chain(trace.loop_start) {
        shown.extend(index.saturating_sub(2)..(index + 2).min(steps.len()));
    }
    for annotation in trace.report.annotations.iter().take(FEW_STEPS) {
        shown.extend(steps.iter().rposition(|step| step.thread == annotation.thread));
        // The last uses of the object: who took the lock, or whose wake-up came too soon.
        if let Some(object) =
            annotation.object.as_ref().filter(|_| matches!(annotation.role, Role::Waiting | Role::Culprit))
        {
            shown.extend((0..steps.len()).rev().filter(|&index| steps[index].op.object == object.address).take(2));
        }
    }
    // Leaving out one step saves nothing.
    shown.extend(shown.contains(&1).then_some(0));
    let gaps: Vec<usize> = shown.iter().filter(|&index| shown.contains(&(index + 2))).map(|index| index + 1).collect();
    shown.extend(gaps);
    shown
}

/// A row for each step that matters, and for each preemption.
pub fn table(trace: &AnnotatedTrace, deciding: &[usize]) -> Vec<String> {
    let mut rows = Vec::new();
    let aside = |words: String| [String::new(), String::new(), words, String::new()];
    rows.extend(trace.phrases(&trace.prologue).into_iter().map(aside));
    let mut next = 0;
    for index in selection(trace, deciding) {
        let step = &trace.steps[index];
        if index > next {
            rows.push(aside(format!("... {}", counted((index - next) as u64, "step"))));
        }
        next = index + 1;
        let stopped = trace.running_before(index);
        if step.has(flag::PREEMPTS) && stopped != step.thread {
            let (action, place) = match trace.next_of(stopped, index) {
                Some(next) => (format!("is preempted {}", trace.moment(next)), trace.place(next)),
                None => ("is preempted".into(), String::new()),
            };
            rows.push([String::new(), trace.title(stopped), action, place]);
        }
        if trace.loop_start == Some(index) {
            rows.push(aside("--- the steps from here on repeat for ever ---".into()));
        }
        let says_nothing = step.op.kind == OpKind::Resume && step.details.is_empty() && stopped == step.thread;
        if !says_nothing || deciding.contains(&index) {
            let number = format!("{}{}", if deciding.contains(&index) { "> " } else { "" }, index + 1);
            rows.push([number, trace.title(step.thread), trace.account(step), trace.place(step)]);
        }
    }
    let culprits = trace.report.annotations.iter().filter(|annotation| annotation.role == Role::Culprit);
    for annotation in
        culprits.filter(|annotation| annotation.thread.index() < trace.threads.len() && !trace.steps.is_empty())
    {
        rows.push([
            String::new(),
            trace.title(annotation.thread),
            trace.predicate(annotation),
            trace.place_of(&annotation.stack),
        ]);
    }
    // The excerpts above have named the file.
    let file = |row: &[String; 4]| {
        row[3].rsplit_once(':').filter(|(_, line)| line.parse::<u32>().is_ok()).map(|(file, _)| file.to_owned())
    };
    let files: BTreeSet<_> = rows.iter().filter(|row| !row[3].is_empty()).map(file).collect();
    if let [Some(file)] = &Vec::from_iter(files)[..]
        && !(trace.report.annotations.is_empty() && deciding.is_empty())
    {
        rows.iter_mut().for_each(|row| row[3] = row[3].replace(&format!("{file}:"), "line "));
    }
    let width = |column: usize| {
        rows.iter().map(|row| row[column].chars().count()).filter(|&width| width <= WIDEST_CELL).max().unwrap_or(0)
    };
    let [numbers, threads, actions] = [0, 1, 2].map(width);
    let line = |[number, thread, action, place]: &[String; 4]| {
        format!("  {number:>numbers$}  {thread:threads$}  {action:actions$}  {place}").trim_end().to_owned()
    };
    rows.iter().map(line).collect()
}
