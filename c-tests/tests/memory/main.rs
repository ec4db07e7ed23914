//! Instrumented programs: preemption at accesses, races, freed memory, weak memory and spins.

mod building;
mod cases;
mod heap;
mod prebuilt;
mod quiet;
mod races;
mod spins;
mod weak;

use std::path::{Path, PathBuf};

use c_tests::*;

const NO_RACES: [&str; 1] = ["--no-races"];
const NO_SHRINK: [&str; 1] = ["--no-shrink"];

/// A program under `c-tests/memory/`.
fn instrumented(path: impl AsRef<Path>) -> Program {
    Program::new(source("memory").join(path)).instrumented()
}

/// With gcc and clang, at -O0 and -O2.
fn every_build(program: Program) -> Vec<Program> {
    let compilers = [program.clone(), program.clang()];
    compilers.iter().flat_map(|program| ["-O0", "-O2"].map(|level| program.clone().flags([level]))).collect()
}

/// Asserts that the report names each line of a file that ends with a comment with `word` in it.
#[track_caller]
fn assert_shows_marked(output: &Output, file: impl AsRef<Path>, word: &str) {
    let path: PathBuf = source("memory").join(file);
    let is_marked =
        |line: &str| line.split_once(" /* ").is_some_and(|(_, words)| words.split(' ').any(|one| one == word));
    let text = read(&path);
    let marked: Vec<_> = (1..).zip(text.lines()).filter(|(_, line)| is_marked(line)).collect();
    assert!(!marked.is_empty(), "no line of {} is marked {word}", path.display());
    for (number, line) in marked {
        let place = format!("{}:{number}", path.file_name().expect("a file").display());
        let excerpt = format!("{number} | {line}");
        assert!(output.stderr.contains(&place) || output.stderr.contains(&excerpt), "no {place}: {output}");
    }
}

/// The cells of each row of the table in docs/memory.md whose first heading is this.
fn documented(heading: &str) -> Vec<Vec<String>> {
    let text = read(root().join("docs/memory.md"));
    let table = text.lines().skip_while(|line| !line.starts_with(&format!("| {heading} |")));
    let cells = |row: &str| row.trim_matches('|').split('|').map(|cell| cell.trim().replace('`', "")).collect();
    table.skip(2).take_while(|line| line.starts_with('|')).map(cells).collect()
}
