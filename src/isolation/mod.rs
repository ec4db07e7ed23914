//! Private files and ports for each run, with no privilege and no namespace.
//!
//! The kernel still does the work. This layer changes the paths and addresses in the program's calls on their way
//! there, and changes back those in the results. It takes no step, so it does not change a schedule.

mod attributes;
mod baseline;
mod claim;
mod copies;
mod descriptors;
mod folder;
mod guard;
mod host;
mod inode;
mod ipc;
mod limit;
mod listing;
mod loader;
mod mirrors;
mod names;
mod ports;
mod records;
mod resolve;
mod script;
mod sockets;
mod standalone;
mod status;
mod watches;

use alloc::ffi::CString;
use alloc::format;
use alloc::vec::Vec;
use core::ffi::{c_int, c_long};

use unthread_engine::format::channel::fact;
use unthread_engine::format::isolation::{Allotment, VARIABLE};

use self::descriptors::Kind;
use self::folder::Folder;
use self::host::{CPath, Result};
use self::records::Subject;
use self::resolve::{LastLink, Location, Side};
use crate::cx::Cx;
use crate::sched::{channel, config, end};
use crate::snapshot;
use crate::sys::process_cell::ProcessCell;
use crate::sys::syscall::{check, failure};
use crate::sys::syscalls::{self, Arg, Effect, PathArg, PathUse};
use crate::sys::user::{self, User};
use crate::sys::{dispatch, environment};

pub use self::baseline::Baseline;
pub use self::folder::refuse;
pub use self::guard::stopped_by_guard;
pub use self::host::open_files;
pub use self::ipc::{is_private_object, is_private_queue};

process_state! {
    isolation: descriptors::Descriptors = descriptors::Descriptors::NEW,
}

static FOLDER: ProcessCell<Option<&'static Folder>> = ProcessCell::new(None);

/// Whether [`guard`] stands in for the private folder.
pub static IS_GUARDED: ProcessCell<bool> = ProcessCell::new(false);
const NO_DISPATCH: &str = "syscall user dispatch is not available here";

/// Who undoes what a call does to files, names and ports.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Scope {
    /// The snapshot has to judge the call.
    Unchanged,
    /// [`Baseline::restore`] does.
    Private,
}

/// Makes a call in the kernel for the program.
pub type Kernel<'call> = &'call dyn Fn(&mut Cx, c_long, [usize; 6], Scope) -> isize;

/// A call of the program on its way to the kernel.
#[derive(Clone, Copy)]
struct Request<'call> {
    folder: &'static Folder,
    kernel: Kernel<'call>,
    number: c_long,
    args: [usize; 6],
}

impl Request<'_> {
    fn with(mut self, index: usize, value: usize) -> Self {
        self.args[index] = value;
        self
    }

    /// `text` is absolute, and has to outlive the call.
    fn with_path(self, path: PathArg, text: &CPath) -> Self {
        self.with(path.index, text.address())
    }

    fn other(self, number: c_long, args: [usize; 3]) -> Self {
        Request { number, args: crate::sys::syscall::padded(args), ..self }
    }

    fn privately(self, cx: &mut Cx) -> isize {
        (self.kernel)(cx, self.number, self.args, Scope::Private)
    }

    fn try_privately(self, cx: &mut Cx) -> Result<usize> {
        check(self.privately(cx)).inspect_err(|&error| self.folder.check_error(cx, error))
    }

    fn try_unchanged(self, cx: &mut Cx) -> Result<usize> {
        check((self.kernel)(cx, self.number, self.args, Scope::Unchanged))
    }

    /// Has a worker take its snapshot now, if the call would. What comes after this is then a part of each run.
    fn admit_early(self, cx: &mut Cx) {
        snapshot::admit_private(cx, self.number, &self.args);
    }

    /// For a call that an outside process can notice.
    fn try_outside(self, cx: &mut Cx) -> Result<usize> {
        // Whatever else the snapshot allows on a socket, it cannot undo a connection.
        snapshot::admit(cx, libc::SYS_connect, &self.args);
        self.try_unchanged(cx)
    }

    /// The same call for where its path leads.
    fn located<R>(self, path: PathArg, at: &Location, action: impl FnOnce(Request) -> R) -> R {
        if at.is_direct { action(self) } else { action(self.with_path(path, &at.argument(self.folder))) }
    }

    fn at(self, cx: &mut Cx, path: PathArg, at: &Location) -> Result<usize> {
        self.located(path, at, |call| call.try_unchanged(cx))
    }

    fn pointer<T>(self, index: usize) -> User<T> {
        // SAFETY: the arguments are the program's, or the library's for it.
        unsafe { User::at(self.args[index]) }
    }

    fn text<'call>(self, path: PathArg) -> Result<&'call [u8]> {
        user::text_if_readable(self.args[path.index]).ok_or(libc::EFAULT)
    }

    fn resolve(self, path: PathArg, last_link: LastLink) -> Result<Location> {
        let mut at = resolve::path(self.folder, path.directory, self.text(path)?, last_link)?;
        copies::follow_hard_link(self.folder, &mut at).map(|()| at)
    }

    /// Fills the program's buffer at `index`.
    fn give(self, index: usize, bytes: &[u8]) -> Result<usize> {
        if !bytes.is_empty() && !user::is_writable(self.args[index], bytes.len()) {
            return Err(libc::EFAULT);
        }
        self.pointer::<u8>(index).bytes_mut(bytes.len()).copy_from_slice(bytes);
        Ok(bytes.len())
    }
}

