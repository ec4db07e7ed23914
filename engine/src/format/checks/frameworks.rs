//! The messages of test frameworks and language runtimes.

use alloc::format;
use alloc::string::String;
use alloc::vec::Vec;

use super::{CheckKind, FailedCheck, file_and_line, one_line};
use crate::Set;

/// A message is cut off after this many lines.
const MOST_LINES: usize = 12;
/// Python's own limit on recursion is 1,000 frames, of up to three lines each.
const LONGEST_TRACEBACK: usize = 4_000;
/// What Rust says when a thread meets another's panic, through a join or a lock.
const PROPAGATED_PANICS: [&str; 3] = ["Any { .. }", "PoisonError", "a scoped thread panicked"];

/// Reads a message from its first line and the lines after that.
type Reader = fn(&str, &[&str]) -> Option<FailedCheck>;

fn read_all(lines: &[&str], readers: &[Reader]) -> Vec<FailedCheck> {
    let read_at = |index: usize| readers.iter().find_map(|read| read(lines[index], &lines[index + 1..]));
    (0..lines.len()).filter_map(read_at).collect()
}

/// The checks that failed in a program that went on to exit.
pub fn checks(stdout: &[&str], stderr: &[&str]) -> Vec<FailedCheck> {
    const READERS: [Reader; 8] = [c_assert, sanitizer, glib, python, googletest, catch2, doctest, boost_test];
    // Python's unittest lists its failures last, each under such a rule. Tests that pass may print tracebacks before.
    let failures = stderr.iter().position(|line| line.len() == 70 && line.bytes().all(|byte| byte == b'='));
    let listed = failures.map(|start| read_all(&stderr[start..], &[python])).filter(|listed| !listed.is_empty());
    let mut checks = panics(stdout, stderr);
    checks.extend(listed.unwrap_or_else(|| read_all(stderr, &READERS)));
    checks.extend(read_all(stdout, &READERS));
    if stdout.iter().any(|line| line.starts_with("test result: FAILED.")) {
        checks.extend(read_all(stdout, &[missing_panic]));
        checks.extend([stderr, stdout].into_iter().flat_map(|lines| read_all(lines, &[returned_error])));
    }
    checks
}

/// Why the program aborted.
pub fn abort_message(stdout: &[&str], stderr: &[&str]) -> Option<FailedCheck> {
    let last = |lines| read_all(lines, &[c_assert, sanitizer, uncaught_exception, glib]).pop();
    last(stderr).or_else(|| panics(stdout, stderr).into_iter().next()).or_else(|| last(stdout)).or_else(|| {
        // GLib aborts after a test that has called `g_test_fail`.
        let [.., result, "Bail out!"] = stdout else { return None };
        result.starts_with("not ok ").then(|| FailedCheck::new(*result, None))
    })
}

fn check_failed(what: &str, values: Option<&str>, location: Option<(&str, u32)>) -> Option<FailedCheck> {
    let values = values.filter(|values| *values != what).map(|values| format!(", with {values}"));
    Some(FailedCheck::new(format!("check failed: {what}{}", values.unwrap_or_default()), location))
}

/// `PROGRAM: FILE:LINE: FUNCTION: Assertion `CONDITION' failed.`
fn c_assert(line: &str, _: &[&str]) -> Option<FailedCheck> {
    let (place, condition) = line.strip_suffix("' failed.")?.split_once(": Assertion `")?;
    Some(FailedCheck::new(format!("assertion failed: {condition}"), place.split(": ").find_map(file_and_line)))
}

/// `==PID==ERROR: AddressSanitizer: ...`, then stacks with frames `#N ADDRESS in FUNCTION FILE:LINE[:COLUMN]`, and a summary.
fn sanitizer(line: &str, following: &[&str]) -> Option<FailedCheck> {
    const NOT_THE_USERS: [&str; 3] = ["/libsanitizer/", "/compiler-rt/", "/include/c++/"];
    let (_, error) = line.split_once("==ERROR: ")?;
    let (tool, _) = error.split_once(": ").filter(|(tool, _)| tool.ends_with("Sanitizer"))?;
    let summary = following.iter().take(LONGEST_TRACEBACK).find_map(|line| line.strip_prefix("SUMMARY: "));
    let kind = summary.unwrap_or(error).split(' ').nth(1)?;
    let is_frame = |line: &&&str| line.trim_start().starts_with('#');
    let stack = following.iter().take(LONGEST_TRACEBACK).skip_while(|line| !is_frame(line)).take_while(is_frame);
    let places = stack.filter_map(|frame| file_and_line(frame.rsplit(' ').next()?));
    let mut places = places.map(|(file, last)| file_and_line(file).unwrap_or((file, last)));
    let location = places.find(|(file, _)| !NOT_THE_USERS.iter().any(|folder| file.contains(folder)));
    Some(FailedCheck::new(format!("{tool}: {kind}"), location))
}

