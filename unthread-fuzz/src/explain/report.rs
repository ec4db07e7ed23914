//! The report on a failure, in the style of a compiler's diagnostic.

use std::ffi::CStr;

use annotate_snippets::{Element, Group, Level, Renderer};
use unthread_engine::format::channel::fact;
use unthread_engine::format::checks::CheckKind;
use unthread_engine::format::checks::without_colours;
use unthread_engine::format::ending::{Ending, Stop};
use unthread_engine::format::report::{Annotation, Role};
use unthread_engine::format::schedule::process_name;
use unthread_engine::model::event::flag;
use unthread_engine::model::settings::format_duration;
use unthread_engine::model::{ChoiceKind, OpKind};

use super::annotated::{AnnotatedTrace, SourceFile, Step};
use super::delay::Delay;
use super::excerpt::{SourceLabel, excerpt_at, excerpts, line_of_text};
use super::failed_check::{self, checks_of};
use super::pair::Pair;
use super::{faults, remedy, step_table};
use crate::launch::{Recording, Target};
use crate::symbols::{Frame, debug_information_hint};
use crate::terminal::{counted, printable};

/// Source lines are cut only when they are longer than this.
const WIDTH: usize = 160;
const MOST_ANNOTATIONS: usize = 16;
const MOST_OTHER_CHECKS: usize = 4;
const MOST_FAULTS: usize = 6;
const MOST_CALLS: usize = 8;
const OUTPUT_LINES: usize = 8;
const OUTPUT_WIDTH: usize = 400;

/// An event that few programmers expect: a test for it, its description, and the flag that rules it out.
type Oddity = (fn(&Step) -> bool, &'static str, &'static str);

const ODDITIES: [Oddity; 4] = [
    (
        |step| step.has(flag::EARLY),
        "a timer that fires while other threads could run, as on a busy machine",
        "--slack 0",
    ),
    (|step| step.answers(ChoiceKind::Spurious), "a spurious wake-up, which POSIX allows", "--no-spurious"),
    (|step| step.answers(ChoiceKind::WeakFailure), "a weak compare-exchange that fails for no reason", "--no-spurious"),
    (|step| step.answers(ChoiceKind::Store), "a load that sees a stale value, which C11 allows", "--memory-model sc"),
];

struct Section {
    group: Group<'static>,
    /// Shown as they are, below the group.
    lines: Vec<String>,
}

#[derive(Default)]
pub struct Diagnostic {
    sections: Vec<Section>,
    /// Every place that is shown.
    frames: Vec<Frame>,
    /// The process and the steps whose order decides the failure.
    decision: Option<(Vec<u32>, Vec<usize>)>,
}

/// What failed, in one line.
pub fn headline(recording: &Recording) -> String {
    let stated = recording.culprit_report().map(|report| printable(&report.headline));
    checks_of(recording)
        .first()
        .map(|check| failed_check::headline(check, recording))
        .or(stated.filter(|headline| !headline.is_empty()))
        .unwrap_or_else(|| {
            match recording.facts.ending {
                Ending::Exited(status) => format!("the program exited with status {status}"),
                Ending::Signalled(signal) => {
                    // SAFETY: `strsignal` gives a string for any number, which is copied before the next call.
                    let name =
                        unsafe { CStr::from_ptr(libc::strsignal(signal.into())) }.to_string_lossy().to_lowercase();
                    format!("the program was killed by signal {signal} ({name})")
                }
                Ending::Stopped(stop) => format!("the run was stopped: {}", stop.kind()),
                Ending::TimedOut => {
                    format!(
                        "the run was still going after {}",
                        format_duration(recording.elapsed.as_secs().max(1) * 1_000_000_000)
                    )
                }
            }
        })
}

