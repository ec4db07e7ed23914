//! Probes under `unthread debug`, which changes no code, so that the user's breakpoints and steps keep working.
//!
//! The debugger knows from a first run which instructions matter. It has a breakpoint at each, from which it makes
//! the thread call the hook, with the instruction's own address to return to.

use alloc::boxed::Box;
use alloc::collections::BTreeMap;
use core::cell::Cell;

use unthread_rewriter::function::accesses_of;
use unthread_rewriter::probe::Kind;

use super::accesses::{Access, Countdown};
use super::hook;
use crate::cx::Cx;
use crate::sys::arch::{self, ProbeFrame};
use crate::sys::glibc::Descriptor;

/// The countdown of each access, as a copy would have it.
pub type Countdowns = BTreeMap<(u64, Kind), &'static Cell<i32>>;

pub extern "C" fn on_breakpoint(frame: &mut ProbeFrame) {
    let (locked, plain) =
        arch::with_probe_words(|words| (words.probes_locked.get() != 0, words.probes_plain.get() != 0));
    if !arch::is_controlled() || !locked {
        return;
    }
    // SAFETY: the breakpoints are in the program's code, and the thread is under control.
    let cx = &mut unsafe { Cx::enter() };
    let instruction = frame.return_address;
    let thread_pointer = Descriptor::running().0 as u64;
    for (kind, address, size) in accesses_of(&cx.debugger.probed_code(), instruction, &frame.registers, thread_pointer)
    {
        let access = Access { kind, address, size, instruction };
        if kind == Kind::Locked {
            hook::on_access(cx, frame, access, None);
        } else if plain {
            let countdown = *cx.countdowns.entry((instruction, kind)).or_insert_with(|| Box::leak(Box::default()));
            if countdown.replace(countdown.get() - 1) == 0 {
                // SAFETY: the word is leaked, and serves as a countdown.
                hook::on_access(cx, frame, access, Some(unsafe { Countdown::reset(countdown.as_ptr() as u64) }));
            }
        }
    }
}
