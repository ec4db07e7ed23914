//! What Linux keeps across `exec` and only the library knows of: the clocks, the timers, what the descriptors are, and
//! the process's place among the others. It passes through the environment.

use alloc::ffi::CString;
use alloc::format;
use alloc::string::String;
use alloc::vec::Vec;

use unthread_engine::model::processes::Slot;

use crate::cx::Cx;
use crate::processes::lifetime::{self, Invitation};
use crate::sched::time;
use crate::sys::environment;
use crate::sys::syscall::process_id;
use crate::{io, signal};

pub const VARIABLE: &str = "UNTHREAD_HANDOVER";
/// Each word has the same length, so that the new program's stack is in the same place in every run.
const DIGITS: usize = 16;
/// Stands for the invitation of a process that is in no table.
const ALONE: [u64; 3] = [u64::MAX; 3];

/// The assignment for the next program.
pub fn prepare(cx: &mut Cx, invitation: Option<Invitation>) -> CString {
    let mut words = Vec::from([process_id() as u64]);
    words.extend(invitation.map_or(ALONE, |it| [it.segment as u64, it.slot.0.into(), it.copy as u64]));
    words.extend(time::before_exec(cx));
    words.extend(signal::timers::before_exec(cx).as_flattened());
    words.extend(io::inheritance::describe(cx).as_flattened());
    let digits: String = words.iter().map(|word| format!("{word:0DIGITS$x}")).collect();
    CString::new(format!("{VARIABLE}={digits}")).expect("digits are no zero bytes")
}

/// Takes over from the program before, if that was under control.
pub fn receive(cx: &mut Cx) -> Option<()> {
    let digits = environment::raw(VARIABLE)?.to_bytes();
    environment::hide(VARIABLE);
    let parse = |digits: &[u8]| u64::from_str_radix(str::from_utf8(digits).ok()?, 16).ok();
    let words: Vec<u64> = digits.chunks(DIGITS).map(parse).collect::<Option<_>>()?;
    // An uncontrolled program passes the variable on to its children.
    let (&[_, segment, slot, copy], rest) = words.split_first_chunk().filter(|_| words[0] == process_id() as u64)?;
    let (&clocks, rest) = rest.split_first_chunk()?;
    let (timers, descriptors) = rest.split_first_chunk::<6>()?;
    time::after_exec(cx, clocks);
    signal::timers::after_exec(cx, timers.as_chunks().0);
    if [segment, slot, copy] != ALONE {
        lifetime::join(cx, Invitation { segment: segment as _, slot: Slot(slot as _), copy: copy as _ });
        signal::catch_own_broken_pipes(cx);
    }
    io::inheritance::adopt(cx, descriptors.as_chunks().0);
    Some(())
}
