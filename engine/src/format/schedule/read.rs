//! Reads a schedule file.

use alloc::collections::BTreeSet;
use alloc::format;
use alloc::string::String;
use alloc::vec::Vec;

use super::{ALL_PROCESSES, Answer, MAX_BYTES, MAX_STEPS, Part, Schedule, Step, VERSION};
use crate::Map;
use crate::model::settings::{RELEASED_SLACK, Settings, parse_switch};
use crate::model::{ChoiceKind, OpKind, ThreadPath};

/// How much of a bad word a message shows.
const SHOWN: usize = 40;

pub(super) fn schedule(bytes: &[u8]) -> Result<Schedule, String> {
    if bytes.len() > MAX_BYTES {
        return Err(format!("it is larger than the {} MiB that a schedule may be", MAX_BYTES >> 20));
    }
    if bytes.starts_with(b"\xff\xfe") || bytes.starts_with(b"\xfe\xff") {
        return Err("line 1: the file is UTF-16; save it as UTF-8".into());
    }
    let text = String::from_utf8_lossy(bytes).replace("\r\n", "\n");
    let mut reader = Reader::default();
    for line in text.trim_start_matches('\u{feff}').split_terminator(['\n', '\r']) {
        reader.line += 1;
        reader.read_line(line.trim()).map_err(|problem| format!("line {}: {problem}", reader.line))?;
    }
    match reader.stage {
        Stage::Ended => Ok(reader.finish()),
        Stage::Blank => Err("line 1: the file is empty, where a schedule begins with `unthread schedule 1`".into()),
        Stage::Begun => Err(format!("line {}: the file is cut short: its `end` line is missing", reader.line)),
    }
}

#[derive(Clone, Copy, Default)]
enum Stage {
    #[default]
    Blank,
    Begun,
    Ended,
}

#[derive(Default)]
struct Reader {
    schedule: Schedule,
    stage: Stage,
    line: u32,
    /// The header lines so far.
    given: Vec<String>,
    processes: crate::Set<Vec<u32>>,
    /// The threads of the last part.
    threads: Map<ThreadPath, u32>,
    /// Steps and answers in all parts.
    size: usize,
}

impl Reader {
    /// A file without a `total-slack` line has the slack of release 0.1, and that release's default.
    fn finish(mut self) -> Schedule {
        let lacks = |line: &str| !self.given.iter().any(|given| given == line);
        let settings = &mut self.schedule.settings;
        settings.slack_per_wait |= lacks("total-slack");
        if settings.slack_per_wait && lacks("slack") {
            settings.slack = RELEASED_SLACK;
        }
        self.schedule
    }

    fn read_line(&mut self, line: &str) -> Result<(), String> {
        let bare = line.split('#').next().unwrap_or_default().trim().to_ascii_lowercase();
        if bare.is_empty() {
            return Ok(());
        }
        let (keyword, value) = bare.split_once(char::is_whitespace).unwrap_or((&bare, ""));
        let value = value.trim();
        match (self.stage, keyword) {
            (Stage::Blank, _) => self.read_version(&bare),
            (Stage::Ended, _) => Err("there is more after the `end` line".into()),
            (_, "property" | "suppressions") => self.read_header(keyword, line[keyword.len()..].trim()),
            (_, "process") => self.begin_part(value),
            (_, "loop") if value.is_empty() => self.mark_loop(),
            (_, "end") => self.end(value),
            _ => match bare.split_once(':') {
                Some((thread, words)) => self.read_turn(thread.trim(), words),
                None => self.read_header(keyword, value),
            },
        }
    }

    fn read_version(&mut self, line: &str) -> Result<(), String> {
        let words: Vec<&str> = line.split_whitespace().take(4).collect();
        let version = match words[..] {
            ["unthread", "schedule", version] => version.parse::<u32>().ok(),
            _ => None,
        };
        self.stage = Stage::Begun;
        match version {
            Some(1..=VERSION) => Ok(()),
            Some(newer @ 1..) => {
                Err(format!("format {newer} is from a newer Unthread; this one reads format {VERSION}"))
            }
            _ => Err("this is no schedule: one begins with `unthread schedule 1`".into()),
        }
    }

