//! The beginning and the end of the process.

use core::ffi::{c_int, c_long, c_void};

use super::extension;
use crate::runtime::{call_out, end, start};
use crate::sys::real::{errno, set_errno};

/// The name that `sysconf` knows the header's first function by.
const FIRST_ENTRY: c_int = 0x756e_7400;

#[used]
#[unsafe(link_section = ".init_array.00001")]
static CONSTRUCTOR: extern "C" fn() = {
    extern "C" fn construct() {
        start::ensure_started();
    }
    construct
};

/// Whether the program has the library linked in statically, besides this preloaded copy.
pub fn is_second_copy() -> bool {
    // SAFETY: the name is terminated, and whatever has it is a `sysconf`.
    let sysconf = unsafe {
        core::mem::transmute::<*mut c_void, extern "C" fn(c_int) -> c_long>(libc::dlsym(
            libc::RTLD_DEFAULT,
            c"sysconf".as_ptr(),
        ))
    };
    let saved = errno();
    let first = sysconf(FIRST_ENTRY);
    set_errno(saved);
    first != -1 && Some(first as usize) != extension::lookup(FIRST_ENTRY)
}

/// Handlers run last to first, so this is called before anything else can register one.
pub fn register_last_exit_handler() {
    unsafe extern "C" {
        fn on_exit(handler: extern "C" fn(), argument: usize) -> c_int;
    }
    extern "C" fn last(status: c_int) {
        end::after_exit_handlers(status);
    }
    callback!(handler => last);
    // SAFETY: the handler takes a status and an argument, and the library is never unloaded.
    unsafe { on_exit(handler, 0) };
}

export! {
    fn __libc_start_main(main: usize, argc: usize, argv: usize, init: usize, fini: usize, loader_fini: usize) -> c_int {
        call_out(real!(__libc_start_main), [start::wrap_main(main), argc, argv, init, fini, loader_fini]) as c_int
    }

    fn exit(status: c_int) -> ! {
        end::exit(status)
    }

    fn _exit | _Exit(status: c_int) -> ! {
        end::exit_point();
        end::exit_now(status)
    }
}
