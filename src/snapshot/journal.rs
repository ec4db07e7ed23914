//! Making the prefix's pipes, sockets, eventfds and epoll sets again, after a run has used them.
//!
//! A spare descriptor cannot preserve such an object, as it does a file: the spare would keep a pipe from
//! ever reaching its end. So the calls that made the objects are written down, and repeated. That is
//! needless after a run that has only passed data through the objects, and left none in them.

use alloc::vec::Vec;
use core::ffi::{c_int, c_long};

use smallvec::SmallVec;

use crate::sys::arch;
use crate::sys::syscall::{self, check};
use crate::sys::syscalls::{self, Arg, Effect, Syscall};
use crate::sys::user::User;

/// A longer journal would cost each run more than repeating the rest of the set-up is likely to.
const MAX_RECORDS: usize = 256;
const MAX_BUFFER: usize = 64 << 10;

struct Record {
    number: c_long,
    args: [usize; 6],
    /// Copies of the memory that arguments point to, by the argument's index.
    buffers: Vec<(usize, Vec<u8>)>,
    /// The descriptors that the call made, in rising order, with their flags.
    made: Vec<(c_int, c_int)>,
}

#[derive(Default)]
pub struct Journal {
    records: Vec<Record>,
    /// The descriptors of these objects that are open at the end of the journal.
    open: Vec<c_int>,
    /// All that the journal has ever had, and so overwrites when it is repeated.
    used: Vec<c_int>,
    /// Whether an object has state that moving data changes, and that `poll` does not show.
    has_hidden_state: bool,
}

impl Journal {
    pub fn is_empty(&self) -> bool {
        self.open.is_empty()
    }

    pub fn holds(&self, fd: c_int) -> bool {
        self.open.contains(&fd)
    }

    /// Whether any of the sockets has a port, through which a run can reach it without its descriptor.
    pub fn has_ports(&self) -> bool {
        self.records.iter().any(|record| record.number == libc::SYS_bind)
    }

    pub fn overwrites(&self, fd: c_int) -> bool {
        self.used.contains(&fd)
    }

    /// Whether no object holds data, a connection, an event or an error.
    pub fn is_idle(&self) -> bool {
        let watch = |&fd| libc::pollfd { fd, events: libc::POLLIN | libc::POLLPRI, revents: 0 };
        let mut watched: SmallVec<[_; 8]> = self.open.iter().map(watch).collect();
        !self.has_hidden_state && syscall::poll(&mut watched, 0) == Ok(0)
    }

    /// Whether repeating this call would give the same object, whatever the rest of the machine does.
    pub fn can_record(&self, number: c_long, args: &[usize; 6]) -> bool {
        let row = syscalls::describe(number, args);
        let is_flat = |(index, kind): (usize, &Arg)| match kind {
            Arg::Int | Arg::Struct(..) | Arg::Optional(..) => true,
            Arg::Bytes(_) => args[index + 1] <= MAX_BUFFER,
            Arg::Fd => self.holds(args[index] as c_int),
            // A Unix socket leaves its name behind.
            Arg::Address => number == libc::SYS_bind && is_internet(args[0] as c_int),
            _ => false,
        };
        self.records.len() < MAX_RECORDS && row.args.iter().enumerate().all(is_flat)
    }

    /// Writes down a call that [`Journal::can_record`], and that has succeeded.
    pub fn record(&mut self, number: c_long, args: &[usize; 6], result: usize) {
        let (row, fd) = (syscalls::describe(number, args), args[0] as c_int);
        if matches!(number, libc::SYS_bind | libc::SYS_listen) && is_internet(fd) {
            self.record_binding(fd);
        }
        if number == libc::SYS_bind {
            return;
        }
        // SAFETY: the kernel has just accepted the event.
        let event = (number == libc::SYS_epoll_ctl && args[1] as c_int != libc::EPOLL_CTL_DEL)
            .then(|| unsafe { User::<u32>::at(args[3]) }.read());
        self.has_hidden_state |= event.is_some_and(|events| events & libc::EPOLLONESHOT as u32 != 0);
        let mut buffers = Vec::new();
        row.buffers(args, None, |buffer| {
            let index = args.iter().position(|&argument| argument == buffer.address);
            // SAFETY: the kernel has just accepted this memory.
            buffers.extend(index.zip(Some(unsafe { User::at(buffer.address) }.bytes(buffer.length).into())));
        });
        let made = descriptors_made(row, args, result);
        self.open.retain(|&open| !(made.contains(&open) || row.effect == Effect::Closes && open == fd));
        self.open.extend(&made);
        self.used.extend(&made);
        let made = made.into_iter().map(|fd| (fd, syscall::descriptor_flags(fd))).collect();
        self.records.push(Record { number, args: *args, buffers, made });
        if self.open.is_empty() {
            *self = Journal::default();
        }
    }

