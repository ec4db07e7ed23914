//! Running a private script. The kernel would give its interpreter the private path, for the script to see as `$0`.

use alloc::vec::Vec;

use super::host::{self, CPath};
use super::resolve::{self, LastLink};
use super::{Request, loader};
use crate::cx::Cx;
use crate::sys::syscall;

/// The kernel reads no more of a `#!` line.
const LONGEST_LINE: usize = 256;

/// The interpreter of the script at `path`, and its one argument, which may be empty.
fn interpreter_line(path: &[u8]) -> Option<[Vec<u8>; 2]> {
    host::access(path, libc::X_OK).ok()?;
    let mut start = [0; LONGEST_LINE];
    let length = syscall::read(host::open(path, libc::O_NONBLOCK).ok()?.0, &mut start).ok()?;
    let line = start[..length].strip_prefix(b"#!")?.split(|&byte| byte == b'\n').next()?;
    let is_blank = |byte: &u8| b" \t".contains(byte);
    let line = &line[line.iter().position(|it| !is_blank(it))?..=line.iter().rposition(|it| !is_blank(it))?];
    let (interpreter, rest) = line.split_at(line.iter().position(is_blank).unwrap_or(line.len()));
    Some([interpreter.into(), rest.iter().copied().skip_while(is_blank).collect()])
}

/// Whether any process has the file open for writing. The kernel then grants no lease for reading.
fn has_writer(path: &[u8]) -> bool {
    let lease =
        |file: host::Fd| host::plain(libc::SYS_fcntl, [file.0, libc::F_SETLEASE, libc::F_RDLCK].map(|it| it as isize));
    host::open(path, libc::O_NONBLOCK).and_then(lease) == Err(libc::EAGAIN)
}

/// Does for `execve` what the kernel would, if the private file at `path` is a script. Returns only on failure.
pub fn execute(cx: &mut Cx, request: Request, path: &[u8]) -> Option<host::Result<usize>> {
    let (folder, [interpreter, argument]) = (request.folder, interpreter_line(path)?);
    if has_writer(path) {
        return Some(Err(libc::ETXTBSY));
    }
    let program = match resolve::path(folder, libc::AT_FDCWD, &interpreter, LastLink::Follow) {
        Ok(at) => at.argument(folder),
        Err(error) => return Some(Err(error)),
    };
    let first: Vec<CPath> =
        [interpreter, argument].iter().filter(|it| !it.is_empty()).map(|it| CPath::new(it)).collect();
    let given = loader::strings_of(request.args[1]);
    let arguments: Vec<usize> =
        first.iter().map(CPath::address).chain([request.args[0]]).chain(given.skip(1)).chain([0]).collect();
    Some(request.with(0, program.address()).with(1, arguments.as_ptr() as usize).try_unchanged(cx))
}
