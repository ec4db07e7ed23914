//! What a new program is told of the descriptors that it inherits. It takes any other for one from outside.

use alloc::vec::Vec;
use core::ffi::c_int;

use super::table::{self, Description, Kind, WaitScope};
use super::{probe, timer};
use crate::cx::Cx;

/// The kernel limits the length of a variable.
const MOST: usize = 1024;

/// The descriptor, one of the constants below, and what a timerfd or a signalfd is set to.
pub type Record = [u64; 5];

const STANDARD: u64 = 0;
const FOREIGN: u64 = 1;
const OF_THE_RUN: u64 = 2;
const COUNTER: u64 = 3;
const TIMER: u64 = 4;
const SIGNALS: u64 = 5;

fn record(cx: &Cx, description: &Description, fd: c_int) -> Record {
    let (sort, [first, second, third]) = match description.kind {
        _ if description.standard => (STANDARD, [0; 3]),
        Kind::Timer(timer) => (TIMER, timer.words()),
        Kind::Signals(set) => (SIGNALS, [set, 0, 0]),
        _ if description.is_foreign => (FOREIGN, [0; 3]),
        Kind::Counter => (COUNTER, [0; 3]),
        Kind::Epoll(_) => (FOREIGN, [0; 3]),
        Kind::Socket(ref socket) if description.peer.is_none() && socket.scope(cx) > WaitScope::Run => {
            (FOREIGN, [0; 3])
        }
        _ => (OF_THE_RUN, [0; 3]),
    };
    [fd as u64, sort, first, second, third]
}

/// Whether only the processes of the run can make `description` ready.
pub fn is_of_the_run(cx: &Cx, description: &Description) -> bool {
    matches!(record(cx, description, 0)[1], OF_THE_RUN | COUNTER)
}

/// Another process has passed on `fd`, of which [`is_of_the_run`] holds.
pub fn adopt_from_the_run(cx: &mut Cx, fd: c_int) {
    adopt(cx, &[[fd as u64, OF_THE_RUN, 0, 0, 0]]);
}

pub fn describe(cx: &Cx) -> Vec<Record> {
    let all =
        cx.descriptors.all().flat_map(|description| description.descriptors.iter().map(move |&fd| (description, fd)));
    let surviving = all.filter(|&(description, fd)| (fd > 2 || !description.standard) && probe::survives_exec(fd));
    surviving.take(MOST).map(|(description, fd)| record(cx, description, fd)).collect()
}

pub fn adopt(cx: &mut Cx, records: &[Record]) {
    for &[fd, sort, first, second, third] in records {
        let Some(id) = table::find(cx, fd as c_int) else { continue };
        let Some(description) = cx.descriptors.get_mut(id) else { continue };
        (description.standard, description.is_foreign) = (sort == STANDARD, sort <= FOREIGN);
        match (sort, &mut description.kind) {
            (OF_THE_RUN, Kind::Socket(socket)) => socket.related_peer = Some(WaitScope::Run),
            (COUNTER, kind) => *kind = Kind::Counter,
            (TIMER, _) => timer::adopt(cx, id, [first, second, third]),
            (SIGNALS, kind) => {
                *kind = Kind::Signals(first);
                cx.descriptors.signalfds.push(id);
            }
            _ => {}
        }
    }
}

/// The descriptions that a program started by exec would hold, for [`passed_on`] in the parent.
pub fn surviving_exec(cx: &Cx) -> Vec<u32> {
    let survives = |description: &&Description| description.descriptors.iter().any(|&fd| probe::survives_exec(fd));
    cx.descriptors.all().filter(survives).map(|description| description.id.0).collect()
}

/// A child holds these descriptions, or with None all of them.
pub fn passed_on(cx: &mut Cx, held: Option<&[u32]>) {
    super::sockets::note_external_write(cx);
    match held {
        Some(held) => held.iter().for_each(|&id| table::mark_shared(cx, table::Id(id))),
        None => cx.descriptors.all_mut().for_each(|description| description.is_shared = true),
    }
}
