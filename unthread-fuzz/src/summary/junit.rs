//! A result as JUnit XML, which CI systems show.

use super::Summary;

/// One suite. It has a failed case for each failure, and otherwise one case for the whole search.
pub fn document(summary: &Summary) -> String {
    let mut name = summary.program.join(" ");
    name.extend(summary.shard.map(|shard| format!(" (shard {shard})")));
    let (class, headline) = (escaped(&format!("unthread.{}", summary.command)), escaped(&summary.headline()));
    let failures = summary.failures.len();
    let (tests, errors) = (failures.max(1), u8::from(summary.status() == 3));
    let seconds = summary.seconds / tests as f64;
    let case = |name: &str, body: String| {
        let name = escaped(name);
        format!("    <testcase classname=\"{class}\" name=\"{name}\" time=\"{seconds:.3}\">{body}</testcase>\n")
    };

    let mut cases = String::new();
    for (failure, number) in summary.failures.iter().zip(1..) {
        let (kind, message) = (escaped(&failure.kind), escaped(failure.message.lines().next().unwrap_or_default()));
        let text = escaped(&failure.text());
        let name = if number == 1 { name.clone() } else { format!("{name} (failure {number})") };
        cases += &case(&name, format!("<failure type=\"{kind}\" message=\"{message}\">{text}</failure>"));
    }
    match summary.status() {
        0 => cases += &case(&name, String::new()),
        3 => {
            cases +=
                &case(&name, format!("<error type=\"incomplete\" message=\"the search is incomplete: {headline}\"/>"))
        }
        _ => {}
    }
    let counts =
        format!("tests=\"{tests}\" failures=\"{failures}\" errors=\"{errors}\" time=\"{:.3}\"", summary.seconds);
    format!(
        "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites {counts}>\n  <testsuite name=\"{class}\" {counts}>\n\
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
