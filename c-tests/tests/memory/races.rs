//! Verdicts, reports and suppressions.

use std::fs;

use c_tests::*;

use crate::{NO_SHRINK, assert_shows_marked, documented, instrumented};

#[test]
fn each_verdict_is_right_and_documented() {
    let files = sources("memory/verdicts");
    let names: Vec<_> = files.iter().map(|file| file.file_name().expect("a file").display().to_string()).collect();
    let rows = documented("Program");
    assert_eq!(rows.iter().map(|row| &row[0]).collect::<Vec<_>>(), names.iter().collect::<Vec<_>>());
    assert!(rows.iter().all(|row| row[1] == "race" && row[3] == "none"));
    each(&files, |file| {
        let program =
            instrumented(file).flags(file.extension().is_some_and(|ending| ending == "cpp").then_some("-std=gnu++17"));
        let race = fuzz(program.build(), 2_000).options(NO_SHRINK).finds("race");
        assert_shows_marked(&race.assert_replays(), file, "races");
        fuzz(program.define("FIXED").build(), 2_000).passes();
    });
}

#[test]
fn a_report_has_threads_stacks_and_the_name() {
    let output = run(instrumented("suppressed.c").build(), 0).output();
    output.assert_status(47);
    for part in ["data race", "statistic", "thread 1", "thread 2", "bump", "count_request", "serve"] {
        output.assert_stderr_has(part);
    }
}

#[test]
fn a_report_has_the_allocation_site_of_a_block() {
    let file = "verdicts/reference_count.c";
    let output = run(instrumented(file).build(), 0).output();
    output.assert_status(47).assert_stderr_has("thread main allocated block");
    assert_shows_marked(&output, file, "allocates");
}

#[test]
fn without_debug_information_a_report_has_functions_and_a_hint() {
    let output = run(instrumented("suppressed.c").flags(["-g0"]).build(), 0).output();
    output.assert_status(47).assert_stderr_has("count_request").assert_stderr_has("-g");
}

#[test]
fn a_program_built_for_threadsanitizer_runs_as_it_is() {
    let built = |file: &str| Program::new(format!("memory/verdicts/{file}")).flags(["-fsanitize=thread", "-Wno-tsan"]);
    run(built("counter.c").build(), 0).output().assert_status(47).assert_stderr_has("unthread: ");
    fuzz(built("hidden_by_lock.c").build(), 2_000).finds("race").assert_replays();
    fuzz(built("fences.c").define("FIXED").build(), 2_000).passes();
}

#[test]
fn a_call_of_libc_uses_exactly_its_buffer() {
    let program = instrumented("buffers.c").flags(["-lm"]);
    let fortified = program.clone().flags(["-O2", "-D_FORTIFY_SOURCE=2", "-fno-plt", "-Wl,-z,now"]);
    for program in [program.clone().flags(["-no-pie", "-fno-pie"]), fortified, program.clang()].map(|it| it.build()) {
        let alone = || command(&program).env("UNTHREAD_SEED", seed(0));
        alone().output().assert_status(0);
        let count: u32 = alone().arg("count").output().stdout.trim().parse().expect("a number");
        assert!(count > 30);
        each(&Vec::from_iter(0..count), |call| {
            alone().arg(call.to_string()).output().assert_status(47).assert_stderr_has("data race");
        });
    }
}

#[test]
fn the_sanitizers_common_interface() {
    let program = instrumented("sanitizer_interface.c").clang().build();
    run(&program, 0).output().assert_status(0).assert_stderr_has("#0 0x").assert_stderr_has("sanitizer_interface");
    run(&program, 0).arg("race").output().assert_status(47).assert_stderr_has("data race");
}

fn with_suppressions(text: &str) -> (TempDir, Command) {
    let directory = scratch();
    let file = directory.path().join("races.supp");
    fs::write(&file, text).expect("a writable scratch directory");
    let search = fuzz(instrumented("suppressed.c").build(), 500).options(NO_SHRINK);
    (directory, search.options(["--suppressions".into(), file.into_os_string()]))
}

#[test]
fn a_suppression_names_a_function_a_file_a_module_or_a_global() {
    let lines = [
        "race:bump",
        "race:^serve$",
        "race:count_*st",
        "race:suppressed.c",
        "race:suppressed$",
        "race:statistic",
        "race_top:bump",
    ];
    each(&lines, |line| _ = with_suppressions(&format!("# known\r\ndeadlock:other\r\n{line}\r\n")).1.passes());
    each(&["race:^ump", "race_top:serve", "mutex:bump"], |line| _ = with_suppressions(line).1.finds("race"));
}

#[test]
fn a_suppressed_race_still_has_its_effects() {
    let (_directory, search) = with_suppressions("race:statistic");
    search.arg("check").finds("signal").assert_replays();
}

#[test]
fn a_program_can_bring_its_own_suppressions() {
    let with = |text: &str| instrumented("suppressed.c").define(&format!("SUPPRESSIONS={text:?}")).build();
    fuzz(with("race:statistic\n"), 100).passes();
    command(with("race:statistic\n")).env("UNTHREAD_SEED", seed(0)).output().assert_status(0);
    run(with("race:another"), 0).output().assert_status(47);
    let refused = run(with("statistic"), 0).output();
    assert_ne!(refused.assert_stderr_has("__tsan_default_suppressions: line 1").status, 0);
}

#[test]
fn a_schedule_with_suppressions_replays_from_another_folder() {
    let (directory, program) = (scratch(), instrumented("suppressed.c").build());
    let [project, moved] = ["project", "moved"].map(|name| directory.path().join(name));
    fs::create_dir(&project).expect("a writable scratch directory");
    fs::write(project.join("races.supp"), "race:statistic").expect("a writable scratch directory");
    let search = unthread(["fuzz", "-j1", "-n500", "--no-shrink", "--suppressions=races.supp", "--out=out", "--"]);
    search.arg(&program).arg("check").dir(&project).output().assert_status(1);
    let replay = |folder: &std::path::Path| {
        let files =
            fs::read_dir(folder.join("out")).expect("the search's output").map(|file| file.expect("a file").path());
        let schedule = files.filter(|path| path.extension().is_some_and(|ending| ending == "schedule")).last();
        let replay =
            unthread(["run", "--schedule"]).arg(schedule.expect("a schedule")).arg("--").arg(&program).arg("check");
        replay.dir("/").output().assert_status(134);
    };
    replay(&project);
    fs::rename(&project, &moved).expect("a writable scratch directory");
    replay(&moved);
}

#[test]
fn a_bad_suppression_is_refused_with_its_line() {
    with_suppressions("race:bump\nstatistic\n").1.output().assert_status(2).assert_stderr_has("line 2");
}
