//! The private folder, which the processes of one run share.
//!
//! `files` holds each private file under the path that the program knows. `removed` holds files from before the
//! snapshot while a run has removed them, and `contents` what they held. `state` is the shared memory, and
//! `leftovers` lists the objects that the run has made in the kernel.

use alloc::boxed::Box;
use alloc::format;
use alloc::string::String;
use alloc::vec::Vec;
use core::ffi::c_int;
use core::fmt::Display;
use core::sync::atomic::{AtomicU32, AtomicU64};

use unthread_engine::format::channel::fact;
use unthread_engine::format::ending::Stop;
use unthread_engine::format::isolation::Allotment;
use unthread_engine::format::report::{Report, Role};

use super::host::{self, Fd, Result};
use super::records::{Key, Record, Records, Subject};
use crate::cx::Cx;
use crate::sched::{channel, end, explain, me};
use crate::sys::address_space::{self, ISOLATION_STATE};
use crate::sys::syscall;

#[repr(C)]
pub struct Shared {
    /// Bytes that may have been added to the files since their size was measured.
    pub unmeasured: AtomicU64,
    /// How many ports the program has been given without asking for a number.
    pub ports_shown: AtomicU32,
    /// How many reserved ports have been tried, in all runs.
    pub ports_tried: AtomicU32,
    /// How many files the program has made.
    pub files_made: AtomicU32,
    pub records: Records,
}

pub struct Folder {
    pub path: Vec<u8>,
    pub files: Vec<u8>,
    pub removed: Vec<u8>,
    pub epoch: u64,
    pub first_port: u16,
    pub shared: &'static Shared,
    pub records: &'static Records,
}

impl Folder {
    /// The run's first process also fills the folder.
    pub fn attach(allotment: Allotment) -> Result<&'static Folder> {
        // The kernel gives paths back without links.
        let directory = host::open(allotment.folder, libc::O_PATH)?;
        let path = host::read_link(&host::descriptor_path(directory.0))?;
        let [files, removed] = [&b"files"[..], b"removed"].map(|name| host::join(&path, name));
        let state = host::open_at(directory.0, b"state", libc::O_RDWR | libc::O_CREAT)?;
        let is_new = host::status_of(state.0)?.st_size == 0;
        let size = size_of::<Shared>().min(syscall::limit(libc::RLIMIT_FSIZE));
        if is_new {
            host::set_mode(directory.0, b"state", 0o600)?;
            [&files, &removed].into_iter().try_for_each(|path| host::make_directory(path))?;
            host::plain(libc::SYS_ftruncate, [state.0 as isize, size as isize, 0])?;
        }
        let address =
            address_space::map_shared(ISOLATION_STATE, size_of::<Shared>(), state.0, 0).ok_or(libc::ENOMEM)?;
        // SAFETY: the mapping has this size and stays for good, and any bytes are valid atomics.
        let shared = unsafe { &*(address as *const Shared) };
        if is_new {
            shared.records.shorten(size_of::<Shared>() - size);
        }
        let (epoch, first_port) = (allotment.epoch, allotment.first_port);
        Ok(Box::leak(Box::new(Folder { path, files, removed, epoch, first_port, shared, records: &shared.records })))
    }

    /// Where the private tree has the file that the program calls `path`.
    pub fn private(&self, path: &[u8]) -> Vec<u8> {
        [&self.files, path].concat()
    }

    pub fn removed_path(&self, inode: u64) -> Vec<u8> {
        host::join(&self.removed, format!("{inode}").as_bytes())
    }

    /// Whether the private tree answers for `path`.
    pub fn is_claimed(&self, path: &[u8]) -> bool {
        let mut ends = (1..=path.len()).filter(|&end| path.get(end).is_none_or(|&byte| byte == b'/'));
        ends.any(|end| self.records.has(Subject::Claimed.of_bytes(&path[..end])))
    }

    /// If not, every path means what it does to the kernel.
    pub fn has_files(&self) -> bool {
        self.records.has(Subject::AnyFile.key())
    }

    pub fn add(&self, key: Key, words: &[i64]) -> &'static Record {
        self.records.add(key, words).unwrap_or_else(|| {
            // SAFETY: this never returns, so no caller uses the state again.
            let cx = &mut unsafe { Cx::enter() };
            refuse(cx, format_args!("the run has made over {} files and ports", self.records.capacity() / 2))
        })
    }

    /// Makes sure that this run has a record for `key`.
    pub fn note(&self, key: Key) {
        if !self.records.is_of_run(key) {
            self.add(key, &[]);
        }
    }

    /// Keeps other processes from copying files, until the result is dropped or this process ends.
    pub fn lock(&self) -> Result<Fd> {
        let lock = host::open(&self.path, libc::O_DIRECTORY)?;
        while host::plain(libc::SYS_flock, [lock.0 as isize, libc::LOCK_EX as isize, 0]) == Err(libc::EINTR) {}
        Ok(lock)
    }

    /// Stops the run if `error` comes from the folder, and not from what the program asked for.
    pub fn check_error(&self, cx: &mut Cx, error: c_int) {
        let is_ours = match error {
            libc::ENOSPC | libc::EDQUOT => true,
            // The process has become another user.
            libc::EACCES => host::access(&self.path, libc::X_OK).is_err(),
            _ => false,
        };
        if is_ours {
            refuse(cx, self.trouble(error));
        }
    }

    pub fn trouble(&self, error: c_int) -> String {
        trouble(&self.path, error)
    }
}

pub fn trouble(folder: &[u8], error: c_int) -> String {
    format!("cannot use the private folder {}: {}", String::from_utf8_lossy(folder), syscall::describe(error))
}

fn refusal(reason: impl Display) -> Report {
    channel::note(fact::ISOLATION_FAILED);
    Report::new(format!("cannot keep the run isolated: {reason}; --no-isolation lets it use real files and ports"))
}

/// Stops a run that could go on only without isolation.
#[cold]
pub fn refuse(cx: &mut Cx, reason: impl Display) -> ! {
    let mut report = refusal(reason);
    report.annotations.push(explain::annotation(cx, Role::Culprit, me(), "makes the call".into(), None));
    end::stop(cx, Stop::Unsupported, report)
}

#[cold]
pub fn refuse_at_start(reason: impl Display) -> ! {
    end::stop_at_start(Stop::Unsupported, refusal(reason))
}
