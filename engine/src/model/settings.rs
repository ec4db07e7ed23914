//! The settings that change what a run does, as the environment and schedule files spell them.

use alloc::format;
use alloc::string::{String, ToString};
use alloc::vec::Vec;

use serde::{Deserialize, Serialize};

use super::{Faults, SwitchLevel};

/// A slack that lets any timer fire at any time.
pub const ANY_SLACK: u64 = u64::MAX;
/// Sleeps of 20 ms do fail to order threads on a loaded machine, while tests rely on those of 50 ms.
pub const DEFAULT_SLACK: u64 = 30_000_000;
/// The default of release 0.1, which granted it afresh to each wait.
pub const RELEASED_SLACK: u64 = 100_000_000;
/// Follows a slack that each wait gets afresh.
const PER_WAIT: &str = "/wait";
pub const MAX_CPUS: u32 = 1024;

const UNITS: [(&str, u64); 6] = [
    ("h", 3_600_000_000_000),
    ("m", 60_000_000_000),
    ("s", 1_000_000_000),
    ("ms", 1_000_000),
    ("us", 1_000),
    ("ns", 1),
];

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum MemoryModel {
    C11,
    Sc,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Settings {
    /// In nanoseconds.
    pub slack: u64,
    /// Whether each wait gets the slack afresh and nothing bounds the total, as in the schedule files of release 0.1.
    pub slack_per_wait: bool,
    pub spurious: bool,
    pub strict: bool,
    pub races: bool,
    pub memory_model: MemoryModel,
    /// Zero is no limit.
    pub max_steps: u64,
    pub cpus: u32,
    /// None is `auto`: the seed or the schedule says.
    pub switch: Option<SwitchLevel>,
    /// Whether changes to files, and ports, are private to the run.
    pub isolation: bool,
    pub faults: Faults,
}

impl Default for Settings {
    fn default() -> Settings {
        Settings {
            slack: DEFAULT_SLACK,
            slack_per_wait: false,
            spurious: true,
            strict: true,
            races: true,
            memory_model: MemoryModel::C11,
            max_steps: 1_000_000_000,
            cpus: 4,
            switch: None,
            isolation: false,
            faults: Faults::NONE,
        }
    }
}

impl Settings {
    /// Each setting's name, as in flags and schedule files, and its variable.
    pub const NAMES: [(&str, &str); 10] = [
        ("slack", "UNTHREAD_SLACK"),
        ("spurious", "UNTHREAD_SPURIOUS"),
        ("strict", "UNTHREAD_STRICT"),
        ("races", "UNTHREAD_RACES"),
        ("memory-model", "UNTHREAD_MEMORY_MODEL"),
        ("max-steps", "UNTHREAD_MAX_STEPS"),
        ("cpus", "UNTHREAD_CPUS"),
        ("switch", "UNTHREAD_SWITCH"),
        ("isolation", "UNTHREAD_ISOLATION"),
        ("faults", "UNTHREAD_FAULTS"),
    ];

    /// Changes the setting `name`. An error says what it takes.
    pub fn set(&mut self, name: &str, value: &str) -> Result<(), &'static str> {
        let value = value.trim().to_ascii_lowercase();
        match name {
            "slack" if value == "any" => self.slack = ANY_SLACK,
            "slack" => {
                let duration = value.strip_suffix(PER_WAIT);
                self.slack = parse_duration(duration.unwrap_or(&value)).ok_or("0, a duration such as 30ms, or any")?;
                self.slack_per_wait |= duration.is_some();
            }
            "spurious" => self.spurious = parse_switch(&value)?,
            "strict" => self.strict = parse_switch(&value)?,
            "isolation" => self.isolation = parse_switch(&value)?,
            "faults" => self.faults = value.parse()?,
            "races" => self.races = parse_switch(&value)?,
            "memory-model" if value == "c11" => self.memory_model = MemoryModel::C11,
            "memory-model" if value == "sc" => self.memory_model = MemoryModel::Sc,
            "memory-model" => return Err("c11 or sc"),
            "max-steps" => self.max_steps = value.parse().map_err(|_| "a number of steps, or 0 for no limit")?,
            "cpus" => {
                let cpus = value.parse().ok().filter(|cpus| (1..=MAX_CPUS).contains(cpus));
                self.cpus = cpus.ok_or("a number from 1 to 1024")?;
            }
            "switch" if value == "auto" => self.switch = None,
            "switch" => {
                let level = SwitchLevel::ALL.into_iter().find(|level| level.name() == value);
                self.switch = Some(level.ok_or("calls, atomics, accesses or auto")?);
            }
            _ => return Err("no value, as there is no such setting"),
        }
        Ok(())
    }

    /// The values in the order of [`Settings::NAMES`], as [`Settings::set`] takes them.
    pub fn values(&self) -> [String; 10] {
        [
            match self.slack {
                ANY_SLACK => "any".into(),
                slack => format_duration(slack) + if self.slack_per_wait { PER_WAIT } else { "" },
            },
            self.spurious.to_string(),
            self.strict.to_string(),
            self.races.to_string(),
            if self.memory_model == MemoryModel::Sc { "sc".into() } else { "c11".into() },
            self.max_steps.to_string(),
            self.cpus.to_string(),
            self.switch.map_or("auto", SwitchLevel::name).into(),
            self.isolation.to_string(),
            self.faults.to_string(),
        ]
    }

    /// Name, variable and value of each setting that is not at its default.
    pub fn changed(&self) -> Vec<(&'static str, &'static str, String)> {
        let values = self.values().into_iter().zip(Settings::default().values());
        let changed = Settings::NAMES.into_iter().zip(values).filter(|(_, (value, default))| value != default);
        changed.map(|((name, variable), (value, _))| (name, variable, value)).collect()
    }

    /// Applies the variables that `lookup` finds. An error is the whole message.
    pub fn apply_environment(&mut self, lookup: impl Fn(&str) -> Option<String>) -> Result<(), String> {
        for (name, variable) in Settings::NAMES {
            if let Some(value) = lookup(variable).filter(|value| !value.is_empty()) {
                self.set(name, &value).map_err(|takes| bad_value(variable, &value, takes))?;
            }
        }
        Ok(())
    }
}

