//! What comes of each kind of test, and how that is shown, saved and merged.

use std::fs;
use std::io::Write;

use c_tests::*;

use crate::*;

#[test]
fn each_kind_of_test_gets_its_result() {
    let directory = scratch();
    let (pipe, mut open) = named_pipe(&directory);
    open.write_all(b"x").unwrap();
    let uncontrolled = Program::from_text("static.c", "int main(void) { return 0; }").flags(["-static"]).build();
    let output = test(kinds()).args(["--junit", "r.xml"]).env("PIPE", pipe).env("STATIC", uncontrolled).output();
    assert_results(
        output.assert_status(1),
        &[
            ("All/Sized.Passes/0", "single-threaded"),
            ("All/Sized.Passes/1", "single-threaded"),
            ("Kind.Alone", "single-threaded"),
            ("Kind.Broken", "fails-natively"),
            ("Kind.DISABLED_Off", "skipped"),
            ("Kind.Fails", "failed"),
            ("Kind.FailsAlike", "failed"),
            ("Kind.FailsOnce", "nondeterministic"),
            ("Kind.FailsOnlyUnderUnthread", "failed"),
            ("Kind.Passes", "passed"),
            ("Kind.Skips", "skipped"),
            ("Kind.StartsStatic", "unsupported"),
        ],
    );
    let passed = entry(&output, "Kind.Passes");
    assert!(passed["schedules"] == 300 && passed["distinct_schedules"].as_u64() > Some(1), "{passed}");
    assert_eq!(entry(&output, "Kind.Alone")["schedules"], 1);
    failure(&output, "Kind.Fails").assert_replays();
    let broken = failure(&output, "Kind.Broken");
    assert!(["fails natively too", "\n  | always\n"].iter().all(|it| broken.text("message").contains(it)), "{output}");
    assert!(!broken.text("message").contains("no debug information"), "{output}");
    assert!(failure(&output, "Kind.FailsOnlyUnderUnthread").text("message").contains("passed when it was run once"));
    output.assert_stderr_has(
        "warning: Kind.StartsStatic is unsupported: cannot keep the run isolated: the program starts another",
    );
    assert_eq!(output.stderr.matches("unthread: assertion failed: counter == 2").count(), 1, "{output}");

    let junit = read(output.directory.join("r.xml"));
    assert_eq!(["<testcase ", "<failure ", "<skipped "].map(|element| junit.matches(element).count()), [12, 5, 3]);
}

#[test]
fn tests_are_listed_and_chosen_by_a_part_of_their_name() {
    let list = unthread(["test", "--list", "--filter", "Fails", "--filter", "/1", "--skip", "On"]).arg(kinds());
    list.output().assert_status(0).assert_stdout("Kind.Fails\nKind.FailsAlike\nAll/Sized.Passes/1\n");
}

#[test]
fn googletests_variables_hide_no_test_and_lose_no_report() {
    let directory = scratch();
    fs::write(directory.path().join("r.xml"), "earlier").unwrap();
    let search = test(kinds()).args(["--filter", "Alone", "--filter", "Skips"]).dir(&directory);
    let search = search.env("GTEST_TOTAL_SHARDS", "2").env("GTEST_SHARD_INDEX", "1").env("GTEST_COLOR", "yes");
    let output = search.env("GTEST_OUTPUT", "xml:r.xml").output();
    assert_results(output.assert_status(0), &[("Kind.Alone", "single-threaded"), ("Kind.Skips", "skipped")]);
    assert_eq!(read(directory.path().join("r.xml")), "earlier");
}

#[test]
fn a_schedule_saved_without_isolation_does_not_turn_that_off() {
    let directory = scratch();
    let search = || test(kinds()).args(["--filter", "FailsAlike"]).dir(&directory);
    search().arg("--no-isolation").output().assert_status(1);
    search().env("FIXED", "1").env("GTEST_OUTPUT", "xml:r.xml").output().assert_status(0);
    assert!(!directory.path().join("r.xml").exists());
}

#[test]
fn benchmarks_beside_the_tests_are_left_out_with_a_warning() {
    let program = Program::new("suite/benchmarks.cpp").flags(["-O0", "-lgtest", "-lbenchmark"]).build();
    let output = test(&program).output();
    assert_results(output.assert_status(0), &[("Beside.Passes", "single-threaded")]);
    output.assert_stderr_has("are left out; set BENCHMARK_FILTER");
    test(&program).env("BENCHMARK_FILTER", ".").output().assert_status(2).assert_stderr_has("crashed with signal 6");
}

