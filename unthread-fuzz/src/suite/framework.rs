//! Test frameworks: how to list the tests in a binary of each, and how to run one of them.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::time::Duration;

use anyhow::{Result, bail};
use regex_lite::Regex;
use unthread_engine::format::ending::Ending;
use unthread_engine::model::settings::format_duration;

use self::Framework::*;
use super::{Test, describe};
use crate::launch::NativeRun;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Framework {
    GoogleTest,
    Catch2,
    Catch3,
    Doctest,
    Boost,
    GLib,
    Rust,
}

/// Version 3 of Catch2 dropped this option.
pub const CATCH2_LISTING: &str = "--list-test-names-only";

/// Those of Rust's harness whose value may be a word of its own.
const RUST_OPTIONS_WITH_VALUES: [&str; 5] = ["--format", "--color", "--skip", "--shuffle-seed", "-Z"];
/// Boost's options that name a file for output, each with its variable. A listing would go there, or empty the file.
const BOOST_SINKS: [(&[&str], &str); 3] = [
    (&["--logger"], "BOOST_TEST_LOGGER"),
    (&["--log_sink", "-k"], "BOOST_TEST_LOG_SINK"),
    (&["--report_sink", "-e"], "BOOST_TEST_REPORT_SINK"),
];

/// A listed test, and whether its framework would run it by default.
type Listed = (String, bool);

impl Framework {
    /// Whether the command chooses tests already, in a way that one more choice would not narrow.
    pub fn chooses_tests(self, whole: &Test) -> bool {
        if self == Boost && whole.environment.get("BOOST_TEST_RUN_FILTERS").is_some() {
            return true;
        }
        let is_value =
            |before: &OsString| self == Rust && RUST_OPTIONS_WITH_VALUES.iter().any(|option| before == option);
        let arguments = whole.words.windows(2).filter(|pair| !is_value(&pair[0]));
        arguments.map(|pair| pair[1].to_string_lossy()).any(|argument| {
            let starts = |options: &[&str]| options.iter().any(|option| argument.starts_with(option));
            match self {
                // The last filter wins, so a pattern can be listed and then replaced.
                GoogleTest => argument.strip_prefix("--gtest_filter=").is_some_and(|names| !names.contains(['*', ':'])),
                Catch2 | Catch3 => !argument.starts_with('-') || starts(&["-r", "--reporter", "-o", "--out", "--rng"]),
                Doctest => {
                    let ranges = ["first=", "last=", "-f=", "-l="];
                    let others = ["tc=", "test-case=", "-r=", "reporters=", "-o=", "out="];
                    ranges.iter().chain(&others).any(|option| argument.contains(option))
                }
                Boost => starts(&["-t", "--run_test"]),
                GLib => starts(&["-p", "-r", "--run-prefix", "-x", "--skip-prefix"]),
                Rust => !argument.starts_with('-') || starts(&["--test-threads", "--nocapture", "--no-capture"]),
            }
        })
    }