impl Diagnostic {
    /// `decision` has the pair of operations that decides the failure, and the run with them in the other order.
    pub(super) fn new(
        target: &Target,
        failure: &Recording,
        delay: Option<Delay>,
        decision: Option<(&Pair, &Recording)>,
    ) -> Diagnostic {
        let traces = AnnotatedTrace::all(failure);
        let culprit = traces.iter().find(|trace| trace.is_culprit);
        let mut diagnostic = Diagnostic::default();
        let is_bug = !matches!(failure.facts.ending, Ending::Stopped(stop) if !stop.is_bug());
        let delay = delay.filter(|_| is_bug).and_then(|delay| {
            let trace = traces.iter().find(|trace| trace.process == delay.process && delay.step < trace.steps.len())?;
            Some((delay, trace))
        });
        diagnostic.add_failure(target, failure, culprit, delay);
        diagnostic.add_other_waits(&traces);
        diagnostic.add_faults(failure, &traces);
        if let Some((pair, passing)) = decision
            && let Some(trace) = traces.iter().find(|trace| trace.process == pair.process)
            && let Some(other_run) =
                AnnotatedTrace::all(passing).iter().find(|other_run| other_run.process == pair.process)
        {
            diagnostic.decision =
                diagnostic.add_pair(pair, trace, other_run).map(|steps| (pair.process.clone(), steps));
        }
        let check_place = checks_of(failure).first().and_then(|check| check.location.clone());
        // A run that could not be carried out says nothing about the program's threads.
        if !matches!(failure.facts.ending, Ending::Stopped(stop) if !stop.is_bug() && stop != Stop::Diverged) {
            for trace in &traces {
                let deciding = diagnostic.deciding_steps(&trace.process).to_vec();
                let matters =
                    trace.is_culprit || !deciding.is_empty() || trace.steps.iter().any(step_table::is_perturbation);
                if matters || traces.len() == 1 || trace.is_order() {
                    diagnostic.add_steps(trace, &deciding);
                    // After a failed check, the last step is only the framework's clean-up.
                    let last = trace.steps.last().filter(|_| check_place.is_none());
                    diagnostic.frames.extend(last.map(|step| trace.frame(step)));
                }
            }
        }
        diagnostic.add_output("stdout", &failure.stdout, check_place.as_ref());
        diagnostic.add_output("stderr", &failure.stderr, check_place.as_ref());
        diagnostic.add_advice(failure, &traces);
        diagnostic
    }

    /// The indices of the steps of a process whose order decides the failure.
    pub fn deciding_steps(&self, process: &[u32]) -> &[usize] {
        self.decision.as_ref().filter(|(decided, _)| decided == process).map_or(&[], |(_, steps)| steps)
    }

    /// The text for JSON, which does not begin with our name.
    pub fn message(&self) -> String {
        self.render(false).trim_start_matches("unthread: ").into()
    }

    /// The text, without a line end after it.
    pub fn render(&self, colour: bool) -> String {
        let renderer = if colour { Renderer::styled() } else { Renderer::plain() }.term_width(WIDTH);
        let mut text = String::new();
        let mut was_short = false;
        for Section { group, lines } in &self.sections {
            let head = renderer.render(std::slice::from_ref(group));
            let is_short = lines.is_empty() && !head.contains('\n');
            if !text.is_empty() {
                text += if was_short && is_short { "\n" } else { "\n\n" };
            }
            text += &head;
            text.extend(lines.iter().flat_map(|line| ["\n", line]));
            was_short = is_short;
        }
        text
    }

    fn add(&mut self, level: Level<'static>, title: String, lines: Vec<String>) {
        self.sections.push(Section { group: Group::with_title(level.primary_title(title)), lines });
    }

