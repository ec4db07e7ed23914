//! The few steps of a run that matter, as a table.

use std::collections::BTreeSet;

use unthread_engine::format::report::Role;
use unthread_engine::model::event::{flag, text};
use unthread_engine::model::{ChoiceKind, OpKind};

use super::story::{Step, Story};
use crate::terminal::counted;

/// A run with no more steps is shown whole.
const FEW_STEPS: usize = 20;
/// A run with labels is a model's counterexample, in which every step counts.
const FEW_LABELLED_STEPS: usize = 200;
/// Of more surprises than this, the last are shown.
const MOST_SURPRISES: usize = 6;
const LAST_STEPS: usize = 3;
/// A wider cell pushes its own row out of line, and not all the others.
const WIDEST_CELL: usize = 60;

/// Whether something happened at this step that few programmers expect.
pub fn is_surprise(step: &Step) -> bool {
    step.has(flag::PREEMPTS | flag::EARLY | flag::INTERRUPTED)
        || [ChoiceKind::Spurious, ChoiceKind::WeakFailure, ChoiceKind::Store]
            .into_iter()
            .any(|asked| step.answers(asked))
}

/// The indices of the steps to show, given those that decide the failure.
fn selection(story: &Story, deciding: &[usize]) -> BTreeSet<usize> {
    let steps = &story.steps;
    let labelled = story.loop_start.is_some() || steps.iter().any(|step| step.texts(text::LABEL).next().is_some());
    let whole = if labelled { FEW_LABELLED_STEPS } else { FEW_STEPS };
    let last = if steps.len() <= whole || labelled { whole } else { LAST_STEPS };
    let mut shown: BTreeSet<usize> = (steps.len().saturating_sub(last)..steps.len()).collect();
    let surprises = (0..steps.len()).rev().filter(|&index| is_surprise(&steps[index])).take(MOST_SURPRISES);
    for index in surprises.chain(deciding.iter().copied()).chain(story.loop_start) {
        shown.extend(index.saturating_sub(2)..(index + 2).min(steps.len()));
    }
    for annotation in story.report.annotations.iter().take(FEW_STEPS) {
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
pub fn table(story: &Story, deciding: &[usize]) -> Vec<String> {
    let mut rows = Vec::new();
    let aside = |words: String| [String::new(), String::new(), words, String::new()];
    rows.extend(story.phrases(&story.prologue).into_iter().map(aside));
    let mut next = 0;
    for index in selection(story, deciding) {
        let step = &story.steps[index];
        if index > next {
            rows.push(aside(format!("... {}", counted((index - next) as u64, "step"))));
        }
        next = index + 1;
        let stopped = story.running_before(index);
        if step.has(flag::PREEMPTS) {
            let (action, place) = match story.next_of(stopped, index) {
                Some(next) => (format!("is preempted {}", story.moment(next)), story.place(next)),
                None => ("is preempted".into(), String::new()),
            };
            rows.push([String::new(), story.title(stopped), action, place]);
        }
        if story.loop_start == Some(index) {
            rows.push(aside("--- the steps from here on repeat for ever ---".into()));
        }
        let says_nothing = step.op.kind == OpKind::Resume && step.details.is_empty() && stopped == step.thread;
        if !says_nothing || deciding.contains(&index) {
            let number = format!("{}{}", if deciding.contains(&index) { "> " } else { "" }, index + 1);
            rows.push([number, story.title(step.thread), story.account(step), story.place(step)]);
        }
    }
    let culprits = story.report.annotations.iter().filter(|annotation| annotation.role == Role::Culprit);
    for annotation in
        culprits.filter(|annotation| annotation.thread.index() < story.threads.len() && !story.steps.is_empty())
    {
        rows.push([
            String::new(),
            story.title(annotation.thread),
            story.predicate(annotation),
            story.place_of(&annotation.stack),
        ]);
    }
    // The excerpts above have named the file.
    let file = |row: &[String; 4]| {
        row[3].rsplit_once(':').filter(|(_, line)| line.parse::<u32>().is_ok()).map(|(file, _)| file.to_owned())
    };
    let files: BTreeSet<_> = rows.iter().filter(|row| !row[3].is_empty()).map(file).collect();
    if let [Some(file)] = &Vec::from_iter(files)[..]
        && !(story.report.annotations.is_empty() && deciding.is_empty())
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
