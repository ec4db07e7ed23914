use c_tests::*;

use crate::{built, conforms, texts};

#[test]
fn masks_queues_and_waits_work() {
    conforms(&built("posix/signals.c"), &[], 500);
}

#[test]
fn where_a_signal_lands_is_a_choice() {
    assert_eq!(conforms(&built("posix/signal_lands.c"), &[], 500), texts(["m0", "w0", "w1"]));
}

#[test]
fn threads_handle_their_own_faults() {
    conforms(&built("posix/faults.c"), &[], 20);
}

#[test]
fn timers_run_on_the_virtual_clock() {
    let program = built("posix/timers.c");
    conforms(&program, &["3"], 100);
    fuzz(&program, 100).arg("3600000").passes();
}

#[test]
fn blocking_calls_are_interrupted_and_restarted() {
    conforms(&built("io/interruptions.c"), &[], 5);
}
