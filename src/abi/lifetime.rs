//! The beginning and the end of the process.

use core::ffi::{c_int, c_long, c_void};

use super::extension;
use crate::runtime::{call_out, end, finalisers, start};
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
    extern "C" fn last(status: c_int) {
        end::after_exit_handlers(status);
    }
    callback!(handler => last);
    // SAFETY: that is its type. The handler takes a status and an argument, and the library is never unloaded.
    let on_exit =
        unsafe { core::mem::transmute::<usize, extern "C" fn(extern "C" fn(), usize) -> c_int>(real!(on_exit)) };
    on_exit(handler, 0);
}

extern "C" fn run_file_finalisers() {
    finalisers::run_for_files();
}

export! {
    fn __libc_start_main(main: usize, argc: usize, argv: usize, init: usize, fini: usize, loader_fini: usize) -> c_int {
        callback!(finalise_files => run_file_finalisers);
        let loader_fini = finalisers::replace_loaders(loader_fini, finalise_files as *const () as usize);
        call_out(real!(__libc_start_main), [start::wrap_main(main), argc, argv, init, fini, loader_fini]) as c_int
    }

    fn __cxa_atexit(handler: usize, argument: usize, file: usize) -> c_int {
        finalisers::note_handler();
        call_out(real!(__cxa_atexit), [handler, argument, file]) as c_int
    }

    fn on_exit(handler: usize, argument: usize) -> c_int {
        finalisers::note_handler();
        call_out(real!(on_exit), [handler, argument]) as c_int
    }

    fn exit(status: c_int) -> ! {
        end::exit(status)
    }

    fn _exit | _Exit(status: c_int) -> ! {
        end::exit_point();
        end::exit_now(status)
    }
}
