//! Vector clocks. The first few threads are inline; the rest are in a tree whose
//! nodes clocks share, so that ten thousand threads do not cost ten thousand squared.

use alloc::rc::Rc;

use crate::model::ThreadId;

const NEAR: usize = 8;
/// The number of threads whose times are stored inline.
pub(super) const NEAR_THREADS: usize = NEAR - 1;
const LEAF_BITS: u32 = 5;
const BRANCH_BITS: u32 = 4;
const LEAF: usize = 1 << LEAF_BITS;
const BRANCH: usize = 1 << BRANCH_BITS;

/// A stretch of one thread between two of its releases. Times start at 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Epoch {
    pub thread: ThreadId,
    pub time: u32,
}

#[derive(Clone, Debug, Default)]
pub struct Clock {
    /// The number of the latest seq_cst fence that happened before, and then the first threads' times.
    near: [u32; NEAR],
    far: Option<Rc<Node>>,
}

/// A fence and an epoch of each of the first threads, any of which may be missing.
#[derive(Clone, Copy, Debug)]
pub(super) struct FirstEpochs([u32; NEAR]);

impl FirstEpochs {
    pub const NONE: FirstEpochs = FirstEpochs([u32::MAX; NEAR]);

    /// Keeps the earlier epoch of the thread. False if the thread is not one of the first.
    #[inline(always)]
    pub fn add(&mut self, epoch: Epoch) -> bool {
        self.0.get_mut(epoch.thread.index() + 1).map(|time| *time = epoch.time.min(*time)).is_some()
    }

    #[inline(always)]
    pub fn add_fence(&mut self, number: u32) {
        self.0[0] = number.min(self.0[0]);
    }
}

#[derive(Clone, Debug)]
enum Node {
    Leaf([u32; LEAF]),
    /// Each child spans `1 << shift` threads.
    Branch {
        shift: u32,
        children: [Option<Rc<Node>>; BRANCH],
    },
}

impl Clock {
    #[inline]
    pub fn get(&self, thread: ThreadId) -> u32 {
        match self.near.get(thread.index() + 1) {
            Some(&time) => time,
            None => self.far.as_ref().map_or(0, |root| root.get(thread.index())),
        }
    }

    #[inline]
    pub fn covers(&self, epoch: Epoch) -> bool {
        self.get(epoch.thread) >= epoch.time
    }

    #[inline(always)]
    pub(super) fn covers_any(&self, epochs: &FirstEpochs) -> bool {
        self.near.iter().zip(&epochs.0).fold(false, |any, (time, first)| any | (time >= first))
    }

    #[inline]
    pub fn set(&mut self, thread: ThreadId, time: u32) {
        match self.near.get_mut(thread.index() + 1) {
            Some(slot) => *slot = time,
            None => self.set_far(thread.index(), time),
        }
    }

    #[inline]
    pub fn fence(&self) -> u32 {
        self.near[0]
    }

    pub fn set_fence(&mut self, number: u32) {
        self.near[0] = number;
    }

    #[inline(always)]
    pub fn join(&mut self, other: &Clock) {
        for (mine, &theirs) in self.near.iter_mut().zip(&other.near) {
            *mine = theirs.max(*mine);
        }
        if let Some(theirs) = &other.far {
            self.join_far(theirs);
        }
    }

    #[inline(never)]
    fn set_far(&mut self, index: usize, time: u32) {
        let mut root = self.far.take().unwrap_or_else(|| Node::empty(LEAF_BITS));
        while index >> root.bits() != 0 {
            root = Node::above(root);
        }
        Node::set(self.far.insert(root), index, time);
    }

    #[inline(never)]
    fn join_far(&mut self, theirs: &Rc<Node>) {
        let mut theirs = theirs.clone();
        let mut mine = self.far.take().unwrap_or_else(|| theirs.clone());
        while mine.bits() < theirs.bits() {
            mine = Node::above(mine);
        }
        while theirs.bits() < mine.bits() {
            theirs = Node::above(theirs);
        }
        self.far = Some(Node::joined(&mine, &theirs));
    }
}

impl Node {
    /// The node spans `1 << bits` threads.
    fn bits(&self) -> u32 {
        match self {
            Node::Leaf(_) => LEAF_BITS,
            Node::Branch { shift, .. } => shift + BRANCH_BITS,
        }
    }

    fn empty(bits: u32) -> Rc<Node> {
        Rc::new(match bits {
            LEAF_BITS => Node::Leaf([0; LEAF]),
            _ => Node::Branch { shift: bits - BRANCH_BITS, children: Default::default() },
        })
    }

    fn above(first: Rc<Node>) -> Rc<Node> {
        let shift = first.bits();
        let mut children: [_; BRANCH] = Default::default();
        children[0] = Some(first);
        Rc::new(Node::Branch { shift, children })
    }

    fn get(&self, index: usize) -> u32 {
        match self {
            Node::Leaf(times) => times.get(index).copied().unwrap_or(0),
            Node::Branch { shift, children } => match children.get(index >> shift) {
                Some(Some(child)) => child.get(index & ((1 << shift) - 1)),
                _ => 0,
            },
        }
    }

    fn set(node: &mut Rc<Node>, index: usize, time: u32) {
        match Rc::make_mut(node) {
            Node::Leaf(times) => times[index] = time,
            Node::Branch { shift, children } => {
                let child = children[index >> *shift].get_or_insert_with(|| Node::empty(*shift));
                Node::set(child, index & ((1 << *shift) - 1), time);
            }
        }
    }

    /// The join of two nodes of one span. It is one of the two where it can be, which keeps them shared.
    fn joined(left: &Rc<Node>, right: &Rc<Node>) -> Rc<Node> {
        if Rc::ptr_eq(left, right) {
            return left.clone();
        }
        let node = match (&**left, &**right) {
            (Node::Leaf(left), Node::Leaf(right)) => Node::Leaf(core::array::from_fn(|at| left[at].max(right[at]))),
            (Node::Branch { shift, children: left }, Node::Branch { children: right, .. }) => {
                let children = core::array::from_fn(|at| match (&left[at], &right[at]) {
                    (Some(left), Some(right)) => Some(Node::joined(left, right)),
                    (only, None) | (None, only) => only.clone(),
                });
                Node::Branch { shift: *shift, children }
            }
            _ => unreachable!("nodes of one span are of one kind"),
        };
        [right, left].into_iter().find(|old| old.is_same(&node)).cloned().unwrap_or_else(|| Rc::new(node))
    }

    fn is_same(&self, other: &Node) -> bool {
        let identity = |child: &Option<Rc<Node>>| child.as_ref().map(Rc::as_ptr);
        match (self, other) {
            (Node::Leaf(left), Node::Leaf(right)) => left == right,
            (Node::Branch { children: left, .. }, Node::Branch { children: right, .. }) => {
                left.iter().map(identity).eq(right.iter().map(identity))
            }
            _ => false,
        }
    }
}
