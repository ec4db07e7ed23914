//! POSIX asynchronous I/O. As in glibc, a thread for each descriptor works through its requests in order.
//! The look-ups of `getaddrinfo_a` are requests too, with one thread for all.

use alloc::rc::Rc;
use alloc::vec::Vec;
use core::ffi::c_int;
use core::mem::offset_of;

use libc::{EINPROGRESS, aiocb};
use unthread_engine::model::{ANY_WAITER, OpKind};

use super::{syscall, thread};
use crate::cx::Cx;
use crate::sched::step::{self, Interruptions, Woken};
use crate::sched::{call_out, cancel, op};
use crate::sys::call::Call;
use crate::sys::layout;
use crate::sys::syscall::failure;
use crate::sys::user::{Callback, User};
use crate::{race, signal};

const SI_ASYNCIO: c_int = -4;
const SI_ASYNCNL: c_int = -60;

/// Stands for the descriptor of a look-up.
pub const LOOKUPS: c_int = c_int::MIN;
pub const EAI_INPROGRESS: c_int = -100;
pub const EAI_CANCELED: c_int = -101;

/// glibc's `struct gaicb`.
#[derive(Clone, Copy)]
#[repr(C)]
struct Lookup {
    /// The name, the service and the hints.
    question: [usize; 3],
    answer: usize,
    status: c_int,
}

/// For [`Work::Lookup`] it is a `struct gaicb` instead.
pub type Block = User<aiocb>;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Work {
    Read,
    Write,
    Sync,
    Lookup,
}

/// How the program is told that something is done.
#[derive(Clone, Copy)]
pub enum Notice {
    None,
    Signal(c_int, usize),
    /// The same, with the code of a look-up.
    LookupSignal(c_int, usize),
    Thread {
        function: Callback,
        value: usize,
        stack_size: usize,
    },
}

pub struct Request {
    pub block: Block,
    pub fd: c_int,
    pub work: Work,
    pub notice: Notice,
    /// Given by the last holder: the notice for a whole list.
    pub list: Option<Rc<Notice>>,
}

/// All requests count as one object.
fn key() -> u64 {
    static OBJECT: u8 = 0;
    &raw const OBJECT as u64
}

pub fn point(cx: &mut Cx) {
    step::point(cx, op(OpKind::Shared, key()));
}

pub fn forget_all(cx: &mut Cx) {
    cx.requests.clear();
}

impl Notice {
    pub fn give(self, cx: &mut Cx) {
        // As in glibc, a notice that cannot be given is lost.
        let _ = match self {
            Notice::None => Ok(()),
            Notice::Signal(number, value) | Notice::LookupSignal(number, value) => {
                let code = if matches!(self, Notice::Signal(..)) { SI_ASYNCIO } else { SI_ASYNCNL };
                let info = signal::calls::from_us(number, code).with_value(value);
                signal::calls::send(cx, &Call::new(libc::SYS_kill, []), None, info)
            }
            Notice::Thread { function, value, stack_size } => thread::start_helper(cx, stack_size, function, value),
        };
    }
}

/// Queues a request. Says whether the caller has to start a thread that will [`serve`] its descriptor.
pub fn submit(cx: &mut Cx, request: Request) -> bool {
    point(cx);
    if request.work == Work::Lookup {
        lookup_status(request.block).write(EAI_INPROGRESS);
    } else {
        request.block.field(layout::AIO_ERROR).write(EINPROGRESS);
    }
    race::release(cx, key());
    let is_first = cx.requests.iter().all(|other| other.fd != request.fd);
    cx.requests.push(request);
    is_first
}

pub fn serve(cx: &mut Cx, fd: c_int) {
    let first = |cx: &Cx| cx.requests.iter().position(|request| request.fd == fd);
    while let Some(index) = first(cx) {
        race::acquire(cx, key());
        let result = carry_out(cx, cx.requests[index].block, cx.requests[index].work);
        point(cx);
        let Some(request) = first(cx).map(|index| cx.requests.remove(index)) else { return };
        // Whoever submits the next one starts another thread.
        let is_last = first(cx).is_none();
        complete(cx, request, result);
        if is_last {
            return;
        }
    }
}

