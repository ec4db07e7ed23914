//! What the library knows about the end of a run. It holds addresses; the driver turns them into names and lines.

use alloc::format;
use alloc::string::String;
use alloc::vec::Vec;
use core::fmt;

use serde::{Deserialize, Serialize};

use crate::model::{ThreadId, ThreadPath};

/// What an annotation is evidence of.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Role {
    /// The operation, access or crash that ended the run.
    Culprit,
    /// A thread that cannot go on.
    Waiting,
    /// Where a lock that somebody waits for was taken.
    Holding,
    /// The earlier of two accesses that conflict.
    Earlier,
    Allocated,
    Freed,
}

/// Something in the program's memory that an annotation is about.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Object {
    /// "mutex", "variable" and so on.
    pub noun: String,
    pub address: u64,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Annotation {
    pub role: Role,
    pub thread: ThreadId,
    /// What the thread does, without its name; the first `{}` stands for the object if there is one.
    pub text: String,
    pub object: Option<Object>,
    /// Return addresses, innermost first. An address that is not one is given plus 1.
    pub stack: Vec<u64>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ThreadInfo {
    pub path: ThreadPath,
    /// From `pthread_setname_np`; empty if it has none.
    pub name: String,
    pub routine: u64,
    /// The bounds of its stack, if it still has one.
    pub stack: (u64, u64),
}

impl fmt::Display for ThreadInfo {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "thread {}", self.path)?;
        if self.name.is_empty() { Ok(()) } else { write!(out, " {:?}", self.name) }
    }
}

/// A loaded ELF file.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Module {
    pub path: Vec<u8>,
    /// What was added to the file's addresses.
    pub bias: u64,
    pub start: u64,
    pub end: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Report {
    /// One line, such as "deadlock: no thread can run". Empty for a process that simply ended.
    pub headline: String,
    pub annotations: Vec<Annotation>,
    /// Remedies, a line each.
    pub help: Vec<String>,
    /// Indexed by thread id.
    pub threads: Vec<ThreadInfo>,
    pub modules: Vec<Module>,
}

impl Report {
    pub fn new(headline: impl Into<String>) -> Report {
        Report { headline: headline.into(), ..Report::default() }
    }

    /// An annotation as a sentence, with `object` as the object's name.
    pub fn sentence(&self, annotation: &Annotation, object: &str) -> String {
        let text = if annotation.object.is_some() {
            annotation.text.replacen("{}", object, 1)
        } else {
            annotation.text.clone()
        };
        match self.threads.get(annotation.thread.index()) {
            Some(thread) => format!("{thread} {text}"),
            None => text,
        }
    }
}

/// The plain report. Objects are numbered as they come, so that it reads the same wherever they are in memory.
impl fmt::Display for Report {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}", self.headline)?;
        let mut numbers = crate::Map::default();
        for annotation in &self.annotations {
            let name = annotation.object.as_ref().map_or_else(String::new, |object| {
                let next = numbers.len() + 1;
                format!("{} #{}", object.noun, numbers.entry(object.address).or_insert(next))
            });
            write!(out, "\n  {}", self.sentence(annotation, &name))?;
        }
        self.help.iter().try_for_each(|line| write!(out, "\n  help: {line}"))
    }
}
