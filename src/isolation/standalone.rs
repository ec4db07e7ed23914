//! A private folder for a run that no driver has started, as when `UNTHREAD_SCHEDULE` names a file.

use alloc::format;
use alloc::vec::Vec;

use libc::AT_FDCWD;
use unthread_engine::format::isolation::Allotment;

use super::host::{self, Result};
use crate::sys::environment;
use crate::sys::syscall::{self, check};

/// Makes a folder that is removed once this process has ended, and gives the value that a driver would.
pub fn allot() -> Result<Vec<u8>> {
    let mut date = syscall::timespec(0);
    // SAFETY: the kernel writes one `timespec`.
    unsafe { raw_syscall!(libc::SYS_clock_gettime, libc::CLOCK_REALTIME, &raw mut date) };
    let epoch = date.tv_sec as u64 * 1_000_000_000 + date.tv_nsec as u64;
    let place = environment::raw("TMPDIR").map(|it| it.to_bytes()).filter(|it| it.starts_with(b"/")).unwrap_or(b"/tmp");
    let folder = host::join(place, format!("unthread-{epoch:016x}-{:08x}", syscall::process_id()).as_bytes());
    host::make_directory(&folder)?;
    remove_after_end(&folder).inspect_err(|_| _ = host::remove(AT_FDCWD, &folder, true))?;
    Ok(Allotment { epoch, first_port: 0, folder: &folder }.encode())
}

/// A child that sends no signal, which the program's `wait` does not see and a debugger does not follow.
fn fork_unnoticed() -> Result<usize> {
    host::plain(libc::SYS_clone, [libc::CLONE_UNTRACED as isize, 0, 0])
}

fn remove_after_end(folder: &[u8]) -> Result<()> {
    let process = host::Fd(host::plain(libc::SYS_pidfd_open, [syscall::process_id() as isize, 0, 0])? as _);
    let child = fork_unnoticed()?;
    if child != 0 {
        // SAFETY: no pointers.
        return check(unsafe { raw_syscall!(libc::SYS_wait4, child, 0, libc::__WCLONE, 0) }).map(drop);
    }
    // The grandchild is not the program's, and holds none of its streams open.
    if fork_unnoticed() == Ok(0) {
        _ = host::plain(libc::SYS_setsid, [0; 3]);
        let open = host::open_files().unwrap_or_default();
        open.into_iter().filter(|&(fd, _)| fd != process.0).for_each(|(fd, _)| syscall::close(fd));
        let mut watched = [libc::pollfd { fd: process.0, events: libc::POLLIN, revents: 0 }];
        while syscall::poll(&mut watched, u64::MAX) != Ok(1) {}
        super::ipc::remove_leftovers(folder);
        _ = host::visit_tree(AT_FDCWD, folder, &mut |directory, name, status| {
            host::remove(directory, name, host::is_directory(status))
        });
    }
    syscall::exit(0)
}
