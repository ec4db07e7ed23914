use std::fs;

use c_tests::*;

use crate::*;

const LOST_UPDATE: &str = "explain/counter.schedule";

fn replay(text: &str, program: &Path) -> Output {
    let directory = scratch();
    fs::write(directory.path().join("edited.schedule"), text).unwrap();
    unthread(["run", "--schedule", "edited.schedule"]).program(program).dir(&directory).output()
}

#[test]
fn a_committed_schedule_fails_with_any_compiler_and_in_a_linked_program() {
    let text = read(source(LOST_UPDATE));
    replay(&text, &Program::new(COUNTER).clang().flags(["-O2"]).build()).assert_status(134);
    replay(&format!("\u{feff}{}", text.replace('\n', "\r\n")), &counter()).assert_status(134);
    command(Program::new(COUNTER).linked().build())
        .env("UNTHREAD_SCHEDULE", source(LOST_UPDATE))
        .output()
        .assert_status(134);
}

#[test]
fn a_bad_file_is_refused_with_its_line() {
    let text = read(source(LOST_UPDATE));
    for (bad, status, message) in [
        (text[..text.find("\nend").unwrap()].to_owned(), 44, "line 15: the file is cut short"),
        (text.replace("schedule 1", "schedule 7"), 44, "line 1: format 7 is from a newer Unthread"),
        (text.replacen("start lock", "start signal", 1), 50, "line 12, step 4: thread 1 should do `signal`"),
    ] {
        replay(&bad, &counter()).assert_status(status).assert_stderr_has(message);
    }
}

#[test]
fn another_program_is_refused_with_the_step_that_differs() {
    let (text, other) = (read(source(LOST_UPDATE)), Program::new("explain/transfer.c").build());
    let difference = "line 12, step 5: thread 1 should do `unlock`, but it is about to do `lock`";
    replay(&text, &other).assert_status(50).assert_stderr_has(difference);
    replay(&text, Path::new("true")).assert_status(50).assert_stderr_has("step 1: thread main should do `create`");
    for words in [&["trace"][..], &["shrink", "-o", "out"], &["debug"]] {
        let command = unthread(words).options(["--schedule".into(), source(LOST_UPDATE)]).program(&other);
        command.output().assert_status(2).assert_stderr_has(difference);
    }
}

#[test]
fn a_search_near_an_old_schedule_tells_a_fix_from_a_change() {
    let near = |program: Program| fuzz(program.build(), 300).options(["--schedule".into(), source(LOST_UPDATE)]);
    let text = read(source(COUNTER));
    let variant = |old: &str, new: &str| {
        assert!(text.contains(old));
        Program::from_text("changed.c", &text.replace(old, new))
    };
    assert_eq!(near(Program::new(COUNTER)).finds("signal").json["found_after"], 1);
    near(variant("counter = seen + 1;", "counter += 1, (void)seen;")).passes();

    let moved = variant("(void *arg) {", "(void *arg) { pthread_mutex_lock(&lock); pthread_mutex_unlock(&lock);");
    replay(&read(source(LOST_UPDATE)), &moved.build()).assert_status(50);
    near(moved).finds("signal").assert_replays();
}
