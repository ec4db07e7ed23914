//! The header, in every language and every way of reaching the library, and in runs that end.

use c_tests::{Program, command, each, explore, fuzz, read, run, source};

use crate::example;

fn header() -> Program {
    Program::new("states/header.c").flags(["-pedantic", "-Wconversion", "-Wshadow", "-std=c99"])
}

#[test]
fn it_works_without_the_library() {
    let cpp = Program::from_text("header.cpp", &read(source("states/header.c"))).flags(["-pedantic", "-std=c++11"]);
    each(&[header(), header().clang(), cpp.clone(), cpp.clang()], |program| {
        command(program.build()).output().assert_status(0).assert_stdout("free 42\n");
    });
}

#[test]
fn it_finds_the_library_however_that_comes() {
    let fixed = header().flags(["-fno-pie", "-no-pie"]);
    each(&[header(), fixed, header().instrumented(), header().linked(), header().static_library()], |program| {
        let search = fuzz(program.build(), 200);
        assert_eq!(Vec::from_iter(search.outcomes()), ["controlled 42\n"]);
        assert!(search.passes()["discarded"].as_u64() > Some(0));
        assert_eq!(explore(program.build()).passes()["observed_states"], 2);
    });
    each(&[header().linked(), header().static_library()], |program| {
        let alone = command(program.build()).stdin([0; 256]).output();
        alone.assert_status(0).assert_stdout("controlled 42\n");
    });
}

#[test]
fn a_finite_run_judges_what_it_can() {
    fuzz(example("wires"), 1000).arg("check").finds("property").assert_replays().assert_stderr_has("solvent");
    fuzz(example("bank"), 1000).finds("property").assert_replays().assert_stderr_has("the program ends");
    fuzz(example("philosophers"), 1000).finds("deadlock").assert_replays().assert_stderr_has("awaits");
    fuzz(example("bank"), 1000).args(["repaired", "unfair"]).passes();
    fuzz(example("car"), 1000).passes();
}

#[test]
fn misuse_is_named() {
    let text = r#"#include <unthread.h>
        int main(int argc, char **argv) {
            if (argv[1][0] == 'n') unthread_observe("x", NULL, 4);
            if (argv[1][0] == 's') unthread_observe("x", &argc, SIZE_MAX);
            if (argv[1][0] == 'f') unthread_fairness(7);
            unthread_always(NULL, NULL, NULL);
        }"#;
    let program = Program::from_text("misuse.c", text).build();
    for (argument, message) in [("n", "null pointer"), ("s", "at most"), ("f", "given 7"), ("p", "predicate is null")] {
        run(&program, 0).arg(argument).output().assert_status(44).assert_stderr_has(message);
    }
}
