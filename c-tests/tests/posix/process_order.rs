//! The seed decides the order of processes, in real tools too. Small programs are rows of `cases/verdicts/cases.tsv`.

use std::fs;

use c_tests::*;

use crate::built;

/// `report` needs `index`, which the rule leaves out unless `FIXED` is set.
const MAKEFILE: &str = "all: index first second report
index: ; echo contents > $@.part && mv $@.part $@
first second: ; echo $@ > $@
report: $(if $(FIXED),index) ; cat index > $@
";

/// Each shell reads the balance, and then writes one more. `$1` and `$2` go around that.
const DEPOSITS: &str = r#"for client in 1 2; do
    sqlite3 -cmd '.timeout 60000' bank.db "$1
        CREATE TEMP TABLE seen AS SELECT balance FROM account;
        UPDATE account SET balance = (SELECT balance FROM seen) + 1; $2" &
done
wait
[ "$(sqlite3 bank.db 'SELECT balance FROM account')" = 2 ]"#;

/// How many schedules the corrected forms pass. Each starts up to ten programs.
const SCHEDULES: u64 = 40;

/// Finds a failure of a command, and repeats it from its seed.
fn assert_fails_by_seed(folder: &TempDir, words: &[&str]) {
    let failure = fuzz(words[0], 1000).args(&words[1..]).options(["--no-shrink"]).dir(folder).finds("exit");
    for _ in 0..2 {
        let again = fuzz(words[0], 1).args(&words[1..]).options(["--no-shrink", "--seeds", "seeds"]).dir(folder);
        fs::write(folder.path().join("seeds"), failure.text("seed")).unwrap();
        assert_eq!(again.finds("exit").json["signature"], failure.json["signature"]);
    }
    failure.assert_replays();
}

#[test]
fn a_missing_dependency_fails_a_parallel_make() {
    let folder = scratch();
    fs::write(folder.path().join("Makefile"), MAKEFILE).unwrap();
    // The flags of the make that runs these tests would reach this one.
    let make = ["env", "-u", "MAKEFLAGS", "make", "-j4"];
    fuzz(make[0], SCHEDULES).args(&make[1..]).arg("FIXED=1").dir(&folder).passes();
    assert_fails_by_seed(&folder, &make);
}

#[test]
fn two_sqlite_shells_lose_an_update_without_a_transaction() {
    let folder = scratch();
    let create = "CREATE TABLE account(balance); INSERT INTO account VALUES (0)";
    command("sqlite3").args(["bank.db", create]).dir(&folder).output().assert_status(0);
    fuzz("sh", SCHEDULES).args(["-c", DEPOSITS, "sh", "BEGIN IMMEDIATE;", "COMMIT"]).dir(&folder).passes();
    assert_fails_by_seed(&folder, &["sh", "-c", DEPOSITS]);
}

#[test]
fn a_deadlock_says_what_each_process_waits_for() {
    let failure = fuzz(built("cases/processes/deadlocks.c"), 200).arg("mutex").finds("deadlock");
    let report = failure.text("message");
    assert!(report.contains("process 1 waits too") || report.contains("process main waits too"), "{report}");
    failure.assert_replays();
}

#[test]
fn a_race_between_processes_shrinks_to_a_schedule_that_replays() {
    let failure = fuzz(built("cases/processes/lock_file_unlinked.c"), 5000).finds("signal");
    let schedule = read(failure.schedule());
    assert!(schedule.contains("process all") && schedule.matches("# preempts").count() <= 4, "{schedule}");
    failure.assert_replays();
}

#[test]
fn a_shell_that_edits_its_environment_in_place_can_be_executed() {
    run("sh", 1).args(["-c", "bash -c 'echo ran'"]).output().assert_status(0).assert_stdout("ran\n");
}