#[inline]
pub fn is_on() -> bool {
    FOLDER.get().is_some()
}

/// Joins the run's private folder, if the settings ask for that. Gives the variable that descendants need, if
/// this process had to make the folder.
pub fn start(cx: &mut Cx, may_use_signals: bool) -> Option<CString> {
    if !config::settings().isolation {
        return None;
    }
    let given = environment::raw(VARIABLE).map(|value| value.to_bytes());
    if !dispatch::is_trapping() {
        IS_GUARDED.set(may_use_signals && guard::install());
        match (IS_GUARDED.get(), given) {
            (true, _) => {}
            (false, Some(_)) => folder::refuse_at_start(NO_DISPATCH),
            // A replay in a debugger or in valgrind.
            (false, None) => end::say(cx, &format_args!("warning: real files and ports are used, since {NO_DISPATCH}")),
        }
        return None;
    }
    let made = given.is_none().then(standalone::allot).transpose();
    let made = made.unwrap_or_else(|error| folder::refuse_at_start(folder::trouble(b"in TMPDIR", error)));
    let Some(allotment) = given.or(made.as_deref()).and_then(Allotment::decode) else {
        folder::refuse_at_start(format_args!("{VARIABLE} is for the commands to set"))
    };
    let folder = Folder::attach(allotment);
    let folder = folder.unwrap_or_else(|error| folder::refuse_at_start(folder::trouble(allotment.folder, error)));
    FOLDER.set(Some(folder));
    loader::restore_environment();
    // Asked now, it is not asked again in each run that prints.
    (1..=2).for_each(|fd| _ = descriptors::kind(cx, folder, fd));
    CString::new([VARIABLE.as_bytes(), b"=", &made?].concat()).ok()
}

/// What every run of a worker starts from. None without isolation.
pub fn baseline() -> Option<Result<Baseline>> {
    FOLDER.get().map(Baseline::take)
}

/// The path under which the kernel has what the program calls `path`. None if that is the same path.
pub fn locate(directory: c_int, path: &[u8]) -> Option<CString> {
    let folder = FOLDER.get().filter(|folder| folder.has_files() && !path.is_empty())?;
    let at = resolve::path(folder, directory, path, LastLink::Follow);
    match at.and_then(|mut at| copies::follow_hard_link(folder, &mut at).map(|()| at)) {
        Ok(at) => CString::new(at.host(folder)).ok().filter(|_| !at.is_direct),
        Err(_) => Some(c"/dev/null/nothing".into()),
    }
}

/// Whether what the program calls `path` is a FIFO.
pub fn is_fifo(directory: c_int, path: &[u8]) -> bool {
    let is_fifo_at = |path| host::status_at(directory, path, 0).is_ok_and(|it| host::file_type(&it) == libc::S_IFIFO);
    let Some(folder) = FOLDER.get().filter(|folder| folder.has_files()) else { return is_fifo_at(path) };
    match resolve::path(folder, directory, path, LastLink::Follow) {
        Ok(at) if at.side == Side::Private && !folder.records.has(Subject::AnyFifo.key()) => false,
        Ok(at) => is_fifo_at(&at.host(folder)),
        Err(_) => false,
    }
}

