//! Each test's folder of failing schedules. A committed copy is a regression suite, so the folders' names never change.

use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

/// The most characters of a test's name that its folder's name keeps.
const LONGEST: usize = 100;

pub fn hash(state: u64, text: &str) -> u64 {
    text.bytes().chain([0]).fold(state, |state, byte| unthread_engine::mix(state, byte.into()))
}

/// The test's own name where that is a plain file name, and otherwise its plain characters and a hash.
pub fn folder_name(test: &str) -> String {
    let is_plain = |letter: char| letter.is_ascii_alphanumeric() || "_-.".contains(letter);
    let parts: Vec<&str> = test.split(|letter| !is_plain(letter)).filter(|part| !part.is_empty()).collect();
    let plain: String = parts.join("_").trim_start_matches(['.', '-']).chars().take(LONGEST).collect();
    match plain == test && !plain.is_empty() {
        true => plain,
        false => format!("{plain}_{:08x}", hash(0, test) >> 32),
    }
}

/// The schedule files in a folder, sorted. The folder may be missing.
pub fn schedules(folder: &Path) -> Result<Vec<PathBuf>> {
    let entries = match fs::read_dir(folder) {
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => return Ok(Vec::new()),
        entries => entries.with_context(|| format!("cannot read {}", folder.display()))?,
    };
    let paths = entries.flatten().map(|entry| entry.path());
    let is_schedule = |path: &PathBuf| path.extension().is_some_and(|end| end.eq_ignore_ascii_case("schedule"));
    let mut paths: Vec<_> = paths.filter(is_schedule).collect();
    paths.sort();
    Ok(paths)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn folder_names_are_plain_distinct_and_stable() {
        assert_eq!(folder_name("Account.Deposits"), "Account.Deposits");
        assert_eq!(folder_name("/queue/push"), "queue_push_84541a26");
        let long = "x".repeat(300);
        let tests = ["a/b", "a_b", "a b", "..", ".", "", "../../x", "-rf", "é", &long, &long[1..]];
        let names = std::collections::BTreeSet::from(tests.map(folder_name));
        assert_eq!(names.len(), tests.len());
        assert!(names.iter().all(|name| !name.starts_with(['.', '-']) && !name.contains('/') && name.len() < 128));
    }
}
