//! The program's calls that really go to the kernel.

use core::ffi::c_long;

use crate::cx::Cx;
use crate::sched::{mappings, tick};
use crate::sys::arch;
use crate::sys::call::Call;
use crate::sys::syscall::{check, failure};
use crate::{race, signal, snapshot};

/// Makes a call for the program. It gives `EINTR` only if a signal has come for the program.
pub fn call(cx: &mut Cx, number: c_long, args: [usize; 6]) -> isize {
    if let Some(result) = snapshot::admit(cx, number, &args) {
        return result;
    }
    let result = tick::while_in_kernel(number, || {
        loop {
            // SAFETY: the program has asked for exactly this call.
            let result = unsafe { arch::syscall(number, args) };
            if result != failure(libc::EINTR) || signal::has_arrivals() || number == libc::SYS_close {
                break result;
            }
        }
    });
    snapshot::completed(cx, number, &args, result);
    if let Ok(address) = check(result) {
        note_mapping(cx, number, &args, address);
    }
    result
}

fn note_mapping(cx: &mut Cx, number: c_long, args: &[usize; 6], result: usize) {
    match number {
        libc::SYS_mmap => race::remapped(cx, result..result + args[1]),
        libc::SYS_munmap => race::remapped(cx, args[0]..args[0] + args[1]),
        libc::SYS_mremap => race::remapped(cx, result..result + args[2]),
        libc::SYS_shmat | libc::SYS_shmdt => {}
        _ => return,
    }
    let is_shared = number == libc::SYS_shmat || (number == libc::SYS_mmap && args[3] & libc::MAP_SHARED as usize != 0);
    mappings::changed(cx, is_shared);
}

/// Makes a call that we do not model. A handler may run for a signal that interrupts it.
pub fn to_kernel(cx: &mut Cx, call: &Call) -> isize {
    loop {
        let result = self::call(cx, call.number, call.args);
        let restart = signal::deliver_arrivals(cx);
        if result != failure(libc::EINTR) || restart == Some(false) || call.number == libc::SYS_close {
            return result;
        }
    }
}
