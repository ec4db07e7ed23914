use c_tests::*;

use crate::browser::Browser;
use crate::*;

fn open(trace: Command) -> Browser {
    let output = trace.options(["--format", "html", "-o", "page.html"]).output();
    Browser::open(&output.assert_status(0).directory.join("page.html"))
}

#[test]
fn the_page_opens_at_the_failure_and_works_by_key_and_by_click() {
    let mut page =
        open(unthread(["trace", "--schedule"]).options([source("explain/counter.schedule")]).program(counter()));
    assert_eq!([page.count("#lanes div"), page.count("rect.hold"), page.count(".row.decides")], [3, 4, 2]);
    assert_eq!([page.count(".row.fails[aria-selected=true]"), page.count(".row.preempts")], [1, 1]);
    assert_eq!(page.count(".arrow.creation"), 2);
    assert_has(&page.text("#source .here"), &["assert(counter == 2);"]);

    for (keys, heading) in [
        ("Home", "Step 1, thread main"),
        ("ArrowDown ArrowDown", "Step 3, thread 1 (increment)"),
        ("n", "Step 6, thread 2 (increment)"),
        ("ArrowUp ArrowRight", "Step 14, thread 1 (increment)"),
        ("g 4 Enter ArrowDown", "Step 5, thread 1 (increment)"),
        ("/ f i n i s h Enter Escape k", "Step 12, thread 2 (increment)"),
        ("f", "The failure, thread main"),
    ] {
        page.press(keys);
        assert_eq!(page.text("#heading"), heading, "after {keys}");
    }
    page.click("#row-3 .cell");
    assert_has(&page.text("#source .here"), &["10", "pthread_mutex_lock(&lock);"]);
    page.press("r");
    assert_has(&page.text("dialog[open]"), &["decides it"]);
    page.assert_quiet();
}

#[test]
fn a_hundred_thousand_steps_cost_only_the_rows_in_view() {
    let program = Program::new("explain/long_queue.c").flags(["-DNDEBUG", "-w"]).build();
    // A uniform walk, which has a wake-up every few steps.
    let mut page = open(unthread(["trace", "--seed", "5eeded01000000000000000000000003"]).program(program));
    assert_eq!(page.text("#verdict"), "the run passed");
    page.press("g 9 9 9 9 9 Enter ArrowDown");
    assert_has(&page.text("#heading"), &["Step 100,000"]);
    assert!(page.count("#row-99999") == 1 && page.count(".row") < 50 && page.count("*") < 1_000);
    assert!(page.count("rect.hold") > 0 && page.count(".arrow.wake-up") > 0);

    let scroll =
        "new Promise(done => { timeline.addEventListener('scroll', () => done(0)); timeline.scrollTop = 24 * 5000 })";
    page.evaluate(scroll);
    assert_eq!(page.count("#row-5005"), 1);
    page.assert_quiet();
}

#[test]
fn each_process_has_a_group_of_lanes() {
    let program = Program::new("driver/samples/family.c").build();
    let mut page = open(unthread(["trace", "--seed", &seed(1)]).program(program).arg("at once"));
    assert_has(&page.text("#lanes"), &["process 1", "1 (note)"]);
    page.assert_quiet();
}

#[test]
fn what_the_program_says_stays_text() {
    let trace = unthread(["trace", "--seed", &seed(1)]).program(Program::new("explain/markup.c").build());
    let mut page = open(trace.arg("</code><img src=x>"));
    page.press("/ o n e r r o r Enter");
    let shown = page.text("main") + &page.text("header");
    assert_has(
        &shown,
        &["1 \"</script>", "<img src=x onerror", "<script>document.title='source'", "<b>level</b> = 3", "</code><img"],
    );
    assert_eq!([page.count("img"), page.count("script"), page.count("main b")], [0, 2, 0]);
    assert_eq!(page.text("title"), "the program exited with status 3 - Unthread");
    page.assert_quiet();
}
