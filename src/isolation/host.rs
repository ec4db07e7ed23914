//! The library's own calls on real paths, which may lead into the private folder.
//!
//! Every buffer is written before the kernel gets it, since a snapshot may protect its page.

use alloc::format;
use alloc::vec;
use alloc::vec::Vec;
use core::ffi::{c_int, c_long};

use libc::{AT_FDCWD, AT_SYMLINK_NOFOLLOW, stat};
use smallvec::SmallVec;

use crate::sys::syscall::{self, check};

pub type Result<T> = core::result::Result<T, c_int>;

pub const LONGEST_PATH: usize = libc::PATH_MAX as usize;
/// The kernel's limit for the value of an extended attribute.
const LONGEST_ATTRIBUTE: usize = 64 << 10;

/// A path with the terminator that the kernel needs.
pub struct CPath(SmallVec<[u8; 256]>);

impl CPath {
    pub fn new(path: &[u8]) -> CPath {
        let mut bytes = SmallVec::from_slice(path);
        bytes.push(0);
        CPath(bytes)
    }

    pub fn address(&self) -> usize {
        self.0.as_ptr() as usize
    }
}

/// A descriptor of the library's own, which is closed before the program goes on.
pub struct Fd(pub c_int);

impl Drop for Fd {
    fn drop(&mut self) {
        syscall::close(self.0);
    }
}

pub fn join(directory: &[u8], name: &[u8]) -> Vec<u8> {
    [directory, b"/", name].concat()
}

/// The directory and the last name of an absolute path.
pub fn split(path: &[u8]) -> (&[u8], &[u8]) {
    path.iter().rposition(|&byte| byte == b'/').map_or((&[], path), |at| (&path[..at], &path[at + 1..]))
}

/// What follows `directory` in `path`, if that is the directory itself or lies below it.
pub fn below<'path>(path: &'path [u8], directory: &[u8]) -> Option<&'path [u8]> {
    path.strip_prefix(directory).filter(|rest| matches!(rest.first(), None | Some(b'/')))
}

pub fn descriptor_path(fd: c_int) -> Vec<u8> {
    format!("/proc/self/fd/{fd}").into_bytes()
}

pub fn file_type(status: &stat) -> u32 {
    status.st_mode & libc::S_IFMT
}

pub fn is_directory(status: &stat) -> bool {
    file_type(status) == libc::S_IFDIR
}

/// For a call whose arguments are a directory, a path and numbers.
fn on_path(number: c_long, directory: c_int, path: &[u8], numbers: [usize; 3]) -> Result<usize> {
    let path = CPath::new(path);
    // SAFETY: the path is terminated, and the callers' other arguments are no pointers.
    check(unsafe { raw_syscall!(number, directory, path.address(), numbers[0], numbers[1], numbers[2]) })
}

/// For a call whose arguments are all numbers.
pub fn plain(number: c_long, numbers: [isize; 3]) -> Result<usize> {
    // SAFETY: no pointers.
    check(unsafe { raw_syscall!(number, numbers[0], numbers[1], numbers[2]) })
}

pub fn own_user() -> u32 {
    plain(libc::SYS_geteuid, [0; 3]).unwrap_or(0) as u32
}

pub fn open_at(directory: c_int, path: &[u8], flags: c_int) -> Result<Fd> {
    on_path(libc::SYS_openat, directory, path, [(flags | libc::O_CLOEXEC) as usize, 0o600, 0]).map(|fd| Fd(fd as c_int))
}

pub fn open(path: &[u8], flags: c_int) -> Result<Fd> {
    open_at(AT_FDCWD, path, flags)
}

pub fn status_at(directory: c_int, path: &[u8], flags: c_int) -> Result<stat> {
    let path = CPath::new(path);
    // SAFETY: zeros are a valid `stat`, which the kernel fills in, and the path is terminated.
    unsafe {
        let mut status: stat = core::mem::zeroed();
        check(raw_syscall!(libc::SYS_newfstatat, directory, path.address(), &raw mut status, flags)).map(|_| status)
    }
}

/// Does not follow a link.
pub fn status(path: &[u8]) -> Result<stat> {
    status_at(AT_FDCWD, path, AT_SYMLINK_NOFOLLOW)
}

pub fn status_of(fd: c_int) -> Result<stat> {
    status_at(fd, b"", libc::AT_EMPTY_PATH)
}

pub fn access(path: &[u8], wanted: c_int) -> Result<()> {
    on_path(libc::SYS_faccessat, AT_FDCWD, path, [wanted as usize, 0, 0]).map(drop)
}

