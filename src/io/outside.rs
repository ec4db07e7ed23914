//! Waiting in real time, for what other processes do.

use alloc::format;
use alloc::vec::Vec;

use libc::pollfd;
use unthread_engine::format::channel::fact;
use unthread_engine::model::{NEVER, ThreadId};

use super::loopback;
use super::table::WaitScope;
use super::waiting::{self, Awaited, Condition, WakeSource};
use crate::cx::Cx;
use crate::processes::relatives;
use crate::processes::turns::{self, TICK};
use crate::sched::{channel, end, hooks, me, time};
use crate::signal;
use crate::sys::dispatch;
use crate::sys::syscall::{self, real_time, timespec};

const MILLISECOND: u64 = 1_000_000;
/// While threads are busy, we poll the kernel after this many steps.
const STEPS_PER_POLL: u32 = 256;
/// A real wait polls at intervals, which double from the shortest to the longest.
const SHORTEST_INTERVAL: u64 = MILLISECOND / 10;
const LONGEST_INTERVAL: u64 = 20 * MILLISECOND;
/// A thread that found nothing outside counts as polling for this many of its steps.
const POLLING_STEPS: u64 = 32;
/// While a thread is polling, up to this much of each sleep takes real time.
const POLLING_SLEEP: u64 = 1_000 * MILLISECOND;
/// A wait that may well be a deadlock is mentioned after this long.
const SUSPICIOUS: u64 = 5_000 * MILLISECOND;

pub struct Outside {
    steps_since_poll: u32,
    /// The virtual and the real time of the last poll, if threads were only spinning then.
    spinning_since: Option<(u64, u64)>,
    /// Real time that has been waited, and that the virtual clock has yet to show.
    unapplied: u64,
    /// Threads that poll the outside, each with its count of steps when it last did.
    pollers: Vec<(ThreadId, u64)>,
    /// Whether the program has asked a standard stream once, without waiting, and found nothing.
    pub has_probed_standard_streams: bool,
}

impl Outside {
    pub const NEW: Outside = Outside {
        steps_since_poll: 0,
        spinning_since: None,
        unapplied: 0,
        pollers: Vec::new(),
        has_probed_standard_streams: false,
    };
}

pub fn note_input() {
    channel::note(fact::OUTSIDE_INPUT);
}

/// Some thread is in a wait of this scope.
pub fn note_wait(scope: WaitScope) {
    if scope == WaitScope::Outside {
        note_input();
    }
    enable_polling(scope);
}

/// The running thread has asked the outside without waiting, and found nothing.
pub fn note_polling(cx: &mut Cx) {
    note_input();
    let pollers = &mut cx.outside.pollers;
    pollers.retain(|&(thread, _)| thread != me());
    pollers.push((me(), cx.model.threads[me()].steps));
    hooks::set(hooks::IO, true);
}

pub(super) fn is_polled(cx: &mut Cx) -> bool {
    let pollers = &mut cx.outside.pollers;
    pollers.retain(|&(id, steps)| {
        !cx.model.threads[id].finished && cx.model.threads[id].steps.abs_diff(steps) <= POLLING_STEPS
    });
    !pollers.is_empty()
}

fn scope(cx: &mut Cx) -> WaitScope {
    // The hook is set whenever a wait may have a wider scope.
    if !hooks::is_set(hooks::IO) {
        return WaitScope::Inside;
    }
    waiting::blocked(cx).map(|waiter| waiter.scope(cx)).max().unwrap_or(WaitScope::Inside)
}

/// Whether some thread waits for something outside the process, or polls it.
pub fn awaits_outside(cx: &mut Cx) -> bool {
    scope(cx) > WaitScope::Run || is_polled(cx) || crate::processes::is_contended()
}

/// Whether some thread waits for a process outside the run, or polls one.
pub fn waits_in_real_time(cx: &mut Cx) -> bool {
    scope(cx) == WaitScope::Outside || is_polled(cx)
}

