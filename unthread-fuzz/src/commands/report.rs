//! `unthread report`.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result};

use crate::files;
use crate::summary::{Merged, Summary, merge, parse};
use crate::terminal;

const MAX_BYTES: usize = 1 << 30;
/// How many shards a message lists.
const LISTED: usize = 20;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// What `fuzz --json` or `explore --json` printed for each shard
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
    let load = |path: &PathBuf| {
        let name = path.display().to_string();
        Ok((name.clone(), parse(&files::read(path, MAX_BYTES)?).context(name)?))
    };
    let total = merge(&args.results.iter().map(load).collect::<Result<Vec<_>>>()?)?;
    total.warnings.iter().for_each(|warning| terminal::say(format_args!("warning: {warning}")));
    total.failures.iter().for_each(|failure| terminal::show(failure.text() + "\n"));
    total.publish(&coverage(&total), args.json, args.junit.as_deref())?;
    Ok(total.status().into())
}

fn coverage(total: &Summary) -> Vec<String> {
    let Some(Merged { shards, missing, unfinished }) = &total.merged else { return Vec::new() };
    let gap = |(what, indexes): (&str, &Vec<u32>)| {
        let listed: Vec<_> = indexes.iter().take(LISTED).map(|index| format!("{index}/{shards}")).collect();
        let more = if indexes.len() > LISTED { format!(" and {} more", indexes.len() - LISTED) } else { String::new() };
        (!indexes.is_empty()).then(|| format!("the search is incomplete; {what} shards: {}{more}", listed.join(", ")))
    };
    match total.complete {
        Some(true) => vec![format!("the search is complete: all {shards} shards are there and complete")],
        Some(false) => [("missing", missing), ("unfinished", unfinished)].into_iter().filter_map(gap).collect(),
        None => vec![format!("all {shards} shards are there")],
    }
}
