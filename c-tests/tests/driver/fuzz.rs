//! The options and the result of `unthread fuzz`.

use std::fs;

use c_tests::*;

use crate::{RUNNERS, behaviours, interleaving, texts, timeless};

#[test]
fn the_count_is_exact_on_every_runner() {
    for runner in RUNNERS {
        let directory = scratch();
        let search = fuzz(behaviours(), 37).args(["count", "runs"]).dir(&directory);
        assert_eq!(search.options(["-j2", "--no-isolation", "--runner", runner]).passes()["schedules"], 37);
        assert_eq!(read(directory.path().join("runs")).len(), 37, "{runner}");
        assert!(!directory.path().join("unthread-out").exists());
    }
}

#[test]
fn the_runner_that_made_most_runs_is_named() {
    for runner in RUNNERS {
        assert_eq!(fuzz(behaviours(), 20).arg("pass").options(["--runner", runner]).passes()["runner"], runner);
    }
    assert_eq!(fuzz(behaviours(), 20).arg("pass").passes()["runner"], "snapshot");
    assert_eq!(fuzz(behaviours(), 20).options(["--no-isolation"]).args(["count", "runs"]).passes()["runner"], "fork");
}

#[test]
fn a_time_limit_ends_the_search() {
    let result = unthread(["fuzz", "--time", "200ms"]).program(behaviours()).arg("pass").passes();
    assert!(result["seconds"].as_f64() >= Some(0.2));
    assert!(result["last_new_schedule"].as_u64() < result["schedules"].as_u64());
    assert!(result["distinct_schedules"].as_u64() > Some(1));
}

#[test]
fn a_seed_is_the_first_schedule_and_repeats_the_search() {
    let search = || fuzz(interleaving(), 300).options(["--outcomes"]).passes();
    assert_eq!(timeless(search()), timeless(search()));
    let first = fuzz(interleaving(), 1).options(["--seed", &seed(5), "-j2"]).outcomes();
    assert_eq!(first, [run(interleaving(), 5).output().stdout].into());
}

#[test]
fn keep_going_reports_each_failure_once() {
    let output = fuzz(behaviours(), 2000).arg("several").options(["--keep-going", "-j2"]).search();
    let result = output.assert_status(1).json();
    let mut kinds = texts(&result["failures"], "kind");
    kinds.sort();
    assert_eq!((kinds, &result["schedules"]), (["deadlock", "exit", "signal"].map(String::from).into(), &json!(2000)));
    for json in result["failures"].as_array().unwrap().iter().cloned() {
        Failure { json, output: output.clone() }.assert_replays();
    }
}

#[test]
fn outcomes_add_up_and_replay() {
    for (mode, expected) in [("print", ["1", "2"]), ("bytes", ["\u{fffd}"; 2])] {
        let output = fuzz(behaviours(), 500).arg(mode).options(["--outcomes", "-j2"]).search();
        let outcomes = output.assert_status(0).json()["outcomes"].take();
        assert_eq!(texts(&outcomes, "stdout"), expected);
        assert_eq!(outcomes.as_array().unwrap().iter().filter_map(|one| one["count"].as_u64()).sum::<u64>(), 500);
        for (replay, stdout) in texts(&outcomes, "replay").iter().zip(expected) {
            shell(replay).dir(&output.directory).output().assert_stdout(stdout);
        }
    }
}

#[test]
fn dropped_runs_are_neither_passes_nor_failures() {
    let result = fuzz(behaviours(), 100).arg("discard").passes();
    assert!(result["schedules"] == 100 && result["discarded"].as_u64() > Some(0), "{result}");
}

#[test]
fn a_replay_carries_settings_input_and_awkward_words() {
    let directory = scratch();
    let word = "it's $HOME `x` \"\t*";
    fs::write(directory.path().join("in put"), word).unwrap();
    let search = fuzz(behaviours(), 1000).args(["context", word]).dir(&directory).options(["--out=-o ut"]);
    for (input, setting) in [("in put", "--cpus=3"), ("-", "--no-shrink")] {
        let search = search.clone().options(["--stdin", input, setting]).stdin(word).env("UNTHREAD_CPUS", "3");
        search.finds("exit").assert_replays().assert_status(9);
    }
    let empty = fuzz(behaviours(), 1000).args(["context", "nothing"]).options(["--cpus", "3"]).finds("exit");
    shell(empty.text("replay")).dir(&empty.output.directory).stdin("something").output().assert_status(9);
    let deaf = fuzz(behaviours(), 1000).arg("fail").finds("signal");
    assert!(deaf.text("replay").ends_with(" fail"), "no redirection for a program that reads nothing");
}

#[test]
fn a_failing_seed_is_appended_once_and_runs_first() {
    let directory = scratch();
    let path = directory.path().join("seeds");
    let before = "\u{feff}# kept\r\n\r\n# no line end";
    fs::write(&path, before).unwrap();
    let search = fuzz(behaviours(), 1000).arg("fail").options(["--seeds", "seeds"]).dir(&directory);
    let after = format!("{before}\r\n{}\r\n", search.finds("signal").text("seed"));
    assert_eq!(read(&path), after);
    assert_eq!(search.options(["--seed", &seed(9)]).finds("signal").json["found_after"], 1);
    assert_eq!(read(&path), after);
}

