//! `pthread_once`. The program's memory says whether the routine has run; the model says which thread is running it.

use super::{Model, OnceId, ThreadId, WaitQueue};
use crate::Set;

#[derive(Clone, Debug)]
pub struct Once {
    wait_queue: WaitQueue,
    pub(super) runner: Option<ThreadId>,
    /// Threads that know the routine has run, so that their further calls need no step.
    pub(super) passed: Set<ThreadId>,
}

impl Model {
    pub fn once(&mut self, address: u64) -> OnceId {
        self.onces.find_or_add(address, || Once {
            wait_queue: self.threads.new_wait_queue(true),
            runner: None,
            passed: Set::default(),
        })
    }

    /// Whether the current thread has yet to learn that the routine at `address` has run.
    pub fn once_is_news(&self, address: u64) -> bool {
        self.onces.find(address).is_some_and(|id| !self.onces[id].passed.contains(&self.threads.current()))
    }

    /// The wait queue for a call. It is open if the thread that ran the routine did not survive a `fork`.
    pub fn once_wait_queue(&mut self, id: OnceId) -> WaitQueue {
        if self.onces[id].runner.is_some_and(|runner| self.threads[runner].finished) {
            self.end_once(id);
        }
        self.onces[id].wait_queue
    }

    pub fn begin_once(&mut self, id: OnceId) {
        let me = self.threads.current();
        self.onces[id].runner = Some(me);
        self.onces[id].passed.clear();
        self.threads[me].locks_held += 1;
        self.threads.set_open(self.onces[id].wait_queue, false);
    }

    /// The routine has returned or was unwound.
    pub fn end_once(&mut self, id: OnceId) {
        if let Some(runner) = self.onces[id].runner.take() {
            self.threads[runner].locks_held -= 1;
        }
        self.woke |= self.threads.set_open(self.onces[id].wait_queue, true);
    }

    pub fn pass_once(&mut self, id: OnceId) {
        self.onces[id].passed.insert(self.threads.current());
    }
}
