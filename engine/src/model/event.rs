//! The log of a run: fixed-size records in memory that outlives the process.

use alloc::vec::Vec;

use bytemuck::{Pod, Zeroable};

use super::{ChoiceKind, Op, OpKind, ThreadId};

/// Bits of [`Event::flags`] for steps and pending operations.
pub mod flag {
    /// There was more than one candidate.
    pub const CHOSEN: u16 = 1;
    /// The thread that ran before could have gone on.
    pub const PREEMPTS: u16 = 1 << 1;
    /// A run without preemption would have picked another thread.
    pub const DEVIATES: u16 = 1 << 2;
    /// The operation had a deadline.
    pub const TIMED: u16 = 1 << 3;
    /// The clock jumped to that deadline although other threads could run.
    pub const EARLY: u16 = 1 << 4;
    pub const TIMED_OUT: u16 = 1 << 5;
    /// A signal or a cancellation ended the wait, and the operation did not happen.
    pub const INTERRUPTED: u16 = 1 << 6;
    /// The step changed nothing: a failed try, or a round of a spin.
    pub const NO_PROGRESS: u16 = 1 << 7;
    /// The pending operation was not enabled.
    pub const BLOCKED: u16 = 1 << 8;
}

/// The values of [`Event::tag`]. Whatever follows a `STEP` happened during it.
pub mod tag {
    /// Unwritten memory: the log ends here.
    pub const END: u8 = 0;
    /// `thread` did the operation.
    pub const STEP: u8 = 1;
    /// `thread` was about to do the operation when the run ended.
    pub const PENDING: u8 = 2;
    /// A choice of this `kind`, with `object` options, got the answer `second`.
    pub const CHOICE: u8 = 3;
    /// `thread` made the thread `object`, with the start routine `site`.
    pub const SPAWN: u8 = 4;
    /// `thread` woke or interrupted the thread `object`.
    pub const WAKE: u8 = 5;
    /// `flags` bytes of a text of the sort `kind`; a full piece is followed by another.
    pub const TEXT: u8 = 6;
    /// Up to three more return addresses of the step, innermost first.
    pub const FRAMES: u8 = 7;
    /// From a strategy to its own search.
    pub const NOTE: u8 = 8;
    /// The run's [`Switching`](crate::model::Switching). A `SWITCH_SITE` follows for each site in its list.
    pub const SWITCHING: u8 = 9;
    pub const SWITCH_SITE: u8 = 10;
    /// The instruction `object` is not in that list, and one of its accesses was not ordered with another thread's.
    pub const SHARED_SITE: u8 = 11;
    /// Up to three return addresses of a call that got a fault of this `kind` of choice, innermost first. After the last
    /// such event, a remark has the name of the call, a space, and what the call did.
    pub const FAULT: u8 = 12;
    /// The accesses with this `site` are those of a call of glibc, and not of a probed instruction.
    pub const LIBRARY_CALL: u8 = 13;
    /// `thread` could run, and was held back for `object` nanoseconds: by an early timeout if `kind` is 1, and otherwise
    /// by a busy wait or by starvation.
    pub const DELAY: u8 = 16;
    /// In the log of the order of processes: a file with the bias `object` is loaded from `second` to `site`. Its path
    /// follows as text. Every address in that log has a number for its program above [`super::ADDRESS_BITS`].
    pub const MODULE: u8 = 17;
    /// In the log of a process: what follows comes after `object` steps of the log of the order of
    /// processes, which has this process as its thread `second`.
    pub const PROCESS_STEP: u8 = 18;
}

/// The sorts of text.
pub mod text {
    /// The new name of `thread`.
    pub const THREAD_NAME: u8 = 0;
    /// The label of the step or await.
    pub const LABEL: u8 = 1;
    /// The argument of `unthread_event`.
    pub const PROPOSITIONS: u8 = 2;
    /// `name = value`, for an observed variable that the step changed.
    pub const OBSERVED: u8 = 3;
    /// Something for the reader of a trace, such as the signal that a handler runs for.
    pub const REMARK: u8 = 4;
    /// The path of a `MODULE`.
    pub const MODULE: u8 = 5;
    /// The system call of a step in the order of processes.
    pub const CALL: u8 = 6;
}

/// The addresses of a process fit in so many bits.
pub const ADDRESS_BITS: u32 = 48;

const TEXT_PIECE: usize = 24;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub struct Event {
    pub tag: u8,
    pub kind: u8,
    pub flags: u16,
    pub thread: u32,
    pub object: u64,
    pub second: u64,
    pub site: u64,
}

