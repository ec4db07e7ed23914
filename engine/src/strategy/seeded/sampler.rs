//! Runs a policy in phases, so that no thread starves.
//!
//! A priority policy can starve the thread that a polling loop waits for. The policy therefore lasts for one phase, of
//! about twice the expected length of the run. A *fair phase*, a random walk of the same length, follows; then the
//! policy again, with new priorities and for twice as long, and so on. No run takes more than a few times the steps of
//! a fair run, and a race late in the run can still be found.

use super::classes::Classes;
use super::pct::Pct;
use super::policy::{Context, band};
use super::rates::Rates;
use super::stall::{Stall, StallTarget};
use super::trace::{Summary, Trace};
use super::walk::Walk;
use super::{Family, Injector, Parking, Probability, Recipe, Rng, Scale, pos};
use crate::format::facts::Feedback;
use crate::mix;
use crate::model::{ChoiceKind, ThreadId, Threads};
use crate::strategy::{OrHalt, Strategy};

const FAIR_WALK: Walk = Walk { stay: Probability::all_but_one_in(4), early: Probability::one_in(8) };
/// After this many steps, fair phases run threads in bursts to cut the cost of scheduling.
const LONG_RUN: u64 = 1 << 14;
const BURST_BITS: u64 = 8;
/// A step in a burst is cheap, so the fair phases of a long run are this many times as long.
const LONG_FAIR_PHASE: u64 = 4;

/// Steers a policy by holding threads back. When only held threads can run, one of them runs.
pub trait Guide {
    /// Whether this guide ever holds a thread back.
    const STEERS: bool = true;

    /// Whether `id`, which ranks highest, should wait. It is then parked until the guide releases it.
    fn holds(&mut self, _threads: &Threads, _id: ThreadId) -> bool {
        false
    }

    fn spawned(&mut self, _threads: &mut Threads, _child: ThreadId) {}

    /// `id` is about to take its step.
    fn picked(&mut self, _threads: &mut Threads, _id: ThreadId, _held: &mut Parking) {}
}

pub struct Unguided;

impl Guide for Unguided {
    const STEERS: bool = false;
}

#[repr(u8)]
enum Policy {
    Walk(Walk),
    Pct(Pct),
    Pos,
    Classes(Classes),
    Stall(Stall),
}

impl Policy {
    #[inline]
    fn new(family: Family, scale: Scale, target: StallTarget, context: &mut Context) -> Policy {
        match family {
            Family::Uniform | Family::Sticky => {
                let rng = &mut context.rng;
                // Never zero: walks estimate the length of a run, and a busy wait for a timer would inflate that
                // estimate.
                let early = Probability::one_in(rng.among(&[1, 4, 32, 1024]));
                let mean_stay = if family == Family::Sticky { rng.among(&[2, 4, 8, 16, 64]) } else { 1 };
                Policy::Walk(Walk { stay: Probability::all_but_one_in(mean_stay), early })
            }
            Family::Pct | Family::GroupedPct | Family::Places => Policy::Pct(Pct::new(family, scale, context)),
            Family::Pos => Policy::Pos,
            Family::Classes => Policy::Classes(Classes::new(scale, context)),
            Family::Stall => Policy::Stall(Stall::new(target, context)),
        }
    }
}

pub struct Sampler<G> {
    is_released: bool,
    family: Family,
    scale: Scale,
    target: StallTarget,
    policy: Policy,
    context: Context,
    is_fair_phase: bool,
    phase_length: u64,
    /// The count of contested steps (those with more than one candidate) at which this phase ends.
    phase_end: u64,
    burst_start: u64,
    /// The priority given to the thread that yielded last. It decreases, so that threads that yield take turns.
    last_yield_priority: u64,
    /// The [`Summary`] fields of the same names, from earlier phases.
    places: u64,
    has_stalled: bool,
    deferred_timers: Parking,
    held: Parking,
    trace: Trace,
    injector: Injector,
    pub guide: G,
}

impl<G: Guide> Sampler<G> {
    #[inline]
    pub fn new(recipe: Recipe, guide: G) -> Sampler<G> {
        let Recipe { is_released, family, scale, first_phase, target, mut rng, seed } = recipe;
        let mut context = Context { rates: Rates::draw(&mut rng), rng, contested: 0 };
        Sampler {
            is_released,
            family,
            scale,
            target,
            policy: Policy::new(family, scale, target, &mut context),
            context,
            is_fair_phase: false,
            phase_length: first_phase,
            phase_end: first_phase,
            burst_start: 0,
            last_yield_priority: band::HELD,
            places: 0,
            has_stalled: false,
            deferred_timers: Parking::default(),
            held: Parking::default(),
            trace: Trace::default(),
            injector: Injector::new(seed),
            guide,
        }
    }

