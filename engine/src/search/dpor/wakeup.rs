//! Wakeup trees: for each state on the stack, the sequences that are still to be run from it, in order.

use alloc::vec::Vec;

use smallvec::SmallVec;

use super::reversal::Reversal;
use super::trace::{Step, Trace};
use crate::model::OpKind;
use crate::strategy::dpor::access_set::AccessSet;
use crate::strategy::dpor::note::flag;
use crate::strategy::dpor::plan::{Action, Check};

/// A list of siblings, named by its first.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Forest(u32);

impl Forest {
    pub const EMPTY: Forest = Forest(u32::MAX);

    #[inline]
    pub fn is_empty(self) -> bool {
        self == Forest::EMPTY
    }
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Node {
    pub action: Action,
    /// As in the run that the sequence came from.
    access_set: AccessSet,
    is_fixed: bool,
    /// A sequence got this far and could not be placed below, so the sleepers here have to be foreign.
    pub incomplete: bool,
    pub children: Forest,
    pub siblings: Forest,
}

impl Node {
    pub fn bare(action: Action) -> Node {
        let (children, siblings) = (Forest::EMPTY, Forest::EMPTY);
        Node { action, access_set: AccessSet::default(), is_fixed: false, incomplete: false, children, siblings }
    }
}

/// The pointer that leads to a list of siblings.
#[derive(Clone, Copy)]
enum Link {
    Root,
    Children(Forest),
    Siblings(Forest),
}

#[derive(Default)]
pub(super) struct Trees {
    nodes: Vec<Node>,
    spare: Vec<Forest>,
    /// Threads that have left the latest run's path in the course of one insertion.
    diverged: SmallVec<[u64; 8]>,
}

impl Trees {
    pub fn bytes(&self) -> usize {
        size_of_val(&self.nodes[..]) + size_of_val(&self.spare[..])
    }

    #[inline]
    fn node(&mut self, forest: Forest) -> &mut Node {
        &mut self.nodes[forest.0 as usize]
    }

    pub fn count(&self, forest: Forest) -> usize {
        let get = |forest: Forest| self.nodes.get(forest.0 as usize);
        core::iter::successors(get(forest), |node| get(node.siblings)).count()
    }

    /// Takes the first node out; its children and siblings are the caller's.
    #[inline]
    pub fn open(&mut self, forest: Forest) -> Option<Node> {
        let node = *self.nodes.get(forest.0 as usize)?;
        self.spare.push(forest);
        Some(node)
    }

    /// Takes out the node for an answer, and gives its children.
    pub fn open_answer(&mut self, forest: &mut Forest, answer: u32) -> Forest {
        let (mut link, mut at) = (Link::Root, *forest);
        while !at.is_empty() {
            let Node { action, children, siblings, .. } = *self.node(at);
            if action == Action::Hint(answer) {
                self.attach(forest, link, siblings);
                self.spare.push(at);
                return children;
            }
            (link, at) = (Link::Siblings(at), siblings);
        }
        Forest::EMPTY
    }

    #[inline]
    pub fn discard(&mut self, forest: Forest) {
        if forest.is_empty() {
            return;
        }
        let mut next = self.spare.len();
        self.spare.push(forest);
        while let Some(&forest) = self.spare.get(next) {
            let Node { children, siblings, .. } = *self.node(forest);
            self.spare.extend([children, siblings].into_iter().filter(|forest| !forest.is_empty()));
            next += 1;
        }
    }

    #[inline]
    fn attach(&mut self, root: &mut Forest, link: Link, forest: Forest) {
        match link {
            Link::Root => *root = forest,
            Link::Children(parent) => self.node(parent).children = forest,
            Link::Siblings(elder) => self.node(elder).siblings = forest,
        }
    }

