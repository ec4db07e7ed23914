//! Compiling with the compiler's ThreadSanitizer instrumentation, and libunthread in place of its runtime.

mod arguments;
mod compiler;
mod ranges;
pub mod suppressions;

use std::convert::Infallible;
use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Write};
use std::os::fd::{AsRawFd, FromRawFd};
use std::os::unix::process::CommandExt;

use anyhow::{Context, Result, bail};

use self::arguments::Arguments;
pub use self::compiler::Language;
use self::compiler::{Compiler, Family};
pub use self::ranges::{is_suppressed_by_default, suppressed_ranges};
use crate::home::Home;

/// gcc expands these in line after it has instrumented the code, which would hide their accesses.
const KEPT_AS_CALLS: [&str; 16] = [
    "bcopy", "bzero", "memcmp", "memcpy", "memmove", "mempcpy", "memset", "snprintf", "sprintf", "stpcpy", "strcat",
    "strcmp", "strcpy", "strncat", "strncmp", "strncpy",
];

/// Replaces this process with the compiler.
pub fn become_compiler(language: Language, given: &[OsString]) -> Result<Infallible> {
    let compiler = Compiler::find(language)?;
    let arguments = Arguments::read(given);
    let mut command = compiler.command();
    let mut specs = None;
    if !arguments.has_input {
        // Adding our flags would turn a query such as `-v` into a link.
        command.args(given);
    } else {
        if let Some(flag) = arguments.forbids_libraries() {
            bail!("{flag} cannot be instrumented: Unthread needs a dynamically linked program. Build without it");
        }
        let home = Home::find()?;
        let (before, after) = arguments.around_library();
        let family = compiler.family()?;
        // The default suppressions name functions that are inlined. The user's own `-g` options come later, and win.
        command.args(match (language, family) {
            (Language::C, _) => &[][..],
            (Language::Cxx, Family::Gcc) => &["-g1"],
            (Language::Cxx, Family::Clang) => &["-g1", "-fdebug-info-for-profiling"],
        });
        command.args(before);
        if arguments.links() {
            command.arg(link_flag(&home));
        }
        command.args(after).args(["-DUNTHREAD=1", "-I"]).arg(home.include_directory());
        match family {
            Family::Clang => {
                command.args(["-Qunused-arguments", "-fsanitize=thread", "-fno-sanitize-link-runtime"]);
                command.args(["-mllvm", "-tsan-instrument-read-before-write"]);
            }
            Family::Gcc => {
                // Under LTO gcc instruments as it links, and its warning is that the real runtime ignores fences.
                command.args(["-fno-lto", "-Wno-tsan"]).args(KEPT_AS_CALLS.map(|name| format!("-fno-builtin-{name}")));
                if arguments.links() {
                    let file = specs.insert(instrumenting_specs().context("cannot make a specs file for gcc")?);
                    command.arg(format!("-specs=/proc/self/fd/{}", file.as_raw_fd()));
                } else {
                    command.arg("-fsanitize=thread");
                }
            }
        }
    }
    Err(command.exec()).with_context(|| compiler.cannot_run())
}

/// The compiler's argument that links a program with the library.
pub fn link_flag(home: &Home) -> OsString {
    let mut flag = OsString::from("-Wl,--push-state,--no-as-needed,-Bdynamic,");
    flag.push(home.library());
    flag.push(",--pop-state,-rpath,");
    flag.push(home.library_directory());
    flag
}

/// Tells gcc's compilers to instrument without telling its linker, which would bring in the real runtime.
fn instrumenting_specs() -> io::Result<File> {
    // SAFETY: the name is terminated.
    let descriptor = unsafe { libc::memfd_create(c"unthread.specs".as_ptr(), 0) };
    if descriptor < 0 {
        return Err(io::Error::last_os_error());
    }
    // SAFETY: the descriptor is new, and nothing else owns it.
    let mut file = unsafe { File::from_raw_fd(descriptor) };
    file.write_all(b"*cc1:\n+ -fsanitize=thread\n\n")?;
    Ok(file)
}
