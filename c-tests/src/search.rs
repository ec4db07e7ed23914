//! Runs and searches with fixed seeds, and what tests assert of them.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::PathBuf;

use crate::{Command, Output, Value, shell, unthread};

/// The seed with this number. Neighbouring numbers give unrelated seeds.
pub fn seed(number: u64) -> String {
    const ODD: u128 = 0x9e37_79b9_7f4a_7c15_f39c_c060_5ced_c835;
    let mix = |bits: u128| (bits ^ (bits >> 64)).wrapping_mul(ODD);
    format!("{:032x}", mix(mix(mix(u128::from(number) + 1))))
}

/// `unthread run` with the seed that has this number.
pub fn run(program: impl Into<OsString>, seed_number: u64) -> Command {
    unthread(["run", "--seed", &seed(seed_number)]).program(program)
}

/// `unthread fuzz` for so many schedules.
pub fn fuzz(program: impl Into<OsString>, schedules: u64) -> Command {
    unthread(["fuzz", "-n", &schedules.to_string()]).program(program)
}

/// `unthread explore`.
pub fn explore(program: impl Into<OsString>) -> Command {
    unthread(["explore"]).program(program)
}

/// These add `--json`, and unless it is given `-j1` and a fixed `--seed`, so that they repeat.
impl Command {
    /// Runs the search, whatever it finds.
    #[track_caller]
    pub fn search(&self) -> Output {
        let mut search = self.clone().options(["--json"]);
        if !self.has_option("-j") {
            search = search.options(["-j1"]);
        }
        if self.has_exactly("fuzz") && !self.has_exactly("--seed") {
            search = search.options(["--seed", &seed(0)]);
        }
        search.output()
    }

    /// Asserts that the search ran schedules and none failed. Gives its JSON.
    #[track_caller]
    pub fn passes(&self) -> Value {
        let output = self.search();
        let result = output.assert_status(0).json();
        assert!(result["schedules"].as_u64() > Some(0), "no runs: {output}");
        result
    }

    /// Asserts that the first failure of the search is of this kind.
    #[track_caller]
    pub fn finds(&self, kind: &str) -> Failure {
        let output = self.search();
        let json = output.assert_status(1).json()["failures"][0].take();
        assert!(json["kind"] == kind, "expected {kind}: {output}");
        Failure { json, output }
    }

    /// Each distinct stdout of a search in which nothing may fail.
    #[track_caller]
    pub fn outcomes(&self) -> BTreeSet<String> {
        let result = self.clone().options(["--outcomes"]).passes();
        let outcomes = result["outcomes"].as_array().expect("a list of outcomes");
        let stdout = |outcome: &Value| outcome["stdout"].as_str().expect("text").to_owned();
        outcomes.iter().map(stdout).collect()
    }
}

/// One element of a search's `failures`.
pub struct Failure {
    pub json: Value,
    /// The search that found it.
    pub output: Output,
}

impl Failure {
    /// A field that holds text, such as `message` or `seed`.
    #[track_caller]
    pub fn text(&self, field: &str) -> &str {
        match self.json[field].as_str() {
            Some(text) => text,
            None => panic!("no {field} in {}", self.json),
        }
    }

    /// The saved schedule. The file lasts as long as this value.
    pub fn schedule(&self) -> PathBuf {
        self.output.directory.join(self.text("schedule"))
    }

    /// Asserts that the replay command fails in the same way. Many failures share a status, so the replay must also
    /// name the same source line and give the same headline, or else print the same last lines.
    #[track_caller]
    pub fn assert_replays(&self) -> Output {
        let replay = shell(self.text("replay"));
        let output = replay.dir(&self.output.directory).output();
        let status = &self.json["status"];
        assert!(*status == output.status, "expected {status}: {output}");

        let message = self.text("message");
        let (headline, place) = (message.lines().next().unwrap_or_default(), first_place(message));
        match output.stderr.split_once("unthread: ").filter(|_| output.stderr.contains("unthread: replay: ")) {
            // The headline of a timeout holds the time that the run took.
            Some(_) if self.json["kind"] == "timeout" => _ = output.assert_stderr_has("still going"),
            // A replay leaves the streams to the user, so its headline lacks what the program printed as it died.
            Some((_, report)) if matches!(self.text("kind"), "signal" | "exit") => {
                // Without debug information, only that output gave the report its source line.
                let shown = first_place(report).or(place.filter(|_| report.contains("no debug information")));
                assert!(place.is_none() || shown == place, "expected {place:?}: {output}");
                assert_same_last_lines(message, &output);
            }
            Some((_, report)) => {
                assert!(report.contains(headline), "expected {headline:?}: {output}");
                assert!(first_place(report) == place, "expected {place:?}: {output}");
            }
            None => assert_same_last_lines(message, &output),
        }
        output
    }
}

/// The file and line under a report's headline. The file's folder is left out, since a replay may run in another.
fn first_place(report: &str) -> Option<&str> {
    let mut lines = report.split("\n\n").next()?.lines();
    lines.find_map(|line| line.trim_start().strip_prefix("--> "))?.rsplit('/').next()
}

/// Asserts that the replay printed the program's output that the report quotes. Process ids, addresses and times vary,
/// so words with a digit are left out.
#[track_caller]
fn assert_same_last_lines(report: &str, replay: &Output) {
    let steady = |text: &str| -> String {
        let words = text.split_whitespace().filter(|word| !word.contains(|letter: char| letter.is_ascii_digit()));
        words.collect()
    };
    let printed = steady(&format!("{} {}", replay.stdout, replay.stderr));
    let is_output = |title: &str| title.ends_with("program's stdout") || title.ends_with("program's stderr");
    let sections = report.split("\n\n").filter_map(|section| section.split_once('\n'));
    let quoted = sections.filter(|(title, _)| is_output(title)).flat_map(|(_, lines)| lines.lines());
    // A report escapes control characters, and cuts long lines.
    for line in quoted.filter(|line| !line.contains('\\')).map(|line| line.trim_end_matches("...")) {
        let line = line.trim_start().trim_start_matches('|');
        assert!(printed.contains(&steady(line)), "the replay did not print {line:?}: {replay}");
    }
}
