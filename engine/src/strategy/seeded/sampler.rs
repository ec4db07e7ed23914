//! A policy made safe for any program.
//!
//! A ranking can starve the thread that a polling loop waits for. So it lasts only for a phase, of
//! about twice the expected run. A fair walk as long follows, then a new ranking for twice that, and
//! so on. No run takes more than a few times the steps of a fair one, and a late window stays in reach.
//! In a long run the walk goes in bursts, and lasts longer.

use super::classes::Classes;
use super::pct::Pct;
use super::policy::{Context, band};
use super::stall::{Aim, Stall};
use super::temper::Temper;
use super::trace::{Summary, Trace};
use super::walk::Walk;
use super::{Dice, Family, Odds, Parking, Recipe, Scale, pos};
use crate::mix;
use crate::model::{Board, ThreadId};
use crate::strategy::{Choice, Feedback, Question, Strategy};

const RELIEF: Walk = Walk { stay: Odds::all_but_one_in(4), early: Odds::one_in(8) };
/// After so many steps, the cost of a pick matters more than its care.
const LONG_RUN: u64 = 1 << 14;
const BURST_BITS: u64 = 8;
/// A step in a burst costs a fraction of a ranked one, so a long run's relief has this many times the steps.
const LONG_RELIEF: u64 = 4;

/// Steers a ranking by keeping threads back. When only such threads can run, one does.
pub trait Guide {
    /// Whether it ever holds a thread.
    const STEERS: bool = true;

    /// Whether `id`, which ranks highest, should wait. It is then parked until the guide releases it.
    fn holds(&mut self, _board: &Board, _id: ThreadId) -> bool {
        false
    }

    fn spawned(&mut self, _board: &mut Board, _child: ThreadId) {}

    /// `id` is about to take its step.
    fn picked(&mut self, _board: &mut Board, _id: ThreadId, _held: &mut Parking) {}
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
    fn new(family: Family, scale: Scale, aim: Aim, context: &mut Context) -> Policy {
        match family {
            Family::Uniform | Family::Sticky => {
                let dice = &mut context.dice;
                // Never zero: a walk's length is the measure of a run, and must not be that of a busy wait for a timer.
                let early = Odds::one_in(dice.among(&[1, 4, 32, 1024]));
                let spell = if family == Family::Sticky { dice.among(&[2, 4, 8, 16, 64]) } else { 1 };
                Policy::Walk(Walk { stay: Odds::all_but_one_in(spell), early })
            }
            Family::Pct | Family::Cohorts | Family::Places => Policy::Pct(Pct::new(family, scale, context)),
            Family::Pos => Policy::Pos,
            Family::Classes => Policy::Classes(Classes::new(scale, context)),
            Family::Stall => Policy::Stall(Stall::new(aim, context)),
        }
    }
}

pub struct Sampler<G> {
    family: Family,
    scale: Scale,
    aim: Aim,
    policy: Policy,
    context: Context,
    is_relief: bool,
    phase_length: u64,
    /// In contested steps.
    phase_end: u64,
    burst_start: u64,
    /// The priority of the latest thread that gave way.
    back: u64,
    /// What the policies of earlier phases have seen.
    places: u64,
    has_stalled: bool,
    snoozed: Parking,
    held: Parking,
    trace: Trace,
    pub guide: G,
}

impl<G: Guide> Sampler<G> {
    #[inline]
    pub fn new(recipe: Recipe, guide: G) -> Sampler<G> {
        let Recipe { family, scale, patience, aim, mut dice } = recipe;
        let mut context = Context { temper: Temper::draw(&mut dice), dice, contested: 0 };
        Sampler {
            family,
            scale,
            aim,
            policy: Policy::new(family, scale, aim, &mut context),
            context,
            is_relief: false,
            phase_length: patience,
            phase_end: patience,
            burst_start: 0,
            back: band::HELD,
            places: 0,
            has_stalled: false,
            snoozed: Parking::default(),
            held: Parking::default(),
            trace: Trace::default(),
            guide,
        }
    }

