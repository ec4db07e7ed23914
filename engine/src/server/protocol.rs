//! What the driver and a worker say to each other over a stream socket.
//!
//! A message is its length in four little-endian bytes, then that many bytes.

use alloc::collections::BTreeSet;
use alloc::string::String;
use alloc::vec::Vec;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::format::ending::{Ending, Stop};
use crate::format::facts::{Coverage, Facts};
use crate::format::plain_data;
use crate::format::report::Report;
use crate::format::seed::Seed;
use crate::job::{Job, Plan, Run};
use crate::model::CodeSite;
use crate::model::event::Event;
use crate::search::{random, states};
use crate::strategy::follow::Outline;

/// Makes the first process a worker: `FD,RUNNER,TIMEOUT`, with the socket's descriptor,
/// `auto`, `snapshot` or `fork`, and the real time for one run in milliseconds.
pub const WORKER_VARIABLE: &str = "UNTHREAD_WORKER";

/// A worker's first message, once it is ready for requests.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Hello {
    /// Why no run can be made from a snapshot, if that is so.
    pub no_snapshot: Option<String>,
}

/// Messages longer than this are refused.
pub const MAX_MESSAGE: usize = u32::MAX as usize / 2;

/// Each request has one reply: the type that its description names.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Request {
    /// Replaces the search. The reply is `()`.
    Start { search: SearchSpec, rules: Rules },
    /// Goes on with the search for at least one run. The reply is a [`Batch`].
    Batch { schedules: u64, microseconds: u64 },
    /// Makes one run, of which the search learns nothing. The reply is a [`Finished`].
    Run(Job),
    /// A message for [`Search::exchange`](crate::search::Search::exchange). The reply is a `Vec<u8>`.
    Exchange(Vec<u8>),
    /// A task of the search of states. The reply is a [`states::Reply`].
    States(states::Task),
}

/// What a session makes of its runs.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Rules {
    pub lists_outcomes: bool,
    /// A deadlock is then an end like any other.
    pub allows_deadlocks: bool,
}

impl Rules {
    #[inline]
    pub fn is_failure(self, ending: Ending) -> bool {
        ending.is_failure() && !(self.allows_deadlocks && ending == Ending::Stopped(Stop::Deadlock))
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum SearchSpec {
    /// These seeds, in order.
    Seeds(Vec<Seed>),
    Sample(random::Spec),
    /// An old schedule as far as it applies, then runs near it and runs of the search by turns.
    Near(Outline, random::Spec),
    /// With a list, those accesses are scheduling points too, and the runs look for more.
    Explore(crate::search::dpor::Spec, Option<Vec<CodeSite>>, Vec<u32>),
}

/// What a batch of runs came to.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Batch {
    /// Runs that went to their end.
    pub schedules: u64,
    /// Runs that the program dropped.
    pub discarded: u64,
    /// All runs, also those that the search cut short.
    pub runs: u64,
    /// The runs for which a worker forked.
    pub forked: u64,
    /// Why, if it did.
    pub fork_reason: Option<Report>,
    /// The flags of all runs together.
    pub flags: u32,
    /// The most threads that a run had.
    pub threads: u32,
    pub coverage: Coverage,
    /// The accesses that the runs have found missing from the list of an exhaustive search.
    pub shared_sites: BTreeSet<CodeSite>,
    /// The search has no run left.
    pub exhausted: bool,
    /// The last run, if it failed in a way that this search had not seen.
    pub failure: Option<Found>,
    /// Empty unless they were asked for.
    pub outcomes: Vec<Outcome>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Found {
    pub job: Job,
    pub facts: Facts,
}

/// The runs that printed and ended alike.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Outcome {
    pub stdout: Vec<u8>,
    pub ending: Ending,
    pub count: u64,
    /// The plan of one of them: a seed, if any had one.
    pub plan: Plan,
}

impl Outcome {
    /// Counts more runs of this outcome.
    #[inline]
    pub fn add(&mut self, count: u64, plan: &Plan) {
        self.count += count;
        if matches!(plan, Plan::Seed(_)) && !matches!(self.plan, Plan::Seed(_)) {
            self.plan = plan.clone();
        }
    }
}

/// A [`Run`] that owns its parts.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Finished {
    pub facts: Facts,
    #[serde(with = "plain_data")]
    pub events: Vec<Event>,
    #[serde(with = "plain_data")]
    pub stdout: Vec<u8>,
    #[serde(with = "plain_data")]
    pub stderr: Vec<u8>,
}

impl Finished {
    pub fn as_run(&self) -> Run<'_> {
        Run { facts: self.facts, events: &self.events, stdout: &self.stdout, stderr: &self.stderr }
    }
}

impl From<Run<'_>> for Finished {
    fn from(run: Run<'_>) -> Finished {
        Finished { facts: run.facts, events: run.events.into(), stdout: run.stdout.into(), stderr: run.stderr.into() }
    }
}

pub fn encode(message: &impl Serialize) -> Vec<u8> {
    postcard::to_allocvec(message).expect("no message holds a sequence of unknown length")
}

pub fn decode<Message: DeserializeOwned>(bytes: &[u8]) -> Option<Message> {
    postcard::from_bytes(bytes).ok()
}
