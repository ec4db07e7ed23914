//! Private files and ports. `cases/verdicts/cases.tsv` has more rows, for the programs in `cases/isolation`.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{Read, Write};
use std::os::unix::net::UnixListener;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::{Duration, Instant, SystemTime};
use std::{env, thread};

use c_tests::*;

fn leftovers() -> PathBuf {
    Program::new("cases/isolation/leftovers.c").build()
}

fn random_calls() -> PathBuf {
    Program::new("cases/isolation/random_calls.c").build()
}

/// The folder that `leftovers.c` starts from.
fn fixture() -> TempDir {
    let folder = scratch();
    fs::create_dir(folder.path().join("tree")).unwrap();
    for (path, text) in [("old", "old"), ("new", "new"), ("tree/leaf", "leaf")] {
        fs::write(folder.path().join(path), text).unwrap();
    }
    File::open(folder.path().join("old")).unwrap().set_modified(SystemTime::now() - Duration::from_secs(60)).unwrap();
    folder
}

/// All about the files in a folder, with their times.
fn described(folder: &Path) -> String {
    shell("ls -lRA --time-style=full-iso; cat old new tree/leaf").dir(folder).output().stdout
}

fn prepared(seeds: &[String]) -> TempDir {
    let folder = scratch();
    command(random_calls()).arg("prepare").args(seeds).dir(&folder).output().assert_status(0);
    folder
}

/// Checks that `isolated` gives the native output of the random calls, and changes no file.
fn check_random_calls(seeds: &[String], isolated: impl Fn(&Path) -> String) {
    let (native_folder, folder) = (prepared(seeds), prepared(seeds));
    let native = command(random_calls()).arg("calls").args(seeds).dir(native_folder.path()).output();
    let describe = || command(random_calls()).arg("describe").args(seeds).dir(&folder).output().stdout;
    let (before, found) = (describe(), isolated(folder.path()));
    let mut seed = "";
    for (wanted, found) in native.assert_status(0).stdout.lines().zip(found.lines()) {
        seed = if wanted.starts_with("seed") { wanted } else { seed };
        assert_eq!(wanted, found, "{seed}: the native result is on the left");
    }
    assert_eq!(native.stdout.len(), found.len());
    assert_eq!(before, describe());
}

#[test]
fn random_calls_give_their_native_results() {
    let seeds: Vec<String> = (0..150).map(|seed| seed.to_string()).collect();
    check_random_calls(&seeds, |folder| {
        let isolated = run(random_calls(), 1).options(["--isolation"]).arg("calls").args(&seeds).dir(folder).output();
        isolated.assert_status(0).stdout.clone()
    });
}

#[test]
fn a_worker_undoes_random_calls() {
    each(&Vec::from_iter(200..224), |number| {
        let (seeds, runner) = ([number.to_string()], if number % 3 == 0 { "fork" } else { "snapshot" });
        check_random_calls(&seeds, |folder| {
            let search = fuzz(random_calls(), 4).options(["--isolation", "--runner", runner]).arg("calls").args(&seeds);
            let outcomes = Vec::from_iter(search.dir(folder).outcomes());
            assert_eq!(outcomes.len(), 1, "{outcomes:#?}");
            outcomes.concat()
        });
    });
}

#[test]
fn every_schedule_starts_from_the_same_files_and_ports() {
    let on_snapshot = ["older", "set_up_before", "shared_memory", "unix_sockets", "ports"];
    each(
        &[&on_snapshot[..], &["existing", "fifo_and_watch", "children", "datagrams", "record_locks"]].concat(),
        |&test| {
            let folder = fixture();
            let before = described(folder.path());
            for (runner, schedules) in
                [("snapshot", if on_snapshot.contains(&test) { 400 } else { 12 }), ("fork", 6), ("exec", 3)]
            {
                let search =
                    fuzz(leftovers(), schedules).options(["--isolation", "-j2", "--outcomes", "--runner", runner]);
                let summary = search.arg(test).dir(&folder).passes();
                assert_eq!(summary["outcomes"].as_array().map(Vec::len), Some(1), "{summary}");
                assert_eq!(summary["warnings"], json!([]));
                assert!(!on_snapshot.contains(&test) || summary["runner"] == runner, "{summary}");
            }
            assert_eq!(before, described(folder.path()));
        },
    );
    assert!(!Path::new("/dev/shm/unthread-leftover").exists());
}

#[test]
fn isolation_keeps_the_schedule_of_a_seed() {
    let order = |number, setting| {
        run(leftovers(), number).options([setting]).arg("order").output().assert_status(0).stdout.clone()
    };
    let orders: BTreeSet<_> =
        (0..12).map(|number| ["--isolation", "--no-isolation"].map(|it| order(number, it))).collect();
    assert!(orders.len() > 2 && orders.iter().all(|[isolated, real]| isolated == real), "{orders:?}");
}

