use std::io::Write;
use std::process::Stdio;
use std::thread;
use std::time::Duration;

use c_tests::*;

use crate::{built, conforms, texts};

const CHANNELS: [&str; 3] = ["pipe", "unix", "tcp"];

#[test]
fn writers_come_in_either_order() {
    for kind in CHANNELS {
        assert_eq!(conforms(&built("io/two_writers.c"), &[kind], 100), texts(["ab", "ba"]));
    }
}

#[test]
fn large_writes_complete_in_pieces_that_the_seed_fixes() {
    let large = built("io/bulk.c");
    // How much a full TCP connection holds is up to the kernel.
    let within_buffers = Program::new("io/bulk.c").define("SIZE=300000").build();
    each(&CHANNELS, |&kind| {
        conforms(&large, &[kind], 2);
        let program = if kind == "tcp" { &within_buffers } else { &large };
        for number in 0..3 {
            let pieces = || run(program, number).arg(kind).output().assert_status(0).stdout.clone();
            assert_eq!(pieces(), pieces());
        }
    });
    assert_eq!(fuzz(&large, 2).arg("tcp").passes()["outside_input"], true);
}

#[test]
fn every_way_to_wait_for_another_thread_works() {
    let programs = ["datagrams", "edges", "kernel_objects", "multiplex", "streams"];
    each(&programs, |name| drop(conforms(&built(&format!("io/{name}.c")), &[], 20)));
}

#[test]
fn asynchronous_requests_complete() {
    conforms(&built("posix/async_io.c"), &[], 100);
}

#[test]
fn timeouts_run_on_the_virtual_clock() {
    let timer = built("io/timer_descriptor.c");
    fuzz(&timer, 50).arg("3600000").passes();
    fuzz(built("io/socket_timeouts.c"), 10).arg("3600").passes();
}

#[test]
fn a_wait_that_only_the_process_could_end_is_a_deadlock() {
    let ways = ["pipe", "unix", "tcp", "eventfd", "accept", "epoll", "full", "after-spawn"];
    each(&ways, |way| {
        let output = run(built("io/stuck.c"), 0).arg(way).output();
        output.assert_status(41).assert_stderr_has("which only this process can provide");
    });
}

#[test]
fn a_wait_for_the_outside_is_real() {
    each(&["busy", "sleeping", "absent"], |company| {
        let mut command = run(built("io/outside.c"), 0).arg(company).to_std();
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().expect("a child");
        thread::sleep(Duration::from_millis(300));
        child.stdin.take().expect("a pipe").write_all(b"x").expect("a reader");
        let output = child.wait_with_output().expect("our own child");
        assert!(output.status.success() && output.stdout == b"x", "{output:?}");
    });
}
