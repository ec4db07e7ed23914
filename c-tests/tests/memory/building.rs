//! `unthread cc` as the compiler of a build.

use c_tests::*;

/// Runs a script in a new directory, with `CC="unthread cc"`, and expects the program that it leaves to race.
fn assert_builds(compiler: &str, script: &str) {
    let path = format!("{}:{}", root().join("bin").display(), std::env::var("PATH").expect("a search path"));
    let build = shell(script).env("PATH", path).env("CC", "unthread cc").env("UNTHREAD_CC", compiler);
    let built = build.env("PROJECT", source("memory/project")).output();
    let program = built.assert_status(0).directory.join("program");
    run(&program, 0).output().assert_status(47).assert_stderr_has("counter.c:6");
    command(program).env("UNTHREAD_SEED", seed(0)).output().assert_status(47);
}

#[test]
fn make() {
    let make = r#"make -f "$PROJECT/Makefile" VPATH="$PROJECT""#;
    let flags = ["", "CFLAGS='-O2 -flto' LDFLAGS=-flto", "CFLAGS=-fsanitize=thread LDFLAGS=-fsanitize=thread"];
    each(&["gcc", "clang"], |compiler| {
        flags.iter().for_each(|flags| assert_builds(compiler, &format!("{make} {flags}")))
    });
}

#[test]
fn cmake() {
    each(&["gcc", "clang"], |compiler| {
        assert_builds(compiler, r#"cmake -DCMAKE_BUILD_TYPE=Debug "$PROJECT" && cmake --build ."#)
    });
}

#[test]
fn autoconf() {
    let script = r#"cp "$PROJECT"/configure.ac . && autoconf && ./configure && $CC -g "$PROJECT"/*.c -o program"#;
    assert_builds("gcc", script);
}

#[test]
fn a_compiler_that_leads_back_to_us_does_not_recurse() {
    let script = r#"printf '#!/bin/sh\nexec unthread cc "$@"\n' >wrapper && chmod +x wrapper &&
        CC=./wrapper ./wrapper -g "$PROJECT"/*.c -o program"#;
    assert_builds("", script);
}

#[test]
fn questions_go_to_the_compiler() {
    for question in ["--version", "-v", "--help", "-dumpmachine"] {
        let (ours, theirs) =
            (unthread(["cc", question]).env("UNTHREAD_CC", "gcc").output(), command("gcc").arg(question).output());
        ours.assert_status(0).assert_stdout(&theirs.stdout);
    }
}

#[test]
fn what_cannot_work_is_refused() {
    let compile = unthread(["cc"]).arg(source("memory/suppressed.c"));
    compile.clone().arg("-static").output().assert_status(2).assert_stderr_has("-static");
    compile.env("UNTHREAD_CC", "no-such-compiler").output().assert_status(2).assert_stderr_has("no-such-compiler");
}
