//! The `aio_*` functions, `getaddrinfo_a` and `mq_notify`, for which glibc would make kernel threads.

use alloc::boxed::Box;
use alloc::rc::Rc;
use alloc::vec::Vec;
use core::ffi::c_int;

use libc::{EINPROGRESS, EINVAL, sigevent};
use unthread_engine::model::NEVER;

use super::export::{system_call, through_errno};
use super::{Time, attributes};
use crate::cx::Cx;
use crate::io::kernel;
use crate::runtime::aio::{self, Block, EAI_INPROGRESS, LOOKUPS, Notice, Request, Work};
use crate::runtime::{syscall, thread};
use crate::sched::time;
use crate::sys::call::Call;
use crate::sys::layout;
use crate::sys::syscall::check;
use crate::sys::user::User;

pub fn decode_notice(event: User<sigevent>) -> Result<Notice, c_int> {
    let Some(given) = event.read_if_given() else { return Ok(Notice::None) };
    let value = given.sigev_value.sival_ptr as usize;
    Ok(match given.sigev_notify {
        libc::SIGEV_SIGNAL if given.sigev_signo != 0 => Notice::Signal(given.sigev_signo, value),
        libc::SIGEV_THREAD => {
            let (function, attributes) =
                (event.field(layout::EVENT_FUNCTION).read(), event.field(layout::EVENT_ATTRIBUTES).read());
            Notice::Thread { function, value, stack_size: attributes::decode(attributes)?.stack_size }
        }
        _ => Notice::None,
    })
}

callback!(server_routine => |cx, fd: c_int| aio::serve(cx, fd));

fn submit(cx: &mut Cx, block: Block, work: Work, list: Option<Rc<Notice>>) -> Result<(), c_int> {
    let notice = decode_notice(block.field(core::mem::offset_of!(libc::aiocb, aio_sigevent)))?;
    queue(cx, Request { block, fd: block.read().aio_fildes, work, notice, list })
}

fn queue(cx: &mut Cx, request: Request) -> Result<(), c_int> {
    let (fd, stack_size) = (request.fd, attributes::decode(User::NULL)?.stack_size);
    if aio::submit(cx, request) {
        thread::start_helper(cx, stack_size, server_routine(), fd as usize)?;
    }
    Ok(())
}

fn listed(array: User<Block>, count: c_int) -> Result<Vec<Block>, c_int> {
    let indices = 0..usize::try_from(count).map_err(|_| EINVAL)?;
    let blocks = indices.map(|index| array.field::<Block>(index * size_of::<Block>()).read());
    Ok(blocks.filter(|block| !block.is_null()).collect())
}

fn submit_list(cx: &mut Cx, mode: c_int, mut blocks: Vec<Block>, event: User<sigevent>) -> Result<(), c_int> {
    let list = Rc::new(match mode {
        libc::LIO_WAIT => Notice::None,
        libc::LIO_NOWAIT => decode_notice(event)?,
        _ => return Err(EINVAL),
    });
    blocks.retain(|block| block.read().aio_lio_opcode != libc::LIO_NOP);
    for &block in &blocks {
        let work = if block.read().aio_lio_opcode == libc::LIO_READ { Work::Read } else { Work::Write };
        submit(cx, block, work, Some(list.clone()))?;
    }
    Rc::into_inner(list).into_iter().for_each(|it| it.give(cx));
    if mode == libc::LIO_NOWAIT {
        return Ok(());
    }
    aio::wait(cx, NEVER, |cx| blocks.iter().all(|&block| aio::error(cx, block) != EINPROGRESS))?;
    if blocks.iter().all(|&block| aio::error(cx, block) == 0) { Ok(()) } else { Err(libc::EIO) }
}

