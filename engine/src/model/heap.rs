//! A max-heap whose owner tracks where each entry is, so that any can be changed or removed.

use alloc::vec::Vec;

#[derive(Clone, Copy, Debug)]
pub struct Entry {
    pub key: u64,
    pub id: u32,
}

/// Every method tells `moved(id, position)` about each entry that it places.
#[derive(Clone, Debug, Default)]
pub struct Heap(Vec<Entry>);

impl Heap {
    #[inline]
    pub fn entries(&self) -> &[Entry] {
        &self.0
    }

    #[inline]
    pub fn push(&mut self, entry: Entry, moved: impl FnMut(u32, u32)) {
        self.0.push(entry);
        self.settle(self.0.len() - 1, entry, moved);
    }

    #[inline]
    pub fn remove(&mut self, position: u32, moved: impl FnMut(u32, u32)) {
        if let Some(last) = self.0.pop()
            && (position as usize) < self.0.len()
        {
            self.settle(position as usize, last, moved);
        }
    }

    #[inline]
    pub fn replace(&mut self, position: u32, entry: Entry, moved: impl FnMut(u32, u32)) {
        self.settle(position as usize, entry, moved);
    }

    #[inline]
    fn settle(&mut self, mut hole: usize, entry: Entry, mut moved: impl FnMut(u32, u32)) {
        let entries = &mut self.0[..];
        let mut fill = |entries: &mut [Entry], at: usize, entry: Entry| {
            entries[at] = entry;
            moved(entry.id, at as u32);
        };
        while hole > 0 && entries[(hole - 1) / 2].key < entry.key {
            fill(entries, hole, entries[(hole - 1) / 2]);
            hole = (hole - 1) / 2;
        }
        while 2 * hole + 1 < entries.len() {
            let left = 2 * hole + 1;
            let right = (left + 1).min(entries.len() - 1);
            let child = if entries[right].key > entries[left].key { right } else { left };
            if entries[child].key <= entry.key {
                break;
            }
            fill(entries, hole, entries[child]);
            hole = child;
        }
        fill(entries, hole, entry);
    }
}
