//! The result of `unthread test`. Its JSON form is an interface: fields may be added, but never changed.

use std::collections::BTreeMap;
use std::fmt;
use std::path::Path;

use anyhow::{Result, bail};
use serde::{Deserialize, Serialize};

use super::merge::Shards;
use super::{Failure, Merged, github, junit};
use crate::files;
use crate::launch::RunnerKind;
use crate::shard::Shard;
use crate::terminal::{self, counted, number, printable};

pub const COMMAND: &str = "test";
/// More tests than this with the same dull result share one row of the table.
const MOST_ALIKE: usize = 20;
/// A longer name pushes its own row out of line, and not all the others.
const WIDEST_NAME: usize = 60;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SuiteSummary {
    pub format: u32,
    /// Always [`COMMAND`].
    pub command: String,
    /// The settings that are not at their defaults.
    pub settings: BTreeMap<String, String>,
    /// A hash of the names of the tests in all shards.
    pub suite: String,
    /// For a shard: a hash of the programs of the tests in all shards.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub build: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub shard: Option<Shard>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub merged: Option<Merged>,
    pub seconds: f64,
    pub interrupted: bool,
    pub warnings: Vec<String>,
    pub tests: Vec<TestResult>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TestResult {
    pub name: String,
    /// The binary, or the build system's test, that the test is a part of.
    pub group: Option<String>,
    pub result: TestOutcome,
    /// Why the test is skipped or unsupported, or how a fixture failed.
    pub reason: Option<String>,
    pub schedules: u64,
    pub distinct_schedules: u64,
    /// `None` if the test never ran under Unthread.
    pub runner: Option<RunnerKind>,
    /// The call that made most schedules need a fork.
    pub runner_reason: Option<String>,
    pub seconds: f64,
    /// Whether the test's program was built to have its data races reported.
    pub instrumented: bool,
    /// Whether a run failed for a reason that may be isolation's.
    #[serde(default)]
    pub inconclusive: bool,
    pub failures: Vec<Failure>,
}

/// In the order of the table, which ends with what matters most.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum TestOutcome {
    Skipped,
    SingleThreaded,
    Passed,
    Unsupported,
    FailsNatively,
    Nondeterministic,
    Failed,
}

impl TestOutcome {
    pub fn is_failure(self) -> bool {
        self >= TestOutcome::FailsNatively
    }
}

impl fmt::Display for TestOutcome {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let names =
            ["skipped", "single-threaded", "passed", "unsupported", "fails-natively", "nondeterministic", "failed"];
        out.pad(names[*self as usize])
    }
}

impl TestResult {
    /// A test that has not run.
    pub fn new(name: &str, result: TestOutcome) -> TestResult {
        TestResult {
            name: name.into(),
            group: None,
            result,
            reason: None,
            schedules: 0,
            distinct_schedules: 0,
            runner: None,
            runner_reason: None,
            seconds: 0.0,
            instrumented: false,
            inconclusive: false,
            failures: Vec::new(),
        }
    }

    /// The headline of the failure or the reason, in one line.
    pub fn remark(&self) -> String {
        let reason = || self.reason.as_deref()?.lines().next();
        printable(self.failures.first().map(Failure::headline).or_else(reason).unwrap_or_default())
    }
}

impl SuiteSummary {
    /// One result from those of several shards, each with the name of its file.
    pub fn merge(results: &[(String, SuiteSummary)]) -> Result<SuiteSummary> {
        let difference = |one: &SuiteSummary, other: &SuiteSummary| {
            let checks = [
                (one.suite == other.suite, "their tests"),
                (one.build == other.build, "the build"),
                (one.settings == other.settings, "the settings"),
            ];
            checks.into_iter().find(|(same, _)| !same).map(|(_, what)| what)
        };
        let Shards { parts, merged } = Shards::of(results, |part| part.shard, difference, |part| part.interrupted)?;
        let mut total = SuiteSummary { shard: None, merged: Some(merged), ..parts[0].clone() };
        for part in &parts[1..] {
            total.seconds = total.seconds.max(part.seconds);
            total.interrupted |= part.interrupted;
            total.warnings.extend(part.warnings.iter().cloned());
            total.tests.extend(part.tests.iter().cloned());
        }
        let mut seen = rustc_hash::FxHashSet::default();
        total.warnings.retain(|warning| seen.insert(warning.clone()));
        total.tests.sort_by(|one, other| one.name.cmp(&other.name));
        // Every shard runs the fixtures that its tests need.
        total.tests.dedup_by(|one, other| one.name == other.name && one.result == other.result);
        Ok(total)
    }

