//! What CTest, Meson and Cargo say about a test is honoured.

use std::fs;

use c_tests::*;

use crate::*;

/// A build folder with these commands for CTest, in which `PLAIN` and `KINDS` are the test programs.
pub fn ctest_folder(commands: &str) -> TempDir {
    let folder = scratch();
    let commands = commands.replace("PLAIN", plain().to_str().unwrap()).replace("KINDS", kinds().to_str().unwrap());
    fs::write(folder.path().join("CTestTestfile.cmake"), commands).unwrap();
    folder
}

#[test]
fn ctest_decides_what_a_pass_is() {
    let folder = ctest_folder(
        r#"add_test(inverted PLAIN 1)
        add_test(inverted_sometimes PLAIN status)
        set_tests_properties(inverted inverted_sometimes PROPERTIES WILL_FAIL ON)
        add_test(required PLAIN 3)
        set_tests_properties(required PROPERTIES PASS_REGULAR_EXPRESSION "never;(main|other) was")
        add_test(forbidden PLAIN)
        set_tests_properties(forbidden PROPERTIES FAIL_REGULAR_EXPRESSION "other was")
        add_test(skips PLAIN 9)
        set_tests_properties(skips PROPERTIES SKIP_RETURN_CODE 9)
        add_test(disabled no-such-program)
        set_tests_properties(disabled PROPERTIES DISABLED ON)
        add_test(lost PLAIN)
        set_tests_properties(lost PROPERTIES WORKING_DIRECTORY no-such-folder)
        add_test(pattern KINDS --gtest_filter=All*)
        add_test(single KINDS --gtest_filter=Kind.Passes)"#,
    );
    let output = test(folder.path()).output();
    assert_results(
        output.assert_status(1),
        &[
            ("inverted", "passed"),
            ("inverted_sometimes", "failed"),
            ("required", "passed"),
            ("forbidden", "failed"),
            ("skips", "skipped"),
            ("disabled", "skipped"),
            ("All/Sized.Passes/0", "single-threaded"),
            ("All/Sized.Passes/1", "single-threaded"),
            ("single", "passed"),
            ("lost", "fails-natively"),
        ],
    );
    assert!(failure(&output, "inverted_sometimes").text("message").starts_with("the test passed, but is expected"));
    assert!(failure(&output, "forbidden").text("message").starts_with("the output matches `other was`"));
}

#[test]
fn fixtures_run_once_and_natively_around_their_tests() {
    let folder = ctest_folder(
        r#"add_test(clean sh -c "rm work/ready; echo clean$LD_PRELOAD >> log")
        add_test(uses PLAIN set-up)
        add_test(also PLAIN set-up)
        add_test(make sh -c "touch work/ready; echo make$LD_PRELOAD >> log")
        add_test(unused sh -c "echo unused >> log")
        set_tests_properties(make PROPERTIES FIXTURES_SETUP ready)
        set_tests_properties(unused PROPERTIES FIXTURES_SETUP other)
        set_tests_properties(clean PROPERTIES FIXTURES_CLEANUP ready)
        set_tests_properties(uses also PROPERTIES FIXTURES_REQUIRED ready WORKING_DIRECTORY work RUN_SERIAL ON
            ENVIRONMENT "GREETING=hello" ENVIRONMENT_MODIFICATION "GREETING=string_append: world")"#,
    );
    let in_folder = || unthread(["test", "--json", "-n", "50"]).dir(&folder).output();
    fs::create_dir(folder.path().join("work")).unwrap();
    assert_results(in_folder().assert_status(0), &[("uses", "passed"), ("also", "passed")]);
    assert_eq!(read(folder.path().join("log")), "make\nclean\n");

    let broken = read(folder.path().join("CTestTestfile.cmake")).replace("touch work/ready;", "exit 4;");
    fs::write(folder.path().join("CTestTestfile.cmake"), broken).unwrap();
    let output = in_folder();
    assert_results(output.assert_status(1), &[("uses", "skipped"), ("also", "skipped"), ("make", "fails-natively")]);
    assert_eq!(read(folder.path().join("log")), "make\nclean\nclean\n");
}

#[test]
fn a_test_that_others_follow_does_not_meet_its_own_files() {
    let folder = ctest_folder(
        r#"add_test(last sh -c "test ! -e one && rmdir two")
        add_test(middle sh -c "rmdir one && mkdir two")
        add_test(first mkdir one)
        set_tests_properties(last PROPERTIES DEPENDS middle)
        set_tests_properties(middle PROPERTIES DEPENDS first)"#,
    );
    let output = unthread(["test", "--json", "-n", "2"]).dir(&folder).output();
    assert_eq!(results(output.assert_status(0)).values().filter(|result| *result != "skipped").count(), 3, "{output}");
    assert!(["one", "two"].iter().all(|name| !folder.path().join(name).exists()));
}

