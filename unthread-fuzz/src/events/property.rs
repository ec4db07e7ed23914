//! `--property`: a formula that turns a passing run into a failing one.

use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use anyhow::{Context, Result};
use unthread_engine::format::ending::{Ending, Stop};
use unthread_engine::format::facts::Facts;
use unthread_engine::format::report::{Annotation, Report, Role};
use unthread_engine::model::event::Event;
use unthread_engine::server::protocol::Finished;

use super::order::Ordered;
use super::{ensure_whole, marking_slots};
use crate::launch::{Judge, ProcessLog, Recording, quote};
use crate::logic::{Cut, DEFAULT_MAX_WIDTH, Formula, check};

/// How many of a witness's marks a report lists.
const LISTED_MARKS: usize = 12;

#[derive(Debug)]
pub struct Property {
    path: PathBuf,
    formula: Formula,
    /// The formula's propositions that no run has marked, once a run has been judged.
    unseen: Mutex<Option<Vec<String>>>,
}

/// A run in which the formula is false.
struct Violation {
    run: Ordered,
    witness: Option<Cut>,
}

impl Judge for Property {
    fn option(&self) -> Option<String> {
        Some(format!("--property={}", quote(&self.path)))
    }

    fn judge_run(&self, run: &mut Finished) -> Result<()> {
        self.violation(&mut run.facts, &run.events).map(drop)
    }

    /// Each process that marked events is judged, and the first that fails becomes the culprit.
    fn judge(&self, recording: &mut Recording) -> Result<()> {
        if recording.processes.is_empty() {
            recording.processes.push(ProcessLog { path: Vec::new(), report: None, events: Vec::new() });
        }
        let marking = marking_slots(recording);
        for slot in if marking.is_empty() { vec![0] } else { marking } {
            let log = &mut recording.processes[slot];
            if let Some(violation) = self.violation(&mut recording.facts, &log.events)? {
                self.explain(&violation, log.report.get_or_insert_default());
                recording.culprit = Some(slot);
            }
        }
        Ok(())
    }

    fn warnings(&self) -> Vec<String> {
        let unseen = self.unseen.lock().unwrap_or_else(PoisonError::into_inner);
        let warning = |name| format!("no run marked the proposition `{name}`, so it was false everywhere");
        unseen.iter().flatten().map(warning).collect()
    }
}

impl Property {
    pub fn read(path: &Path) -> Result<Property> {
        Ok(Property { formula: Formula::read(path)?, path: path.into(), unseen: None.into() })
    }

    /// A run that fails by itself, or that is dropped, keeps its ending.
    fn violation(&self, facts: &mut Facts, events: &[Event]) -> Result<Option<Violation>> {
        if facts.ending != Ending::Exited(0) {
            return Ok(None);
        }
        let judged = || {
            ensure_whole(facts.flags)?;
            let run = Ordered::of(events, None)?;
            anyhow::Ok((check(&run.trace, &self.formula, DEFAULT_MAX_WIDTH)?, run))
        };
        let (outcome, run) = judged().with_context(|| format!("cannot judge {}", self.path.display()))?;
        let mut unseen = self.unseen.lock().unwrap_or_else(PoisonError::into_inner);
        unseen.get_or_insert_with(|| outcome.unmentioned.clone()).retain(|name| outcome.unmentioned.contains(name));
        if outcome.verdict {
            return Ok(None);
        }
        (facts.ending, facts.signature) = (Ending::Stopped(Stop::Property), 0);
        Ok(Some(Violation { run, witness: outcome.witness }))
    }

    fn explain(&self, Violation { run, witness }: &Violation, report: &mut Report) {
        report.headline = format!("property: the formula in {} is false", self.path.display());
        let mut marks = Vec::new();
        for event in witness.iter().flat_map(|cut| cut.events(&run.trace)) {
            if let Ok(at) = run.marks.binary_search_by_key(&event.index, |mark| mark.index) {
                let names: Vec<_> = event.propositions().into_iter().flatten().collect();
                marks.push((&run.marks[at], format!("{{{}}}", names.join(", "))));
            }
        }
        for (rank, (mark, set)) in marks.iter().enumerate().rev() {
            let is_latest = || marks[rank + 1..].iter().all(|(later, _)| later.thread != mark.thread);
            if let Some(site) = mark.site.filter(|_| set != "{}" && is_latest()) {
                let text = format!("marks {set} after this");
                let annotation =
                    Annotation { role: Role::Culprit, thread: mark.thread, text, object: None, stack: vec![site] };
                report.annotations.insert(0, annotation);
            }
        }
        if !marks.is_empty() {
            let skipped = marks.len().saturating_sub(LISTED_MARKS);
            let listed = marks[skipped..].iter().map(|(mark, set)| match report.threads.get(mark.thread.index()) {
                Some(thread) => format!("{thread} {set}"),
                None => set.clone(),
            });
            let order: Vec<_> = (skipped > 0).then(|| "...".into()).into_iter().chain(listed).collect();
            report
                .help
                .push(format!("this run's synchronisation lets the events come in this order: {}", order.join(", ")));
        }
        report.help.push("`unthread trace --format poet` writes the run for `unthread check`".into());
    }
}
