//! `unthread check`.

use std::fmt::Display;
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, ensure};

use crate::files;
use crate::logic::log::{Categories, Category, Log, Output};
use crate::logic::report::{Json, event_line, truth, witness_lines};
use crate::logic::{DEFAULT_MAX_WIDTH, Formula, Outcome, Sweep, TooWide, Trace, picture, read_poet};

#[derive(Debug, clap::Args)]
#[command(group = clap::ArgGroup::new("what").required(true).args(["property", "formula"]))]
pub struct Args {
    /// The trace, in PoET's JSON format; `-` is standard input
    #[arg(short, long, value_name = "FILE")]
    trace: PathBuf,
    /// A file with the formula
    #[arg(short, long, value_name = "FILE")]
    property: Option<PathBuf>,
    /// The formula itself, such as 'AH !(a & b)'
    #[arg(long, value_name = "TEXT")]
    formula: Option<String>,
    /// Print one JSON object on stdout, and nothing else there
    #[arg(long)]
    json: bool,
    /// Draw the lattice of cuts into output/lattice.svg
    #[arg(short, long)]
    visual: bool,
    /// Draw the lattice of cuts into this file
    #[arg(long, value_name = "FILE")]
    svg: Option<PathBuf>,
    /// Refuse a lattice with more cuts than this in one level
    #[arg(long, value_name = "N", default_value_t = DEFAULT_MAX_WIDTH as u32)]
    #[arg(value_parser = clap::value_parser!(u32).range(1..=1 << 30))]
    max_width: u32,
    /// Forget the cuts that cannot be extended (always done)
    #[arg(short, long)]
    reduce: bool,
    /// The same as --output-level=debug
    #[arg(short, long)]
    debug: bool,
    /// Print totals and times, as --output-level=experiment does
    #[arg(short, long)]
    experiment: bool,
    /// What to print
    #[arg(long, value_name = "LEVEL", default_value = "default", ignore_case = true)]
    output_level: Level,
    /// Write the log to this file
    #[arg(long, value_name = "FILE")]
    log_file: Option<PathBuf>,
    /// Log only these, comma-separated: GENERAL, PARSER, TRACE, EVENT, STATE, VC, PCTL, PERF, VISUAL, ERROR; or `none`
    #[arg(long, value_name = "LIST", value_parser = Categories::parse)]
    log_categories: Option<Categories>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
#[value(rename_all = "snake_case")]
enum Level {
    /// Only the exit status tells the verdict
    Nothing,
    /// Totals, the time for each event, and the verdict
    Experiment,
    /// The witness and the verdict
    Default,
    /// After each event, the cut of all events so far and the formula's value there
    MaxState,
    /// Also every cut, and the log
    Debug,
}

impl Args {
    fn level(&self) -> Level {
        match self.output_level {
            _ if self.debug => Level::Debug,
            Level::Default if self.experiment => Level::Experiment,
            level => level,
        }
    }

    fn svg_path(&self) -> Option<&Path> {
        self.svg.as_deref().or(self.visual.then_some(Path::new("output/lattice.svg")))
    }

    fn protect_inputs(&self) -> Result<()> {
        let identity =
            |path: &Path| fs::metadata(path).ok().filter(|file| file.is_file()).map(|file| (file.dev(), file.ino()));
        let inputs: Vec<_> = self.property.iter().chain([&self.trace]).filter_map(|path| identity(path)).collect();
        for path in self.log_file.as_deref().into_iter().chain(self.svg_path()) {
            let is_input = identity(path).is_some_and(|file| inputs.contains(&file));
            ensure!(!is_input, "{} is an input, and would be overwritten", path.display());
        }
        Ok(())
    }

    fn open_log(&self) -> Result<Log> {
        let mut outputs = Vec::new();
        if let Some(path) = &self.log_file {
            outputs.push(Output::new(File::create(path).with_context(|| format!("cannot write {}", path.display()))?));
        }
        if self.level() == Level::Debug
            || (self.log_categories.is_some() && self.log_file.is_none() && self.level() != Level::Nothing)
        {
            outputs.push(Output::new(io::stderr()));
        }
        Ok(Log { categories: self.log_categories.clone().unwrap_or_else(Categories::all), outputs })
    }
}

pub fn run(args: Args) -> Result<ExitCode> {
    args.protect_inputs()?;
    let mut checker =
        Checker { args: &args, out: Output::new(io::stdout()), log: args.open_log()?, warnings: Vec::new() };
    let verdict = checker.judge();
    if let Err(error) = &verdict {
        checker.log.line(Category::Error, format_args!("{error:#}"));
    }
    let logged = checker.log.finish().context("cannot write the log");
    checker.out.finish().context("cannot write the result")?;
    let verdict = verdict?;
    logged?;
    Ok(ExitCode::from(u8::from(!verdict)))
}

struct Checker<'a> {
    args: &'a Args,
    out: Output,
    log: Log,
    warnings: Vec<String>,
}

