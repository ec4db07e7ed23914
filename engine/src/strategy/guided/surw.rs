//! The selectively uniform random walk (Zhao et al., ASPLOS 2025).
//!
//! A bag holds a token for each interesting step that the profile promises. A drawn token names the thread that
//! takes the next one, and the others wait for it. For a thread that does not exist yet, its nearest ancestor
//! stands in, which has the effect of the paper's weights for parents.

use alloc::vec::Vec;

use serde::{Deserialize, Serialize};

use super::Access;
use crate::model::{OpKind, ThreadId, Threads};
use crate::strategy::seeded::{Guide, Parking, Rng, contested_object};

/// One thread's entry in the profile.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Share {
    pub name: u64,
    /// The index of its parent's share; the main thread's is its own.
    pub parent: u32,
    /// Its interesting steps.
    pub count: u32,
    /// Its first of them, and how many steps it took before. Addresses change between runs, so this finds the object.
    pub first: (Access, u64),
}

/// How the next thread is drawn.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Pace {
    /// By the steps that it has left, which makes every interleaving as likely as any other.
    Weighted,
    /// Each thread that has steps left is as likely as any other.
    Even,
    /// As `Even`, but seldom the same twice in a row.
    Alternating,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Selection {
    /// In the order of their names.
    pub shares: Vec<Share>,
    /// Whether steps on every object are interesting, rather than on one.
    pub everything: bool,
    pub pace: Pace,
    pub entropy: u64,
}

#[derive(Clone, Copy)]
struct Account {
    thread: Option<ThreadId>,
    left: u32,
    /// Tokens in the bag, which may be more than the steps left.
    tokens: u32,
}

pub struct Surw<'plan> {
    selection: &'plan Selection,
    rng: Rng,
    object: Option<u64>,
    accounts: Vec<Account>,
    /// By thread.
    shares: Vec<Option<u32>>,
    bag: Vec<u32>,
    /// The share whose turn it is.
    intended: Option<u32>,
}

impl<'plan> Surw<'plan> {
    pub fn new(selection: &'plan Selection) -> Surw<'plan> {
        let most = if selection.pace == Pace::Weighted { u32::MAX } else { 1 };
        let account = |share: &Share| Account { thread: None, left: share.count, tokens: share.count.min(most) };
        let accounts: Vec<Account> = selection.shares.iter().map(account).collect();
        let tokens = accounts.iter().zip(0..).flat_map(|(it, index)| core::iter::repeat_n(index, it.tokens as usize));
        let (bag, rng) = (tokens.collect(), Rng::new(selection.entropy));
        let mut surw = Surw { selection, rng, object: None, accounts, shares: Vec::new(), bag, intended: None };
        surw.enrol(ThreadId::MAIN, 0);
        surw.intended = surw.draw();
        surw
    }

    fn enrol(&mut self, id: ThreadId, name: u64) {
        let share = self.selection.shares.binary_search_by_key(&name, |share| share.name).ok();
        self.shares.resize(id.index() + 1, None);
        self.shares[id.index()] = share.map(|share| share as u32);
        if let Some(share) = share {
            self.accounts[share].thread = Some(id);
        }
    }

    fn share(&self, id: ThreadId) -> Option<u32> {
        self.shares.get(id.index()).copied().flatten()
    }

    /// Spent tokens leave the bag when they are met, so a draw takes constant time on average.
    fn draw(&mut self) -> Option<u32> {
        while !self.bag.is_empty() {
            let place = self.rng.index(self.bag.len());
            let account = &mut self.accounts[self.bag[place] as usize];
            if self.rng.below(account.tokens.into()) < account.left.into() {
                return Some(self.bag[place]);
            }
            account.tokens -= 1;
            self.bag.swap_remove(place);
        }
        None
    }

    fn intended_thread(&self) -> Option<ThreadId> {
        let parent = |&share: &u32| Some(self.selection.shares[share as usize].parent).filter(|&it| it != share);
        core::iter::successors(self.intended, parent).find_map(|share| self.accounts[share as usize].thread)
    }

    fn is_interesting(&mut self, threads: &Threads, id: ThreadId, share: u32) -> bool {
        let thread = &threads[id];
        let Some(object) = contested_object(&thread.op) else { return false };
        if self.object.is_none() {
            let Share { count, first: (access, steps), .. } = self.selection.shares[share as usize];
            if count > 0 && thread.steps >= steps && access.anywhere().covers(Access::of(thread)) {
                self.object = Some(object);
            }
        }
        self.selection.everything || self.object == Some(object)
    }
}

impl Guide for Surw<'_> {
    fn holds(&mut self, threads: &Threads, id: ThreadId) -> bool {
        let Some(share) = self.share(id).filter(|&share| self.is_interesting(threads, id, share)) else {
            return false;
        };
        // The thread has more interesting steps than the profile counted.
        let account = &mut self.accounts[share as usize];
        account.left = account.left.max(1);
        if account.tokens == 0 {
            account.tokens = 1;
            self.bag.push(share);
        }
        self.intended_thread().is_some_and(|intended| intended != id)
    }

    fn spawned(&mut self, threads: &mut Threads, child: ThreadId) {
        self.enrol(child, threads[child].name);
    }

    fn picked(&mut self, threads: &mut Threads, id: ThreadId, held: &mut Parking) {
        let Some(share) = self.share(id) else { return };
        if threads[id].op.kind == OpKind::Finish {
            self.accounts[share as usize].left = 0;
            if self.intended_thread() != Some(id) {
                return;
            }
        } else if self.is_interesting(threads, id, share) {
            let left = &mut self.accounts[share as usize].left;
            *left = left.saturating_sub(1);
        } else {
            return;
        }
        let tries = if self.selection.pace == Pace::Alternating { 5 } else { 1 };
        for _ in 0..tries {
            self.intended = self.draw();
            if self.intended != Some(share) {
                break;
            }
        }
        match self.intended_thread() {
            Some(intended) => held.release(threads, intended),
            None => held.release_all(threads),
        }
    }
}
