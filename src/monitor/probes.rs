//! What an exhaustive search needs to see of the program.

use core::ops::Range;

use unthread_engine::mix;
use unthread_engine::model::{DeepState, Probes};

use super::memory_changes;
use crate::sched::{entry, program_state, task};
use crate::sys::call::Call;
use crate::sys::process_cell::ProcessCell;
use crate::sys::{glibc, main_stack};

pub const PROBES: Probes = Probes { output, locals, deep_state, is_fixed, run_bytes, call_site };

/// How much of a stack is compared at each visit to a loop. The rest is once that much has repeated.
const LOCALS_SIZE: usize = 16 << 10;

/// Only changes of this count matter, so it need not start afresh with a run.
static WRITES: ProcessCell<u64> = ProcessCell::new(0);
static EXECUTABLE: ProcessCell<Option<(usize, usize)>> = ProcessCell::new(None);

/// Counts the writes to the standard output.
#[inline]
pub fn watch(call: &Call) {
    if matches!(call.number, libc::SYS_write | libc::SYS_writev) && call.int(0) == libc::STDOUT_FILENO {
        WRITES.update(|writes| writes + 1);
    }
}

fn output() -> u64 {
    let streams = glibc::streams().filter(|stream| stream.fd() == libc::STDOUT_FILENO);
    streams.fold(WRITES.get(), |hash, stream| mix(hash, stream.unwritten().map_or(0, <[u8]>::len) as u64))
}

fn locals() -> u64 {
    program_state::locals(LOCALS_SIZE)
}

fn deep_state() -> DeepState {
    let other_locals = program_state::other_locals(LOCALS_SIZE) ^ program_state::thread_locals();
    DeepState { other_locals, memory_changes: memory_changes::of_running_thread() }
}

fn run_bytes() -> u64 {
    crate::sys::heap::run_heap_size() as u64
}

fn call_site() -> [u64; 2] {
    let entry = entry();
    [entry.return_address, task::running_stack().end.wrapping_sub(entry.stack)].map(|word| word as u64)
}

fn is_fixed(address: u64) -> bool {
    let address = address as usize;
    let (start, end) = EXECUTABLE.get().unwrap_or_else(|| {
        let range = executable();
        (range.start, range.end)
    });
    EXECUTABLE.set(Some((start, end)));
    (start..end).contains(&address) || main_stack::extent().contains(&address)
}

/// Asks the kernel and not the loader, whose lock a suspended thread may hold.
fn executable() -> Range<usize> {
    // SAFETY: the kernel has passed the address and the number of the executable's program headers.
    let headers: &[libc::Elf64_Phdr] = unsafe {
        core::slice::from_raw_parts(libc::getauxval(libc::AT_PHDR) as _, libc::getauxval(libc::AT_PHNUM) as usize)
    };
    let Some(own) = headers.iter().find(|header| header.p_type == libc::PT_PHDR) else { return 0..0 };
    let loaded = headers.iter().filter(|header| header.p_type == libc::PT_LOAD);
    let end = loaded.map(|header| header.p_vaddr + header.p_memsz).max().unwrap_or(own.p_vaddr);
    let start = headers.as_ptr() as usize;
    start..start + (end - own.p_vaddr) as usize
}