    fn read_header(&mut self, name: &str, value: &str) -> Result<(), String> {
        let is_setting = Settings::NAMES.iter().any(|(known, _)| *known == name);
        let refusal = |takes| format!("{name} is {}, but it takes {takes}", show(value));
        match name {
            "property" => self.schedule.property = Some(unquote(value)?),
            "suppressions" => self.schedule.suppressions = Some(unquote(value)?),
            "compute-time" => self.schedule.switching.compute_time = parse_switch(value).map_err(refusal)?,
            "total-slack" => self.schedule.settings.slack_per_wait = !parse_switch(value).map_err(refusal)?,
            "switch-at" => {
                let sites: Result<BTreeSet<_>, _> = value.split_whitespace().map(str::parse).collect();
                let sites = sites.map_err(|_| refusal("places in the code, such as 11a0 or 5e1f03c2+9d4f0"))?;
                self.schedule.switching.sites = Some(sites.into_iter().collect());
            }
            _ if is_setting => {
                self.schedule.settings.set(name, value).map_err(refusal)?;
                self.schedule.switching.level =
                    self.schedule.settings.switch.take().unwrap_or(self.schedule.switching.level);
            }
            _ => return Err(format!("{} is neither a setting nor a thread followed by a colon", show(name))),
        }
        if self.given.iter().any(|given| given == name) {
            return Err(format!("{name} is given twice"));
        }
        self.given.push(name.into());
        Ok(())
    }

    fn begin_part(&mut self, process: &str) -> Result<(), String> {
        let process = if process == "all" { ALL_PROCESSES.into() } else { path(process, "process")?.0 };
        if !self.processes.insert(process.clone()) {
            return Err(format!("process {} has a part already", super::process_name(&process)));
        }
        self.schedule.parts.push(Part::new(&process));
        self.threads = Map::from_iter([(ThreadPath::default(), 0)]);
        Ok(())
    }

    fn part(&mut self) -> Result<&mut Part, String> {
        self.schedule.parts.last_mut().ok_or_else(|| "a line such as `process main` has to come first".into())
    }

    fn mark_loop(&mut self) -> Result<(), String> {
        let part = self.part()?;
        match part.loop_start.replace(part.steps.len()) {
            Some(_) => Err("this process has a loop already".into()),
            None => Ok(()),
        }
    }

    fn end(&mut self, count: &str) -> Result<(), String> {
        self.stage = Stage::Ended;
        let steps = self.schedule.steps();
        if count.is_empty() || count.parse() == Ok(steps) {
            return Ok(());
        }
        Err(format!(
            "`end` counts {} steps, but the file has {steps}; if you edited it on purpose, remove the number",
            show(count)
        ))
    }

    fn read_turn(&mut self, thread: &str, words: &str) -> Result<(), String> {
        let path = path(thread, "thread")?;
        let unused = self.threads.len() as u32;
        let thread = *self.threads.entry(path.clone()).or_insert(unused);
        if thread == unused {
            self.part()?.threads.push(path);
        }
        let mut rest = words.trim();
        while !rest.is_empty() {
            let Some(group) = rest.strip_prefix('(') else {
                let (plain, groups) = rest.split_at(rest.find('(').unwrap_or(rest.len()));
                self.read_words(thread, plain, 1)?;
                rest = groups;
                continue;
            };
            let malformed = "a repetition is written like `(lock unlock)*3`, on one line and not inside another";
            let (words, tail) = group.split_once(')').filter(|(words, _)| !words.contains('(')).ok_or(malformed)?;
            let tail = tail.trim_start().strip_prefix('*').ok_or(malformed)?.trim_start();
            let (count, tail) = tail.split_once(char::is_whitespace).unwrap_or((tail, ""));
            self.read_words(thread, words, count.parse().ok().filter(|&count| count > 0).ok_or(malformed)?)?;
            rest = tail.trim_start();
        }
        Ok(())
    }

