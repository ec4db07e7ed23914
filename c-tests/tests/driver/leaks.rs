//! Nothing passes from one schedule to the next.

use std::time::Duration;
use std::{fs, thread};

use c_tests::*;

use crate::watch::Watched;

#[test]
fn every_schedule_starts_from_the_same_state() {
    let program = Program::new("driver/leaks.c").flags(["-lm"]).build();
    let kinds = ["pages", "heap", "mappings", "shared", "descriptors", "input", "handlers", "directory", "process"];
    each(&kinds, |kind| {
        let search = fuzz(&program, if *kind == "pages" { 20_000 } else { 300 }).arg(kind).stdin("x");
        let result = search.options(["--outcomes", "--stdin", "-"]).passes();
        // The driver survives a leak by dropping to a slower runner, with a warning.
        assert_eq!(result["warnings"], json!([]), "{kind}");
        assert_eq!(crate::texts(&result["outcomes"], "stdout"), ["0", "1"], "{kind}");
        assert_ne!(result["runner"], "exec", "{kind}");
        assert!(*kind != "pages" || result["runner"] == "snapshot");
    });
}

#[test]
fn the_set_up_runs_once_and_every_schedule_finds_what_it_left() {
    let program = Program::new("driver/set_up.c").build();
    each(&["file", "pipe", "loop", "heap", "pid", "port", "queues", "one_shot", "guard"], |kind| {
        let result = fuzz(&program, 100).arg(kind).options(["--outcomes", "-j1"]).passes();
        assert_eq!((&result["runner"], &result["warnings"]), (&json!("snapshot"), &json!([])), "{kind}");
        assert_eq!(crate::texts(&result["outcomes"], "stdout").len(), 1, "{kind}");
    });
}

#[test]
fn memory_that_the_set_up_shares_is_new_in_every_schedule() {
    let result = fuzz(Program::new("driver/set_up.c").build(), 20).arg("page").passes();
    assert_eq!(result["warnings"], json!([]));
}

#[test]
fn a_run_that_needs_a_fork_gets_a_set_up_of_its_own_and_the_summary_says_why() {
    let result = fuzz(Program::new("driver/set_up.c").build(), 20).arg("fork").passes();
    assert_eq!((&result["runner"], &result["warnings"]), (&json!("fork"), &json!([])));
    let lines = read(source("driver/set_up.c"));
    let line = lines.lines().position(|line| line.contains("fork()")).unwrap() + 1;
    let reason = result["runner_reason"].as_str().unwrap();
    assert!(reason.contains("clone") && reason.contains(&format!("set_up.c:{line}")), "{reason}");
}

#[test]
fn memory_stays_flat_over_ten_million_schedules() {
    let program = Program::new("driver/allocates.c").build();
    let mut driver = Watched::start(&fuzz(program, 10_000_000).options(["--json", "-j1"]));
    let processes = [driver.await_processes("allocates", 1)[0], driver.pid()];
    let kilobytes = |pid| -> Option<u64> {
        let status = fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
        status.lines().find_map(|line| line.strip_prefix("VmRSS:")?.trim().strip_suffix(" kB")?.parse().ok())
    };
    let mut samples = Vec::new();
    while let Some(both) = processes.into_iter().map(kilobytes).sum::<Option<u64>>() {
        samples.push(both);
        thread::sleep(Duration::from_millis(100));
    }
    assert_eq!(driver.code(), Some(0));
    assert_eq!((&driver.json()["schedules"], &driver.json()["runner"]), (&json!(10_000_000), &json!("snapshot")));
    // A leak of one byte a schedule would be eight times this.
    let (early, late) = samples.split_at(samples.len() / 5);
    assert!(late.iter().max().unwrap() < &(early.last().unwrap() + 1024), "{samples:?}");
}
