//! What the checker asks of a worker, and what the worker replies.

use alloc::vec::Vec;

use bytemuck::{Pod, Zeroable};
use serde::{Deserialize, Serialize};

use crate::format::facts::Facts;
use crate::format::{checks, plain_data};
use crate::job::Run;
use crate::mix;
use crate::model::Fingerprint;
use crate::strategy::states::notes::Traits;
use crate::strategy::states::{Rules, Turn};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Task {
    /// Changes when the search starts again. The worker then forgets its images.
    pub(super) attempt: u32,
    pub(super) rules: Rules,
    /// For each image that the worker kept in its last task and has not used: whether its state was new.
    pub(super) accepted: Vec<bool>,
    /// The worker replies after at most this many steps.
    pub(super) max_steps: u32,
    pub(super) work: Work,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) enum Work {
    /// Go on with the states of the task before.
    Continue,
    Expand(Expansion),
    Audit(Vec<Walk>),
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Expansion {
    /// How many of its oldest images the worker drops first, because other workers have taken those states.
    pub skip: u32,
    #[serde(with = "plain_data")]
    pub states: Vec<Assigned>,
    /// The path to each state. Empty if the states are those of the worker's oldest images.
    pub paths: Vec<Path>,
    /// Whether the worker may go on with the images that it keeps, before the checker has said which are new. That
    /// saves a message for each level of a narrow graph.
    pub runs_ahead: bool,
}

/// What a worker has to know of a state to expand it.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Assigned {
    /// [`Key::check`], to confirm that a path leads to this state.
    pub check: u64,
    /// See [`visible_hash`].
    pub visible: u64,
    /// The threads to try. None stands for the root.
    pub enabled: u64,
    /// The thread whose step alone is enough if it changes nothing visible, or none.
    pub inert: u64,
}

/// A path from the root, as its difference from the path before it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Path {
    /// How many edges the two paths have in common.
    pub shared: u32,
    pub rest: Vec<Vec<Turn>>,
}

/// A path that a real run has to follow as the graph says.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Walk {
    pub script: Vec<Turn>,
    pub length: u32,
    /// The [`digest`] of the states on the way.
    pub digest: u64,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Reply {
    pub(super) attempt: u32,
    /// The steps from each state in turn.
    #[serde(with = "plain_data")]
    pub(super) steps: Vec<Step>,
    /// The result of each step that has the flag [`step::ENDED`].
    pub(super) endings: Vec<Ended>,
    /// Steps name their traits and moves by the worker's own numbers. These are the values of the next numbers.
    /// The first numbers of moves are taken from the start: each stands for a pick of that slot, with no choice.
    pub(super) new_traits: Vec<Traits>,
    pub(super) new_moves: Vec<Vec<Turn>>,
    /// Whether the worker still has the images that it has kept.
    pub(super) has_images: bool,
    pub(super) image_bytes: u64,
    /// The first walk of an audit that left the graph.
    pub(super) failed_walk: Option<u32>,
    pub(super) forked: u64,
    pub(super) threads: u32,
    pub(super) flags: u32,
}

/// A run that has ended without a state.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Ended {
    pub facts: Facts,
    /// See [`checks::signatures`].
    pub signatures: Vec<u64>,
}

impl Ended {
    #[cold]
    pub fn of(run: &Run<'_>) -> Ended {
        Ended { facts: run.facts, signatures: checks::signatures(&run.facts, run.stdout, run.stderr) }
    }
}

#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Step {
    pub check: u64,
    /// A hash of the observed variables alone.
    pub observed: u64,
    pub tag: u32,
    pub traits: u32,
    pub by: u32,
    pub flags: u32,
}

/// Bits of [`Step::flags`].
pub(super) mod step {
    /// The step led to a state.
    pub const REACHED: u32 = 1;
    /// The run ended without a state: it failed, or did not behave as before.
    pub const ENDED: u32 = 1 << 1;
    /// `unthread_assume` dropped the run.
    pub const DISCARDED: u32 = 1 << 2;
    /// There was no step, because the path did not lead to the state.
    pub const ASTRAY: u32 = 1 << 3;
    /// The worker kept the image of the state that was reached.
    pub const KEPT: u32 = 1 << 4;
    /// The step changed an observed variable or the truth of a property.
    pub const VISIBLE: u32 = 1 << 5;
    /// The last step from its state.
    pub const LAST: u32 = 1 << 6;
    /// The steps of the other threads were left out.
    pub const PRUNED: u32 = 1 << 7;
}

impl Step {
    #[inline]
    pub fn has(&self, flag: u32) -> bool {
        self.flags & flag != 0
    }

    #[inline]
    pub fn key(&self) -> Key {
        Key { tag: self.tag, check: self.check }
    }
}

/// The 96 bits of a fingerprint that stand for a state.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Key {
    pub tag: u32,
    pub check: u64,
}

impl From<Fingerprint> for Key {
    #[inline]
    fn from(fingerprint: Fingerprint) -> Key {
        Key { tag: (fingerprint.short() >> 32) as u32, check: fingerprint.1 }
    }
}

/// A hash of all that properties can tell of a state: the observed variables and the truth of each predicate.
#[inline]
pub(super) fn visible_hash(observed: u64, traits: &Traits) -> u64 {
    traits.readings.iter().fold(observed, |hash, reading| mix(hash, reading.bits()))
}

/// A hash of the [`Key::check`] of each state of a walk.
pub(super) fn digest(checks: impl Iterator<Item = u64>) -> u64 {
    checks.fold(0, mix)
}