#[test]
fn a_linked_program_isolates_itself() {
    let (program, folder, temporary) =
        (Program::new("cases/isolation/leftovers.c").linked().build(), fixture(), scratch());
    let before = described(folder.path());
    let alone = command(program)
        .env("UNTHREAD_SEED", seed(1))
        .env("UNTHREAD_ISOLATION", "true")
        .env("TMPDIR", temporary.path());
    alone.clone().arg("existing").dir(&folder).output().assert_status(0);
    alone.arg("children").dir(&folder).output().assert_stderr_has("only with `unthread run`");
    assert_eq!(before, described(folder.path()));
    wait_until(|| fs::read_dir(&temporary).unwrap().next().is_none());
}

fn wait_until(condition: impl Fn() -> bool) {
    let start = Instant::now();
    while !condition() {
        assert!(start.elapsed() < Duration::from_secs(60), "it did not happen");
        thread::sleep(Duration::from_millis(20));
    }
}

#[test]
fn a_killed_search_leaves_nothing() {
    let folder = fixture();
    let (before, path) = (described(folder.path()), folder.path().canonicalize().unwrap().join("old"));
    let private_folder = || {
        let candidates =
            [PathBuf::from("/dev/shm"), env::temp_dir()].into_iter().flat_map(fs::read_dir).flatten().flatten();
        candidates.map(|entry| entry.path()).find(|it| it.join("files").join(path.strip_prefix("/").unwrap()).exists())
    };
    let mut search = fuzz(leftovers(), 10).options(["--isolation", "-j1"]).arg("stuck").dir(&folder).to_std();
    let mut driver = search.current_dir(&folder).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
    wait_until(|| private_folder().is_some());
    let private = private_folder().unwrap();
    driver.kill().and_then(|()| driver.wait()).unwrap();
    wait_until(|| !private.exists());
    assert_eq!(before, described(folder.path()));
}

#[test]
fn endless_writing_meets_the_limit() {
    let search = fuzz(leftovers(), 10).options(["--isolation", "-j1"]).arg("endless").output();
    search.assert_status(2).assert_stderr_has("limit of 1 GiB").assert_stderr_has("--no-isolation");
}

#[test]
fn a_failure_that_an_outside_process_may_have_caused_is_not_reported() {
    let folder = scratch();
    let (server, request) = (UnixListener::bind(folder.path().join("server")).unwrap(), folder.path().join("request"));
    thread::spawn(move || {
        for mut client in server.incoming().flatten() {
            _ = client.read(&mut [0]).and_then(|_| client.write(if request.exists() { b"y" } else { b"n" }));
        }
    });
    let search = |setting| fuzz(leftovers(), 3).options([setting]).arg("outside").dir(&folder);
    search("--isolation")
        .output()
        .assert_status(2)
        .assert_stderr_has("outside process")
        .assert_stderr_has("--no-isolation");
    let tests = format!("add_test(plain true)\nadd_test(client {} outside)", leftovers().display());
    fs::write(folder.path().join("CTestTestfile.cmake"), tests).unwrap();
    unthread(["test", "-n", "3"]).dir(&folder).output().assert_status(2).assert_stderr_has("client has no verdict");
    search("--no-isolation").passes();
}

#[test]
fn a_file_keeps_the_time_that_a_package_gave_it() {
    let folder = scratch();
    let seconds = SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs() - 3 * 86_400;
    let file = File::create(folder.path().join("installed")).unwrap();
    file.set_modified(SystemTime::UNIX_EPOCH + Duration::from_secs(seconds)).unwrap();
    let isolated = run("stat", 1).options(["--isolation"]).args(["-c", "%Y", "installed"]).dir(&folder);
    isolated.output().assert_stdout(&format!("{seconds}\n"));
}

#[test]
fn a_child_that_cannot_be_controlled_does_not_start() {
    let text = "#include <stdio.h>\nint main(void) { return !fopen(\"made\", \"w\"); }";
    let child = Program::from_text("writes.c", text).flags(["-static"]).build();
    let search = fuzz("sh", 3).options(["--isolation"]).args(["-c", "\"$0\"; true"]).arg(child).output();
    search.assert_status(2).assert_stderr_has("cannot be controlled");
    assert!(!search.directory.join("made").exists());
}

fn other_users() -> PathBuf {
    Program::new("cases/isolation/other_users.c").build()
}

fn fixture_with_hard_links() -> TempDir {
    let folder = fixture();
    for twin in ["twin", "tree/twin"] {
        fs::hard_link(folder.path().join("old"), folder.path().join(twin)).unwrap();
    }
    folder
}