    fn add_failure(
        &mut self,
        target: &Target,
        failure: &Recording,
        culprit: Option<&AnnotatedTrace>,
        delay: Option<(Delay, &AnnotatedTrace)>,
    ) {
        let held_back =
            delay.as_ref().map(|(delay, trace)| format!(", with a {} held back for {}", trace.noun(), delay.length()));
        let title = headline(failure) + &held_back.unwrap_or_default();
        let mut group = Group::with_title(Level::ERROR.with_name("unthread").primary_title(title));
        let crash = culprit.and_then(|trace| Some(trace.calls(&trace.report.annotations.first()?.stack)[0].clone()));
        let checks = checks_of(failure);
        // The stack of an abort shows the same line, and the callers too.
        let has_stack = crash.is_some_and(|frame| frame.is_users && frame.location.is_some())
            && !matches!(failure.facts.ending, Ending::Exited(..128));
        if let Some(check) = checks.first().filter(|_| !has_stack)
            && let Some(location) = failed_check::location(check, target)
        {
            let label = if check.kind == CheckKind::Panic { "a thread panics" } else { "this check fails" };
            group = group.elements(excerpt_at(location, label));
        }
        if let Some(trace) = culprit {
            let annotations = &trace.report.annotations[..trace.report.annotations.len().min(MOST_ANNOTATIONS)];
            let marks: Vec<SourceLabel> = annotations.iter().map(|annotation| label_of(trace, annotation)).collect();
            group = group.elements(excerpts(&marks));
            self.frames.extend(marks.into_iter().map(|mark| mark.frame));
            group = group.elements(
                annotations.iter().filter_map(|annotation| callers(trace, annotation)).map(|line| line_of_text(&line)),
            );
            if let more @ 1.. = trace.report.annotations.len() - annotations.len() {
                group = group.element(line_of_text(&format!("and {more} more, which `unthread trace` lists")));
            }
            if !trace.process.is_empty() {
                let process = trace.of_process().replace(" of ", "");
                group = group.element(line_of_text(&format!("this is in {process}, a descendant of the command")));
            }
        }
        group = group.elements(delay.iter().flat_map(|(delay, trace)| describe_delay(delay, trace)));
        let others: Vec<_> = checks.iter().skip(1).filter(|check| check.kind != CheckKind::LastLine).collect();
        for check in others.iter().take(MOST_OTHER_CHECKS) {
            let place = failed_check::location(check, target).map(|at| format!(" at {at}")).unwrap_or_default();
            group = group.element(line_of_text(&format!("also in this run{place}: {}", failed_check::message(check))));
        }
        if let more @ 1.. = others.len().saturating_sub(MOST_OTHER_CHECKS) {
            group = group.element(line_of_text(&format!("and {more} more, which a replay prints")));
        }
        self.sections.push(Section { group, lines: Vec::new() });
    }

    /// What the other processes of a deadlock wait for.
    fn add_other_waits(&mut self, traces: &[AnnotatedTrace]) {
        for trace in traces.iter().filter(|trace| !trace.is_culprit).take(MOST_ANNOTATIONS) {
            let waits = trace.report.annotations.iter().filter(|annotation| annotation.role == Role::Waiting);
            let marks: Vec<SourceLabel> = waits.take(MOST_ANNOTATIONS).map(|it| label_of(trace, it)).collect();
            if !marks.is_empty() {
                let title = format!("process {} waits too", process_name(&trace.process));
                let group = Level::NOTE.primary_title(title).elements(excerpts(&marks));
                self.sections.push(Section { group, lines: Vec::new() });
            }
        }
    }

    fn add_faults(&mut self, failure: &Recording, traces: &[AnnotatedTrace]) {
        let all = faults::with_calls(failure, traces);
        // The latest faults are nearest to the failure.
        let shown = &all[all.len().saturating_sub(MOST_FAULTS)..];
        let (mut marks, mut stacks) = (Vec::new(), Vec::new());
        for (fault, calls) in shown {
            let label = format!("in thread {}, `{}` {}", fault.thread, fault.call, fault.result);
            marks.push(SourceLabel { frame: calls[0].clone(), label, primary: true, context: (0, 1) });
            stacks.extend(
                (calls.len() > 1).then(|| line_of_text(&format!("`{}` is called in {}", fault.call, chain(calls)))),
            );
        }
        if !all.is_empty() {
            let rest =
                if shown.len() < all.len() { "; these are the last, and `unthread trace` lists all" } else { "" };
            let title = format!("this run has {}{rest}", counted(all.len() as u64, "injected fault"));
            let group = Level::NOTE.primary_title(title).elements(excerpts(&marks)).elements(stacks);
            self.sections.push(Section { group, lines: Vec::new() });
            self.frames.extend(marks.into_iter().map(|mark| mark.frame));
        }
    }

