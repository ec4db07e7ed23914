//! Waiting in real time, for what other processes do.

use alloc::format;
use alloc::vec::Vec;

use libc::pollfd;
use unthread_engine::format::channel::fact;
use unthread_engine::model::{NEVER, ThreadId};

use super::table::Reach;
use super::waiting::{self, Awaited, Doorbell};
use super::{loopback, probe};
use crate::runtime::{channel, end, hooks, kernel, me, model, process, signal, time};
use crate::sys::global::Global;
use crate::sys::syscall::{self, real_time, timespec};

const MILLISECOND: u64 = 1_000_000;
/// While threads are busy, we look outside after this many steps.
const STEPS_PER_LOOK: u32 = 256;
/// A real wait is made of naps, which double from the shortest to the longest.
const SHORTEST_NAP: u64 = MILLISECOND / 10;
const LONGEST_NAP: u64 = 20 * MILLISECOND;
/// Real time reaches the virtual clock in whole ticks, so that short waits leave no trace on the schedule.
const TICK: u64 = 50 * MILLISECOND;
/// A thread that found nothing outside counts as polling for this many of its steps,
const POLLING_STEPS: u64 = 32;
/// and up to this much of each sleep is real meanwhile.
const POLLING_SLEEP: u64 = 1_000 * MILLISECOND;
/// A wait that may well be a deadlock is mentioned after this long.
const SUSPICIOUS: u64 = 5_000 * MILLISECOND;

struct Outside {
    steps_since_look: u32,
    /// The virtual and the real time of the last look, if threads were only spinning then.
    spinning_since: Option<(u64, u64)>,
    /// Real time that has been waited, and that the virtual clock has yet to show.
    owed: u64,
    /// Threads that poll the outside, each with its count of steps when it last did.
    pollers: Vec<(ThreadId, u64)>,
}

static OUTSIDE: Global<Outside> =
    Global::new(Outside { steps_since_look: 0, spinning_since: None, owed: 0, pollers: Vec::new() });

pub fn note_input() {
    channel::note(fact::OUTSIDE_INPUT);
}

/// The running thread has asked the outside without waiting, and found nothing.
pub fn note_polling() {
    note_input();
    let pollers = &mut OUTSIDE.get().pollers;
    pollers.retain(|&(thread, _)| thread != me());
    pollers.push((me(), model().threads[me()].steps));
    hooks::set(hooks::IO, true);
}

fn is_polled() -> bool {
    let pollers = &mut OUTSIDE.get().pollers;
    pollers.retain(|&(id, steps)| {
        !model().threads[id].finished && model().threads[id].steps.abs_diff(steps) <= POLLING_STEPS
    });
    !pollers.is_empty()
}

fn reach() -> Reach {
    // The hook is set whenever a wait may reach further.
    if !hooks::is_set(hooks::IO) {
        return Reach::Inside;
    }
    waiting::blocked().map(|waiter| waiter.reach()).max().unwrap_or(Reach::Inside)
}

/// Whether some thread waits for something outside the process, or polls it.
pub fn awaits_outside() -> bool {
    reach() != Reach::Inside || is_polled()
}

/// Has [`between_steps`] called if a wait of this reach can end without our seeing why.
pub fn keep_looking(reach: Reach) {
    if reach != Reach::Inside || !kernel::is_trapping() {
        hooks::set(hooks::IO, true);
    }
}

/// Keeps busy threads from starving a wait for the outside, and spinning ones from rushing the clock past it.
pub fn between_steps() {
    let outside = OUTSIDE.get();
    outside.steps_since_look += 1;
    if (outside.steps_since_look as usize) < waiting::count().max(STEPS_PER_LOOK as usize) {
        return;
    }
    outside.steps_since_look = 0;
    let spinning_since = outside.spinning_since.take();
    let is_real = reach() == Reach::Outside;
    if waiting::look_again() || (is_real && process::let_children_settle(waiting::look_again)) {
        return;
    }
    if (is_real || is_polled()) && model().spins_in_a_row() >= STEPS_PER_LOOK {
        if let Some((then, really_then)) = spinning_since {
            let ahead = (model().now() - then).saturating_sub(real_time() - really_then);
            wait_for_real(ahead.min(POLLING_SLEEP), false, || false);
        }
        OUTSIDE.get().spinning_since = Some((model().now(), real_time()));
    }
    hooks::set(hooks::IO, waiting::any_beyond_sight() || is_polled());
}

/// No thread can run before `deadline`. Waits for real if something outside may change that.
/// False means that time may be skipped to the deadline, or without one that this is a deadlock.
pub fn idle(deadline: u64, signals_expected: bool) -> bool {
    let reach = reach();
    // Whatever we do to what is inside is noticed at once, as long as we see every call.
    let look = reach != Reach::Inside || deadline == NEVER || !kernel::is_trapping();
    if look && (waiting::look_again() || (reach == Reach::Outside && process::let_children_settle(waiting::look_again)))
    {
        return true;
    }
    let span = if deadline == NEVER { NEVER } else { deadline.saturating_sub(model().now()) };
    if reach == Reach::Outside || signals_expected {
        return wait_until(deadline, span);
    }
    if deadline == NEVER {
        return if reach == Reach::Open { wait_for_strangers() } else { wait_for_relatives() || wait_for_stragglers() };
    }
    if is_polled() {
        return wait_until(deadline, span.min(POLLING_SLEEP));
    }
    process::before_skipping_time(span, |limit, is_safe| wait_for_real(limit, false, is_safe))
}

