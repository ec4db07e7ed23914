//! Signals. Each function is here so that it is a scheduling point, and works where system calls are not trapped.

use core::ffi::c_int;

use libc::{EINVAL, SIG_BLOCK, SIG_SETMASK, SIG_UNBLOCK, pthread_t};

use super::export::{system_call, through_errno};
use super::thread::with_thread;
use crate::cx::Cx;
use crate::runtime::syscall;
use crate::sched::me;
use crate::signal::calls::{self, SI_TKILL};
use crate::sys::call::Call;
use crate::sys::process_cell::ProcessCell;
use crate::sys::signal::{Action, Info, LAST, bit};
use crate::sys::user::User;

const SI_QUEUE: c_int = -1;
const SIG_HOLD: usize = 2;
/// glibc keeps these two for itself.
const RESERVED: u64 = bit(32) | bit(33);

/// The signals whose handlers `siginterrupt` has told not to restart calls.
static INTERRUPTING: ProcessCell<u64> = ProcessCell::new(0);

fn is_public(number: c_int) -> bool {
    (1..=LAST).contains(&number) && RESERVED & bit(number) == 0
}

/// Makes a call, and gives its error number or zero.
fn error_of<const N: usize>(cx: &mut Cx, number: libc::c_long, args: [usize; N]) -> c_int {
    -syscall::dispatch(cx, &Call::new(number, args)).min(0) as c_int
}

fn address_of<T>(value: &Option<T>) -> usize {
    value.as_ref().map_or(0, |value| core::ptr::from_ref(value) as usize)
}

fn exchange_action(cx: &mut Cx, number: c_int, new: Option<Action>) -> Result<Action, c_int> {
    let mut old = Action::default();
    let args = [number as usize, address_of(&new), &raw mut old as usize, 8];
    match if is_public(number) { error_of(cx, libc::SYS_rt_sigaction, args) } else { EINVAL } {
        0 => Ok(old),
        error => Err(error),
    }
}

fn exchange_handler(cx: &mut Cx, number: c_int, handler: usize, flags: c_int) -> usize {
    let new = Action { handler, flags: u64::from(flags as u32), ..Action::default() };
    let old = if handler == libc::SIG_ERR { Err(EINVAL) } else { exchange_action(cx, number, Some(new)) };
    old.map_or_else(|error| through_errno(error) as usize, |old| old.handler)
}

fn change_mask(cx: &mut Cx, how: c_int, set: Option<u64>, old: usize) -> c_int {
    let set = set.map(|set| set & !RESERVED);
    error_of(cx, libc::SYS_rt_sigprocmask, [how as usize, address_of(&set), old, 8])
}

fn change_one(cx: &mut Cx, how: c_int, number: c_int) -> c_int {
    through_errno(if is_public(number) { change_mask(cx, how, Some(bit(number)), 0) } else { EINVAL })
}

fn send(cx: &mut Cx, target: unthread_engine::model::ThreadId, info: Info) -> c_int {
    if info.number != 0 && !is_public(info.number) {
        return EINVAL;
    }
    calls::send(cx, &Call::new(libc::SYS_tgkill, []), Some(target), info).err().unwrap_or(0)
}

fn timed_wait(cx: &mut Cx, set: usize, info: User<Info>, timeout: usize) -> isize {
    let number = system_call(cx, libc::SYS_rt_sigtimedwait, [set, info.address(), timeout, 8]);
    // As glibc does, since POSIX knows no such code.
    if number > 0 && info.read_if_given().is_some_and(|info| info.code == SI_TKILL) {
        info.field(core::mem::offset_of!(Info, code)).write(0 as c_int);
    }
    number
}

