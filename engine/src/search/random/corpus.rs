//! Reads-from fuzzing (Wolff et al., ASPLOS 2024): keep the plans that showed a new pair, and mutate them.
//!
//! Two additions. Each new pair between threads is tried the other way round before anything random is.
//! And a plan may be kept as it is up to its new pair, with another seed from there on,
//! so that a bug that comes in stages is reached one stage at a time.

use alloc::collections::VecDeque;
use alloc::vec::Vec;

use super::portfolio::is_saturated;
use crate::Map;
use crate::Set;
use crate::format::seed::Seed;
use crate::model::event::Event;
use crate::strategy::guided::{Access, Constraint, Note, Pair, Plan, Steering, Watch};
use crate::strategy::seeded::{Family, Rng, Scale};

const MAX_ENTRIES: usize = 128;
const MAX_PAIRS: usize = 14_000;
const MAX_PLACES: usize = 2_048;
const MAX_POSITIONS: usize = 16;
const MAX_REVERSALS: usize = 256;
const MAX_CONSTRAINTS: usize = 6;
const MAX_BRANCHES: usize = 24;
/// The next new pair of places may take this many times as many runs as the last one did.
const HOPE: u64 = 6;

/// What a run showed for the first time. The value is the relative number of mutations that its plan gets.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Novelty {
    Position = 1,
    Pair = 8,
    Place = 64,
}

#[derive(Debug)]
struct Entry {
    plan: Plan,
    novelty: Novelty,
    /// The step that was new, and the one at which its operation was announced.
    step: u64,
    announced: u64,
    mutations: u64,
}

impl Entry {
    fn fatigue(&self) -> u64 {
        (self.mutations + 1) * (Novelty::Place as u64 / self.novelty as u64)
    }
}

#[derive(Debug)]
struct Place {
    /// Index into `Corpus::rivals`.
    group: usize,
    positions: Vec<Access>,
    is_shared: bool,
}

#[derive(Debug, Default)]
pub struct Corpus {
    entries: Vec<Entry>,
    pairs: Set<u64>,
    places: Map<Access, Place>,
    /// Places that were seen to use one object.
    rivals: Vec<Vec<Access>>,
    /// Places whose objects some other thread uses too.
    shared: Vec<Access>,
    reversals: VecDeque<Constraint>,
    runs: u64,
    last_discovery: u64,
}

/// A seed for the rest of a run. What follows soon after a branch matters most, so it often expects a short one.
fn sequel(scale: Option<Scale>, rng: &mut Rng) -> Seed {
    use Family::*;
    let family = rng.among(&[Uniform, Sticky, Sticky, Pos, Classes, Places, Pct, Pct, Pct]);
    let shortened = |scale: Scale| Scale { length: (scale.length >> rng.below(4)).max(8), ..scale };
    let scale = if family == Pct { scale.map(shortened) } else { scale };
    family.seed(scale, Seed::from_words([rng.word(), rng.word()]))
}

impl Corpus {
    pub fn mutate(&mut self, scale: Option<Scale>, rng: &mut Rng) -> Plan {
        let seed = |rng: &mut Rng, families: &[Family]| {
            rng.among(families).seed(scale, Seed::from_words([rng.word(), rng.word()]))
        };
        let steered = |seed, steering| Plan { seed, steering, branches: Vec::new(), watch: Watch::Pairs };
        if self.shared.is_empty() || rng.one_in(16) {
            return steered(seed(rng, &[Family::Pos, Family::Pos, Family::Pct]), Steering::Nothing);
        }
        if !rng.one_in(4)
            && let Some(reversal) = self.reversals.pop_front()
        {
            return steered(seed(rng, &[Family::Pos]), Steering::Constraints([reversal].into()));
        }
        let parent = self.choose_entry(rng);
        let Entry { plan, step, announced, .. } = &self.entries[parent];
        if rng.one_in(2) {
            // An operation at a new place shows what its thread had seen before. When it runs is still open.
            let anywhere = rng.below(step + 1);
            let from = rng.among(&[*announced, *announced, step + 1, anywhere]);
            let mut plan = plan.clone();
            plan.branches.retain(|&(step, _)| step < from);
            plan.branches.truncate(MAX_BRANCHES - 1);
            plan.branches.push((from, sequel(scale, rng)));
            return plan;
        }
        let mut constraints = match &plan.steering {
            Steering::Constraints(constraints) if !rng.one_in(4) => constraints.clone(),
            _ => Vec::new(),
        };
        self.mutate_constraints(&mut constraints, rng);
        steered(seed(rng, &[Family::Pos]), Steering::Constraints(constraints))
    }

    fn choose_entry(&mut self, rng: &mut Rng) -> usize {
        let count = self.entries.len();
        let frontier = self.entries.iter().rposition(|entry| entry.novelty == Novelty::Place).unwrap_or(0);
        let drawn = [frontier, count - 1, rng.index(count), rng.index(count), rng.index(count)];
        let freshest = drawn.into_iter().min_by_key(|&index| self.entries[index].fatigue()).unwrap_or(0);
        self.entries[freshest].mutations += 1;
        freshest
    }