/// Turns a socket address that the kernel has given the library into the one that the program knows.
pub fn shown_address(real: &[u8]) -> Option<Vec<u8>> {
    Some(sockets::shown(FOLDER.get()?, sockets::Address::new(real)).bytes().into())
}

fn note_change() {
    channel::note(fact::CHANGED_FILES);
}

/// Makes a call of the program with `kernel`, in the run's own files and ports.
#[inline]
pub fn call(cx: &mut Cx, number: c_long, args: [usize; 6], kernel: Kernel) -> isize {
    match FOLDER.get() {
        Some(folder) => carry_out(cx, Request { folder, kernel, number, args }).map_or_else(failure, |it| it as isize),
        None => kernel(cx, number, args, Scope::Unchanged),
    }
}

/// Moves this process to the private copies that other processes have made of the files that it uses.
pub fn follow_copies(cx: &mut Cx, kernel: Kernel) {
    if let Some(folder) = FOLDER.get() {
        copies::follow(cx, Request { folder, kernel, number: 0, args: [0; 6] });
    }
}

/// Newer than the table of calls: `setxattrat`, `removexattrat` and `file_setattr`.
const NEWER_CHANGES: [c_long; 3] = [463, 466, 469];
const FS_IOC_FSSETXATTR: libc::Ioctl = 0x401c_5820;

#[allow(non_upper_case_globals)]
fn carry_out(cx: &mut Cx, request: Request) -> Result<usize> {
    use libc::*;
    let (folder, [first, second, third, ..]) = (request.folder, request.args);
    match request.number {
        SYS_write | SYS_writev | SYS_pwrite64 | SYS_pwritev | SYS_pwritev2 | SYS_ftruncate | SYS_fallocate
        | SYS_sendfile => descriptors::write(cx, request, 0),
        SYS_splice | SYS_copy_file_range => descriptors::write(cx, request, 2),
        SYS_mmap => descriptors::map(cx, request),
        SYS_fsync | SYS_fdatasync => descriptors::synchronise(cx, request),
        SYS_memfd_create => descriptors::create_in_memory(cx, request),
        SYS_close => {
            let result = request.try_unchanged(cx);
            descriptors::forget(cx, first as u32, first as u32);
            result
        }
        SYS_dup2 | SYS_dup3 => {
            request.try_unchanged(cx).inspect(|_| descriptors::forget(cx, second as u32, second as u32))
        }
        SYS_close_range if third as u32 & CLOSE_RANGE_CLOEXEC == 0 => {
            request.try_unchanged(cx).inspect(|_| descriptors::forget(cx, first as u32, second as u32))
        }
        SYS_fchmod | SYS_fchown | SYS_fsetxattr | SYS_fremovexattr => {
            attributes::by_descriptor(cx, request, first as c_int)
        }
        SYS_ioctl => match second as u32 as Ioctl {
            FS_IOC_SETFLAGS | FS_IOC_FSSETXATTR => attributes::by_descriptor(cx, request, first as c_int),
            FICLONE | FICLONERANGE => descriptors::write(cx, request, 0),
            _ => request.try_unchanged(cx),
        },
        // Other workers must not see a lock, and a later writer in this run has to.
        SYS_flock => claim::before_shared_lock(cx, request, first as c_int).and_then(|()| request.try_unchanged(cx)),
        SYS_fcntl
            if matches!(second as c_int, F_GETLK | F_SETLK | F_SETLKW | F_OFD_GETLK | F_OFD_SETLK | F_OFD_SETLKW) =>
        {
            claim::descriptor(cx, request, first as c_int).and_then(|_| request.try_unchanged(cx))
        }
        SYS_getdents64 | SYS_getdents => listing::read(cx, request),
        SYS_lseek => listing::seek(cx, request),
        SYS_getcwd if folder.has_files() => status::working_directory(request),
        SYS_fchdir => {
            request.admit_early(cx);
            folder.note(Subject::WorkingDirectory.key());
            request.try_privately(cx)
        }
        SYS_fstat => request
            .try_unchanged(cx)
            .inspect(|_| status::after_stat(request, 1, || resolve::descriptor(folder, first as c_int))),

        SYS_socket => request.try_privately(cx).inspect(|&fd| descriptors::set_kind(cx, fd as c_int, Kind::Other)),
        SYS_listen => request.try_privately(cx),
        SYS_bind => sockets::bind(cx, request),
        SYS_connect => sockets::connect(cx, request),
        SYS_sendto | SYS_sendmsg => sockets::send(cx, request),
        SYS_recvmsg => sockets::receive_message(cx, request),

        SYS_shmget | SYS_semget | SYS_msgget => ipc::get(cx, request),
        SYS_shmctl | SYS_semctl | SYS_msgctl => ipc::control(cx, request),
        SYS_mq_open | SYS_mq_unlink => ipc::name_queue(cx, request),

        // Programs do without these, as they must on older kernels and in containers.
        SYS_openat2 | SYS_io_uring_setup => Err(ENOSYS),
        number if NEWER_CHANGES.contains(&number) => Err(ENOSYS),
        SYS_chroot | SYS_pivot_root | SYS_mount | SYS_umount2 | SYS_move_mount | SYS_open_by_handle_at => {
            refuse(cx, format!("the program calls {}", syscalls::name(request.number)))
        }
        _ => by_table(cx, request),
    }
}