    /// Binds to the port that the socket has now, since the program knows it, even if the kernel chose it.
    fn record_binding(&mut self, fd: c_int) {
        let mut address = alloc::vec![0; size_of::<libc::sockaddr_storage>()];
        let mut length = address.len() as libc::socklen_t;
        let on = (1 as c_int).to_ne_bytes();
        // Connections that linger after a run must not keep the port.
        let reuse =
            [fd as usize, libc::SOL_SOCKET as usize, libc::SO_REUSEADDR as usize, on.as_ptr() as usize, on.len(), 0];
        // SAFETY: the kernel writes at most `length` bytes, and reads one `int`.
        unsafe {
            raw_syscall!(libc::SYS_getsockname, fd, address.as_mut_ptr(), &raw mut length);
            arch::syscall(libc::SYS_setsockopt, reuse);
        }
        let is_bound = |record: &Record| record.number == libc::SYS_bind && record.buffers[0].1 == address;
        let since_made = self.records.iter().rev().take_while(|record| record.made.iter().all(|made| made.0 != fd));
        if !since_made.filter(|record| record.args[0] == fd as usize).any(is_bound) {
            let bind = [fd as usize, 0, length as usize, 0, 0, 0];
            for (number, args, buffer) in
                [(libc::SYS_setsockopt, reuse, (3, on.into())), (libc::SYS_bind, bind, (1, address))]
            {
                self.records.push(Record { number, args, buffers: alloc::vec![buffer], made: Vec::new() });
            }
        }
    }

    /// Closes the objects and makes them again, under the same descriptors. An error leaves them unusable.
    pub fn repeat(&mut self) -> Result<(), c_int> {
        self.open.iter().copied().for_each(syscall::close);
        for Record { number, args, buffers, made } in &mut self.records {
            buffers.iter_mut().for_each(|(index, bytes)| args[*index] = bytes.as_mut_ptr() as usize);
            // SAFETY: each pointer among the arguments leads to a copy of what the program passed.
            let result = check(unsafe { arch::syscall(*number, *args) })?;
            if made.is_empty() {
                continue;
            }
            // The kernel gives the lowest free numbers, so moving the highest first overwrites none.
            let given = descriptors_made(syscalls::describe(*number, args), args, result);
            for (&given, &(wanted, flags)) in given.iter().zip(&*made).rev().filter(|(given, made)| **given != made.0) {
                syscall::duplicate_onto(given, wanted, flags)?;
                syscall::close(given);
            }
        }
        Ok(())
    }
}

/// Whether all that the call does to an object is to put data into it, or to take data or a connection out.
#[allow(non_upper_case_globals)]
pub fn only_moves_data(number: c_long, args: &[usize; 6]) -> bool {
    use libc::*;
    // A destination may bind the socket, and `MSG_MORE` leaves data in the sender.
    let is_plain_send = |destination: usize, flags: usize| destination == 0 && flags as c_int & MSG_MORE == 0;
    match number {
        SYS_read | SYS_readv | SYS_preadv2 | SYS_recvfrom | SYS_recvmsg => true,
        SYS_write | SYS_writev | SYS_pwritev2 | SYS_accept | SYS_accept4 | SYS_epoll_wait => true,
        SYS_sendto => is_plain_send(args[4], args[3]),
        // SAFETY: the program has passed it to the system call.
        SYS_sendmsg => is_plain_send(unsafe { User::<msghdr>::at(args[1]) }.read().msg_name as usize, args[2]),
        _ => false,
    }
}

/// The descriptors that a call has made, if it has succeeded with `result`.
pub fn descriptors_made(row: &Syscall, args: &[usize; 6], result: usize) -> SmallVec<[c_int; 2]> {
    match row.effect {
        Effect::Opens | Effect::NewDescriptor | Effect::Duplicates => smallvec::smallvec![result as c_int],
        // SAFETY: the kernel has just written the two descriptors there.
        Effect::NewPair(at) => unsafe { User::<[c_int; 2]>::at(args[usize::from(at)]) }.read().into(),
        _ => SmallVec::new(),
    }
}

fn is_internet(fd: c_int) -> bool {
    matches!(syscall::socket_option(fd, libc::SOL_SOCKET, libc::SO_DOMAIN), [libc::AF_INET | libc::AF_INET6])
}

#[cfg(test)]
mod tests {
    use super::*;

    fn make(journal: &mut Journal, number: c_long, args: [usize; 6]) {
        assert!(journal.can_record(number, &args));
        // SAFETY: the test passes what each call takes.
        let result = check(unsafe { arch::syscall(number, args) }).unwrap();
        journal.record(number, &args, result);
    }

    #[test]
    fn only_calls_on_its_own_objects_with_flat_arguments_are_recorded() {
        let (mut journal, mut ends) = (Journal::default(), [0 as c_int; 2]);
        make(&mut journal, libc::SYS_pipe2, [ends.as_mut_ptr() as usize, 0, 0, 0, 0, 0]);
        let [reader, writer] = ends.map(|fd| fd as usize);
        assert!(journal.holds(ends[0]) && journal.holds(ends[1]));
        assert!(!journal.can_record(libc::SYS_writev, &[writer, 0, 0, 0, 0, 0]));
        assert!(!journal.can_record(libc::SYS_write, &[1, 0, 0, 0, 0, 0]));
        make(&mut journal, libc::SYS_close, [reader, 0, 0, 0, 0, 0]);
        assert!(!journal.holds(ends[0]) && journal.overwrites(ends[0]));
        make(&mut journal, libc::SYS_close, [writer, 0, 0, 0, 0, 0]);
        assert!(journal.is_empty() && !journal.overwrites(ends[0]));
    }
}
