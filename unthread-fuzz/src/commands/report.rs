//! `unthread report`.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result, bail};
use serde_json::Value;

use crate::files;
use crate::summary::suite::SuiteSummary;
use crate::summary::{Merged, Saved, Summary, merge, parse};
use crate::terminal;

const MAX_BYTES: usize = 1 << 30;
/// How many shards a message lists.
const LISTED: usize = 20;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// What `test`, `fuzz` or `explore` printed with `--json` for each shard
    #[arg(value_name = "FILE.json", required = true)]
    results: Vec<PathBuf>,
    /// Print one JSON object on stdout, and nothing else there
    #[arg(long)]
    json: bool,
    /// Also write the result to this file as JUnit XML
    #[arg(long, value_name = "FILE")]
    junit: Option<PathBuf>,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let (mut searches, mut suites) = (Vec::new(), Vec::new());
    for path in &args.results {
        let name = path.display().to_string();
        match parse(&files::read(path, MAX_BYTES)?).context(name.clone())? {
            Saved::Search(search) => searches.push((name, *search)),
            Saved::Suite(suite) => suites.push((name, *suite)),
        }
    }
    if let Some((suite, _)) = suites.first() {
        if let Some((search, _)) = searches.first() {
            bail!("{suite} and {search} are not of the same search: they differ in the command");
        }
        let total = SuiteSummary::merge(&suites)?;
        return Ok(total.publish(&coverage(&total.merged, false), args.json, args.junit.as_deref())?.into());
    }
    let total = merge(&searches)?;
    total.warnings.iter().for_each(|warning| terminal::say(format_args!("warning: {warning}")));
    total.failures.iter().for_each(|failure| terminal::show(failure.text() + "\n"));
    let mut lines = coverage(&total.merged, total.complete == Some(true));
    lines.extend(["bounds", "not_covered"].into_iter().filter_map(|field| caveats(&total, field)));
    total.publish(&lines, args.json, args.junit.as_deref())?;
    Ok(total.status().into())
}

/// The line for a field that qualifies the verdict of an exhaustive search.
fn caveats(total: &Summary, field: &str) -> Option<String> {
    let phrases: Vec<&str> = total.extra.get(field)?.as_object()?.values().filter_map(Value::as_str).collect();
    (!phrases.is_empty()).then(|| format!("{}: {}", field.replace('_', " "), terminal::printable(&phrases.join("; "))))
}

/// `is_complete` says that an exhaustive search left nothing out.
fn coverage(merged: &Option<Merged>, is_complete: bool) -> Vec<String> {
    let Some(merged @ Merged { shards, missing, unfinished }) = merged else { return Vec::new() };
    let gap = |(what, indexes): (&str, &Vec<u32>)| {
        let listed: Vec<_> = indexes.iter().take(LISTED).map(|index| format!("{index}/{shards}")).collect();
        let more = if indexes.len() > LISTED { format!(" and {} more", indexes.len() - LISTED) } else { String::new() };
        (!indexes.is_empty()).then(|| format!("the search is incomplete; {what} shards: {}{more}", listed.join(", ")))
    };
    match merged.is_whole() {
        true if is_complete => vec![format!("the search is complete: all {shards} shards are there and complete")],
        false => [("missing", missing), ("unfinished", unfinished)].into_iter().filter_map(gap).collect(),
        true => vec![format!("all {shards} shards are there")],
    }
}