    /// Continues the run with the policy and the random numbers of another seed.
    pub fn switch_to(&mut self, threads: &mut Threads, recipe: Recipe) {
        let Recipe { family, scale, first_phase, target, mut rng, .. } = recipe;
        self.context = Context { rates: Rates::draw(&mut rng), rng, contested: self.context.contested };
        (self.family, self.scale, self.target, self.is_fair_phase, self.phase_length) =
            (family, scale, target, false, first_phase);
        let policy = Policy::new(family, scale, target, &mut self.context);
        self.begin_phase(threads, policy);
    }

    #[cold]
    fn next_phase(&mut self, threads: &mut Threads) {
        self.is_fair_phase = !self.is_fair_phase;
        let policy = if self.is_fair_phase {
            Policy::Walk(FAIR_WALK)
        } else {
            self.phase_length *= 2;
            Policy::new(self.family, Scale { length: self.phase_length, ..self.scale }, self.target, &mut self.context)
        };
        self.begin_phase(threads, policy);
    }

    fn begin_phase(&mut self, threads: &mut Threads, policy: Policy) {
        (self.places, self.has_stalled) = (self.places(), self.has_stalled());
        self.policy = policy;
        let stretch = if self.is_fair_phase && threads.steps > LONG_RUN { LONG_FAIR_PHASE } else { 1 };
        self.phase_end = self.context.contested.saturating_add(self.phase_length.saturating_mul(stretch));
        self.held.release_all(threads);
        self.deferred_timers.release_all(threads);
        for id in threads.ids() {
            if !threads[id].finished {
                self.admit(threads, id);
            }
        }
    }

    fn places(&self) -> u64 {
        if let Policy::Pct(pct) = &self.policy { self.places.max(pct.places()) } else { self.places }
    }

    fn has_stalled(&self) -> bool {
        self.has_stalled || matches!(&self.policy, Policy::Stall(stall) if stall.has_hit())
    }

    #[inline]
    fn admit(&mut self, threads: &mut Threads, id: ThreadId) {
        match &mut self.policy {
            // Equal priorities cost the least to keep in order.
            Policy::Walk(_) => threads.set_priority(id, 0),
            Policy::Pct(pct) => pct.admit(threads, id, &mut self.context),
            Policy::Pos => pos::rank(threads, id, &mut self.context),
            Policy::Classes(classes) => classes.rank(threads, id, &mut self.context),
            Policy::Stall(stall) => stall.rank(threads, id, &mut self.context),
        }
    }

    #[inline(always)]
    fn next(&mut self, threads: &mut Threads) -> ThreadId {
        let me = threads.current();
        if threads.candidate_count() == 1 && threads.is_candidate(me) { me } else { self.decide(threads) }
    }

    #[inline(never)]
    fn pick_in_short_run(&mut self, threads: &mut Threads) -> OrHalt<ThreadId> {
        let id = self.next(threads);
        self.trace.step(&threads[id]);
        self.guide.picked(threads, id, &mut self.held);
        Ok(id)
    }

    /// In a fair phase a thread runs for up to 256 steps, drawn on a log scale.
    #[inline(never)]
    fn pick_in_long_run(&mut self, threads: &mut Threads) -> OrHalt<ThreadId> {
        if threads.is_in_time_slice() && threads.could_go_on() {
            return Ok(threads.current());
        }
        if self.is_fair_phase {
            let burst_end = core::mem::take(&mut threads.time_slice.until).min(threads.steps);
            self.context.contested += burst_end.saturating_sub(self.burst_start);
        }
        let id = self.next(threads);
        self.trace.pick_in_long_run(&threads[id], threads.steps);
        self.guide.picked(threads, id, &mut self.held);
        threads.time_slice.while_alone = !G::STEERS;
        if self.is_fair_phase && !G::STEERS {
            let longest = 1 << self.context.rng.below(BURST_BITS + 1);
            self.burst_start = threads.steps + 1;
            threads.time_slice.until = self.burst_start + self.context.rng.below(longest);
        }
        Ok(id)
    }