impl Checker<'_> {
    fn judge(&mut self) -> Result<bool> {
        let started = Instant::now();
        let formula = match &self.args.property {
            Some(path) => Formula::read(path)?,
            None => Formula::parse(self.args.formula.as_deref().unwrap_or_default()).context("--formula")?,
        };
        self.log.line(Category::Parser, "the formula is well formed");
        let trace = self.read_trace()?;
        self.log.line(Category::Trace, format_args!("{} events of {} processes", trace.len(), trace.processes()));
        self.log.line(Category::Perf, format_args!("the input is read after {:.3?}", started.elapsed()));

        let outcome = self.sweep(&trace, &formula).map_err(|error| anyhow!("{error}; --max-width raises the limit"))?;
        self.log.line(Category::State, format_args!("{} cuts, at most {} in one level", outcome.cuts, outcome.width));
        self.log.line(Category::Perf, format_args!("the verdict is known after {:.3?}", started.elapsed()));
        self.log.line(Category::Pctl, format_args!("the formula is {} in the full cut", truth(outcome.verdict)));
        for name in &outcome.unmentioned {
            self.warn(format!("the trace never mentions the proposition `{name}`, so it is false everywhere"));
        }
        if let Some(path) = self.args.svg_path() {
            self.draw(path, &trace, &formula, &outcome)?;
        }
        self.report(&trace, &outcome);
        Ok(outcome.verdict)
    }

    fn read_trace(&mut self) -> Result<Trace> {
        let path = &self.args.trace;
        let (trace, warnings) = if path == Path::new("-") {
            read_poet(io::stdin()).context("standard input")?
        } else {
            let file = File::open(path).map_err(Into::into);
            file.and_then(read_poet).with_context(|| path.display().to_string())?
        };
        warnings.into_iter().for_each(|warning| self.warn(warning));
        Ok(trace)
    }

    fn warn(&mut self, warning: String) {
        self.log.line(Category::General, format_args!("warning: {warning}"));
        self.note(format_args!("warning: {warning}"));
        self.warnings.push(warning);
    }

    fn note(&mut self, text: impl Display) {
        self.log.flush();
        // The verdict matters more than a closed stderr.
        _ = writeln!(io::stderr(), "unthread: {text}");
    }

    fn print(&mut self, text: impl Display) {
        if !self.args.json && self.args.level() != Level::Nothing {
            self.out.line(text);
        }
    }

    /// Each level of the lattice adds one event, so what PoET reports for an event is reported for a level.
    fn sweep(&mut self, trace: &Trace, formula: &Formula) -> Result<Outcome, TooWide> {
        let level = self.args.level();
        let timed = level == Level::Experiment || self.args.experiment;
        let mut sweep = Sweep::new(trace, formula, self.args.max_width as usize);
        if level == Level::Default && !self.log.wants(Category::Event) && !self.log.wants(Category::Vc) {
            return sweep.finish();
        }
        let (mut slowest, mut fastest, mut total) = (Duration::ZERO, Duration::MAX, Duration::ZERO);
        let mut counts = vec![0; trace.processes()];
        self.list_cuts(&sweep);
        for event in trace.events() {
            let started = timed.then(Instant::now);
            sweep.advance(|_, _, _| {})?;
            if let Some(time) = started.map(|started| started.elapsed()) {
                (slowest, fastest, total) = (slowest.max(time), fastest.min(time), total + time);
            }
            event.processes().for_each(|process| counts[process] += 1);
            self.log.line(Category::Event, event_line(trace, event));
            self.log.line(Category::Vc, format_args!("delivered so far: {counts:?}"));
            self.list_cuts(&sweep);
            if level == Level::MaxState
                && let Some(top) = sweep.find(&counts)
            {
                self.print(format_args!(
                    "{} -> {} {}",
                    event_line(trace, event),
                    sweep.cut(top),
                    truth(sweep.holds(top))
                ));
            }
        }
        let outcome = sweep.finish()?;
        if timed {
            self.print(format_args!("[TOTAL_EVENTS]: {}", trace.len()));
            self.print(format_args!("[TOTAL_STATES]: {}", outcome.cuts));
            let mean = total / trace.len().max(1) as u32;
            for (name, time) in [("MAX", slowest), ("MIN", fastest.min(slowest)), ("AVG", mean)] {
                self.print(format_args!("[{name}_EVENT_TIME]: {:.9} s", time.as_secs_f64()));
            }
        }
        Ok(outcome)
    }

    fn list_cuts(&mut self, sweep: &Sweep) {
        if self.args.level() == Level::Debug {
            for index in 0..sweep.width() {
                self.print(format_args!("[CUT]: {} {}", sweep.cut(index), truth(sweep.holds(index))));
            }
        }
    }

    fn draw(&mut self, path: &Path, trace: &Trace, formula: &Formula, outcome: &Outcome) -> Result<()> {
        let graph = picture::lattice(trace, formula, outcome)?;
        if (graph.nodes.len() as u64) < outcome.cuts {
            self.warn(format!("the drawing has only the first {} of {} cuts", graph.nodes.len(), outcome.cuts));
        }
        files::save(path, graph.to_string())?;
        self.log.line(Category::Visual, format_args!("{} cuts and {} edges", graph.nodes.len(), graph.edges.len()));
        self.print(format_args!("[LATTICE]: {}", path.display()));
        Ok(())
    }

    fn report(&mut self, trace: &Trace, outcome: &Outcome) {
        let verdict = format!("[FINAL VERDICT]: {}", truth(outcome.verdict));
        self.log.line(Category::General, &verdict);
        self.log.flush();
        if self.args.json {
            let json = Json::new(trace, outcome, &self.warnings);
            self.out.write(|writer| Ok(serde_json::to_writer(writer, &json)?));
            return self.out.line("");
        }
        if let (Level::Default | Level::Debug, Some(witness)) = (self.args.level(), &outcome.witness) {
            self.print(witness_lines(trace, witness));
        }
        if self.args.level() != Level::MaxState {
            self.print(verdict);
        }
    }
}
