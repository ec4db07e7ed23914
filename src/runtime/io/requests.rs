//! POSIX asynchronous I/O. As in glibc, a thread for each descriptor works through its requests in order.

use alloc::rc::Rc;
use alloc::vec::Vec;
use core::ffi::c_int;

use libc::{EINPROGRESS, aiocb};
use unthread_engine::model::{ANY_WAITER, OpKind};

use crate::runtime::signal;
use crate::runtime::step::{self, Interruptions, Woken};
use crate::runtime::syscall::{self, Call};
use crate::runtime::{cancel, memory, model, op, thread};
use crate::sys::global::Global;
use crate::sys::syscall::failure;
use crate::sys::user::User;

const SI_ASYNCIO: c_int = -4;
/// Where glibc's `aio_error` and `aio_return` look.
const ERROR_OFFSET: usize = 112;
const RESULT_OFFSET: usize = 120;

pub type Block = User<aiocb>;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Work {
    Read,
    Write,
    Sync,
}

/// How the program is told that something is done.
#[derive(Clone, Copy)]
pub enum Notice {
    None,
    Signal(c_int, usize),
    Thread { function: usize, value: usize, stack_size: usize },
}

pub struct Request {
    pub block: Block,
    pub fd: c_int,
    pub work: Work,
    pub notice: Notice,
    /// Given by the last holder: the notice for a whole list.
    pub list: Option<Rc<Notice>>,
}

/// The first request for each descriptor is being carried out.
static PENDING: Global<Vec<Request>> = Global::new(Vec::new());

/// All requests count as one object.
fn key() -> u64 {
    core::ptr::from_ref(&PENDING) as u64
}

pub fn point() {
    step::point(op(OpKind::Shared, key()));
}

pub fn forget_all() {
    PENDING.get().clear();
}

impl Notice {
    pub fn give(self) {
        // As in glibc, a notice that cannot be given is lost.
        let _ = match self {
            Notice::None => Ok(()),
            Notice::Signal(number, value) => {
                let info = signal::calls::from_us(number, SI_ASYNCIO).with_value(value);
                signal::calls::send(&Call::new(libc::SYS_kill, []), None, info)
            }
            Notice::Thread { function, value, stack_size } => thread::start_helper(stack_size, function, value),
        };
    }
}

/// Queues a request. Says whether the caller has to start a thread that will [`serve`] its descriptor.
pub fn submit(request: Request) -> bool {
    point();
    request.block.field(ERROR_OFFSET).write(EINPROGRESS);
    memory::release(key());
    let is_first = PENDING.get().iter().all(|other| other.fd != request.fd);
    PENDING.get().push(request);
    is_first
}

pub fn serve(fd: c_int) {
    let first = || PENDING.get().iter().position(|request| request.fd == fd);
    while let Some(index) = first() {
        memory::acquire(key());
        let result = carry_out(PENDING.get()[index].block.read(), PENDING.get()[index].work);
        point();
        let Some(request) = first().map(|index| PENDING.get().remove(index)) else { return };
        // Whoever submits the next one starts another thread.
        let is_last = first().is_none();
        complete(request, result);
        if is_last {
            return;
        }
    }
}

fn carry_out(block: aiocb, work: Work) -> isize {
    let args = [block.aio_fildes as usize, block.aio_buf as usize, block.aio_nbytes, block.aio_offset as usize];
    let (positioned, streamed) = match work {
        Work::Read => (libc::SYS_pread64, libc::SYS_read),
        Work::Write => (libc::SYS_pwrite64, libc::SYS_write),
        Work::Sync => (libc::SYS_fsync, libc::SYS_fsync),
    };
    match syscall::dispatch(&Call::new(positioned, args)) {
        result if result == failure(libc::ESPIPE) => syscall::dispatch(&Call::new(streamed, args)),
        result => result,
    }
}

fn complete(request: Request, result: isize) {
    request.block.field(RESULT_OFFSET).write(result.max(-1));
    request.block.field(ERROR_OFFSET).write(-result.min(0) as c_int);
    memory::release(key());
    let waiters = model().waiter_list(key());
    while model().wake(waiters, ANY_WAITER, 0).is_some() {}
    request.notice.give();
    request.list.and_then(Rc::into_inner).into_iter().for_each(Notice::give);
}

/// The error number of a request, with no scheduling point.
pub fn error(block: Block) -> c_int {
    memory::acquire(key());
    block.field(ERROR_OFFSET).read()
}

/// Waits until enough requests are done. A cancellation point.
pub fn wait(deadline: u64, is_enough: impl Fn() -> bool) -> Result<(), c_int> {
    step::cancellation_point(op(OpKind::Shared, key()));
    while !is_enough() {
        let waiters = model().waiter_list(key());
        let private_queue = model().add_waiter(waiters, ANY_WAITER);
        let woken =
            step::wait_interruptibly(op(OpKind::FutexResume, key()), private_queue, deadline, Interruptions::ALL);
        model().remove_waiter(waiters, private_queue);
        match woken {
            Woken::Ready | Woken::Handled { restart: true } => {}
            Woken::TimedOut => return Err(libc::EAGAIN),
            Woken::Handled { .. } => return Err(libc::EINTR),
            Woken::Cancelled => cancel::act(),
        }
    }
    Ok(())
}

/// Cancels `block`, or if that is null every request on `fd`, as far as they have not begun.
pub fn cancel(fd: c_int, block: Block) -> c_int {
    point();
    let is_meant = |request: &Request| request.fd == fd && (block.is_null() || request.block.key() == block.key());
    let Some(begun) = PENDING.get().iter().position(|request| request.fd == fd) else { return libc::AIO_ALLDONE };
    let too_late = is_meant(&PENDING.get()[begun]);
    let cancelled: Vec<Request> = PENDING.get().extract_if(begun + 1.., |request| is_meant(request)).collect();
    let verdict = match (too_late, cancelled.is_empty()) {
        (true, _) => libc::AIO_NOTCANCELED,
        (false, true) => libc::AIO_ALLDONE,
        (false, false) => libc::AIO_CANCELED,
    };
    cancelled.into_iter().for_each(|request| complete(request, failure(libc::ECANCELED)));
    verdict
}
