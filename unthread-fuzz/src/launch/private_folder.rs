//! The folder and the ports that isolated runs have to themselves.

use std::ffi::{CStr, CString, OsStr, OsString};
use std::fs::{self, DirBuilder, Permissions};
use std::hash::BuildHasher;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::os::unix::net::{SocketAddr, UnixDatagram};
use std::path::{self, Path, PathBuf};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::time::SystemTime;
use std::{env, mem, ptr};

use anyhow::{Context, Result};
use rustc_hash::FxBuildHasher;
use unthread_engine::format::isolation::{Allotment, LEFTOVERS, Leftover, MAX_BYTES, RESERVED_PORTS};

use super::cleanup;

const IN_MEMORY: &CStr = c"/dev/shm";
/// By default the kernel gives no port from here on to a socket that asks for any.
const FIRST_RESERVED_PORT: u16 = 61_000;

/// Dropping it removes the folder.
#[derive(Debug)]
pub(super) struct PrivateFolder {
    path: PathBuf,
    /// The first reserved port, and the socket whose name tells other drivers of the reservation.
    ports: Option<(u16, UnixDatagram)>,
}

impl PrivateFolder {
    pub fn new() -> Result<PrivateFolder> {
        static MADE: AtomicU32 = AtomicU32::new(0);
        // The reaper has to be there first, in case the driver is killed.
        cleanup::prepare()?;
        let [memory, disk] = places();
        let name = format!("{}{:08x}", name_prefix(), MADE.fetch_add(1, Relaxed));
        let make = |place: &Path| DirBuilder::new().mode(0o700).create(place.join(&name)).map(|()| place.join(&name));
        let path = has_room_in_memory().then(|| make(&memory).ok()).flatten().map_or_else(|| make(&disk), Ok);
        let hint = "set TMPDIR to another place, or use --no-isolation";
        let path = path.with_context(|| format!("cannot make a private folder in {} ({hint})", disk.display()))?;
        Ok(PrivateFolder { path, ports: reserve_ports() })
    }

    /// What the library is told.
    pub fn allotment(&self) -> OsString {
        static EPOCH: LazyLock<u64> =
            LazyLock::new(|| SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos() as u64);
        let first_port = self.ports.as_ref().map_or(0, |(first, _)| *first);
        OsString::from_vec(Allotment { epoch: *EPOCH, first_port, folder: self.path.as_os_str().as_bytes() }.encode())
    }
}

impl Drop for PrivateFolder {
    fn drop(&mut self) {
        remove(&self.path);
    }
}

/// Removes the folders that this driver still has.
pub(super) fn remove_all() {
    let entries = places().into_iter().flat_map(fs::read_dir).flatten().flatten();
    let prefix = name_prefix();
    entries
        .filter(|entry| entry.file_name().as_bytes().starts_with(prefix.as_bytes()))
        .for_each(|it| remove(&it.path()));
}

fn places() -> [PathBuf; 2] {
    let disk = path::absolute(env::temp_dir()).unwrap_or_else(|_| "/tmp".into());
    [OsStr::from_bytes(IN_MEMORY.to_bytes()).into(), disk]
}

fn name_prefix() -> String {
    format!("unthread-{:016x}-", FxBuildHasher.hash_one(cleanup::channel_name()))
}

/// A container's `/dev/shm` is small, and forbids running the programs that a test may build there.
fn has_room_in_memory() -> bool {
    // SAFETY: zeros are a valid `statvfs`, which the call fills in, and the path ends with a zero byte.
    unsafe {
        let mut status: libc::statvfs = mem::zeroed();
        libc::statvfs(IN_MEMORY.as_ptr(), &mut status) == 0
            && status.f_flag & libc::ST_NOEXEC == 0
            && status.f_bavail.saturating_mul(status.f_frsize) >= 2 * MAX_BYTES
    }
}

/// Abstract names have the same scope as ports, and the kernel frees them however the driver ends.
fn reserve_ports() -> Option<(u16, UnixDatagram)> {
    (FIRST_RESERVED_PORT..=u16::MAX - RESERVED_PORTS).step_by(RESERVED_PORTS.into()).find_map(|first| {
        let name = SocketAddr::from_abstract_name(format!("unthread-ports-{first}")).ok()?;
        Some((first, UnixDatagram::bind_addr(&name).ok()?))
    })
}

/// Removes the objects that the last run has left in the kernel.
fn remove_leftovers(folder: &Path) {
    for entry in fs::read_dir(folder.join(LEFTOVERS)).into_iter().flatten().flatten() {
        // SAFETY: removal reads no buffer, and the queue's name is terminated.
        _ = Leftover::decode(entry.file_name().as_bytes()).map(|leftover| unsafe {
            match leftover {
                Leftover::Memory(id) => libc::shmctl(id, libc::IPC_RMID, ptr::null_mut()),
                Leftover::Semaphores(id) => libc::semctl(id, 0, libc::IPC_RMID),
                Leftover::Messages(id) => libc::msgctl(id, libc::IPC_RMID, ptr::null_mut()),
                Leftover::Queue(name) => CString::new(format!("/{name}")).map_or(0, |it| libc::mq_unlink(it.as_ptr())),
            }
        });
    }
}

fn remove(path: &Path) {
    remove_leftovers(path);
    if fs::remove_dir_all(path).is_err() {
        allow_removal(path);
        _ = fs::remove_dir_all(path);
    }
}

/// The program may have taken its own permissions away from a folder.
fn allow_removal(top: &Path) {
    let mut pending = vec![top.to_owned()];
    while let Some(path) = pending.pop() {
        if path.symlink_metadata().is_ok_and(|status| status.is_dir()) {
            _ = fs::set_permissions(&path, Permissions::from_mode(0o700));
            pending.extend(fs::read_dir(&path).into_iter().flatten().flatten().map(|entry| entry.path()));
        }
    }
}
