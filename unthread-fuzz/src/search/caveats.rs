//! What qualifies the verdict of an exhaustive search, even a complete one.

use serde_json::Value;
use unthread_engine::model::EXPLORED_FAULTS;
use unthread_engine::model::settings::format_duration;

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