impl Event {
    #[inline]
    pub fn new(tag: u8, kind: u8, thread: ThreadId, [object, second, site]: [u64; 3]) -> Event {
        Event { tag, kind, flags: 0, thread: thread.0, object, second, site }
    }

    #[inline]
    pub fn step(thread: ThreadId, op: &Op, flags: u16) -> Event {
        Event { flags, ..Event::new(tag::STEP, op.kind as u8, thread, [op.object, op.second, op.site]) }
    }

    pub fn pending(thread: ThreadId, op: &Op, flags: u16) -> Event {
        Event { tag: tag::PENDING, ..Event::step(thread, op, flags) }
    }

    pub fn choice(thread: ThreadId, choice: ChoiceKind, options: u32, answer: u32) -> Event {
        Event::new(tag::CHOICE, choice as u8, thread, [options.into(), answer.into(), 0])
    }

    pub fn spawn(parent: ThreadId, child: ThreadId, routine: u64) -> Event {
        Event::new(tag::SPAWN, 0, parent, [child.0.into(), 0, routine])
    }

    pub fn wake(waker: ThreadId, woken: ThreadId) -> Event {
        Event::new(tag::WAKE, 0, waker, [woken.0.into(), 0, 0])
    }

    pub fn delay(held: ThreadId, nanoseconds: u64, is_early_timeout: bool) -> Event {
        Event::new(tag::DELAY, is_early_timeout.into(), held, [nanoseconds, 0, 0])
    }

    /// The operation of a `STEP` or `PENDING` event.
    #[inline]
    pub fn op(&self) -> Option<Op> {
        let kind = OpKind::from_code(self.kind).filter(|_| matches!(self.tag, tag::STEP | tag::PENDING))?;
        Some(Op { kind, object: self.object, second: self.second, site: self.site })
    }
}

/// The text that `events` begins with, and how many events it takes up.
pub fn read_text(events: &[Event]) -> (Vec<u8>, usize) {
    let mut bytes = Vec::new();
    let mut pieces = 0;
    for event in events.iter().take_while(|event| event.tag == tag::TEXT) {
        let length = usize::from(event.flags).min(TEXT_PIECE);
        bytes.extend_from_slice(&bytemuck::bytes_of(event)[8..8 + length]);
        pieces += 1;
        if length < TEXT_PIECE {
            break;
        }
    }
    (bytes, pieces)
}

/// Where a run writes its events. The default one is off, and so is a clone.
#[derive(Debug, Default)]
pub struct Log {
    events: &'static mut [Event],
    /// Counts on past the capacity, which shows that events were lost.
    length: usize,
    last_step: usize,
    /// Whether the model logs; otherwise there are only the strategy's notes.
    on: bool,
}

impl Clone for Log {
    fn clone(&self) -> Log {
        Log::default()
    }
}

impl Log {
    pub fn new(events: &'static mut [Event], on: bool) -> Log {
        Log { events, length: 0, last_step: usize::MAX, on }
    }

    #[inline]
    pub fn is_on(&self) -> bool {
        self.on
    }

    #[inline]
    pub fn events(&self) -> &[Event] {
        &self.events[..self.length.min(self.events.len())]
    }

    /// Forgets every event.
    pub fn rewind(&mut self) {
        (self.length, self.last_step) = (0, usize::MAX);
    }

    pub fn overflowed(&self) -> bool {
        self.length > self.events.len()
    }

    #[inline]
    pub fn push(&mut self, event: Event) {
        if self.on {
            self.note(event);
        }
    }

    /// Writes an event even when the model's logging is off.
    #[inline]
    pub fn note(&mut self, event: Event) {
        match self.events.get_mut(self.length) {
            Some(slot) => *slot = event,
            None => self.on = false,
        }
        self.length += 1;
    }

    #[inline]
    pub(crate) fn push_step(&mut self, event: Event) {
        self.last_step = self.length;
        self.note(event);
    }

    pub(crate) fn flag_step(&mut self, flag: u16) {
        if let Some(step) = self.events.get_mut(self.last_step) {
            step.flags |= flag;
        }
    }

    pub fn push_text(&mut self, sort: u8, thread: ThreadId, text: &[u8]) {
        if !self.on {
            return;
        }
        let pieces = text.chunks_exact(TEXT_PIECE);
        for piece in pieces.clone().chain([pieces.remainder()]) {
            let mut event = Event { flags: piece.len() as u16, ..Event::new(tag::TEXT, sort, thread, [0; 3]) };
            bytemuck::bytes_of_mut(&mut event)[8..8 + piece.len()].copy_from_slice(piece);
            self.note(event);
        }
    }
}
