//! The objects of one kind, found by address.

use alloc::vec::Vec;
use core::marker::PhantomData;
use core::ops::{Index, IndexMut};

use crate::Map;

/// An object's place in its table.
#[derive(Debug)]
pub struct Id<T>(u32, PhantomData<T>);

impl<T> Clone for Id<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Id<T> {}

impl<T> PartialEq for Id<T> {
    fn eq(&self, other: &Self) -> bool {
        self.0 == other.0
    }
}

/// Up to this many objects are found by looking at each, which spares small programs a hash table.
const SCANNED: usize = 4;

/// Entries are never removed, since a waiting thread may hold an id; a new object at an old address takes its entry over.
#[derive(Clone, Debug)]
pub struct Table<T> {
    objects: Vec<(u64, T)>,
    beyond_scanned: Map<u64, u32>,
    /// The object that was last asked for, which is likely the next too.
    latest: u32,
}

impl<T> Default for Table<T> {
    fn default() -> Self {
        Table { objects: Vec::new(), beyond_scanned: Map::default(), latest: 0 }
    }
}

impl<T> Table<T> {
    /// For a kind that most programs have, so that the first few cost no allocation in each run.
    pub fn with_room() -> Self {
        Table { objects: Vec::with_capacity(SCANNED), ..Table::default() }
    }

    #[inline]
    pub fn find(&self, address: u64) -> Option<Id<T>> {
        let scanned = self.objects.iter().take(SCANNED).position(|&(at, _)| at == address);
        let index = scanned.map(|index| index as u32).or_else(|| self.beyond_scanned.get(&address).copied());
        index.map(|index| Id(index, PhantomData))
    }

    #[inline(always)]
    pub fn find_or_add(&mut self, address: u64, make: impl FnOnce() -> T) -> Id<T> {
        if self.objects.get(self.latest as usize).is_none_or(|&(at, _)| at != address) {
            self.turn_to(address, make);
        }
        Id(self.latest, PhantomData)
    }

    #[inline(never)]
    fn turn_to(&mut self, address: u64, make: impl FnOnce() -> T) {
        self.latest = self.find(address).unwrap_or_else(|| self.add(address, make())).0;
    }

    fn add(&mut self, address: u64, object: T) -> Id<T> {
        let index = self.objects.len();
        if index >= SCANNED {
            self.beyond_scanned.insert(address, index as u32);
        }
        self.objects.push((address, object));
        Id(index as u32, PhantomData)
    }

    pub fn ids(&self) -> impl Iterator<Item = Id<T>> + use<T> {
        (0..self.objects.len() as u32).map(|index| Id(index, PhantomData))
    }

    pub fn address(&self, id: Id<T>) -> u64 {
        self.objects[id.0 as usize].0
    }
}

impl<T> Index<Id<T>> for Table<T> {
    type Output = T;

    #[inline]
    fn index(&self, id: Id<T>) -> &T {
        &self.objects[id.0 as usize].1
    }
}

impl<T> IndexMut<Id<T>> for Table<T> {
    #[inline]
    fn index_mut(&mut self, id: Id<T>) -> &mut T {
        &mut self.objects[id.0 as usize].1
    }
}