fn wait_until(deadline: u64, limit: u64) -> bool {
    note_input();
    let start = real_time();
    let happened = wait_for_real(limit.saturating_sub(OUTSIDE.get().owed), process::is_patient(limit), || false);
    let owed = if happened { OUTSIDE.get().owed + (real_time() - start) } else { 0 };
    OUTSIDE.get().owed = owed % TICK;
    if owed >= TICK {
        time::skip_to(deadline.min(model().now().saturating_add(owed - owed % TICK)));
    }
    happened
}

fn mention_deadlock() {
    let seconds = timespec(SUSPICIOUS).tv_sec;
    end::say(&format!(
        "no thread has run for {seconds} s. This is a deadlock, unless another process is to connect to this one or send it a signal"
    ));
}

fn wait_for_strangers() -> bool {
    wait_until(NEVER, SUSPICIOUS) || {
        mention_deadlock();
        wait_until(NEVER, NEVER)
    }
}

/// A handler may end a wait that is otherwise a deadlock, as when that of `SIGCHLD` writes to the process's own pipe.
fn wait_for_relatives() -> bool {
    let signals = signal::able_to_end_a_wait();
    let is_in_vain = || !process::may_signal(signals);
    for limit in [SUSPICIOUS, NEVER] {
        if is_in_vain() {
            break;
        }
        if limit == NEVER {
            mention_deadlock();
        }
        note_input();
        if wait_for_real(limit, true, is_in_vain) {
            return true;
        }
    }
    signal::has_arrivals()
}

/// The network stack has timers of its own, and must not be the cause of a false deadlock.
fn wait_for_stragglers() -> bool {
    !waiting::is_empty() && loopback::has_bytes_under_way() && wait_for_real(loopback::LONGEST_DELAY, false, || false)
}

/// Says whether a thread can go on or a signal has come, before `limit` is up or `may_stop` holds.
fn wait_for_real(limit: u64, patient: bool, mut may_stop: impl FnMut() -> bool) -> bool {
    let start = real_time();
    let mut bells = Bells::of_waiters();
    let _sign = (patient && bells.are_prompt).then(process::Patience::show);
    let mut nap = if bells.are_prompt && patient { LONGEST_NAP } else { SHORTEST_NAP };
    loop {
        let left = limit.saturating_sub(real_time() - start);
        if hooks::is_set(hooks::SIGNAL) {
            return true;
        }
        if left == 0 || may_stop() {
            return false;
        }
        bells.listen(nap.min(left));
        if waiting::look_again() {
            return true;
        }
        nap = (nap * 2).min(LONGEST_NAP);
    }
}

/// All that the kernel can wake us for.
struct Bells {
    watched: Vec<pollfd>,
    /// The last this many of `watched` are our own descriptors for children.
    children: usize,
    futex: Option<(usize, u32)>,
    /// Whether every wait has its bell here.
    are_prompt: bool,
}

impl Bells {
    fn of_waiters() -> Bells {
        let (mut watched, mut futexes) = (Vec::new(), Vec::new());
        let (mut wants_child, mut are_prompt) = (false, true);
        for waiter in waiting::blocked() {
            match &waiter.awaited {
                Awaited::Descriptors(descriptors) if waiter.reach() != Reach::Inside => watched.extend(descriptors),
                Awaited::Descriptors(_) | Awaited::Done(_) => {}
                Awaited::Condition(condition) => match condition.doorbell {
                    Doorbell::None => are_prompt = false,
                    Doorbell::Child => wants_child = true,
                    Doorbell::Futex { address, expected } => futexes.push((address, expected)),
                },
            }
        }
        // The kernel cannot wait for descriptors and a futex at once.
        let futex = futexes.first().copied().filter(|_| watched.is_empty());
        are_prompt &= futexes.len() <= usize::from(futex.is_some());
        let children = if wants_child && futex.is_none() { process::watch_children() } else { Vec::new() };
        watched.extend(children.iter().map(|&fd| probe::watch(fd, libc::POLLIN)));
        Bells { watched, children: children.len(), futex, are_prompt }
    }

    fn listen(&mut self, nap: u64) {
        if let Some((address, expected)) = self.futex {
            let nap = timespec(nap);
            // SAFETY: the kernel checks the address, and only reads.
            unsafe { raw_syscall!(libc::SYS_futex, address, libc::FUTEX_WAIT, expected, &raw const nap) };
            return;
        }
        let _ = syscall::poll(&mut self.watched, nap);
        // A child that has ended rings for ever, though it may not be the one that is wanted.
        for child in self.watched.iter_mut().rev().take(self.children).filter(|child| child.revents != 0) {
            syscall::close(core::mem::replace(&mut child.fd, -1));
        }
    }
}

impl Drop for Bells {
    fn drop(&mut self) {
        let children = self.watched.iter().rev().take(self.children);
        children.filter(|child| child.fd >= 0).for_each(|child| syscall::close(child.fd));
    }
}
