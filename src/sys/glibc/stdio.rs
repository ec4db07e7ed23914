//! The inside of glibc's streams.

use core::ffi::{c_char, c_int};
use core::ops::Range;

/// The start of `struct _IO_FILE`, which old binaries fixed for good.
#[repr(C)]
struct File {
    flags: c_int,
    read: [*mut c_char; 3],
    write_base: *mut u8,
    write_pointer: *mut u8,
    write_end: *mut u8,
    buffer_base: *mut u8,
    unused: [usize; 5],
    chain: *mut File,
    fd: c_int,
}

/// An open stream of the program's. It is valid until the program next runs.
#[derive(Clone, Copy)]
pub struct Stream(*mut File);

const UNBUFFERED_OR_BY_LINE: c_int = 0x2 | 0x200;

unsafe extern "C" {
    static _IO_list_all: *mut File;
    static stdin: *mut File;
    static stdout: *mut File;
    static stderr: *mut File;
    fn fflush_unlocked(stream: *mut File) -> c_int;
    fn fwide(stream: *mut File, mode: c_int) -> c_int;
}

/// The addresses of `stdin`, `stdout` and `stderr`.
pub fn standard_streams() -> [usize; 3] {
    // SAFETY: no other thread runs while the variables are read.
    unsafe { [stdin, stdout, stderr] }.map(|stream| stream as usize)
}

/// Whether anything has been written to `stdout`, whether or not it is still in the buffer.
pub fn has_printed() -> bool {
    const CURRENTLY_PUTTING: c_int = 0x800;
    // SAFETY: `stdout` is null or a stream, which glibc never frees.
    unsafe { stdout.as_ref() }.is_some_and(|out| out.flags & CURRENTLY_PUTTING != 0)
}

/// Every open stream. No lock is taken, so the program must not run while the list is walked.
pub fn streams() -> impl Iterator<Item = Stream> {
    let open = |file: *mut File| (!file.is_null()).then_some(Stream(file));
    // SAFETY: glibc's list ends with null, and no other thread runs while it is read.
    core::iter::successors(open(unsafe { _IO_list_all }), move |stream| open(stream.file().chain))
}

impl Stream {
    #[inline]
    fn file(self) -> File {
        // SAFETY: the stream is open.
        unsafe { self.0.read() }
    }

    pub fn address(self) -> usize {
        self.0 as usize
    }

    #[inline]
    pub fn fd(self) -> c_int {
        self.file().fd
    }

    /// The bytes written to the stream and not yet to its file; `None` for a wide stream, which has them elsewhere.
    #[inline]
    pub fn unwritten(&self) -> Option<&[u8]> {
        let file = self.file();
        let length = (file.write_pointer as usize).saturating_sub(file.write_base as usize);
        // SAFETY: mode 0 only asks; the bytes between the two pointers are in the stream's buffer.
        unsafe {
            if !file.buffer_base.is_null() && fwide(self.0, 0) > 0 {
                return None;
            }
            Some(if length == 0 { &[] } else { core::slice::from_raw_parts(file.write_base, length) })
        }
    }

    pub fn holds_output_in(self, buffer: usize) -> bool {
        let file = self.file();
        file.buffer_base as usize == buffer && file.write_pointer > file.write_base
    }

    /// Lets `write` take what is buffered, if that is all that flushing the stream would do. `write` says whether it has.
    #[inline]
    pub fn drain(self, write: impl FnOnce(&[u8]) -> bool) {
        let file = self.file();
        let is_plain = file.write_base == file.buffer_base && file.read[1].cast() == file.buffer_base;
        if is_plain && self.unwritten().is_some_and(|bytes| !bytes.is_empty() && write(bytes)) {
            // SAFETY: the stream is open, and this is how glibc marks a buffer as empty.
            unsafe { (*self.0).write_pointer = (*self.0).write_base };
        }
    }

    /// Flushes without the stream's lock, which a suspended thread may hold.
    pub fn flush(self) {
        // SAFETY: an open stream, and no other thread runs.
        unsafe { fflush_unlocked(self.0) };
    }
}

/// Gives `stdout` the buffer that `make` returns, unless it has been used or configured.
pub fn buffer_stdout(make: impl FnOnce() -> Option<(Range<usize>, c_int)>) {
    // SAFETY: `stdout` is open at the start of `main` unless null, and the buffer is never freed.
    unsafe {
        let untouched =
            stdout.as_ref().is_some_and(|out| out.buffer_base.is_null() && out.flags & UNBUFFERED_OR_BY_LINE == 0);
        if untouched && let Some((buffer, mode)) = make() {
            libc::setvbuf(stdout.cast(), buffer.start as *mut c_char, mode, buffer.len());
        }
    }
}
