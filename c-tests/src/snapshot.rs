//! Compares output with committed expectations.

use std::fs;
use std::path::Path;

use crate::{read, regenerating, root, source};

/// Asserts that `text`, masked, equals a file under `c-tests/`.
/// With `UNTHREAD_GEN=true` it writes the file instead.
#[track_caller]
pub fn assert_snapshot(path: impl AsRef<Path>, text: &str) {
    let (path, actual) = (source(path), mask(text));
    if regenerating() {
        return fs::write(path, actual).expect("a writable checkout");
    }
    let expected = read(&path);
    assert!(
        actual == expected,
        "{} differs (UNTHREAD_GEN=true rewrites it)\n--- expected\n{expected}--- actual\n{actual}",
        path.display(),
    );
}

/// Hides what differs between machines and runs: the directories of the checkout and of
/// built programs are dropped, a seed becomes `[SEED]` and an address `[ADDRESS]`.
pub fn mask(text: &str) -> String {
    let text = text.replace(&format!("{}/", root().display()), "");
    let mut pieces = text.split("target/c-tests/");
    let mut short = pieces.next().unwrap_or_default().to_owned();
    short.extend(pieces.map(|piece| piece.split_once('/').map_or(piece, |(_, rest)| rest)));

    let is_separator = |c: char| !c.is_ascii_alphanumeric();
    let mut masked = String::new();
    for piece in short.split_inclusive(is_separator) {
        let word = piece.trim_end_matches(is_separator);
        masked += mask_word(word);
        masked += &piece[word.len()..];
    }
    masked
}

fn mask_word(word: &str) -> &str {
    let is_hex = |digits: &str| digits.bytes().all(|digit| digit.is_ascii_hexdigit());
    match word.strip_prefix("0x") {
        Some(digits) if !digits.is_empty() && is_hex(digits) => "[ADDRESS]",
        _ if word.len() == 32 && is_hex(word) => "[SEED]",
        _ => word,
    }
}
