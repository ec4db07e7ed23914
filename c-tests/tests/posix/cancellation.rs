use c_tests::*;

use crate::{built, conforms, texts};

#[test]
fn every_required_point_acts() {
    conforms(&built("posix/cancel_points.c"), &[], 20);
}

#[test]
fn each_mode_runs_the_cleanup_handlers() {
    let program = Program::new("posix/cancel_modes.c");
    for program in [program.clone(), program.flags(["-fexceptions"])] {
        conforms(&program.build(), &[], 1_000);
    }
}

#[test]
fn destructors_run() {
    conforms(&built("posix/cancel_destructors.cpp"), &[], 200);
}

#[test]
fn the_process_outlives_a_cancelled_main() {
    assert_eq!(conforms(&built("posix/main_leaves.c"), &[], 20), texts(["cleanup key exit"]));
}

#[test]
fn an_endless_computation_can_be_cancelled() {
    conforms(&built("posix/cancel_computation.c"), &[], 3);
}