export! {
    |cx|
    fn sigaction | __sigaction(number: c_int, new: User<libc::sigaction>, old: User<libc::sigaction>) -> c_int {
        let mask_of = |action: User<libc::sigaction>| action.field::<u64>(core::mem::offset_of!(libc::sigaction, sa_mask));
        let decode = |given: libc::sigaction| Action {
            handler: given.sa_sigaction,
            flags: u64::from(given.sa_flags as u32),
            restorer: 0,
            mask: mask_of(new).read(),
        };
        through_errno(exchange_action(cx, number, new.read_if_given().map(decode)).map_or_else(|error| error, |action| {
            if !old.is_null() {
                old.field(0).write([0u8; size_of::<libc::sigaction>()]);
                old.field(0).write(action.handler);
                old.field(core::mem::offset_of!(libc::sigaction, sa_flags)).write(action.flags as c_int);
                mask_of(old).write(action.mask);
            }
            0
        }))
    }

    fn signal | bsd_signal | ssignal(number: c_int, handler: usize) -> usize {
        let interrupts = is_public(number) && INTERRUPTING.get() & bit(number) != 0;
        exchange_handler(cx, number, handler, if interrupts { 0 } else { libc::SA_RESTART })
    }

    fn siginterrupt(number: c_int, interrupts: c_int) -> c_int {
        let changed = exchange_action(cx, number, None).and_then(|old| {
            let set = |word: u64, bits: u64, on: bool| if on { word | bits } else { word & !bits };
            INTERRUPTING.set(set(INTERRUPTING.get(), bit(number), interrupts != 0));
            exchange_action(cx, number, Some(Action { flags: set(old.flags, libc::SA_RESTART as u64, interrupts == 0), ..old }))
        });
        through_errno(changed.err().unwrap_or(0))
    }

    fn sysv_signal | __sysv_signal(number: c_int, handler: usize) -> usize {
        exchange_handler(cx, number, handler, libc::SA_RESETHAND | libc::SA_NODEFER)
    }

    fn sigset(number: c_int, handler: usize) -> usize {
        let held = is_public(number) && cx.tasks[me()].signals.mask & bit(number) != 0;
        let old = match handler {
            SIG_HOLD => exchange_action(cx, number, None).map_or(libc::SIG_ERR, |action| action.handler),
            _ => exchange_handler(cx, number, handler, 0),
        };
        change_one(cx, if handler == SIG_HOLD { SIG_BLOCK } else { SIG_UNBLOCK }, number);
        if held { SIG_HOLD } else { old }
    }

    fn sigignore(number: c_int) -> c_int {
        -c_int::from(exchange_handler(cx, number, libc::SIG_IGN, 0) == libc::SIG_ERR)
    }

    fn sighold(number: c_int) -> c_int {
        change_one(cx, SIG_BLOCK, number)
    }

    fn sigrelse(number: c_int) -> c_int {
        change_one(cx, SIG_UNBLOCK, number)
    }

    fn pthread_sigmask(how: c_int, set: User<u64>, old: usize) -> c_int {
        change_mask(cx, how, set.read_if_given(), old)
    }

    fn sigprocmask(how: c_int, set: User<u64>, old: usize) -> c_int {
        through_errno(change_mask(cx, how, set.read_if_given(), old))
    }

    fn sigsetmask(mask: c_int) -> c_int {
        let old = cx.tasks[me()].signals.mask;
        change_mask(cx, SIG_SETMASK, Some(u64::from(mask as u32)), 0);
        old as c_int
    }

    fn sigpending(set: usize) -> isize {
        system_call(cx, libc::SYS_rt_sigpending, [set, 8])
    }

    fn sigaltstack(new: usize, old: usize) -> isize {
        system_call(cx, libc::SYS_sigaltstack, [new, old])
    }

    fn pause() -> isize {
        system_call(cx, libc::SYS_pause, [])
    }

    fn sigsuspend | __sigsuspend(mask: usize) -> isize {
        system_call(cx, libc::SYS_rt_sigsuspend, [mask, 8])
    }

    fn __xpg_sigpause(number: c_int) -> isize {
        if !is_public(number) {
            return through_errno(EINVAL) as isize;
        }
        let mask = cx.tasks[me()].signals.mask & !bit(number);
        system_call(cx, libc::SYS_rt_sigsuspend, [&raw const mask as usize, 8])
    }

    fn sigwait(set: usize, number: User<c_int>) -> c_int {
        loop {
            match syscall::dispatch(cx, &Call::new(libc::SYS_rt_sigtimedwait, [set, 0, 0, 8])) as c_int {
                taken @ 1.. => {
                    number.write(taken);
                    return 0;
                }
                error if error != -libc::EINTR => return -error,
                _ => {}
            }
        }
    }

    fn sigwaitinfo(set: usize, info: User<Info>) -> isize {
        timed_wait(cx, set, info, 0)
    }

    fn sigtimedwait(set: usize, info: User<Info>, timeout: usize) -> isize {
        timed_wait(cx, set, info, timeout)
    }

    fn kill(pid: usize, number: usize) -> isize {
        system_call(cx, libc::SYS_kill, [pid, number])
    }

    fn tgkill(pid: usize, tid: usize, number: usize) -> isize {
        system_call(cx, libc::SYS_tgkill, [pid, tid, number])
    }

    fn sigqueue(pid: usize, number: c_int, value: usize) -> isize {
        let info = calls::from_us(number, SI_QUEUE).with_value(value);
        system_call(cx, libc::SYS_rt_sigqueueinfo, [pid, number as usize, &raw const info as usize])
    }

    fn raise | gsignal(number: c_int) -> c_int {
        through_errno(send(cx, me(), calls::from_us(number, SI_TKILL)))
    }

    fn pthread_kill(handle: pthread_t, number: c_int) -> c_int {
        with_thread(cx, handle, |cx, id| send(cx, id, calls::from_us(number, SI_TKILL)))
    }

    fn pthread_sigqueue(handle: pthread_t, number: c_int, value: usize) -> c_int {
        with_thread(cx, handle, |cx, id| send(cx, id, calls::from_us(number, SI_QUEUE).with_value(value)))
    }
}
