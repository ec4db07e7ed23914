//! The states that wait to be expanded, and which worker expands each.
//!
//! A level is finished before the next begins, so the first path to each state is a shortest one.

use alloc::collections::VecDeque;
use alloc::vec::Vec;

use super::graph::{Graph, ROOT};
use super::messages::{Assigned, Expansion, Path};

/// About how many steps a task has, so that a message costs little beside them.
pub const TASK_STEPS: usize = 3072;
/// The fewest states in a task, unless the worker has fewer.
const MIN_TASK: usize = 64;
/// The states in a task of a worker that replays each step, and so is slow.
const REPLAYED_TASK: usize = 16;

#[derive(Clone, Copy, Debug)]
#[repr(C, packed(4))]
pub struct Waiting {
    pub state: u32,
    /// See [`super::messages::visible_hash`].
    pub visible: u64,
}

/// States in the order in which they were found.
#[derive(Default)]
struct Levels {
    current: VecDeque<Waiting>,
    next: VecDeque<Waiting>,
}

#[derive(Default)]
struct Worker {
    /// The states whose images the worker has, in the order of its queue.
    owned: Levels,
    /// The states of its task that it has not finished.
    assigned: VecDeque<Waiting>,
    /// Images in its queue that it has to drop, before those of `owned.current` and after them.
    skip_before: u32,
    skip_after: u32,
    replays: bool,
}

pub struct Frontier {
    workers: Vec<Worker>,
    /// States of which no worker has an image.
    unowned: Levels,
    /// The distance of the current level from the root.
    level: u64,
    width: usize,
    /// A level of this many states is worth sharing among workers.
    wide_level: usize,
    /// Whether any level so far was wide. Until then the first worker works alone, in a fixed order.
    pub has_been_wide: bool,
}

impl Frontier {
    pub fn new(workers: usize, wide_level: usize) -> Frontier {
        let root = VecDeque::from([Waiting { state: ROOT, visible: 0 }]);
        Frontier {
            workers: (0..workers).map(|_| Worker::default()).collect(),
            unowned: Levels { current: root, next: VecDeque::new() },
            level: 0,
            width: 1,
            wide_level,
            has_been_wide: false,
        }
    }

    pub fn level(&self) -> u64 {
        self.level
    }

    fn all_levels(&self) -> impl Iterator<Item = &Levels> {
        self.workers.iter().map(|worker| &worker.owned).chain([&self.unowned])
    }

    fn left_in_level(&self) -> usize {
        let assigned = self.workers.iter().map(|worker| worker.assigned.len());
        self.all_levels().map(|levels| levels.current.len()).chain(assigned).sum()
    }

    fn next_width(&self) -> usize {
        self.all_levels().map(|levels| levels.next.len()).sum()
    }

    pub fn len(&self) -> usize {
        self.left_in_level() + self.next_width()
    }

    pub fn bytes(&self) -> u64 {
        let capacities = self.all_levels().map(|levels| levels.current.capacity() + levels.next.capacity());
        (capacities.sum::<usize>() * size_of::<Waiting>()) as u64
    }

    pub fn is_level_done(&self) -> bool {
        self.left_in_level() == 0
    }

    /// Begins the next level, once the current one is done.
    pub fn advance(&mut self) {
        (self.level, self.width) = (self.level + 1, self.next_width());
        self.has_been_wide |= self.width >= self.wide_level;
        core::mem::swap(&mut self.unowned.current, &mut self.unowned.next);
        for (index, worker) in self.workers.iter_mut().enumerate() {
            core::mem::swap(&mut worker.owned.current, &mut worker.owned.next);
            worker.skip_before += core::mem::take(&mut worker.skip_after);
            // A very narrow level goes to the first worker, which can then run ahead.
            if index > 0 && self.width < self.wide_level / 4 {
                worker.skip_before += worker.owned.current.len() as u32;
                self.unowned.current.append(&mut worker.owned.current);
            }
        }
    }

    /// Adds a state to the next level. `owner` is the worker that has kept its image.
    #[inline]
    pub fn push(&mut self, waiting: Waiting, owner: Option<usize>) {
        owner.map_or(&mut self.unowned, |owner| &mut self.workers[owner].owned).next.push_back(waiting);
    }

    /// The state that the worker is expanding, or will expand next.
    #[inline]
    pub fn assigned(&self, worker: usize) -> Option<u32> {
        self.workers[worker].assigned.front().map(|waiting| waiting.state)
    }

    #[inline]
    pub fn finish_state(&mut self, worker: usize) {
        self.workers[worker].assigned.pop_front();
    }

    /// The worker has run ahead into its oldest image. If that state belongs to the current level it is now assigned,
    /// and otherwise it has lost its image.
    #[inline]
    pub fn claim_oldest(&mut self, worker: usize) {
        let Worker { owned, assigned, .. } = &mut self.workers[worker];
        match owned.current.pop_front() {
            Some(waiting) => assigned.push_back(waiting),
            None => self.unowned.next.extend(owned.next.pop_front()),
        }
    }

