//! Unmodified programs give their native output. `UNTHREAD_REAL_SEEDS=N` tries N seeds on each, in place of two.

use std::path::Path;
use std::{env, fs};

use c_tests::*;

use crate::built;

#[derive(Clone, Copy, PartialEq)]
enum Input {
    /// Nothing comes from outside, so a seed fixes every operation.
    Closed,
    Outside,
}

#[track_caller]
fn assert_as_native(program: impl AsRef<Path>, arguments: &[&str], input: Input) {
    let program = program.as_ref();
    let seeds = env::var("UNTHREAD_REAL_SEEDS").map_or(2, |count| count.parse().expect("a number of seeds"));
    let native = command(program).args(arguments).output();
    native.assert_status(0);
    let mut logs = Vec::new();
    for number in 0..seeds {
        let operations = || {
            let output = run(program, number).args(arguments).env("UNTHREAD_VERBOSE", "true").output();
            assert!(output.assert_status(0).stdout_bytes == native.stdout_bytes, "not as native: {output}");
            output.stderr
        };
        let log = operations();
        if input == Input::Closed {
            let again = operations();
            let difference = log.lines().zip(again.lines()).find(|(first, second)| first != second);
            assert!(log == again, "{} with seed {}: {difference:?}", program.display(), seed(number));
        }
        logs.push(log);
    }
    for number in 0..seeds / 2 {
        let output = run(program, number).args(arguments).env("UNTHREAD_SWITCH", "accesses").output();
        assert!(output.assert_status(0).stdout_bytes == native.stdout_bytes, "not as native: {output}");
    }
    assert!(seeds < 2 || logs.iter().any(|log| *log != logs[0]), "{} has only one schedule", program.display());
}

#[test]
fn compressors_and_sort() {
    // Each gets at least four jobs: zstd's smallest is 512 KiB, and sort gives a thread 64 Ki lines.
    let text: String = (0..270_000).map(|line| format!("{:07}\n", line * 7_919_u64 % 1_009)).collect();
    let directory = scratch();
    let input = directory.path().join("input");
    fs::write(&input, text).expect("a writable scratch directory");
    let lines = [
        "pigz -p4 -1 -c",
        "pbzip2 -p4 -1 -b5 -c",
        "lbzip2 -n4 -1 -c",
        "xz -T4 -0 --block-size=256KiB -c",
        "zstd -T4 -1 -B512KiB -c",
        "sort --parallel=4 -S64M",
    ];
    each(&lines, |line| {
        let words: Vec<_> = line.split(' ').chain(input.to_str()).collect();
        assert_as_native(words[0], &words[1..], Input::Closed);
    });
}

#[test]
fn sqlite() {
    assert_as_native(Program::new("real/sqlite.c").flags(["-lsqlite3"]).build(), &[], Input::Closed);
}

#[test]
fn openmp() {
    assert_as_native(Program::new("real/openmp.c").flags(["-fopenmp"]).build(), &[], Input::Closed);
}

#[test]
fn rust_channels() {
    let directory = scratch();
    let program = directory.path().join("channels");
    let compiler = command("rustc").args(["--edition", "2024", "-o"]).arg(&program);
    compiler.arg(source("real/channels.rs")).dir(root()).output().assert_status(0);
    assert_as_native(program, &[], Input::Closed);
}

#[test]
fn cxx20() {
    assert_as_native(built("real/cxx20.cpp"), &[], Input::Closed);
}

#[test]
fn googletest() {
    let program = Program::new("real/googletest.cpp").flags(["-O0", "-lgtest"]).build();
    assert_as_native(&program, &["--gtest_filter=Threads.*"], Input::Closed);
    assert_as_native(&program, &[], Input::Outside);
    fuzz(&program, 20).arg("--gtest_filter=*DeathTest.*").passes();
}

#[test]
fn python() {
    let script = source("real/pools.py");
    let script = script.to_str().expect("a path in UTF-8");
    assert_as_native("/usr/bin/python3", &[script, "threads", "events"], Input::Closed);
    assert_as_native("/usr/bin/python3", &[script, "children"], Input::Outside);
}

#[test]
fn echo_server() {
    assert_as_native(built("real/echo_server.c"), &[], Input::Closed);
}

#[test]
fn libraries_with_thread_locals_load_from_several_threads() {
    let loader = built("real/load_plugin.c");
    for model in ["-ftls-model=global-dynamic", "-ftls-model=initial-exec"] {
        let plugin = Program::new("real/plugin.c").flags(["-shared", "-fPIC", model]).build();
        crate::conforms(&loader, &[plugin.to_str().expect("a path in UTF-8")], 20);
    }
}

#[test]
fn thread_functions_from_dlsym_are_ours() {
    let library = Program::new("real/looks_up.c").flags(["-shared", "-fPIC"]).build();
    let main = "void start_and_join(void);\nint main(void) { start_and_join(); }\n";
    let program = Program::from_text("main.c", main).flags([library]).build();
    assert_eq!(crate::conforms(&program, &[], 100), crate::texts(["ab", "ba"]));
}
