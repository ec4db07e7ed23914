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
    let replay = output.stdout.lines().rev().find_map(|line| {
        let start = line.find("unthread run --")?;
        Some(&line[start..])
    });
    in_project(replay.unwrap_or_else(|| panic!("no replay command: {output}"))).assert_status(status);
    output
}

const ABORTED: i32 = 128 + libc::SIGABRT;
const CTEST: &str = "cmake -B build && cmake --build build && ctest --test-dir build --output-on-failure";

#[test]
fn cmake() {
    assert_finds_and_replays("cmake", CTEST, ABORTED);
}

#[test]
fn googletest() {
    assert_finds_and_replays("googletest", CTEST, 1).assert_stdout_has("1 tests failed out of 2");
}

#[test]
fn make() {
    assert_finds_and_replays("make", "make check", ABORTED);
}

#[test]
fn meson() {
    let recipe = "meson setup build && meson test -C build --print-errorlogs";
    assert_finds_and_replays("meson", recipe, ABORTED);
}

#[test]
fn cargo() {
    assert_finds_and_replays("cargo", "cargo test --config unthread.toml", 101);
}

#[test]
fn the_search_step_of_the_sample_workflow() {
    let workflow = read(root().join("examples/integration/github-workflow.yml"));
    let steps = workflow.lines().filter_map(|line| line.trim().strip_prefix("run: "));
    let after_installing = steps.skip(1).collect::<Vec<_>>().join("\n");
    let place = Elsewhere::installed();
    let job = place.shell(&format!("cd examples\n{after_installing}"));
    job.env("SHARD", "1").output().assert_status(1);
    assert!(read(place.path("examples/unthread.xml")).contains("<failure"));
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
