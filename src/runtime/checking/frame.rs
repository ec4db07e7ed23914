//! Telling when the function that a local belongs to has returned.

use unthread_engine::model::ThreadId;

use crate::runtime::{backtrace, entry, me, task, thread};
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
    pub fn holding(address: usize) -> Option<Frame> {
        if !task::stack_bounds(me()).contains(&address) || address < entry().stack {
            return None;
        }
        let (base, mut found) = (thread::base_frame(), None);
        backtrace::walk(entry(), |frame| {
            let (place, return_address) = (frame.stack.wrapping_sub(8), frame.return_address);
            let is_base = base.contains(&return_address);
            if frame.stack > address && !is_base && User::<usize>::at(place).read() == return_address {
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
        let is_above = || top > self.place && task::stack_bounds(me()).contains(&top);
        self.thread == me() && (User::<usize>::at(self.place).read() != self.return_address || is_above())
    }
}