    /// Attaches a new node at `link`, and returns the link for its children.
    #[inline]
    fn grow(&mut self, root: &mut Forest, link: Link, action: Action, step: &Step) -> Link {
        let node = Node { access_set: step.access_set, is_fixed: step.has(flag::FIXED), ..Node::bare(action) };
        let position = self.spare.pop().unwrap_or(Forest(self.nodes.len() as u32));
        match self.nodes.get_mut(position.0 as usize) {
            Some(spare) => *spare = node,
            None => self.nodes.push(node),
        }
        self.attach(root, link, position);
        Link::Children(position)
    }

    /// Whole sequences take memory in proportion to races times steps. Past `budget` bytes only the first step is
    /// kept, as in source-set DPOR, and the run that starts with that step finds the race again.
    fn append(&mut self, root: &mut Forest, link: Link, trace: &Trace, reversal: &Reversal, budget: usize) {
        let fits = (self.nodes.len() - self.spare.len() + reversal.steps().len()) * size_of::<Node>() <= budget;
        let actions = reversal.actions(trace).take(if fits { usize::MAX } else { 1 });
        let end = actions.fold(link, |link, (action, step)| self.grow(root, link, action, step));
        if let Link::Children(last) = end {
            self.node(last).incomplete |= !fits;
        }
    }

    /// Whether the step of a node commutes with the whole sequence. The two come from different runs, in which one
    /// object may have two addresses: on a heap, or on the stack of a thread that was made sooner or later.
    fn commutes(&self, node: &Node, name: u64, check: Check, trace: &Trace, reversal: &Reversal) -> bool {
        let is_comparable = node.is_fixed && !trace.addresses_move;
        if is_comparable || node.access_set.start == node.access_set.end {
            return reversal.commutes_with(trace, &node.access_set);
        }
        if let Some(step) = reversal.next_of(trace, name, check).filter(|_| !self.diverged.contains(&name)) {
            return reversal.commutes_with(trace, &AccessSet { classes: node.access_set.classes, ..step.access_set });
        }
        let anywhere = node.access_set.anywhere();
        reversal.steps().iter().map(|&at| trace.step(at)).all(|step| {
            let both_end = step.kind == OpKind::Finish && check.kind == step.check.kind;
            let is_comparable = both_end || (step.has(flag::FIXED) && !trace.addresses_move);
            !step.access_set.conflicts(if is_comparable { &node.access_set } else { &anywhere })
        })
    }

    /// Adds a sequence, unless the tree has one that leads to an equivalent run.
    pub fn insert(&mut self, root: &mut Forest, trace: &Trace, reversal: &mut Reversal, budget: usize) {
        self.diverged.clear();
        let (mut link, mut at, mut parent) = (Link::Root, *root, Forest::EMPTY);
        while !at.is_empty() {
            let node = *self.node(at);
            let Action::Guide { name, check } = node.action else {
                // The parent's step makes a choice, and the sequence does not say how it is answered.
                self.node(parent).incomplete = true;
                return;
            };
            let position = reversal.find(trace, |step| step.name == name);
            let may_go_first = match position {
                Some(position) => reversal.is_initial(trace, position),
                None => self.commutes(&node, name, check, trace, reversal),
            };
            if !may_go_first {
                (link, at) = (Link::Siblings(at), node.siblings);
                continue;
            }
            let matched = position.and_then(|position| reversal.take(position)).map(|index| trace.step(index));
            if node.children.is_empty() || reversal.steps().is_empty() {
                return;
            }
            (parent, link, at) = (at, Link::Children(at), node.children);
            let Some(step) = matched else {
                self.diverged.push(name);
                continue;
            };
            for answered in trace.answers(step) {
                let hint = Action::Hint(answered.answer);
                while !at.is_empty() && self.node(at).action != hint {
                    if !matches!(self.node(at).action, Action::Hint(_)) {
                        self.node(parent).incomplete = true;
                        return;
                    }
                    (link, at) = (Link::Siblings(at), self.node(at).siblings);
                }
                if at.is_empty() {
                    link = self.grow(root, link, hint, step);
                } else if self.node(at).children.is_empty() {
                    return;
                } else {
                    (link, at) = (Link::Children(at), self.node(at).children);
                }
            }
        }
        self.append(root, link, trace, reversal, budget);
    }
}
