//! Which part of a search this machine does.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::launch::variable;

pub const MAX_SHARDS: u32 = 1 << 16;
/// Kubernetes gives a pod its index, but not how many there are.
const COUNT_VARIABLE: &str = "UNTHREAD_SHARDS";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Shard {
    /// Counts from 0.
    pub index: u32,
    pub count: u32,
}

impl Shard {
    pub const WHOLE: Shard = Shard { index: 0, count: 1 };

    pub fn new(index: u32, count: u32) -> Result<Shard, String> {
        match count {
            1..=MAX_SHARDS if index < count => Ok(Shard { index, count }),
            1..=MAX_SHARDS => Err(format!("shards count from 0, so the last of {count} is {}", count - 1)),
            _ => Err(format!("there can be from 1 to {MAX_SHARDS} shards")),
        }
    }

    fn from_scheduler(lookup: impl Fn(&str) -> Option<String>) -> Result<Shard, String> {
        let number = |name: &str| {
            let parse = |value: String| value.trim().parse().map_err(|_| format!("{name} is {value:?}, not a number"));
            lookup(name).map(parse).transpose()
        };
        let total: Option<u32> = number(COUNT_VARIABLE)?;
        if let Some(id) = number("SLURM_ARRAY_TASK_ID")? {
            if let Some(count) = total {
                return Shard::new(id, count);
            }
            let count = number("SLURM_ARRAY_TASK_COUNT")?.ok_or("SLURM_ARRAY_TASK_COUNT is not set")?;
            let first = number("SLURM_ARRAY_TASK_MIN")?.unwrap_or(0);
            let step = number("SLURM_ARRAY_TASK_STEP")?.unwrap_or(1).max(1);
            let span = u64::from(count.saturating_sub(1)) * u64::from(step);
            let has_gaps =
                number("SLURM_ARRAY_TASK_MAX")?.is_some_and(|last| u64::from(last) != u64::from(first) + span);
            if has_gaps || id < first || (id - first) % step != 0 {
                return Err(format!(
                    "the job array has gaps; use a range such as --array=0-7, or set {COUNT_VARIABLE}"
                ));
            }
            return Shard::new((id - first) / step, count);
        }
        let index = number("JOB_COMPLETION_INDEX")?
            .ok_or("neither SLURM_ARRAY_TASK_ID (a Slurm job array) nor JOB_COMPLETION_INDEX (Kubernetes) is set")?;
        Shard::new(index, total.ok_or(format!("set {COUNT_VARIABLE} to the Kubernetes job's number of completions"))?)
    }
}

impl FromStr for Shard {
    type Err = String;

    fn from_str(text: &str) -> Result<Shard, String> {
        if text.eq_ignore_ascii_case("auto") {
            return Shard::from_scheduler(variable);
        }
        let numbers = text.split_once('/').and_then(|(index, count)| index.parse().ok().zip(count.parse().ok()));
        let (index, count) = numbers.ok_or("it takes I/N, such as 0/4, or auto")?;
        Shard::new(index, count)
    }
}

impl fmt::Display for Shard {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}/{}", self.index, self.count)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn auto(variables: &str) -> String {
        let variables = variables.replace('@', "SLURM_ARRAY_TASK_");
        let lookup =
            |name: &str| Some(variables.split(' ').find_map(|pair| pair.strip_prefix(name)?.strip_prefix('='))?.into());
        Shard::from_scheduler(lookup).map_or_else(|error| error, |shard| shard.to_string())
    }

    #[test]
    fn job_arrays_map_onto_shards_from_zero() {
        assert_eq!(auto("@ID=2 @COUNT=3"), "2/3");
        assert_eq!(auto("@ID=1 @COUNT=3 @MIN=1 @MAX=3 @STEP=1"), "0/3");
        assert_eq!(auto("@ID=14 @COUNT=3 @MIN=10 @MAX=14 @STEP=2"), "2/3");
        assert_eq!(auto("@ID=5 @COUNT=1 @MIN=5 @MAX=5 UNTHREAD_SHARDS=8"), "5/8");
        assert_eq!(auto("JOB_COMPLETION_INDEX=1 UNTHREAD_SHARDS=4"), "1/4");
    }

    #[test]
    fn what_would_leave_a_part_undone_is_refused() {
        assert!(auto("@ID=1 @COUNT=3 @MIN=0 @MAX=7").contains("gaps"));
        assert!(auto("@ID=x @COUNT=3").contains("SLURM_ARRAY_TASK_ID is \"x\""));
        assert!(auto("JOB_COMPLETION_INDEX=1").contains("UNTHREAD_SHARDS"));
        assert!(auto("").contains("neither"));
        for text in ["3/3", "0/0", "1", "-1/2", "1/2/3", "0/99999999999"] {
            assert!(text.parse::<Shard>().is_err(), "{text}");
        }
    }
}