    /// Gives the indices of the pair's steps in the failing run.
    fn add_pair(&mut self, pair: &Pair, trace: &AnnotatedTrace, other_run: &AnnotatedTrace) -> Option<Vec<usize>> {
        let (first, second) = (trace.steps.get(pair.first)?, other_run.steps.get(pair.second)?);
        let first_words = trace.sentence(first);
        trace.share_names(other_run);
        let overtaken = pair.second.checked_sub(pair.first)?;
        let own = (pair.first..trace.steps.len()).filter(|&index| trace.steps[index].thread == second.thread);
        let later = own.into_iter().nth(overtaken).filter(|&index| trace.steps[index].op.site == second.op.site);
        let second_words = format!("{} {}", other_run.subject(second.thread), other_run.intent(second));
        let marks = [(trace.frame(first), first_words), (other_run.frame(second), second_words)];
        let marks = [("first: ", &marks[0]), ("second: ", &marks[1])].map(|(order, (frame, words))| SourceLabel {
            frame: frame.clone(),
            label: format!("{order}{words}"),
            primary: true,
            context: (2, 2),
        });
        let title = format!(
            "the order of these two operations{} decides it; the other way round, the run passes",
            if trace.is_order() { String::new() } else { trace.of_process() }
        );
        let stacks = [("first", trace.calls(&first.stack)), ("second", other_run.calls(&second.stack))];
        let stacks = stacks.iter().filter(|(_, calls)| calls.len() > 1);
        let stacks = stacks.map(|(order, calls)| line_of_text(&format!("the {order} is in {}", chain(calls))));
        let group = Level::NOTE.primary_title(title).elements(excerpts(&marks)).elements(stacks);
        self.sections.push(Section { group, lines: Vec::new() });
        self.frames.extend(marks.map(|mark| mark.frame));
        Some([pair.first].into_iter().chain(later).collect())
    }

    fn add_steps(&mut self, trace: &AnnotatedTrace, deciding: &[usize]) {
        let table = step_table::table(trace, deciding);
        if table.is_empty() {
            return;
        }
        let preemptions = match trace.preemptions() {
            0 => "no preemption".into(),
            count => counted(count as u64, "preemption"),
        };
        let steps = counted(trace.steps.len() as u64, "step");
        self.add(Level::NOTE, format!("the schedule{} has {steps} and {preemptions}", trace.of_process()), table);
    }

    /// Shows the last lines, or those from the message of the failed check on if a summary has pushed that out.
    fn add_output(&mut self, stream: &str, bytes: &[u8], check_place: Option<&(String, u32)>) {
        let text = without_colours(bytes);
        let lines: Vec<&str> = text.trim_end().lines().collect();
        let shown = |line: &&str| {
            let kept: String = line.replace('\t', "    ").chars().take(OUTPUT_WIDTH).collect();
            format!("  | {}{}", printable(&kept), if line.chars().nth(OUTPUT_WIDTH).is_some() { "..." } else { "" })
        };
        let end = lines.len().saturating_sub(OUTPUT_LINES);
        let message = check_place.and_then(|(file, line)| {
            let spellings = [format!("{file}:{line}:"), format!("{file}({line}):")];
            lines[..end].iter().rposition(|text| spellings.iter().any(|place| text.contains(place)))
        });
        let title = match message {
            Some(_) => format!("the program's {stream} at the failed check"),
            None if end > 0 => format!("the end of the program's {stream}"),
            None => format!("the program's {stream}"),
        };
        if !lines.is_empty() {
            self.add(
                Level::NOTE,
                title,
                lines[message.unwrap_or(end)..].iter().take(OUTPUT_LINES).map(shown).collect(),
            );
        }
    }

