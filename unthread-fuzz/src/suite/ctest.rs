//! The tests of a CMake build folder, from `ctest --show-only=json-v1`.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::fs;
use std::path::Path;
use std::process::Command;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use regex_lite::{Regex, RegexBuilder};
use serde::Deserialize;
use serde_json::Value;

use super::expectation::Expectation;
use super::fixtures::{Fixture, Role};
use super::{Suite, Test, output_of};
use crate::files;
use crate::launch::Environment;

/// CTest may run every binary to discover its tests.
const TIMEOUT: Duration = Duration::from_secs(120);

#[derive(Deserialize)]
struct Listing {
    tests: Vec<Entry>,
}

#[derive(Deserialize)]
struct Entry {
    name: String,
    /// Missing if CTest cannot find the program.
    #[serde(default)]
    command: Vec<String>,
    #[serde(default)]
    properties: Vec<Property>,
}

#[derive(Deserialize)]
struct Property {
    name: String,
    value: Value,
}

pub fn is_build_folder(folder: &Path) -> bool {
    ["CTestTestfile.cmake", "CMakeCache.txt"].iter().any(|name| folder.join(name).is_file())
}

fn list(folder: &Path, options: &[&str]) -> Result<Vec<Entry>> {
    // Even a listing replaces the log of the user's last run.
    let log = folder.join("Testing/Temporary/LastTest.log");
    let last_run = fs::read(&log);
    let json = output_of(Command::new("ctest").arg("--show-only=json-v1").args(options).current_dir(folder), TIMEOUT);
    _ = last_run.map(|text| files::save(&log, text));
    Ok(serde_json::from_slice::<Listing>(&json?).context("ctest's list of tests is damaged")?.tests)
}

/// The folder's tests. If it has several configurations, they are of the first of those with the most tests built.
fn entries(folder: &Path) -> Result<Vec<Entry>> {
    let cache = fs::read(folder.join("CMakeCache.txt")).unwrap_or_default();
    let cache = String::from_utf8_lossy(&cache);
    let value = |name| cache.lines().find_map(|line| Some(line.strip_prefix(name)?.split_once('=')?.1));
    let has_several = value("CMAKE_GENERATOR:").is_some_and(|generator| generator.contains("Multi-Config"));
    let Some(configurations) = value("CMAKE_CONFIGURATION_TYPES:").filter(|_| has_several) else {
        return list(folder, &[]);
    };
    let lists = configurations.rsplit(';').map(|name| list(folder, &["-C", name])).collect::<Result<Vec<_>>>()?;
    let built = |entries: &Vec<Entry>| entries.iter().filter(|entry| !entry.command.is_empty()).count();
    Ok(lists.into_iter().max_by_key(built).unwrap_or_default())
}

pub fn add(suite: &mut Suite, folder: &Path) -> Result<()> {
    let entries = entries(folder)?;
    let depended_on: BTreeSet<&str> = entries
        .iter()
        .filter(|entry| entry.role() != Some(Role::CleanUp))
        .flat_map(|entry| entry.list("DEPENDS"))
        .collect();
    let ordinary: BTreeSet<&str> = entries.iter().filter(|it| it.role().is_none()).map(|it| it.name.as_str()).collect();
    let is_ordered = |entry: &Entry| {
        depended_on.contains(entry.name.as_str()) || entry.list("DEPENDS").any(|name| ordinary.contains(name))
    };
    let role = |entry: &Entry| entry.role().or(is_ordered(entry).then_some(Role::Prerequisite));
    let fixtures: Vec<(&Entry, Role)> = entries.iter().filter_map(|entry| Some((entry, role(entry)?))).collect();
    let first = suite.fixtures.len();

    let needs = |entry: &Entry| -> Vec<usize> {
        let is_needed = |&(other, role): &(&Entry, Role)| {
            let follows = entry.list("DEPENDS").any(|name| name == other.name);
            match role {
                Role::SetUp => follows || entry.shares("FIXTURES_REQUIRED", other, "FIXTURES_SETUP"),
                Role::Prerequisite => follows && entry.role() != Some(Role::CleanUp),
                Role::CleanUp if entry.role() == Some(Role::CleanUp) => follows,
                Role::CleanUp => ["FIXTURES_REQUIRED", "FIXTURES_SETUP"]
                    .iter()
                    .any(|own| entry.shares(own, other, "FIXTURES_CLEANUP")),
            }
        };
        (first..).zip(&fixtures).filter(|(_, fixture)| is_needed(fixture)).map(|(index, _)| index).collect()
    };
    let test = |entry: &Entry| {
        let test = entry.test(folder).with_context(|| format!("the test {:?}", entry.name))?;
        let own_fixture = fixtures.iter().position(|(other, _)| other.name == entry.name).map(|index| first + index);
        anyhow::Ok(Test { needs: needs(entry), own_fixture, ..test })
    };
    for &(entry, role) in &fixtures {
        suite.fixtures.push(Fixture { test: test(entry)?, role });
    }
    for entry in entries.iter().filter(|entry| entry.role().is_none()) {
        suite.tests.push(test(entry)?);
    }
    Ok(())
}

impl Entry {
    fn property(&self, name: &str) -> &Value {
        self.properties.iter().find(|property| property.name == name).map_or(&Value::Null, |property| &property.value)
    }