#[test]
fn an_old_schedule_is_followed_first() {
    let old = fuzz(behaviours(), 1000).arg("fail").finds("signal");
    let near = |mode| fuzz(behaviours(), 200).arg(mode).options(["--schedule"]).options([old.schedule()]);
    let again = near("fail").finds("signal");
    assert_eq!((&again.json["found_after"], &again.json["seed"]), (&json!(1), &Value::Null));
    again.assert_replays();
    assert_eq!(near("print").outcomes().len(), 2);
}

#[test]
fn a_failure_that_does_not_repeat_is_nondeterminism() {
    for runner in ["auto", "exec"] {
        let search = |mode| fuzz(behaviours(), 50).args([mode, "runs"]).options(["--no-isolation", "--runner", runner]);
        assert_eq!(search("only-once").finds("nondeterministic").json["found_after"], 4);
        let erratic = search("erratic").finds("nondeterministic");
        assert!(erratic.text("message").contains("in one run"), "the first step that differs: {}", erratic.output);
    }
}

#[test]
fn a_failure_of_the_fast_runner_alone_is_no_alarm() {
    let source = "#include <stdlib.h>\nint main(void) { return !getenv(\"UNTHREAD_SEED\"); }\n";
    let result = fuzz(Program::from_text("fresh_only.c", source).build(), 10).passes();
    assert_eq!((&result["runner"], &result["schedules"]), (&json!("exec"), &json!(10)));
    assert!(result["warnings"].to_string().contains("passes in a fresh process"), "{result}");
}

#[test]
fn a_search_that_could_prove_little_says_so() {
    let says = |mode, text| fuzz(behaviours(), 20).arg(mode).search().assert_status(0).stderr.contains(text);
    assert!(says("alone", "never had two threads") && !says("pass", "never had two threads"));
    assert!(says("nap", "--slack any") && !says("pass", "--slack any"));
}

#[test]
fn a_status_that_looks_like_ours_is_the_programs() {
    for status in ["41", "51"] {
        fuzz(behaviours(), 5).args(["status", status]).finds("exit").assert_replays();
    }
}

#[test]
fn junit_is_well_formed_whatever_the_program_prints() {
    let show = "import sys, xml.etree.ElementTree as E; r = E.parse('r.xml').getroot(); \
                print(r.get('tests'), r.get('failures'), [f.get('type') for f in r.iter('failure')], \
                any('<a href' in f.text and 'replay' in f.text for f in r.iter('failure')))";
    for (mode, expected) in [("markup", "1 1 ['signal'] True\n"), ("pass", "1 0 [] False\n")] {
        let output = fuzz(behaviours(), 500).args([mode, "<\u{1}&>"]).options(["--junit", "r.xml"]).search();
        command("python3").args(["-c", show]).dir(&output.directory).output().assert_stdout(expected);
    }
}

#[test]
fn colour_and_progress_are_for_terminals() {
    let on_terminal = |variables: &str, options: &str, mode: &str| {
        let line = format!(r#"{variables} script -qec 'unthread fuzz {options} "$PROGRAM" {mode}' /dev/null"#);
        shell(&format!("unset NO_COLOR; TERM=xterm {line}")).env("PROGRAM", behaviours()).output().stdout
    };
    let has_colour = |text: String| text.contains("\x1b[0m");
    assert!(has_colour(on_terminal("", "", "fail")));
    assert!(!has_colour(on_terminal("NO_COLOR=1", "", "fail")));
    assert!(on_terminal("", "--time 1s", "pass").contains("/s), "));
    let piped = unthread(["fuzz", "--time", "300ms", "--keep-going"]).program(behaviours()).arg("fail").output();
    assert!(!piped.assert_status(1).stderr.contains(['\x1b', '\r']), "{piped}");
}

#[test]
fn sanitizers_report_what_only_some_schedules_do() {
    let program = Program::new("driver/behaviours.c");
    let builds = [(program.clone(), "gcc"), (program.clang(), "clang")];
    each(&builds, |(program, _)| {
        let undefined = program.clone().flags(["-fsanitize=undefined"]).build();
        fuzz(&undefined, 100).arg("pass").passes();
        let failure = fuzz(&undefined, 1000).arg("overflow").finds("exit");
        failure.assert_replays().assert_stderr_has("signed integer overflow");

        let address = program.clone().flags(["-fsanitize=address"]).build();
        assert_eq!(fuzz(&address, 30).arg("pass").passes()["warnings"], json!([]));
        let failure = fuzz(&address, 1000).args(["overrun", "25"]).options(["--no-shrink"]).finds("exit");
        failure.assert_replays().assert_stderr_has("heap-buffer-overflow");
    });
    let freed = Program::new("switching/freed.c").flags(["-fsanitize=address"]).build();
    let failure = fuzz(freed, 1000).arg("write").options(["--no-shrink", "--switch", "accesses"]).finds("exit");
    assert!(failure.text("message").contains("AddressSanitizer: heap-use-after-free"), "{}", failure.text("message"));
}
