//! The rest of the thread API, and pinned inputs.

use c_tests::*;

use crate::{built, conforms, texts};

#[test]
fn robust_mutexes_outlive_their_owners() {
    conforms(&built("posix/robust.c"), &[], 1_000);
}

#[test]
fn named_semaphores_are_scheduled() {
    assert_eq!(conforms(&built("posix/named_semaphore.c"), &[], 50), texts(["aabb", "bbaa"]));
}

#[test]
fn a_locked_stream_keeps_others_out() {
    let all_orders = texts(["aabbc", "aacbb", "bbaac", "bbcaa", "caabb", "cbbaa"]);
    assert_eq!(conforms(&built("posix/stream_locks.c"), &[], 1_000), all_orders);
}

#[test]
fn ids_can_be_changed_among_threads() {
    conforms(&built("posix/set_ids.c"), &[], 50);
}

#[test]
fn scheduling_attributes_are_kept() {
    fuzz(built("posix/scheduling.c"), 100).passes();
}

#[test]
fn inputs_are_the_same_whatever_the_seed() {
    let program = built("posix/pinned.c");
    let first = run(&program, 0).output();
    assert!(first.assert_status(0).stdout.starts_with("4 4 4\n"), "{first}");
    run(&program, 1).output().assert_stdout(&first.stdout);
    assert_eq!(fuzz(&program, 20).outcomes().len(), 1);
    run(&program, 0).options(["--cpus", "70"]).output().assert_stdout_has("70 70 70\n");
}

#[test]
fn a_random_device_is_pinned_too() {
    let text = r#"#include <cstdio>
        #include <random>
        int main() { std::random_device device; unsigned first = device(); std::printf("%u", first); return first == device(); }"#;
    let program = Program::from_text("device.cpp", text).build();
    run(&program, 0).output().assert_status(0).assert_stdout(&run(&program, 1).output().stdout);
}
