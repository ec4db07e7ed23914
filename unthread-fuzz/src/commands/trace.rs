//! `unthread trace`.

use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result};
use unthread_engine::format::channel::fact;
use unthread_engine::job::{Job, Record};
use unthread_engine::model::settings::Settings;

use super::options::{CaptureArgs, ProgramArgs, SourceArgs};
use crate::events;
use crate::explain;
use crate::files;
use crate::launch::signals;
use crate::logic;
use crate::terminal;
use crate::trace;

#[derive(Debug, clap::Args)]
pub struct Args {
    #[command(flatten)]
    source: SourceArgs,
    /// What to write [default: html for FILE.html, perfetto for FILE.json, and otherwise text]
    #[arg(long, value_name = "FORMAT", ignore_case = true)]
    format: Option<Format>,
    /// Write to this file, and not to stdout
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    #[command(flatten)]
    capture: CaptureArgs,
    #[command(flatten)]
    program: ProgramArgs,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
enum Format {
    /// A line for each step
    Text,
    /// A timeline in one page, which works offline
    Html,
    /// JSON for the Perfetto trace viewer
    Perfetto,
    /// The `unthread_event`s and their order, for `unthread check`
    Poet,
}

impl Format {
    fn of_file(path: &Path) -> Option<Format> {
        match path.extension()?.to_ascii_lowercase().to_str()? {
            "html" | "htm" => Some(Format::Html),
            "json" => Some(Format::Perfetto),
            _ => None,
        }
    }
}

pub fn run(args: Args) -> Result<ExitCode> {
    let (target, plan) = args.source.load(&args.program, Settings::default())?;
    let target = args.capture.apply(target)?;
    let output = args.output.as_deref().filter(|path| path.as_os_str() != "-");
    let format = args.format.or_else(|| Format::of_file(output?)).unwrap_or(Format::Text);
    signals::catch_interruptions();
    let recording = target.record(&Job { plan, record: Record::Stacks })?;
    let ending = recording.facts.ending;
    let explained = format == Format::Html && ending.is_failure();
    let diagnostic = explained.then(|| explain::investigate(&target, &recording, args.capture.runner));
    let poet = (format == Format::Poet).then(|| events::trace(&recording)).transpose()?;
    let write = |stream: &mut dyn Write| {
        let mut out = BufWriter::new(stream);
        match format {
            Format::Text => trace::text::write(&recording, &mut out)?,
            Format::Perfetto => trace::perfetto::write(&recording, &mut out)?,
            Format::Poet => poet.iter().try_for_each(|trace| logic::write_poet(trace, &mut out))?,
            Format::Html => {
                let command = target.replay(&args.source.source(), ending);
                trace::html::write(&recording, diagnostic.as_ref(), &command, &mut out)?;
            }
        }
        out.flush()
    };
    match output {
        Some(path) => files::save_with(path, |file| write(file))?,
        None => match write(&mut io::stdout().lock()) {
            Err(error) if error.kind() == io::ErrorKind::BrokenPipe => {}
            written => written.context("cannot write the trace")?,
        },
    }
    if recording.facts.flags & fact::LOG_OVERFLOWED != 0 {
        terminal::say("warning: the run was too long for its log, so the trace lacks its last steps");
    }
    // The steps up to a divergence help to understand it, so they are written first.
    explain::check_carried_out(&recording)?;
    Ok(ExitCode::SUCCESS)
}