    /// The tests in the binary that `whole` runs. `None` if what the binary prints is no listing.
    pub fn list(self, whole: &Test, timeout: Duration) -> Result<Option<Vec<Test>>> {
        let print = |options: &[&str]| self.print_listing(whole, options, timeout);
        let enabled = |names: Vec<String>| names.into_iter().map(|name| (name, true)).collect();
        let listed: Option<Vec<Listed>> = match self {
            GoogleTest => {
                let runs_disabled = whole.words.iter().any(|word| word == "--gtest_also_run_disabled_tests")
                    || whole.environment.get("GTEST_ALSO_RUN_DISABLED_TESTS").is_some_and(|value| value != "0");
                // A listing would replace the report that the command or the environment asks for.
                google_tests(&print(&["--gtest_list_tests", "--gtest_output="])?, runs_disabled)
            }
            Catch2 => Some(enabled(print(&[CATCH2_LISTING])?.lines().filter_map(catch2_name).collect())),
            Catch3 => catch3_names(&print(&["--list-tests", "--reporter", "xml"])?).map(enabled),
            Doctest => match doctest_names(&print(&["--dt-list-test-cases", "--dt-reporters=xml", "--dt-no-skip"])?) {
                Some(all) => {
                    let run = doctest_names(&print(&["--dt-list-test-cases", "--dt-reporters=xml"])?);
                    let run = BTreeSet::from_iter(run.unwrap_or_default());
                    Some(all.into_iter().map(|name| (name.clone(), run.contains(&name))).collect())
                }
                None => None,
            },
            Boost => Some(boost_tests(&self.print_listing(&without_sinks(whole), &["--list_content"], timeout)?)),
            GLib => Some(enabled(glib_paths(&print(&["-l"])?))),
            Rust if whole.words.iter().any(|word| word == "--ignored" || word == "--include-ignored") => {
                Some(enabled(rust_names(&print(&["--list"])?)))
            }
            Rust => {
                let [all, ignored] = [&["--list"][..], &["--list", "--ignored"]].map(print);
                let ignored = BTreeSet::from_iter(rust_names(&ignored?));
                Some(rust_names(&all?).into_iter().map(|name| (name.clone(), !ignored.contains(&name))).collect())
            }
        };
        // The other frameworks' listings have no frame, so an empty one cannot be told from none.
        let is_listing = |listed: &Vec<Listed>| !listed.is_empty() || matches!(self, Catch3 | Doctest | Rust);
        let Some(mut listed) = listed.filter(is_listing) else { return Ok(None) };
        // Tests of one name run together.
        let mut names = BTreeSet::new();
        listed.retain(|(name, _)| names.insert(name.clone()));
        let common = self.common_options(whole, &listed);
        let mut whole = whole.clone();
        // A single test would fall to shard 0, and so not run in any other.
        if self == GoogleTest && whole.environment.get("GTEST_TOTAL_SHARDS").is_some() {
            whole.environment.variables.extend(["GTEST_TOTAL_SHARDS", "GTEST_SHARD_INDEX"].map(|it| (it.into(), None)));
        }
        let test = |(name, is_enabled): Listed| Test {
            words: [&whole.words[..1], &arguments(&whole, &[self.selection(&name, &names), common.clone()].concat())]
                .concat(),
            name,
            group: Some(whole.name.clone()),
            is_selected: true,
            disabled: (!is_enabled).then(|| "its framework disables it".into()),
            ..whole.clone()
        };
        Ok(Some(listed.into_iter().map(test).collect()))
    }

    /// Whether the output shows that the selection matched no test.
    pub fn matched_none(self, output: &str) -> bool {
        let start = match self {
            GoogleTest => "[==========] 0 tests from 0 test ",
            Catch2 | Catch3 => "No test cases matched ",
            Doctest => "[doctest] test cases: 0 |",
            Boost => "Test setup error: no test cases matching filter",
            GLib => "1..0",
            Rust => "running 0 tests",
        };
        output.lines().any(|line| single_spaced(line).starts_with(start) && !line.contains("# SKIP"))
    }

    /// Whether the output of a run that passed shows that no test ran to its end.
    pub fn skipped_all(self, output: &str) -> bool {
        let has_line = |start: &str| output.lines().any(|line| single_spaced(line).starts_with(start));
        match self {
            GoogleTest => has_line("[ PASSED ] 0 tests"),
            // A test counts as skipped even if only one of its sections is.
            Catch2 | Catch3 => {
                has_line("No tests ran") || (has_line("test cases: 1 | 1 skipped") && has_line("assertions: - none -"))
            }
            Doctest => has_line("[doctest] test cases: 0 |"),
            Boost => {
                let mut counts = output.lines().filter(|line| line.contains(" test case") && line.contains(" out of "));
                has_line("Test module") && counts.all(|line| line.ends_with(" skipped"))
            }
            GLib => has_line("1..") && output.lines().all(|line| !line.starts_with("ok ") || line.contains(" # SKIP")),
            Rust => has_line("test result: ok. 0 passed"),
        }
    }

