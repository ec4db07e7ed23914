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

    /// Asserts that the replay command ends with the failure's status.
    #[track_caller]
    pub fn assert_replays(&self) -> Output {
        let replay = shell(self.text("replay"));
        let output = replay.dir(&self.output.directory).output();
        let status = &self.json["status"];
        assert!(*status == output.status, "expected {status}: {output}");
        output
    }
}
