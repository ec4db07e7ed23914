//! `unthread.h`, and `explore` on programs that observe their state.

mod agreement;
mod classic;
mod gwts;
mod header;
mod programs;
mod subtle;
mod tutorial;

use std::path::PathBuf;

use c_tests::{Program, Value, root};

fn example(name: &str) -> PathBuf {
    Program::new(root().join("examples").join(name).with_extension("c")).build()
}

/// How many steps with a label of the program's own a saved schedule has.
fn labelled_steps(schedule: &str) -> usize {
    let schedule = unthread_engine::format::schedule::Schedule::parse(schedule.as_bytes()).expect("a schedule");
    schedule.parts[0].steps.iter().filter(|step| matches!(step.kind.name(), "step" | "await")).count()
}

/// The names of the violated properties and the kinds of the other failures, sorted.
fn violations(result: &Value) -> Vec<String> {
    let list = |field: &str| result[field].as_array().expect("a list").iter();
    let properties = list("properties").filter(|property| property["verdict"] == "violated").map(|p| &p["name"]);
    let others = list("failures").map(|failure| &failure["kind"]).filter(|&kind| kind != "property");
    let mut names: Vec<String> = properties.chain(others).map(|name| name.as_str().expect("text").into()).collect();
    names.sort();
    names.dedup();
    names
}
