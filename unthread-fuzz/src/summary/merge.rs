//! One result from those of several shards.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::suite::{self, SuiteSummary};
use super::{ALL_DROPPED, FORMAT, Outcome, Summary};
use crate::shard::Shard;

/// Counts that cannot be added up, as shards may see the same schedules.
const PER_SHARD: [&str; 2] = ["distinct_schedules", "last_new_schedule"];

/// Which shards a result covers.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Merged {
    pub shards: u32,
    pub missing: Vec<u32>,
    /// The shards that a limit, a failure or a signal stopped before their end.
    pub unfinished: Vec<u32>,
}

impl Merged {
    pub fn is_whole(&self) -> bool {
        self.missing.is_empty() && self.unfinished.is_empty()
    }
}

/// What a command's `--json` printed.
pub enum Saved {
    Search(Box<Summary>),
    Suite(Box<SuiteSummary>),
}

pub fn parse(bytes: &[u8]) -> Result<Saved> {
    let bytes = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes);
    ensure!(!bytes.trim_ascii().is_empty(), "it is empty: its search has not ended, or could not start");
    let value: Value = serde_json::from_slice(bytes).context("it is not what `--json` prints")?;
    match value["format"].as_u64() {
        Some(format) if format == u64::from(FORMAT) => {}
        Some(format) => bail!("it has format {format}, and this version reads format {FORMAT}"),
        None => bail!("it is not what `--json` prints: there is no `format`"),
    }
    let saved = match value["command"] == suite::COMMAND {
        true => SuiteSummary::deserialize(value).map(|suite| Saved::Suite(Box::new(suite))),
        false => Summary::deserialize(value).map(|search| Saved::Search(Box::new(search))),
    };
    let saved = saved.context("it is not what `--json` prints")?;
    let (merged, shard) = match &saved {
        Saved::Search(search) => (&search.merged, search.shard),
        Saved::Suite(suite) => (&suite.merged, suite.shard),
    };
    ensure!(merged.is_none(), "it is a merged result; give the results of the shards themselves");
    if let Some(Shard { index, count }) = shard {
        Shard::new(index, count).map_err(anyhow::Error::msg)?;
    }
    Ok(saved)
}

/// The results of different shards of one search.
pub(super) struct Shards<'a, Part> {
    /// In the order of their shards; at least one.
    pub parts: Vec<&'a Part>,
    pub merged: Merged,
}

impl<'a, Part> Shards<'a, Part> {
    /// Each result comes with the name of its file. `difference` says why two are not of the same search.
    pub fn of(
        results: &'a [(String, Part)],
        shard: fn(&Part) -> Option<Shard>,
        difference: fn(&Part, &Part) -> Option<&'static str>,
        is_unfinished: fn(&Part) -> bool,
    ) -> Result<Self> {
        let (first_name, first) = results.first().context("there are no results")?;
        let shard_of = |part: &Part| shard(part).unwrap_or(Shard::WHOLE);
        let count = shard_of(first).count;
        let mut shards = BTreeMap::new();
        for (name, part) in results {
            if let Some(what) =
                difference(first, part).or((shard_of(part).count != count).then_some("the number of shards"))
            {
                bail!("{first_name} and {name} are not of the same search: they differ in {what}");
            }
            if let Some((other, _)) = shards.insert(shard_of(part).index, (name, part)) {
                bail!("{other} and {name} are both shard {}", shard_of(part));
            }
        }
        let missing = (0..count).filter(|index| !shards.contains_key(index)).collect();
        let unfinished = shards.iter().filter(|(_, (_, part))| is_unfinished(part)).map(|(&index, _)| index).collect();
        let parts = shards.into_values().map(|(_, part)| part).collect();
        Ok(Shards { parts, merged: Merged { shards: count, missing, unfinished } })
    }
}