fn by_table(cx: &mut Cx, request: Request) -> Result<usize> {
    let row = syscalls::describe(request.number, &request.args);
    let mut paths = row.paths(request.number, &request.args);
    let Some(path) = paths.next() else {
        return match row.positions(Arg::AddressOut).next() {
            Some(index) => sockets::receive_address(cx, request, index),
            None if matches!(row.effect, Effect::NewDescriptor | Effect::NewPair(_)) => {
                let result = request.try_unchanged(cx)?;
                let made = snapshot::descriptors_made(row, &request.args, result);
                made.into_iter().for_each(|fd| descriptors::set_kind(cx, fd, Kind::Other));
                Ok(result)
            }
            None => request.try_unchanged(cx),
        };
    };
    let result = match (path.usage, paths.next()) {
        (PathUse::Inspect, _) if request.number == libc::SYS_inotify_add_watch => watches::add(cx, request, path),
        (PathUse::Inspect, _) => return inspect(cx, request, path),
        (PathUse::Open, _) => names::open(cx, request, path),
        (PathUse::Create, _) => names::create(cx, request, path),
        (PathUse::Change, None) => attributes::by_path(cx, request, path),
        (PathUse::Change, Some(to)) => names::link(cx, request, [path, to]),
        (PathUse::Remove | PathUse::Replace, None) => names::remove(cx, request, path),
        (PathUse::Remove | PathUse::Replace, Some(to)) => names::rename(cx, request, [path, to]),
    };
    if result == Err(libc::EACCES) {
        request.folder.check_error(cx, libc::EACCES);
    }
    result
}

/// For a call that changes no file.
#[allow(non_upper_case_globals)]
fn inspect(cx: &mut Cx, mut request: Request, path: PathArg) -> Result<usize> {
    use libc::*;
    let folder = request.folder;
    let has_path = folder.has_files() && request.text(path).is_ok_and(|text| !text.is_empty());
    let mut at = has_path.then(|| request.resolve(path, names::last_link(path))).transpose()?;
    if let Some(at) = at.as_mut().filter(|_| matches!(request.number, SYS_access | SYS_faccessat | SYS_faccessat2)) {
        at.go_by_private_mode(folder);
    }
    let program = at.as_ref().filter(|_| matches!(request.number, SYS_execve | SYS_execveat));
    let environment = program.and_then(|at| loader::environment(cx, folder, at, request.args[path.index + 2]));
    if let Some(environment) = &environment {
        request = request.with(path.index + 2, environment.array.as_ptr() as usize);
    }
    if let Some(at) = at.as_ref().filter(|at| request.number == SYS_execve && at.side == Side::Private)
        && let Some(failed) = script::execute(cx, request, &at.host(folder))
    {
        return failed;
    }
    let mut make = |call: Request| match call.number {
        SYS_readlink | SYS_readlinkat if has_path => status::read_link(cx, call, path.index + 1),
        SYS_chdir => {
            folder.note(Subject::WorkingDirectory.key());
            call.try_privately(cx)
        }
        _ => call.try_unchanged(cx),
    };
    let result = match &at {
        Some(at) => request.located(path, at, make),
        None => make(request),
    }?;
    let location = || at.map_or_else(|| resolve::descriptor(folder, path.directory), Ok);
    match request.number {
        SYS_stat | SYS_lstat | SYS_newfstatat => status::after_stat(request, path.index + 1, location),
        SYS_statx => status::after_stat(request, 4, location),
        _ => {}
    }
    Ok(result)
}