    fn add_advice(&mut self, failure: &Recording, traces: &[AnnotatedTrace]) {
        let mut advice = Vec::new();
        let is_bug = !matches!(failure.facts.ending, Ending::Stopped(stop) if !stop.is_bug());
        for (applies, what, option) in ODDITIES.into_iter().filter(|_| is_bug) {
            let found = traces.iter().find_map(|trace| Some((trace, trace.steps.iter().position(applies)?)));
            if let Some((trace, index)) = found {
                let step = format!("step {}{}", index + 1, trace.of_process());
                advice.push((Level::NOTE, format!("this schedule has {what} ({step}); `{option}` turns that off")));
            }
        }
        if failure.facts.flags & fact::OUTSIDE_INPUT != 0 {
            advice.push((Level::NOTE, "the run waited for input from outside, which no schedule fixes".into()));
        }
        if failure.facts.flags & fact::LOG_OVERFLOWED != 0 {
            advice.push((Level::NOTE, "the run was too long for its log, so its last steps are missing".into()));
        }
        let culprit = traces.iter().find(|trace| trace.is_culprit);
        advice.extend(culprit.and_then(remedy::remedy).map(|line| (Level::HELP, line)));
        let stated =
            failure.culprit_report().into_iter().flat_map(|report| report.help.iter().map(|line| printable(line)));
        advice.extend(stated.chain(debug_information_hint(&self.frames)).map(|line| (Level::HELP, line)));
        for (level, line) in advice {
            self.add(level, line, Vec::new());
        }
    }
}

fn label_of(trace: &AnnotatedTrace, annotation: &Annotation) -> SourceLabel {
    SourceLabel {
        frame: trace.calls(&annotation.stack)[0].clone(),
        label: trace.describe(annotation),
        primary: matches!(annotation.role, Role::Culprit | Role::Waiting),
        context: (0, 0),
    }
}

/// Which thread is held back and for how long, and the line of the wait that ends meanwhile.
fn describe_delay(delay: &Delay, trace: &AnnotatedTrace) -> Vec<Element<'static>> {
    let step = &trace.steps[delay.step];
    let (held, length, calls) = (trace.subject(delay.held), delay.length(), trace.calls(&step.stack));
    // The wait may be inside a library that has no source lines, as with GLib's `g_usleep`.
    let frame = calls.iter().find(|frame| frame.location.is_some()).unwrap_or(&calls[0]);
    let claim = if delay.is_needed {
        format!("this needs {held} to be held back for {length}, as on a busy machine")
    } else {
        format!("in this run {held} is held back for {length}, as on a busy machine")
    };
    let what = match step.op.kind {
        _ if !delay.is_early_timeout => "keeps polling",
        OpKind::Sleep => "ends its sleep",
        _ => "times out",
    };
    let cause = format!("meanwhile {} {what} at {}", trace.subject(step.thread), frame.place());
    let location = frame.location.as_ref().filter(|_| frame.is_users);
    let code = location.and_then(|at| Some(format!(": `{}`", SourceFile::open(&at.file)?.line(at.line)?.trim())));
    vec![line_of_text(&claim), line_of_text(&(cause + &code.unwrap_or_default()))]
}

/// The stack of an annotation, if it says more than the annotation's own line does.
fn callers(trace: &AnnotatedTrace, annotation: &Annotation) -> Option<String> {
    let calls = trace.calls(&annotation.stack);
    if calls.len() < 2 || annotation.thread.index() >= trace.threads.len() {
        return None;
    }
    // Leave out a holder's stack if the stack of the same thread's wait already shows those callers.
    let places = |calls: &[Frame]| calls.iter().map(Frame::place).collect::<Vec<_>>();
    let waits_there = |other: &Annotation| {
        other.role == Role::Waiting
            && other.thread == annotation.thread
            && places(&trace.calls(&other.stack)).ends_with(&places(&calls[1..]))
    };
    if annotation.role == Role::Holding && trace.report.annotations.iter().any(waits_there) {
        return None;
    }
    let what = match annotation.role {
        Role::Culprit => "is in",
        Role::Waiting => "waits in",
        Role::Holding => "took it in",
        Role::Earlier => "was in",
        Role::Allocated => "allocated it in",
        Role::Freed => "freed it in",
    };
    Some(format!("thread {} {what} {}", trace.threads[annotation.thread.index()].path, chain(&calls)))
}

/// A stack in one line, innermost first.
fn chain(calls: &[Frame]) -> String {
    let call = |frame: &Frame| match (&frame.function, &frame.location) {
        (Some(function), Some(at)) => {
            format!("{function} ({}:{})", at.file.file_name().unwrap_or_default().display(), at.line)
        }
        _ => frame.place(),
    };
    let mut shown: Vec<String> = calls.iter().take(MOST_CALLS).map(call).collect();
    shown.extend((calls.len() > MOST_CALLS).then(|| "...".into()));
    shown.join(" < ")
}