/// Each result comes with the name of its file. They must be different shards of the same search.
pub fn merge(results: &[(String, Summary)]) -> Result<Summary> {
    let is_unfinished = |summary: &Summary| summary.interrupted || summary.complete == Some(false);
    let Shards { parts, merged } = Shards::of(results, |summary| summary.shard, difference, is_unfinished)?;
    let (first, is_whole) = (parts[0], merged.is_whole());
    let sum = |field: fn(&Summary) -> u64| parts.iter().map(|part| field(part)).fold(0, u64::saturating_add);
    let any = |field: fn(&Summary) -> bool| parts.iter().any(|part| field(part));
    let mut total = Summary {
        shard: None,
        merged: Some(merged),
        schedules: sum(|part| part.schedules),
        discarded: sum(|part| part.discarded),
        seconds: parts.iter().map(|part| part.seconds).fold(0.0, f64::max),
        runner: parts.iter().max_by_key(|part| part.schedules).unwrap_or(&first).runner,
        // A random search is never complete, but it can lack a shard.
        complete: (first.command == "explore" || !is_whole).then_some(is_whole),
        // Shards may reach the same states, so only the largest count is certain.
        states: parts.iter().filter_map(|part| part.states).max(),
        observed_states: parts.iter().filter_map(|part| part.observed_states).max(),
        interrupted: any(|part| part.interrupted),
        instrumented: any(|part| part.instrumented),
        outside_input: any(|part| part.outside_input),
        warnings: Vec::new(),
        failures: Vec::new(),
        outcomes: first.outcomes.as_ref().map(|_| merge_outcomes(&parts)),
        extra: merge_extra(&parts),
        ..first.clone()
    };
    total.complete = total.complete.map(|complete| complete && !total.dropped_every_run());
    // One shard may drop all its runs while the others do not.
    let applies = |warning: &&String| *warning != ALL_DROPPED || sum(|part| part.schedules) == 0;
    for warning in parts.iter().flat_map(|part| &part.warnings).filter(applies) {
        if !total.warnings.contains(warning) {
            total.warnings.push(warning.clone());
        }
    }
    let mut seen = rustc_hash::FxHashSet::default();
    let failures = parts.iter().flat_map(|part| &part.failures);
    total.failures = failures.filter(|failure| seen.insert((&failure.kind, &failure.signature))).cloned().collect();
    Ok(total)
}

/// A limit or a bound that shaped any shard's verdict shapes the whole. Any other field stays if the shards that have
/// it agree.
fn merge_extra(parts: &[&Summary]) -> Map<String, Value> {
    let merged = |name: &String| {
        let mut values = parts.iter().filter_map(|part| part.extra.get(name));
        let value = match name.as_str() {
            "bounds" | "not_covered" => values.filter_map(Value::as_object).flat_map(Map::clone).collect(),
            "limits" => {
                let names = values.filter_map(Value::as_array).flatten().filter_map(Value::as_str);
                names.collect::<BTreeSet<_>>().into_iter().collect()
            }
            name if parts.len() > 1 && PER_SHARD.contains(&name) => return None,
            _ => values.next().filter(|&first| values.all(|value| value == first))?.clone(),
        };
        Some((name.clone(), value))
    };
    parts.iter().flat_map(|part| part.extra.keys()).filter_map(merged).collect()
}

fn difference(one: &Summary, other: &Summary) -> Option<&'static str> {
    // Machines may keep the program in different places.
    let name = |summary: &'_ Summary| Some(summary.program.first()?.rsplit('/').next()?.to_owned());
    let bound = |summary: &Summary, field| summary.extra.get(field).cloned();
    let checks = [
        (one.command == other.command, "the command"),
        (name(one) == name(other) && one.program.get(1..) == other.program.get(1..), "the program"),
        // Results from release 0.1 do not name their build.
        (bound(one, "build").zip(bound(other, "build")).is_none_or(|(one, other)| one == other), "the program's build"),
        (one.settings == other.settings, "the settings"),
        (one.outcomes.is_some() == other.outcomes.is_some(), "--outcomes"),
        (bound(one, "options") == bound(other, "options"), "the options of the search"),
    ];
    checks.into_iter().find(|(same, _)| !same).map(|(_, what)| what)
}

fn merge_outcomes(parts: &[&Summary]) -> Vec<Outcome> {
    let mut merged = BTreeMap::new();
    for outcome in parts.iter().flat_map(|part| part.outcomes.iter().flatten()) {
        let key = (&outcome.stdout, &outcome.stdout_hex, outcome.status);
        let total = merged.entry(key).or_insert_with(|| Outcome { count: 0, ..outcome.clone() });
        total.count = total.count.saturating_add(outcome.count);
    }
    merged.into_values().collect()
}