fn uncaught_exception(line: &str, following: &[&str]) -> Option<FailedCheck> {
    let (_, name) = line.strip_suffix('\'')?.split_once("terminate called after throwing an instance of '")?;
    let what = following.first().and_then(|line| line.strip_prefix("  what():  ")).map(|what| format!(": {what}"));
    Some(FailedCheck::new(format!("uncaught exception {name}{}", what.unwrap_or_default()), None))
}

/// `DOMAIN:ERROR:FILE:LINE:FUNCTION: MESSAGE`, or a logged message that is fatal in a test.
fn glib(line: &str, _: &[&str]) -> Option<FailedCheck> {
    let assertion = || {
        let (place, message) = line.split_once("ERROR:")?.1.split_once(": ")?;
        let (file, rest) = place.split_once(':')?;
        Some(FailedCheck::new(message, Some((file, rest.split_once(':')?.0.parse().ok()?))))
    };
    let is_result = line.starts_with("Bail out! ") || line.starts_with("not ok ");
    assertion().or_else(|| Some(FailedCheck::new(line.split_once("FATAL-").filter(|_| is_result)?.1, None)))
}

/// `FILE:LINE: Failure`, and then the message.
fn googletest(line: &str, following: &[&str]) -> Option<FailedCheck> {
    let place = line.strip_suffix(": Failure")?;
    let location = if place == "unknown file" { None } else { Some(file_and_line(place)?) };
    let ends = |line: &str| line.is_empty() || line.starts_with('[') || line.ends_with(": Failure");
    let body: Vec<&str> = following.iter().copied().take_while(|line| !ends(line)).take(MOST_LINES).collect();
    if body.first() == Some(&"Expected equality of these values:") {
        // Each side has a line for its expression, and another for its value unless it is a literal.
        let mut sides: Vec<(&str, &str)> = Vec::new();
        for line in &body[1..] {
            match (line.strip_prefix("    Which is: "), sides.last_mut()) {
                (Some(value), Some(side)) => side.1 = value,
                _ => sides.push((line.trim(), line.trim())),
            }
        }
        if let [(left, left_value), (right, right_value), ..] = sides[..] {
            let values = format!("{left_value} == {right_value}");
            return check_failed(&format!("{left} == {right}"), Some(&values), location);
        }
    }
    let text = one_line(body);
    let what = ["Expected: ", "Value of: ", "Failed "].into_iter().find_map(|start| text.strip_prefix(start));
    let what = what.unwrap_or(&text).replacen(" Actual: ", ", actual: ", 1).replacen(" Expected: ", ", expected: ", 1);
    check_failed(&what, None, location)
}

/// `FILE:LINE: FAILED:`, and then the macro, and perhaps its values under `with expansion:`.
fn catch2(line: &str, following: &[&str]) -> Option<FailedCheck> {
    let location = file_and_line(line.strip_suffix(": FAILED:")?)?;
    let text = one_line(following.iter().copied().take_while(|line| !line.is_empty()).take(MOST_LINES));
    let text = text.trim_start_matches("explicitly with message: ");
    let (what, values) = text.split_once(" with expansion: ").map_or((text, None), |(what, rest)| (what, Some(rest)));
    check_failed(what, values, Some(location))
}

/// `FILE:LINE: ERROR: MACRO is NOT correct!`, and then the macro with its values.
fn doctest(line: &str, following: &[&str]) -> Option<FailedCheck> {
    let (place, message) = line.split_once(": FATAL ERROR: ").or_else(|| line.split_once(": ERROR: "))?;
    let values = || following.first()?.strip_prefix("  values: ")?.split_once("( ")?.1.strip_suffix(" )");
    check_failed(message.trim_end_matches(" is NOT correct!"), values(), Some(file_and_line(place)?))
}

