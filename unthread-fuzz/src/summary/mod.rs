//! The result of a search. Its JSON form is an interface: fields may be added, but never changed.

pub mod github;
mod junit;
mod merge;
pub mod suite;

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::Result;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use unthread_engine::model::settings::Settings;

pub use self::merge::{Merged, Saved, merge, parse};
use crate::explain::Fault;
use crate::files;
use crate::launch::{RunnerKind, Target};
use crate::shard::Shard;
use crate::terminal::{self, counted, number};

pub const FORMAT: u32 = 1;
pub const ALL_DROPPED: &str = "unthread_assume dropped every run, so nothing was tested";

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Summary {
    pub format: u32,
    /// `fuzz` or `explore`.
    pub command: String,
    pub program: Vec<String>,
    /// The settings that are not at their defaults.
    pub settings: BTreeMap<String, String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub shard: Option<Shard>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub merged: Option<Merged>,
    pub schedules: u64,
    pub discarded: u64,
    pub seconds: f64,
    pub runner: RunnerKind,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub complete: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub states: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub observed_states: Option<u64>,
    pub interrupted: bool,
    pub instrumented: bool,
    pub outside_input: bool,
    /// Whether no process had a second thread.
    #[serde(skip)]
    pub is_single_threaded: bool,
    #[serde(flatten)]
    pub extra: Map<String, Value>,
    pub warnings: Vec<String>,
    pub failures: Vec<Failure>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub outcomes: Option<Vec<Outcome>>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Failure {
    pub kind: String,
    pub status: u8,
    pub found_after: u64,
    /// The whole report.
    pub message: String,
    pub seed: Option<String>,
    pub schedule: Option<String>,
    /// None only when no seed gives the run and its schedule could not be saved.
    pub replay: Option<String>,
    pub steps: u64,
    pub preemptions: u64,
    /// The same for the same failure of one build, whatever the schedule.
    pub signature: String,
    /// The injected faults of the saved run.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub faults: Vec<Fault>,
    /// The whole stdout and stderr of the run, of which the report shows only the end.
    #[serde(skip)]
    pub output: [Vec<u8>; 2],
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Outcome {
    pub stdout: String,
    /// The exact bytes, when they are not UTF-8.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stdout_hex: Option<String>,
    pub status: u8,
    pub count: u64,
    pub replay: Option<String>,
}

impl Outcome {
    pub fn new(bytes: Vec<u8>, status: u8, count: u64, replay: Option<String>) -> Outcome {
        let stdout = String::from_utf8_lossy(&bytes).into_owned();
        let stdout_hex = (stdout.as_bytes() != bytes).then(|| bytes.iter().map(|byte| format!("{byte:02x}")).collect());
        Outcome { stdout, stdout_hex, status, count, replay }
    }
}

/// The settings that are not at their defaults, by name.
pub fn changed_settings(settings: &Settings) -> BTreeMap<String, String> {
    settings.changed().into_iter().map(|(name, _, value)| (name.into(), value)).collect()
}

impl Failure {
    pub fn headline(&self) -> &str {
        self.message.lines().next().unwrap_or_default()
    }

    /// The file and the line that the report shows under its headline.
    pub fn place(&self) -> Option<(&str, u32)> {
        let mut lines = self.message.lines().take_while(|line| !line.is_empty());
        let (place, _column) = lines.find_map(|line| line.trim_start().strip_prefix("--> "))?.rsplit_once(':')?;
        let (file, line) = place.rsplit_once(':')?;
        Some((file, line.parse().ok()?))
    }

    /// The report, followed by how to repeat the run.
    pub fn text(&self) -> String {
        self.with_replay(format!("unthread: {}", self.message))
    }

    /// The same, with another rendering of the report.
    pub fn with_replay(&self, mut text: String) -> String {
        text.extend(self.seed.as_ref().map(|seed| format!("\nunthread: seed: {seed}")));
        text.extend(self.replay.as_ref().map(|replay| format!("\nunthread: replay: {replay}")));
        text
    }
}

impl Summary {
    /// A search that has made no run yet.
    pub fn new(command: &str, target: &Target) -> Summary {
        Summary {
            format: FORMAT,
            command: command.into(),
            program: target.program.words.iter().map(|word| word.to_string_lossy().into_owned()).collect(),
            settings: changed_settings(&target.settings),
            shard: None,
            merged: None,
            schedules: 0,
            discarded: 0,
            seconds: 0.0,
            runner: RunnerKind::Exec,
            complete: None,
            states: None,
            observed_states: None,
            interrupted: false,
            instrumented: false,
            outside_input: false,
            is_single_threaded: false,
            extra: Map::new(),
            warnings: Vec::new(),
            failures: Vec::new(),
            outcomes: None,
        }
    }

    /// 1 when something failed, 3 when part of the search is undone, and otherwise 0.
    pub fn status(&self) -> u8 {
        match self.complete {
            _ if !self.failures.is_empty() => 1,
            Some(false) => 3,
            None if self.dropped_every_run() => 3,
            _ if self.interrupted => 3,
            _ => 0,
        }
    }

    fn dropped_every_run(&self) -> bool {
        self.schedules == 0 && self.discarded > 0
    }

    /// Shows the counts and `lines` on stderr, and the outcomes or the JSON object on stdout.
    pub fn publish(&self, lines: &[String], json: bool, junit: Option<&Path>) -> Result<()> {
        let printed = match &self.outcomes {
            _ if json => terminal::print(serde_json::to_string(self)?),
            Some(outcomes) => terminal::print(outcome_table(outcomes)),
            None => Ok(()),
        };
        terminal::say(self.headline());
        lines.iter().for_each(terminal::say);
        self.remarks().for_each(terminal::say);
        junit.map_or(Ok(()), |path| files::save(path, junit::document(self))).and(printed)
    }

    fn headline(&self) -> String {
        let found = match self.failures.len() {
            0 => "no failure".into(),
            count => counted(count as u64, "failure"),
        };
        let mut line = format!("{found} in {}", counted(self.schedules, "schedule"));
        line.extend(self.shard.map(|shard| format!(" of shard {shard}")));
        line += &format!(" ({:.2} s, {} runner", self.seconds, self.runner);
        if self.seconds >= 0.1 {
            line += &format!(", {} a second", number((self.schedules as f64 / self.seconds).round() as u64));
        }
        line += ")";
        line.extend((self.discarded > 0).then(|| format!("; {} discarded", number(self.discarded))));
        line.extend(self.interrupted.then_some("; interrupted"));
        line
    }

    fn remarks(&self) -> impl Iterator<Item = &'static str> {
        let passed_unmodified = self.command == "fuzz" && self.failures.is_empty() && !self.instrumented;
        let used_probes =
            self.extra.contains_key("probes") && self.settings.get("switch").is_none_or(|level| level != "calls");
        let remarks = [
            (self.outside_input, "some runs had outside input, which no seed or schedule fixes"),
            (
                passed_unmodified && !used_probes && !self.is_single_threaded,
                "threads switched only at calls; a build with `unthread cc` also switches at memory accesses",
            ),
            (
                passed_unmodified && used_probes,
                "data races were not looked for; a build with `unthread cc` reports them",
            ),
        ];
        remarks.into_iter().filter_map(|(applies, remark)| applies.then_some(remark))
    }
}

fn outcome_table(outcomes: &[Outcome]) -> String {
    let mut table = counted(outcomes.len() as u64, "outcome");
    for Outcome { stdout, status, count, replay, .. } in outcomes {
        table += &format!("\n{:>12}  status {status:<3}  stdout {stdout:?}", number(*count));
        table.extend(replay.as_ref().map(|replay| format!("\n{:14}{replay}", "")));
    }
    table
}
