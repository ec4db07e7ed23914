//! Stacks, each kept once and named by a number, so that every access can remember its own.

use alloc::vec;
use alloc::vec::Vec;

/// Recursion can make stacks without end. Beyond this many, a new one keeps only its innermost address.
const STACKS_KEPT: usize = 1 << 20;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct StackId(pub(super) u32);

impl StackId {
    /// The empty stack.
    pub const EMPTY: StackId = StackId(0);
}

#[derive(Clone, Copy, Debug, Default)]
struct Node {
    site: u64,
    caller: StackId,
    /// The next node in the same bucket.
    next: StackId,
}

#[derive(Clone, Debug)]
pub struct StackDepot {
    nodes: Vec<Node>,
    /// A power of two of them. Chaining through the nodes takes a third of the memory of a general map.
    buckets: Vec<StackId>,
}

impl Default for StackDepot {
    fn default() -> StackDepot {
        let mut nodes = Vec::with_capacity(64);
        nodes.push(Node::default());
        StackDepot { nodes, buckets: vec![StackId::EMPTY; 64] }
    }
}

impl StackDepot {
    /// The stack `caller` with `site` on top.
    #[inline]
    pub fn extend(&mut self, caller: StackId, site: u64) -> StackId {
        let mut stack_id = self.buckets[self.bucket(caller, site)];
        while stack_id != StackId::EMPTY {
            let node = &self.nodes[stack_id.0 as usize];
            if node.site == site && node.caller == caller {
                return stack_id;
            }
            stack_id = node.next;
        }
        self.add(caller, site)
    }

    /// Return addresses, innermost first.
    pub fn stack(&self, stack_id: StackId) -> impl Iterator<Item = u64> {
        let node = |stack_id: StackId| (stack_id != StackId::EMPTY).then(|| &self.nodes[stack_id.0 as usize]);
        core::iter::successors(node(stack_id), move |inner| node(inner.caller)).map(|node| node.site)
    }

    #[inline(never)]
    fn add(&mut self, caller: StackId, site: u64) -> StackId {
        if self.nodes.len() >= STACKS_KEPT && caller != StackId::EMPTY {
            return self.extend(StackId::EMPTY, site);
        }
        if self.nodes.len() == self.buckets.len() {
            self.buckets = vec![StackId::EMPTY; self.nodes.len() * 4];
            (1..self.nodes.len()).for_each(|index| _ = self.link(index));
        }
        self.nodes.push(Node { site, caller, next: StackId::EMPTY });
        self.link(self.nodes.len() - 1)
    }

    #[inline]
    fn link(&mut self, index: usize) -> StackId {
        let bucket = self.bucket(self.nodes[index].caller, self.nodes[index].site);
        self.nodes[index].next = core::mem::replace(&mut self.buckets[bucket], StackId(index as u32));
        StackId(index as u32)
    }

    #[inline]
    fn bucket(&self, caller: StackId, site: u64) -> usize {
        let hash = (site ^ u64::from(caller.0) << 20).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 40;
        hash as usize & (self.buckets.len() - 1)
    }
}