pub fn make_directory(path: &[u8]) -> Result<()> {
    on_path(libc::SYS_mkdirat, AT_FDCWD, path, [0o700, 0, 0])?;
    // The umask is the program's.
    set_mode(AT_FDCWD, path, 0o700)
}

pub fn make_node(path: &[u8], like: &stat) -> Result<()> {
    on_path(libc::SYS_mknodat, AT_FDCWD, path, [like.st_mode as usize, like.st_rdev as usize, 0]).map(drop)
}

pub fn set_mode(directory: c_int, path: &[u8], mode: u32) -> Result<()> {
    on_path(libc::SYS_fchmodat, directory, path, [mode as usize & 0o7777, 0, 0]).map(drop)
}

/// Gives the file the owner, as far as this process may, and the mode of `like`.
pub fn set_attributes(path: &[u8], like: &stat) -> Result<()> {
    let is_link = file_type(like) == libc::S_IFLNK;
    let flags = if is_link { AT_SYMLINK_NOFOLLOW as usize } else { 0 };
    _ = on_path(libc::SYS_fchownat, AT_FDCWD, path, [like.st_uid as usize, like.st_gid as usize, flags]);
    if is_link { Ok(()) } else { set_mode(AT_FDCWD, path, like.st_mode) }
}

/// As far as this process may, and the file system of `to` has them.
pub fn copy_extended_attributes(from: &[u8], to: &[u8]) {
    let (from, to) = (CPath::new(from), CPath::new(to));
    // SAFETY: the path is terminated, and a size of zero only asks.
    let Ok(size @ 1..) = check(unsafe { raw_syscall!(libc::SYS_llistxattr, from.address(), 0, 0) }) else { return };
    let (mut names, mut value) = (vec![0u8; size], vec![0u8; LONGEST_ATTRIBUTE]);
    // SAFETY: the paths and the names are terminated, and the kernel stays within each buffer.
    unsafe {
        raw_syscall!(libc::SYS_llistxattr, from.address(), names.as_mut_ptr(), size);
        for name in names.split(|&byte| byte == 0).map(CPath::new) {
            let got =
                raw_syscall!(libc::SYS_lgetxattr, from.address(), name.address(), value.as_mut_ptr(), value.len());
            if let Ok(length) = check(got) {
                raw_syscall!(libc::SYS_lsetxattr, to.address(), name.address(), value.as_ptr(), length, 0);
            }
        }
    }
}

pub fn remove(directory: c_int, path: &[u8], is_directory: bool) -> Result<()> {
    let flags = if is_directory { libc::AT_REMOVEDIR as usize } else { 0 };
    on_path(libc::SYS_unlinkat, directory, path, [flags, 0, 0]).map(drop)
}

/// For `renameat` and `linkat`.
fn on_two_paths(number: c_long, directory: c_int, from: &[u8], to: &[u8]) -> Result<()> {
    let (from, to) = (CPath::new(from), CPath::new(to));
    // SAFETY: both paths are terminated.
    check(unsafe { raw_syscall!(number, directory, from.address(), AT_FDCWD, to.address(), 0) }).map(drop)
}

pub fn rename(directory: c_int, from: &[u8], to: &[u8]) -> Result<()> {
    on_two_paths(libc::SYS_renameat, directory, from, to)
}

pub fn link(directory: c_int, from: &[u8], to: &[u8]) -> Result<()> {
    on_two_paths(libc::SYS_linkat, directory, from, to)
}

pub fn make_symlink(target: &[u8], path: &[u8]) -> Result<()> {
    let (target, path) = (CPath::new(target), CPath::new(path));
    // SAFETY: both paths are terminated.
    check(unsafe { raw_syscall!(libc::SYS_symlinkat, target.address(), AT_FDCWD, path.address()) }).map(drop)
}

pub fn read_link(path: &[u8]) -> Result<Vec<u8>> {
    let (path, mut target) = (CPath::new(path), vec![0; LONGEST_PATH]);
    // SAFETY: the path is terminated, and the kernel writes within the buffer.
    let length =
        unsafe { raw_syscall!(libc::SYS_readlinkat, AT_FDCWD, path.address(), target.as_mut_ptr(), LONGEST_PATH) };
    Ok(target[..check(length)?].into())
}

pub fn working_directory() -> Result<Vec<u8>> {
    let mut path = vec![0; LONGEST_PATH];
    // SAFETY: the kernel writes within the buffer.
    let length = check(unsafe { raw_syscall!(libc::SYS_getcwd, path.as_mut_ptr(), LONGEST_PATH) })?;
    Ok(path[..length - 1].into())
}

