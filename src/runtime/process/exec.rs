//! Starting a program so that it is under control too, whatever environment it is given.

use alloc::ffi::CString;
use alloc::format;
use alloc::string::ToString;
use alloc::vec::Vec;
use core::ffi::{CStr, c_int};

use unthread_engine::format::channel::{PROCESS_VARIABLE, VARIABLE as CHANNEL_VARIABLE, fact};

use super::{birth, executable};
use crate::cx::Cx;
use crate::io::{kernel, tree};
use crate::sched::{channel, config, step};
use crate::sys::call::Call;
use crate::sys::environment;
use crate::sys::process_cell::ProcessCell;
use crate::sys::syscall::{self, check};
use crate::sys::user::User;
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

/// Calls `action` with the program's environment `given`, completed for the process `path`.
pub fn with_environment<R>(given: usize, path: &[u32], action: impl FnOnce(usize) -> R) -> R {
    let value_of = |wanted: &[u8]| {
        entries(given).map(|entry| split(entry.text())).find(|(name, _)| *name == wanted).map(|(_, value)| value)
    };
    let ours = || INHERITED.get().iter().map(|entry| (entry, split(entry.to_bytes())));
    // A command of ours within the run starts a run of its own.
    let channel = ours().find(|(_, (name, _))| *name == CHANNEL_VARIABLE.as_bytes()).map(|(_, (_, value))| value);
    if value_of(CHANNEL_VARIABLE.as_bytes()).is_some_and(|theirs| Some(theirs) != channel) {
        return action(given);
    }
    let path = path.iter().map(ToString::to_string).collect::<Vec<_>>().join(".");
    let mut added = alloc::vec![assignment(PROCESS_VARIABLE, path.as_bytes())];
    for (entry, (name, value)) in ours() {
        match value_of(name) {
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
    let has_used_path = step::has_begun(cx) || tree::has_had_children();
    config::process().iter().copied().chain(has_used_path.then_some(0)).collect()
}

/// Calls `action`, which executes a program and so returns only if that fails, with the environment to give it.
pub fn replace<R>(cx: &mut Cx, environment: usize, action: impl FnOnce(&mut Cx, usize) -> R) -> R {
    with_environment(environment, &next_path(cx), |environment| {
        birth::pass_writes_to_parent(cx);
        signal::before_exec(cx);
        let error = action(cx, environment);
        signal::after_failed_exec(cx);
        error
    })
}

/// `execve` and `execveat`.
pub fn execute(cx: &mut Cx, call: &Call) -> isize {
    snapshot::admit(cx, call.number, &call.args);
    let (directory, path, environment) =
        if call.number == libc::SYS_execve { (libc::AT_FDCWD, 0, 2) } else { (call.int(0), 1, 3) };
    if call.args[path] != 0 && inspect(cx, directory, call.pointer::<u8>(path).text()) && channel::is_root() {
        channel::note(fact::REPLACED);
    }
    replace(cx, call.args[environment], |cx, completed| {
        let mut args = call.args;
        args[environment] = completed;
        kernel::call(cx, call.number, args)
    })
}

/// Notes it if the program at `path` cannot be controlled. False if there is no such program.
pub fn inspect(cx: &mut Cx, directory: c_int, path: &[u8]) -> bool {
    let private = isolation::locate(directory, path);
    let path = private.as_ref().map_or(path, |private| private.to_bytes());
    let own_name = format!("/proc/self/fd/{directory}");
    let path = CString::new(if path.is_empty() { own_name.as_bytes() } else { path }).expect("it came from a C string");
    // SAFETY: the path is terminated.
    if unsafe { raw_syscall!(libc::SYS_faccessat, directory, path.as_ptr(), libc::X_OK) } != 0 {
        return false;
    }
    // SAFETY: as above.
    let opened =
        check(unsafe { raw_syscall!(libc::SYS_openat, directory, path.as_ptr(), libc::O_RDONLY | libc::O_NONBLOCK) });
    if let Ok(fd) = opened {
        if executable::ignores_preloading(fd as c_int) {
            channel::note(fact::UNCONTROLLED_CHILD);
            if isolation::is_on() {
                isolation::refuse(cx, UNCONTROLLED);
            }
        }
        syscall::close(fd as c_int);
    }
    if isolation::is_on() && !INHERITED.get().iter().any(|entry| split(entry.to_bytes()).0 == PRELOAD.as_bytes()) {
        isolation::refuse(cx, "the program starts another, which is under control only with `unthread run`");
    }
    true
}