    /// Shows the table, the reports and `lines`, and saves what is asked for. Gives the exit status: 1 when a test
    /// failed, 3 when part of the suite is missing, and otherwise 0. It is an error if no test could be searched, or
    /// one has no verdict.
    pub fn publish(&self, lines: &[String], json: bool, junit: Option<&Path>) -> Result<u8> {
        let table = github::as_text(&self.table());
        let printed = match json {
            true => {
                terminal::show(table);
                terminal::print(serde_json::to_string(self)?)
            }
            false => terminal::print(table),
        };
        terminal::show("");
        for report in self.reports() {
            terminal::show(github::as_text(&report) + "\n");
        }
        github::annotate(self.tests.iter().filter(|test| test.result.is_failure()));
        let say = |line: &str| terminal::say(github::as_text(line));
        self.warnings.iter().for_each(|warning| say(&format!("warning: {warning}")));
        say(&self.headline());
        lines.iter().for_each(|line| say(line));
        if self.tests.iter().any(|test| test.result == TestOutcome::Passed)
            && !self.tests.iter().any(|test| test.instrumented)
        {
            say("data races were not looked for; a build with `unthread cc`, or --instrument for Cargo, reports them");
        }
        junit.map_or(Ok(()), |path| files::save(path, junit::suite_document(self))).and(printed)?;

        if self.tests.iter().any(|test| test.result.is_failure()) {
            return Ok(1);
        }
        if let Some(test) = self.tests.iter().find(|test| test.inconclusive) {
            bail!("{} has no verdict; search it with --no-isolation", github::as_text(&printable(&test.name)));
        }
        if self.interrupted || self.merged.as_ref().is_some_and(|merged| !merged.is_whole()) {
            return Ok(3);
        }
        let has_run = |test: &TestResult| matches!(test.result, TestOutcome::Passed | TestOutcome::SingleThreaded);
        // A shard may be dealt only disabled tests, or none. The merged result is judged in its place.
        let is_idle_shard = self.shard.is_some_and(|shard| shard.count > 1)
            && self.tests.iter().all(|test| test.result == TestOutcome::Skipped);
        match self.tests.iter().max_by_key(|test| test.result) {
            Some(test) if !self.tests.iter().any(has_run) && !is_idle_shard => {
                let (name, reason) = (printable(&test.name), test.remark());
                bail!("no test was searched; {}", github::as_text(&format!("{name} is {}: {reason}", test.result)))
            }
            _ => Ok(0),
        }
    }

    pub(super) fn headline(&self) -> String {
        let mut counts = BTreeMap::<TestOutcome, u64>::new();
        self.tests.iter().for_each(|test| *counts.entry(test.result).or_default() += 1);
        let counts: Vec<_> =
            counts.iter().rev().map(|(result, &count)| format!("{} {result}", number(count))).collect();
        let schedules = self.tests.iter().map(|test| test.schedules).fold(0, u64::saturating_add);
        let mut line = counted(self.tests.len() as u64, "test");
        line.extend(self.shard.map(|shard| format!(" in shard {shard}")));
        line.extend((!counts.is_empty()).then(|| format!(": {}", counts.join(", "))));
        line += &format!(" ({} in {:.2} s)", counted(schedules, "schedule"), self.seconds);
        line.extend(self.interrupted.then_some("; interrupted"));
        line
    }

    fn table(&self) -> String {
        let mut tests: Vec<&TestResult> = self.tests.iter().collect();
        tests.sort_by_key(|test| (test.result, &test.reason));
        let mut rows = vec![["result", "schedules", "distinct", "test", ""].map(String::from)];
        for alike in tests.chunk_by(|one, other| (one.result, &one.reason) == (other.result, &other.reason)) {
            let (first, blank) = (alike[0], String::new);
            if alike.len() > MOST_ALIKE && first.result < TestOutcome::Passed {
                let tests = format!("({})", counted(alike.len() as u64, "test"));
                rows.push([first.result.to_string(), blank(), blank(), tests, first.remark()]);
                continue;
            }
            rows.extend(alike.iter().map(|test| {
                let [schedules, distinct] = [test.schedules, test.distinct_schedules].map(number);
                [test.result.to_string(), schedules, distinct, printable(&test.name), test.remark()]
            }));
        }
        let width = |column: usize| {
            rows.iter().map(|row| row[column].chars().count()).filter(|&width| width <= WIDEST_NAME).max().unwrap_or(0)
        };
        let [results, counts, distincts, names] = [0, 1, 2, 3].map(width);
        let line = |[result, count, distinct, name, remark]: &[String; 5]| {
            let line = format!("{result:results$}  {count:>counts$}  {distinct:>distincts$}  {name:names$}  {remark}");
            line.trim_end().to_owned()
        };
        rows.iter().map(line).collect::<Vec<_>>().join("\n")
    }

    /// One report for each distinct failure, under the names of the tests that have it.
    fn reports(&self) -> Vec<String> {
        let mut reports: Vec<(Vec<String>, String)> = Vec::new();
        let mut known = BTreeMap::new();
        for test in self.tests.iter().filter(|test| test.result.is_failure()) {
            let title = format!("{} ({})", printable(&test.name), test.result);
            if test.failures.is_empty() {
                reports
                    .push((vec![title.clone()], format!("unthread: {}", test.reason.as_deref().unwrap_or_default())));
            }
            for failure in &test.failures {
                // Without a source line, two failures that read alike may have nothing in common.
                let place = failure.place().ok_or(&test.name);
                let index = *known.entry((&failure.kind, failure.headline(), place)).or_insert(reports.len());
                match reports.get_mut(index) {
                    Some((titles, _)) => titles.push(title.clone()),
                    None => reports.push((vec![title.clone()], failure.text())),
                }
            }
        }
        let report = |(titles, text): (Vec<String>, String)| {
            let others: String =
                titles[1..].iter().map(|title| format!("\n---- and in the same way {title}")).collect();
            format!("---- {}{others}\n{text}", titles[0])
        };
        reports.into_iter().map(report).collect()
    }
}
