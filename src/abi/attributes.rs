//! Thread attributes. The objects are glibc's own, and so are the functions that change them.

use core::ffi::{c_int, c_void};
use core::mem::MaybeUninit;

use libc::{EINVAL, pthread_attr_t, pthread_t};
use unthread_engine::model::{Joinability, ThreadId};

use super::thread::with_thread;
use crate::cx::Cx;
use crate::runtime::thread::Attributes;
use crate::sched::{call_out, task, virtual_inputs};
use crate::sys::process_cell::ProcessCell;
use crate::sys::user::User;
use crate::sys::{PAGE, main_stack};

unsafe extern "C" {
    fn pthread_attr_getdetachstate(attributes: *const pthread_attr_t, state: *mut c_int) -> c_int;
    fn pthread_attr_getsigmask_np(attributes: *const pthread_attr_t, mask: *mut libc::sigset_t) -> c_int;
    fn pthread_getattr_default_np(attributes: *mut pthread_attr_t) -> c_int;
}

/// The default stack and guard sizes, while the defaults are otherwise plain.
static PLAIN_DEFAULTS: ProcessCell<Option<(usize, usize)>> = ProcessCell::new(None);

/// Runs `body` on a copy of the process's default attributes.
fn with_defaults<R>(body: impl FnOnce(*mut pthread_attr_t) -> R) -> R {
    let mut defaults = MaybeUninit::<pthread_attr_t>::zeroed();
    // SAFETY: glibc fills the object in, and it is destroyed once.
    unsafe {
        pthread_getattr_default_np(defaults.as_mut_ptr());
        let result = body(defaults.as_mut_ptr());
        libc::pthread_attr_destroy(defaults.as_mut_ptr());
        result
    }
}

#[inline]
pub fn decode(attributes: User<pthread_attr_t>) -> Result<Attributes, c_int> {
    if !attributes.is_null() {
        return read(attributes.as_ptr());
    }
    if let Some((stack_size, guard_size)) = PLAIN_DEFAULTS.get() {
        return Ok(Attributes { stack_size, guard_size, ..Attributes::default() });
    }
    let defaults = with_defaults(|defaults| read(defaults))?;
    if !defaults.detached
        && defaults.scheduling.is_none()
        && defaults.affinity.is_none()
        && defaults.signal_mask.is_none()
    {
        PLAIN_DEFAULTS.set(Some((defaults.stack_size, defaults.guard_size)));
    }
    Ok(defaults)
}

fn read(attributes: *const pthread_attr_t) -> Result<Attributes, c_int> {
    let mut decoded = Attributes::default();
    let (mut state, mut inherits, mut policy) = (0, 0, 0);
    let mut parameters = libc::sched_param { sched_priority: 0 };
    let (mut bottom, mut supplied_size) = (core::ptr::null_mut::<c_void>(), 0);
    let mut processors = [0u8; size_of::<libc::cpu_set_t>()];
    let mut mask = [0u64; size_of::<libc::sigset_t>() / 8];
    // SAFETY: the program's attributes, read by glibc's functions into places of the right size.
    let has_mask = unsafe {
        pthread_attr_getdetachstate(attributes, &raw mut state);
        libc::pthread_attr_getstacksize(attributes, &raw mut decoded.stack_size);
        libc::pthread_attr_getguardsize(attributes, &raw mut decoded.guard_size);
        libc::pthread_attr_getstack(attributes, &raw mut bottom, &raw mut supplied_size);
        libc::pthread_attr_getinheritsched(attributes, &raw mut inherits);
        libc::pthread_attr_getschedpolicy(attributes, &raw mut policy);
        libc::pthread_attr_getschedparam(attributes, &raw mut parameters);
        libc::pthread_attr_getaffinity_np(attributes, processors.len(), processors.as_mut_ptr().cast());
        pthread_attr_getsigmask_np(attributes, mask.as_mut_ptr().cast()) == 0
    };
    decoded.detached = state == libc::PTHREAD_CREATE_DETACHED;
    // glibc keeps the top, and gives the bottom as the top less the size even where no stack was supplied.
    let top = (bottom as usize).wrapping_add(supplied_size);
    decoded.supplied_stack = (top != 0).then(|| top.saturating_sub(decoded.stack_size)..top);
    if inherits == libc::PTHREAD_EXPLICIT_SCHED {
        task::check_scheduling(policy, parameters.sched_priority)?;
        decoded.scheduling = Some((policy, parameters.sched_priority));
    }
    if processors.iter().any(|&byte| byte != u8::MAX) {
        decoded.affinity = Some(virtual_inputs::decode_affinity(&processors).ok_or(EINVAL)?);
    }
    decoded.signal_mask = has_mask.then_some(mask[0]);
    Ok(decoded)
}

fn describe(cx: &Cx, id: ThreadId, attributes: *mut pthread_attr_t) -> c_int {
    let task = &cx.tasks[id];
    let (top, size, guard) = match &task.stack {
        Some(stack) => (stack.top, stack.size, stack.guard.next_multiple_of(PAGE)),
        None => {
            let stack = main_stack::within_limit();
            (stack.end, stack.len().max(libc::PTHREAD_STACK_MIN), 0)
        }
    };
    let detached = cx.model.threads[id].joinability == Joinability::Detached;
    let parameters = libc::sched_param { sched_priority: task.priority };
    let mut processors = [0u8; size_of::<libc::cpu_set_t>()];
    // SAFETY: the array outlives the call.
    virtual_inputs::get_affinity(cx, id, processors.len(), unsafe { User::at(processors.as_mut_ptr() as usize) });
    // SAFETY: the program's object, set by glibc's functions.
    unsafe {
        libc::pthread_attr_init(attributes);
        libc::pthread_attr_setstack(attributes, top.wrapping_sub(size) as *mut c_void, size);
        libc::pthread_attr_setguardsize(attributes, guard);
        libc::pthread_attr_setdetachstate(attributes, detached.into());
        libc::pthread_attr_setschedpolicy(attributes, task.policy);
        // Zero is the default, and glibc's check of a priority takes two system calls.
        if task.priority != 0 {
            libc::pthread_attr_setschedparam(attributes, &raw const parameters);
        }
        libc::pthread_attr_setaffinity_np(attributes, processors.len(), processors.as_ptr().cast())
    }
}

export! {
    |cx|
    fn pthread_getattr_np(thread: pthread_t, attributes: User<pthread_attr_t>) -> c_int {
        with_thread(cx, thread, |cx, id| describe(cx, id, attributes.as_ptr()))
    }

    fn pthread_setattr_default_np(attributes: usize) -> c_int {
        PLAIN_DEFAULTS.set(None);
        call_out(cx, real!(pthread_setattr_default_np), [attributes]) as c_int
    }
}
