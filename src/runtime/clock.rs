//! The clocks as the program reads them.

use core::ffi::c_int;

use unthread_engine::model::{NEVER, OpKind};

use crate::cx::Cx;
use crate::io::kernel;
use crate::processes::turns;
use crate::sched::time::{self, Clock};
use crate::sched::{me, op, step};
use crate::signal;
use crate::sys::call::{Call, status};
use crate::sys::syscall::{failure, timespec};

const READ_COST: u64 = 1_000;

/// A thread that does nothing but read the clock gives way this often.
const READS_PER_YIELD: u32 = 64;

/// After this many reads in a row, a read takes twice the virtual time, so that a long busy wait ends soon.
const READS_PER_DOUBLING: u32 = 2_048;

const MAX_DOUBLINGS: u32 = 7;

/// The time as the program reads it, which takes time.
pub fn read(cx: &mut Cx, clock: Clock) -> u64 {
    let clocks = &mut *cx.clocks;
    let steps_since = cx.model.threads.steps - core::mem::replace(&mut clocks.last_read_at, cx.model.threads.steps);
    let idle_since = steps_since <= u64::from(cx.model.spins_in_a_row());
    clocks.reads_in_a_row = if idle_since { clocks.reads_in_a_row.wrapping_add(1) } else { 1 };
    let reads = clocks.reads_in_a_row;
    time::spend(cx, if reads < READS_PER_YIELD { READ_COST } else { cost_in_loop(cx, reads) });
    if reads.is_multiple_of(READS_PER_YIELD) {
        step::point(cx, op(OpKind::Yield, 0));
        cx.model.mark_waiting();
        signal::timers::resume_idle(cx);
    }
    clock.peek(cx)
}

/// The loop may be one that works, so it must not make a timer fire, nor outrun another process that has work.
fn cost_in_loop(cx: &Cx, reads: u32) -> u64 {
    if turns::has_another_work(cx) {
        READ_COST / u64::from(READS_PER_YIELD)
    } else if turns::next_deadline(cx) != NEVER && !cx.model.doubles_spins() {
        READ_COST
    } else {
        READ_COST << (reads / READS_PER_DOUBLING).min(MAX_DOUBLINGS)
    }
}

/// `getrusage`, with the processor clock as its user time.
fn usage(cx: &mut Cx, call: &Call, clock: Clock) -> isize {
    let result = kernel::to_kernel(cx, call);
    // Seeds of the first release count no time for this call, but a loop that waits for the clock needs some to pass.
    cx.clocks.usage_reads = cx.clocks.usage_reads.saturating_add(1);
    let is_repeated = cx.clocks.usage_reads > READS_PER_DOUBLING;
    call.pointer(1).write([if is_repeated { read(cx, clock) } else { clock.peek(cx) }, 0].map(time::timeval));
    result
}

/// Carries out a system call on clocks; None leaves it to others.
pub fn handle(cx: &mut Cx, call: &Call) -> Option<isize> {
    Some(match call.number {
        libc::SYS_clock_gettime => match Clock::from_id(cx, call.int(0)) {
            Some(clock) => {
                call.pointer(1).write(timespec(read(cx, clock)));
                0
            }
            None => failure(libc::EINVAL),
        },
        libc::SYS_clock_getres if call.int(0) < 0 => {
            Clock::from_id(cx, call.int(0))?;
            call.pointer(1).write_if_given(timespec(1));
            0
        }
        libc::SYS_gettimeofday => {
            call.pointer(0).write_if_given(time::timeval(read(cx, Clock::Date)));
            call.pointer(1).write_if_given([0 as c_int; 2]);
            0
        }
        libc::SYS_time => {
            let seconds = timespec(read(cx, Clock::Date)).tv_sec;
            call.pointer(0).write_if_given(seconds);
            seconds as isize
        }
        libc::SYS_times => {
            let ticks = |nanoseconds: u64| (nanoseconds / 10_000_000) as i64;
            call.pointer(0).write_if_given([ticks(read(cx, Clock::Process)), 0, 0, 0]);
            ticks(Clock::Uptime.peek(cx)) as isize
        }
        libc::SYS_getrusage if call.int(0) == libc::RUSAGE_SELF => usage(cx, call, Clock::Process),
        libc::SYS_getrusage if call.int(0) == libc::RUSAGE_THREAD => usage(cx, call, Clock::Thread(me())),
        libc::SYS_nanosleep => {
            status(time::sleep(cx, libc::CLOCK_MONOTONIC, 0, call.pointer(0).read(), call.pointer(1)))
        }
        libc::SYS_clock_nanosleep => {
            status(time::sleep(cx, call.int(0), call.int(1), call.pointer(2).read(), call.pointer(3)))
        }
        _ => return None,
    })
}
