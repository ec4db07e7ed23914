//! The functions on descriptors. Nearly all are just a system call.

use core::ffi::{c_int, c_long};

use libc::*;
use unthread_engine::model::OpKind;

use super::export::system_call;
use crate::cx::Cx;
use crate::sched::{call_out, entry, op, step};
use crate::sys::user::{Callback, User};

/// The size of a signal set, to the kernel.
const SET_SIZE: usize = 8;

/// Exports functions whose arguments are words and whose bodies are a system call with these arguments.
macro_rules! system_calls {
    ($($name:ident $(| $alias:ident)* ($($parameter:ident),*) => $number:ident($($argument:expr),*);)*) => {
        export! {
            |cx|
            $(fn $name $(| $alias)* ($($parameter: usize),*) -> isize {
                system_call(cx, $number, [$($argument as usize),*])
            })*
        }
    };
}
pub(super) use system_calls;

system_calls! {
    read | __read(fd, buffer, count) => SYS_read(fd, buffer, count);
    write | __write(fd, buffer, count) => SYS_write(fd, buffer, count);
    readv(fd, parts, count) => SYS_readv(fd, parts, count as c_int);
    writev(fd, parts, count) => SYS_writev(fd, parts, count as c_int);
    pread | pread64(fd, buffer, count, offset) => SYS_pread64(fd, buffer, count, offset);
    pwrite | pwrite64(fd, buffer, count, offset) => SYS_pwrite64(fd, buffer, count, offset);
    preadv | preadv64(fd, parts, count, offset) => SYS_preadv(fd, parts, count as c_int, offset);
    pwritev | pwritev64(fd, parts, count, offset) => SYS_pwritev(fd, parts, count as c_int, offset);
    preadv2 | preadv64v2(fd, parts, count, offset, flags) => SYS_preadv2(fd, parts, count as c_int, offset, 0, flags);
    pwritev2 | pwritev64v2(fd, parts, count, offset, flags) => SYS_pwritev2(fd, parts, count as c_int, offset, 0, flags);
    sendfile | sendfile64(sink, source, offset, count) => SYS_sendfile(sink, source, offset, count);
    splice(source, from, sink, to, count, flags) => SYS_splice(source, from, sink, to, count, flags);
    tee(source, sink, count, flags) => SYS_tee(source, sink, count, flags);
    __read_chk(fd, buffer, count, room) => SYS_read(fd, buffer, within(count, room));
    __pread_chk | __pread64_chk(fd, buffer, count, offset, room) => SYS_pread64(fd, buffer, within(count, room), offset);

    open | open64 | __open | __open64(path, flags, mode) => SYS_openat(AT_FDCWD, path, flags, mode);
    openat | openat64(directory, path, flags, mode) => SYS_openat(directory, path, flags, mode);
    __open_2 | __open64_2(path, flags) => SYS_openat(AT_FDCWD, path, flags);
    __openat_2 | __openat64_2(directory, path, flags) => SYS_openat(directory, path, flags);
    creat | creat64(path, mode) => SYS_openat(AT_FDCWD, path, O_WRONLY | O_CREAT | O_TRUNC, mode);
    close | __close(fd) => SYS_close(fd);
    close_range(first, last, flags) => SYS_close_range(first, last, flags);
    dup(fd) => SYS_dup(fd);
    dup2(fd, copy) => SYS_dup2(fd, copy);
    dup3(fd, copy, flags) => SYS_dup3(fd, copy, flags);
    fsync(fd) => SYS_fsync(fd);
    fdatasync(fd) => SYS_fdatasync(fd);
    flock(fd, operation) => SYS_flock(fd, operation);

    pipe(ends) => SYS_pipe2(ends, 0);
    pipe2(ends, flags) => SYS_pipe2(ends, flags);
    eventfd(count, flags) => SYS_eventfd2(count, flags);
    signalfd(fd, set, flags) => SYS_signalfd4(fd, set, SET_SIZE, flags);
    timerfd_create(clock, flags) => SYS_timerfd_create(clock, flags);
    timerfd_settime(fd, flags, new, old) => SYS_timerfd_settime(fd, flags, new, old);
    timerfd_gettime(fd, current) => SYS_timerfd_gettime(fd, current);

    socket(family, kind, protocol) => SYS_socket(family, kind, protocol);
    socketpair(family, kind, protocol, ends) => SYS_socketpair(family, kind, protocol, ends);
    bind(fd, address, length) => SYS_bind(fd, address, length);
    listen(fd, backlog) => SYS_listen(fd, backlog);
    connect(fd, address, length) => SYS_connect(fd, address, length);
    accept(fd, address, length) => SYS_accept4(fd, address, length, 0);
    accept4(fd, address, length, flags) => SYS_accept4(fd, address, length, flags);
    shutdown(fd, how) => SYS_shutdown(fd, how);
    send(fd, buffer, count, flags) => SYS_sendto(fd, buffer, count, flags);
    sendto(fd, buffer, count, flags, address, length) => SYS_sendto(fd, buffer, count, flags, address, length);
    sendmsg(fd, message, flags) => SYS_sendmsg(fd, message, flags);
    sendmmsg(fd, messages, count, flags) => SYS_sendmmsg(fd, messages, count, flags);
    recv(fd, buffer, count, flags) => SYS_recvfrom(fd, buffer, count, flags);
    recvfrom(fd, buffer, count, flags, address, length) => SYS_recvfrom(fd, buffer, count, flags, address, length);
    recvmsg(fd, message, flags) => SYS_recvmsg(fd, message, flags);
    recvmmsg(fd, messages, count, flags, timeout) => SYS_recvmmsg(fd, messages, count, flags, timeout);
    __recv_chk(fd, buffer, count, room, flags) => SYS_recvfrom(fd, buffer, within(count, room), flags);

    poll | __poll(watched, count, timeout) => SYS_poll(watched, count, timeout);
    __poll_chk(watched, count, timeout, room) => SYS_poll(watched, within(count, room / size_of::<pollfd>()), timeout);
    select(count, reading, writing, urgent, timeout) => SYS_select(count, reading, writing, urgent, timeout);
    epoll_create(size) => SYS_epoll_create(size);
    epoll_create1(flags) => SYS_epoll_create1(flags);
    epoll_ctl(epoll, operation, fd, event) => SYS_epoll_ctl(epoll, operation, fd, event);
    epoll_wait(epoll, events, count, timeout) => SYS_epoll_wait(epoll, events, count, timeout);
    epoll_pwait(epoll, events, count, timeout, mask) => SYS_epoll_pwait(epoll, events, count, timeout, mask, SET_SIZE);
    epoll_pwait2(epoll, events, count, timeout, mask) => SYS_epoll_pwait2(epoll, events, count, timeout, mask, SET_SIZE);

    msgsnd(queue, message, size, flags) => SYS_msgsnd(queue, message, size, flags);
    msgrcv(queue, message, size, kind, flags) => SYS_msgrcv(queue, message, size, kind, flags);
    semop(set, operations, count) => SYS_semop(set, operations, count);
    semtimedop(set, operations, count, timeout) => SYS_semtimedop(set, operations, count, timeout);
    mq_send(queue, message, size, priority) => SYS_mq_timedsend(queue, message, size, priority);
    mq_receive(queue, message, size, priority) => SYS_mq_timedreceive(queue, message, size, priority);
    mq_timedsend(queue, message, size, priority, until) => SYS_mq_timedsend(queue, message, size, priority, until);
    mq_timedreceive(queue, message, size, priority, until) => SYS_mq_timedreceive(queue, message, size, priority, until);
}

