//! Finds the program, and refuses one that the library cannot get into.

use std::env;
use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use memchr::memmem;
use object::read::elf::{ElfFile64, ProgramHeader};
use object::{Architecture, Endianness, Object, ObjectKind, ObjectSection, ObjectSymbol, ReadCache};

/// How many scripts the kernel follows to an interpreter.
const SCRIPT_DEPTH: usize = 4;
/// How much of a script's first line the kernel reads.
const FIRST_LINE: u64 = 256;
const DEFAULT_PATH: &str = "/bin:/usr/bin";
/// Parts of the names of the functions that start threads in C, C++ and OpenMP.
const THREAD_STARTERS: [&str; 5] = ["pthread_create", "thrd_create", "_M_start_thread", "GOMP_parallel", "__kmpc_fork"];

#[derive(Clone, Debug)]
pub struct Program {
    /// The command as the user gave it; never empty.
    pub words: Vec<OsString>,
    pub path: PathBuf,
    /// Whether the executable itself starts threads, rather than a library or a program that it runs.
    pub starts_threads: bool,
}

impl Program {
    pub fn find(words: &[OsString]) -> Result<Program> {
        let name = words.first().context("no program was given")?;
        let refusal = || format!("cannot run {}", name.display());
        let path = locate(name).with_context(refusal)?;
        let starts_threads = inspect(&path, SCRIPT_DEPTH).with_context(refusal)?;
        Ok(Program { words: words.to_vec(), path, starts_threads })
    }

    /// The last part of its path.
    pub fn name(&self) -> String {
        self.path.file_name().unwrap_or_default().to_string_lossy().into_owned()
    }
}

/// The file that a shell would run for this name.
pub fn locate(name: &OsStr) -> Result<PathBuf> {
    if name.as_bytes().contains(&b'/') {
        return check_executable(Path::new(name)).map(|()| name.into());
    }
    let search = env::var_os("PATH").unwrap_or_else(|| DEFAULT_PATH.into());
    let mut candidates = env::split_paths(&search).map(|directory| Path::new(".").join(directory).join(name));
    match candidates.find(|path| check_executable(path).is_ok()) {
        Some(path) => Ok(path),
        None if Path::new(name).is_file() => bail!("not found in PATH; for the file here, write ./{}", name.display()),
        None => bail!("no such program: it was not found in PATH"),
    }
}

pub fn check_executable(path: &Path) -> Result<()> {
    let file = path.metadata()?;
    ensure!(!file.is_dir(), "it is a directory");
    ensure!(file.is_file() && file.mode() & 0o111 != 0, "it is not executable");
    Ok(())
}

/// Gives [`Program::starts_threads`].
fn inspect(path: &Path, scripts_left: usize) -> Result<bool> {
    // A program may be executable but not readable. Its run then shows whether it is under control.
    let file = File::open(path).ok();
    let mut head = Vec::new();
    if let Some(file) = &file {
        file.take(FIRST_LINE).read_to_end(&mut head)?;
    }
    if let Some(line) = head.strip_prefix(b"#!") {
        return inspect_interpreter(line, scripts_left).map(|_| false);
    }
    let mode = path.metadata()?.mode();
    let group_bits = libc::S_ISGID | libc::S_IXGRP;
    ensure!(
        mode & libc::S_ISUID == 0 && mode & group_bits != group_bits,
        "it is setuid or setgid, and the loader does not preload a library into such a program; test a plain copy"
    );
    match (file, &head[..]) {
        (_, [0x7f, b'E', b'L', b'F', 1, ..]) => bail!("it is a 32-bit program, and only x86-64 is supported"),
        (Some(file), [0x7f, b'E', b'L', b'F', ..]) => inspect_elf(&ReadCache::new(file)),
        // The shell runs a text file that names no interpreter.
        _ if head.contains(&0) => bail!("it is neither an ELF executable nor a script"),
        _ => Ok(false),
    }
}

fn inspect_interpreter(line: &[u8], scripts_left: usize) -> Result<bool> {
    ensure!(scripts_left > 0, "scripts are nested too deeply");
    let line = line.split(|&byte| byte == b'\n').next().unwrap_or_default();
    let Some(word) = line.split(|byte| b" \t".contains(byte)).find(|word| !word.is_empty()) else {
        return Ok(false);
    };
    ensure!(!line.ends_with(b"\r"), "its #! line ends with a carriage return; save it with Unix line ends");
    let interpreter = Path::new(OsStr::from_bytes(word));
    let inspected = check_executable(interpreter).and_then(|()| inspect(interpreter, scripts_left - 1));
    inspected.with_context(|| format!("its interpreter {}", interpreter.display()))
}

fn inspect_elf(data: &ReadCache<File>) -> Result<bool> {
    let elf = ElfFile64::<Endianness, _>::parse(data).context("it is a damaged ELF file")?;
    ensure!(elf.architecture() == Architecture::X86_64, "it is not an x86-64 program, and no other is supported");
    ensure!(matches!(elf.kind(), ObjectKind::Executable | ObjectKind::Dynamic), "it is not a linked program");
    let has = |defined: bool, wanted: &dyn Fn(&str) -> bool| {
        elf.dynamic_symbols().any(|symbol| (!defined || symbol.is_definition()) && symbol.name().is_ok_and(wanted))
    };
    let defines = |wanted: &str| has(true, &|name| name == wanted);

    let loader = elf.elf_program_headers().iter().find_map(|header| header.interpreter(elf.endian(), data).ok()?);
    match loader.map(String::from_utf8_lossy) {
        Some(loader) => ensure!(!loader.contains("ld-musl"), "it is linked with musl, and only glibc is supported"),
        // The loader itself, which runs the program that follows it.
        None if defines("_rtld_global") => {}
        None => bail!("it is statically linked, so the library cannot be loaded into it; link it without -static"),
    }
    // gcc and rustc export none of the runtime's symbols. Every sanitizer starts from `.preinit_array`.
    let strings = elf.section_by_name(".preinit_array").and(elf.section_by_name(".rodata"));
    let strings = strings.and_then(|section| section.data().ok()).unwrap_or_default();
    ensure!(
        memmem::find(strings, b"FATAL: ThreadSanitizer").is_none(),
        "ThreadSanitizer's runtime is linked into it, and starts threads of its own; build C and C++ with \
         `unthread cc`, or link with -fno-sanitize-link-runtime; for Rust, use `unthread test --instrument`"
    );
    Ok(has(false, &|name| THREAD_STARTERS.iter().any(|starter| name.contains(starter))))
}