fn lookup_status(block: Block) -> User<c_int> {
    block.field(offset_of!(Lookup, status))
}

fn look_up(cx: &mut Cx, block: Block) -> isize {
    let [name, service, hints] = block.field::<Lookup>(0).read().question;
    call_out(cx, real!(getaddrinfo), [name, service, hints, block.address() + offset_of!(Lookup, answer)]) as c_int
        as isize
}

fn carry_out(cx: &mut Cx, block: Block, work: Work) -> isize {
    let (positioned, streamed) = match work {
        Work::Read => (libc::SYS_pread64, libc::SYS_read),
        Work::Write => (libc::SYS_pwrite64, libc::SYS_write),
        Work::Sync => (libc::SYS_fsync, libc::SYS_fsync),
        Work::Lookup => return look_up(cx, block),
    };
    let block = block.read();
    let args = [block.aio_fildes as usize, block.aio_buf as usize, block.aio_nbytes, block.aio_offset as usize];
    match syscall::dispatch(cx, &Call::new(positioned, args)) {
        result if result == failure(libc::ESPIPE) => syscall::dispatch(cx, &Call::new(streamed, args)),
        result => result,
    }
}

fn complete(cx: &mut Cx, request: Request, result: isize) {
    if request.work == Work::Lookup {
        lookup_status(request.block).write(result as c_int);
    } else {
        request.block.field(layout::AIO_RESULT).write(result.max(-1));
        request.block.field(layout::AIO_ERROR).write(-result.min(0) as c_int);
    }
    race::release(cx, key());
    let waiters = cx.model.waiter_list(key());
    while cx.model.wake(waiters, ANY_WAITER, 0).is_some() {}
    request.notice.give(cx);
    request.list.and_then(Rc::into_inner).into_iter().for_each(|it| it.give(cx));
}

/// The error number of a request, with no scheduling point.
pub fn error(cx: &mut Cx, block: Block) -> c_int {
    race::acquire(cx, key());
    block.field(layout::AIO_ERROR).read()
}

/// Like [`error`], for a look-up.
pub fn lookup_error(cx: &mut Cx, block: Block) -> c_int {
    race::acquire(cx, key());
    lookup_status(block).read()
}

/// Waits until enough requests are done. A cancellation point.
pub fn wait(cx: &mut Cx, deadline: u64, is_enough: impl Fn(&mut Cx) -> bool) -> Result<(), c_int> {
    step::cancellation_point(cx, op(OpKind::Shared, key()));
    while !is_enough(cx) {
        let waiters = cx.model.waiter_list(key());
        let private_queue = cx.model.add_waiter(waiters, ANY_WAITER);
        let woken =
            step::wait_interruptibly(cx, op(OpKind::FutexResume, key()), private_queue, deadline, Interruptions::ALL);
        cx.model.remove_waiter(waiters, private_queue);
        match woken {
            Woken::Ready | Woken::Handled { restart: true } => {}
            Woken::TimedOut => return Err(libc::EAGAIN),
            Woken::Handled { .. } => return Err(libc::EINTR),
            Woken::Cancelled => cancel::act(cx),
        }
    }
    Ok(())
}

/// Cancels `block`, or if that is null every request on `fd`, as far as they have not begun.
pub fn cancel(cx: &mut Cx, fd: c_int, block: Block) -> c_int {
    point(cx);
    let is_meant = |request: &Request| request.fd == fd && (block.is_null() || request.block.key() == block.key());
    let Some(begun) = cx.requests.iter().position(|request| request.fd == fd) else { return libc::AIO_ALLDONE };
    let too_late = is_meant(&cx.requests[begun]);
    let cancelled: Vec<Request> = cx.requests.extract_if(begun + 1.., |request| is_meant(request)).collect();
    let verdict = match (too_late, cancelled.is_empty()) {
        (true, _) => libc::AIO_NOTCANCELED,
        (false, true) => libc::AIO_ALLDONE,
        (false, false) => libc::AIO_CANCELED,
    };
    let result = if fd == LOOKUPS { EAI_CANCELED as isize } else { failure(libc::ECANCELED) };
    cancelled.into_iter().for_each(|request| complete(cx, request, result));
    verdict
}