/// Has [`between_steps`] called if a wait of this scope can end through an event that we do not see.
pub fn enable_polling(scope: WaitScope) {
    if scope != WaitScope::Inside || !dispatch::is_trapping() {
        hooks::set(hooks::IO, true);
    }
}

/// Keeps busy threads from starving a wait for the outside, and spinning ones from rushing the clock past it.
pub fn between_steps(cx: &mut Cx) {
    cx.outside.steps_since_poll += 1;
    if (cx.outside.steps_since_poll as usize) < waiting::count(cx).max(STEPS_PER_POLL as usize) {
        return;
    }
    cx.outside.steps_since_poll = 0;
    let spinning_since = cx.outside.spinning_since.take();
    let is_real = scope(cx) == WaitScope::Outside;
    if waiting::recheck_all(cx) {
        return;
    }
    if (is_real || is_polled(cx)) && cx.model.spins_in_a_row() >= STEPS_PER_POLL {
        if let Some((then, really_then)) = spinning_since {
            let ahead = (cx.model.now() - then).saturating_sub(real_time() - really_then);
            wait_for_real(cx, ahead.min(POLLING_SLEEP), |_| false);
        }
        cx.outside.spinning_since = Some((cx.model.now(), real_time()));
    }
    hooks::set(hooks::IO, waiting::any_need_polling(cx) || is_polled(cx));
}

/// No thread can run before `deadline`. Waits for real if something outside may change that.
/// False means that time may be skipped to the deadline, or without one that this is a deadlock.
pub fn idle(cx: &mut Cx, deadline: u64, signals_expected: bool) -> bool {
    relatives::forget_ended(cx);
    let scope = scope(cx);
    // A change to an inside descriptor is noticed when it is made, as long as we see every call.
    let look = scope != WaitScope::Inside || deadline == NEVER || !dispatch::is_trapping();
    if look && waiting::recheck_all(cx) {
        return true;
    }
    let span = if deadline == NEVER { NEVER } else { deadline.saturating_sub(cx.model.now()) };
    if scope == WaitScope::Outside || signals_expected {
        return wait_until(cx, deadline, span);
    }
    if deadline == NEVER {
        return if scope == WaitScope::Open {
            wait_for_other_processes(cx)
        } else {
            wait_for_relatives(cx) || wait_for_bytes_in_flight(cx)
        };
    }
    if is_polled(cx) {
        return wait_until(cx, deadline, span.min(POLLING_SLEEP));
    }
    let limit = span.min(relatives::real_sleep_left(cx));
    limit > 0 && sleep_for_uncontrolled(cx, limit)
}

/// Keeps the clock from overtaking a descendant that runs in real time.
fn sleep_for_uncontrolled(cx: &mut Cx, limit: u64) -> bool {
    let start = real_time();
    let happened = wait_for_real(cx, limit, |cx| relatives::real_sleep_left(cx) == 0);
    relatives::spend_real_sleep(real_time() - start);
    happened
}

/// No process of the run can go on. Waits in real time for a part of `span`, after which the others look again.
pub fn watch_for_all(cx: &mut Cx, scope: WaitScope, span: u64) {
    let stalled = turns::stalled_for(cx).unwrap_or(0);
    if scope == WaitScope::Outside || stalled > loopback::LONGEST_DELAY {
        note_input();
    }
    if scope == WaitScope::Open && span == NEVER && stalled >= SUSPICIOUS && turns::may_mention_stall(cx) {
        mention_deadlock(cx);
    }
    let start = real_time();
    RealWait::of_waiters(cx).listen(span.min((SHORTEST_INTERVAL + stalled / 8).min(LONGEST_INTERVAL)));
    let waited = real_time() - start;
    if scope != WaitScope::Outside && span != NEVER {
        relatives::spend_real_sleep(waited);
    }
    turns::watched(cx, waited);
}

