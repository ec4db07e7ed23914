//! Stacks, each kept once and named by a number, so that every access can remember its own.

use alloc::vec;
use alloc::vec::Vec;

/// Recursion can make stacks without end. Beyond this many, a new one keeps only its innermost address.
const STACKS_KEPT: usize = 1 << 20;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Place(pub(super) u32);

impl Place {
    /// The empty stack.
    pub const NOWHERE: Place = Place(0);
}

#[derive(Clone, Copy, Debug, Default)]
struct Node {
    site: u64,
    caller: Place,
    /// The next node in the same bucket.
    next: Place,
}

#[derive(Clone, Debug)]
pub struct Places {
    nodes: Vec<Node>,
    /// A power of two of them. Chaining through the nodes takes a third of the memory of a general map.
    buckets: Vec<Place>,
}

impl Default for Places {
    fn default() -> Places {
        let mut nodes = Vec::with_capacity(64);
        nodes.push(Node::default());
        Places { nodes, buckets: vec![Place::NOWHERE; 64] }
    }
}

impl Places {
    /// The stack `caller` with `site` on top.
    #[inline]
    pub fn extend(&mut self, caller: Place, site: u64) -> Place {
        let mut place = self.buckets[self.bucket(caller, site)];
        while place != Place::NOWHERE {
            let node = &self.nodes[place.0 as usize];
            if node.site == site && node.caller == caller {
                return place;
            }
            place = node.next;
        }
        self.add(caller, site)
    }

    /// Return addresses, innermost first.
    pub fn stack(&self, place: Place) -> impl Iterator<Item = u64> {
        let node = |place: Place| (place != Place::NOWHERE).then(|| &self.nodes[place.0 as usize]);
        core::iter::successors(node(place), move |inner| node(inner.caller)).map(|node| node.site)
    }

    #[inline(never)]
    fn add(&mut self, caller: Place, site: u64) -> Place {
        if self.nodes.len() >= STACKS_KEPT && caller != Place::NOWHERE {
            return self.extend(Place::NOWHERE, site);
        }
        if self.nodes.len() == self.buckets.len() {
            self.buckets = vec![Place::NOWHERE; self.nodes.len() * 4];
            (1..self.nodes.len()).for_each(|index| _ = self.link(index));
        }
        self.nodes.push(Node { site, caller, next: Place::NOWHERE });
        self.link(self.nodes.len() - 1)
    }

    #[inline]
    fn link(&mut self, index: usize) -> Place {
        let bucket = self.bucket(self.nodes[index].caller, self.nodes[index].site);
        self.nodes[index].next = core::mem::replace(&mut self.buckets[bucket], Place(index as u32));
        Place(index as u32)
    }

    #[inline]
    fn bucket(&self, caller: Place, site: u64) -> usize {
        let hash = (site ^ u64::from(caller.0) << 20).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 40;
        hash as usize & (self.buckets.len() - 1)
    }
}
