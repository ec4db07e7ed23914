//! ThreadSanitizer's suppression files.

use std::env;
use std::ffi::OsString;
use std::fs::File;
use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result, bail};

const MAX_BYTES: u64 = 1 << 20;
/// These silence reports that we do not make.
const OTHER_KINDS: [&str; 5] = ["mutex", "thread", "signal", "deadlock", "called_from_lib"];

/// The command that the library runs to turn patterns into addresses.
pub fn command() -> Option<OsString> {
    Some(env::current_exe().ok()?.with_file_name("unthread").into())
}

#[derive(Debug, Default, PartialEq, Eq)]
pub struct Suppressions {
    /// From `race:` lines.
    pub anywhere: Patterns,
    /// From `race_top:` lines.
    pub on_top: Patterns,
}

impl Suppressions {
    pub fn load(path: &Path) -> Result<Suppressions> {
        let mut bytes = Vec::new();
        let read = File::open(path).and_then(|file| file.take(MAX_BYTES + 1).read_to_end(&mut bytes));
        read.with_context(|| format!("cannot read the suppressions in {}", path.display()))?;
        Suppressions::parse(&bytes).with_context(|| path.display().to_string())
    }

    pub fn extend(&mut self, more: Suppressions) {
        self.anywhere.0.extend(more.anywhere.0);
        self.on_top.0.extend(more.on_top.0);
    }

    pub fn parse(bytes: &[u8]) -> Result<Suppressions> {
        if bytes.len() as u64 > MAX_BYTES {
            bail!("a suppressions file has at most {MAX_BYTES} bytes");
        }
        if bytes.contains(&0) {
            bail!("not UTF-8 text; save it as that");
        }
        let mut suppressions = Suppressions::default();
        let text = String::from_utf8_lossy(bytes).replace("\r\n", "\n");
        for (number, line) in (1..).zip(text.trim_start_matches('\u{feff}').split(['\n', '\r']).map(str::trim)) {
            if line.is_empty() || line.starts_with('#') {
                continue;
            }
            let (kind, pattern) = line.split_once(':').unwrap_or_default();
            let (kind, pattern) = (kind.trim().to_ascii_lowercase(), pattern.trim().to_owned());
            match kind.as_str() {
                "race" if !pattern.is_empty() => suppressions.anywhere.0.push(pattern),
                "race_top" if !pattern.is_empty() => suppressions.on_top.0.push(pattern),
                other if OTHER_KINDS.contains(&other) => {}
                _ => {
                    bail!("line {number} should read `race:NAME`, with the name of a function, file, library or global")
                }
            }
        }
        Ok(suppressions)
    }
}

#[derive(Debug, Default, PartialEq, Eq)]
pub struct Patterns(Vec<String>);

impl Patterns {
    /// The `race_top:` patterns of the harmless races in libstdc++'s headers. docs/memory.md says why each is harmless.
    pub fn defaults() -> Patterns {
        let patterns = ["^std::ctype<char>::narrow(", "^std::ctype<char>::widen(", "^std::_Sp_atomic<*>::load("];
        Patterns(patterns.map(String::from).into())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// A pattern matches any part of a name. `*` is any text, and `^` and `$` are the name's ends.
    pub fn matches(&self, name: &str) -> bool {
        self.0.iter().any(|pattern| matches(pattern, name).is_some())
    }
}

fn matches(pattern: &str, mut name: &str) -> Option<()> {
    let (at_start, at_end) = (pattern.starts_with('^'), pattern.ends_with('$'));
    let mut parts = pattern[usize::from(at_start)..pattern.len() - usize::from(at_end)].split('*');
    if at_start {
        name = name.strip_prefix(parts.next()?)?;
    }
    if at_end {
        name = match parts.next_back() {
            Some(last) => name.strip_suffix(last)?,
            None => return name.is_empty().then_some(()),
        };
    }
    parts.try_fold(name, |rest, part| Some(rest.split_once(part)?.1)).map(drop)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    /// Matches a whole name, by trying every length for each `*`.
    fn glob(pattern: &[u8], name: &[u8]) -> bool {
        match pattern.split_first() {
            None => name.is_empty(),
            Some((b'*', rest)) => (0..=name.len()).any(|skipped| glob(rest, &name[skipped..])),
            Some((first, rest)) => name.first() == Some(first) && glob(rest, &name[1..]),
        }
    }

    proptest! {
        #![proptest_config(Config { cases: 2000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

        #[test]
        fn patterns_match_as_globs_do(at_start: bool, body in "[ab*]{0,5}", at_end: bool, name in "[ab]{0,6}") {
            let ends = |mark, otherwise, anchored| if anchored { mark } else { otherwise };
            let pattern = [ends("^", "", at_start), &body, ends("$", "", at_end)].concat();
            let whole = [ends("", "*", at_start), &body, ends("", "*", at_end)].concat();
            prop_assert_eq!(matches(&pattern, &name).is_some(), glob(whole.as_bytes(), name.as_bytes()));
        }

        #[test]
        fn a_file_reads_the_same_however_it_was_saved(names in prop::collection::vec("[a-z:*.]{1,8}", 0..5)) {
            let clean: String = names.iter().map(|name| format!("race:{name}\n")).collect();
            let lines = names.iter().map(|name| format!("\r\n# why\r\n\tRace : {name} \r\nmutex:m"));
            let saved = format!("\u{feff}{}", lines.collect::<String>());
            let expected = Suppressions { anywhere: Patterns(names), ..Suppressions::default() };
            prop_assert_eq!(&Suppressions::parse(clean.as_bytes()).unwrap(), &expected);
            prop_assert_eq!(&Suppressions::parse(saved.as_bytes()).unwrap(), &expected);
        }
    }
}
