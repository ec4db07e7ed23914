use proptest::prelude::*;
use unthread_engine::model::settings::Settings;
use unthread_engine::model::{ANY_WAITER, Access, Illegal, Model, MutexKind, OpKind, SyncError, ThreadId, WaitQueue};

use crate::{THREADS, add_threads, announce, candidates};

const MUTEXES: u64 = 3;
const RWLOCK: u64 = 10;
const SEMAPHORE: u64 = 11;
const QUEUE: u64 = 12;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Wish {
    Nothing,
    Lock(u64),
    Unlock(u64),
    Share(Access),
    Unshare,
    Take,
    Post,
    Sleep,
    Wake(u32),
}

fn wish() -> impl Strategy<Value = Wish> {
    let plain = [Wish::Share(Access::Read), Wish::Share(Access::Write), Wish::Unshare, Wish::Unshare];
    prop_oneof![
        3 => (0..MUTEXES).prop_map(Wish::Lock),
        3 => (0..MUTEXES).prop_map(Wish::Unlock),
        3 => prop::sample::select(plain.to_vec()),
        2 => prop::sample::select(vec![Wish::Take, Wish::Post, Wish::Post, Wish::Sleep]),
        1 => (0..2u32).prop_map(Wish::Wake),
    ]
}

/// The model beside the plain state that it has to agree with.
struct Twins {
    model: Model,
    wishes: [Wish; THREADS],
    owners: [Option<ThreadId>; MUTEXES as usize],
    holds: Vec<(ThreadId, Access)>,
    tokens: u32,
    sleepers: Vec<ThreadId>,
}

impl Twins {
    fn new() -> Twins {
        let mut model = Model::new(&Settings::default());
        add_threads(&mut model);
        let (wishes, owners) = ([Wish::Nothing; THREADS], Default::default());
        Twins { model, wishes, owners, holds: Vec::new(), tokens: 0, sleepers: Vec::new() }
    }

    fn in_the_way(&self, id: ThreadId) -> Vec<ThreadId> {
        match self.wishes[id.index()] {
            Wish::Lock(mutex) => self.owners[mutex as usize].into_iter().collect(),
            Wish::Share(wanted) => {
                let conflicting = self.holds.iter().filter(|&&(_, held)| [wanted, held].contains(&Access::Write));
                conflicting.map(|&(holder, _)| holder).collect()
            }
            _ => Vec::new(),
        }
    }

    fn is_enabled(&self, id: ThreadId) -> bool {
        match self.wishes[id.index()] {
            Wish::Take => self.tokens > 0,
            _ => !self.sleepers.contains(&id) && self.in_the_way(id).is_empty(),
        }
    }

    fn leads_to(&self, from: ThreadId, to: ThreadId, hops: usize) -> bool {
        hops > 0 && self.in_the_way(from).into_iter().any(|next| next == to || self.leads_to(next, to, hops - 1))
    }

    fn announce(&mut self, mut wish: Wish) {
        let model = &mut self.model;
        let me = model.threads.current();
        let (kind, object, wait_queue) = match wish {
            Wish::Lock(address) => {
                let mutex = model.mutex(address, MutexKind::default(), true);
                (OpKind::Lock, address, model.lock_wait_queue(mutex))
            }
            Wish::Share(access) => {
                let lock = model.rwlock(RWLOCK, true);
                let wait_queue = model.rwlock_wait_queue(lock, access);
                assert_eq!(wait_queue.is_err(), self.holds.contains(&(me, Access::Write)));
                wish = wait_queue.map_or(Wish::Nothing, |_| wish);
                let kind = if access == Access::Read { OpKind::ReadLock } else { OpKind::WriteLock };
                (kind, RWLOCK, wait_queue.unwrap_or(WaitQueue::OPEN))
            }
            Wish::Take => {
                let semaphore = model.semaphore(SEMAPHORE, self.tokens);
                (OpKind::SemWait, SEMAPHORE, model.semaphore_wait_queue(semaphore))
            }
            Wish::Sleep => {
                self.sleepers.push(me);
                let waiters = model.waiter_list(QUEUE);
                (OpKind::FutexResume, QUEUE, model.add_waiter(waiters, ANY_WAITER))
            }
            _ => (OpKind::Yield, 0, WaitQueue::OPEN),
        };
        self.wishes[me.index()] = wish;
        announce(model, kind, object, wait_queue);
    }

    fn carry_out(&mut self, me: ThreadId) {
        let model = &mut self.model;
        model.commit(me);
        let if_held = |held: bool| if held { Ok(()) } else { Err(SyncError::Illegal(Illegal::UnlockNotHeld)) };
        let (lock, semaphore) = (model.rwlock(RWLOCK, true), model.semaphore(SEMAPHORE, self.tokens));
        match std::mem::replace(&mut self.wishes[me.index()], Wish::Nothing) {
            Wish::Nothing | Wish::Sleep => {}
            Wish::Lock(address) => {
                let mutex = model.mutex(address, MutexKind::default(), true);
                model.try_lock(mutex, true).expect("a candidate can lock");
                self.owners[address as usize] = Some(me);
            }
            Wish::Unlock(address) => {
                let mutex = model.mutex(address, MutexKind::default(), true);
                let held = self.owners[address as usize].take_if(|owner| *owner == me);
                assert_eq!(model.unlock(mutex), if_held(held.is_some()));
            }
            Wish::Share(access) => {
                model.try_rwlock(lock, access).expect("a candidate can lock");
                self.holds.push((me, access));
            }
            Wish::Unshare => {
                let held = self.holds.iter().position(|&(holder, _)| holder == me).map(|at| self.holds.remove(at));
                assert_eq!(model.unlock_rwlock(lock), if_held(held.is_some()));
            }
            Wish::Take => {
                self.tokens -= 1;
                assert_eq!(model.take_semaphore(semaphore), Ok(self.tokens));
            }
            Wish::Post => {
                self.tokens += 1;
                assert_eq!(model.post_semaphore(semaphore), Ok(self.tokens));
            }
            Wish::Wake(rank) => {
                let expected = ((rank as usize) < self.sleepers.len()).then(|| self.sleepers.remove(rank as usize));
                let waiters = model.waiter_list(QUEUE);
                assert_eq!(model.wake(waiters, ANY_WAITER, rank), expected);
            }
        }
    }
}

proptest! {
    #![proptest_config(crate::seeded(2_000))]

    #[test]
    fn candidates_and_cycles_follow_from_who_holds_what(
        steps in prop::collection::vec((wish(), 0..THREADS, 0..THREADS as u32, 0..4u64), 1..60),
    ) {
        let mut twins = Twins::new();
        for (wish, pick, favourite, priority) in steps {
            twins.announce(wish);
            twins.model.threads.set_priority(ThreadId(favourite), priority);
            let enabled: Vec<_> = twins.model.threads.ids().filter(|&id| twins.is_enabled(id)).collect();
            prop_assert_eq!(&candidates(&twins.model), &enabled);
            let (me, cycle) = (twins.model.threads.current(), twins.model.closed_cycle());
            prop_assert_eq!(cycle.is_some(), twins.leads_to(me, me, THREADS));
            if let Some(cycle) = cycle {
                let mut pairs = cycle.iter().zip(cycle.iter().cycle().skip(1));
                prop_assert!(pairs.all(|(&waiter, next)| twins.in_the_way(waiter).contains(next)));
            }
            if enabled.is_empty() {
                break;
            }
            twins.carry_out(enabled[pick % enabled.len()]);
        }
    }
}
