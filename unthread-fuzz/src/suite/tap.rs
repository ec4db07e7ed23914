//! Output in the Test Anything Protocol, judged as Meson does.

use unthread_engine::format::checks::is_expected_failure;

#[derive(Debug, PartialEq, Eq)]
pub enum Verdict {
    Passed,
    /// No test ran.
    Skipped,
    /// With the reason, in one line.
    Failed(String),
}

pub fn verdict(stdout: &[u8]) -> Verdict {
    let (mut planned, mut reported, mut has_run) = (None, 0_u64, false);
    for line in String::from_utf8_lossy(stdout).lines() {
        if line.starts_with("Bail out!") || (line.starts_with("not ok") && !is_expected_failure(line)) {
            return Verdict::Failed(line.into());
        } else if line.starts_with("ok") && is_expected_failure(line) {
            return Verdict::Failed(format!("a test passed, but is expected to fail: {line}"));
        } else if line.starts_with("ok") || line.starts_with("not ok") {
            let directive = line.split_once('#').map_or("", |(_, directive)| directive.trim_start());
            has_run |= !directive.get(..4).is_some_and(|word| word.eq_ignore_ascii_case("skip"));
            reported += 1;
        } else if let Some(plan) = line.strip_prefix("1..") {
            planned = planned.or(plan.split([' ', '#']).next().and_then(|count| count.parse::<u64>().ok()));
        }
    }
    match planned {
        Some(planned) if planned != reported => {
            Verdict::Failed(format!("the output plans 1..{planned}, but reports the results of {reported}"))
        }
        _ if has_run => Verdict::Passed,
        _ => Verdict::Skipped,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_planned_test_has_to_give_its_expected_result() {
        for passing in
            ["ok\n", "1..2\r\nok 1 # skip\r\nnot ok 2 # TODO later\r\n", "ok 1\n    not ok 1 - inner\n1..1\n"]
        {
            assert_eq!(verdict(passing.as_bytes()), Verdict::Passed, "{passing}");
        }
        for skipping in ["", "1..0 # SKIP no device\n", "1..1\nok 1 # Skipped\n"] {
            assert_eq!(verdict(skipping.as_bytes()), Verdict::Skipped, "{skipping}");
        }
        for failing in ["not ok\n", "1..2\nok 1\n", "1..1\n", "ok\nok\n1..1\n", "ok\nBail out!\n", "ok 1 # TODO\n"] {
            assert!(matches!(verdict(failing.as_bytes()), Verdict::Failed(_)), "{failing}");
        }
    }
}