#[test]
fn an_unknown_program_is_one_test_and_gets_no_options() {
    let output = test(plain()).output();
    assert_results(output.assert_status(0), &[("plain", "passed")]);
    output.assert_stderr_has("data races were not looked for");
}

#[test]
fn the_search_ends_when_no_test_shows_new_schedules() {
    let output = unthread(["test", "--json", "--time", "30s"]).arg(plain()).output();
    assert!(output.assert_status(0).json()["seconds"].as_f64() < Some(30.0), "{output}");
    assert!(entry(&output, "plain")["schedules"].as_u64() >= Some(1_000), "{output}");
}

#[test]
fn saved_schedules_come_first_and_outlive_a_change_of_the_code() {
    let directory = scratch();
    let search = |program: PathBuf, schedules| {
        let options = ["test", "--json", "--filter", "FailsAlike", "-n", schedules];
        unthread(options).arg(program).dir(&directory)
    };
    let saved = || fs::read_dir(directory.path().join("unthread-out/Kind.FailsAlike")).unwrap().count();
    let found = failure(search(kinds(), "1000").output().assert_status(1), "Kind.FailsAlike");
    let files = saved();

    let again = failure(search(kinds(), "1").output().assert_status(1), "Kind.FailsAlike");
    assert_eq!((again.text("schedule"), saved()), (found.text("schedule"), files));
    search(kinds(), "100").env("FIXED", "1").output().assert_status(0);
    let changed = search(kinds_program().define("CHANGED").build(), "20").output();
    failure(changed.assert_status(1), "Kind.FailsAlike").assert_replays();
}

#[test]
fn shards_divide_the_tests_and_their_results_merge() {
    let directory = scratch();
    let filters = ["--filter", "Passes", "--filter", "Alike", "--filter", "Off"];
    let chosen = || test(kinds()).args(filters).dir(&directory);
    let mut all = Vec::new();
    for index in 0..6 {
        let output = chosen().args(["--shard", &format!("{index}/6")]).output();
        output.assert_status(results(&output).contains_key("Kind.FailsAlike").into());
        all.extend(results(&output));
        fs::write(directory.path().join(format!("{index}.json")), output.stdout).unwrap();
    }
    let report = |files: &str| shell(&format!("unthread report --json {files}")).dir(&directory).output();
    all.sort();
    assert_eq!(all.len(), 5);
    assert_eq!(Vec::from_iter(results(report("?.json").assert_status(1))), all);
    report("0.json 1.json").assert_status(3).assert_stderr_has("missing shards: 2/6");
    report("0.json 0.json").assert_status(2).assert_stderr_has("both shard 0/6");
    fs::write(directory.path().join("other"), test(plain()).args(["--shard", "1/6"]).output().stdout).unwrap();
    report("0.json other").assert_status(2).assert_stderr_has("differ in their tests");
    let rebuilt = test(kinds_program().define("CHANGED").build()).args(filters).args(["--shard", "5/6"]).output();
    fs::write(directory.path().join("other"), rebuilt.stdout).unwrap();
    report("0.json other").assert_status(2).assert_stderr_has("differ in the build");
}

#[test]
fn a_failure_annotates_its_line_on_github() {
    let search = test(kinds()).args(["--filter", "FailsAlike"]).env("GITHUB_ACTIONS", "true");
    let line = read(source("suite/kinds.cpp")).lines().position(|line| line.contains("assert(counter")).unwrap() + 1;
    let expected =
        format!("\n::error file=c-tests/suite/kinds.cpp,line={line},title=Kind.FailsAlike::assertion failed");
    search.env("GITHUB_WORKSPACE", root()).output().assert_status(1).assert_stderr_has(&expected);
}

#[test]
fn a_terminal_gets_a_live_display_and_then_the_table() {
    let line = format!("unthread test --time 1s -n 1000000000 {}", plain().display());
    let output = shell(r#"script -qec "$0" /dev/null"#).arg(line).env("TERM", "xterm").output();
    let (live, table) = output.assert_status(0).stdout.split_once("result  schedules  distinct  test").unwrap();
    assert!(live.contains(" 1 in search") && table.contains("\npassed "), "{output}");
}
