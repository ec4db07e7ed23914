//! The README and the pages in `docs/`: their commands work, and their links lead somewhere.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use c_tests::*;

/// The lines of each `sh` block in a page.
fn blocks(page: &str) -> Vec<Vec<String>> {
    let text = read(root().join(page));
    let lines = |rest: &str| rest.lines().take_while(|line| *line != "```").map(str::to_owned).collect();
    text.split("```sh\n").skip(1).map(lines).collect()
}

/// A directory that looks like the top of a built checkout.
fn checkout() -> TempDir {
    let directory = scratch();
    for name in ["bin", "examples", "include"] {
        symlink(root().join(name), directory.path().join(name)).unwrap();
    }
    directory
}

fn statuses(lines: &[String], directory: &TempDir) -> Vec<i32> {
    lines.iter().map(|line| shell(line).dir(directory).output().status).collect()
}

#[test]
fn the_readme_finds_and_repeats_the_failure_that_it_shows() {
    assert_eq!(statuses(&blocks("README.md")[1], &checkout()), [0, 1, 134, 0, 1, 0]);
    let readme = read(root().join("README.md"));
    let (shown, _) = readme.split_once("```text\n").unwrap().1.split_once("```").unwrap();
    assert!(read(root().join("docs/report.txt")).starts_with(shown));
}

#[test]
fn a_test_moved_from_the_older_library_gets_a_new_seed() {
    let directory = checkout();
    assert_eq!(statuses(&blocks("docs/migrating.md")[0], &directory), [0, 1]);
    let seed = read(directory.path().join("counter.seeds"));
    shell("./counter").dir(&directory).env("UNTHREAD_SEED", seed.trim()).output().assert_status(134);
}

#[test]
fn a_failure_is_shrunk_and_traced_as_the_manual_says() {
    let directory = checkout();
    let found = shell("cc -g examples/counter.c -o test -pthread && unthread-fuzz ./test").dir(&directory).output();
    let seed = format!("--seed {}", found.assert_status(1).stdout.trim());
    let lines: Vec<_> =
        blocks("docs/explaining.md")[..2].concat().iter().map(|line| line.replace("--seed S", &seed)).collect();
    assert_eq!(statuses(&lines, &directory), [0; 4]);
}

fn anchors(page: &Path) -> Vec<String> {
    let anchor = |heading: &str| {
        let kept = heading.trim_start_matches('#').trim().chars().filter(|c| c.is_alphanumeric() || " -_".contains(*c));
        kept.collect::<String>().to_lowercase().replace(' ', "-")
    };
    read(page).lines().filter(|line| line.starts_with('#')).map(anchor).collect()
}

#[test]
fn every_link_leads_somewhere() {
    let docs = fs::read_dir(root().join("docs")).unwrap().map(|entry| entry.unwrap().path());
    let mut pages: Vec<PathBuf> = docs.filter(|path| path.extension().is_some_and(|end| end == "md")).collect();
    pages.push(root().join("README.md"));
    each(&pages, |page| {
        let text = read(page);
        let outside_code = text.split("```").step_by(2).flat_map(|prose| prose.split("](").skip(1));
        for link in outside_code.map(|rest| rest.split_once(')').unwrap().0).filter(|link| !link.contains("://")) {
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { page.clone() } else { page.with_file_name(file) };
            assert!(target.exists(), "{link}");
            assert!(anchor.is_empty() || anchors(&target).iter().any(|known| known == anchor), "{link}");
        }
    });
}
