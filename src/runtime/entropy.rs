//! Reading choices from `UNTHREAD_FILE` or standard input.

use alloc::boxed::Box;
use alloc::vec::Vec;
use core::ffi::{CStr, c_int};

use unthread_engine::format::ending::Stop;
use unthread_engine::format::report::Report;
use unthread_engine::strategy::entropy::Source;
use unthread_engine::strategy::{Halt, OrHalt};

use crate::sched::config;
use crate::sys::syscall::{self, check};

const CHUNK: usize = 16 << 10;

fn halt(stop: Stop, report: Report) -> Box<Halt> {
    Box::new(Halt { stop, report })
}

fn ran_out(source: &str) -> Box<Halt> {
    let mut report = Report::new(alloc::format!("the entropy ran out: {source} has no byte left for the next choice"));
    report.help.push("give it more bytes, or set UNTHREAD_SEED to 32 hexadecimal digits".into());
    halt(Stop::Entropy, report)
}

/// Whether the file can be read, found out without taking bytes from a pipe.
pub fn check_file(path: &CStr) -> Result<(), c_int> {
    let mut status = core::mem::MaybeUninit::<libc::stat>::zeroed();
    // SAFETY: the path is terminated, and the kernel writes one `stat`, for which zeros are valid too.
    let mode = unsafe {
        check(raw_syscall!(libc::SYS_access, path.as_ptr(), libc::R_OK))?;
        check(raw_syscall!(libc::SYS_stat, path.as_ptr(), status.as_mut_ptr()))?;
        status.assume_init().st_mode
    };
    if mode & libc::S_IFMT == libc::S_IFDIR { Err(libc::EISDIR) } else { Ok(()) }
}

/// The file is open only while a chunk is read, so that the program never sees its descriptor.
fn read_chunk(path: &CStr, offset: u64, buffer: &mut [u8]) -> Result<usize, c_int> {
    let fd = syscall::open(path, libc::O_RDONLY | libc::O_NONBLOCK)?;
    // SAFETY: no pointers. A pipe refuses to seek, and gives its next bytes anyway.
    unsafe {
        raw_syscall!(libc::SYS_lseek, fd, offset, libc::SEEK_SET);
        raw_syscall!(libc::SYS_fcntl, fd, libc::F_SETFL, 0);
    }
    let length = syscall::read(fd, buffer);
    syscall::close(fd);
    length
}

pub fn from_file(path: &'static CStr) -> Source {
    let (mut chunk, mut offset) = (Vec::new().into_iter(), 0);
    Box::new(move || -> OrHalt<Option<u8>> {
        if chunk.len() == 0 {
            let mut bytes = alloc::vec![0; CHUNK];
            let length = read_chunk(path, offset, &mut bytes)
                .map_err(|error| halt(Stop::Io, config::unreadable("UNTHREAD_FILE", path, error)))?;
            bytes.truncate(length);
            offset += length as u64;
            chunk = bytes.into_iter();
        }
        chunk.next().map(Some).ok_or_else(|| ran_out("UNTHREAD_FILE"))
    })
}

/// Takes a byte at a time, since the rest of the input may be the program's.
pub fn from_stdin() -> Source {
    let terminal = syscall::is_terminal(0);
    Box::new(move || -> OrHalt<Option<u8>> {
        if terminal {
            let mut report = Report::new("there is a choice to make, and standard input is a terminal");
            report
                .help
                .push("set UNTHREAD_SEED to 32 hexadecimal digits, or UNTHREAD_FILE, or use `unthread run`".into());
            return Err(halt(Stop::Failure, report));
        }
        let mut byte = [0];
        match syscall::read(0, &mut byte) {
            Ok(0) => Err(ran_out("standard input")),
            Ok(_) => Ok(Some(byte[0])),
            Err(error) => Err(halt(Stop::Io, config::unreadable("entropy from", c"standard input", error))),
        }
    })
}
