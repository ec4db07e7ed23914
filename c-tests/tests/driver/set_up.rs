//! What surrounds a search, or comes before the program's first thread, does not disturb the search.

use c_tests::*;

use crate::behaviours;

#[test]
fn a_child_or_sigchld_before_the_first_thread_leaves_the_worker_alive() {
    let program = Program::new("driver/child_in_set_up.c").build();
    each(&["system", "catch", "ignore"], |mode| {
        let result = fuzz(&program, 500).arg(mode).options(["--no-shrink"]).search().assert_status(1).json();
        assert!(result["failures"][0]["kind"] == "exit", "{result}");
        let runner = if *mode == "system" { "snapshot" } else { "fork" };
        assert!(result["warnings"] == json!([]) && result["runner"] == runner, "{result}");
    });
}

#[test]
fn asking_for_the_position_of_the_output_or_for_children_needs_no_fork() {
    let text = "#include <assert.h>
        #include <errno.h>
        #include <pthread.h>
        #include <sys/wait.h>
        #include <unistd.h>
        static void *ask(void *unused) {
            assert(lseek(1, 0, SEEK_CUR) == -1 && errno == ESPIPE);
            assert(waitpid(-1, NULL, WNOHANG) == -1 && errno == ECHILD);
            return unused;
        }
        int main(void) {
            pthread_t other;
            return pthread_create(&other, NULL, ask, NULL) || pthread_join(other, NULL);
        }";
    assert_eq!(fuzz(Program::from_text("tell.c", text).build(), 20).passes()["runner"], "snapshot");
}

#[test]
fn a_limit_on_the_size_of_files_is_kept() {
    let limited = |blocks: u64, arguments: &str| {
        let (unthread, program) = (bin("unthread"), behaviours());
        shell(&format!("ulimit -f {blocks}; {} {arguments} -- {} deadlock", unthread.display(), program.display()))
    };
    // A block of `sh` has 512 bytes.
    for blocks in [2 << 20, 8 << 10] {
        let output = limited(blocks, "fuzz -j1 -n 1000 --json").output();
        let failure = Failure { json: output.assert_status(1).json()["failures"][0].take(), output };
        let replay = limited(blocks, &format!("run --schedule {}", failure.schedule().display())).output();
        replay.assert_status(41).assert_stderr_has("behaviours.c");
    }
    limited(100, "run").output().assert_status(2).assert_stderr_has("`ulimit -f` must allow 4 MiB");
}

#[test]
fn a_lock_on_a_file_of_the_set_up_ends_with_its_descriptor_and_with_the_run() {
    let program = Program::new("driver/lock_in_set_up.c").build();
    each(&[("plain", "snapshot"), ("fork", "fork"), ("dup", "snapshot")], |&(mode, runner)| {
        let result = fuzz(&program, 40).arg(mode).options(["--timeout", "10s"]).passes();
        assert!(result["warnings"] == json!([]) && result["runner"] == runner, "{result}");
    });
}

#[test]
fn settings_of_the_process_and_a_look_at_its_status_need_no_fork() {
    let program = Program::new("driver/process_settings.c").build();
    for runner in ["snapshot", "fork"] {
        assert_eq!(fuzz(&program, 50).options(["--runner", runner]).passes()["runner"], runner);
    }
}
