//! `--faults` through each command. The verdict on each program in `cases/faults` is a row of `cases/verdicts/cases.tsv`.

use std::fs;
use std::path::PathBuf;

use c_tests::*;

const ABORTED: i32 = 134;

fn built(name: &str) -> PathBuf {
    Program::new(format!("cases/faults/{name}.c")).flags(["-O2"]).build()
}

#[test]
fn every_runner_finds_the_same_fault_and_reports_its_call_and_line() {
    let program = built("request_in_one_recv");
    let found = ["snapshot", "fork", "exec"]
        .map(|runner| fuzz(&program, 500).options(["--faults", " Short-IO, ", "--runner", runner]).finds("signal"));
    let text = read(source("cases/faults/request_in_one_recv.c"));
    let line = text.lines().position(|line| line.contains("= recv(")).expect("the call") + 1;
    for failure in &found {
        assert_eq!(failure.text("seed"), found[0].text("seed"));
        let [fault] = &failure.json["faults"].as_array().expect("a list")[..] else { panic!("{}", failure.output) };
        assert!(fault["kind"] == "short-io" && fault["call"] == "recv" && fault["line"] == line, "{fault}");
        let label = format!("`recv` {}", fault["result"].as_str().expect("text"));
        assert!(label.ends_with(" of 9 bytes") && failure.text("message").contains(&label), "{}", failure.output);
        assert!(read(failure.schedule()).contains("\nfaults short-io\n"));
    }
    let seeded = unthread(["run", "--seed", found[0].text("seed")]).program(&program);
    seeded.output().assert_status(0);
    let repeated = seeded.env("UNTHREAD_FAULTS", "short-io").output();
    repeated.assert_status(ABORTED).assert_stderr_has("injected fault").assert_stderr_has(" --faults short-io -- ");
}

#[test]
fn shrinking_drops_a_fault_whose_retry_has_moved_the_one_that_matters() {
    let text = "#include <assert.h>\n#include <sys/socket.h>\n#include <unistd.h>\n\
        int main(void) {\n\
            int ends[2], left = 8;\n\
            char bytes[16] = {0};\n\
            assert(!socketpair(AF_UNIX, SOCK_STREAM, 0, ends) && write(ends[1], bytes, 16) == 16);\n\
            while (left) left -= read(ends[0], bytes, left);\n\
            assert(read(ends[0], bytes, 8) == 8);\n\
        }\n";
    let directory = scratch();
    let schedule = "unthread schedule 1\nfaults short-io\nprocess main\nmain: short-io=1 io io short-io=1\nend\n";
    fs::write(directory.path().join("long"), schedule).expect("a writable scratch directory");
    let shrink = unthread(["shrink", "--schedule", "long", "-o", "short"]).dir(directory.path());
    shrink.program(Program::from_text("retries.c", text).build()).output().assert_stderr_has("has 1 injected fault");
}

#[test]
fn explore_states_its_bound_and_keeps_to_it() {
    let text = "#include <stdio.h>\n#include <stdlib.h>\n\
        void *volatile block;\n\
        int main(void) { for (int i = 0; i < 3; i++) putchar((block = malloc(1)) ? '.' : 'x'); }\n";
    let search = explore(Program::from_text("three.c", text).build()).options(["--faults", "allocation"]);
    assert_eq!(Vec::from_iter(search.outcomes()), ["...", "..x", ".x.", ".xx", "x..", "x.x", "xx."]);
    assert_eq!(search.passes()["bounds"]["faults"], "at most 2 injected faults a run (allocation)");
}

#[test]
fn the_search_of_states_has_faults_too() {
    let text = "#include <assert.h>\n#include <stdlib.h>\n#include <unthread.h>\n\
        int failed;\n\
        void *volatile block;\n\
        int main(int count, char **words __attribute__((unused))) {\n\
            unthread_observe(\"failed\", &failed, sizeof failed);\n\
            for (;;) { unthread_step(\"try\"); failed += !(block = malloc(1)); free(block); assert(failed <= count); }\n\
        }\n";
    let program = Program::from_text("observed.c", text).build();
    let search = explore(program).options(["--faults", "allocation"]);
    search.finds("signal").assert_replays();
    assert!(search.arg("allows-two").passes()["bounds"]["faults"].is_string());
}

