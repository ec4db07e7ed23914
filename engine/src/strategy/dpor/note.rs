//! What a run tells its search, as events in the log.

use super::access_set::Classes;
use super::plan::{Answer, Check};
use crate::model::event::{Event, tag};
use crate::model::{ChoiceKind, Op, OpKind, ThreadId};

pub(crate) type Flags = u16;

/// What is known of an operation, beyond its kind and object.
pub(crate) mod flag {
    use super::Flags;

    pub const TIMED: Flags = 1;
    /// Its wait queue was open.
    pub const READY: Flags = 1 << 1;
    /// The operation could time out.
    pub const TIMEOUT_ELIGIBLE: Flags = 1 << 2;
    /// The operation could time out from the moment it was announced.
    pub const ELIGIBLE_AT_ONCE: Flags = 1 << 3;
    /// Its effects go beyond its object: an interruption, or the end of a thread that holds locks.
    pub const GLOBAL_EFFECT: Flags = 1 << 4;
    /// Nothing else could run, so a parked thread was unparked for this step.
    pub const UNPARKS: Flags = 1 << 5;
    pub const CLOSED_QUEUE: Flags = 1 << 6;
    pub const OPENED_QUEUE: Flags = 1 << 7;
    pub const NO_PROGRESS: Flags = 1 << 8;
    /// The thread that ran before was parked at this step.
    pub const PARKS: Flags = 1 << 9;
    /// The step of a pending operation could not be taken, and not because its thread was parked.
    pub const BLOCKED: Flags = 1 << 10;
    /// It is a release, and what followed could have been delayed until after the steps that it enables.
    pub const HIDES_RESUME: Flags = 1 << 11;
    /// Its objects have the same addresses in every schedule.
    pub const FIXED: Flags = 1 << 12;
}

/// Bits of [`Note::End`]'s `outcome`.
pub(crate) mod outcome {
    use super::Flags;

    /// The process ended in the last step, though other threads could have gone on.
    pub const ABRUPT: Flags = 1;
    /// It reached the bound on depth.
    pub const CUT: Flags = 1 << 1;
    /// An object of a known step had another address.
    pub const MOVED: Flags = 1 << 2;
    /// Steps that should commute did not.
    pub const SURPRISED: Flags = 1 << 3;
    pub const PARKED: Flags = 1 << 4;
    /// A thread was parked though its variables were still changing.
    pub const WORN_OUT: Flags = 1 << 5;
    /// Looping threads backed off from each other's locks.
    pub const RETRY_LIVELOCK: Flags = 1 << 6;
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Operation {
    pub thread: ThreadId,
    /// Only the low bits of its site survive in the log.
    pub op: Op,
    pub flags: Flags,
    pub classes: Classes,
    /// How many threads were free to take the step.
    pub width: u32,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Note {
    /// Comes when the step is over, after the notes of what it did.
    Step(Operation),
    Pending(Operation),
    Answered(Answer),
    Spawned {
        name: u64,
    },
    Woke(ThreadId),
    /// The thread's timer may fire from now on.
    TimerEligible(ThreadId),
    End {
        outcome: Flags,
        followed: usize,
        process: u64,
    },
}

impl Operation {
    #[inline]
    pub fn check(&self) -> Check {
        Check::of(&self.op)
    }

    #[inline]
    fn encode(&self, sort: u64) -> Event {
        let packed = sort | (self.op.site & 0xfff) << 4 | u64::from(self.classes.0) << 16 | u64::from(self.width) << 32;
        let words = [self.op.object, self.op.second, packed];
        Event { flags: self.flags, ..Event::new(tag::NOTE, self.op.kind as u8, self.thread, words) }
    }

    #[inline]
    fn decode(event: &Event) -> Option<Operation> {
        let kind = OpKind::from_code(event.kind)?;
        Some(Operation {
            thread: ThreadId(event.thread),
            op: Op::new(kind, event.object, event.site >> 4 & 0xfff).with(event.second),
            flags: event.flags,
            classes: Classes((event.site >> 16) as u16),
            width: (event.site >> 32) as u32,
        })
    }
}

impl Note {
    #[inline]
    pub fn encode(&self) -> Event {
        let plain = |sort, kind, thread, first, second| Event::new(tag::NOTE, kind, thread, [first, second, sort]);
        let main = ThreadId::MAIN;
        match *self {
            Note::Step(operation) => operation.encode(0),
            Note::Pending(operation) => operation.encode(1),
            Note::Answered(Answer { choice, options, answer }) => {
                plain(2, choice as u8, main, options.into(), answer.into())
            }
            Note::Spawned { name } => plain(3, 0, main, name, 0),
            Note::Woke(thread) => plain(4, 0, thread, 0, 0),
            Note::TimerEligible(thread) => plain(5, 0, thread, 0, 0),
            Note::End { outcome, followed, process } => {
                Event { flags: outcome, ..plain(6, 0, main, followed as u64, process) }
            }
        }
    }

    #[inline]
    pub fn decode(event: &Event) -> Option<Note> {
        if event.tag != tag::NOTE {
            return None;
        }
        Some(match event.site & 0xf {
            0 => Note::Step(Operation::decode(event)?),
            1 => Note::Pending(Operation::decode(event)?),
            2 => Note::Answered(Answer {
                choice: ChoiceKind::from_repr(event.kind)?,
                options: event.object as u32,
                answer: event.second as u32,
            }),
            3 => Note::Spawned { name: event.object },
            4 => Note::Woke(ThreadId(event.thread)),
            5 => Note::TimerEligible(ThreadId(event.thread)),
            6 => Note::End { outcome: event.flags, followed: event.object as usize, process: event.second },
            _ => return None,
        })
    }
}
