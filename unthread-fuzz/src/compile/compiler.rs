//! Which compiler to run.

use std::path::Path;
use std::process::{Command, Stdio};
use std::{env, fs};

use anyhow::{Context, Result, bail};

/// Counts how many of these commands are running inside each other.
const DEPTH: &str = "UNTHREAD_COMPILER_DEPTH";
const MAX_DEPTH: u32 = 4;

#[derive(Clone, Copy, Debug)]
pub enum Language {
    C,
    Cxx,
}

impl Language {
    /// Our variable, the usual one, and the default.
    fn names(self) -> [&'static str; 3] {
        match self {
            Language::C => ["UNTHREAD_CC", "CC", "cc"],
            Language::Cxx => ["UNTHREAD_CXX", "CXX", "c++"],
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub enum Family {
    Gcc,
    Clang,
}

pub struct Compiler {
    /// The command: at least one word, and two for "ccache gcc".
    words: Vec<String>,
    language: Language,
    depth: u32,
}

impl Compiler {
    pub fn find(language: Language) -> Result<Compiler> {
        let [ours, usual, default] = language.names();
        let depth = env::var(DEPTH).ok().and_then(|depth| depth.parse().ok()).unwrap_or(0);
        if depth >= MAX_DEPTH {
            bail!("`{default}` leads back to unthread: set {ours} to the real compiler");
        }
        let words = [ours, usual].into_iter().find_map(named_by).unwrap_or_else(|| vec![default.into()]);
        Ok(Compiler { words, language, depth })
    }

    /// The variable that named the compiler is dropped, in case it is a script that runs us.
    pub fn command(&self) -> Command {
        let [ours, usual, _] = self.language.names();
        let mut command = Command::new(&self.words[0]);
        command.args(&self.words[1..]).env(DEPTH, (self.depth + 1).to_string()).env_remove(ours).env_remove(usual);
        command
    }

    pub fn family(&self) -> Result<Family> {
        if let Some(family) = self.family_by_name() {
            return Ok(family);
        }
        let answer = self.command().arg("--version").stdin(Stdio::null()).stderr(Stdio::inherit()).output();
        let answer = answer.with_context(|| self.cannot_run())?;
        if !answer.status.success() {
            bail!("`{} --version` failed", self.words.join(" "));
        }
        Ok(if String::from_utf8_lossy(&answer.stdout).contains("clang") { Family::Clang } else { Family::Gcc })
    }

    /// Tells the family from the executable's name, which saves most compilations a call of `--version`.
    fn family_by_name(&self) -> Option<Family> {
        let [program] = &self.words[..] else { return None };
        let path = if program.contains('/') {
            program.into()
        } else {
            env::split_paths(&env::var_os("PATH")?)
                .map(|directory| directory.join(program))
                .find(|path| path.is_file())?
        };
        let path = fs::canonicalize(path).ok()?;
        let name = path.file_name()?.to_str()?;
        if name.starts_with("clang") {
            Some(Family::Clang)
        } else {
            name.contains("-linux-gnu-g").then_some(Family::Gcc)
        }
    }

    pub fn cannot_run(&self) -> String {
        format!("cannot run the compiler `{}`; {} names another", self.words.join(" "), self.language.names()[0])
    }
}

/// The command in a variable, unless it is this very one, as under `make CC="unthread cc"`.
fn named_by(variable: &str) -> Option<Vec<String>> {
    let value = env::var(variable).ok()?;
    let words = if Path::new(&value).is_file() { vec![value] } else { shlex::split(&value)? };
    let is_ours = |word: &String| Path::new(word).file_name().is_some_and(|name| name == "unthread");
    (!words.is_empty() && !words.iter().any(is_ours)).then_some(words)
}
