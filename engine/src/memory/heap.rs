//! The program's heap blocks. A freed one is held back from its allocator for a while, so that a use of it shows.

use alloc::collections::VecDeque;

use super::stack_depot::StackId;
use crate::Map;
use crate::model::ThreadId;

/// How many freed bytes are held back.
pub const QUARANTINE: u64 = 2 << 20;
/// What holding a block costs beyond its bytes, so that small ones are bounded too.
const OVERHEAD: u64 = 128;

/// The thread and the stack of an allocation or a release.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct AccessSite {
    pub thread: ThreadId,
    pub stack_id: StackId,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Block {
    pub address: u64,
    pub size: u64,
    pub allocated: AccessSite,
    pub freed: Option<AccessSite>,
}

#[derive(Clone, Debug, Default)]
pub struct Heap {
    blocks: Map<u64, Block>,
    held: VecDeque<u64>,
    held_bytes: u64,
}

impl Heap {
    pub fn add(&mut self, address: u64, size: u64, allocated: AccessSite) {
        self.blocks.insert(address, Block { address, size, allocated, freed: None });
    }

    pub fn get(&self, address: u64) -> Option<Block> {
        self.blocks.get(&address).copied()
    }

    /// Looks at every block, so it is for reports only.
    pub fn containing(&self, address: u64) -> Option<Block> {
        self.blocks.values().find(|block| address.wrapping_sub(block.address) < block.size).copied()
    }

    pub fn live_bytes(&self) -> u64 {
        self.blocks.values().filter(|block| block.freed.is_none()).map(|block| block.size).sum()
    }

    /// Forgets a live block that goes straight back to its allocator.
    pub fn remove(&mut self, address: u64) {
        self.blocks.remove(&address);
    }

    /// Holds back the live block at `address`.
    pub fn hold(&mut self, address: u64, freed: AccessSite) {
        if let Some(block) = self.blocks.get_mut(&address) {
            block.freed = Some(freed);
            self.held_bytes += block.size + OVERHEAD;
            self.held.push_back(address);
        }
    }

    pub fn held(&self) -> impl Iterator<Item = u64> {
        self.held.iter().copied()
    }

    /// Lets go of the oldest held block if too much is held. The latest always stays.
    pub fn evict(&mut self) -> Option<Block> {
        if self.held_bytes <= QUARANTINE || self.held.len() == 1 {
            return None;
        }
        let block = self.blocks.remove(&self.held.pop_front()?)?;
        self.held_bytes = self.held_bytes.saturating_sub(block.size + OVERHEAD);
        Some(block)
    }
}
