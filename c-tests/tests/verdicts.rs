//! The table `cases/verdicts/cases.tsv`: small programs, and the verdict that each must get.
//!
//! | Column | Values |
//! |---|---|
//! | `build` | `plain` for the ordinary compiler, `fixed` for the same with `-DFIXED`, or `cc` for `unthread cc`. Flags may follow |
//! | `command` | The arguments of `unthread`, or `native` for none of that |
//! | `expected` | `pass`; `inside`, a pass with no outside input; or the kind of a failure that has to replay |
//!
//! `CASE=word` picks the rows that contain the word.

use c_tests::{Program, command, each, read, seed, shell, source, unthread};

const FOLDER: &str = "cases/verdicts";

fn build(file: &str, how: &str) -> std::path::PathBuf {
    let mut words = how.split_whitespace();
    let program = Program::new(format!("{FOLDER}/{file}"));
    let program = match words.next() {
        Some("plain") => program.flags(["-O2"]),
        Some("fixed") => program.flags(["-O2"]).define("FIXED"),
        Some("cc") => program.instrumented(),
        other => panic!("{other:?} is no way to build"),
    };
    program.flags(words).build()
}

fn check(row: &str) {
    let [file, how, line, arguments, expected] = row.split('\t').collect::<Vec<_>>()[..] else {
        panic!("a row has five columns: {row:?}")
    };
    let (program, arguments) = (build(file, how), arguments.split_whitespace());
    let controlled = unthread(line.split_whitespace()).program(&program).args(arguments.clone());
    match (line.split_whitespace().next(), expected) {
        (Some("native"), "pass") => _ = command(&program).args(arguments).output().assert_status(0),
        (Some("run"), "pass") => {
            for number in 0..3 {
                controlled.clone().options(["--seed", &seed(number)]).output().assert_status(0);
            }
        }
        (_, "pass") => _ = controlled.passes(),
        (_, "inside") => assert_eq!(controlled.passes()["outside_input"], false),
        (_, kind) => _ = controlled.finds(kind).assert_replays(),
    }
}

#[test]
fn every_row_holds() {
    let (table, wanted) = (read(source(FOLDER).join("cases.tsv")), std::env::var("CASE").unwrap_or_default());
    let rows: Vec<&str> = table.lines().skip(1).filter(|row| row.contains(&wanted)).collect();
    each(&rows, |row| check(row));
}

#[test]
fn a_write_to_a_slow_pipe_is_whole() {
    let program = build("short_write_stdout.c", "plain");
    let line = format!("sleep 0.2 | unthread run -- {} | (sleep 0.4; wc -c)", program.display());
    shell(&line).output().assert_stdout("1048576\n");
}

#[test]
fn a_lock_is_scheduled_however_its_function_is_found() {
    let program = build("bound_past_us.c", "plain");
    let library = |binding| build("bound_past_us.c", &format!("plain -DLIBRARY -shared -fPIC -Wl,-z,{binding}"));
    for argument in ["dlvsym".into(), library("lazy"), library("now")] {
        c_tests::fuzz(&program, 50).arg(argument).passes();
    }
}