fn suspend(cx: &mut Cx, blocks: Vec<Block>, timeout: Time) -> Result<(), c_int> {
    let deadline = timeout.read_if_given().map_or(Some(NEVER), |it| time::after(cx, it)).ok_or(EINVAL)?;
    aio::wait(cx, deadline, |cx| blocks.is_empty() || blocks.iter().any(|&block| aio::error(cx, block) != EINPROGRESS))
}

const GAI_WAIT: c_int = 0;
const GAI_NOWAIT: c_int = 1;
const EAI_NOTCANCELED: c_int = -102;
const EAI_ALLDONE: c_int = -103;
const EAI_INTR: c_int = -104;

fn submit_lookups(cx: &mut Cx, mode: c_int, blocks: Vec<Block>, event: User<sigevent>) -> Result<(), c_int> {
    let list = Rc::new(match mode {
        GAI_WAIT => Notice::None,
        GAI_NOWAIT => match decode_notice(event)? {
            Notice::Signal(number, value) => Notice::LookupSignal(number, value),
            notice => notice,
        },
        _ => return Err(EINVAL),
    });
    for &block in &blocks {
        queue(cx, Request { block, fd: LOOKUPS, work: Work::Lookup, notice: Notice::None, list: Some(list.clone()) })?;
    }
    Rc::into_inner(list).into_iter().for_each(|it| it.give(cx));
    let are_done = |cx: &mut Cx| blocks.iter().all(|&block| aio::lookup_error(cx, block) != EAI_INPROGRESS);
    // A signal handler does not end this wait.
    while mode == GAI_WAIT && aio::wait(cx, NEVER, are_done).is_err() {}
    Ok(())
}

/// As in glibc, it waits for one of the look-ups that are still in progress.
fn await_lookup(cx: &mut Cx, mut blocks: Vec<Block>, timeout: Time) -> c_int {
    aio::point(cx);
    blocks.retain(|&block| aio::lookup_error(cx, block) == EAI_INPROGRESS);
    if blocks.is_empty() {
        return EAI_ALLDONE;
    }
    let Some(deadline) = timeout.read_if_given().map_or(Some(NEVER), |it| time::after(cx, it)) else {
        return libc::EAI_SYSTEM;
    };
    match aio::wait(cx, deadline, |cx| blocks.iter().any(|&block| aio::lookup_error(cx, block) != EAI_INPROGRESS)) {
        Ok(()) => 0,
        Err(libc::EINTR) => EAI_INTR,
        Err(_) => libc::EAI_AGAIN,
    }
}

/// For `SIGEV_THREAD` the kernel sends a message of this size to a netlink socket. Its last byte says why.
const COOKIE_SIZE: usize = 32;
const MESSAGE_ARRIVED: u8 = 1;

/// A thread's job: to give `notice` unless the registration that reports to `socket` is removed.
struct QueueWatcher {
    socket: usize,
    notice: Notice,
}

callback!(watcher_routine => |cx, watcher: Box<QueueWatcher>| {
    let mut cookie = [0u8; COOKIE_SIZE];
    system_call(cx, libc::SYS_recvfrom, [watcher.socket, cookie.as_mut_ptr() as usize, COOKIE_SIZE]);
    system_call(cx, libc::SYS_close, [watcher.socket]);
    if cookie[COOKIE_SIZE - 1] == MESSAGE_ARRIVED {
        watcher.notice.give(cx);
    }
});

fn notify_by_thread(cx: &mut Cx, queue: usize, event: User<sigevent>) -> Result<(), c_int> {
    let (notice, stack_size) = (decode_notice(event)?, attributes::decode(User::NULL)?.stack_size);
    let call = |cx: &mut Cx, number, args: [usize; 2]| check(syscall::dispatch(cx, &Call::new(number, args)));
    let socket =
        call(cx, libc::SYS_socket, [libc::AF_NETLINK as usize, (libc::SOCK_RAW | libc::SOCK_CLOEXEC) as usize])?;
    let (mut cookie, mut request) = ([0u8; COOKIE_SIZE], event.read());
    (request.sigev_signo, request.sigev_value.sival_ptr) = (socket as c_int, cookie.as_mut_ptr().cast());
    let registered = call(cx, libc::SYS_mq_notify, [queue, &raw const request as usize]).and_then(|_| {
        thread::start_helper(
            cx,
            stack_size,
            watcher_routine(),
            Box::into_raw(Box::new(QueueWatcher { socket, notice })) as usize,
        )
    });
    registered.inspect_err(|_| _ = call(cx, libc::SYS_close, [socket, 0]))
}

