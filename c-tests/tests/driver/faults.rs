//! Whatever goes wrong, the result is clear, no process stays, and the seeds file is whole.

use std::fs::{self, File, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::time::Duration;
use std::{io, thread};

use c_tests::*;

use crate::watch::{Watched, eventually, signal};
use crate::{RUNNERS, behaviours, texts};

fn search(mode: &str, options: &[&str]) -> Command {
    unthread(["fuzz", "--json", "--seed", &seed(0)]).options(options).program(behaviours()).arg(mode)
}

#[track_caller]
fn assert_times_out(mode: &str, runner: &str) -> Value {
    let mut driver = Watched::start(&search(mode, &["-j1", "--timeout", "400ms", "--runner", runner]));
    assert_eq!(driver.code(), Some(1), "{}", driver.file("stderr"));
    assert_eq!(texts(&driver.json()["failures"], "kind"), ["timeout"], "{mode} on {runner}");
    driver.json()["failures"][0].take()
}

#[test]
fn a_hang_is_stopped_and_replays() {
    each(&RUNNERS, |runner| {
        let failure = assert_times_out("hang", runner);
        if let Some(replay) = failure["replay"].as_str().filter(|replay| replay.contains("--seed")) {
            shell(replay).output().assert_status(137).assert_stderr_has("time");
        }
    });
}

#[test]
fn a_hang_outlasts_the_time_of_the_search() {
    let search = unthread(["fuzz", "--time", "1ms", "--timeout", "300ms"]).program(behaviours()).arg("flee");
    search.finds("timeout").assert_replays();
}

#[test]
fn a_flood_of_output_is_bounded() {
    each(&["snapshot", "exec"], |runner| assert!(assert_times_out("flood", runner).to_string().len() < 1 << 16));
}

#[test]
fn forking_without_end_leaves_nothing() {
    each(&["auto", "exec"], |runner| {
        assert_times_out("breed", runner);
        assert_times_out("flee", runner);
    });
}

#[test]
fn daemons_do_not_pile_up() {
    for runner in ["auto", "exec"] {
        let mut driver = Watched::start(&search("daemon", &["-n", "30", "-j1", "--runner", runner]));
        assert_eq!(driver.code(), Some(0), "{}", driver.file("stderr"));
    }
}

#[test]
fn closing_every_descriptor_hides_nothing() {
    for runner in RUNNERS {
        for mode in ["close", "close-first"] {
            fuzz(behaviours(), 1000).arg(mode).options(["--runner", runner]).finds("exit").assert_replays();
        }
    }
}

#[test]
fn a_corrupt_heap_is_the_programs_failure() {
    for runner in RUNNERS {
        for length in ["64", "10000000"] {
            let search = fuzz(behaviours(), 1000).args(["overrun", length]).options(["--runner", runner]);
            search.finds("signal").assert_replays();
        }
    }
}

#[test]
fn an_interruption_ends_with_the_result_so_far() {
    for (mode, number) in [("pass", libc::SIGINT), ("flee", libc::SIGINT), ("pass", libc::SIGTERM)] {
        let mut driver = Watched::start(&search(mode, &["--time", "1h"]));
        driver.await_processes("behaviours", 1);
        signal(-driver.pid(), number);
        assert_eq!(driver.code(), Some(128 + number), "{}", driver.file("stderr"));
        assert_eq!((&driver.json()["interrupted"], &driver.json()["failures"]), (&json!(true), &json!([])));
    }
}

#[test]
fn an_interruption_keeps_the_failure_that_is_being_confirmed() {
    let mut driver = Watched::start(&search("flee", &["-j1", "--timeout", "1500ms"]));
    // The run that confirms a seed is a new process, which alone has the seed in its environment.
    let confirms = |(pid, _): &(i32, String)| {
        let environment = fs::read(format!("/proc/{pid}/environ")).unwrap_or_default();
        String::from_utf8_lossy(&environment).contains("UNTHREAD_SEED=")
    };
    eventually("the second run", || driver.processes().iter().any(confirms).then_some(()));
    signal(-driver.pid(), libc::SIGINT);
    assert_eq!(driver.code(), Some(1), "{}", driver.file("stderr"));
    let result = driver.json();
    assert!(result["interrupted"] == true && result["warnings"] == json!([]), "{result}");
    assert!(texts(&result["failures"], "message")[0].starts_with("unconfirmed: a run failed (timeout"), "{result}");
}

#[test]
fn a_killed_driver_takes_every_process_with_it() {
    let commands = RUNNERS.map(|runner| search("breed", &["-j1", "--runner", runner]));
    for command in commands.iter().chain([&run(behaviours(), 1).arg("breed")]) {
        let mut driver = Watched::start(command);
        driver.await_processes("behaviours", 40);
        signal(-driver.pid(), libc::SIGKILL);
        assert_eq!(driver.code(), None);
    }
}

#[test]
fn a_driver_killed_at_any_moment_leaves_whole_seeds() {
    let directory = scratch();
    let path = directory.path().join("seeds");
    let command = search("several", &["--keep-going", "--seeds", path.to_str().unwrap()]);
    let mut moment = Duration::ZERO;
    eventually("a kill after the third seed", || {
        fs::write(&path, "# seeds\n").unwrap();
        let mut driver = Watched::start(&command);
        thread::sleep(moment);
        moment += moment / 3 + Duration::from_millis(1);
        signal(driver.pid(), libc::SIGKILL);
        driver.code();
        let text = read(&path);
        let seeds: Vec<_> = text.strip_prefix("# seeds\n").expect("the old text").split_inclusive('\n').collect();
        assert!(seeds.iter().all(|line| line.len() == 33), "{text:?}");
        (seeds.len() == 3).then_some(())
    });
}

#[test]
fn a_killed_worker_leaves_a_search_of_states_incomplete() {
    let program = Program::new("states/programs.c").build();
    let mut driver = Watched::start(&unthread(["explore", "--json", "-j2"]).program(program).arg("widening"));
    // A second worker starts only once the search of states is under way.
    signal(driver.await_processes("programs", 2)[0], libc::SIGKILL);
    assert_eq!((driver.code(), &driver.json()["limits"]), (Some(3), &json!(["worker"])));
}

#[test]
fn a_killed_worker_makes_a_search_of_schedules_start_again() {
    let program = Program::new("explore/oracles.c").build();
    let mut driver = Watched::start(&unthread(["explore", "--json", "-j2"]).program(program).args(["mutex", "8"]));
    // A second worker starts only once the first has handed over some of its branches.
    eventually("a worker's death to be noticed", || {
        driver.await_processes("oracles", 2).into_iter().take(1).for_each(|worker| signal(worker, libc::SIGKILL));
        thread::sleep(Duration::from_millis(100));
        driver.file("stderr").contains("killed by signal 9; the search starts again").then_some(())
    });
    assert_eq!((driver.code(), &driver.json()["schedules"]), (Some(0), &json!(40_320)));
}

#[test]
fn a_killed_worker_is_replaced() {
    let mut driver = Watched::start(&search("pass", &["--time", "1h", "-j1"]));
    eventually("a new worker", || {
        let worker = driver.await_processes("behaviours", 1)[0];
        thread::sleep(Duration::from_millis(200));
        signal(worker, libc::SIGKILL);
        thread::sleep(Duration::from_millis(200));
        driver.file("stderr").contains("a worker was killed by signal 9").then_some(())
    });
    driver.await_processes("behaviours", 1);
    assert!(driver.is_running());
    signal(driver.pid(), libc::SIGINT);
    assert_eq!((driver.code(), &driver.json()["failures"]), (Some(130), &json!([])));
}

#[test]
fn a_stuck_worker_is_replaced() {
    let mut driver = Watched::start(&search("pass", &["--time", "1h", "-j1", "--timeout", "1s"]));
    let worker = driver.await_processes("behaviours", 1)[0];
    thread::sleep(Duration::from_millis(300));
    signal(worker, libc::SIGSTOP);
    eventually("another worker", || (driver.await_processes("behaviours", 1)[0] != worker).then_some(()));
    signal(driver.pid(), libc::SIGINT);
    assert_eq!((driver.code(), &driver.json()["failures"]), (Some(130), &json!([])));
}

#[test]
fn a_full_disk_loses_neither_the_failure_nor_the_seeds() {
    let disk = scratch();
    fs::write(disk.path().join("seeds"), "# seeds\n").unwrap();
    let shim = Program::new("driver/full_disk.c").flags(["-shared", "-fPIC"]).build();
    let search = fuzz(behaviours(), 1000).arg("fail").options(["--seeds", "seeds", "--out", "."]).dir(&disk);
    let failure = search.env("LD_PRELOAD", shim).env("FULL_DISK", disk.path().canonicalize().unwrap()).finds("signal");
    failure.output.assert_stderr_has("was not kept").assert_stderr_has("No space left");
    failure.assert_replays();
    assert_eq!(failure.json["schedule"], Value::Null);
    assert_eq!(read(disk.path().join("seeds")), "# seeds\n");
    assert_eq!(fs::read_dir(&disk).unwrap().count(), 1, "no part of a file is left");

    let mut driver = Watched::with(&self::search("pass", &["-n", "5"]), |command| {
        command.stdout(File::create("/dev/full").unwrap());
    });
    assert_eq!(driver.code(), Some(2));
    assert!(driver.file("stderr").contains("cannot write the result"));
}

#[test]
fn a_closed_pipe_changes_no_status() {
    for (mode, status) in [("fail", 1), ("pass", 0)] {
        let mut driver = Watched::with(&search(mode, &["-n", "500"]), |command| {
            command.stdout(io::pipe().unwrap().1).stderr(io::pipe().unwrap().1);
        });
        assert_eq!(driver.code(), Some(status));
    }
}

#[test]
fn it_needs_no_privilege_and_no_writable_home() {
    const NOBODY: u32 = 65534;
    let home = scratch();
    for file in [bin("unthread"), bin("libunthread.so.0"), behaviours()] {
        fs::copy(&file, home.path().join(file.file_name().unwrap())).unwrap();
    }
    fs::set_permissions(&home, Permissions::from_mode(0o555)).unwrap();
    let search = command("./unthread").args(["fuzz", "--json", "--strategy", "pos", "./behaviours", "fail"]);
    let mut driver = Watched::with(&search.env("HOME", home.path()).env("TMPDIR", home.path()), |command| {
        // SAFETY: `geteuid` takes no arguments and cannot fail.
        if unsafe { libc::geteuid() } == 0 {
            command.uid(NOBODY).gid(NOBODY);
        }
        command.current_dir(&home);
    });
    assert_eq!(driver.code(), Some(1), "{}", driver.file("stderr"));
    let result = driver.json();
    assert_eq!((&result["runner"], &result["failures"][0]["schedule"]), (&json!("snapshot"), &Value::Null));
    shell(result["failures"][0]["replay"].as_str().unwrap()).dir(&home).output().assert_status(134);
    fs::set_permissions(&home, Permissions::from_mode(0o700)).unwrap();
}

#[test]
fn a_sandbox_that_refuses_a_call_changes_no_result() {
    let sandbox = Program::new("driver/sandbox.c").build();
    let options = ["fuzz", "--seed", &seed(0), "--strategy", "pos"];
    let free = unthread(options).program(behaviours()).arg("deadlock").finds("deadlock");
    for (call, runner) in [("personality", "snapshot"), ("dispatch", "fork"), ("pidfd_open", "snapshot")] {
        let search = command(&sandbox).options([call.into(), bin("unthread")]).options(options);
        let failure = search.program(behaviours()).arg("deadlock").finds("deadlock");
        assert_eq!(failure.output.json()["runner"], runner, "{call}");
        assert_eq!(failure.json["seed"], free.json["seed"], "{call}");
        failure.assert_replays();
    }
}

#[test]
fn pipes_and_forks_work_without_syscall_dispatch() {
    let sandbox = Program::new("driver/sandbox.c").build();
    let search = |schedules: &str, program: Program| {
        let options = ["dispatch".into(), bin("unthread")];
        command(&sandbox).options(options).options(["fuzz", "--no-shrink", "-n", schedules]).program(program.build())
    };
    let orders = search("100", Program::new("io/two_writers.c")).arg("pipe").outcomes();
    assert_eq!(orders.iter().map(|order| order.trim()).collect::<Vec<_>>(), ["ab", "ba"]);
    let writing = search("1", Program::new("cases/isolation/random_temp_name.c")).arg("keep").output();
    writing.assert_status(2).assert_stderr_has("syscall user dispatch").assert_stderr_has("--no-isolation");
    assert_eq!(fs::read_dir(&writing.directory).unwrap().count(), 0);
    let forking = || Program::new("cases/bugs/fork_during_log_rotation.c");
    search("5000", forking()).finds("deadlock").assert_replays();
    search("50", forking().define("FIXED")).passes();
}
