//! Each thread's shadow stack of instrumented functions, which gives every access a call stack without unwinding.
//!
//! The *position* of a call is the stack pointer as the callee finds it: the address of the return address.

use alloc::vec::Vec;

use unthread_engine::memory::stack_depot::{StackDepot, StackId};

use super::State;
use crate::cx::Cx;
use crate::sched::{entry, me};
use crate::sys::arch;
use crate::sys::user::User;

struct Frame {
    return_address: u64,
    /// The position of the function's calls when the function began.
    position: u64,
    /// The position of its latest access, which is lower after `alloca`.
    latest: u64,
    /// The call stack up to this function's return address, once an access has needed it.
    stack_id: Option<StackId>,
    /// Whether it was there at the latest round of a spin.
    watched: bool,
}

#[derive(Default)]
pub(super) struct ShadowStack(Vec<Frame>);

impl ShadowStack {
    /// Drops the frames below `position`, which a `longjmp` or an exception has left without `__tsan_func_exit`.
    #[inline(always)]
    fn drop_below(&mut self, position: u64) {
        while self.0.pop_if(|frame| frame.position < position).is_some() {}
    }

    /// Tells the exports' shims which position means a call from instrumented code.
    #[inline(always)]
    fn publish(&self) {
        arch::set_caller(self.0.last().map_or(0, |frame| frame.latest));
    }

    #[inline(always)]
    fn stack_id(&mut self, site: u64, stacks: &mut StackDepot) -> StackId {
        let caller = match self.0.last() {
            Some(Frame { stack_id: Some(stack_id), .. }) => *stack_id,
            _ => self.resolve(stacks),
        };
        stacks.extend(caller, site)
    }

    fn resolve(&mut self, stacks: &mut StackDepot) -> StackId {
        let known = self.0.iter().rposition(|frame| frame.stack_id.is_some()).unwrap_or(0);
        self.0[known..].iter_mut().fold(StackId::EMPTY, |outer, frame| {
            *frame.stack_id.get_or_insert_with(|| stacks.extend(outer, frame.return_address))
        })
    }

    /// Whether any instrumented function is running.
    pub fn is_inside(&self) -> bool {
        !self.0.is_empty()
    }

    /// Where the frames begin that have lasted since the previous call of this. Only the program has written there.
    pub fn lasting_frames(&mut self) -> Option<u64> {
        let lasting = self.0.iter().rposition(|frame| frame.watched);
        self.0[lasting.unwrap_or(0)..].iter_mut().for_each(|frame| frame.watched = true);
        lasting.map(|index| arch::stack_after_return(self.0[index].position as usize) as u64)
    }
}

pub extern "C" fn enter(return_address: u64, position: u64) {
    // SAFETY: instrumented code has called us, and `controlled_state` looks only on a thread under control.
    let cx = &mut unsafe { Cx::enter() };
    if let Some(state) = controlled_state(cx) {
        let calls = &mut state.running().calls;
        calls.drop_below(position + 1);
        calls.0.push(Frame { return_address, position, latest: position, stack_id: None, watched: false });
        arch::set_caller(position);
    }
}

pub extern "C" fn leave() {
    // SAFETY: instrumented code has called us, and `controlled_state` looks only on a thread under control.
    let cx = &mut unsafe { Cx::enter() };
    if let Some(state) = controlled_state(cx) {
        let calls = &mut state.running().calls;
        calls.0.pop();
        calls.publish();
        if !state.holders.is_empty() {
            state.after_callback();
        }
    }
}

#[inline(always)]
fn controlled_state(cx: &mut Cx) -> Option<&mut State> {
    if arch::is_controlled() { cx.race.state() } else { None }
}

/// The position of the call that is being served.
#[inline(always)]
pub(super) fn entry_position() -> u64 {
    arch::return_slot(entry().stack) as u64
}

#[inline(always)]
pub(super) fn site_at(position: u64) -> u64 {
    // SAFETY: a position is a slot of the running thread's stack.
    (unsafe { User::at(position as usize) }).read()
}

impl State {
    /// The call stack of a call at `position` that an instrumented function has made.
    #[inline(always)]
    pub(super) fn stack_of_access(&mut self, position: u64) -> StackId {
        let calls = &mut self.threads[me().index()].calls;
        if calls.0.last().is_some_and(|frame| frame.latest != position) {
            calls.drop_below(position);
            if let Some(frame) = calls.0.last_mut() {
                frame.latest = position;
            }
            calls.publish();
        }
        calls.stack_id(site_at(position), &mut self.stacks)
    }

    /// The call stack of the innermost instrumented call that has led, through any other code, to the call being served.
    pub(super) fn stack_of_call(&mut self) -> StackId {
        let (calls, position) = (&mut self.threads[me().index()].calls, entry_position());
        calls.drop_below(position);
        calls.publish();
        let site = match calls.0.last() {
            Some(frame) if frame.latest > position => site_at(frame.latest),
            _ => entry().return_address as u64,
        };
        calls.stack_id(site, &mut self.stacks)
    }

    /// The call stack of the call that is being served, which may have arguments on the stack.
    pub(super) fn stack_of_entry(&mut self) -> StackId {
        let calls = &mut self.threads[me().index()].calls;
        calls.drop_below(entry_position());
        calls.publish();
        calls.stack_id(entry().return_address as u64, &mut self.stacks)
    }

    /// Whether instrumented code made the call that is being served.
    #[inline]
    pub(super) fn is_called_directly(&mut self) -> bool {
        self.running().calls.0.last().is_some_and(|frame| frame.latest == entry_position())
    }
}
