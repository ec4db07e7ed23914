//! The beginning and the end of the process.

use core::ffi::{c_int, c_long, c_void};

use super::{control, extension};
use crate::patch::library_calls;
use crate::runtime::{exit, finalisers, start};
use crate::sched::call_out;
use crate::sys::real::{errno, set_errno};
use crate::sys::user::Callback;

/// The name that `sysconf` knows the header's first function by.
const FIRST_ENTRY: c_int = 0x756e_7400;

#[used]
#[unsafe(link_section = ".init_array.00001")]
static CONSTRUCTOR: extern "C" fn() = {
    extern "C" fn construct() {
        control::is_under_control();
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
    callback!(last_handler => |cx, status: c_int| exit::after_exit_handlers(cx, status));
    // SAFETY: that is its type. The handler takes a status and an argument, and the library is never unloaded.
    let on_exit =
        unsafe { core::mem::transmute::<usize, extern "C" fn(Callback, usize) -> c_int>(real!(on_exit).address()) };
    on_exit(last_handler(), 0);
}

export! {
    |cx|
    fn __libc_start_main(main: Callback, argc: usize, argv: usize, init: usize, fini: usize, loader_fini: Callback) -> c_int {
        callback!(finalise_files => |cx| finalisers::run_for_files(cx));
        library_calls::before_constructors(cx);
        let loader_fini = finalisers::replace_loaders(loader_fini, finalise_files());
        call_out(cx, real!(__libc_start_main), [start::wrap_main(main), argc, argv, init, fini, loader_fini.address()]) as c_int
    }

    fn __cxa_atexit(handler: usize, argument: usize, file: usize) -> c_int {
        finalisers::note_handler(cx);
        call_out(cx, real!(__cxa_atexit), [handler, argument, file]) as c_int
    }

    fn on_exit(handler: usize, argument: usize) -> c_int {
        finalisers::note_handler(cx);
        call_out(cx, real!(on_exit), [handler, argument]) as c_int
    }

    fn exit(status: c_int) -> ! {
        exit::exit(cx, status)
    }

    fn _exit | _Exit(status: c_int) -> ! {
        exit::exit_point(cx, status);
        exit::exit_now(cx, status)
    }
}
