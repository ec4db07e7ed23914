use c_tests::*;

use crate::{built, conforms, texts};

#[test]
fn fork_handlers_keep_a_lock_consistent() {
    assert_eq!(conforms(&built("process/at_fork.c"), &[], 100), texts(["0", "1", "2"]));
}

#[test]
fn a_new_program_is_under_control_however_it_starts() {
    let program = built("process/launch.c");
    let ways = ["system", "popen", "posix_spawn", "vfork", "execl", "execle", "execvp", "fexecve"];
    each(&ways, |way| {
        command(&program).arg(way).output().assert_status(0).assert_stdout("free");
        run(&program, 0).arg(way).output().assert_status(0).assert_stdout("controlled");
        assert_eq!(fuzz(&program, 2).arg(way).outcomes(), texts(["controlled"]));
    });
}

#[test]
fn threads_feed_drain_and_await_one_child() {
    conforms(&built("process/filter.c"), &[], 5);
}

#[test]
fn shared_objects_work_across_processes() {
    conforms(&built("process/shared_objects.c"), &[], 10);
}

#[test]
fn clocks_of_relatives_keep_in_step() {
    let program = built("process/timing.c");
    command(&program).arg("10").output().assert_status(0);
    fuzz(&program, 2).arg("3600000").passes();
}

#[test]
fn a_wait_for_a_handler_is_a_deadlock_only_once_no_child_can_signal() {
    let program = built("process/signalled.c");
    conforms(&program, &["ends"], 3);
    conforms(&program, &["sends"], 3);
    run(&program, 0).arg("fails").output().assert_status(41);
}

#[test]
fn both_sides_of_a_fork_can_make_many_threads_again() {
    conforms(&built("process/after_crowd.c"), &[], 5);
}