    /// What comes after each test's selection.
    fn common_options(self, whole: &Test, listed: &[Listed]) -> Vec<String> {
        if self != Boost {
            return Vec::new();
        }
        // Choosing a test enables those that it depends on, where the whole binary would skip it.
        let disabled =
            listed.iter().filter(|(_, is_enabled)| !is_enabled).map(|(name, _)| format!("--run_test=!{name}"));
        // Only the report tells whether a test has run. The option must not be repeated.
        let sets_report =
            |word: &OsString| ["-r", "--report_level"].iter().any(|it| word.to_string_lossy().starts_with(it));
        disabled.chain((!whole.words.iter().any(sets_report)).then(|| "--report_level=short".into())).collect()
    }

    /// The other names that the framework would take `name` to be a pattern for. It has no escape for a wildcard.
    fn also_matched<'all>(self, name: &str, all: &'all BTreeSet<String>) -> Vec<&'all String> {
        let pattern = |name: &str| {
            let pattern = match self {
                Doctest => regex_lite::escape(name).replace(r"\*", ".*").replace(r"\?", "."),
                _ => {
                    let any = |is_wild| if is_wild { ".*" } else { "" };
                    let inner = regex_lite::escape(name.trim_matches('*'));
                    format!("(?i){}{inner}{}", any(name.starts_with('*')), any(name.ends_with('*')))
                }
            };
            Regex::new(&format!("(?s)^{pattern}$")).ok()
        };
        let Some(own) = name.contains(['*', '?']).then(|| pattern(name)).flatten() else { return Vec::new() };
        all.iter().filter(|other| own.is_match(other) && pattern(other).is_some_and(|it| !it.is_match(name))).collect()
    }

    /// The options that run only the test `name`, out of `all`.
    fn selection(self, name: &str, all: &BTreeSet<String>) -> Vec<String> {
        match self {
            // These two would end the pattern, and the name of a type may have them.
            GoogleTest => vec![format!("--gtest_filter={}", name.replace([':', '-'], "?"))],
            Catch2 | Catch3 => {
                let others = self.also_matched(name, all).into_iter().map(|other| format!("~{}", catch_pattern(other)));
                // Without the options, a test that skips itself fails, and generators differ from run to run.
                let options = ["--allow-running-no-tests", "--rng-seed=1"].into_iter().filter(|_| self == Catch3);
                [catch_pattern(name)].into_iter().chain(others).chain(options.map(String::from)).collect()
            }
            Doctest if name.is_empty() => vec!["--dt-test-case-exclude=?*".into()],
            Doctest => {
                let others: Vec<_> = self.also_matched(name, all).into_iter().map(|it| escaped(it, "\\,")).collect();
                let exclusion = (!others.is_empty()).then(|| format!("--dt-test-case-exclude={}", others.join(",")));
                let own = [format!("--dt-test-case={}", escaped(name, "\\,")), "--dt-case-sensitive".into()];
                own.into_iter().chain(exclusion).collect()
            }
            Boost => vec![format!("--run_test={name}")],
            // `-p` also runs the tests that lie one level below the path.
            GLib => {
                let below = all.range(format!("{name}/")..format!("{name}0"));
                let skipped = below.flat_map(|path| ["-s".into(), path.clone()]);
                ["-p".into(), name.into()].into_iter().chain(skipped).collect()
            }
            // Uncaptured output shows in a report even if the test never ends.
            Rust => [name, "--exact", "--test-threads=1", "--nocapture"].map(String::from).into(),
        }
    }

    fn print_listing(self, whole: &Test, options: &[&str], timeout: Duration) -> Result<String> {
        let run = NativeRun::capture(&mut whole.native_command(&arguments(whole, options))?, timeout)?;
        let text = String::from_utf8_lossy(if self == Boost { &run.stderr } else { &run.stdout }).into_owned();
        match run.ending {
            Ending::Exited(0) => Ok(text),
            ending if whole.expectation.is_skip(ending, &run.stdout, &run.stderr) => Ok(String::new()),
            // Catch2 exits with the number of tests that it listed.
            Ending::Exited(_) if self == Catch2 && !text.trim().is_empty() => Ok(text),
            Ending::TimedOut => bail!(
                "the listing (`{}`) timed out after {}; --timeout allows more",
                options[0],
                format_duration(timeout.as_nanos() as u64)
            ),
            _ => bail!("the listing (`{}`) {}", options[0], describe(&run)),
        }
    }
}