    /// Goes on from here as another seed says.
    pub fn switch_to(&mut self, board: &mut Board, recipe: Recipe) {
        let Recipe { family, scale, patience, aim, mut dice } = recipe;
        self.context = Context { temper: Temper::draw(&mut dice), dice, contested: self.context.contested };
        (self.family, self.scale, self.aim, self.is_relief, self.phase_length) = (family, scale, aim, false, patience);
        let policy = Policy::new(family, scale, aim, &mut self.context);
        self.begin_phase(board, policy);
    }

    #[cold]
    fn next_phase(&mut self, board: &mut Board) {
        self.is_relief = !self.is_relief;
        let policy = if self.is_relief {
            Policy::Walk(RELIEF)
        } else {
            self.phase_length *= 2;
            Policy::new(self.family, Scale { length: self.phase_length, ..self.scale }, self.aim, &mut self.context)
        };
        self.begin_phase(board, policy);
    }

    fn begin_phase(&mut self, board: &mut Board, policy: Policy) {
        (self.places, self.has_stalled) = (self.places(), self.has_stalled());
        self.policy = policy;
        let stretch = if self.is_relief && board.steps > LONG_RUN { LONG_RELIEF } else { 1 };
        self.phase_end = self.context.contested.saturating_add(self.phase_length.saturating_mul(stretch));
        self.held.release_all(board);
        self.snoozed.release_all(board);
        for id in board.ids() {
            if !board[id].finished {
                self.admit(board, id);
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
    fn admit(&mut self, board: &mut Board, id: ThreadId) {
        match &mut self.policy {
            // Equal priorities cost the least to keep in order.
            Policy::Walk(_) => board.set_priority(id, 0),
            Policy::Pct(pct) => pct.admit(board, id, &mut self.context),
            Policy::Pos => pos::rank(board, id, &mut self.context),
            Policy::Classes(classes) => classes.rank(board, id, &mut self.context),
            Policy::Stall(stall) => stall.rank(board, id, &mut self.context),
        }
    }

    #[inline(always)]
    fn next(&mut self, board: &mut Board) -> ThreadId {
        let me = board.current();
        if board.candidate_count() == 1 && board.is_candidate(me) { me } else { self.decide(board) }
    }

    #[inline(never)]
    fn pick_in_short_run(&mut self, board: &mut Board) -> Choice<ThreadId> {
        let id = self.next(board);
        self.trace.step(&board[id]);
        self.guide.picked(board, id, &mut self.held);
        Ok(id)
    }

    /// Here a relief goes in bursts, whose lengths are of every order of magnitude up to a limit.
    #[inline(never)]
    fn pick_in_long_run(&mut self, board: &mut Board) -> Choice<ThreadId> {
        if board.is_leased() && board.could_go_on() {
            return Ok(board.current());
        }
        if self.is_relief {
            let burst_end = core::mem::take(&mut board.lease.until).min(board.steps);
            self.context.contested += burst_end.saturating_sub(self.burst_start);
        }
        let id = self.next(board);
        self.trace.pick_in_long_run(&board[id], board.steps);
        self.guide.picked(board, id, &mut self.held);
        board.lease.while_alone = !G::STEERS;
        if self.is_relief && !G::STEERS {
            let longest = 1 << self.context.dice.below(BURST_BITS + 1);
            self.burst_start = board.steps + 1;
            board.lease.until = self.burst_start + self.context.dice.below(longest);
        }
        Ok(id)
    }

    #[inline(always)]
    fn decide(&mut self, board: &mut Board) -> ThreadId {
        self.context.contested += u64::from(board.candidate_count() > 1);
        if self.context.contested > self.phase_end {
            self.next_phase(board);
        }
        let (me, context) = (board.current(), &mut self.context);
        match &mut self.policy {
            Policy::Walk(walk) => return walk.pick(board, &mut context.dice),
            _ if board[me].finished => {}
            Policy::Pct(pct) => pct.announced(board, me, context),
            Policy::Pos => pos::rank(board, me, context),
            Policy::Classes(classes) => classes.announced(board, me, context),
            Policy::Stall(stall) => stall.rank(board, me, context),
        }
        if board.is_yielding() && context.dice.hits(context.temper.give_way) {
            self.back -= 1;
            board.set_priority(me, self.back.max(band::GAVE_WAY));
        }
        let id = self.best(board);
        match &mut self.policy {
            Policy::Pos => pos::redraw_rivals(board, id, &mut self.context),
            Policy::Pct(pct) => pct.picked(board, id),
            Policy::Walk(_) | Policy::Classes(_) | Policy::Stall(_) => {}
        }
        id
    }

    /// The candidate of highest priority that neither the temper nor the guide keeps back.
    #[inline(always)]
    fn best(&mut self, board: &mut Board) -> ThreadId {
        let has_early = board.runnable_count() != board.candidate_count();
        if G::STEERS || has_early || !self.snoozed.threads().is_empty() { self.best_unheld(board) } else { board.top() }
    }

    #[inline(never)]
    fn best_unheld(&mut self, board: &mut Board) -> ThreadId {
        if !self.snoozed.threads().is_empty() {
            self.rouse(board, 2);
        }
        loop {
            let id = board.top();
            let Context { dice, temper, .. } = &mut self.context;
            if board[id].priority() == band::SNOOZED && self.snoozed.contains(id) {
                self.rouse(board, usize::MAX);
                if board.top() == id && self.snoozed.contains(id) {
                    return board.unpreempted();
                }
            } else if board.is_early(id) && !dice.hits(temper.early) {
                self.snoozed.park(board, id, band::SNOOZED);
            } else if board[id].priority() >= band::LOWERED && self.guide.holds(board, id) {
                self.held.park(board, id, band::within(band::HELD, dice.word()));
            } else {
                self.held.release(board, id);
                self.snoozed.release(board, id);
                return id;
            }
        }
    }

    /// Gives snoozed threads their rank back once they can run anyway. It looks at `limit` of them, in turn.
    fn rouse(&mut self, board: &mut Board, limit: usize) {
        let count = self.snoozed.threads().len();
        let end = if count <= limit { count } else { limit + board.steps as usize % (count - limit + 1) };
        for place in (end.saturating_sub(limit)..end).rev() {
            let (id, _) = self.snoozed.threads()[place];
            if board.is_runnable(id) || board[id].finished {
                self.snoozed.release(board, id);
            }
        }
    }
}

impl<G: Guide> Strategy for Sampler<G> {
    fn begin(&mut self, board: &mut Board) {
        self.admit(board, board.current());
    }

    fn spawned(&mut self, board: &mut Board, child: ThreadId) {
        self.admit(board, child);
        self.guide.spawned(board, child);
    }

    #[inline]
    fn pick(&mut self, board: &mut Board) -> Choice<ThreadId> {
        if board.steps > LONG_RUN { self.pick_in_long_run(board) } else { self.pick_in_short_run(board) }
    }

    fn choose(&mut self, board: &mut Board, question: Question, options: u32) -> Choice<u32> {
        let answer = self.context.temper.answer(board, &mut self.context.dice, question, options);
        self.trace.answer(&board[board.current()], answer);
        Ok(answer)
    }

    fn finish(&mut self, _board: &mut Board) -> Choice<Feedback> {
        let (fingerprint, contested) = (self.trace.fingerprint, self.context.contested);
        Ok(Summary { fingerprint, contested, places: self.places(), has_stalled: self.has_stalled() }.into())
    }

    fn forked(&mut self, _board: &mut Board, process: &[u32]) {
        let entropy = process.iter().fold(self.context.dice.word(), |state, &rank| mix(state, rank.into()));
        self.context.dice = Dice::new(entropy);
        self.trace = Trace::default();
    }
}
