//! Tells one build of a program from another, so that the results of their searches are never merged.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use object::{Object, ObjectSection, SectionKind};
use unthread_engine::mix;

use super::{NativeRun, Target};

/// The system's libraries may differ between the machines of one search.
const SYSTEM_FOLDERS: [&str; 4] = ["/lib", "/lib64", "/usr/lib", "/usr/lib64"];

impl Target {
    /// A hash of the program, of the executables that its arguments name, and of their libraries outside the system's
    /// folders.
    pub fn build(&self) -> Result<String> {
        let folder = self.environment.directory.as_deref().unwrap_or(Path::new(""));
        let arguments = self.program.words[1..].iter().map(|word| folder.join(word));
        let is_executable = |path: &PathBuf| path.is_file() && super::check_executable(path).is_ok();
        let mut hash = 0;
        for program in [self.program.path.clone()].into_iter().chain(arguments.filter(is_executable)) {
            for file in self.own_libraries(&program)?.iter().chain([&program]) {
                let bytes = fs::read(file).with_context(|| format!("cannot read {}", file.display()))?;
                hash = mix(hash, hash_of_code(&bytes));
            }
        }
        Ok(format!("{hash:016x}"))
    }

    /// `ldd` lists nothing for a script.
    fn own_libraries(&self, program: &Path) -> Result<Vec<PathBuf>> {
        let mut ldd = Command::new("ldd");
        self.environment.apply(ldd.arg(std::path::absolute(program)?));
        let listing = NativeRun::capture(&mut ldd, self.timeout.max(super::DEFAULT_TIMEOUT))?;
        let listing = String::from_utf8_lossy(&listing.stdout);
        let paths = listing.lines().filter_map(|line| Some(line.split_once(" => ")?.1.rsplit_once(" (0x")?.0.into()));
        Ok(paths.filter(|path: &PathBuf| !SYSTEM_FOLDERS.iter().any(|folder| path.starts_with(folder))).collect())
    }
}

/// Covers the code and the data of an ELF file, and all of any other file. Debug information and the build id hold the
/// folder of the build, and so are left out.
fn hash_of_code(file: &[u8]) -> u64 {
    let add = |hash: u64, bytes: &[u8]| {
        let (words, rest) = bytes.as_chunks();
        words.iter().copied().map(u64::from_le_bytes).chain(rest.iter().copied().map(u64::from)).fold(hash, mix)
    };
    let Ok(elf) = object::File::parse(file) else { return add(0, file) };
    let is_loaded = |kind| matches!(kind, SectionKind::Text | SectionKind::Data | SectionKind::ReadOnlyData);
    let sections = elf.sections().filter(|section| is_loaded(section.kind()));
    sections.filter_map(|section| section.data().ok()).fold(0, add)
}
