//! Writes a schedule file: a line for each turn of a thread.

use alloc::format;
use alloc::string::String;
use alloc::vec::Vec;
use core::fmt::{self, Write};

use super::{Answer, Part, Schedule, VERSION};
use crate::model::settings::Settings;
use crate::model::{ChoiceKind, OpKind, Switching, ThreadPath};

const LINE_WIDTH: usize = 100;
/// The longest run of words that is looked for in repetitions.
const LONGEST_PERIOD: usize = 16;
/// Fewer repetitions read better written out.
const FEWEST_REPEATS: usize = 3;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Word {
    Step { kind: OpKind, early: bool },
    Answer(ChoiceKind, u32),
}

impl fmt::Display for Word {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Word::Step { kind, early } => write!(out, "{}{}", if *early { "early " } else { "" }, kind.name()),
            Word::Answer(choice, value) => write!(out, "{}={value}", choice.name()),
        }
    }
}

impl fmt::Display for Schedule {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(out, "unthread schedule {VERSION}")?;
        let settings = Settings { switch: Some(self.switching.level), slack_per_wait: false, ..self.settings };
        for ((name, _), value) in Settings::NAMES.into_iter().zip(settings.values()) {
            // A run of a kind that the first release had is written as that release reads it.
            let is_implied = match name {
                "switch" => self.switching == Switching::default(),
                "isolation" => !settings.isolation,
                "faults" => !settings.faults.any(),
                _ => false,
            };
            if !is_implied {
                writeln!(out, "{name} {value}")?;
            }
        }
        if !self.settings.slack_per_wait {
            writeln!(out, "total-slack true")?;
        }
        if let Some(sites) = &self.switching.sites {
            write!(out, "switch-at")?;
            sites.iter().try_for_each(|site| write!(out, " {site}"))?;
            writeln!(out)?;
        }
        if self.switching.compute_time {
            writeln!(out, "compute-time true")?;
        }
        for (name, text) in [("property", &self.property), ("suppressions", &self.suppressions)] {
            if let Some(text) = text {
                writeln!(out, "{name} {}", quoted(text))?;
            }
        }
        self.parts.iter().try_for_each(|part| write_part(out, part))?;
        writeln!(out, "\nend {}", self.steps())
    }
}

fn quoted(text: &str) -> String {
    let mut quoted = String::from('"');
    for character in text.chars() {
        match character {
            '"' | '\\' => quoted.extend(['\\', character]),
            _ if character.is_control() => quoted.extend(character.escape_unicode()),
            _ => quoted.push(character),
        }
    }
    quoted + "\""
}

fn write_part(out: &mut fmt::Formatter<'_>, part: &Part) -> fmt::Result {
    writeln!(out, "\nprocess {}", super::process_name(&part.process))?;
    let mut answers = part.answers.iter().peekable();
    let mut take_answers = |after: usize, words: &mut Vec<Word>| {
        while let Some(Answer { choice, value, .. }) = answers.next_if(|answer| answer.after <= after) {
            words.push(Word::Answer(*choice, *value));
        }
    };
    let (mut words, mut thread, mut preempted) = (Vec::new(), 0, None);
    take_answers(0, &mut words);
    for (index, step) in part.steps.iter().enumerate() {
        let loop_starts = part.loop_start == Some(index);
        if step.thread != thread || loop_starts {
            write_turn(out, &part.threads[thread as usize], &words, preempted)?;
            words.clear();
            preempted = step.preempts.then(|| &part.threads[thread as usize]);
            thread = step.thread;
        }
        if loop_starts {
            writeln!(out, "loop")?;
        }
        words.push(Word::Step { kind: step.kind, early: step.early });
        take_answers(index + 1, &mut words);
    }
    write_turn(out, &part.threads[thread as usize], &words, preempted)?;
    if part.loop_start == Some(part.steps.len()) {
        writeln!(out, "loop")?;
    }
    Ok(())
}

fn write_turn(
    out: &mut fmt::Formatter<'_>,
    thread: &ThreadPath,
    mut words: &[Word],
    mut preempted: Option<&ThreadPath>,
) -> fmt::Result {
    while !words.is_empty() {
        let mut line = format!("{:5}", format!("{thread}:"));
        let label_width = line.len();
        while !words.is_empty() && line.len() < label_width + LINE_WIDTH {
            words = &words[write_phrase(&mut line, words)?..];
        }
        match preempted.take() {
            Some(other) => writeln!(out, "{line}  # preempts {other}")?,
            None => writeln!(out, "{line}")?,
        }
    }
    Ok(())
}

/// Appends the first word, or the longest repetition that `words` starts with. Gives the number of words used.
fn write_phrase(line: &mut String, words: &[Word]) -> Result<usize, fmt::Error> {
    let repeats = |period: usize| words.chunks_exact(period).take_while(|run| **run == words[..period]).count();
    let repetitions = (1..=LONGEST_PERIOD.min(words.len())).rev().map(|period| (period, repeats(period)));
    let longest =
        repetitions.filter(|&(_, count)| count >= FEWEST_REPEATS).max_by_key(|&(period, count)| period * count);
    let Some((period, count)) = longest else {
        write!(line, " {}", words[0])?;
        return Ok(1);
    };
    for (index, word) in words[..period].iter().enumerate() {
        write!(line, " {}{word}", if index == 0 { "(" } else { "" })?;
    }
    write!(line, ")*{count}")?;
    Ok(period * count)
}
