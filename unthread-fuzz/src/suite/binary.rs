//! What a test program's file says about it. The program is never started to find out.

use std::fs::File;
use std::path::Path;

use memchr::memmem;
use object::{Object, ObjectSection, ReadCache};

use super::framework::CATCH2_LISTING;
use super::framework::Framework::{self, *};

/// What only a binary with the framework's runner holds: parts of symbols, and the type names or source paths that
/// survive stripping. An option's own text is no evidence, since any program may mention it.
const SIGNATURES: [(Framework, &[&str]); 6] = [
    (Rust, &["4test16test_main_static", "library/test/src/console.rs", "library/test/src/cli.rs"]),
    (GoogleTest, &["N7testing8internal12UnitTestImpl", "N7testing8internal23MakeAndRegisterTestInfo"]),
    (Catch3, &["N5Catch10RunContext", "N5Catch7AutoReg"]),
    (Doctest, &["N7doctest7Context3run", "N7doctest9IReporterE"]),
    (Boost, &["N5boost9unit_test14unit_test_main", "N5boost9unit_test9test_unit", "N5boost9unit_test9test_case"]),
    (GLib, &["\0g_test_run\0", "\0g_test_run_suite\0"]),
];

const GOOGLE_BENCHMARK: [&str; 2] = ["N9benchmark22RunSpecifiedBenchmarks", "N9benchmark8internal9BenchmarkE"];

#[derive(Clone, Copy, Debug, Default)]
pub struct Binary {
    pub framework: Option<Framework>,
    /// Besides its tests it has benchmarks of Google Benchmark, which its `main` may run whatever test is chosen.
    pub has_benchmarks: bool,
    /// The program is linked with libunthread, as an instrumented one is, so it cannot run natively.
    pub is_linked: bool,
}

impl Binary {
    /// `None` for anything but an ELF file.
    pub fn read(program: &Path) -> Option<Binary> {
        let data = ReadCache::new(File::open(program).ok()?);
        let elf = object::File::parse(&data).ok()?;
        let section_has = |name: &str, text: &str| {
            let bytes = elf.section_by_name(name).and_then(|section| section.data().ok());
            bytes.is_some_and(|bytes| memmem::find(bytes, text.as_bytes()).is_some())
        };
        let has = |text: &str| [".dynstr", ".strtab", ".rodata"].iter().any(|name| section_has(name, text));
        let framework = SIGNATURES.into_iter().find(|(_, texts)| texts.iter().any(|text| has(text)));
        let framework = framework.map(|(found, _)| if found == Catch3 && has(CATCH2_LISTING) { Catch2 } else { found });
        let has_benchmarks = framework.is_some() && GOOGLE_BENCHMARK.iter().any(|text| has(text));
        Some(Binary { framework, has_benchmarks, is_linked: section_has(".dynstr", "libunthread.so") })
    }
}

/// The constant data of an ELF file.
pub fn constants(program: &Path) -> Option<Vec<u8>> {
    let data = ReadCache::new(File::open(program).ok()?);
    Some(object::File::parse(&data).ok()?.section_by_name(".rodata")?.data().ok()?.into())
}