pub fn bad_value(variable: &str, value: &str, takes: &str) -> String {
    format!("{variable} is {value:?}, but it takes {takes}")
}

pub fn parse_switch(value: &str) -> Result<bool, &'static str> {
    match value.trim().to_ascii_lowercase().as_str() {
        "true" | "1" => Ok(true),
        "false" | "0" => Ok(false),
        _ => Err("true or false"),
    }
}

/// Reads `0`, or a decimal number with a unit from `ns` to `h`, as nanoseconds.
pub fn parse_duration(text: &str) -> Option<u64> {
    let text = text.trim();
    if text == "0" {
        return Some(0);
    }
    let (number, unit) = text.split_at(text.find(|c: char| !c.is_ascii_digit() && c != '.')?);
    let unit = if unit.trim().eq_ignore_ascii_case("min") { "m" } else { unit.trim() };
    let (_, scale) = UNITS.into_iter().find(|(name, _)| name.eq_ignore_ascii_case(unit))?;
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    let digits: u128 = format!("{whole}{fraction}").parse().ok()?;
    let nanoseconds = digits.checked_mul(scale.into())? / 10u128.checked_pow(fraction.len() as u32)?;
    u64::try_from(nanoseconds).ok()
}

/// Writes nanoseconds exactly, in the largest unit that divides them.
pub fn format_duration(nanoseconds: u64) -> String {
    let unit = UNITS.into_iter().find(|&(_, scale)| nanoseconds != 0 && nanoseconds.is_multiple_of(scale));
    unit.map_or_else(|| "0".into(), |(name, scale)| format!("{}{name}", nanoseconds / scale))
}
