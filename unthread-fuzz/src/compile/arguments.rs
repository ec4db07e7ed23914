//! What a compiler's command line asks for.

use std::ffi::{OsStr, OsString};
use std::fs;

/// Options whose value is the next word, which is then neither an input nor an option.
const TAKES_NEXT: &str = "-o -x -I -L -D -U -B -T -u -z -e -MF -MT -MQ -MJ -include -imacros -isystem -iquote \
    -idirafter -iprefix -isysroot --sysroot -target --param -mllvm -Xlinker -Xassembler -Xpreprocessor -Xclang";
/// Options after which no program or shared library is linked.
const STOPS_EARLY: [&str; 8] = ["-c", "-S", "-E", "-M", "-MM", "-fsyntax-only", "--precompile", "-r"];
const HEADER_ENDINGS: [&str; 5] = [".h", ".hh", ".hpp", ".hxx", ".H"];
/// How deep response files may name each other.
const MAX_NESTING: u32 = 8;

#[derive(Debug, Default)]
pub struct Arguments {
    /// The words to pass on.
    words: Vec<OsString>,
    /// The options that have no separate value, those in response files too.
    options: Vec<String>,
    pub has_input: bool,
    /// Whether some input is not a header to precompile.
    has_linkable_input: bool,
}

impl Arguments {
    pub fn read(given: &[OsString]) -> Arguments {
        let words = given.iter().filter_map(|word| without_thread_sanitizer(word)).collect();
        let mut arguments = Arguments { words, ..Arguments::default() };
        let mut expanded = Vec::new();
        given.iter().for_each(|word| expand(&word.to_string_lossy(), 0, &mut expanded));
        let mut language = String::from("none");
        let mut expanded = expanded.into_iter();
        while let Some(word) = expanded.next() {
            if let Some(joined) = word.strip_prefix("-x") {
                language = if joined.is_empty() { expanded.next().unwrap_or_default() } else { joined.into() };
            } else if TAKES_NEXT.split_whitespace().any(|option| option == word) {
                expanded.next();
            } else if word == "-" || !word.starts_with('-') {
                let by_name = language == "none" && HEADER_ENDINGS.iter().any(|ending| word.ends_with(ending));
                arguments.has_input = true;
                arguments.has_linkable_input |= !by_name && !language.ends_with("-header");
            } else {
                let names_objects = word.starts_with("-l") || word.starts_with("-Wl,") && !word.contains("-version");
                arguments.has_input |= names_objects;
                arguments.has_linkable_input |= names_objects;
                arguments.options.push(word);
            }
        }
        arguments
    }

    pub fn links(&self) -> bool {
        self.has_linkable_input && self.first_of(&STOPS_EARLY).is_none()
    }

    /// The option, if any, that asks for a program with no shared libraries.
    pub fn forbids_libraries(&self) -> Option<&str> {
        self.first_of(&["-static", "--static", "-static-pie"]).filter(|_| self.links())
    }

    /// The words before and after our library. It comes late, so that an allocator in an archive is
    /// linked, but before the libraries whose functions it replaces.
    pub fn around_library(&self) -> (&[OsString], &[OsString]) {
        let replaced = self.words.iter().position(|word| word == "-lc" || word == "-lstdc++");
        self.words.split_at(replaced.unwrap_or(self.words.len()))
    }

    fn first_of(&self, wanted: &[&str]) -> Option<&str> {
        self.options.iter().map(String::as_str).find(|option| wanted.contains(option))
    }
}

fn expand(word: &str, nesting: u32, words: &mut Vec<String>) {
    let path = word
        .strip_prefix('@')
        .filter(|path| nesting < MAX_NESTING && fs::metadata(path).is_ok_and(|file| file.is_file()));
    match path.and_then(|path| shlex::split(&String::from_utf8_lossy(&fs::read(path).ok()?))) {
        Some(inner) => inner.iter().for_each(|word| expand(word, nesting + 1, words)),
        None => words.push(word.into()),
    }
}

/// A build that already asks for ThreadSanitizer must not get its runtime.
fn without_thread_sanitizer(word: &OsStr) -> Option<OsString> {
    let Some(list) = word.to_str().and_then(|word| word.strip_prefix("-fsanitize=")) else {
        return Some(word.into());
    };
    let others: Vec<_> = list.split(',').filter(|&name| name != "thread").collect();
    (!others.is_empty()).then(|| format!("-fsanitize={}", others.join(",")).into())
}
