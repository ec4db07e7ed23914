//! Which probed accesses are scheduling points.
//!
//! Every locked instruction is one. Machine code does not say which plain accesses are atomic or shared, so a seed
//! goes by counts: a thread's first visits to an instruction are points, and later ones ever more rarely.

use alloc::vec::Vec;
use core::ptr::NonNull;

use unthread_engine::format::channel::fact;
use unthread_engine::model::{OpKind, ThreadId};
use unthread_engine::{Map, Set};
use unthread_rewriter::probe::{Kind, UNKNOWN_ADDRESS};

use super::{freed, sharing};
use crate::cx::Cx;
use crate::processes;
use crate::sched::{channel, entry, mappings, me, op, step, task};
use crate::sys::address_space::STACKS;
use crate::sys::user::User;
use crate::sys::{arch, main_stack};

/// So many visits of a thread to an instruction are all points.
const DENSE_VISITS: u32 = 16;
/// Up to so many, the powers of two are. From then on the probe lets ever more visits pass without calling us.
const COUNTED_VISITS: u32 = 64;
/// It lets at most two to this power pass.
const LONGEST_GAP: u32 = 20;

#[derive(Clone, Copy)]
pub struct Access {
    pub kind: Kind,
    pub address: u64,
    pub size: u64,
    /// The address of the original instruction.
    pub instruction: u64,
}

impl Access {
    /// Whether the instruction uses something that has no one address: the processor's clock or its random numbers, or
    /// the memory at [`UNKNOWN_ADDRESS`].
    pub fn is_opaque(&self) -> bool {
        self.kind == Kind::Read && self.size == 0 && matches!(self.address, 0 | UNKNOWN_ADDRESS)
    }
}

/// How many more visits to one instruction pass before its probe calls the hook. All threads share it.
#[derive(Clone, Copy)]
pub struct Countdown(NonNull<i32>);

impl Countdown {
    /// # Safety
    /// `address` must be that of a probe's countdown.
    #[inline(always)]
    pub unsafe fn reset(address: u64) -> Countdown {
        // SAFETY: the caller's promise.
        let countdown = Countdown(unsafe { NonNull::new_unchecked(address as *mut i32) });
        countdown.set(0);
        countdown
    }

    #[inline(always)]
    pub fn word(self) -> User<i32> {
        // SAFETY: as in `set`, since `prebuilt::unmute` too comes before any file is unloaded.
        unsafe { User::at(self.0.as_ptr() as usize) }
    }

    #[inline(always)]
    fn set(self, visits: i32) {
        // SAFETY: the countdown is mapped, as `Visits::wind_back` comes before any file is unloaded.
        unsafe { self.0.write(visits) }
    }
}

pub struct Visits {
    counts: Map<(ThreadId, u64), u32>,
    /// The countdowns that may not be zero.
    running: Vec<Countdown>,
    /// By thread: its stack pointer when it last made a thread, which may have been told of the frames above.
    shown_from: Vec<u64>,
    /// The words of stacks that other threads than their owners have used.
    visited_stacks: Set<u64>,
}

impl Default for Visits {
    fn default() -> Visits {
        // Growing from nothing would take a tenth of a short run.
        let counts = Map::with_capacity_and_hasher(112, Default::default());
        Visits { counts, running: Vec::new(), shown_from: Vec::new(), visited_stacks: Set::default() }
    }
}

impl Visits {
    /// The running thread has made another, whose first visits must not pass unseen.
    pub fn spawned(&mut self) {
        self.shown_from.resize(self.shown_from.len().max(me().index() + 1), u64::MAX);
        self.shown_from[me().index()] = entry().stack as u64;
        self.wind_back();
    }

    /// Lets the visits to an instruction pass unseen.
    pub fn mute(&mut self, countdown: Countdown) {
        countdown.set(i32::MAX);
        self.running.push(countdown);
    }

    pub fn wind_back(&mut self) {
        self.running.drain(..).for_each(|countdown| countdown.set(0));
    }

    /// Counts a visit, and says whether it is a point. `own` is the running thread's stack and TLS.
    #[inline(always)]
    fn count(&mut self, access: Access, countdown: Option<Countdown>, own: core::ops::Range<u64>) -> bool {
        let count = self.counts.entry((me(), access.instruction)).or_default();
        *count = count.saturating_add(1);
        let count = *count;
        if let Some(countdown) = countdown.filter(|_| count >= COUNTED_VISITS) {
            countdown.set(1 << (count - COUNTED_VISITS + COUNTED_VISITS.ilog2()).min(LONGEST_GAP));
            self.running.push(countdown);
        }
        let word = access.address / 8;
        if own.contains(&access.address) {
            let is_shown = self.shown_from.get(me().index()).is_some_and(|&shown| access.address >= shown);
            // Unoptimised code reads its local variables all the time.
            let may_be_shared = is_shown && (access.kind != Kind::Read || count > DENSE_VISITS);
            if !may_be_shared && !self.visited_stacks.contains(&word) {
                return false;
            }
        } else if [STACKS, main_stack::extent()].iter().any(|stacks| stacks.contains(&(access.address as usize))) {
            self.visited_stacks.insert(word);
        }
        count <= DENSE_VISITS || count.is_power_of_two() || count > COUNTED_VISITS && countdown.is_some()
    }
}

#[inline]
pub fn on_access(cx: &mut Cx, access: Access, countdown: Option<Countdown>) {
    if cx.switching.sites.is_some() {
        return sharing::on_access(cx, access);
    }
    let is_point = countdown.is_none() || is_counted_point(cx, access, countdown);
    if is_point && (super::has_rivals(cx) || is_between_processes(cx, access)) {
        take_steps(cx, access);
    }
    freed::check(cx, access);
}

/// Counts a visit to a plain access, or to a call of glibc, which has no countdown.
#[inline(always)]
pub fn is_counted_point(cx: &mut Cx, access: Access, countdown: Option<Countdown>) -> bool {
    let stack = task::stack_bounds(cx, me());
    let end = if me() == ThreadId::MAIN { stack.end } else { cx.tasks[me()].descriptor.area().end };
    cx.visits.get_or_insert_default().count(access, countdown, stack.start as u64..end as u64)
}

/// Whether another process could use this memory first.
#[inline]
pub fn is_between_processes(cx: &Cx, access: Access) -> bool {
    processes::is_contended() && mappings::is_shared(cx, access.address as usize)
}

/// Returns when the access may happen.
pub fn take_steps(cx: &mut Cx, Access { kind, address, size, .. }: Access) {
    let point = |cx: &mut Cx, kind| step::point(cx, op(kind, address).with(size));
    cx.switching.has_stepped = true;
    match kind {
        Kind::Locked => {
            channel::note(fact::ATOMICS_DIFFER);
            point(cx, OpKind::Update);
        }
        Kind::Read => point(cx, OpKind::Read),
        // Another processor can write between the two halves of `add [counter], 1`, and its write is then lost.
        Kind::Modify if size <= 8 => {
            point(cx, OpKind::Read);
            let read = arch::try_load(address, size);
            point(cx, OpKind::Write);
            if let Some(read) = read.filter(|&read| arch::try_load(address, size).is_some_and(|now| now != read)) {
                let bytes = read.to_le_bytes().into_iter().zip(address as usize..).take(size as usize);
                // SAFETY: the program's instruction is about to write these bytes.
                bytes.for_each(|(byte, at)| unsafe { User::at(at) }.write(byte));
            }
        }
        _ => point(cx, OpKind::Write),
    }
}
