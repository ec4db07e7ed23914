//! Clocks and sleeps.

use core::ffi::{c_int, c_uint};

use libc::{CLOCK_MONOTONIC, clockid_t};

use super::Time;
use super::export::{system_call, through_errno};
use crate::cx::Cx;
use crate::runtime::clock;
use crate::sched::time::{self, Clock};
use crate::sys::syscall::timespec;
use crate::sys::user::User;

const TIME_UTC: c_int = 1;

fn sleep_for(cx: &mut Cx, duration: libc::timespec, remaining: Time) -> c_int {
    through_errno(time::sleep(cx, CLOCK_MONOTONIC, 0, duration, remaining).err().unwrap_or(0))
}

export! {
    |cx|
    fn clock_gettime(clock: clockid_t, time: Time) -> c_int {
        through_errno(Clock::from_id(cx, clock).map(|clock| time.write(timespec(clock::read(cx, clock)))).map_or(libc::EINVAL, |()| 0))
    }

    fn clock_getres(clock: clockid_t, resolution: Time) -> c_int {
        through_errno(Clock::from_id(cx, clock).map(|_| resolution.write_if_given(timespec(1))).map_or(libc::EINVAL, |()| 0))
    }

    fn gettimeofday | __gettimeofday(time: usize, zone: usize) -> isize {
        system_call(cx, libc::SYS_gettimeofday, [time, zone])
    }

    fn time(seconds: usize) -> isize {
        system_call(cx, libc::SYS_time, [seconds])
    }

    fn times(usage: usize) -> isize {
        system_call(cx, libc::SYS_times, [usage])
    }

    fn timespec_get(time: Time, base: c_int) -> c_int {
        if base != TIME_UTC {
            return 0;
        }
        time.write(timespec(clock::read(cx, Clock::Date)));
        base
    }

    fn ftime(time: User<u8>) -> c_int {
        let now = timespec(clock::read(cx, Clock::Date));
        time.field(0).write(now.tv_sec);
        // The milliseconds, and a time zone that glibc leaves at zero.
        time.field(size_of::<libc::time_t>()).write([(now.tv_nsec / 1_000_000) as u16, 0, 0]);
        0
    }

    fn clock() -> libc::clock_t {
        (clock::read(cx, Clock::Process) / 1_000) as libc::clock_t
    }

    fn clock_nanosleep(clock: clockid_t, flags: c_int, time: Time, remaining: Time) -> c_int {
        let Some(time) = time.read_if_readable() else { return libc::EFAULT };
        time::sleep(cx, clock, flags, time, remaining).err().unwrap_or(0)
    }

    fn nanosleep | __nanosleep(duration: Time, remaining: Time) -> c_int {
        duration.read_if_readable().map_or_else(|| through_errno(libc::EFAULT), |duration| sleep_for(cx, duration, remaining))
    }

    fn usleep(microseconds: c_uint) -> c_int {
        sleep_for(cx, timespec(u64::from(microseconds) * 1_000), Time::NULL)
    }

    fn sleep(seconds: c_uint) -> c_uint {
        let mut remaining = timespec(0);
        // SAFETY: the local outlives the sleep.
        sleep_for(cx, timespec(u64::from(seconds) * 1_000_000_000), unsafe { User::at(&raw mut remaining as usize) });
        remaining.tv_sec as c_uint
    }
}
