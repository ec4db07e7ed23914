//! System V objects and POSIX message queues.
//!
//! The kernel gets no key for an object that the run makes, and the records say which object a key stands for. A queue
//! gets a name that no other worker uses. The kernel keeps both for good, so each has a [`Leftover`] in the folder.

use alloc::format;
use alloc::vec::Vec;
use core::ffi::{c_int, c_long};

use libc::{AT_FDCWD, IPC_CREAT, IPC_EXCL, IPC_PRIVATE, IPC_RMID, IPC_STAT};
use unthread_engine::format::channel::fact;
use unthread_engine::format::isolation::{LEFTOVERS, Leftover};

use super::folder::{self, Folder};
use super::host::{self, CPath, Result};
use super::records::{Key, Subject};
use super::{FOLDER, Request};
use crate::cx::Cx;
use crate::sched::channel;
use crate::snapshot;
use crate::sys::syscall::check;
use crate::sys::user;

/// Stands for the id of an object that the run has removed.
const REMOVED: i64 = -1;
/// `semctl` has its command third, and its buffer fourth.
const SEMAPHORE_COMMAND: usize = 2;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Family {
    Memory,
    Semaphores,
    Messages,
}

impl Family {
    fn of(number: c_long) -> Family {
        match number {
            libc::SYS_shmget | libc::SYS_shmctl => Family::Memory,
            libc::SYS_semget | libc::SYS_semctl => Family::Semaphores,
            _ => Family::Messages,
        }
    }

    fn leftover(self, id: c_int) -> Leftover<'static> {
        match self {
            Family::Memory => Leftover::Memory(id),
            Family::Semaphores => Leftover::Semaphores(id),
            Family::Messages => Leftover::Messages(id),
        }
    }

    /// The record holds the id, the size and the mode.
    fn by_key(self, key: c_int) -> Key {
        Subject::IpcKey.of_numbers(self as u64, key as u64)
    }

    /// The record holds the key.
    fn by_id(self, id: c_int) -> Key {
        Subject::IpcId.of_numbers(self as u64, id as u64)
    }
}

fn list_path(folder: &[u8]) -> Vec<u8> {
    host::join(folder, LEFTOVERS.as_bytes())
}

fn add_leftover(cx: &mut Cx, folder: &Folder, leftover: Leftover) {
    folder.note(Subject::AnyLeftover.key());
    let list = list_path(&folder.path);
    _ = host::make_directory(&list);
    if let Err(error) = host::open(&host::join(&list, leftover.encode().as_bytes()), libc::O_CREAT) {
        folder::refuse(cx, folder.trouble(error));
    }
}

/// Removes the objects that a run has left in the kernel. `folder` is the private folder's path.
pub fn remove_leftovers(folder: &[u8]) {
    let list = list_path(folder);
    for entry in host::list(&list).unwrap_or_default() {
        let remove = IPC_RMID as isize;
        _ = Leftover::decode(&entry.name).map(|leftover| match leftover {
            Leftover::Memory(id) => host::plain(libc::SYS_shmctl, [id as isize, remove, 0]),
            Leftover::Semaphores(id) => host::plain(libc::SYS_semctl, [id as isize, 0, remove]),
            Leftover::Messages(id) => host::plain(libc::SYS_msgctl, [id as isize, remove, 0]),
            Leftover::Queue(name) => {
                let name = CPath::new(name.as_bytes());
                // SAFETY: the name is terminated.
                check(unsafe { raw_syscall!(libc::SYS_mq_unlink, name.address()) })
            }
        });
        _ = host::remove(AT_FDCWD, &host::join(&list, &entry.name), false);
    }
}

/// No snapshot holds such an object, so each run has to make its own.
fn leave_set_up(cx: &mut Cx, request: Request) {
    snapshot::before_leaving_set_up();
    snapshot::admit(cx, request.number, &request.args);
}

/// The program asks for a new or an existing object, and gets a new one although an outside process may use one of
/// that name. A failure may then be isolation's doing.
fn note_hidden_object() {
    channel::note(fact::CHANGED_FILES | fact::TALKED_OUTSIDE);
}

/// `shmget`, `semget` and `msgget`.
pub fn get(cx: &mut Cx, request: Request) -> Result<usize> {
    leave_set_up(cx, request);
    let (folder, family, key) = (request.folder, Family::of(request.number), request.args[0] as c_int);
    let (size, flags_index) = match family {
        Family::Memory => (request.args[1] as i64, 2),
        Family::Semaphores => ((request.args[1] as c_int).into(), 2),
        Family::Messages => (0, 1),
    };
    let flags = request.args[flags_index] as c_int;
    let (creates, is_exclusive) = (flags & IPC_CREAT != 0, flags & (IPC_CREAT | IPC_EXCL) == IPC_CREAT | IPC_EXCL);
    match folder.records.get(family.by_key(key)) {
        _ if key == IPC_PRIVATE => {}
        None if !creates => return request.try_unchanged(cx).inspect(|_| channel::note(fact::TALKED_OUTSIDE)),
        None if !is_exclusive && host::plain(request.number, [key as isize, 0, 0]).is_ok() => note_hidden_object(),
        Some([REMOVED, ..]) if !creates => return Err(libc::ENOENT),
        None | Some([REMOVED, ..]) => {}
        Some(_) if is_exclusive => return Err(libc::EEXIST),
        Some([_, most, ..]) if !(0..=most).contains(&size) => return Err(libc::EINVAL),
        Some([id, _, mode, ..]) => {
            let lacks_permission = i64::from(flags >> 6 | flags >> 3 | flags) & !(mode >> 6) & 0o7 != 0;
            return if lacks_permission && host::own_user() != 0 { Err(libc::EACCES) } else { Ok(id as usize) };
        }
    }
    let id = request.with(0, IPC_PRIVATE as usize).try_unchanged(cx)?;
    add_leftover(cx, folder, family.leftover(id as c_int));
    folder.add(family.by_id(id as c_int), &[key.into()]);
    folder.add(family.by_key(key), &[id as i64, size, flags.into()]);
    Ok(id)
}

