//! The way of working that mpdn/unthread's users know: a linked program under a shell test.

use c_tests::*;

#[test]
fn the_seed_that_fails_a_shell_test_repeats_the_lost_update() {
    let program = Program::new("mutex.c").linked().build();
    let search = command(bin("unthread-fuzz")).args(["sh", "-c", r#"[ $("$0") -eq 2 ]"#]).arg(&program).output();
    let seed = search.assert_status(1).stdout.trim_end();
    for _ in 0..20 {
        let replay = command(&program).env("UNTHREAD_SEED", seed).output();
        replay.assert_status(0).assert_stdout("1");
    }
}