/// The check of a fortified function.
fn within(count: usize, room: usize) -> usize {
    if count > room {
        // SAFETY: glibc's function never returns, so no caller uses the state again.
        call_out(&mut unsafe { Cx::enter() }, real!(__chk_fail), []);
    }
    count
}

/// The kernel changes the timeout of `ppoll` and `pselect`, so glibc gives it a copy.
fn with_copy(timeout: User<timespec>, action: impl FnOnce(usize) -> isize) -> isize {
    let mut copy = timeout.read_if_given();
    action(copy.as_mut().map_or(0, |copy| core::ptr::from_mut(copy) as usize))
}

/// A cancellation point before glibc's `function`, which waits for no other thread.
fn cancellable<const N: usize>(cx: &mut Cx, function: Callback, number: c_long, arguments: [usize; N]) -> c_int {
    step::cancellation_point(cx, op(OpKind::Io, 0).with(number as u64));
    call_out(cx, function, arguments) as c_int
}

export! {
    |cx|
    fn fcntl | fcntl64(fd: usize, command: c_int, argument: usize) -> isize {
        // A process group comes as a negative result, which glibc knows how to tell from an error.
        if command == F_GETOWN {
            return call_out(cx, real!(fcntl), [fd, command as usize]) as c_int as isize;
        }
        system_call(cx, SYS_fcntl, [fd, command as usize, argument])
    }

    fn lockf | lockf64(fd: usize, command: c_int, length: off_t) -> isize {
        let (command, kind) = match command {
            F_LOCK => (F_SETLKW, F_WRLCK),
            F_TLOCK => (F_SETLK, F_WRLCK),
            F_ULOCK => (F_SETLK, F_UNLCK),
            _ => return call_out(cx, real!(lockf), [fd, command as usize, length as usize]) as c_int as isize,
        };
        let lock = libc::flock { l_type: kind as i16, l_whence: SEEK_CUR as i16, l_start: 0, l_len: length, l_pid: 0 };
        system_call(cx, SYS_fcntl, [fd, command as usize, &raw const lock as usize])
    }

    fn eventfd_read(fd: usize, value: usize) -> c_int {
        if system_call(cx, SYS_read, [fd, value, size_of::<u64>()]) < 0 { -1 } else { 0 }
    }

    fn eventfd_write(fd: usize, value: u64) -> c_int {
        if system_call(cx, SYS_write, [fd, &raw const value as usize, size_of::<u64>()]) < 0 { -1 } else { 0 }
    }

    fn __recvfrom_chk(fd: usize, buffer: usize, count: usize, room: usize, flags: usize, address: usize) -> isize {
        // SAFETY: the function has a seventh argument.
        let length = unsafe { entry().stack_argument(0) };
        system_call(cx, SYS_recvfrom, [fd, buffer, within(count, room), flags, address, length])
    }

    fn ppoll(watched: usize, count: usize, timeout: User<timespec>, mask: usize) -> isize {
        with_copy(timeout, |timeout| system_call(cx, SYS_ppoll, [watched, count, timeout, mask, SET_SIZE]))
    }

    fn __ppoll_chk(watched: usize, count: usize, timeout: User<timespec>, mask: usize, room: usize) -> isize {
        let count = within(count, room / size_of::<pollfd>());
        with_copy(timeout, |timeout| system_call(cx, SYS_ppoll, [watched, count, timeout, mask, SET_SIZE]))
    }

    fn pselect(count: usize, reading: usize, writing: usize, urgent: usize, timeout: User<timespec>, mask: usize) -> isize {
        let mask = [mask, SET_SIZE];
        with_copy(timeout, |timeout| system_call(cx, SYS_pselect6, [count, reading, writing, urgent, timeout, &raw const mask as usize]))
    }

    fn msync(address: usize, length: usize, flags: usize) -> c_int {
        cancellable(cx, real!(msync), SYS_msync, [address, length, flags])
    }

    fn tcdrain(fd: usize) -> c_int {
        cancellable(cx, real!(tcdrain), SYS_ioctl, [fd])
    }
}
