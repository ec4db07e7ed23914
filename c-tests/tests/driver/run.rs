//! `unthread run`.

use std::collections::BTreeSet;

use c_tests::*;

use crate::watch::{Watched, eventually, signal};
use crate::{behaviours, interleaving};

#[test]
fn streams_environment_and_status_are_the_programs() {
    let script = r#"cat; echo "$GREETING" >&2; exit 41"#;
    let output = run("sh", 1).args(["-c", script]).stdin("in").env("GREETING", "hello").output();
    output.assert_status(41).assert_stdout("in");
    assert_eq!(output.stderr, "hello\n", "a status that looks like ours is no stop");
}

#[test]
fn the_terminal_is_the_programs() {
    let line = r#"script -qec "unthread run -- sh -c 'test -t 0 && test -t 1 && echo yes > /dev/tty'" /dev/null"#;
    shell(line).output().assert_status(0).assert_stdout_has("yes");
}

#[test]
fn a_drawn_seed_is_printed_and_repeats() {
    let first = unthread(["run"]).arg(interleaving()).output();
    let seed = first.stderr.trim().strip_prefix("unthread: seed: ").expect("a seed");
    unthread(["run", "--seed", seed]).program(interleaving()).output().assert_stdout(&first.stdout);
    unthread(["run"]).program(interleaving()).env("UNTHREAD_SEED", seed).output().assert_stdout(&first.stdout);
}

#[test]
fn every_way_in_gives_the_same_schedule() {
    let plain = Program::new("driver/interleaving.c");
    let programs = [plain.build(), plain.clone().linked().build(), plain.clone().static_library().build()];
    let mut orders = BTreeSet::new();
    for number in 0..5 {
        let order = command(&programs[1]).env("UNTHREAD_SEED", seed(number)).output().stdout;
        for program in &programs {
            run(program, number).output().assert_status(0).assert_stdout(&order);
        }
        run("sh", number).args(["-c", r#""$0"; true"#]).arg(&programs[0]).output().assert_stdout(&order);
        orders.insert(order);
    }
    assert!(orders.len() > 1);
    for program in &programs {
        assert_eq!(fuzz(program, 200).passes()["runner"], "snapshot");
    }
}

#[test]
fn the_users_own_preload_stays() {
    let source = "int getppid(void) { return 4242; }\n";
    let library = Program::from_text("parent.c", source).flags(["-shared", "-fPIC"]).build();
    let script = r#"echo $PPID; "$0""#;
    let order = run(interleaving(), 3).output().stdout;
    let output = run("sh", 3).args(["-c", script]).arg(interleaving()).env("LD_PRELOAD", library).output();
    output.assert_status(0).assert_stdout(&format!("4242\n{order}"));
}

#[test]
fn a_descendants_stop_ends_the_run_with_a_report() {
    let failure = fuzz(behaviours(), 1000).arg("deadlock").options(["--strategy", "random"]).finds("deadlock");
    let run = unthread(["run", "--seed", failure.text("seed")]).program("sh");
    let output = run.args(["-c", r#""$0" deadlock; echo survived"#]).arg(behaviours()).output();
    output.assert_status(41).assert_stdout("").assert_stderr_has("behaviours.c:").assert_stderr_has("replay: ");
}

#[test]
fn the_variables_that_change_a_status_apply() {
    let search = fuzz(behaviours(), 1000).arg("deadlock").env("UNTHREAD_RET_OFFSET", "100");
    let failure = search.env("UNTHREAD_ABORT", "true").finds("deadlock");
    failure.assert_replays().assert_status(101);
    let run = unthread(["run", "--schedule"]).options([failure.schedule()]).program(behaviours()).arg("deadlock");
    run.env("UNTHREAD_ABORT", "true").output().assert_status(134);
}

#[test]
fn signals_reach_the_program() {
    let script = "trap 'exit 7' TERM; echo ready; while :; do :; done";
    let mut trapping = Watched::start(&run("sh", 1).args(["-c", script]));
    eventually("the trap", || trapping.file("stdout").contains("ready").then_some(()));
    signal(trapping.pid(), libc::SIGTERM);
    assert_eq!(trapping.code(), Some(7));

    let mut plain = Watched::start(&run(behaviours(), 1).arg("flee"));
    plain.await_processes("behaviours", 1);
    signal(plain.pid(), libc::SIGTERM);
    assert_eq!(plain.code(), None, "it dies of the signal that the program died of");
}
