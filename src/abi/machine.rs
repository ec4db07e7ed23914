//! What the program learns of the machine, and `syscall`.

use core::ffi::{c_int, c_long, c_uint};

use super::export::{from_kernel, system_call, through_errno};
use super::{control, extension};
use crate::cx::Cx;
use crate::runtime::syscall;
use crate::sched::{config, entry, me, step, virtual_inputs};
use crate::sys::call::Call;
use crate::sys::user::User;

const MAX_ENTROPY: usize = 256;

/// Has no shim, as the header asks through it on any thread, and a second copy of the library asks at start-up.
#[unsafe(no_mangle)]
extern "C" fn sysconf(name: c_int) -> c_long {
    if let Some(function) = extension::lookup(name) {
        return function as c_long;
    }
    let counts_processors = matches!(name, libc::_SC_NPROCESSORS_CONF | libc::_SC_NPROCESSORS_ONLN);
    if counts_processors && control::is_under_control() {
        return config::settings().cpus.into();
    }
    // SAFETY: glibc's function has this type.
    unsafe { core::mem::transmute::<usize, extern "C" fn(c_int) -> c_long>(real!(sysconf).address())(name) }
}

/// The result of `sched_getaffinity` as glibc gives it, which clears the rest of the set.
pub fn affinity_code(written: isize, size: usize, mut set: User<u8>) -> c_int {
    if let Ok(written) = usize::try_from(written) {
        set.bytes_mut(size)[written..].fill(0);
    }
    -written.min(0) as c_int
}

fn fill_random(cx: &mut Cx, mut buffer: User<u8>, length: usize) {
    virtual_inputs::fill_random(cx, buffer.bytes_mut(length));
}

export! {
    |cx|
    fn syscall(number: c_long, first: usize, second: usize, third: usize, fourth: usize, fifth: usize) -> isize {
        // SAFETY: the word is on the caller's stack, whether or not it was passed.
        let sixth = unsafe { entry().stack_argument(0) };
        system_call(cx, number, [first, second, third, fourth, fifth, sixth])
    }

    fn get_nprocs | get_nprocs_conf() -> c_int {
        config::settings().cpus as c_int
    }

    fn sched_getcpu() -> c_int {
        virtual_inputs::processor(cx)
    }

    fn getcpu(processor: usize, node: usize) -> isize {
        system_call(cx, libc::SYS_getcpu, [processor, node])
    }

    fn sched_getaffinity(pid: usize, size: usize, set: User<u8>) -> c_int {
        let call = Call::new(libc::SYS_sched_getaffinity, [pid, size, set.address()]);
        through_errno(affinity_code(syscall::dispatch(cx, &call), size, set))
    }

    fn sched_setaffinity(pid: usize, size: usize, set: usize) -> isize {
        system_call(cx, libc::SYS_sched_setaffinity, [pid, size, set])
    }

    fn sched_yield | pthread_yield | thrd_yield() -> c_int {
        step::give_way(cx);
        0
    }

    fn gettid() -> c_int {
        virtual_inputs::tid(cx, me())
    }

    fn getrandom(buffer: User<u8>, length: usize, flags: c_uint) -> isize {
        from_kernel(crate::io::emulated::random(cx, &Call::new(libc::SYS_getrandom, [buffer.address(), length, flags as usize])))
    }

    fn getentropy(buffer: User<u8>, length: usize) -> c_int {
        if length > MAX_ENTROPY {
            return through_errno(libc::EIO);
        }
        if !crate::sys::user::is_writable(buffer.address(), length) {
            return through_errno(libc::EFAULT);
        }
        fill_random(cx, buffer, length);
        0
    }

    fn arc4random_buf(buffer: User<u8>, length: usize) {
        fill_random(cx, buffer, length);
    }

    // The other is `std::random_device`'s, which would ask the processor.
    fn arc4random | _ZNSt13random_device9_M_getvalEv() -> u32 {
        let mut bytes = [0; 4];
        virtual_inputs::fill_random(cx, &mut bytes);
        u32::from_le_bytes(bytes)
    }
}