#[test]
fn a_test_with_one_thread_is_searched() {
    let search = unthread(["test", "-n", "100", "--faults", "event-order"]).arg(built("event_for_freed_peer")).search();
    let result = &search.assert_status(1).json()["tests"][0];
    assert!(result["result"] == "failed" && result["failures"][0]["faults"][0]["call"] == "epoll_wait", "{search}");
}

#[test]
fn only_the_highest_bytes_of_entropy_are_faults() {
    let directory = scratch();
    let file = directory.path().join("entropy");
    for (byte, status) in [(0x00, 0), (0xef, 0), (0xf0, ABORTED)] {
        fs::write(&file, [byte; 8]).expect("a writable scratch directory");
        let run = unthread(["run", "--faults", "event-order"]).program(built("event_for_freed_peer"));
        run.env("UNTHREAD_FILE", &file).output().assert_status(status);
    }
}

#[test]
fn a_call_of_unthread_run_has_faults_and_its_caller_has_none() {
    let text = "#include <stdlib.h>\n#include <unthread.h>\n\
        void *volatile block;\n\
        static void body(void *failed) { *(int *)failed = !(block = malloc(1)); }\n\
        int main(void) {\n\
            int failed;\n\
            unthread_run(body, &failed, (const unsigned char *)\"\\xff\\xff\", 2);\n\
            return !(block = malloc(1)) + 2 * failed;\n\
        }\n";
    let program = command(Program::from_text("in_process.c", text).linked().build());
    program.output().assert_status(0);
    program.env("UNTHREAD_FAULTS", "allocation").output().assert_status(2);
}

#[test]
fn a_fault_in_a_child_is_found() {
    let line = format!("{}; exit $?", built("rest_is_not_sent").display());
    let failure = fuzz("sh", 200).args(["-c", &line]).options(["--faults", "short-io"]).search();
    assert_eq!(failure.assert_status(1).json()["failures"][0]["faults"][0]["call"], "writev");
}

#[test]
fn an_unknown_name_is_refused_and_a_useless_one_gets_a_warning() {
    const NAMES: &str = "short-io, interrupt, event-order, resource and allocation";
    let program = built("save_on_full_disk");
    fuzz(&program, 1).options(["--faults", "resource,eintr"]).output().assert_status(2).assert_stderr_has(NAMES);
    run(&program, 0).env("UNTHREAD_FAULTS", "eintr").output().assert_status(44).assert_stderr_has(NAMES);
    fuzz(&program, 5).options(["--faults", "interrupt"]).output().assert_stderr_has("no call could have a fault");
}

/// Each reads from a pipe, since a file gives no short read. `UNTHREAD_REAL_SEEDS=N` tries N seeds in place of four.
#[test]
fn real_programs_give_their_native_output() {
    let seeds = std::env::var("UNTHREAD_REAL_SEEDS").map_or(4, |count| count.parse().expect("a number of seeds"));
    let directory = scratch();
    let text: String = (0..30_000).map(|line| format!("{:07}\n", line * 7_919_u64 % 1_009)).collect();
    fs::write(directory.path().join("input"), text).expect("a writable scratch directory");
    let in_shell = |line: &str| shell(line).dir(directory.path()).output();
    in_shell("git init -q").assert_status(0);
    let programs = [
        "pigz -p4 -1 -b32 -n",
        "xz -T4 -0 --block-size=64KiB",
        "zstd -T4 -1",
        "sort --parallel=4",
        "git hash-object --stdin",
        "git -c 'alias.piped=!git stripspace | git hash-object --stdin' piped",
    ];
    each(&programs, |program| {
        let native = in_shell(&format!("cat input | {program}"));
        let mut has_had_fault = false;
        for number in 0..seeds {
            // The seed names the first or the second call site, so that a few runs are enough.
            let seed = format!("{}fa000{}02{}", &seed(number)[..16], number % 2, &seed(number)[24..]);
            let run = format!("unthread run --faults short-io,interrupt,event-order --seed {seed} --");
            let output = in_shell(&format!("cat input | UNTHREAD_VERBOSE=true {run} {program}"));
            assert!(output.assert_status(0).stdout_bytes == native.stdout_bytes, "not as native: {output}");
            has_had_fault |= output.stderr.contains("injected fault");
        }
        assert!(has_had_fault, "{program} had no fault");
    });
}
