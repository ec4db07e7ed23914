use c_tests::*;

use crate::*;

#[test]
fn a_step_is_shown_as_the_users_line_and_variable() {
    each(&["-O0", "-O2"], |&level| {
        let failure = fuzz(Program::new("switching/atomic_line.cpp").flags([level]).build(), 5_000).finds("signal");
        assert_has(failure.text("message"), &["decides it", "owners.fetch_add(1);", "updates `owners`"]);
        assert!(!failure.text("message").contains("atomic_base.h"), "{}", failure.output);
        assert_eq!(schedule_line(&failure, "switch "), "switch atomics");
    });
}

#[test]
fn a_fault_in_patched_code_is_shown_at_its_line() {
    let failure = fuzz(optimised("switching/crash.c"), 2_000).finds("signal");
    assert_has(failure.text("message"), &["SIGSEGV", "crash.c:8"]);
    failure.assert_replays();
}

#[test]
fn shrinking_goes_back_to_calls_where_those_are_enough() {
    let search = fuzz(optimised("../examples/counter.c"), 2_000);
    let failure =
        search.options(["--switch", "accesses", "--seed", "5eeded09000000000000000000000002"]).finds("signal");
    assert_eq!(schedule_line(&failure, "switch "), "switch calls");
    let rebuilt = Program::new("../examples/counter.c").flags(["-O0"]).build();
    let replay = unthread(["run", "--schedule"]).options([failure.schedule()]).program(rebuilt);
    replay.output().assert_stderr_has("counter == 2");
}

#[test]
fn gdb_stops_at_breakpoints_and_steps_through_a_run_that_switches_at_accesses() {
    let program = Program::new("switching/bugs.c").flags(["-O0"]).build();
    let failure = fuzz(&program, 2_000).arg("increment").finds("signal");
    let commands =
        ["print counter", "ut goto 1", "break increment", "continue", "backtrace 1", "delete", "next", "continue"];
    let debug = unthread(["debug", "--batch", "--schedule"]).options([failure.schedule()]).program(program);
    let output = debug.arg("increment").options(commands.iter().flat_map(|command| ["--ex", command])).output();
    assert_has(
        &output.stdout,
        &["$1 = 1", "increment (unused=0x0) at", "13\t    counter++;", "14\t    return unused;"],
    );
    assert_eq!(output.stdout.matches("Stopped at the failure").count(), 2, "{output}");
}

#[test]
fn gdb_repeats_a_run_that_switches_at_calls_of_glibc() {
    let program = optimised("switching/library_calls.c");
    each(&[("append", "signal"), ("write", "memory")], |&(name, kind)| {
        let failure = fuzz(&program, 5_000).arg(name).finds(kind);
        let debug = unthread(["debug", "--batch", "--schedule"]).options([failure.schedule()]).program(&program);
        debug.arg(name).output().assert_stdout_has("Stopped at the failure");
    });
}
