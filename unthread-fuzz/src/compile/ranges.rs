//! Turns suppression patterns into addresses, since the library knows no names.

use std::fs;
use std::ops::Range;
use std::path::Path;

use addr2line::Loader;
use object::{Object, ObjectSymbol};
use rustc_hash::FxHashMap;

use super::suppressions::{Patterns, Suppressions};

/// The addresses in the ELF file at `module` that the patterns name, each with whether it counts only
/// as the innermost frame. A file that cannot be read has only its own name to match.
pub fn suppressed_ranges(suppressions: &Suppressions, module: &Path) -> Vec<(Range<u64>, bool)> {
    let mut all = Vec::new();
    for (patterns, top_only) in [(&suppressions.anywhere, false), (&suppressions.on_top, true)] {
        let mut ranges = Vec::new();
        if patterns.matches(&module.to_string_lossy()) {
            ranges.push(0..u64::MAX);
        } else if !patterns.is_empty() {
            by_symbol(patterns, module, &mut ranges);
            by_source(patterns, module, if top_only { 1 } else { usize::MAX }, &mut ranges);
        }
        all.extend(merged(ranges).into_iter().map(|range| (range, top_only)));
    }
    all
}

/// Whether a default suppression names the innermost function at `address` in the ELF file at `module`.
pub fn is_suppressed_by_default(module: &Path, address: u64) -> bool {
    let Ok(loader) = Loader::new(module) else { return false };
    let frame = loader.find_frames(address).ok().and_then(|mut frames| frames.next().ok().flatten());
    let function = frame.as_ref().and_then(|frame| frame.function.as_ref()?.raw_name().ok());
    function.as_deref().or(loader.find_symbol(address)).is_some_and(|name| names_match(&Patterns::defaults(), name))
}

fn by_symbol(patterns: &Patterns, module: &Path, ranges: &mut Vec<Range<u64>>) -> Option<()> {
    let bytes = fs::read(module).ok()?;
    let file = object::File::parse(&*bytes).ok()?;
    for symbol in file.symbols().chain(file.dynamic_symbols()).filter(ObjectSymbol::is_definition) {
        // gcc adds `.0` to a static local and `.part.1` to a piece of a function; clang puts `function.` before.
        let name = symbol.name().unwrap_or_default();
        if name.split('.').chain([name]).any(|part| names_match(patterns, part)) {
            ranges.push(symbol.address()..symbol.address().saturating_add(symbol.size()));
        }
    }
    Some(())
}

/// Finds source files and inlined functions, looking at so many frames of each address.
fn by_source(patterns: &Patterns, module: &Path, depth: usize, ranges: &mut Vec<Range<u64>>) -> Option<()> {
    let loader = Loader::new(module).ok()?;
    let mut verdicts = FxHashMap::<String, bool>::default();
    let mut judge = |name: &str| match verdicts.get(name) {
        Some(&verdict) => verdict,
        None => *verdicts.entry(name.into()).or_insert(names_match(patterns, name)),
    };
    let mut is_named = |address: u64| {
        let Ok(mut frames) = loader.find_frames(address) else { return false };
        std::iter::from_fn(|| frames.next().ok().flatten()).take(depth).any(|frame| {
            let function = frame.function.as_ref().and_then(|function| function.raw_name().ok());
            function.is_some_and(|name| judge(&name)) || frame.location.and_then(|at| at.file).is_some_and(&mut judge)
        })
    };
    for (start, length, _) in loader.find_location_range(0, u64::MAX).ok()? {
        let row = start..start + length;
        match (is_named(start), is_named(start + length.saturating_sub(1))) {
            (true, true) => ranges.push(row),
            (false, false) => {}
            // gcc puts calls of its own into the row before, even one that ends an inlined function.
            _ => ranges.extend(row.filter(|&address| is_named(address)).map(|address| address..address + 1)),
        }
    }
    Some(())
}

fn names_match(patterns: &Patterns, name: &str) -> bool {
    patterns.matches(&crate::symbols::demangled(name))
}

fn merged(mut ranges: Vec<Range<u64>>) -> Vec<Range<u64>> {
    ranges.sort_by_key(|range| range.start);
    ranges.dedup_by(|later, earlier| {
        let touches = later.start <= earlier.end;
        if touches {
            earlier.end = earlier.end.max(later.end);
        }
        touches
    });
    ranges
}