fn single_spaced(line: &str) -> String {
    line.split_whitespace().collect::<Vec<_>>().join(" ")
}

fn without_sinks(whole: &Test) -> Test {
    let mut test = Test { words: Vec::new(), ..whole.clone() };
    test.environment.variables.extend(BOOST_SINKS.map(|(_, variable)| (variable.into(), None)));
    let is_sink = |option: &str| BOOST_SINKS.iter().any(|(names, _)| names.contains(&option));
    let mut words = whole.words.iter();
    while let Some(word) = words.next() {
        match word.to_string_lossy().split_once('=') {
            Some((option, _)) if is_sink(option) => {}
            None if is_sink(&word.to_string_lossy()) => _ = words.next(),
            _ => test.words.push(word.clone()),
        }
    }
    test
}

/// The binary's own arguments with `options` added, before any `--`.
fn arguments(whole: &Test, options: &[impl AsRef<str>]) -> Vec<OsString> {
    let own = &whole.words[1..];
    let (before, after) = own.split_at(own.iter().position(|word| word == "--").unwrap_or(own.len()));
    let options = options.iter().map(|option| option.as_ref().into());
    before.iter().cloned().chain(options).chain(after.iter().cloned()).collect()
}

fn escaped(name: &str, special: &str) -> String {
    name.chars().flat_map(|letter| special.contains(letter).then_some('\\').into_iter().chain([letter])).collect()
}

/// Catch2 takes `exclude:` for a negation even when it is escaped, but only in lower case, and names match in any case.
fn catch_pattern(name: &str) -> String {
    let name = name.strip_prefix("exclude:").map_or(name.into(), |rest| format!("Exclude:{rest}"));
    escaped(&name, "\\,[]~\"-")
}

/// A suite is a line such as `Queue.`, and its tests follow, indented. A comment may give a parameter.
fn google_tests(listing: &str, runs_disabled: bool) -> Option<Vec<Listed>> {
    // A `main` that never passes the options on runs the tests.
    if listing.contains("[==========]") {
        return None;
    }
    let mut suite = None;
    let mut tests = Vec::new();
    for line in listing.lines().map(|line| line.split("  # ").next().unwrap_or_default()) {
        match line.strip_prefix("  ").filter(|name| !name.is_empty() && !name.contains(' ')) {
            Some(name) => tests.extend(suite.map(|suite| format!("{suite}{name}"))),
            // Only the name of a type, which comes after a slash, can have a space.
            None if line.ends_with('.') && !line.split('/').next().unwrap_or_default().contains(' ') => {
                suite = Some(line)
            }
            None => {}
        }
    }
    let is_enabled = |name: &str| runs_disabled || !name.split(['.', '/']).any(|part| part.starts_with("DISABLED_"));
    Some(tests.iter().map(|name| (name.clone(), is_enabled(name))).collect())
}

/// Catch2 puts quotes around a name that begins with `#`.
fn catch2_name(line: &str) -> Option<String> {
    let unquoted = line.strip_prefix('"').filter(|rest| rest.starts_with('#')).and_then(|rest| rest.strip_suffix('"'));
    (!line.is_empty()).then(|| unquoted.unwrap_or(line).into())
}

fn catch3_names(xml: &str) -> Option<Vec<String>> {
    let (_, body) = xml.split_once("<MatchingTests")?;
    let names = body.split("<Name>").skip(1).filter_map(|rest| Some(rest.split_once("</Name>")?.0));
    Some(names.map(without_entities).collect())
}

fn without_entities(xml: &str) -> String {
    xml.replace("&lt;", "<").replace("&gt;", ">").replace("&quot;", "\"").replace("&amp;", "&")
}

/// An empty name has no attribute.
fn doctest_names(xml: &str) -> Option<Vec<String>> {
    let (_, body) = xml.split_once("<doctest ")?;
    let name = |rest: &str| Some(without_entities(rest.strip_prefix("name=\"")?.split_once('"')?.0));
    Some(body.split("<TestCase ").skip(1).map(|rest| name(rest).unwrap_or_default()).collect())
}

