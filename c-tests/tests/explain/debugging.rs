use c_tests::*;

use crate::*;

/// What gdb prints at its first stop, and after each command.
fn session<const COUNT: usize>(debug: Command, commands: [&str; COUNT]) -> (String, [String; COUNT]) {
    let options = commands.iter().flat_map(|command| ["--ex", "echo \\n@@\\n", "--ex", command]);
    let output = debug.options(["--batch"]).options(options).output();
    let stderr = &output.assert_status(0).stderr;
    assert!(!stderr.contains("Python") && !stderr.contains("to repeat this run"), "{output}");
    let mut answers = output.stdout.split("\n@@\n").map(String::from);
    (answers.next().unwrap(), commands.map(|_| answers.next().unwrap()))
}

#[test]
fn gdb_stops_at_the_failure_and_goes_back_and_forth() {
    let program = Program::new(COUNTER).flags(["-O0"]).build();
    let debug = unthread(["debug", "--schedule"]).options([source("explain/counter.schedule")]).program(program);
    let (first, [lost, there, seen, before, written, after, back, again, end]) = session(
        debug,
        [
            "print counter",
            "ut goto 14",
            "print seen",
            "print counter",
            "ut step",
            "ut back 9",
            "print counter",
            "ut steps 1",
            "continue",
        ],
    );
    assert_has(&first, &["Stopped at the failure, in thread main", "assert(counter == 2);"]);
    assert_has(&there, &["Stopped before step 14 of 18: thread 1 (increment) locks `lock`", "counter.c:14"]);
    assert_eq!([lost, seen, before, back], ["$1 = 1\n", "$2 = 0\n", "$3 = 1\n", "$4 = 0\n"]);
    assert_has(&written, &["before step 15", "counter.c:16"]);
    assert_has(&after, &["before step 6 of 18: thread 2 (increment) starts"]);
    assert_has(&again, &["=>     6  thread 2"]);
    assert_has(&end, &["Stopped at the failure"]);
}

#[test]
fn every_thread_of_a_deadlock_shows_its_stack_and_locals() {
    let program = Program::new("explain/transfer.c").flags(["-O0"]).build();
    let failure = find(&program, "deadlock");
    let (_, [threads, stacks, _, payer, _, refunder, caller]) = session(
        on_schedule("debug", &failure, &program),
        [
            "unthread threads",
            "unthread backtrace",
            "ut thread 1",
            "info args",
            "ut thread refund",
            "print amount",
            "up",
        ],
    );
    assert_has(
        &threads,
        &["main ", "1 (pay) ", "waits for mutex `accounts[1].lock`", "waits for mutex `accounts[0].lock`"],
    );
    assert_has(&stacks, &["in main () at", "transfer.c:33", "in pay (arg=0x0)", "in refund (arg=0x0)"]);
    assert_has(&payer, &["amount = 30"]);
    assert_has(&refunder, &["= 7"]);
    assert_has(&caller, &["transfer(&accounts[1], &accounts[0], 7);"]);
}

#[test]
fn a_deadlock_stops_in_a_thread_that_waits_though_another_ran_last() {
    let program = Program::new(LOST_WAKE_UP).build();
    let debug = unthread(["debug", "--schedule"]).options([source("explain/lost_wake_up.schedule")]).program(program);
    let (first, [backlog]) = session(debug, ["print backlog_"]);
    assert_has(&first, &["Stopped at the failure, in thread 1 (Pool::work)", "wake_.wait(hold);"]);
    assert_eq!(backlog, "$1 = 0\n");
}

#[test]
fn a_crash_stops_at_its_line_and_each_replay_reads_the_input_again() {
    let (program, directory) = (Program::new("explain/crash.c").flags(["-O0"]).build(), scratch());
    let input = directory.path().join("it's input");
    std::fs::write(&input, "A").unwrap();
    let failure = find(&program, "signal");
    let debug = on_schedule("debug", &failure, &program).options(["--stdin".into(), input]);
    let (first, [typed, _, end, again]) = session(debug, ["print typed", "ut goto 1", "ut failure", "print typed"]);
    assert_has(&first, &["typed += *shared;"]);
    assert_has(&end, &["typed += *shared;"]);
    assert_eq!([typed, again], ["$1 = 65\n", "$2 = 65\n"]);
}

#[test]
fn gdb_follows_a_wrapper_to_the_process_that_fails() {
    let words = ["-c".into(), format!("/bin/true; {}; exit $?", counter().display())];
    let failure = fuzz("sh", 2_000).args(&words).finds("exit");
    let debug = on_schedule("debug", &failure, Path::new("sh")).args(&words);
    let (first, [value, _, earlier]) = session(debug, ["print counter", "ut goto 1", "print counter"]);
    assert_has(&first, &["Stopped at the failure", "assert(counter == 2);"]);
    assert_eq!([value, earlier], ["$1 = 1\n", "$2 = 0\n"]);
}

#[test]
fn plain_gdb_and_valgrind_repeat_a_seed_with_no_stops_of_ours() {
    let program = Program::new(COUNTER).linked().build();
    let failing = find(&program, "signal").text("seed").to_owned();
    let passing =
        (0..).map(seed).find(|seed| command(&program).env("UNTHREAD_SEED", seed).output().status == 0).unwrap();
    let gdb = command("gdb").args(["-nx", "-batch", "-ex", "run", "-ex", "backtrace"]).arg(&program);
    gdb.clone().env("UNTHREAD_SEED", &passing).output().assert_stdout_has("exited normally");
    let stopped = gdb.env("UNTHREAD_SEED", &failing).output();
    assert_has(&stopped.stdout, &["received signal SIGABRT", "counter.c:26"]);

    let valgrind = command("valgrind").args(["-q", "--error-exitcode=99"]).arg(&program);
    assert_eq!(valgrind.clone().env("UNTHREAD_SEED", &passing).output().assert_status(0).stderr, "");
    valgrind.env("UNTHREAD_SEED", &failing).output().assert_status(134);
}
