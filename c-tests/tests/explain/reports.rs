use c_tests::*;

use crate::*;

/// What a search prints, as from the top of the repository.
fn report(program: &Path, kind: &str) -> String {
    message(&find(program, kind))
}

fn message(failure: &Failure) -> String {
    mask(failure.text("message")) + "\n"
}

#[test]
fn a_lost_update_names_the_gap_between_the_two_critical_sections() {
    let report = message(&pinned("counter", &counter(), "signal"));
    assert_has(&report, &["int seen = counter;", "counter = seen + 1;", "1 preemption"]);
    assert_snapshot("../docs/report.txt", &format!("unthread: {}", report.replace("c-tests/../", "")));
}

#[test]
fn a_deadlock_names_the_cycle_with_stacks_and_where_each_lock_was_taken() {
    let report = message(&pinned("transfer", &Program::new("explain/transfer.c").build(), "deadlock"));
    assert_has(&report, &["11 |     pthread_mutex_lock(&from->lock);", "`accounts[1].lock`", "refund (transfer.c:25)"]);
    assert_snapshot("explain/transfer.report", &report);
}

#[test]
fn a_lost_wake_up_names_the_test_and_the_notification_that_missed_it() {
    let report = message(&pinned("lost_wake_up", &Program::new(LOST_WAKE_UP).build(), "deadlock"));
    assert_has(&report, &["closing_ = true;", "wake_.wait(hold);", "no thread is waiting"]);
    assert_snapshot("explain/lost_wake_up.report", &report);
}

#[test]
fn a_race_names_both_accesses_and_the_field() {
    let report = message(&pinned("race", &Program::new("explain/race.c").instrumented().build(), "race"));
    assert_has(&report, &["stats.served[2] = 1;", "int served = stats.served[2];", "`stats.served[2]`"]);
    assert_snapshot("explain/race.report", &report);
}

#[test]
fn the_deciding_pair_is_one_that_conflicts_and_not_the_last_chance() {
    let report = report(&Program::new("explain/counted_late.c").build(), "signal");
    let marked = |line: &str| report.split_once(line).and_then(|(_, rest)| rest.lines().nth(1)).unwrap_or_default();
    assert_has(marked("the publisher's taking */"), &["second: thread 1 (parent_job) locks `count_lock`"]);
    assert_has(marked("the worker's taking */"), &["first: thread 2 (worker) locks `count_lock`"]);
}

#[test]
fn a_classic_mistake_gets_its_own_cure_and_no_other() {
    let cures = [
        ("lock_cycle_four.c", "deadlock", "in the same order"),
        ("stop_flag_lost_wakeup.cpp", "deadlock", "hold `mutex_` while changing"),
        ("cancel_inside_log_lock.c", "deadlock", "`pthread_cleanup_push`"),
        ("fork_during_log_rotation.c", "deadlock", "`pthread_atfork`"),
        ("sighup_handler_takes_lock.c", "deadlock", "a signal handler must not take a lock"),
        ("if_wait_stolen_wakeup.c", "signal", "test it in a `while` loop"),
        ("sleep_for_periodic_flush.cpp", "signal", ""),
        ("futex_semaphore_one_wake.c", "deadlock", ""),
    ];
    each(&cures, |(file, kind, cure)| {
        let report = report(&Program::new(format!("cases/bugs/{file}")).build(), kind);
        assert_has(&report, &["decides it", cure]);
        assert_eq!(report.matches("\nhelp: ").count(), usize::from(!cure.is_empty()), "{report}");
    });
}

#[test]
fn the_standard_library_gives_way_however_the_program_is_built() {
    let plain = Program::new(LOST_WAKE_UP);
    each(
        &[plain.clone().flags(["-O0"]), plain.clone().clang().flags(["-O2"]), plain.flags(["-gdwarf-4", "-gz"])],
        |program| {
            let report = report(&program.build(), "deadlock");
            assert_has(&report, &["wake_.wait(hold);", "wake_.notify_all();"]);
            assert!(
                !report.contains("/usr/") && !report.contains("std::thread::") && !report.contains(".h:"),
                "{report}"
            );
        },
    );
}

#[test]
fn a_panic_and_an_exception_are_reported_in_their_own_words() {
    let directory = scratch();
    let program = directory.path().join("panic");
    command("rustc").args(["-g", "-o"]).arg(&program).arg(source("explain/panic.rs")).output().assert_status(0);
    let panic = message(&fuzz(&program, 1_000).env("RUST_BACKTRACE", "0").finds("exit"));
    assert_has(&panic, &["panic: a ticket is left\n", "12 |         *tickets = tickets.checked_sub(1)", "decides it"]);
    assert!(!panic.contains("/rustc/"), "{panic}");

    let throws = "#include <stdexcept>\nint main() { throw std::range_error(\"too far\"); }";
    let exception = report(&Program::from_text("throws.cpp", throws).build(), "signal");
    assert_has(&exception, &["uncaught exception std::range_error: too far (SIGABRT)", "throws.cpp:2"]);
}

#[test]
fn an_oddity_is_named_with_the_flag_that_rules_it_out() {
    for (file, words, flags) in [
        ("explain/spurious.c", "a spurious wake-up", &["--no-spurious"][..]),
        ("cases/bugs/sleep_for_periodic_flush.cpp", "a timer that fires", &["--slack", "0"]),
    ] {
        let program = Program::new(file).build();
        assert_has(&report(&program, "signal"), &[words, &format!("`{}`", flags.join(" "))]);
        fuzz(&program, 2_000).options(flags).passes();
    }
}

#[test]
fn debug_information_is_found_in_its_own_file_and_missed_with_a_hint() {
    let directory = scratch();
    let program = directory.path().join("transfer");
    std::fs::copy(Program::new("explain/transfer.c").build(), &program).unwrap();
    let split = "objcopy --only-keep-debug transfer lines && objcopy -g --add-gnu-debuglink=lines transfer";
    shell(split).dir(&directory).output().assert_status(0);
    assert_has(&report(&program, "deadlock"), &["transfer.c:12", "`accounts[0].lock`"]);

    std::fs::remove_file(directory.path().join("lines")).unwrap();
    assert_has(&report(&program, "deadlock"), &["pay+[ADDRESS] (transfer)", "`accounts+8`", "build it with `-g`"]);
}

#[test]
fn the_program_cannot_command_the_terminal() {
    let report = report(&Program::new("explain/markup.c").build(), "exit");
    assert_has(&report, &["exited with status 3", r"\u{1b}[2J", r"<!-- \u{1b}]0;output"]);
    assert!(!report.contains(['\x1b', '\x07']), "{report:?}");
}
