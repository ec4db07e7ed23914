//! Telling when the function that a local belongs to has returned.

use unthread_engine::model::ThreadId;

use super::{guide, position};
use crate::cx::Cx;
use crate::sched::{entry, me, task, unwind};
use crate::sys::arch;
use crate::sys::user::User;

/// A call that is under way, by its return address and the place of that on the stack.
#[derive(Clone, Copy)]
pub struct Frame {
    thread: ThreadId,
    place: usize,
    return_address: usize,
}

impl Frame {
    /// The running thread's call that holds `address`. `main` and start routines last as long as their threads.
    pub fn holding(cx: &Cx, address: usize) -> Option<Frame> {
        if !task::running_stack().contains(&address) || address < entry().stack {
            return None;
        }
        let (base, mut found) = (unwind::base_frame(), None);
        position::walk(&entry(), guide::memo(cx), |frame| {
            let (place, return_address) = (arch::return_slot(frame.stack), frame.return_address);
            let is_base = base.contains(&return_address);
            // SAFETY: the unwinder has found the frame on the stack.
            if frame.stack > address && !is_base && unsafe { User::<usize>::at(place) }.read() == return_address {
                found = Some(Frame { thread: me(), place, return_address });
            }
            frame.stack <= address && !is_base
        });
        found
    }

    /// Only its own thread can have ended it.
    #[inline]
    pub fn has_ended(&self) -> bool {
        let top = entry().stack;
        // A signal handler may be on another stack.
        let is_above = || top > self.place && task::running_stack().contains(&top);
        // SAFETY: the place is in the running thread's stack.
        self.thread == me() && (unsafe { User::<usize>::at(self.place) }.read() != self.return_address || is_above())
    }
}
