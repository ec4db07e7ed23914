//! Starting a program so that it is under control too, whatever environment it is given.

use alloc::ffi::CString;
use alloc::format;
use alloc::string::ToString;
use alloc::vec::Vec;
use core::ffi::{CStr, c_int};

use unthread_engine::format::channel::{PROCESS_VARIABLE, VARIABLE as CHANNEL_VARIABLE, fact};

use super::{executable, handover, vfork};
use crate::cx::Cx;
use crate::io::kernel;
use crate::processes::{lifetime, relatives};
use crate::sched::{channel, config, step};
use crate::sys::call::Call;
use crate::sys::environment;
use crate::sys::process_cell::ProcessCell;
use crate::sys::syscall::{self, check};
use crate::sys::user::{self, User};
use crate::{isolation, signal, snapshot};

const PRELOAD: &str = "LD_PRELOAD";
const UNCONTROLLED: &str = "the program starts another that cannot be controlled, such as a static or setuid one";

/// Our variables as this process got them. `LD_PRELOAD` holds only our own library.
static INHERITED: ProcessCell<&[CString]> = ProcessCell::new(&[]);

fn split(entry: &[u8]) -> (&[u8], &[u8]) {
    entry.iter().position(|&byte| byte == b'=').map_or((entry, &[]), |at| (&entry[..at], &entry[at + 1..]))
}

fn assignment(name: &str, value: &[u8]) -> CString {
    CString::new([name.as_bytes(), b"=", value].concat()).expect("the parts came from C strings")
}

fn libraries(list: &[u8]) -> impl Iterator<Item = &[u8]> {
    list.split(|byte| b": ".contains(byte))
}

/// The strings of an array such as `environ`.
fn entries(array: usize) -> impl Iterator<Item = User<u8>> {
    // SAFETY: the program has given this array, which ends with null.
    let slots = (0..).map(move |index| unsafe { User::<u8>::at(array) }.field::<User<u8>>(index * size_of::<usize>()));
    slots.take_while(move |slot| array != 0 && !slot.read().is_null()).map(User::read)
}

pub fn remember_environment(variable: Option<CString>) {
    let is_ours = |entry: &&CStr| {
        let (name, value) = split(entry.to_bytes());
        name.starts_with(b"UNTHREAD_") && !value.is_empty() && name != PROCESS_VARIABLE.as_bytes()
    };
    let mut inherited: Vec<CString> = environment::all().filter(is_ours).map(CString::from).collect();
    let is_library =
        |path: &&[u8]| path.rsplit(|&byte| byte == b'/').next().is_some_and(|name| name.starts_with(b"libunthread"));
    let library = environment::raw(PRELOAD).and_then(|list| libraries(list.to_bytes()).find(is_library));
    inherited.extend(library.map(|library| assignment(PRELOAD, library)));
    inherited.extend(variable);
    INHERITED.set(inherited.leak());
}

fn value_in<'call>(array: usize, wanted: &[u8]) -> Option<&'call [u8]> {
    entries(array).map(|entry| split(entry.text())).find(|(name, _)| *name == wanted).map(|(_, value)| value)
}

fn inherited(wanted: &str) -> Option<&'static [u8]> {
    let mut all = INHERITED.get().iter().map(|entry| split(entry.to_bytes()));
    all.find(|(name, _)| *name == wanted.as_bytes()).map(|(_, value)| value)
}

/// A command of ours within the run starts a run of its own.
fn starts_another_run(environment: usize) -> bool {
    value_in(environment, CHANNEL_VARIABLE.as_bytes()).is_some_and(|theirs| Some(theirs) != inherited(CHANNEL_VARIABLE))
}

