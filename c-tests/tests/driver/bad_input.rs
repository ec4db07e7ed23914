//! What cannot be done is refused with its cause, and never passes.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use c_tests::*;

use crate::behaviours;

fn file(directory: &TempDir, name: &str, mode: u32, bytes: impl AsRef<[u8]>) -> PathBuf {
    let path = directory.path().join(name);
    fs::write(&path, bytes).unwrap();
    fs::set_permissions(&path, Permissions::from_mode(mode)).unwrap();
    path
}

fn static_program() -> PathBuf {
    Program::new("driver/allocates.c").flags(["-static"]).build()
}

#[track_caller]
fn assert_refused(program: &Path, cause: &str) {
    for command in [fuzz(program, 5).options(["--json"]), run(program, 1)] {
        command.output().assert_status(2).assert_stdout("").assert_stderr_has(cause);
    }
}

#[test]
fn a_bad_flag_is_named() {
    let flags = [
        ["--seed", "abc"],
        ["-n", "0"],
        ["-j", "0"],
        ["--time", "soon"],
        ["--timeout", "0"],
        ["--runner", "fast"],
        ["--strategy", "best"],
        ["--slack", "some"],
        ["--cpus", "0"],
        ["--shard", "2/2"],
        ["--shard", "auto"],
    ];
    for [flag, value] in flags {
        let output = unthread(["fuzz", flag, value]).program("true").env("SLURM_ARRAY_TASK_ID", "").output();
        output.assert_status(2).assert_stderr_has(&format!("invalid value '{value}'"));
    }
    fuzz("true", 1).options(["--stdin", "absent"]).output().assert_status(2).assert_stderr_has("absent");
}

#[test]
fn a_bad_variable_is_no_failure_of_the_program() {
    for (name, value) in [("UNTHREAD_SLACK", "some"), ("UNTHREAD_RET_OFFSET", "250"), ("UNTHREAD_VERBOSE", "loud")] {
        fuzz("true", 1).env(name, value).output().assert_status(2).assert_stderr_has(name);
        run("true", 1).env(name, value).output().assert_status(44).assert_stderr_has(name);
    }
    let run = unthread(["run"]).program("true");
    run.clone().env("UNTHREAD_SEED", "abc").output().assert_status(44).assert_stderr_has("UNTHREAD_SEED");
    run.options(["--schedule", "absent"]).output().assert_status(45).assert_stderr_has("absent");
}

#[test]
fn a_bad_seeds_file_is_left_as_it_is() {
    let directory = scratch();
    let text = format!("{}\n\n{}0\n", seed(1), seed(2));
    let path = file(&directory, "seeds", 0o644, &text);
    let search = fuzz(behaviours(), 100).arg("fail").options(["--seeds"]);
    search.clone().options([&path]).output().assert_status(2).assert_stderr_has("seeds: line 3");
    assert_eq!(read(path), text);
    search.options(["/dev/zero"]).output().assert_status(2).assert_stderr_has("larger than the limit");
}

#[test]
fn a_program_that_cannot_be_controlled_is_refused() {
    let directory = scratch();
    let elf = fs::read(behaviours()).unwrap();
    let patched = |at: usize, byte| [&elf[..at], &[byte], &elf[at + 1..]].concat();
    let sanitized = Program::new("driver/allocates.c").clang().flags(["-fsanitize=thread"]).build();
    let programs = [
        ("no-such-program".into(), "no such program"),
        (directory.path().join("absent"), "No such file"),
        (directory.path().into(), "directory"),
        (file(&directory, "data", 0o644, &elf), "not executable"),
        (static_program(), "statically linked"),
        (Program::new("driver/allocates.c").flags(["-static-pie"]).build(), "statically linked"),
        (file(&directory, "setuid", 0o4755, &elf), "setuid"),
        (file(&directory, "narrow", 0o755, patched(4, 1)), "32-bit"),
        (file(&directory, "arm", 0o755, patched(18, 183)), "not an x86-64"),
        (file(&directory, "cut", 0o755, &elf[..100]), "damaged"),
        (sanitized, "-fno-sanitize-link-runtime"),
        (file(&directory, "script", 0o755, format!("#!{}\n", static_program().display())), "statically linked"),
        (file(&directory, "orphan", 0o755, "#!/no/such/shell\n"), "interpreter /no/such/shell"),
        (file(&directory, "dos", 0o755, "#!/bin/sh\r\ntrue\r\n"), "carriage return"),
    ];
    programs.iter().for_each(|(program, cause)| assert_refused(program, cause));
}

#[test]
fn a_program_that_never_loads_the_library_is_no_pass_and_no_failure() {
    let directory = scratch();
    let library = Program::from_text("gone.c", "int gone;\n").flags(["-shared", "-Wl,-soname,libgone.so"]).build();
    let program = Program::new("driver/allocates.c").flags(["-Wl,--no-as-needed".into(), library]).build();
    assert_refused(&program, "libgone.so");
    assert_refused(&program, "not under control");
    let script = file(&directory, "script", 0o755, format!("#!/bin/sh\n{}\ntrue\n", static_program().display()));
    assert_refused(&script, "cannot be controlled");
}

#[test]
fn a_script_is_controlled_through_its_interpreter() {
    let directory = scratch();
    for (name, first_line) in [("plain", ""), ("shell", "#! /bin/sh -e"), ("env", "#!/usr/bin/env sh")] {
        let script = file(&directory, name, 0o755, format!("{first_line}\n{} deadlock\n", behaviours().display()));
        fuzz(script, 1000).options(["--no-shrink"]).finds("deadlock").assert_replays();
    }
}