#[test]
fn a_test_that_skips_itself_in_some_schedules_is_searched_on() {
    let folder = ctest_folder("add_test(a PLAIN status)\nset_tests_properties(a PROPERTIES SKIP_RETURN_CODE 1)");
    let output = test(folder.path()).output();
    assert_results(output.assert_status(0), &[("a", "passed")]);
    assert!(entry(&output, "a")["schedules"] == 300 && !output.directory.join("unthread-out/a").exists(), "{output}");
}

#[test]
fn a_binary_that_skips_itself_or_is_left_out_need_not_list_its_tests() {
    let folder = ctest_folder(
        r#"add_test(a PLAIN)
        add_test(skips KINDS)
        add_test(crashes KINDS)
        set_tests_properties(skips PROPERTIES SKIP_RETURN_CODE 77 ENVIRONMENT LISTING=skip)
        set_tests_properties(crashes PROPERTIES ENVIRONMENT LISTING=crash)"#,
    );
    let output = test(folder.path()).args(["--skip", "crashes"]).output();
    assert_results(output.assert_status(0), &[("a", "passed"), ("skips", "skipped")]);
}

#[test]
fn saved_schedules_outlive_a_namesake_in_another_binary() {
    let folder = ctest_folder("add_test(first KINDS --gtest_filter=*.FailsAlike)");
    let search = || unthread(["test", "--json"]).dir(&folder).env("GITHUB_ACTIONS", "");
    let saved = failure(search().output().assert_status(1), "Kind.FailsAlike").json["schedule"].clone();
    let list = folder.path().join("CTestTestfile.cmake");
    fs::write(&list, format!("{}\n{}", read(&list), read(&list).replace("first", "second"))).unwrap();
    let output = search().args(["-n", "1"]).output();
    assert_eq!(failure(output.assert_status(1), "first/Kind.FailsAlike").json["schedule"], saved);
}

#[test]
fn of_several_configurations_the_built_one_is_searched() {
    let folder = ctest_folder(
        r#"if(CTEST_CONFIGURATION_TYPE MATCHES Release)
            add_test(a PLAIN)
        else()
            add_test(a not-built)
        endif()"#,
    );
    let cache = "CMAKE_CONFIGURATION_TYPES:STRING=Debug;Release;Small\nCMAKE_GENERATOR:INTERNAL=Ninja Multi-Config\n";
    fs::write(folder.path().join("CMakeCache.txt"), cache).unwrap();
    assert_results(test(folder.path()).output().assert_status(0), &[("a", "passed")]);
}

#[test]
fn the_log_of_ctests_last_run_stays() {
    let folder = ctest_folder("add_test(a PLAIN)");
    command("ctest").dir(&folder).output().assert_status(0);
    let log = || read(folder.path().join("Testing/Temporary/LastTest.log"));
    let before = log();
    test(folder.path()).arg("--list").output().assert_status(0);
    assert_eq!(log(), before);
}

#[test]
fn a_hanging_test_times_out_and_does_not_starve_the_others() {
    let folder = ctest_folder("add_test(hangs PLAIN hang)\nadd_test(buggy PLAIN status)");
    let (pipe, _open) = named_pipe(&folder);
    let output = test(folder.path()).args(["-j1", "--time", "2s", "--timeout", "2500ms"]).env("PIPE", pipe).output();
    assert_results(output.assert_status(1), &[("hangs", "fails-natively"), ("buggy", "failed")]);
    assert_eq!(failure(&output, "hangs").text("kind"), "timeout");
    // One timeout under Unthread, and one natively.
    assert!(entry(&output, "hangs")["seconds"].as_f64() < Some(3.0 * 2.5), "{output}");
    failure(&output, "buggy").assert_replays();
}

#[test]
fn tests_that_the_budget_does_not_reach_are_skipped_with_a_warning() {
    let folder = ctest_folder("add_test(first PLAIN)\nadd_test(second PLAIN)");
    let output = test(folder.path()).args(["-j1", "--time", "1ns"]).output();
    assert_results(output.assert_status(0), &[("first", "passed"), ("second", "skipped")]);
    output.assert_stderr_has("the budget ran out before 1 test");
}

