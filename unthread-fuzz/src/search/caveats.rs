//! What qualifies the verdict of an exhaustive search, even a complete one.

use serde_json::Value;
use unthread_engine::format::channel::fact;
use unthread_engine::model::EXPLORED_FAULTS;
use unthread_engine::model::SwitchLevel;
use unthread_engine::model::settings::{MemoryModel, format_duration};

use crate::campaign::Campaign;

/// Each has a name for JSON, and a phrase.
#[derive(Default)]
pub struct Caveats(Vec<(&'static str, String)>);

impl Caveats {
    pub fn add(&mut self, name: &'static str, applies: bool, phrase: impl Into<String>) {
        self.0.extend(applies.then(|| (name, phrase.into())));
    }

    pub fn phrases(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(|(_, phrase)| phrase.as_str())
    }

    pub fn line(&self, heading: &str) -> Option<String> {
        (!self.0.is_empty()).then(|| format!("{heading}: {}", self.phrases().collect::<Vec<_>>().join("; ")))
    }

    pub fn json(&self) -> Value {
        self.0.iter().cloned().collect()
    }
}

/// Which memory accesses are steps: a name for JSON, and the end of a sentence. `plain` says the same of the loads and
/// stores of uninstrumented code, if the search switches at any.
pub fn scheduling_points(campaign: &Campaign, plain: Option<(&'static str, String)>) -> (&'static str, String) {
    let target = campaign.target();
    let model = match target.settings.memory_model {
        MemoryModel::Sc => "under sequential consistency",
        MemoryModel::C11 => "under the C11 memory model",
    };
    if campaign.flags() & fact::INSTRUMENTED == 0 {
        let is_probed = campaign.flags() & fact::PROBED != 0;
        match (plain, target.settings.switch) {
            (Some((name, accesses)), _) if is_probed => {
                (name, format!("synchronisation and at {accesses}, under sequential consistency"))
            }
            (_, Some(SwitchLevel::Atomics)) if is_probed => {
                ("locked", "synchronisation and locked instructions only: loads and stores are not covered".into())
            }
            _ => ("none", "synchronisation only: data races and atomics are not covered".into()),
        }
    } else if target.settings.races && target.suppressions.is_none() {
        ("atomic", format!("synchronisation and atomics, {model}, and other memory accesses were checked for races"))
    } else {
        ("all", format!("synchronisation and memory accesses (in a long loop, only some), {model}"))
    }
}

pub const UNPROBED: &str =
    "threads may share memory in code that has no probes; `--switch calls` searches the calls alone";

/// Whether a search that switches at the accesses of uninstrumented code may have missed some.
pub fn lacks_probes(campaign: &Campaign) -> bool {
    let facts = campaign.flags();
    facts & fact::INSTRUMENTED == 0
        && campaign.threads() > 1
        && facts & (fact::UNPROBED_CODE | fact::PATCHING_FORBIDDEN) != 0
}

pub fn spurious_bound(campaign: &Campaign) -> &'static str {
    if campaign.target().settings.spurious { "at most one spurious wake-up a run" } else { "no spurious wake-ups" }
}

pub fn faults_bound(campaign: &Campaign) -> String {
    format!("at most {EXPLORED_FAULTS} injected faults a run ({})", campaign.target().settings.faults)
}

pub fn slack_bound(slack: u64) -> String {
    format!("timers run at most {} ahead of other threads", format_duration(slack))
}

/// The behaviours that the program seems to have, and that the search does not count as failures.
pub fn not_covered(has_retry_livelock: bool) -> Caveats {
    const LIVELOCK: &str = "a livelock in which threads back off from each other and retry for ever";
    let mut caveats = Caveats::default();
    caveats.add("livelock", has_retry_livelock, LIVELOCK);
    caveats
}
