//! Uses of freed memory.

use c_tests::*;

use crate::{NO_RACES, assert_shows_marked, instrumented};

#[test]
fn each_misuse_is_reported_with_its_three_places() {
    for program in [instrumented("heap/misuse.c"), instrumented("heap/misuse.c").clang()] {
        each(&["read", "copy", "atomic", "lock", "signal", "realloc", "twice"], |misuse| {
            let output = run(program.build(), 0).arg(misuse).output();
            output.assert_status(47).assert_stderr_has(if *misuse == "twice" {
                "double free"
            } else {
                "use after free"
            });
            assert_shows_marked(&output, "heap/misuse.c", misuse);
        });
    }
}

#[test]
fn a_use_after_delete_is_found_on_its_schedule() {
    let search = fuzz(instrumented("heap/deleted.cpp").build(), 2_000);
    for search in [search.clone(), search.options(NO_RACES)] {
        assert_shows_marked(&search.finds("memory").assert_replays(), "heap/deleted.cpp", "here");
    }
}