fn wait_until(cx: &mut Cx, deadline: u64, limit: u64) -> bool {
    note_input();
    let start = real_time();
    let happened = wait_for_real(cx, limit.saturating_sub(cx.outside.unapplied), |_| false);
    let unapplied = if happened { cx.outside.unapplied + (real_time() - start) } else { 0 };
    cx.outside.unapplied = unapplied % TICK;
    if unapplied >= TICK {
        time::skip_to(cx, deadline.min(cx.model.now().saturating_add(unapplied - unapplied % TICK)));
    }
    happened
}

fn mention_deadlock(cx: &mut Cx) {
    let seconds = timespec(SUSPICIOUS).tv_sec;
    end::say(
        cx,
        &format!(
            "no thread has run for {seconds} s. This is a deadlock, unless another process is to connect to this one or send it a signal"
        ),
    );
}

fn wait_for_other_processes(cx: &mut Cx) -> bool {
    wait_until(cx, NEVER, SUSPICIOUS) || {
        mention_deadlock(cx);
        wait_until(cx, NEVER, NEVER)
    }
}

/// A handler may end a wait that is otherwise a deadlock, as when that of `SIGCHLD` writes to the process's own pipe.
fn wait_for_relatives(cx: &mut Cx) -> bool {
    let signals = signal::able_to_end_a_wait(cx);
    let no_signal_can_come = |cx: &Cx| signals == 0 || !relatives::has_uncontrolled(cx);
    for limit in [SUSPICIOUS, NEVER] {
        if no_signal_can_come(cx) {
            break;
        }
        if limit == NEVER {
            mention_deadlock(cx);
        }
        note_input();
        if wait_for_real(cx, limit, no_signal_can_come) {
            return true;
        }
    }
    signal::has_arrivals()
}

/// The network stack has timers of its own, and must not be the cause of a false deadlock.
fn wait_for_bytes_in_flight(cx: &mut Cx) -> bool {
    !waiting::is_empty(cx) && loopback::has_bytes_in_flight(cx) && wait_for_real(cx, loopback::LONGEST_DELAY, |_| false)
}

/// Says whether a thread can go on or a signal has come, before `limit` is up or `may_stop` holds.
fn wait_for_real(cx: &mut Cx, limit: u64, may_stop: impl Fn(&Cx) -> bool) -> bool {
    let start = real_time();
    let mut real_wait = RealWait::of_waiters(cx);
    let mut interval = SHORTEST_INTERVAL;
    loop {
        let left = limit.saturating_sub(real_time() - start);
        if hooks::is_set(hooks::SIGNAL | hooks::PROCESSES) {
            return true;
        }
        relatives::forget_ended(cx);
        if left == 0 || may_stop(cx) {
            return false;
        }
        real_wait.listen(interval.min(left));
        if waiting::recheck_all(cx) {
            return true;
        }
        interval = (interval * 2).min(LONGEST_INTERVAL);
    }
}

/// What the kernel can wake us for. The other waits are polled.
struct RealWait {
    watched: Vec<pollfd>,

    futex: Option<(usize, u32)>,
}

impl RealWait {
    fn of_waiters(cx: &mut Cx) -> RealWait {
        let (mut watched, mut futexes) = (Vec::new(), Vec::new());

        for waiter in waiting::blocked(cx) {
            match &waiter.awaited {
                Awaited::Descriptors(descriptors) if waiter.scope(cx) != WaitScope::Inside => {
                    watched.extend(descriptors)
                }
                Awaited::Condition(Condition { wake_source: WakeSource::Futexes(all), .. }) => {
                    futexes.extend(all.iter().filter(|it| it.is_shared).map(|it| (it.address, it.expected)));
                }
                _ => {}
            }
        }
        // The kernel cannot wait for descriptors and a futex at once.
        RealWait { futex: futexes.first().copied().filter(|_| watched.is_empty()), watched }
    }

    fn listen(&mut self, interval: u64) {
        if let Some((address, expected)) = self.futex {
            let interval = timespec(interval);
            // SAFETY: the kernel checks the address, and only reads.
            unsafe { raw_syscall!(libc::SYS_futex, address, libc::FUTEX_WAIT, expected, &raw const interval) };
            return;
        }
        let _ = syscall::poll(&mut self.watched, interval);
    }
}