pub fn change_directory(path: &[u8]) -> Result<()> {
    let path = CPath::new(path);
    // SAFETY: the path is terminated.
    check(unsafe { raw_syscall!(libc::SYS_chdir, path.address()) }).map(drop)
}

pub fn is_stream(socket: c_int) -> bool {
    syscall::socket_option(socket, libc::SOL_SOCKET, libc::SO_TYPE) == [libc::SOCK_STREAM]
}

pub struct DirectoryEntry {
    pub inode: u64,
    /// Such as `DT_DIR`.
    pub kind: u8,
    pub name: Vec<u8>,
}

/// Where the name starts in a `linux_dirent64`, after the inode, the position, the length and the type.
pub const ENTRY_HEADER: usize = 19;

/// The entries of a directory that was just opened, without `.` and `..`.
pub fn entries(directory: &Fd) -> Result<Vec<DirectoryEntry>> {
    let (mut entries, mut buffer) = (Vec::new(), vec![0u8; 2048]);
    loop {
        // SAFETY: the kernel writes within the buffer.
        let length =
            check(unsafe { raw_syscall!(libc::SYS_getdents64, directory.0, buffer.as_mut_ptr(), buffer.len()) })?;
        if length == 0 {
            return Ok(entries);
        }
        let mut rest = &buffer[..length];
        while let Some((&[inode @ .., _, _, _, _, _, _, _, _, low, high, kind], text)) =
            rest.split_first_chunk::<ENTRY_HEADER>()
        {
            let name = text.split(|&byte| byte == 0).next().unwrap_or_default();
            if !matches!(name, b"." | b"..") {
                entries.push(DirectoryEntry { inode: u64::from_ne_bytes(inode), kind, name: name.into() });
            }
            rest = &rest[u16::from_ne_bytes([low, high]).into()..];
        }
    }
}

pub fn list(path: &[u8]) -> Result<Vec<DirectoryEntry>> {
    entries(&open(path, libc::O_DIRECTORY)?)
}

/// The process's descriptors, each with the path that the kernel gives for it.
pub fn open_files() -> Result<Vec<(c_int, Vec<u8>)>> {
    let numbers = list(b"/proc/self/fd")?.into_iter().filter_map(|it| str::from_utf8(&it.name).ok()?.parse().ok());
    Ok(numbers.filter_map(|fd| Some((fd, read_link(&descriptor_path(fd)).ok()?))).collect())
}

/// Makes the contents of `to` those of `from`, which `like` describes, and keeps its holes.
pub fn copy_contents(from: &Fd, to: &Fd, like: &stat) -> Result<()> {
    let (size, from, to) = (like.st_size as isize, from.0 as isize, to.0 as isize);
    let has_holes = like.st_blocks * 512 < like.st_size;
    if has_holes {
        plain(libc::SYS_ftruncate, [to, 0, 0])?;
    }
    plain(libc::SYS_ftruncate, [to, size, 0])?;
    let (mut offset, mut end) = (0, if has_holes { 0 } else { size });
    while offset < size {
        if offset == end {
            let Ok(data) = plain(libc::SYS_lseek, [from, offset, libc::SEEK_DATA as isize]) else { break };
            offset = data as isize;
            end = plain(libc::SYS_lseek, [from, offset, libc::SEEK_HOLE as isize])? as isize;
            plain(libc::SYS_lseek, [to, offset, libc::SEEK_SET as isize])?;
        }
        // SAFETY: the kernel updates the one offset.
        if check(unsafe { raw_syscall!(libc::SYS_sendfile, to, from, &raw mut offset, end - offset) })? == 0 {
            break;
        }
    }
    Ok(())
}

/// Calls `visit` for `name` and all below it, a directory's entries first. It gets a directory and a name in it.
pub fn visit_tree(
    directory: c_int,
    name: &[u8],
    visit: &mut impl FnMut(c_int, &[u8], &stat) -> Result<()>,
) -> Result<()> {
    let status = status_at(directory, name, AT_SYMLINK_NOFOLLOW)?;
    if is_directory(&status) {
        if status.st_mode & 0o700 != 0o700 {
            set_mode(directory, name, 0o700)?;
        }
        let inner = open_at(directory, name, libc::O_DIRECTORY | libc::O_NOFOLLOW)?;
        entries(&inner)?.iter().try_for_each(|entry| visit_tree(inner.0, &entry.name, visit))?;
    }
    visit(directory, name, &status)
}