#[test]
fn a_change_shows_wherever_a_real_file_is_in_use() {
    let by_child = ["appended_by_child", "removed_by_child", "moved_by_child"];
    each(
        &[&by_child[..], &["hard_links", "hard_links_in_set_up", "mappings", "watched", "new_files"]].concat(),
        |&test| {
            command(other_users()).arg(test).dir(fixture_with_hard_links().path()).output().assert_status(0);
            let folder = fixture_with_hard_links();
            let before = described(folder.path());
            for runner in ["snapshot", "exec"] {
                let search = fuzz(other_users(), 5).options(["--isolation", "-j1", "--runner", runner]);
                assert_eq!(search.arg(test).dir(&folder).passes()["warnings"], json!([]));
            }
            assert_eq!(before, described(folder.path()));
        },
    );
}

#[test]
fn a_lock_that_its_owner_would_not_get_stops_the_search() {
    let folder = fixture();
    let search = fuzz(other_users(), 3).options(["--isolation"]).arg("inherited_lock").dir(&folder).output();
    search.assert_status(2).assert_stderr_has("its parent has opened").assert_stderr_has("--no-isolation");
}

#[test]
fn system_v_objects_and_message_queues_are_private_and_do_not_last() {
    let folder = scratch();
    for runner in ["auto", "exec"] {
        let search = fuzz(other_users(), 12).options(["--isolation", "-j2", "--runner", runner]);
        let outcomes = Vec::from_iter(search.arg("kernel_objects").dir(&folder).outcomes()).join("\n");
        let objects: Vec<_> = outcomes.lines().filter_map(|line| line.split_once(' ')).collect();
        assert!(objects.len() >= 4, "{outcomes}");
        for (family, id) in objects {
            let table = read(format!("/proc/sysvipc/{family}"));
            assert!(table.lines().all(|row| row.split_whitespace().nth(1) != Some(id)), "{family} {id} is left");
        }
    }
}

#[test]
fn removing_a_real_segment_only_frees_its_key() {
    let text = r#"#include <assert.h>
        #include <stdlib.h>
        #include <sys/shm.h>
        int main(int argc, char **argv) {
            int key = atoi(argv[1]), stale = shmget(key, 0, 0);
            assert(stale < 0 || shmctl(stale, IPC_RMID, NULL) == 0);
            assert(shmget(key, 0, 0) < 0 && (argc > 2 || shmget(key, 1, IPC_CREAT | IPC_EXCL | 0600) >= 0));
            return stale < 0;
        }"#;
    let (program, key) = (Program::from_text("stale.c", text).build(), (0x5000_0000 + std::process::id()).to_string());
    command(&program).arg(&key).output().assert_status(1);
    let isolated = run(&program, 1).options(["--isolation"]).arg(&key).output();
    command(&program).args([&key, "remove"]).output().assert_status(0);
    isolated.assert_status(0);
}

#[test]
fn a_wait_on_a_private_object_can_be_a_deadlock() {
    for test in ["stuck_semaphore", "stuck_queue"] {
        fuzz(other_users(), 1).options(["--isolation", "--no-shrink"]).arg(test).finds("deadlock");
    }
}

#[test]
fn a_new_program_finds_private_libraries() {
    let library = Program::from_text("answer.c", "int answer(void) { return 42; }");
    let library = library.flags(["-shared", "-fPIC", "-Wl,-soname,libanswer.so"]).build();
    let text = "#include <stdio.h>\n#include <stdlib.h>\nint answer(void);\n\
                int main(void) { const char *path = getenv(\"LD_LIBRARY_PATH\"); printf(\"%d %s\\n\", answer(), path ? path : \"-\"); }";
    let user = Program::from_text("asks.c", text).flags(["-Wl,--no-as-needed", "-Wl,-rpath,$ORIGIN/real"]);
    let folder = scratch();
    fs::copy(user.flags([&library]).build(), folder.path().join("asks")).unwrap();
    fs::copy(&library, folder.path().join("library")).unwrap();
    fs::create_dir(folder.path().join("real")).unwrap();
    let script = "unset LD_LIBRARY_PATH; mkdir made; cp library made/libanswer.so; LD_LIBRARY_PATH=/none:made ./asks; \
                  LD_PRELOAD=made/libanswer.so ./asks; mv made/libanswer.so real; ./asks; cp asks copy; ./copy";
    let isolated = run("sh", 1).options(["--isolation"]).args(["-c", script]).dir(&folder);
    isolated.output().assert_stdout("42 /none:made\n42 -\n42 -\n42 -\n");
}