/// A tree indented by four spaces a level, whose leaves are the tests. Each name is followed by `*` if it is enabled
/// and otherwise by a space, and then perhaps by `: ` and a description.
fn boost_tests(listing: &str) -> Vec<Listed> {
    let mut path: Vec<&str> = Vec::new();
    let mut tests: Vec<Listed> = Vec::new();
    for line in listing.lines() {
        let entry = line.trim_start_matches(' ');
        let depth = (line.len() - entry.len()) / 4;
        let entry = entry.split_once(": ").map_or(entry, |(entry, _)| entry);
        let Some(name) = entry.strip_suffix(['*', ' ']).filter(|_| depth <= path.len()) else { continue };
        if depth == path.len() {
            // The entry before this one is a suite.
            tests.pop();
        }
        path.truncate(depth);
        path.push(name);
        tests.push((path.join("/"), entry.ends_with('*')));
    }
    tests
}

/// Since GLib 2.76 the paths are comments of its TAP output.
fn glib_paths(listing: &str) -> Vec<String> {
    let lines = listing.lines().map(|line| line.strip_prefix("# ").unwrap_or(line));
    lines.filter(|line| line.starts_with('/')).map(String::from).collect()
}

fn rust_names(listing: &str) -> Vec<String> {
    listing.lines().filter_map(|line| line.strip_suffix(": test")).map(String::from).collect()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    fn shown(tests: Vec<Listed>) -> Vec<String> {
        tests.into_iter().map(|(name, is_enabled)| if is_enabled { name } else { format!("({name})") }).collect()
    }

    #[test]
    fn googletest_parameters_and_chatter_are_no_tests() {
        let listing = "Running main() from gtest_main.cc\n  noise\nQueue.\n  Push\n  DISABLED_Pop\n\
                       Typed/0.  # TypeParam = int\n  Works\nSizes/DISABLED_Pool.\n  Runs/0  # GetParam() = \"a. b\"\n";
        let expected = ["Queue.Push", "(Queue.DISABLED_Pop)", "Typed/0.Works", "(Sizes/DISABLED_Pool.Runs/0)"];
        assert_eq!(shown(google_tests(listing, false).unwrap()), expected);
        assert_eq!(google_tests("[==========] Running 1 test from 1 test suite.\n", false), None);
    }

    #[test]
    fn a_googletest_type_may_have_any_name() {
        let listing = "Plain.\n  Ok\nQ/unsigned int.  # TypeParam = unsigned int\n  Race\n";
        assert_eq!(shown(google_tests(listing, false).unwrap()), ["Plain.Ok", "Q/unsigned int.Race"]);
        assert_eq!(GoogleTest.selection("Q/std::string.A", &BTreeSet::new()), ["--gtest_filter=Q/std??string.A"]);
    }

    fn command(words: &str) -> Test {
        Test { words: words.split(' ').map(OsString::from).collect(), ..Test::default() }
    }

    #[test]
    fn a_range_chooses_tests_and_the_value_of_an_option_does_not() {
        assert!(Doctest.chooses_tests(&command("program --first=2")) && !Doctest.chooses_tests(&command("program -s")));
        assert!(Rust.chooses_tests(&command("program --format pretty race")));
        assert!(!Rust.chooses_tests(&command("program --format pretty")));
    }

    #[test]
    fn a_boost_listing_goes_to_no_file() {
        let listing = without_sinks(&command("program --logger=JUNIT,all,out.xml -e report.txt --random=1"));
        assert_eq!(listing.words, ["program", "--random=1"]);
    }

    #[test]
    fn only_the_leaves_of_a_boost_tree_are_tests() {
        let listing = "top*\nouter*: a suite\n    inner*\n        deep*\n        off \n    last*: a: b\nend \n";
        assert_eq!(
            shown(boost_tests(listing)),
            ["top", "outer/inner/deep", "(outer/inner/off)", "outer/last", "(end)"]
        );
    }

    #[test]
    fn catch2_names_are_unquoted_and_escaped() {
        assert_eq!(["\"#1 x\"", "\"q\""].map(catch2_name), [Some("#1 x".into()), Some("\"q\"".into())]);
        let xml = "<MatchingTests>\n<TestCase><Name>a&lt;b> &amp;lt;</Name><ClassName/></TestCase></MatchingTests>";
        assert_eq!(catch3_names(xml).unwrap(), ["a<b> &lt;"]);
        assert_eq!(Catch2.selection("-a, [b]", &BTreeSet::new()), [r"\-a\, \[b\]"]);
        assert_eq!(Catch2.selection("exclude:a", &BTreeSet::new()), ["Exclude:a"]);
    }

    #[test]
    fn a_wildcard_in_a_name_selects_no_other_test() {
        let xml = "<doctest a=\"b\">\n<TestCase name=\"a*\"/><TestCase name=\"a,\n&quot;\"/><TestCase line=\"1\"/>";
        let all = BTreeSet::from_iter(doctest_names(xml).unwrap());
        assert_eq!(all, ["a*", "a,\n\"", ""].map(String::from).into());
        let expected = ["--dt-test-case=a*", "--dt-case-sensitive", "--dt-test-case-exclude=a\\,\n\""];
        assert_eq!(Doctest.selection("a*", &all), expected);
        assert_eq!(Catch2.selection("a*", &["a*", "Ab", "*", "ba"].map(String::from).into()), ["a*", "~Ab"]);
    }

    #[test]
    fn a_boost_test_that_the_whole_binary_skips_is_skipped() {
        let whole = Test { words: vec!["program".into()], ..Test::default() };
        let options = Boost.common_options(&whole, &boost_tests("off \nafter*\n"));
        assert_eq!(options, ["--run_test=!off", "--report_level=short"]);
        let report = "Test module \"m\" has passed with:\n  2 test cases out of 2 skipped\n";
        assert!(Boost.skipped_all(report) && !Boost.skipped_all(&format!("{report}  1 test case out of 2 passed\n")));
    }

    #[test]
    fn a_catch2_test_with_one_skipped_section_is_searched() {
        let is_skipped =
            |assertions| Catch3.skipped_all(&format!("test cases: 1 | 1 skipped\nassertions: {assertions}\n"));
        assert!(is_skipped("- none -") && !is_skipped("1 | 1 passed"));
    }

    #[test]
    fn a_glib_test_runs_without_those_below_it() {
        let all = BTreeSet::from_iter(glib_paths("# random seed: R02\n1..3\n/a\n# /a/b\n/a-b\n# End of a tests\n"));
        assert_eq!(GLib.selection("/a", &all), ["-p", "/a", "-s", "/a/b"]);
    }

    proptest! {
        #![proptest_config(Config { cases: 500, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

        #[test]
        fn a_boost_tree_reads_back(paths in prop::collection::btree_set("([a-b]/){0,3}t[0-9]", 1..8)) {
            let (mut listing, mut previous) = (String::new(), Vec::new());
            for path in &paths {
                let parts: Vec<_> = path.split('/').collect();
                let shared = parts.iter().zip(&previous).take_while(|(part, old)| part == old).count();
                listing.extend((shared..parts.len()).map(|depth| format!("{}{}*\n", "    ".repeat(depth), parts[depth])));
                previous = parts;
            }
            prop_assert_eq!(shown(boost_tests(&listing)), Vec::from_iter(paths.clone()));
        }

        #[test]
        fn any_text_gives_only_names_that_it_holds(text in "([ aé.*:#/\"\n]|<Name>|</Name>|<MatchingTests|: test)*") {
            let google = google_tests(&text, false).into_iter().flatten().chain(boost_tests(&text));
            let others = [catch3_names(&text).unwrap_or_default(), glib_paths(&text), rust_names(&text)].concat();
            for name in google.map(|(name, _)| name).chain(others) {
                prop_assert!(name.split(['.', '/']).all(|part| text.contains(part)), "{name:?}");
            }
        }
    }
}
