//! Real AFL++ and libFuzzer, and `unthread_run` on its own.

use std::fs;
use std::path::{Path, PathBuf};

use c_tests::*;

fn example(name: &str) -> PathBuf {
    root().join("examples/fuzzers").join(name)
}

fn afl_build(directory: &Path, source: &Path, flags: &[&str]) -> PathBuf {
    let program = directory.join("program");
    let compiler = command("afl-clang-fast").env("AFL_QUIET", "1").args(["-g", "-O1", "-Wall", "-Wextra", "-Werror"]);
    let rpath = format!("-Wl,-rpath,{},--no-as-needed", root().join("bin").display());
    let compiler = compiler.arg("-I").arg(root().join("include")).arg(source).args(flags).arg("-o").arg(&program);
    compiler.arg(rpath).arg(bin("libunthread.so")).output().assert_status(0);
    program
}

/// Fuzzes from one input of zeros until the first crash or for so many runs, and gives the crashes.
fn afl_fuzz(directory: &Path, program: &Path, through_file: bool, runs: u32) -> Vec<PathBuf> {
    fs::create_dir(directory.join("in")).unwrap();
    fs::write(directory.join("in/zeros"), [0; 32]).unwrap();
    let switches = ["NO_UI", "SKIP_CPUFREQ", "NO_AFFINITY", "I_DONT_CARE_ABOUT_MISSING_CRASHES", "BENCH_UNTIL_CRASH"];
    let afl = switches.iter().fold(command("afl-fuzz"), |afl, name| afl.env(format!("AFL_{name}"), "1"));
    let afl = afl.dir(directory).args(["-i", "in", "-o", "out", "-s", "1", "-t", "10000", "-E", &runs.to_string()]);
    let afl = if through_file { afl.env("UNTHREAD_FILE", "schedule").args(["-f", "schedule"]) } else { afl };
    afl.arg("--").arg(program).output().assert_status(0);
    saved(&directory.join("out/default/crashes"), "id:")
}

fn saved(directory: &Path, prefix: &str) -> Vec<PathBuf> {
    let entries = fs::read_dir(directory).unwrap().map(Result::unwrap);
    entries.filter(|entry| entry.file_name().to_string_lossy().starts_with(prefix)).map(|entry| entry.path()).collect()
}

#[test]
fn afl_finds_a_deadlock_that_replays_in_any_build() {
    let plain = Program::new(example("afl.c")).linked().build();
    each(
        &[("-DFORKING", true), ("-DFORKING", false), ("-DPERSISTENT", true), ("-DPERSISTENT", false)],
        |&(mode, file)| {
            let directory = scratch();
            let program = afl_build(directory.path(), &example("afl.c"), &[mode]);
            let crashes = afl_fuzz(directory.path(), &program, file, 20_000);
            for program in [&program, &plain] {
                command(program)
                    .env("UNTHREAD_FILE", &crashes[0])
                    .output()
                    .assert_status(41)
                    .assert_stderr_has("deadlock");
            }
        },
    );
}

#[test]
fn afl_finds_no_crash_in_the_fix_although_inputs_run_out() {
    let directory = scratch();
    let program = afl_build(directory.path(), &example("afl.c"), &["-DFIXED", "-DPERSISTENT"]);
    assert_eq!(afl_fuzz(directory.path(), &program, false, 2_000), [] as [PathBuf; 0]);
    let stats = read(directory.path().join("out/default/fuzzer_stats"));
    // Only the edge into the loop may vary.
    let varying = stats.lines().find_map(|line| line.strip_prefix("var_byte_count")?.rsplit(' ').next());
    assert!(stats.contains("persistent") && matches!(varying, Some("0" | "1")), "{stats}");
    command(&program).stdin([0]).output().assert_status(40);
}

#[test]
fn afl_sees_schedules_that_the_code_does_not_show() {
    let distinct_maps = ["false", "true"].map(|coverage| {
        let directory = scratch();
        let program = afl_build(directory.path(), &source("fuzzers/alternation.c"), &["-DWITH_MAIN"]);
        let maps = [[0; 64], [1; 64]].map(|bytes| {
            let showmap = command("afl-showmap").args(["-q", "-t", "10000", "-o", "map", "--"]).arg(&program);
            showmap.dir(directory.path()).env("UNTHREAD_COVERAGE", coverage).stdin(bytes.repeat(8)).output();
            read(directory.path().join("map"))
        });
        if maps[0] == maps[1] { 1 } else { 2 }
    });
    assert_eq!(distinct_maps, [1, 2]);
}

fn libfuzzer(source: impl AsRef<Path>, sanitizers: &str) -> Program {
    Program::new(source).clang().linked().flags([format!("-fsanitize={sanitizers}")])
}

#[test]
fn libfuzzer_finds_an_input_and_a_schedule_that_replay() {
    each(&["fuzzer", "fuzzer,address"], |sanitizers| {
        let (directory, program) = (scratch(), libfuzzer(example("libfuzzer.c"), sanitizers).build());
        let fuzzer = |program: &Path| command(program).dir(directory.path());
        fuzzer(&program).args(["-seed=1", "-runs=500000"]).output().assert_status(77);
        let crash = &saved(directory.path(), "crash-")[0];
        fuzzer(&program).arg(crash).output().assert_status(77).assert_stderr_has("deadly signal");
        // The same input passes without its schedule.
        fs::write(crash, &fs::read(crash).unwrap()[..4]).unwrap();
        fuzzer(&program).arg(crash).output().assert_status(0);
    });
}

#[test]
fn libfuzzer_keeps_its_own_clock_and_timer() {
    let fixed = libfuzzer(example("libfuzzer.c"), "fuzzer").define("FIXED").build();
    command(fixed).args(["-seed=1", "-max_total_time=2", "-timeout=2"]).output().assert_status(0);
}

#[test]
fn schedule_coverage_leads_libfuzzer_to_a_deep_bug() {
    let (directory, program) = (scratch(), libfuzzer("fuzzers/alternation.c", "fuzzer").build());
    let fuzzer = command(program).dir(directory.path()).args(["-seed=1", "-len_control=0", "-max_len=128"]);
    fuzzer.arg("-runs=300000").output().assert_status(77);
    let plain = Program::new("fuzzers/alternation.c").define("WITH_MAIN").linked().build();
    let crash = &saved(directory.path(), "crash-")[0];
    fs::write(crash, [fs::read(crash).unwrap(), vec![0; 256]].concat()).unwrap();
    command(plain).env("UNTHREAD_FILE", crash).output().assert_status(134);
}

#[test]
fn unthread_run_returns_from_every_stop_and_leaves_the_rest_to_glibc() {
    let program = Program::new("fuzzers/repeated_runs.c");
    each(&[program.clone().linked(), program.clone().static_library(), program.instrumented()], |program| {
        command(program.build()).output().assert_status(0).assert_stdout("ok\n").assert_stderr_has("deadlock");
    });
}