#[test]
fn names_stay_text() {
    const NAME: &str = "../$(touch x) <b>&\u{1b}[31m ##[error] %0A,";
    let folder = ctest_folder(&format!("add_test([=[{NAME}]=] PLAIN status)"));
    let output = test(folder.path()).args(["--junit", "r.xml"]).env("GITHUB_ACTIONS", "true").output();
    let failure = failure(output.assert_status(1), NAME);
    failure.assert_replays();
    assert_eq!(failure.schedule().ancestors().nth(2), Some(&*output.directory.join("unthread-out")));
    let (annotations, others): (Vec<_>, Vec<_>) = output.stderr.lines().partition(|line| line.starts_with("::"));
    assert!(matches!(annotations[..], [line] if line.contains("%250A%2C::")), "{output}");
    assert!(!output.stderr.contains('\u{1b}') && !others.concat().contains("##["), "{output}");
    assert!(read(output.directory.join("r.xml")).contains("&lt;b&gt;&amp;\\u{1b}"));
}

#[test]
fn meson_gives_folders_variables_and_expected_failures() {
    let project = scratch();
    let build = "project('p')
        plain = find_program('PLAIN')
        test('inverted', plain, args: '1', should_fail: true)
        test('broken', plain, args: '1')
        test('hard error', plain, args: '99', should_fail: true)
        add_test_setup('usual', is_default: true, env: ['SETUP=usual'], exclude_suites: 'flaky')
        test('left out', plain, args: '1', suite: 'flaky')
        longer = environment()
        longer.append('LIST', 'b')
        test('added', find_program('sh'), args: ['-c', 'test $SETUP,$LIST = usual,a:b'], env: longer)
        test('skips', plain, args: '77')
        test('placed', plain, args: 'set-up', env: {'GREETING': 'hello world'}, workdir: meson.current_source_dir())
        test('tap', find_program('echo'), args: 'not ok 1 - sums', protocol: 'tap')";
    fs::write(project.path().join("meson.build"), build.replace("PLAIN", plain().to_str().unwrap())).unwrap();
    shell("touch ready; meson setup out/debug").dir(&project).output().assert_status(0);
    assert_results(
        test(project.path()).env("LIST", "a").output().assert_status(1),
        &[
            ("inverted", "passed"),
            ("hard error", "fails-natively"),
            ("left out", "skipped"),
            ("added", "single-threaded"),
            ("broken", "fails-natively"),
            ("skips", "skipped"),
            ("placed", "passed"),
            ("tap", "fails-natively"),
        ],
    );
}

#[test]
fn meson_tests_of_like_names_keep_their_variables_and_outlive_a_broken_one() {
    let project = scratch();
    let build = "project('p')
        sh = find_program('sh')
        test('locked_queue', sh, args: ['-c', 'exit $STATUS'], env: ['STATUS=0'])
        test('queue', sh, args: ['-c', 'exit $STATUS'], env: ['STATUS=1'])
        test('misplaced', sh, workdir: meson.current_build_dir() / 'missing')
        test('last', sh, args: ['-c', 'exit 1'])";
    fs::write(project.path().join("meson.build"), build).unwrap();
    shell("meson setup out").dir(&project).output().assert_status(0);
    let failing = ["queue", "misplaced", "last"].map(|name| (name, "fails-natively"));
    assert_results(
        test(project.path()).output().assert_status(1),
        &[&[("locked_queue", "single-threaded")], &failing[..]].concat(),
    );
}

#[test]
fn an_instrumented_cargo_project_shows_its_race() {
    let project = scratch();
    command("cp").arg("-rT").arg(source("suite/cargo")).arg(project.path()).output().assert_status(0);
    let search = test(project.path()).arg("--instrument").env("FROM_CONFIGURATION", "inherited");
    let search = search.env("RUST_BACKTRACE", "1").env("RUST_LIB_BACKTRACE", "full");
    let output = search.env("CARGO_TARGET_DIR", project.path().join("t")).output();
    assert_results(
        output.assert_status(1),
        &[
            ("relaxed_flag_publishes_nothing", "failed"),
            ("racy/environment", "single-threaded"),
            ("outside/environment", "single-threaded"),
            ("ignored", "skipped"),
        ],
    );
    let race = failure(&output, "relaxed_flag_publishes_nothing");
    assert!(race.text("kind") == "race" && race.text("message").contains("DATA"), "{output}");
    race.assert_replays();
    assert!(project.path().join("t/unthread").exists() && !project.path().join("t/debug").exists());

    let list = unthread(["test", "--list", "--instrument", "--cargo", "--test outside"]).dir(&project);
    list.env("CARGO_TARGET_DIR", project.path().join("t")).output().assert_stdout("environment\n");
}