    fn mutate_constraints(&self, constraints: &mut Vec<Constraint>, rng: &mut Rng) {
        let some = rng.index(constraints.len());
        match rng.below(8) {
            0 if !constraints.is_empty() => {}
            1 if !constraints.is_empty() => {
                let Constraint { first, then, adjacent } = constraints[some];
                constraints[some] = Constraint { first: then, then: first, adjacent };
            }
            2 if constraints.len() > 1 => drop(constraints.swap_remove(some)),
            3 if !constraints.is_empty() => constraints[some] = self.draw_constraint(rng),
            _ if constraints.len() == MAX_CONSTRAINTS => constraints[some] = self.draw_constraint(rng),
            _ => constraints.push(self.draw_constraint(rng)),
        }
    }

    fn draw_constraint(&self, rng: &mut Rng) -> Constraint {
        let one = rng.among(&self.shared);
        let rivals = &self.rivals[self.places[&one].group];
        let conflicts = |other: &Access| *other != one && !(one.only_reads() && other.only_reads());
        let other = (0..4).map(|_| rng.among(rivals)).find(conflicts).unwrap_or(one);
        let exact = one == other || rng.one_in(4);
        let mut position = |place: Access| if exact { rng.among(&self.places[&place].positions) } else { place };
        let (first, then) = (position(one), position(other));
        Constraint { first, then, adjacent: !first.only_reads() && !rng.one_in(4) }
    }

    /// Whether a run was worth its cost, given whether it was a new schedule.
    /// Stages take ever longer to reach, so for a while after one every run counts.
    pub fn is_worthwhile(&self, is_new: bool) -> bool {
        self.runs < HOPE * self.last_discovery || is_new && !is_saturated(self.runs, self.last_discovery)
    }

    /// Says whether the run showed anything new.
    pub fn digest(&mut self, plan: &Plan, events: &[Event]) -> bool {
        self.runs += 1;
        let mut best: Option<(Novelty, u64, u32)> = None;
        let mut fresh = Vec::new();
        for note in events.iter().filter_map(Note::decode) {
            let Note::Pair(pair, step, pending) = note else { continue };
            if self.pairs.len() < MAX_PAIRS && self.pairs.insert(pair.key()) {
                let novelty = self.learn(pair);
                best = best.max(Some((novelty, step, pending)));
                fresh.push((pair, novelty));
            }
        }
        fresh.iter().for_each(|&(pair, novelty)| self.queue_reversals(pair, novelty));
        let Some((novelty, step, pending)) = best else { return false };
        if novelty > Novelty::Position {
            self.last_discovery = self.runs;
        }
        if self.entries.len() == MAX_ENTRIES {
            let weariest = (0..MAX_ENTRIES).max_by_key(|&index| self.entries[index].fatigue());
            self.entries.remove(weariest.unwrap_or(0));
        }
        self.entries.push(Entry {
            plan: plan.clone(),
            novelty,
            step,
            announced: step.saturating_sub(pending.into()),
            mutations: 0,
        });
        true
    }

    fn learn(&mut self, pair: Pair) -> Novelty {
        let (from, to) = (pair.from.anywhere(), pair.to.anywhere());
        let mut novelty = Novelty::Position;
        if self.pairs.insert(Pair { from, to, ..pair }.key()) {
            novelty = Novelty::Pair;
        }
        if !self.places.contains_key(&to) && self.places.len() < MAX_PLACES {
            novelty = Novelty::Place;
            self.rivals.push([to].into());
            self.places.insert(to, Place { group: self.rivals.len() - 1, positions: Vec::new(), is_shared: false });
        }
        if let Some(Place { positions, .. }) = self.places.get_mut(&to)
            && positions.len() < MAX_POSITIONS
            && !positions.contains(&pair.to)
        {
            positions.push(pair.to);
        }
        self.unite(from, to, pair.crosses_threads);
        novelty
    }

    /// Puts two places that used one object into one group.
    fn unite(&mut self, one: Access, other: Access, crosses_threads: bool) {
        let (Some(first), Some(second)) = (self.places.get(&one), self.places.get(&other)) else { return };
        let (kept, merged) = (first.group, second.group);
        let is_shared = crosses_threads || first.is_shared || second.is_shared;
        if kept == merged && is_shared == first.is_shared {
            return;
        }
        let moved = core::mem::take(&mut self.rivals[merged]);
        self.rivals[kept].extend(moved);
        for access in &self.rivals[kept] {
            let Some(place) = self.places.get_mut(access) else { continue };
            place.group = kept;
            if is_shared && !core::mem::replace(&mut place.is_shared, true) {
                self.shared.push(*access);
            }
        }
    }

    fn queue_reversals(&mut self, Pair { from, to, crosses_threads, .. }: Pair, novelty: Novelty) {
        if !crosses_threads || from == Access::INITIAL || self.reversals.len() >= MAX_REVERSALS {
            return;
        }
        if novelty > Novelty::Position && from.anywhere() != to.anywhere() {
            self.reversals.push_front(Constraint { first: to.anywhere(), then: from.anywhere(), adjacent: false });
        }
        // A place at a few positions is likely a wrapper, and one at many a loop.
        let positions = |access: Access| self.places.get(&access.anywhere()).map_or(0, |place| place.positions.len());
        if from != to && (2..=4).contains(&positions(from).max(positions(to))) {
            self.reversals.push_back(Constraint { first: to, then: from, adjacent: false });
        }
    }
}
