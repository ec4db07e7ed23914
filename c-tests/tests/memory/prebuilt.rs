//! Uninstrumented code orders accesses, and no more than it should.

use c_tests::*;

use crate::{NO_SHRINK, instrumented};

/// The program has a race, and none with `-DFIXED`.
fn assert_races_unless_fixed(program: Program, parts: &[&str], schedules: u64) {
    let (broken, fixed) = (program.clone().build(), program.define("FIXED").build());
    each(parts, |part| {
        fuzz(&broken, 1_000).arg(part).options(NO_SHRINK).finds("race").assert_replays();
        fuzz(&fixed, schedules).arg(part).passes();
    });
}

#[test]
fn in_a_library_or_in_the_executable() {
    let library = Program::new("memory/prebuilt/library.c").flags(["-O2", "-fPIC"]);
    let parts = ["lock", "own-unlock", "assembly", "flag", "own-store", "own-load", "hot-store", "hot-load"];
    let user = instrumented("prebuilt/user.c");
    assert_races_unless_fixed(user.clone().flags([library.clone().flags(["-shared"]).build()]), &parts, 50);
    assert_races_unless_fixed(user.clang().flags([library.flags(["-c"]).build()]), &["lock", "flag"], 50);
}

#[test]
fn glib() {
    let program = instrumented("prebuilt/glib.c").flags(["-l:libglib-2.0.so.0"]);
    fuzz(program.build(), 1_000).arg("two-steps").options(NO_SHRINK).finds("signal").assert_replays();
    explore(program.build()).arg("two-steps").finds("signal").assert_replays();
    assert_races_unless_fixed(program, &[""], 200);
}

#[test]
fn openmp() {
    assert_races_unless_fixed(instrumented("prebuilt/openmp.c").flags(["-fopenmp"]), &[""], 100);
}

#[test]
fn tbb() {
    assert_races_unless_fixed(instrumented("prebuilt/tbb.cpp").flags(["-ltbb"]), &[""], 30);
}

#[test]
fn rusts_standard_library() {
    let (directory, library) = (scratch(), bin("libunthread.so"));
    let (program, folder) = (directory.path().join("mutex"), library.parent().expect("a folder").display().to_string());
    let rustc =
        command("rustc").env("RUSTC_BOOTSTRAP", "1").arg(source("memory/prebuilt/mutex.rs")).arg("-o").arg(&program);
    let rustc = rustc.args(["-g", "-Zsanitizer=thread", "-Zexternal-clangrt", "-Cunsafe-allow-abi-mismatch=sanitizer"]);
    rustc.arg(format!("-Clink-args=-L{folder} -lunthread -Wl,-rpath,{folder}")).output().assert_status(0);
    assert!(fuzz(&program, 500).passes()["distinct_schedules"].as_u64() > Some(3));
}
