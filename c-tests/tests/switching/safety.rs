use c_tests::*;

use crate::*;

#[test]
fn exceptions_faults_cancellation_and_registers_survive_patching() {
    let program = Program::new("switching/unchanged.cpp");
    each(&[program.clone().flags(["-O0"]), program.clone().flags(["-O2"]), program.clang().flags(["-O2"])], |build| {
        let result = fuzz(build.build(), 100).options(["--switch", "accesses"]).passes();
        assert_eq!(result["probes"]["whole"], true, "{result}");
    });
}

#[test]
fn the_result_says_when_code_was_left_alone() {
    let output = fuzz(optimised("switching/generated.c"), 20).output();
    output.assert_status(0).assert_stderr_has("got probes; in code that is generated");
}

#[test]
fn where_code_may_not_be_changed_threads_switch_at_calls() {
    let words = [bin("unthread"), "fuzz".into(), "-n100".into(), bugs(), "increment".into()];
    let output = command(optimised("switching/no_new_code.c")).args(words).output();
    output.assert_status(0).assert_stderr_has("does not let the program's code be changed");
}

#[test]
fn a_program_that_forbids_new_code_is_patched_before_it_does() {
    fuzz(optimised("switching/no_new_code.c"), 200).options(["--no-shrink"]).finds("signal").assert_replays();
}
