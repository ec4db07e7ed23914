//! The folder and the variables that a build system gives to a test.

use std::collections::BTreeMap;
use std::env;
use std::ffi::{OsStr, OsString};
use std::path::PathBuf;
use std::process::Command;

use super::quote;

/// How a program's environment differs from the driver's own.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Environment {
    pub directory: Option<PathBuf>,
    /// `None` removes a variable.
    pub variables: BTreeMap<OsString, Option<OsString>>,
}

impl Environment {
    /// The value that the program would see.
    pub fn get(&self, name: &str) -> Option<OsString> {
        self.variables.get(OsStr::new(name)).cloned().unwrap_or_else(|| env::var_os(name))
    }

    pub fn set(&mut self, name: &str, value: impl Into<OsString>) {
        self.variables.insert(name.into(), Some(value.into()));
    }

    /// The value of a list such as `PATH`, with `first` put before its other members.
    pub fn prepended(&self, list: &str, first: impl Into<OsString>) -> OsString {
        let mut value = first.into();
        if let Some(rest) = self.get(list).filter(|rest| !rest.is_empty()) {
            value.push(":");
            value.push(rest);
        }
        value
    }

    pub fn apply(&self, command: &mut Command) {
        if let Some(directory) = &self.directory {
            command.current_dir(directory).env("PWD", directory);
        }
        for (name, value) in &self.variables {
            match value {
                Some(value) => command.env(name, value),
                None => command.env_remove(name),
            };
        }
    }

    /// The words that give a shell command this environment; none if it is the driver's own.
    pub(super) fn shell_prefix(&self) -> Vec<String> {
        let mut words = Vec::from_iter((*self != Environment::default()).then(|| "env".into()));
        words.extend(self.directory.iter().map(|directory| format!("-C {}", quote(directory))));
        let removed = self.variables.iter().filter(|(_, value)| value.is_none());
        words.extend(removed.map(|(name, _)| format!("-u {}", quote(name))));
        let assignment = |(name, value): (_, &Option<_>)| Some(format!("{}={}", quote(name), quote(value.as_ref()?)));
        words.extend(self.variables.iter().filter_map(assignment));
        words
    }
}