    /// Adds steps and answers, `count` times over.
    fn read_words(&mut self, thread: u32, words: &str, count: usize) -> Result<(), String> {
        let size = words.split_whitespace().filter(|&word| word != "early").count().saturating_mul(count);
        self.size = self.size.saturating_add(size);
        if self.size > MAX_STEPS {
            return Err(format!("there are more than the {MAX_STEPS} steps that a schedule may have"));
        }
        let line = self.line;
        let part = self.part()?;
        let (first_step, first_answer) = (part.steps.len(), part.answers.len());
        let mut words = words.split_whitespace();
        while let Some(word) = words.next() {
            if let Some((name, value)) = word.split_once('=') {
                if part.steps.last().map_or(0, |step| step.thread) != thread {
                    return Err(format!("{} has to follow the step that asks for it", show(word)));
                }
                let choice = ChoiceKind::ALL.iter().copied().find(|choice| choice.name() == name);
                let choice = choice.ok_or_else(|| format!("{} is not a kind of choice", show(name)))?;
                let value = value.parse().map_err(|_| format!("{name} takes a number, not {}", show(value)))?;
                part.answers.push(Answer { after: part.steps.len(), choice, value, line });
            } else {
                let early = word == "early";
                let name = if early { words.next().ok_or("`early` needs an operation after it")? } else { word };
                let kind = OpKind::from_name(name).ok_or_else(|| format!("{} is not an operation", show(name)))?;
                part.steps.push(Step { thread, kind, early, preempts: false, line });
            }
        }
        let (steps, answers) = (first_step..part.steps.len(), first_answer..part.answers.len());
        for round in 1..count.min(size) {
            part.steps.extend_from_within(steps.clone());
            for index in answers.clone() {
                let answer = part.answers[index];
                part.answers.push(Answer { after: answer.after + round * steps.len(), ..answer });
            }
        }
        Ok(())
    }
}

fn path(text: &str, of: &str) -> Result<ThreadPath, String> {
    if text == "main" {
        return Ok(ThreadPath::default());
    }
    let ordinals: Option<Vec<u32>> = text.split('.').map(|ordinal| ordinal.parse().ok()).collect();
    ordinals.map(ThreadPath).ok_or_else(|| format!("{} is not a {of}, such as `main`, `2` or `2.1`", show(text)))
}

/// Reads text in double quotes, which a comment may follow.
fn unquote(value: &str) -> Result<String, String> {
    let malformed = r#"the value has to be in double quotes, with the escapes \", \\ and \u{a}"#;
    let mut rest = value.strip_prefix('"').ok_or(malformed)?;
    let mut text = String::new();
    loop {
        let (plain, tail) = rest.split_at(rest.find(['"', '\\']).ok_or(malformed)?);
        text += plain;
        if let Some(after) = tail.strip_prefix('"').map(str::trim_start) {
            return if after.is_empty() || after.starts_with('#') { Ok(text) } else { Err(malformed.into()) };
        }
        let (character, after) = match tail.as_bytes().get(1) {
            Some(&byte @ (b'"' | b'\\')) => (Some(char::from(byte)), &tail[2..]),
            _ => {
                let (digits, after) =
                    tail.strip_prefix("\\u{").and_then(|code| code.split_once('}')).ok_or(malformed)?;
                (u32::from_str_radix(digits, 16).ok().and_then(char::from_u32), after)
            }
        };
        text.push(character.ok_or(malformed)?);
        rest = after;
    }
}

fn show(word: &str) -> String {
    let shown: String = word.chars().take(SHOWN).flat_map(char::escape_debug).collect();
    format!("`{shown}{}`", if word.chars().nth(SHOWN).is_some() { "..." } else { "" })
}
