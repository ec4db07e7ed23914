//! The `aio_*` functions, for which glibc would make kernel threads.

use alloc::rc::Rc;
use alloc::vec::Vec;
use core::ffi::c_int;

use libc::{EINPROGRESS, EINVAL, sigevent};
use unthread_engine::model::NEVER;

use super::export::through_errno;
use super::{Time, attributes};
use crate::cx::Cx;
use crate::io::kernel;
use crate::runtime::aio::{self, Block, Notice, Request, Work};
use crate::runtime::thread;
use crate::sched::time;
use crate::sys::layout;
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
    let (fd, stack_size) = (block.read().aio_fildes, attributes::decode(User::NULL)?.stack_size);
    if aio::submit(cx, Request { block, fd, work, notice, list }) {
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

    fn aio_cancel | aio_cancel64(fd: c_int, block: Block) -> c_int {
        if is_open(cx, fd) { aio::cancel(cx, fd, block) } else { through_errno(libc::EBADF) }
    }
}