    #[inline(always)]
    fn decide(&mut self, threads: &mut Threads) -> ThreadId {
        self.context.contested += u64::from(threads.candidate_count() > 1);
        if self.context.contested > self.phase_end {
            self.next_phase(threads);
        }
        let (me, context) = (threads.current(), &mut self.context);
        match &mut self.policy {
            Policy::Walk(walk) => return threads.within_bound(walk.pick(threads, &mut context.rng)),
            _ if threads[me].finished => {}
            Policy::Pct(pct) => pct.announced(threads, me, context),
            Policy::Pos => pos::rank(threads, me, context),
            Policy::Classes(classes) => classes.announced(threads, me, context),
            Policy::Stall(stall) => stall.rank(threads, me, context),
        }
        if threads.is_yielding() && context.rng.hits(context.rates.demote_on_yield) {
            self.last_yield_priority -= 1;
            threads.set_priority(me, self.last_yield_priority.max(band::YIELDED));
        }
        let id = self.best(threads);
        let id = threads.within_bound(id);
        match &mut self.policy {
            Policy::Pos => pos::redraw_conflicting(threads, id, &mut self.context),
            Policy::Pct(pct) => pct.picked(threads, id),
            Policy::Walk(_) | Policy::Classes(_) | Policy::Stall(_) => {}
        }
        id
    }

    /// The candidate of highest priority that is neither a deferred timer nor held back by the guide.
    #[inline(always)]
    fn best(&mut self, threads: &mut Threads) -> ThreadId {
        let has_early = threads.runnable_count() != threads.candidate_count();
        if G::STEERS || has_early || !self.deferred_timers.threads().is_empty() {
            self.best_unheld(threads)
        } else {
            threads.top()
        }
    }

    #[inline(never)]
    fn best_unheld(&mut self, threads: &mut Threads) -> ThreadId {
        if !self.deferred_timers.threads().is_empty() {
            self.restore_deferred(threads, 2);
        }
        loop {
            let id = threads.top();
            let Context { rng, rates, .. } = &mut self.context;
            if threads[id].priority() == band::DEFERRED_TIMER && self.deferred_timers.contains(id) {
                self.restore_deferred(threads, usize::MAX);
                if threads.top() == id && self.deferred_timers.contains(id) {
                    return threads.unpreempted();
                }
            } else if threads.is_early(id) && !rng.hits(rates.early) {
                self.deferred_timers.park(threads, id, band::DEFERRED_TIMER);
            } else if threads[id].priority() >= band::LOWERED && self.guide.holds(threads, id) {
                self.held.park(threads, id, band::within(band::HELD, rng.word()));
            } else {
                self.held.release(threads, id);
                self.deferred_timers.release(threads, id);
                return id;
            }
        }
    }

    /// Restores the priority of deferred threads that can now run without an early timeout. Each call checks at most
    /// `limit` of them, in rotation.
    fn restore_deferred(&mut self, threads: &mut Threads, limit: usize) {
        let count = self.deferred_timers.threads().len();
        let end = if count <= limit { count } else { limit + threads.steps as usize % (count - limit + 1) };
        for position in (end.saturating_sub(limit)..end).rev() {
            let (id, _) = self.deferred_timers.threads()[position];
            if threads.is_runnable(id) || threads[id].finished {
                self.deferred_timers.release(threads, id);
            }
        }
    }
}

impl<G: Guide> Strategy for Sampler<G> {
    fn begin(&mut self, threads: &mut Threads) {
        threads.has_per_wait_candidates = self.is_released;
        self.admit(threads, threads.current());
    }

    fn spawned(&mut self, threads: &mut Threads, child: ThreadId) {
        self.admit(threads, child);
        self.guide.spawned(threads, child);
    }

    #[inline]
    fn pick(&mut self, threads: &mut Threads) -> OrHalt<ThreadId> {
        if threads.steps > LONG_RUN { self.pick_in_long_run(threads) } else { self.pick_in_short_run(threads) }
    }

    fn choose(&mut self, threads: &mut Threads, choice: ChoiceKind, options: u32) -> OrHalt<u32> {
        let answer = if choice.is_fault() {
            self.injector.answer((threads.probes.call_site)(), options)
        } else {
            self.context.rates.answer(threads, &mut self.context.rng, choice, options)
        };
        self.trace.answer(&threads[threads.current()], answer);
        Ok(answer)
    }

    fn finish(&mut self, _threads: &mut Threads) -> OrHalt<Feedback> {
        let (fingerprint, contested) = (self.trace.fingerprint, self.context.contested);
        let faults = self.injector.summary();
        Ok(Summary { fingerprint, contested, places: self.places(), has_stalled: self.has_stalled(), faults }.into())
    }

    fn forked(&mut self, _threads: &mut Threads, process: &[u32]) {
        // Only the last rank is the same whether or not a shell has started the program.
        let process = if self.is_released { process } else { &process[process.len().saturating_sub(1)..] };
        let entropy = process.iter().fold(self.context.rng.word(), |state, &rank| mix(state, rank.into()));
        self.context.rng = Rng::new(entropy);
        self.trace = Trace::default();
        self.injector.forked(process);
    }
}
