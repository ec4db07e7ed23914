//! What gdb needs to repeat a run: its commands, a script that starts the program, and the run's steps in words.

use std::collections::BTreeSet;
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
use unthread_engine::format::channel::{VARIABLE as CHANNEL_VARIABLE, fact};
use unthread_engine::format::report::{Annotation, Role};
use unthread_engine::model::{OpKind, ThreadId};

use super::Diagnostic;
use super::annotated::{AnnotatedTrace, Step};
use crate::launch::{Channel, FILE_VARIABLE, Recording, SCHEDULE_VARIABLE, SEED_VARIABLE, Source, Target, quote};
use crate::symbols::{RUNTIME_DIRECTORIES, RUNTIME_MODULES};
use crate::terminal;

/// Tells the library that the debugger passes its signals on, and stops where the library asks.
const DEBUGGER_VARIABLE: &str = "UNTHREAD_DEBUGGER";
/// Tells the library to patch the code, since breakpoints cannot stand in for all the probes of this run.
const PATCHES_VARIABLE: &str = "UNTHREAD_DEBUGGER_PATCHES";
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
        let traces: Vec<_> = AnnotatedTrace::all(recording).into_iter().filter(|trace| !trace.is_order()).collect();
        let trace = traces.iter().rev().max_by_key(|trace| (trace.is_culprit, trace.threads.len(), trace.steps.len()));
        let steps = trace.map_or(0, |trace| trace.steps.len() as u64);
        ensure!(step.is_none_or(|step| step <= steps), "--step is past the end of the run, which has {steps} steps");
        let executable = interpreter(&target.program.path).unwrap_or_else(|| target.program.path.clone());
        let mut run = trace.map_or_else(|| json!({}), describe);
        let is_instrumented = recording.facts.flags & fact::INSTRUMENTED != 0;
        let probed: Vec<_> = traces.iter().filter(|_| !is_instrumented).map(probed_instructions).collect();
        // gdb's breakpoints are only in the process that it shows.
        let shown = trace.filter(|_| !is_instrumented).map(probed_instructions).unwrap_or_default();
        let patches = probed.iter().filter(|set| !set.is_empty()).count() > usize::from(!shown.is_empty())
            || recording.facts.flags & fact::COUNTED_ROUNDS != 0;
        if patches {
            terminal::say("warning: this run needs its code patched, and a breakpoint in a patched function breaks it");
        }
        run["probes"] = shown.into_iter().filter(|_| !patches).collect();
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
            fs::write(path("start.sh"), starter(target, choices, patches, &path("input"))?)?;
            fs::write(path("run.json"), run.to_string())?;
            fs::write(path("probes.py"), include_str!("probes.py"))?;
            Ok(fs::write(path("commands.py"), include_str!("commands.py"))?)
        };
        write().context("cannot write the files for gdb")?;
        Ok(GdbSession { directory, executable })
    }

    /// Adds the arguments with which gdb loads the program and runs it to its first stop.
    pub fn configure(&self, gdb: &mut Command) {
        // gdb starts the program through $SHELL, in that shell's syntax.
        let import =
            format!("python import sys; sys.path.insert(0, {})", json!(self.directory.path().to_string_lossy()));
        gdb.env("SHELL", "/bin/sh")
            .args(["-q", "-iex", &import])
            .arg("-x")
            .arg(self.directory.path().join("commands.py"));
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
fn starter(target: &Target, choices: (&'static str, OsString), patches: bool, input: &Path) -> Result<String> {
    let mut variables = target.control_variables(&Channel::new(0, None)?);
    // Without a channel, a replay leaves nothing behind that would have to be cleared for the next.
    variables.extend([CHANNEL_VARIABLE, SEED_VARIABLE, FILE_VARIABLE, SCHEDULE_VARIABLE].map(|name| (name, None)));
    variables.extend([(choices.0, Some(choices.1)), (DEBUGGER_VARIABLE, Some("true".into()))]);
    variables.push((PATCHES_VARIABLE, patches.then(|| "true".into())));
    variables.extend(["SHELL", "LINES", "COLUMNS"].map(|changed_by_gdb| (changed_by_gdb, env::var_os(changed_by_gdb))));
    let settings = variables.into_iter().map(|(name, value)| match value {
        Some(value) => format!("export {name}={}\n", quote(value)),
        None => format!("unset {name}\n"),
    });
    let words: Vec<String> = target.program.words.iter().map(quote).collect();
    Ok(settings.chain(iter::once(format!("exec {} < {}\n", words.join(" "), quote(input)))).collect())
}

/// The instructions whose probes took a step, or found a use of freed memory. Each site is given plus 1.
fn probed_instructions(trace: &AnnotatedTrace) -> BTreeSet<u64> {
    let is_access = |step: &&Step| matches!(step.op.kind, OpKind::Read | OpKind::Write | OpKind::Update);
    let steps = trace.steps.iter().chain(&trace.pending).filter(is_access).map(|step| step.op.site);
    let uses_freed = |annotation: &&Annotation| annotation.text.contains(" byte") && annotation.role == Role::Culprit;
    let culprits = trace.report.annotations.iter().filter(uses_freed).filter_map(|annotation| annotation.stack.first());
    steps.chain(culprits.copied()).filter(|site| !trace.library_calls.contains(site)).map(|site| site - 1).collect()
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