#[test]
fn a_schedule_replays_in_a_background_job() {
    let failure = fuzz(built("cases/processes/handler_reaps_helper.c"), 5000).finds("signal");
    let replay = shell(&format!("{} & wait $!", failure.text("replay"))).dir(&failure.output.directory);
    replay.output().assert_status(134);
}

#[test]
fn processes_of_one_program_schedule_their_threads_independently() {
    for mode in ["fork", "exec"] {
        let winners = fuzz(built("cases/processes/own_schedules.c"), 150).arg(mode).outcomes();
        let differ = |first, second| winners.iter().any(|it| it.as_bytes()[first] != it.as_bytes()[second]);
        assert!(differ(0, 1) && differ(0, 2) && differ(1, 2), "{mode}: {winners:?}");
    }
}

#[test]
fn a_shell_changes_no_schedule_of_a_program_or_its_children() {
    let program = built("cases/processes/own_schedules.c");
    for number in 0..8 {
        let seed = format!("5eeded090000{number:018x}00");
        let alone = unthread(["run", "--seed", &seed]).program(&program).output();
        let in_shell = unthread(["run", "--seed", &seed]).program("sh").args(["-c", r#""$0"; :"#]).arg(&program);
        in_shell.output().assert_status(0).assert_stdout(&alone.stdout);
    }
}

#[test]
fn processes_print_in_any_order() {
    let text = r#"#include <stdio.h>
        #include <sys/wait.h>
        #include <unistd.h>
        int main(void) {
            int is_child = fork() == 0;
            printf(is_child ? "a" : "X");
            fflush(stdout);
            printf(is_child ? "b" : "Y");
            return 0;
        }"#;
    let orders = explore(Program::from_text("print.c", text).build()).outcomes();
    assert_eq!(orders, ["abXY", "aXbY", "aXYb", "XabY", "XaYb", "XYab"].map(String::from).into());
}

#[test]
fn the_steps_of_a_killed_child_have_their_source_lines() {
    let text = r#"#include <pthread.h>
        #include <signal.h>
        #include <unistd.h>
        static void *linger(void *unused) { return pause(), unused; }
        int main(void) {
            pthread_t thread;
            pid_t child = fork();
            if (child == 0 && pthread_create(&thread, NULL, linger, NULL) == 0) pthread_join(thread, NULL);
            sleep(1);
            return kill(child, SIGKILL) == 0;
        }"#;
    let failure = fuzz(Program::from_text("killed.c", text).build(), 1).options(["--no-shrink"]).finds("exit");
    let (_, childs_steps) = failure.text("message").split_once("the schedule of process 1").unwrap();
    assert!(childs_steps.contains("1 (linger)") && childs_steps.contains("killed.c:4"), "{}", failure.output);
}

#[test]
fn a_schedule_replays_in_which_a_process_spins_through_a_timed_wait() {
    let text = r#"#include <poll.h>
        #include <sched.h>
        #include <unistd.h>
        int main(void) {
            int ends[2];
            if (pipe(ends) == 0 && fork() == 0) for (;;) sched_yield();
            return 1 + poll(&(struct pollfd){ends[0], POLLIN, 0}, 1, 200);
        }"#;
    fuzz(Program::from_text("spins.c", text).build(), 1).options(["--no-shrink"]).finds("exit").assert_replays();
}

#[test]
fn a_forked_run_owns_the_shared_mutex_that_it_locks() {
    let text = r#"#include <pthread.h>
        #include <sys/mman.h>
        #include <unistd.h>
        int main(void) {
            pthread_mutex_t *lock = mmap(NULL, sizeof *lock, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
            pthread_mutexattr_t shared;
            pthread_mutexattr_init(&shared), pthread_mutexattr_setpshared(&shared, 1), pthread_mutex_init(lock, &shared);
            if (fork() == 0) _exit(0);
            return pthread_mutex_lock(lock) || pthread_mutex_unlock(lock);
        }"#;
    assert_eq!(fuzz(Program::from_text("owner.c", text).build(), 10).passes()["runner"], "fork");
}
