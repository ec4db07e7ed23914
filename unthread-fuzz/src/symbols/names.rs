//! Which code is the user's own, and how its names are spelt in a report.

use std::borrow::Cow;
use std::path::Path;

pub const RUNTIME_MODULES: &[&str] = &[
    "ld-linux-x86-64",
    "libatomic",
    "libc",
    "libc++",
    "libc++abi",
    "libgcc_s",
    "libgomp",
    "libm",
    "libomp",
    "libpthread",
    "libstdc++",
    "libtsan",
    "libunthread",
    "libunwind",
    "linux-vdso",
];

pub const RUNTIME_DIRECTORIES: &[&str] =
    &["/usr/include/", "/include/c++/", "/lib/gcc/", "/lib/clang/", "/rustc/", "/rust/deps/", "/rustlib/src/"];

/// The beginnings of mangled names in `std` and `__gnu_cxx`, whose demangled forms may begin with a return type.
const RUNTIME_MANGLINGS: &[&str] = &["_ZSt", "_ZNSt", "_ZNKSt", "_ZNVSt", "_ZZSt", "_ZZNSt", "_ZN9__gnu_cxx"];

const RUNTIME_PREFIXES: &[&str] =
    &["std::", "core::", "alloc::", "unthread::", "unthread_engine::", "__gthread", "__libc_", "__rust", "__tsan_"];

pub fn is_runtime_module(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    name.split_once(".so").is_some_and(|(stem, _)| RUNTIME_MODULES.contains(&stem) || stem.starts_with("libstd-"))
}

pub fn is_runtime_source(file: &Path) -> bool {
    let text = file.to_string_lossy();
    file.ends_with("unthread.h") || RUNTIME_DIRECTORIES.iter().any(|directory| text.contains(directory))
}

/// Whether a symbol belongs to a runtime library, for code without source lines.
pub fn is_runtime_function(symbol: &str) -> bool {
    let name = readable(symbol);
    symbol == "_start"
        || RUNTIME_MANGLINGS.iter().any(|prefix| symbol.starts_with(prefix))
        || RUNTIME_PREFIXES.iter().any(|prefix| name.trim_start_matches('<').starts_with(prefix))
}

/// A name of C++ or Rust in full, and any other as it is.
pub fn demangled(symbol: &str) -> Cow<'_, str> {
    // The demangler also reads bare types, and would make `float` of a C function named `f`.
    let is_mangled = symbol.starts_with("_Z") || symbol.starts_with("_R");
    if is_mangled { addr2line::demangle_auto(symbol.into(), None) } else { symbol.into() }
}

/// A symbol as the source spells it, without what compilers append and without lists of types.
pub fn readable(symbol: &str) -> String {
    let symbol = symbol.split('@').next().unwrap_or(symbol);
    let demangled = demangled(symbol);
    if demangled == symbol {
        // As in `lock.0`, `work.cold` and `main._omp_fn.0`.
        return symbol.split('.').find(|piece| !piece.is_empty()).unwrap_or(symbol).into();
    }
    let demangled = demangled.replace("(anonymous namespace)::", "").replace("_GLOBAL__N_1::", "");
    if demangled.starts_with('<') {
        return demangled;
    }
    let mut name = String::new();
    let mut depth = 0usize;
    for character in demangled.chars() {
        let in_operator = depth == 0 && name.trim_end_matches(['<', '>', '-', '=', '(', '[']).ends_with("operator");
        match character {
            '(' if in_operator && name.ends_with("operator") => name.push(character),
            ')' | '<' | '>' | '[' | ']' if in_operator => name.push(character),
            '(' | '<' | '[' => depth += 1,
            ')' | '>' | ']' => depth = depth.saturating_sub(1),
            _ if depth == 0 => name.push(character),
            _ => {}
        }
    }
    let name = name.replace(" const", "").replace("}::operator()", "}").replace("operator ", "operator\u{a0}");
    // What stands before a space is the return type of a template.
    name.split_ascii_whitespace().next_back().unwrap_or(symbol).replace('\u{a0}', " ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_read_as_in_the_source() {
        for (symbol, name) in [
            ("lock.0", "lock"),
            ("f", "f"),
            ("Pi", "Pi"),
            ("stderr@GLIBC_2.2.5", "stderr"),
            ("_ZN4Pool4workEv", "Pool::work"),
            ("_ZN12_GLOBAL__N_15totalE", "total"),
            ("_Z4pushIiEvRSt6vectorIT_SaIS1_EE", "push"),
            ("_ZZN4PoolC4EiENKUlvE_clEv", "Pool::Pool::{lambda#1}"),
            ("_ZN3LoglsEi", "Log::operator<<"),
            ("_ZN4bank8transfer17h0123456789abcdefE", "bank::transfer"),
        ] {
            assert_eq!(readable(symbol), name);
        }
    }

    #[test]
    fn runtimes_give_way_and_their_namesakes_do_not() {
        assert!(is_runtime_module(Path::new("/lib/x86_64-linux-gnu/libstdc++.so.6")));
        assert!(!is_runtime_module(Path::new("/usr/lib/libcurl.so.4")));
        assert!(is_runtime_source(Path::new("/usr/include/c++/12/bits/std_mutex.h")));
        assert!(!is_runtime_source(Path::new("/home/me/include/my_unthread.h")));
        assert!(is_runtime_function("_ZNSt5mutex4lockEv") && is_runtime_function("_ZL20__gthread_mutex_lockPv"));
        assert!(!is_runtime_function("_Z4pushIiEvRSt6vectorIT_SaIS1_EE"));
    }
}