/// `FILE(LINE): error: in "TEST": check CONDITION has failed [VALUES]`
fn boost_test(line: &str, _: &[&str]) -> Option<FailedCheck> {
    let (place, rest) = line.split_once("): error: in \"").or_else(|| line.split_once("): fatal error: in \""))?;
    let (file, number) = place.rsplit_once('(')?;
    let location = Some((file, number.parse().ok()?)).filter(|&(_, number)| number != 0);
    let message = rest.split_once("\": ")?.1.trim_start_matches("critical ").trim_start_matches("check ");
    let (what, values) = message.split_once(" has failed").unwrap_or((message, ""));
    check_failed(what, values.strip_prefix(" [").map(|values| values.trim_end_matches(']')), location)
}

/// A traceback. Its place is the innermost frame outside Python's own library, if there is such a frame.
fn python(line: &str, following: &[&str]) -> Option<FailedCheck> {
    let following =
        following.iter().take(if line == "Traceback (most recent call last):" { LONGEST_TRACEBACK } else { 0 });
    let mut frames = Vec::new();
    for line in following {
        if !line.starts_with(' ') {
            let is_users = |(file, _): &&(&str, u32)| !file.contains("/lib/python") || file.contains("/test/");
            return Some(FailedCheck::new(*line, frames.iter().rfind(is_users).or(frames.last()).copied()));
        }
        let frame = line.strip_prefix("  File \"").and_then(|rest| rest.split_once("\", line "));
        frames.extend(frame.and_then(|(file, rest)| Some((file, rest.split(',').next()?.parse().ok()?))));
    }
    None
}

/// Rust's panics, without those that only pass another on, and those of tests that passed.
fn panics(stdout: &[&str], stderr: &[&str]) -> Vec<FailedCheck> {
    let results = stdout.iter().filter_map(|line| line.strip_prefix("test ")?.strip_suffix(" ... ok"));
    let passed: Set<&str> = results.map(|name| name.trim_end_matches(" - should panic")).collect();
    let mut panics = Vec::new();
    for lines in [stderr, stdout] {
        let found = (0..lines.len()).filter_map(|index| panic(lines[index], &lines[index + 1..]));
        panics.extend(found.filter(|(thread, _)| !passed.contains(thread)).map(|(_, panic)| panic));
    }
    let is_cause = |panic: &FailedCheck| !PROPAGATED_PANICS.iter().any(|words| panic.message.contains(words));
    if panics.iter().any(is_cause) {
        panics.retain(is_cause);
    }
    panics
}

/// What Rust's harness says of a `should_panic` test. Older versions give no place.
fn missing_panic(line: &str, _: &[&str]) -> Option<FailedCheck> {
    let rest = line.strip_prefix("note: test did not panic as expected")?;
    let location = rest.strip_prefix(" at ").and_then(|place| file_and_line(place.rsplit_once(':')?.0));
    Some(FailedCheck::new("the test did not panic as expected", location))
}

/// What Rust's harness prints for a test that returns `Err`.
fn returned_error(line: &str, _: &[&str]) -> Option<FailedCheck> {
    Some(FailedCheck::new(format!("the test returned an error: {}", line.strip_prefix("Error: ")?), None))
}

/// `thread 'NAME' panicked at FILE:LINE:COLUMN:`, and then the message. Gives the thread's name too.
fn panic<'text>(line: &'text str, following: &[&str]) -> Option<(&'text str, FailedCheck)> {
    let (thread, place) = line.strip_suffix(':')?.split_once(" panicked at ")?;
    let thread = thread.split_once("thread '")?.1.rsplit_once('\'')?.0;
    let location = file_and_line(place.rsplit_once(':')?.0)?;
    let value = |index: usize, side: &str| following.get(index)?.trim_start().strip_prefix(side);
    let values = value(1, "left: ").zip(value(2, "right: "));
    let values: Option<String> = values.map(|(left, right)| format!(", with left {left} and right {right}"));
    let message = format!("panic: {}{}", following.first().unwrap_or(&""), values.unwrap_or_default());
    Some((thread, FailedCheck { kind: CheckKind::Panic, ..FailedCheck::new(message, Some(location)) }))
}
