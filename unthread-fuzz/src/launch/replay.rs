//! Shell commands that repeat a run.

use std::env;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{self, Path, PathBuf};

use unthread_engine::format::ending::{DEFAULT_OFFSET, Ending};
use unthread_engine::format::seed::Seed;
use unthread_engine::model::settings::format_duration;

use super::program::locate;
use super::{OFFSET_VARIABLE, Target};

/// What fixes a run's choices, as a user names it.
#[derive(Clone, Debug)]
pub enum Source {
    Seed(Seed),
    Schedule(PathBuf),
}

impl Target {
    /// The command that repeats a run with this ending.
    pub fn replay(&self, source: &Source, ending: Ending) -> String {
        let timeout = format_duration(self.timeout.as_nanos() as u64);
        self.command_line("run", source, &if ending == Ending::TimedOut { vec!["--timeout", &timeout] } else { vec![] })
    }

    /// The command for a subcommand, such as `trace`, on the same run. `options` are not quoted.
    pub fn command_line(&self, subcommand: &str, source: &Source, options: &[&str]) -> String {
        let mut words = self.environment.shell_prefix();
        // A command that changes its folder needs absolute paths.
        let moves = self.environment.directory.is_some();
        let reachable = |path: &Path| path::absolute(path).ok().filter(|_| moves).unwrap_or_else(|| path.into());
        let own = own_command();
        let own = if own.components().count() > 1 { reachable(&own) } else { own };
        if self.offset != DEFAULT_OFFSET {
            words.push(format!("{OFFSET_VARIABLE}={}", self.offset));
        }
        words.extend([quote(own), subcommand.into()]);
        match source {
            // A schedule file holds its settings.
            Source::Schedule(path) if reachable(path).as_os_str().as_bytes().starts_with(b"-") => {
                words.push(format!("--schedule={}", quote(path)));
            }
            Source::Schedule(path) => words.push(format!("--schedule {}", quote(reachable(path)))),
            Source::Seed(seed) => {
                words.push(format!("--seed {seed}"));
                words.extend(self.settings.changed().into_iter().map(|(name, _, value)| match value.as_str() {
                    "false" => format!("--no-{name}"),
                    "true" => format!("--{name}"),
                    _ => format!("--{name} {value}"),
                }));
                words.extend(
                    self.suppressions.as_ref().map(|file| format!("--suppressions={}", quote(reachable(&file.path)))),
                );
            }
        }
        words.extend(self.property.as_ref().and_then(|property| property.option()));
        words.extend(options.iter().copied().chain(["--"]).map(String::from));
        words.extend(self.program.words.iter().map(quote));
        words.extend(self.input.redirection().map(|path| format!("< {}", quote(path))));
        words.join(" ")
    }
}

/// `unthread` as the user called it, if that name leads here, and otherwise by its full path.
fn own_command() -> PathBuf {
    let own = env::current_exe().unwrap_or_default().with_file_name("unthread");
    let called = PathBuf::from(env::args_os().next().unwrap_or_default()).with_file_name("unthread");
    let found = locate(called.as_os_str()).ok().and_then(|path| path.canonicalize().ok());
    if found.as_ref() == Some(&own) { called } else { own }
}

/// A word that any POSIX shell reads back as these bytes, and that holds no control character but a line end.
pub fn quote(word: impl AsRef<OsStr>) -> String {
    let bytes = word.as_ref().as_bytes();
    if !bytes.is_empty() && bytes.iter().all(|byte| byte.is_ascii_alphanumeric() || b"_-+./:,@%=".contains(byte)) {
        return String::from_utf8_lossy(bytes).into_owned();
    }
    let escaped = |bytes: &[u8]| {
        let octal: String = bytes.iter().map(|byte| format!("\\{byte:03o}")).collect();
        format!("'\"$(printf '{octal}')\"'")
    };
    let mut quoted = String::from("'");
    for chunk in bytes.utf8_chunks() {
        for character in chunk.valid().chars() {
            match character {
                '\'' => quoted += r"'\''",
                _ if character.is_control() && character != '\n' => {
                    quoted += &escaped(character.to_string().as_bytes())
                }
                _ => quoted.push(character),
            }
        }
        if !chunk.invalid().is_empty() {
            quoted += &escaped(chunk.invalid());
        }
    }
    quoted + "'"
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use super::*;

    #[test]
    fn a_shell_reads_back_every_byte() {
        let mut words: Vec<Vec<u8>> = (1..=u8::MAX).flat_map(|byte| [vec![byte], vec![b'a', byte, byte]]).collect();
        words.extend(["", "$(exit 1)", "it's \"é\"\n", "~", "a b"].map(Vec::from));
        let quoted: Vec<_> = words.iter().map(|word| quote(OsStr::from_bytes(word))).collect();
        let shell = Command::new("sh").arg("-c").arg(format!("printf '%s\\0' {}", quoted.join(" "))).output().unwrap();
        assert_eq!(shell.stdout, [words.join(&0), vec![0]].concat());
    }
}
