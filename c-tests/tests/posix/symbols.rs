//! The tables of functions in docs/support.md, against the symbols of glibc and of the library.

use std::collections::BTreeSet;
use std::path::Path;

use c_tests::*;

const FAMILIES: [&str; 7] = ["pthread_", "sem_", "thrd_", "mtx_", "cnd_", "tss_", "call_once"];

/// The functions that a library exports.
fn exported(library: &Path) -> BTreeSet<String> {
    let table = command("nm").args(["--dynamic", "--defined-only", "--without-symbol-versions"]).arg(library).output();
    let function = |line: &str| match line.split(' ').collect::<Vec<_>>()[..] {
        [_, "T" | "W" | "i", name] => Some(name.to_owned()),
        _ => None,
    };
    table.assert_status(0).stdout.lines().filter_map(function).collect()
}

/// The names in the first column of the table under a heading. One may end in `*`.
fn documented(heading: &str) -> Vec<String> {
    let page = read(root().join("docs/support.md"));
    let (_, rest) = page.split_once(&format!("### {heading}\n")).expect("the heading");
    let cells = rest.lines().take_while(|line| !line.starts_with('#')).filter_map(|line| line.split('|').nth(1));
    cells.flat_map(|cell| cell.split('`').skip(1).step_by(2)).map(str::to_owned).collect()
}

fn matches(pattern: &str, symbol: &str) -> bool {
    let name = symbol.trim_start_matches('_');
    pattern.strip_suffix('*').map_or(name == pattern, |prefix| name.starts_with(prefix))
}

#[test]
fn each_thread_function_of_glibc_is_replaced_or_has_its_reason_not_to_be() {
    let glibc = command("gcc").arg("-print-file-name=libc.so.6").output();
    let mut theirs = exported(Path::new(glibc.assert_status(0).stdout.trim()));
    theirs.retain(|symbol| FAMILIES.iter().any(|family| symbol.trim_start_matches('_').starts_with(family)));
    assert!(theirs.len() > 150, "too few: {theirs:?}");
    let ours = exported(&bin("libunthread.so"));
    let (replaced, left) = (documented("Replaced"), documented("Left to glibc"));
    let is_in = |patterns: &[String], symbol: &str| patterns.iter().any(|pattern| matches(pattern, symbol));
    let misplaced = |symbol: &&String| {
        let is_ours = ours.contains(*symbol);
        (is_in(&replaced, symbol), is_in(&left, symbol)) != (is_ours, !is_ours)
    };
    assert_eq!(theirs.iter().filter(misplaced).collect::<Vec<_>>(), [""; 0]);
    let is_imaginary = |pattern: &&String| !theirs.iter().any(|symbol| matches(pattern, symbol));
    assert_eq!(replaced.iter().chain(&left).filter(is_imaginary).collect::<Vec<_>>(), [""; 0]);
}
