//! A result as JUnit XML, which CI systems show.

use super::suite::{SuiteSummary, TestOutcome, TestResult};
use super::{Failure, Summary};

/// A failed case for each failure, and otherwise one case for the whole search.
pub fn document(summary: &Summary) -> String {
    let mut name = summary.program.join(" ");
    name.extend(summary.shard.map(|shard| format!(" (shard {shard})")));
    let class = format!("unthread.{}", summary.command);
    let seconds = summary.seconds / summary.failures.len().max(1) as f64;
    let mut cases = Vec::new();
    for (failure, number) in summary.failures.iter().zip(1..) {
        let name = if number == 1 { name.clone() } else { format!("{name} (failure {number})") };
        cases.push(case(&class, &name, seconds, &failure_element(&failure.kind, failure)));
    }
    match summary.status() {
        0 => cases.push(case(&class, &name, seconds, "")),
        3 => cases.push(case(&class, &name, seconds, &incomplete(&summary.headline()))),
        _ => {}
    }
    wrapped(&class, &cases, summary.seconds, &summary.headline())
}

/// A case for each test.
pub fn suite_document(summary: &SuiteSummary) -> String {
    const CLASS: &str = "unthread.test";
    let test_case = |test: &TestResult| {
        let (result, reason) = (test.result, escaped(test.reason.as_deref().unwrap_or_default()));
        let body = match (result, test.failures.first()) {
            (TestOutcome::Failed, Some(failure)) => failure_element(&failure.kind, failure),
            (_, Some(failure)) => failure_element(&result.to_string(), failure),
            _ if result.is_failure() => format!("<failure type=\"{result}\" message=\"{reason}\"/>"),
            (TestOutcome::Skipped | TestOutcome::Unsupported, _) => {
                format!("<skipped message=\"{result}: {reason}\"/>")
            }
            _ => String::new(),
        };
        case(test.group.as_deref().unwrap_or(CLASS), &test.name, test.seconds, &body)
    };
    let mut cases: Vec<String> = summary.tests.iter().map(test_case).collect();
    if summary.merged.as_ref().is_some_and(|merged| !merged.is_whole()) {
        cases.push(case(CLASS, "all shards", 0.0, &incomplete("a shard is missing or was interrupted")));
    }
    wrapped(CLASS, &cases, summary.seconds, &summary.headline())
}

fn case(class: &str, name: &str, seconds: f64, body: &str) -> String {
    let (class, name) = (escaped(class), escaped(name));
    format!("    <testcase classname=\"{class}\" name=\"{name}\" time=\"{seconds:.3}\">{body}</testcase>\n")
}

fn failure_element(kind: &str, failure: &Failure) -> String {
    let [kind, message, text] = [kind, failure.headline(), &failure.text()].map(escaped);
    format!("<failure type=\"{kind}\" message=\"{message}\">{text}</failure>")
}

fn incomplete(why: &str) -> String {
    format!("<error type=\"incomplete\" message=\"the search is incomplete: {}\"/>", escaped(why))
}

/// The document around one suite's cases.
fn wrapped(name: &str, cases: &[String], seconds: f64, headline: &str) -> String {
    // Every `<` of a user's text is escaped, so these are elements.
    let count = |element: &str| cases.iter().filter(|case| case.contains(element)).count();
    let [failures, errors, skipped] = ["<failure", "<error", "<skipped"].map(count);
    let counts = format!("tests=\"{}\" failures=\"{failures}\" errors=\"{errors}\" time=\"{seconds:.3}\"", cases.len());
    let skipped = if skipped > 0 { format!(" skipped=\"{skipped}\"") } else { String::new() };
    let (name, cases, headline) = (escaped(name), cases.concat(), escaped(headline));
    format!(
        "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites {counts}>\n  <testsuite name=\"{name}\" {counts}{skipped}>\n\
         {cases}    <system-out>{headline}</system-out>\n  </testsuite>\n</testsuites>\n"
    )
}

/// Text for an element or an attribute. What XML cannot hold at all is spelt as Rust would.
fn escaped(text: &str) -> String {
    let mut safe = String::new();
    for character in text.chars() {
        match character {
            '&' => safe += "&amp;",
            '<' => safe += "&lt;",
            '>' => safe += "&gt;",
            '"' => safe += "&quot;",
            '\n' | '\t' => safe.push(character),
            '\0'..' ' | '\u{fffe}' | '\u{ffff}' => safe.extend(character.escape_default()),
            _ => safe.push(character),
        }
    }
    safe
}
