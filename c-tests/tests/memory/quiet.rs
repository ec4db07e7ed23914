//! Correct programs whose synchronisation is out of the instrumentation's sight.

use c_tests::*;

use crate::instrumented;

fn assert_quiet(program: Program, parts: &[&str], schedules: u64) {
    let program = program.build();
    each(parts, |part| _ = fuzz(&program, schedules).arg(part).passes());
}

#[test]
fn the_standard_library() {
    let parts = ["futures", "exceptions", "initialisers", "pointers", "streams", "waits"];
    let parts = [&parts[..], &["thread-exit", "atomic-pointers", "locales"]].concat();
    assert_quiet(instrumented("quiet/library.cpp"), &parts, 1_000);
    assert_quiet(instrumented("quiet/library.cpp").clang().flags(["-O0"]), &parts, 1_000);
}

#[test]
fn memory_that_is_used_again() {
    assert_quiet(instrumented("quiet/reuse.c"), &["blocks", "mappings", "stacks", "fork"], 50);
}

#[test]
fn messages_through_the_kernel() {
    let ways = ["socket", "eventfd", "close", "poll", "epoll", "stream", "flockfile", "handler", "sigwait"];
    assert_quiet(instrumented("quiet/kernel.c"), &ways, 100);
}

#[test]
fn the_locks_within_glibc() {
    let program = instrumented("quiet/libc_locks.c");
    let (plugin, program) = (program.clone().define("PLUGIN").flags(["-shared", "-fPIC"]).build(), program.build());
    let parts = ["loader", "modules", "cookie", "buffered", "stdout", "quick-exit", "fork", "dead-owner"];
    each(&parts, |part| _ = fuzz(&program, 60).arg(part).arg(&plugin).passes());
    run(&program, 0).arg("printing").output().assert_status(47).assert_stderr_has("data race");
}

#[test]
fn ten_thousand_threads() {
    run(instrumented("quiet/many_threads.c").build(), 0).output().assert_status(0);
}

#[test]
fn pigz() {
    let fetched = command(root().join("mk/debian-source.sh"))
        .args(["pigz", "trixie"])
        .limit(std::time::Duration::from_secs(600))
        .output();
    let directory = std::path::Path::new(fetched.assert_status(0).stdout.trim());
    let others = ["yarn.c", "try.c"].map(|file| directory.join(file));
    let pigz = Program::new(directory.join("pigz.c"))
        .instrumented()
        .flags(others)
        .flags(["-w", "-DNOZOPFLI", "-lz", "-lm"])
        .build();
    let text: String = (0..20_000).map(|line| seed(line % 500) + "\n").collect();
    for number in 0..10 {
        let packed = run(&pigz, number).args(["-p4", "-1", "-b32"]).stdin(text.clone()).output();
        let unpacked = run(&pigz, number).arg("-d").stdin(packed.assert_status(0).stdout_bytes.clone()).output();
        assert!(unpacked.assert_status(0).stdout == text, "pigz changed the text with seed {}", seed(number));
    }
}