    pub fn replays(&self, worker: usize) -> bool {
        self.workers[worker].replays
    }

    /// The worker has dropped its task and its images, and will replay each step from now on.
    pub fn disown(&mut self, worker: usize) {
        let replaying = Worker { replays: true, ..Worker::default() };
        let Worker { owned, assigned, .. } = core::mem::replace(&mut self.workers[worker], replaying);
        for (unowned, states) in [
            (&mut self.unowned.current, [assigned, owned.current]),
            (&mut self.unowned.next, [owned.next, VecDeque::new()]),
        ] {
            unowned.extend(states.into_iter().flatten());
            unowned.make_contiguous().sort_unstable_by_key(|waiting| waiting.state);
        }
    }

    /// States for a worker that has finished its task, if there are any that it should take.
    pub fn assign(&mut self, index: usize, graph: &Graph) -> Option<Expansion> {
        let expanded = graph.nodes().len() - self.len();
        let steps_per_state = (graph.edge_count() as usize).div_ceil(expanded.max(1)).max(1);
        let most = if self.replays(index) { REPLAYED_TASK } else { TASK_STEPS.div_ceil(steps_per_state) };
        let shares = self.width >= self.wide_level / 4 && self.has_been_wide;
        let is_alone = self.workers.len() == 1 || self.width < self.wide_level;
        let mut paths = Paths::new(graph, self.level);
        let owned = &mut self.workers[index].owned.current;
        let states: VecDeque<Waiting> = if !owned.is_empty() {
            // Tasks shrink towards the end of a level, so that the workers finish together.
            let count = if is_alone { most } else { (owned.len() / 2).max(MIN_TASK).min(most) };
            owned.drain(..count.min(owned.len())).collect()
        } else if !self.unowned.current.is_empty() && (index == 0 || shares) {
            let count = most.min(self.unowned.current.len());
            self.unowned.current.drain(..count).inspect(|waiting| _ = paths.add(waiting.state)).collect()
        } else if !is_alone && !self.replays(index) {
            self.steal(&mut paths, most, steps_per_state)?
        } else {
            return None;
        };
        let has_all = index == 0 && self.len() == 0 && self.workers[index].skip_after == 0;
        let runs_ahead = has_all && self.width < self.wide_level;
        let describe = |&Waiting { state, visible }: &Waiting| {
            let traits = graph.traits(state);
            Assigned { check: graph.check(state), visible, enabled: traits.enabled, inert: traits.inert }
        };
        let worker = &mut self.workers[index];
        worker.assigned = states;
        Some(Expansion {
            skip: core::mem::take(&mut worker.skip_before),
            states: worker.assigned.iter().map(describe).collect(),
            paths: paths.paths,
            runs_ahead,
        })
    }

    /// Takes states from the busiest worker, as many as the thief can replay and expand before that worker is done.
    fn steal(&mut self, paths: &mut Paths<'_>, most: usize, steps_per_state: usize) -> Option<VecDeque<Waiting>> {
        let victim = self.workers.iter_mut().max_by_key(|worker| worker.owned.current.len())?;
        let mut victim_steps = (victim.owned.current.len() + victim.assigned.len() / 2) * steps_per_state;
        // Going back to the start of the program touches much more memory than a step does.
        let mut thief_steps = self.wide_level;
        let mut stolen = VecDeque::new();
        while let Some(&waiting) = victim.owned.current.back().filter(|_| stolen.len() < most) {
            thief_steps += paths.add(waiting.state) + steps_per_state;
            victim_steps -= steps_per_state;
            if thief_steps > victim_steps {
                paths.paths.pop();
                break;
            }
            stolen.extend(victim.owned.current.pop_back());
            victim.skip_after += 1;
        }
        (!stolen.is_empty()).then_some(stolen)
    }
}

/// The paths to some states of one level. Neighbours in a level share most of their paths.
struct Paths<'graph> {
    graph: &'graph Graph,
    level: u64,
    latest: Option<u32>,
    paths: Vec<Path>,
}

impl<'graph> Paths<'graph> {
    fn new(graph: &'graph Graph, level: u64) -> Self {
        Paths { graph, level, latest: None, paths: Vec::new() }
    }

    /// Adds the path to `state`, and gives the number of its edges that the path before does not have.
    fn add(&mut self, mut state: u32) -> usize {
        let mut other = self.latest.replace(state);
        let mut rest = Vec::new();
        while state != ROOT && other != Some(state) {
            let (parent, by) = self.graph.arrival(state);
            rest.push(self.graph.turns(by).to_vec());
            (state, other) = (parent, other.map(|other| self.graph.arrival(other).0));
        }
        rest.reverse();
        let length = rest.len();
        self.paths.push(Path { shared: (self.level - length as u64) as u32, rest });
        length
    }
}
