//! Compiles test programs, once, into `target/c-tests/`.

use std::ffi::OsString;
use std::fs::{self, File};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::time::Duration;

use crate::{Command, bin, command, root, source};

#[derive(Clone, Copy, Debug, Hash)]
enum Way {
    Plain,
    Linked,
    Static,
    Instrumented,
}

/// A C or C++ program and how to build it: by default with gcc and `-g -O1`,
/// against glibc's threads. Warnings are errors.
#[derive(Clone, Debug, Hash)]
pub struct Program {
    source: PathBuf,
    way: Way,
    clang: bool,
    flags: Vec<OsString>,
}

impl Program {
    /// The program in a `.c`, `.cpp` or `.rs` file under `c-tests/`.
    pub fn new(path: impl AsRef<Path>) -> Self {
        Self { source: source(path), way: Way::Plain, clang: false, flags: Vec::new() }
    }

    /// A generated program. The extension of `file_name` gives its language.
    pub fn from_text(file_name: &str, text: &str) -> Self {
        let (directory, _lock) = locked_cache_entry(&(file_name, text));
        let path = directory.join(file_name);
        if fs::read(&path).ok().as_deref() != Some(text.as_bytes()) {
            fs::write(&path, text).expect("a writable cache");
        }
        Self::new(path)
    }

    /// Links with `libunthread.so`.
    pub fn linked(self) -> Self {
        self.way(Way::Linked)
    }

    /// Links with `libunthread.a`.
    pub fn static_library(self) -> Self {
        self.way(Way::Static)
    }

    /// Compiles with `unthread cc` or `unthread c++`.
    pub fn instrumented(self) -> Self {
        self.way(Way::Instrumented)
    }

    pub fn clang(mut self) -> Self {
        self.clang = true;
        self
    }

    pub fn define(self, name: &str) -> Self {
        self.flags([format!("-D{name}")])
    }

    /// Adds arguments. They come last, so they override the defaults and may name libraries.
    pub fn flags(mut self, flags: impl IntoIterator<Item = impl Into<OsString>>) -> Self {
        self.flags.extend(flags.into_iter().map(Into::into));
        self
    }

    /// Builds the program unless it is up to date. The file has the stem of its source.
    pub fn build(&self) -> PathBuf {
        let (directory, _lock) = locked_cache_entry(self);
        let executable = directory.join(self.source.file_stem().expect("a file name"));
        let headers = directory.join("headers.d");
        if !self.is_fresh(&executable, &headers) {
            let unfinished = directory.join("unfinished");
            let compiler = if self.source.extension().is_some_and(|e| e == "rs") {
                fs::write(&headers, "program:").expect("a writable cache");
                self.rust_compiler()
            } else {
                self.compiler().args(["-MMD", "-MT", "program", "-MF"]).arg(&headers)
            };
            compiler.arg("-o").arg(&unfinished).limit(Duration::from_secs(300)).output().assert_status(0);
            fs::rename(unfinished, &executable).expect("a writable cache");
        }
        executable
    }

    fn way(mut self, way: Way) -> Self {
        self.way = way;
        self
    }

    /// `-DNAME` becomes `--cfg name`, and `-O2` is understood.
    fn rust_compiler(&self) -> Command {
        let translate = |flag: &OsString| match flag.to_str().and_then(|flag| flag.split_at_checked(2)) {
            Some(("-D", name)) => format!("--cfg={}", name.to_lowercase()).into(),
            Some(("-O", level)) => format!("-Copt-level={level}").into(),
            _ => flag.clone(),
        };
        command("rustc").args(["--edition", "2024", "-g"]).arg(&self.source).args(self.flags.iter().map(translate))
    }

    fn compiler(&self) -> Command {
        let (variable, wrapper, gcc, clang, standard) = if self.source.extension().is_some_and(|e| e == "c") {
            ("CC", "cc", "gcc", "clang", "-std=gnu17")
        } else {
            ("CXX", "c++", "g++", "clang++", "-std=gnu++20")
        };
        let name = if self.clang { clang } else { gcc };
        let compiler = match self.way {
            Way::Instrumented => command(bin("unthread")).arg(wrapper).env(format!("UNTHREAD_{variable}"), name),
            _ => command(name),
        };
        let compiler = compiler
            .args([standard, "-g", "-O1", "-Wall", "-Wextra", "-Werror"])
            .arg("-I")
            .arg(root().join("include"))
            .arg(&self.source);
        match self.way {
            Way::Plain | Way::Instrumented => compiler.arg("-pthread"),
            Way::Static => compiler.arg(bin("libunthread.a")),
            Way::Linked => {
                let directory = root().join("bin");
                compiler.arg(format!("-Wl,-rpath,{},--no-as-needed", directory.display())).arg(bin("libunthread.so"))
            }
        }
        .args(&self.flags)
    }

    fn is_fresh(&self, executable: &Path, headers: &Path) -> bool {
        let modified = |path: &Path| path.metadata().and_then(|data| data.modified()).ok();
        let (Some(built), Ok(rule)) = (modified(executable), fs::read_to_string(headers)) else {
            return false;
        };
        let tool = match self.way {
            Way::Plain | Way::Linked => None,
            Way::Static => Some(bin("libunthread.a")),
            Way::Instrumented => Some(bin("unthread")),
        };
        let included = rule.split_whitespace().skip(1).filter(|word| *word != "\\");
        let named = self.flags.iter().map(PathBuf::from);
        included
            .map(PathBuf::from)
            .chain(named.filter(|path| path.is_file()))
            .chain([self.source.clone()])
            .chain(tool)
            .all(|input| modified(&input).is_some_and(|changed| changed <= built))
    }
}

/// A directory for `key`, and a lock that keeps other tests out of it.
fn locked_cache_entry(key: &impl Hash) -> (PathBuf, File) {
    let mut hasher = DefaultHasher::new();
    key.hash(&mut hasher);
    let directory = root().join(format!("target/c-tests/{:016x}", hasher.finish()));
    fs::create_dir_all(&directory).expect("a writable cache");
    let lock = File::create(directory.join("lock")).expect("a writable cache");
    lock.lock().expect("a file system with locks");
    (directory, lock)
}
