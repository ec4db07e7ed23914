//! Descriptors that a process gets by a name or from another process. Such a descriptor counts as one from outside,
//! whose waits take real time, unless something here shows who can reach it.

use core::ffi::c_int;

use unthread_engine::mix;

use super::table::{self, Description, Kind, WaitScope};
use super::{inheritance, probe};
use crate::cx::Cx;
use crate::processes::{self, relatives};

/// The program has opened a descriptor for the process `pid`.
pub fn opened_process(cx: &mut Cx, fd: c_int, pid: c_int) {
    table::forget(cx, fd);
    if processes::has_others(cx) && processes::name_of(cx, pid).is_some() {
        table::mark_of_the_run(cx, fd);
    }
}

/// The program has opened a message queue, or made an inotify instance.
pub fn opened_named(cx: &mut Cx, fd: c_int) {
    table::forget(cx, fd);
    if let Some(description) = table::find(cx, fd).and_then(|id| cx.descriptors.get_mut(id)) {
        (description.is_named, description.standard) = (true, false);
    }
}

/// The program has opened a path such as `/dev/fd/63`, which may lead to a pipe that the process has already.
pub fn reopened(cx: &mut Cx, fd: c_int) {
    let Some(identity) = processes::is_member().then(|| probe::file_identity(fd)).flatten() else { return };
    let is_same_pipe = |known: &Description| {
        matches!(known.kind, Kind::Pipe)
            && !known.is_foreign
            && known.descriptors.first().and_then(|&fd| probe::file_identity(fd)) == Some(identity)
    };
    if cx.descriptors.all().any(is_same_pipe) {
        table::mark_of_the_run(cx, fd);
    }
}

fn identity_hash(fd: c_int) -> Option<u64> {
    probe::file_identity(fd).map(|(device, inode)| mix(device, inode))
}

/// The program is about to send `fd` through `socket`.
pub fn before_passing(cx: &mut Cx, socket: c_int, fd: c_int) {
    let Some(sent) = cx.descriptors.known(fd).map(|sent| sent.id) else { return };
    if table::scope_of(cx, socket) <= WaitScope::Run && processes::has_others(cx) {
        table::mark_shared(cx, sent);
        if inheritance::is_of_the_run(cx, &cx.descriptors[sent]) {
            identity_hash(fd).into_iter().for_each(|identity| relatives::note_passed(cx, identity));
        }
    } else {
        table::mark_foreign(cx, sent);
    }
    super::scope_may_have_widened(cx);
}

/// The program has received `fd` through `socket`.
pub fn received(cx: &mut Cx, socket: c_int, fd: c_int) {
    table::forget(cx, fd);
    let is_from_the_run = processes::is_member() && table::scope_of(cx, socket) <= WaitScope::Run;
    if is_from_the_run && identity_hash(fd).is_some_and(|identity| relatives::take_passed(cx, identity)) {
        inheritance::adopt_from_the_run(cx, fd);
    }
}
