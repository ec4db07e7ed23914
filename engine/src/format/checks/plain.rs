//! The messages of a program that does its own checking.

use alloc::vec::Vec;

use super::{CheckKind, FailedCheck, one_line};

const SOURCE_EXTENSIONS: [&str; 14] =
    ["c", "cc", "cpp", "cxx", "h", "hh", "hpp", "hxx", "inc", "ipp", "m", "py", "rs", "zig"];
/// Parts of the words with which programs report a failure.
const FAILURE_WORDS: [&str; 8] = ["assert", "check", "error", "expect", "fail", "fatal", "mismatch", "panic"];
/// Those of them that a test uses, and a log rarely does.
const CHECK_WORDS: [&str; 4] = ["assert", "check", "expect", "failure"];
/// How a line that is a verdict begins.
const VERDICTS: [&str; 5] = ["assert", "check failed", "fail", "fatal", "not ok"];

/// The failed checks of a program that exited. These are the lines that name a source line and a failure; or else those
/// that begin with a verdict; or else the last line.
pub fn checks(stdout: &[&str], stderr: &[&str]) -> Vec<FailedCheck> {
    let (mut located, logged): (Vec<_>, Vec<_>) = (stderr.iter().chain(stdout))
        .filter_map(|line| located_failure(line))
        .partition(|check| mentions(&check.message, &CHECK_WORDS));
    // A log may mention failures that the program then gets past, so of those the last is the most likely cause.
    located.extend(logged.into_iter().rev());
    if !located.is_empty() {
        return located;
    }
    let verdicts: Vec<_> = stderr.iter().chain(stdout).filter_map(|line| verdict(line)).collect();
    if !verdicts.is_empty() {
        return verdicts;
    }
    // A last line with fewer words is more likely a result than a message.
    let last_line = |lines: &[&str], fewest_words: usize| {
        let line = lines.iter().rfind(|line| !line.trim().is_empty())?;
        let check = FailedCheck { kind: CheckKind::LastLine, ..FailedCheck::new(one_line([*line]), None) };
        (words(line).count() >= fewest_words).then_some(check)
    };
    last_line(stderr, 1).into_iter().chain(last_line(stdout, 2)).collect()
}

/// What a program printed just before it aborted. A shell around it may have added a line.
pub fn abort_message(stderr: &[&str]) -> Option<FailedCheck> {
    stderr.iter().rev().take(2).find_map(|line| located_failure(line).or_else(|| verdict(line)))
}

/// The words that are likely to be the same in every run: not numbers, addresses or single letters.
pub fn words(text: &str) -> impl Iterator<Item = &str> {
    let tokens = text.split(|character: char| !character.is_alphanumeric());
    tokens.filter(|token| token.len() > 2 && token.chars().all(char::is_alphabetic))
}

/// Whether a line has the Test Anything Protocol's directive for an expected failure: `# TODO`, in any case.
pub fn is_expected_failure(line: &str) -> bool {
    let is_todo = |rest: &str| rest.trim_start().get(..4).is_some_and(|word| word.eq_ignore_ascii_case("todo"));
    line.match_indices('#').any(|(at, _)| !line[..at].ends_with('\\') && is_todo(&line[at + 1..]))
}

fn verdict(line: &str) -> Option<FailedCheck> {
    let start = line.trim_start_matches(|character: char| !character.is_alphanumeric());
    let begins_with = |verdict: &&str| start.get(..verdict.len()).is_some_and(|it| it.eq_ignore_ascii_case(verdict));
    (VERDICTS.iter().any(begins_with) && !is_expected_failure(line)).then(|| FailedCheck::new(one_line([line]), None))
}

fn located_failure(line: &str) -> Option<FailedCheck> {
    let (before, location, after) = line.match_indices('.').find_map(|(dot, _)| source_line_at(line, dot))?;
    // A message that begins with its place needs no repetition of the place.
    let message = if before.is_empty() { without_column(after).trim_start_matches([':', ')', ' ']) } else { line };
    let is_failure = mentions(before, &FAILURE_WORDS) || mentions(after, &FAILURE_WORDS);
    is_failure.then(|| FailedCheck::new(one_line([message]), Some(location)))
}

/// What follows a line number, without the column of a place such as `a.c:12:5:`.
fn without_column(after: &str) -> &str {
    let rest = after.strip_prefix(':').map(|rest| rest.trim_start_matches(|digit: char| digit.is_ascii_digit()));
    rest.filter(|rest| rest.starts_with(':')).unwrap_or(after)
}

fn mentions(text: &str, words: &[&str]) -> bool {
    let text = text.to_ascii_lowercase();
    words.iter().any(|word| text.contains(word))
}

/// Reads a place such as `a.c:12`, `a.c(12)` or `a.c on line 12` around the dot at this index. Gives the text before
/// and after the place too.
fn source_line_at(line: &str, dot: usize) -> Option<(&str, (&str, u32), &str)> {
    let ends_here = |extension: &&str| {
        let rest = line[dot + 1..].strip_prefix(extension)?;
        let rest = [":", "(", " on line ", ", line ", " line "].into_iter().find_map(|it| rest.strip_prefix(it))?;
        let after = rest.trim_start_matches(|character: char| character.is_ascii_digit());
        Some((dot + 1 + extension.len(), rest[..rest.len() - after.len()].parse().ok()?, after))
    };
    let (end, number, after) = SOURCE_EXTENSIONS.iter().find_map(ends_here)?;
    let before = line[..dot].trim_end_matches(|letter: char| letter.is_alphanumeric() || "_-+./~".contains(letter));
    Some((before, (&line[before.len()..end], number), after))
}
