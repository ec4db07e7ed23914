//! Spins that end, and spins that cannot.

use c_tests::*;

use crate::{NO_RACES, assert_shows_marked, every_build, instrumented};

#[test]
fn spins_end_under_every_strategy() {
    for program in [instrumented("spins/ending.c"), instrumented("spins/ending.c").flags(["-O0"])] {
        each(&["auto", "random", "pct", "pos", "surw", "reads-from"], |strategy| {
            let search = |schedules| {
                fuzz(program.build(), schedules).options(["--strategy", strategy, "--max-steps", "1000000"])
            };
            for spin in ["flag", "ticket", "compare-exchange"] {
                search(300).arg(spin).passes();
            }
            search(300).options(NO_RACES).arg("plain").passes();
            search(5).arg("sleeper").passes();
        });
    }
}

#[test]
fn a_loop_that_gives_up_is_no_livelock() {
    each(&every_build(instrumented("spins/ending.c")), |program| {
        for spin in ["bounded", "clock"] {
            run(program.build(), 0).arg(spin).output().assert_status(0);
        }
    });
}

#[test]
fn a_spin_that_nothing_can_end_is_reported_with_its_line() {
    each(&every_build(instrumented("spins/endless.c")), |program| {
        for spin in ["flag", "plain", "lock", "counting"] {
            // A loop that counts might yet give up, so only the step limit ends it.
            let limit = if spin == "counting" { "200000" } else { "0" };
            let output = run(program.build(), 0).options(["--max-steps", limit]).arg(spin).output();
            assert_shows_marked(output.assert_status(48), "spins/endless.c", spin);
        }
    });
}
