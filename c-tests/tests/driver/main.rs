//! The commands `run`, `fuzz` and `report`, and the classic front end.

mod bad_input;
mod classic;
mod determinism;
mod faults;
mod fuzz;
mod leaks;
mod run;
mod samples;
mod set_up;
mod shards;
mod watch;

use std::path::PathBuf;

use c_tests::*;

fn behaviours() -> PathBuf {
    Program::new("driver/behaviours.c").build()
}

fn interleaving() -> PathBuf {
    Program::new("driver/interleaving.c").build()
}

const RUNNERS: [&str; 3] = ["snapshot", "fork", "exec"];

/// A result without what depends on the machine's speed or on the runner.
fn timeless(mut result: Value) -> Value {
    let fields = result.as_object_mut().expect("a JSON object");
    fields.remove("seconds").and(fields.remove("runner")).expect("a time and a runner");
    result
}

fn texts(list: &Value, field: &str) -> Vec<String> {
    let items = list.as_array().expect("a list").iter();
    items.map(|item| item[field].as_str().expect("text").to_owned()).collect()
}
