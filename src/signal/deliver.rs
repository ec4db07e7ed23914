//! Running handlers, and default actions.

use alloc::format;
use core::ffi::c_int;
use core::mem::MaybeUninit;

use unthread_engine::format::report::{Report, Role};
use unthread_engine::model::event::text;

use super::{action, arrivals, real, set_action, set_mask, take};
use crate::cx::Cx;
use crate::sched::{call_out, end, entry, explain, me, task, upcalls};
use crate::sys::arch;
use crate::sys::signal::{Action, Info, bit};
use crate::sys::user::Callback;

/// Signals whose default action means that the program is broken.
pub const CRASHES: [(c_int, &str); 7] = [
    (libc::SIGABRT, "SIGABRT"),
    (libc::SIGSEGV, "SIGSEGV"),
    (libc::SIGBUS, "SIGBUS"),
    (libc::SIGFPE, "SIGFPE"),
    (libc::SIGILL, "SIGILL"),
    (libc::SIGTRAP, "SIGTRAP"),
    (libc::SIGSYS, "SIGSYS"),
];

pub(super) const STOPS: u64 = bit(libc::SIGSTOP) | bit(libc::SIGTSTP) | bit(libc::SIGTTIN) | bit(libc::SIGTTOU);

/// Runs the running thread's handlers for all that it does not block. If any ran, says whether a call is to restart.
pub fn deliver(cx: &mut Cx) -> Option<bool> {
    let mut restart = None;
    while let Some(mut info) = take(cx, !cx.tasks[me()].signals.mask) {
        let action = action(cx, info.number);
        if action.has_handler() {
            restart = restart.or(Some(action.has(libc::SA_RESTART)));
            run_at_step(cx, &mut info, action);
        } else if !action.ignores(info.number) {
            by_default(cx, &info);
        }
    }
    restart
}

/// Like [`deliver`], after a real system call during which signals may have come from outside.
pub fn deliver_arrivals(cx: &mut Cx) -> Option<bool> {
    if !arrivals::has_arrivals() {
        return None;
    }
    arrivals::take_arrivals(cx);
    deliver(cx)
}

/// Runs `wait` under another mask, as `sigsuspend` and `ppoll` do. None means that a handler ran instead.
pub fn with_mask<R>(cx: &mut Cx, mask: u64, wait: impl FnOnce(&mut Cx) -> R) -> Option<R> {
    let old = cx.tasks[me()].signals.mask;
    set_mask(cx, mask);
    let result = deliver(cx).is_none().then(|| wait(cx));
    set_mask(cx, old);
    deliver(cx);
    result
}

/// The top of the alternate stack, if `action` is to run there and the thread is not on it already.
pub fn alternate_top(cx: &Cx, action: Action, stack_pointer: usize) -> Option<usize> {
    let (start, size) = cx.tasks[me()].signals.alternate;
    (action.has(libc::SA_ONSTACK) && size != 0 && !(start..start + size).contains(&stack_pointer))
        .then_some(start + size)
}

fn run_at_step(cx: &mut Cx, info: &mut Info, action: Action) {
    struct Invocation<'a>(&'a mut Cx, &'a mut Info, Action, *mut libc::ucontext_t);
    extern "C" fn invoke(invocation: usize) {
        // SAFETY: the address of the value below, which waits for this call.
        let Invocation(cx, info, action, context) = unsafe { &mut *(invocation as *mut Invocation<'_>) };
        // SAFETY: the context is a local of `run_at_step`, which waits for this call.
        run(cx, info, *action, unsafe { arch::SignalContext::at(*context as usize) });
    }
    let mut context = MaybeUninit::<libc::ucontext_t>::zeroed();
    // SAFETY: zeros are a valid context.
    arch::context_of(&entry(), unsafe { context.assume_init_mut() });
    let top = alternate_top(cx, action, entry().stack);
    let mut invocation = Invocation(cx, info, action, context.as_mut_ptr());
    match top {
        // SAFETY: the program gave this memory for handlers, and the thread is not using it.
        Some(top) => unsafe { arch::call_on_stack(&raw mut invocation as usize, invoke, top) },
        None => invoke(&raw mut invocation as usize),
    }
}

/// Calls a handler under its mask, and afterwards sets the mask that it has left in `context`.
pub fn run(cx: &mut Cx, info: &mut Info, action: Action, context: arch::SignalContext) {
    let old = cx.tasks[me()].signals.mask;
    if cx.model.threads.log.is_on() {
        cx.model.threads.log.push_text(
            text::REMARK,
            me(),
            format!("runs the handler of signal {}", info.number).as_bytes(),
        );
    }
    if action.has(libc::SA_RESETHAND) {
        set_action(cx, info.number, Action { handler: libc::SIG_DFL, ..action });
    }
    set_mask(cx, old | action.mask | if action.has(libc::SA_NODEFER) { 0 } else { bit(info.number) });
    let state = &mut cx.tasks[me()].signals;
    let disarmed = core::mem::take(&mut state.disarms).then(|| core::mem::take(&mut state.alternate));
    // SAFETY: the context is live, and the kernel must find its mask empty in the end.
    unsafe {
        context.mask().write(old);
        call_out(cx, Callback::at(action.handler), [info.number as usize, &raw mut *info as usize, context.address()]);
        set_mask(cx, context.mask().replace(0));
    }
    if let Some(alternate) = disarmed {
        let state = &mut cx.tasks[me()].signals;
        (state.alternate, state.disarms) = (alternate, true);
    }
}

/// Stops or ends the process.
pub fn by_default(cx: &mut Cx, info: &Info) {
    if STOPS & bit(info.number) != 0 {
        real::stop_process(cx, info.number);
        return (upcalls::get().continued)(cx);
    }
    end::die(cx, info.number, |cx| crash_report(cx, info))
}

fn crash_report(cx: &Cx, info: &Info) -> Option<Report> {
    let (_, name) = CRASHES.iter().find(|&&(number, _)| number == info.number)?;
    let faulted = info.code > 0 && matches!(info.number, libc::SIGSEGV | libc::SIGBUS);
    let stack = task::running_stack();
    let overflowed = faulted
        && (stack.start.saturating_sub(1 << 20)..stack.start + (1 << 16)).contains(&info.address())
        && entry().stack < stack.start + (1 << 16);
    let text = match info.number {
        _ if overflowed => format!("overflows its stack of {} KiB", size_of_stack(cx) >> 10),
        _ if faulted && info.address() < crate::sys::PAGE => "uses a null pointer".into(),
        _ if faulted => "accesses memory that it may not".into(),
        libc::SIGABRT => "aborts".into(),
        _ => format!("gets {name}"),
    };
    let mut report = Report::new(if overflowed {
        format!("stack overflow ({name})")
    } else {
        format!("the program died of {name}")
    });
    report.annotations.push(explain::annotation(cx, Role::Culprit, me(), text, None));
    if overflowed {
        report
            .help
            .push("if the recursion is meant, raise the size with pthread_attr_setstacksize or `ulimit -s`".into());
    }
    Some(report)
}

fn size_of_stack(cx: &Cx) -> usize {
    cx.tasks[me()].stack.as_ref().map_or_else(|| task::running_stack().len(), |stack| stack.size)
}
