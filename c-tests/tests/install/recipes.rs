//! The projects in `examples/integration/`, and the ways to link.

use c_tests::*;

use crate::Elsewhere;

/// Runs a recipe whose tests fail, then the replay command that it printed, which must fail
/// with `status`. Gives the output of the recipe.
fn assert_finds_and_replays(project: &str, recipe: &str, status: i32) -> Output {
    let place = Elsewhere::installed();
    let in_project = |line: &str| place.shell(&format!("cd examples/integration/{project}; {line} 2>&1")).output();
    let output = in_project(recipe);
    assert_ne!(output.status, 0, "{output}");
    let replay =
        output.stdout.lines().rev().find_map(|line| line.split_once("unthread: replay: ").map(|(_, command)| command));
    in_project(replay.unwrap_or_else(|| panic!("no replay command: {output}"))).assert_status(status);
    output
}

const ABORTED: i32 = 128 + libc::SIGABRT;
const CMAKE: &str = "cmake -B build && cmake --build build";
const MESON: &str = "meson setup build && meson compile -C build";
/// What comes of a project with a test that has no threads, a correct one, and one with a bug.
const ONE_OF_EACH: &str = "3 tests: 1 failed, 1 passed, 1 single-threaded";
/// The label under the source line of the check that the framework reported.
const FAILED_CHECK: &str = "^ this check fails";

#[test]
fn unthread_add_test_works_under_ctest_and_under_unthread_test() {
    let both = format!("{CMAKE} && ! ctest --test-dir build --output-on-failure && unthread test");
    let output = assert_finds_and_replays("cmake", &both, ABORTED);
    assert_eq!(output.stdout.matches("unthread: assertion failed: counter == 2").count(), 2, "{output}");
}

#[test]
fn googletest() {
    let recipe = format!("{CMAKE} && unthread test -n 500");
    let output = assert_finds_and_replays("googletest", &recipe, 1);
    let readme = read(root().join("README.md"));
    let (_, shown) = readme.lines().find_map(|line| line.split_once("Account.Withdrawals")).unwrap();
    output.assert_stdout_has(ONE_OF_EACH).assert_stdout_has(FAILED_CHECK).assert_stdout_has(shown);
}

#[test]
fn catch2_doctest_and_boost() {
    each(&[("catch2", 1), ("doctest", 1), ("boost", 201)], |&(project, status)| {
        let recipe = "make account_test && unthread test -n 500 account_test";
        assert_finds_and_replays(project, recipe, status)
            .assert_stdout_has(ONE_OF_EACH)
            .assert_stdout_has(FAILED_CHECK);
    });
}

#[test]
fn glib() {
    let output = assert_finds_and_replays("glib", &format!("{MESON} && unthread test"), ABORTED);
    output.assert_stdout_has("2 tests: 1 failed, 1 single-threaded").assert_stdout_has("--> cache_test.c:34:");
}

#[test]
fn make() {
    assert_finds_and_replays("make", "make check", ABORTED);
}

#[test]
fn meson() {
    assert_finds_and_replays("meson", &format!("{MESON} && unthread test"), ABORTED);
}

#[test]
fn cargo() {
    assert_finds_and_replays("cargo", "unthread test", 101).assert_stdout_has("2 tests: 1 failed, 1 single-threaded");
}

#[test]
fn fuzz_as_cargos_runner() {
    let recipe = "CARGO_TARGET_X86_64_UNKNOWN_LINUX_GNU_RUNNER='unthread fuzz -n 1000 --' cargo test two_increments";
    assert_finds_and_replays("cargo", recipe, 101);
}

#[test]
fn the_search_step_of_the_sample_workflow() {
    let workflow = read(root().join("examples/integration/github-workflow.yml"));
    let steps = workflow.lines().filter_map(|line| line.trim().strip_prefix("run: "));
    let after_installing = steps.skip(1).collect::<Vec<_>>().join("\n");
    let place = Elsewhere::installed();
    let job = place.shell(&format!("cd examples/integration/cmake\n{after_installing}"));
    job.env("SHARD", "0").env("GITHUB_ACTIONS", "true").output().assert_status(1).assert_stderr_has("::error ");
    assert!(read(place.path("examples/integration/cmake/unthread.xml")).contains("<failure"));
}

#[test]
fn pkg_config_and_the_cmake_targets_link_the_library() {
    let place = Elsewhere::installed();
    let build = "cmake -S install/linking -B build; cmake --build build
        flags=$(PKG_CONFIG_PATH=$PWD/prefix/lib/pkgconfig pkg-config --cflags --libs unthread)
        cc -Wl,--as-needed install/linking/in_control.c -o build/pkg-config $flags";
    place.shell(build).output().assert_status(0);
    for (way, in_control) in
        [("Header", "glibc"), ("Shared", "Unthread"), ("Static", "Unthread"), ("pkg-config", "Unthread")]
    {
        let program = place.shell(&format!("build/{way}")).env("UNTHREAD_SEED", seed(0));
        program.output().assert_stdout(in_control);
    }
}

#[test]
fn the_static_library_links_beside_rust_and_under_a_programs_own_symbols() {
    let directory = scratch();
    let rust = r#"fn main() { std::thread::sleep(std::time::Duration::from_secs(86_400)) }"#;
    shell(r#"rustc - -o rust -Clink-arg=-Wl,-u,unthread_yield -Clink-arg="$0" && ./rust"#)
        .arg(bin("libunthread.a"))
        .stdin(rust)
        .env("UNTHREAD_SEED", seed(0))
        .dir(&directory)
        .output()
        .assert_status(0);

    let own_yield = "#include <pthread.h>
        int sched_yield(void) { return 7; }
        int main(void) { return pthread_self() ? sched_yield() : 0; }";
    let program = Program::from_text("own_yield.c", own_yield).flags(["-O0"]).static_library();
    command(program.build()).env("UNTHREAD_SEED", seed(0)).output().assert_status(7);
}
