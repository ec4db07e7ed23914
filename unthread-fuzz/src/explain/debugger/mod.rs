//! What gdb needs to repeat a run: its commands, a script that starts the program, and the run's steps in words.

use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, iter};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use tempfile::TempDir;
use unthread_engine::format::channel::VARIABLE as CHANNEL_VARIABLE;
use unthread_engine::format::report::Role;
use unthread_engine::model::ThreadId;

use super::Diagnostic;
use super::annotated::{AnnotatedTrace, Step};
use crate::launch::{Channel, FILE_VARIABLE, Recording, SCHEDULE_VARIABLE, SEED_VARIABLE, Source, Target, quote};
use crate::symbols::{RUNTIME_DIRECTORIES, RUNTIME_MODULES};

/// Tells the library that the debugger passes its signals on, and stops where the library asks.
const DEBUGGER_VARIABLE: &str = "UNTHREAD_DEBUGGER";
/// The kernel reads no more of a `#!` line.
const INTERPRETER_LINE: u64 = 256;

pub struct GdbSession {
    directory: TempDir,
    executable: PathBuf,
}

impl GdbSession {
    /// The program will stop before `step`, or else at its failure.
    pub fn prepare(
        target: &Target,
        source: &Source,
        recording: &Recording,
        diagnostic: Option<&Diagnostic>,
        step: Option<u64>,
    ) -> Result<GdbSession> {
        let traces = AnnotatedTrace::all(recording);
        let trace = traces.iter().rev().max_by_key(|trace| (trace.is_culprit, trace.threads.len(), trace.steps.len()));
        let steps = trace.map_or(0, |trace| trace.steps.len() as u64);
        ensure!(step.is_none_or(|step| step <= steps), "--step is past the end of the run, which has {steps} steps");
        let executable = interpreter(&target.program.path).unwrap_or_else(|| target.program.path.clone());
        let mut run = trace.map_or_else(|| json!({}), describe);
        run["first_stop"] = step.into();
        run["report"] = diagnostic.map(|diagnostic| diagnostic.render(false)).into();
        run["fails_here"] = trace.is_none_or(|trace| trace.is_culprit || trace.process.is_empty()).into();
        run["runtime_modules"] = RUNTIME_MODULES.into();
        run["runtime_directories"] = RUNTIME_DIRECTORIES.into();
        run["verdict"] = super::verdict(recording).into();

        let directory = TempDir::with_prefix("unthread-debug-").context("cannot make a temporary directory")?;
        let path = |name| directory.path().join(name);
        let write = || -> Result<()> {
            io::copy(&mut target.input.reader()?, &mut File::create(path("input"))?)?;
            // A copy, since the file may be a pipe, or be replaced while gdb is open.
            let choices = match (source, super::followed(recording)) {
                (Source::Seed(seed), _) => (SEED_VARIABLE, seed.to_string().into()),
                (_, schedule) => {
                    fs::write(path("schedule"), schedule.cloned().unwrap_or_default().to_string())?;
                    (SCHEDULE_VARIABLE, path("schedule").into())
                }
            };
            fs::write(path("start.sh"), starter(target, choices, &path("input"))?)?;
            fs::write(path("run.json"), run.to_string())?;
            Ok(fs::write(path("commands.py"), include_str!("commands.py"))?)
        };
        write().context("cannot write the files for gdb")?;
        Ok(GdbSession { directory, executable })
    }

    /// Adds the arguments with which gdb loads the program and runs it to its first stop.
    pub fn configure(&self, gdb: &mut Command) {
        // gdb starts the program through $SHELL, in that shell's syntax.
        gdb.env("SHELL", "/bin/sh").arg("-q").arg("-x").arg(self.directory.path().join("commands.py"));
        gdb.arg("-se").arg(&self.executable).args(["-ex", "unthread start"]);
    }
}

/// What runs a script.
fn interpreter(program: &Path) -> Option<PathBuf> {
    let mut head = Vec::new();
    File::open(program).ok()?.take(INTERPRETER_LINE).read_to_end(&mut head).ok()?;
    let word = head.strip_prefix(b"#!")?.trim_ascii_start().split(u8::is_ascii_whitespace).next()?;
    Some(OsStr::from_bytes(word).into())
}

/// The shell script that becomes the program, so that only the program is preloaded, and never gdb.
fn starter(target: &Target, choices: (&'static str, OsString), input: &Path) -> Result<String> {
    let mut variables = target.control_variables(&Channel::new(0, None)?);
    // Without a channel, a replay leaves nothing behind that would have to be cleared for the next.
    variables.extend([CHANNEL_VARIABLE, SEED_VARIABLE, FILE_VARIABLE, SCHEDULE_VARIABLE].map(|name| (name, None)));
    variables.extend([(choices.0, Some(choices.1)), (DEBUGGER_VARIABLE, Some("true".into()))]);
    variables.extend(["SHELL", "LINES", "COLUMNS"].map(|changed_by_gdb| (changed_by_gdb, env::var_os(changed_by_gdb))));
    let settings = variables.into_iter().map(|(name, value)| match value {
        Some(value) => format!("export {name}={}\n", quote(value)),
        None => format!("unset {name}\n"),
    });
    let words: Vec<String> = target.program.words.iter().map(quote).collect();
    Ok(settings.chain(iter::once(format!("exec {} < {}\n", words.join(" "), quote(input)))).collect())
}

fn describe(trace: &AnnotatedTrace) -> Value {
    let step = |step: &Step, words: String| json!([step.thread.0, words, trace.place(step)]);
    let threads =
        (0..).zip(&trace.threads).map(|(id, thread)| json!([thread.path.to_string(), trace.title(ThreadId(id))]));
    let annotations =
        trace.report.annotations.iter().filter(|annotation| matches!(annotation.role, Role::Culprit | Role::Waiting));
    json!({
        "process": trace.process,
        "threads": threads.collect::<Value>(),
        "steps": trace.steps.iter().map(|taken| step(taken, trace.account(taken))).collect::<Value>(),
        "pending": trace.pending.iter().map(|next| step(next, trace.intent(next))).collect::<Value>(),
        "clues": annotations.map(|annotation| json!([annotation.thread.0, trace.predicate(annotation)])).collect::<Value>(),
    })
}