/// Calls `action` with the program's environment `given`, completed for the process `path`.
/// `handover` is one more assignment.
pub fn with_environment<R>(
    given: usize,
    path: &[u32],
    handover: Option<CString>,
    action: impl FnOnce(usize) -> R,
) -> R {
    if starts_another_run(given) {
        return action(given);
    }
    let path = path.iter().map(ToString::to_string).collect::<Vec<_>>().join(".");
    let mut added = alloc::vec![assignment(PROCESS_VARIABLE, path.as_bytes())];
    added.extend(handover);
    for entry in INHERITED.get() {
        let (name, value) = split(entry.to_bytes());
        match value_in(given, name) {
            None => added.push(entry.clone()),
            Some(list) if name == PRELOAD.as_bytes() && libraries(list).all(|library| library != value) => {
                added.push(assignment(PRELOAD, &[value, b":", list].concat()));
            }
            Some(_) => {}
        }
    }
    let is_kept = |entry: &User<u8>| added.iter().all(|new| split(new.to_bytes()).0 != split(entry.text()).0);
    let mut array: Vec<usize> = entries(given).filter(is_kept).map(User::address).collect();
    array.extend(added.iter().map(|entry| entry.as_ptr() as usize).chain([0]));
    action(array.as_ptr() as usize)
}

/// The path of the program that takes this one's place. It is a new one if this program has used the old.
fn next_path(cx: &Cx) -> Vec<u32> {
    let has_used_path = step::has_begun(cx) || relatives::has_had_children();
    config::process().iter().copied().chain(has_used_path.then_some(0)).collect()
}

/// Calls `action`, which executes a program and so returns only if that fails, with the environment to give it.
pub fn replace<R>(cx: &mut Cx, environment: usize, action: impl FnOnce(&mut Cx, usize) -> R) -> R {
    let invitation = lifetime::begin_exec(cx);
    with_environment(environment, &next_path(cx), Some(handover::prepare(cx, invitation)), |environment| {
        vfork::pass_writes_to_parent(cx);
        signal::before_exec(cx);
        let error = action(cx, environment);
        signal::after_failed_exec(cx);
        invitation.into_iter().for_each(lifetime::after_failed_exec);
        error
    })
}

/// `execve` and `execveat`.
pub fn execute(cx: &mut Cx, call: &Call) -> isize {
    snapshot::admit(cx, call.number, &call.args);
    let (directory, path, environment) =
        if call.number == libc::SYS_execve { (libc::AT_FDCWD, 0, 2) } else { (call.int(0), 1, 3) };
    let is_controllable = user::text_if_readable(call.args[path]).and_then(|path| inspect(cx, directory, path));
    if is_controllable.is_some() && channel::is_root() {
        channel::note(fact::REPLACED);
    }
    // The kernel only has to say why there is no such program. A search of `PATH` meets many of those.
    if is_controllable.is_none() {
        return kernel::call(cx, call.number, call.args);
    }
    if is_controllable
        .is_some_and(|it| !it || inherited(PRELOAD).is_none() || starts_another_run(call.args[environment]))
    {
        lifetime::escape(cx);
    }
    replace(cx, call.args[environment], |cx, completed| {
        let mut args = call.args;
        args[environment] = completed;
        kernel::call(cx, call.number, args)
    })
}

/// Whether the program at `path` heeds preloading. None if there is no such program.
fn inspect(cx: &mut Cx, directory: c_int, path: &[u8]) -> Option<bool> {
    let private = isolation::locate(directory, path);
    let path = private.as_ref().map_or(path, |private| private.to_bytes());
    let own_name = format!("/proc/self/fd/{directory}");
    let path = CString::new(if path.is_empty() { own_name.as_bytes() } else { path }).expect("it came from a C string");
    // SAFETY: the path is terminated.
    if unsafe { raw_syscall!(libc::SYS_faccessat, directory, path.as_ptr(), libc::X_OK) } != 0 {
        return None;
    }
    // SAFETY: as above.
    let opened =
        check(unsafe { raw_syscall!(libc::SYS_openat, directory, path.as_ptr(), libc::O_RDONLY | libc::O_NONBLOCK) });
    let ignores_preloading = opened.is_ok_and(|fd| executable::ignores_preloading(fd as c_int));
    opened.into_iter().for_each(|fd| syscall::close(fd as c_int));
    if ignores_preloading {
        channel::note(fact::UNCONTROLLED_CHILD);
        if isolation::is_on() {
            isolation::refuse(cx, UNCONTROLLED);
        }
    }
    if isolation::is_on() && inherited(PRELOAD).is_none() {
        isolation::refuse(cx, "the program starts another, which is under control only with `unthread run`");
    }
    Some(!ignores_preloading)
}
