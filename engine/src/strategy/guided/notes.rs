//! What a run tells its search about the program, through the log.

use alloc::vec::Vec;

use super::access::{Access, Accesses, Pair};
use crate::Map;
use crate::Set;
use crate::model::event::{Event, tag};
use crate::model::{ThreadId, Threads};

const MAX_PAIRS: usize = 1 << 12;
const MAX_USES: usize = 1 << 16;

/// What one thread did to one object.
#[derive(Clone, Copy, Debug)]
pub struct Use {
    pub thread: ThreadId,
    pub object: u32,
    pub count: u32,
    /// The first access, and the thread's steps before it.
    pub first: (Access, u64),
}

#[derive(Clone, Copy, Debug)]
pub enum Note {
    /// A pair, the number of the step that first made it, and for how many steps that had been pending.
    Pair(Pair, u64, u32),
    /// The next thread in the order of creation.
    Thread { name: u64, parent: ThreadId },
    /// Only of objects on which threads conflicted.
    Use(Use),
}

impl Note {
    fn encode(self) -> Event {
        let pack = |high: u32, low: u32| u64::from(high) << 32 | u64::from(low);
        match self {
            Note::Pair(Pair { from, to, crosses_threads, object }, step, pending) => {
                let words = [pack(from.bits(), to.bits()), step, pack(crosses_threads.into(), object)];
                Event::new(tag::NOTE, 0, ThreadId(pending), words)
            }
            Note::Thread { name, parent } => Event::new(tag::NOTE, 1, parent, [name, 0, 0]),
            Note::Use(Use { thread, object, count, first }) => {
                Event::new(tag::NOTE, 2, thread, [pack(count, first.0.bits()), first.1, object.into()])
            }
        }
    }

    pub fn decode(event: &Event) -> Option<Note> {
        let (high, low) = ((event.object >> 32) as u32, Access::from_bits(event.object as u32));
        let (thread, object) = (ThreadId(event.thread), event.site as u32);
        match (event.tag, event.kind) {
            (tag::NOTE, 0) => {
                let crosses_threads = event.site >> 32 != 0;
                let pair = Pair { from: Access::from_bits(high), to: low, crosses_threads, object };
                Some(Note::Pair(pair, event.second, event.thread))
            }
            (tag::NOTE, 1) => Some(Note::Thread { name: event.object, parent: thread }),
            (tag::NOTE, 2) => Some(Note::Use(Use { thread, object, count: high, first: (low, event.second) })),
            _ => None,
        }
    }
}

/// What a run is to note.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub enum Watch {
    #[default]
    Nothing,
    Pairs,
    /// Its threads, and their uses of objects.
    Profile,
}

#[derive(Default)]
pub struct Watcher {
    watch: Watch,
    accesses: Accesses,
    pairs: Set<u64>,
    /// By thread: the step at which it announced its pending operation.
    announced: Vec<u64>,
    uses: Vec<Use>,
    use_places: Map<(ThreadId, u32), u32>,
    /// By object: the first thread to use it, whether another did, and whether any wrote.
    sharing: Vec<(ThreadId, bool, bool)>,
}

impl Watcher {
    pub fn new(watch: Watch) -> Watcher {
        if watch != Watch::Pairs {
            return Watcher { watch, ..Watcher::default() };
        }
        // Growing from nothing would take a tenth of a short run.
        let (pairs, announced) = (Set::with_capacity_and_hasher(56, Default::default()), Vec::with_capacity(8));
        Watcher { watch, accesses: Accesses::roomy(), pairs, announced, ..Watcher::default() }
    }

    #[inline]
    pub fn picked(&mut self, threads: &mut Threads, id: ThreadId) {
        if self.watch == Watch::Nothing {
            return;
        }
        if self.announced.len() < threads.ids().len() {
            self.announced.resize(threads.ids().len(), threads.steps);
        }
        let announced = core::mem::replace(&mut self.announced[id.index()], threads.steps + 1);
        let Some(pair) = self.accesses.record(threads, id) else { return };
        if self.watch == Watch::Profile {
            self.count(pair, id, threads[id].steps);
        } else if self.pairs.len() < MAX_PAIRS && self.pairs.insert(pair.key()) {
            let pending = u32::try_from(threads.steps - announced).unwrap_or(u32::MAX);
            threads.log.note(Note::Pair(pair, threads.steps, pending).encode());
        }
    }

    fn count(&mut self, Pair { to, object, .. }: Pair, thread: ThreadId, steps: u64) {
        if object as usize == self.sharing.len() {
            self.sharing.push((thread, false, false));
        }
        let (owner, shared, written) = &mut self.sharing[object as usize];
        *shared |= *owner != thread;
        *written |= !to.only_reads();
        if let Some(&place) = self.use_places.get(&(thread, object)) {
            let count = &mut self.uses[place as usize].count;
            *count = count.saturating_add(1);
        } else if self.uses.len() < MAX_USES {
            self.use_places.insert((thread, object), self.uses.len() as u32);
            self.uses.push(Use { thread, object, count: 1, first: (to, steps) });
        }
    }

    pub fn finish(&mut self, threads: &mut Threads) {
        if core::mem::take(&mut self.watch) != Watch::Profile {
            return;
        }
        for id in threads.ids() {
            threads.log.note(Note::Thread { name: threads[id].name, parent: threads[id].parent }.encode());
        }
        for &used in &self.uses {
            if let (_, true, true) = self.sharing[used.object as usize] {
                threads.log.note(Note::Use(used).encode());
            }
        }
    }
}
