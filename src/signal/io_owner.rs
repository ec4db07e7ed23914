//! The thread that `F_SETOWN_EX` has made the owner of descriptors, and that gets the kernel's signals about them.
//!
//! `SIGIO` does not say which descriptor it is about, so all descriptors that have an owner must have the same one.

use core::ffi::c_int;

use unthread_engine::model::ThreadId;

use super::FIRST_QUEUED;
use crate::cx::Cx;
use crate::isolation;
use crate::sched::end;
use crate::sys::signal::Info;

const F_GETOWN_EX: c_int = 16;
pub const F_OWNER_TID: c_int = 0;
const SEVERAL_OWNERS: &str = "F_SETOWN_EX for a thread while another descriptor has another owner";

/// Each descriptor that has an owner, and whether that is a thread.
fn owned_descriptors() -> impl Iterator<Item = (c_int, bool)> {
    isolation::open_files().unwrap_or_default().into_iter().filter_map(|(fd, _)| {
        let mut owner = [0 as c_int; 2];
        // SAFETY: the kernel writes the kind of the owner, and its id.
        unsafe { raw_syscall!(libc::SYS_fcntl, fd, F_GETOWN_EX, owner.as_mut_ptr()) };
        (owner[1] != 0).then_some((fd, owner[0] == F_OWNER_TID))
    })
}

fn living_owner(cx: &Cx) -> Option<ThreadId> {
    cx.io_owner.filter(|&owner| !cx.model.threads[owner].finished)
}

/// `thread` is about to become the owner of `fd`.
pub fn set(cx: &mut Cx, fd: c_int, thread: ThreadId) {
    let is_another = living_owner(cx).is_some_and(|owner| owner != thread);
    if is_another && owned_descriptors().any(|(other, by_thread)| by_thread && other != fd) {
        end::unsupported(cx, SEVERAL_OWNERS);
    }
    *cx.io_owner = Some(thread);
}

/// The thread that a signal from the kernel is for. None means the process.
pub(super) fn for_signal(cx: &mut Cx, info: &Info) -> Option<ThreadId> {
    let owner = living_owner(cx).filter(|_| is_about_a_descriptor(info))?;
    owned_descriptors().find(|&(_, by_thread)| by_thread)?;
    if owned_descriptors().any(|(_, by_thread)| !by_thread) {
        end::unsupported(cx, SEVERAL_OWNERS);
    }
    Some(owner)
}

fn is_about_a_descriptor(info: &Info) -> bool {
    // `F_SETSIG` chooses the signal. Only the kernel can send one with a positive code.
    let may_be_chosen = matches!(
        info.number,
        libc::SIGIO | libc::SIGURG | libc::SIGUSR1 | libc::SIGUSR2 | libc::SIGPROF | FIRST_QUEUED..
    );
    may_be_chosen && info.code > 0
}