/// `shmctl`, `semctl` and `msgctl`.
pub fn control(cx: &mut Cx, request: Request) -> Result<usize> {
    let (folder, family, id) = (request.folder, Family::of(request.number), request.args[0] as c_int);
    let command = if family == Family::Semaphores { SEMAPHORE_COMMAND } else { 1 };
    let Some([key, ..]) = folder.records.get(family.by_id(id)) else {
        let removes = request.args[command] as c_int == IPC_RMID;
        return if removes { hide_real_object(cx, request, command) } else { request.try_unchanged(cx) };
    };
    let result = request.try_unchanged(cx)?;
    match request.args[command] as c_int {
        // Each of the three structures begins with the key.
        IPC_STAT => request.pointer(command + 1).write(key as c_int),
        IPC_RMID => {
            let name = family.leftover(id).encode();
            _ = host::remove(AT_FDCWD, &host::join(&list_path(&folder.path), name.as_bytes()), false);
            // A segment lives on without its key while it is attached.
            folder.add(family.by_id(id), &[IPC_PRIVATE.into()]);
            folder.add(family.by_key(key as c_int), &[REMOVED]);
        }
        _ => {}
    }
    Ok(result)
}

/// Removing an object that was there before the run only frees its key, for the run.
fn hide_real_object(cx: &mut Cx, request: Request, command: usize) -> Result<usize> {
    leave_set_up(cx, request);
    // SAFETY: zeros are a valid `msqid_ds`. It is the largest of the three structures, which all begin alike.
    let mut status: libc::msqid_ds = unsafe { core::mem::zeroed() };
    request.with(command, IPC_STAT as usize).with(command + 1, &raw mut status as usize).try_unchanged(cx)?;
    let libc::ipc_perm { __key: key, uid, cuid, .. } = status.msg_perm;
    if ![0, uid, cuid].contains(&host::own_user()) {
        return Err(libc::EPERM);
    }
    let key = Family::of(request.number).by_key(key);
    if !request.folder.records.has(key) {
        request.folder.add(key, &[REMOVED]);
    }
    Ok(0)
}

/// Whether the run has made the object that the call `control`, such as `semctl`, knows by `id`.
pub fn is_private_object(control: c_long, id: c_int) -> bool {
    FOLDER.get().is_some_and(|folder| folder.records.has(Family::of(control).by_id(id)))
}

fn queue_key(fd: c_int) -> Result<Key> {
    host::status_of(fd).map(|status| Subject::Queue.of_numbers(status.st_dev, status.st_ino))
}

pub fn is_private_queue(fd: c_int) -> bool {
    FOLDER.get().is_some_and(|folder| queue_key(fd).is_ok_and(|key| folder.records.has(key)))
}

fn has_real_queue(request: Request) -> bool {
    // SAFETY: the name is the program's, and is terminated.
    let opened = check(unsafe { raw_syscall!(libc::SYS_mq_open, request.args[0], libc::O_RDONLY, 0, 0) });
    matches!(opened.map(|fd| host::Fd(fd as c_int)), Ok(_) | Err(libc::EACCES))
}

/// `mq_open` and `mq_unlink`.
pub fn name_queue(cx: &mut Cx, request: Request) -> Result<usize> {
    leave_set_up(cx, request);
    let (folder, flags) = (request.folder, request.args[1] as c_int);
    let is_valid = |name: &&[u8]| (1..=libc::NAME_MAX as usize).contains(&name.len()) && !name.contains(&b'/');
    let Some(name) = user::text_if_readable(request.args[0]).filter(is_valid) else { return request.try_unchanged(cx) };
    let key = Subject::QueueName.of_bytes(&[&folder.path, name].concat());
    let private = format!("unthread-{:016x}", key.0);
    if !folder.records.has(key) {
        if request.number == libc::SYS_mq_open && flags & libc::O_CREAT == 0 {
            return request.try_unchanged(cx).inspect(|_| channel::note(fact::TALKED_OUTSIDE));
        }
        add_leftover(cx, folder, Leftover::Queue(&private));
        folder.add(key, &[]);
        match request.number {
            libc::SYS_mq_unlink if has_real_queue(request) => return Ok(0),
            libc::SYS_mq_open if flags & libc::O_EXCL == 0 && has_real_queue(request) => note_hidden_object(),
            _ => {}
        }
    }
    let private = CPath::new(private.as_bytes());
    let result = request.with(0, private.address()).try_unchanged(cx);
    if result == Err(libc::EMFILE) && host::open(b"/", libc::O_PATH).is_ok() {
        folder::refuse(cx, "its message queues and the other workers' pass `ulimit -q`; raise that, or lower -j");
    }
    if request.number == libc::SYS_mq_open {
        folder.note(queue_key(result? as c_int)?);
    }
    result
}