fn is_open(cx: &mut Cx, fd: c_int) -> bool {
    kernel::call(cx, libc::SYS_fcntl, [fd as usize, libc::F_GETFL as usize, 0, 0, 0, 0]) >= 0
}

fn encode(result: Result<(), c_int>) -> c_int {
    through_errno(result.err().unwrap_or(0))
}

export! {
    |cx|
    fn aio_read | aio_read64(block: Block) -> c_int {
        encode(submit(cx, block, Work::Read, None))
    }

    fn aio_write | aio_write64(block: Block) -> c_int {
        encode(submit(cx, block, Work::Write, None))
    }

    fn aio_fsync | aio_fsync64(kind: c_int, block: Block) -> c_int {
        encode(match kind {
            libc::O_SYNC | libc::O_DSYNC if is_open(cx, block.read().aio_fildes) => submit(cx, block, Work::Sync, None),
            libc::O_SYNC | libc::O_DSYNC => Err(libc::EBADF),
            _ => Err(EINVAL),
        })
    }

    fn lio_listio | lio_listio64(mode: c_int, array: User<Block>, count: c_int, event: User<sigevent>) -> c_int {
        encode(listed(array, count).and_then(|blocks| submit_list(cx, mode, blocks, event)))
    }

    fn aio_suspend | aio_suspend64(array: User<Block>, count: c_int, timeout: Time) -> c_int {
        encode(listed(array, count).and_then(|blocks| suspend(cx, blocks, timeout)))
    }

    fn aio_error | aio_error64(block: Block) -> c_int {
        aio::point(cx);
        let error = aio::error(cx, block);
        if error == EINPROGRESS {
            cx.model.mark_no_progress();
        }
        error
    }

    fn getaddrinfo_a(mode: c_int, array: User<Block>, count: c_int, event: User<sigevent>) -> c_int {
        let submitted = listed(array, count).and_then(|blocks| submit_lookups(cx, mode, blocks, event));
        if encode(submitted) == 0 { 0 } else { libc::EAI_SYSTEM }
    }

    fn gai_suspend(array: User<Block>, count: c_int, timeout: Time) -> c_int {
        await_lookup(cx, listed(array, count).unwrap_or_default(), timeout)
    }

    fn gai_error(block: Block) -> c_int {
        aio::point(cx);
        let error = aio::lookup_error(cx, block);
        if error == EAI_INPROGRESS {
            cx.model.mark_no_progress();
        }
        error
    }

    fn gai_cancel(block: Block) -> c_int {
        match aio::cancel(cx, LOOKUPS, block) {
            libc::AIO_CANCELED => aio::EAI_CANCELED,
            libc::AIO_NOTCANCELED => EAI_NOTCANCELED,
            _ => EAI_ALLDONE,
        }
    }

    fn mq_notify(queue: usize, event: User<sigevent>) -> c_int {
        if event.read_if_readable().is_some_and(|event| event.sigev_notify == libc::SIGEV_THREAD) {
            return encode(notify_by_thread(cx, queue, event));
        }
        system_call(cx, libc::SYS_mq_notify, [queue, event.address()]) as c_int
    }

    fn aio_cancel | aio_cancel64(fd: c_int, block: Block) -> c_int {
        if is_open(cx, fd) { aio::cancel(cx, fd, block) } else { through_errno(libc::EBADF) }
    }
}