    fn list(&self, name: &str) -> impl Iterator<Item = &str> + use<'_> {
        self.property(name).as_array().into_iter().flatten().filter_map(Value::as_str)
    }

    /// Whether this entry's list `own` and the other's list `theirs` have a member in common.
    fn shares(&self, own: &str, other: &Entry, theirs: &str) -> bool {
        self.list(own).any(|name| other.list(theirs).any(|other| other == name))
    }

    fn role(&self) -> Option<Role> {
        let roles = [("FIXTURES_SETUP", Role::SetUp), ("FIXTURES_CLEANUP", Role::CleanUp)];
        roles.into_iter().find(|(property, _)| self.list(property).next().is_some()).map(|(_, role)| role)
    }

    fn test(&self, folder: &Path) -> Result<Test> {
        let directory = folder.join(self.property("WORKING_DIRECTORY").as_str().unwrap_or_default());
        let mut environment = Environment { directory: Some(directory.components().collect()), ..Default::default() };
        for (name, value) in self.list("ENVIRONMENT").filter_map(|assignment| assignment.split_once('=')) {
            environment.set(name, value);
        }
        let before = environment.clone();
        self.list("ENVIRONMENT_MODIFICATION").try_for_each(|change| modify(&mut environment, &before, change))?;
        let patterns = |name| self.list(name).map(pattern).collect::<Result<_>>();
        let expectation = Expectation {
            must_fail: self.property("WILL_FAIL") == true,
            pass_patterns: patterns("PASS_REGULAR_EXPRESSION")?,
            fail_patterns: patterns("FAIL_REGULAR_EXPRESSION")?,
            skip_patterns: patterns("SKIP_REGULAR_EXPRESSION")?,
            skip_status: self.property("SKIP_RETURN_CODE").as_u64().and_then(|status| status.try_into().ok()),
            ..Expectation::default()
        };
        Ok(Test {
            name: self.name.clone(),
            words: self.command.iter().map(OsString::from).collect(),
            environment,
            disabled: (self.property("DISABLED") == true).then(|| "CTest disables it".into()),
            is_unbuilt: self.command.is_empty(),
            expectation: Arc::new(expectation),
            timeout: self.property("TIMEOUT").as_f64().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok()),
            is_serial: self.property("RUN_SERIAL") == true,
            locks: self.list("RESOURCE_LOCK").map(String::from).collect(),
            ..Test::default()
        })
    }
}

/// Applies one `NAME=OPERATION:VALUE` of `ENVIRONMENT_MODIFICATION`. `reset` goes back to `before`.
fn modify(environment: &mut Environment, before: &Environment, change: &str) -> Result<()> {
    let parts = change.split_once('=').and_then(|(name, rest)| Some((name, rest.split_once(':')?)));
    let (name, (operation, value)) = parts.with_context(|| format!("{change:?} is no change of a variable"))?;
    let (old, value) = (environment.get(name).unwrap_or_default(), OsString::from(value));
    let separator = match operation.rsplit_once('_') {
        Some(("path_list", _)) if !old.is_empty() => ":",
        Some(("cmake_list", _)) if !old.is_empty() => ";",
        _ => "",
    };
    let new = match operation {
        "set" => Some(value),
        "unset" => None,
        "reset" => before.get(name),
        _ if operation.ends_with("_append") => Some([old, value].join(separator.as_ref())),
        _ if operation.ends_with("_prepend") => Some([value, old].join(separator.as_ref())),
        _ => bail!("{change:?} has an unknown operation"),
    };
    environment.variables.insert(name.into(), new);
    Ok(())
}

/// Translates one of CMake's regular expressions. They have no counted repeats and no classes such as `\d`, their
/// `.` matches a line end, and between brackets a backslash stands for itself.
fn pattern(cmake: &str) -> Result<Regex> {
    let literal = |letter: char| regex_lite::escape(letter.encode_utf8(&mut [0; 4]));
    let mut translated = String::new();
    let mut letters = cmake.chars().peekable();
    while let Some(letter) = letters.next() {
        match letter {
            '\\' => translated.extend(letters.next().map(literal)),
            '{' | '}' | ']' => translated += &literal(letter),
            '[' => {
                translated.push('[');
                translated.extend(letters.next_if_eq(&'^'));
                translated.extend(letters.next_if_eq(&']').map(literal));
                for member in letters.by_ref().take_while(|&member| member != ']') {
                    translated += &if member == '-' { "-".into() } else { literal(member) };
                }
                translated.push(']');
            }
            _ => translated.push(letter),
        }
    }
    RegexBuilder::new(&translated)
        .dot_matches_new_line(true)
        .build()
        .with_context(|| format!("cannot read the pattern {cmake:?}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn patterns_match_as_in_cmake() {
        for (cmake, matched, unmatched) in [
            (r"\[  SKIPPED \]", "x [  SKIPPED ] y", "S"),
            ("a{2}", "a{2}", "aa"),
            (r"\d", "d", "1"),
            ("begin.*end", "begin\nend", "end begin"),
            (r"^[]a-c\[]+$", r"]b\[", "d"),
            ("[^0]+ (failed|errors)", "12 errors", "0 failed"),
        ] {
            let regex = pattern(cmake).unwrap();
            assert!(regex.is_match(matched) && !regex.is_match(unmatched), "{cmake}");
        }
    }

    #[test]
    fn variables_are_modified_in_order() {
        let mut before = Environment::default();
        before.set("LIST", "b");
        let after = |changes: &[&str]| {
            let mut environment = before.clone();
            changes.iter().for_each(|change| modify(&mut environment, &before, change).unwrap());
            environment.get("LIST")
        };
        assert_eq!(after(&["LIST=path_list_prepend:a", "LIST=cmake_list_append:c:d"]), Some("a:b;c:d".into()));
        assert_eq!(after(&["LIST=unset:", "LIST=path_list_append:x", "LIST=string_append:y"]), Some("xy".into()));
        assert_eq!(after(&["LIST=set:x", "LIST=reset:"]), Some("b".into()));
        assert_eq!(after(&["LIST=unset:"]), None);
    }
}
