//! Walks up the lattice of cuts, with two levels in memory.

use super::circuit::{Circuit, set_bit};
use super::columns::Columns;
use super::level::Level;
use super::width::{TooWide, WidthGuard};
use super::{Cut, Event, Formula, Trace};

#[derive(Clone, Debug)]
pub struct Outcome {
    /// The value of the formula in the full cut.
    pub verdict: bool,
    pub cuts: u64,
    /// The most cuts in one level.
    pub width: usize,
    /// For an `EP` that holds or an `AH` that fails, negated or not: a cut
    /// with the fewest events that shows it.
    pub witness: Option<Cut>,
    /// The formula's propositions that the trace never mentions, sorted.
    pub unmentioned: Vec<String>,
}

/// Judges a formula over all executions equivalent to the trace.
pub fn check(trace: &Trace, formula: &Formula, max_width: usize) -> Result<Outcome, TooWide> {
    Sweep::new(trace, formula, max_width).finish()
}

/// `check`, one level at a time. Cuts are numbered from 0 within their level.
pub struct Sweep<'a> {
    trace: &'a Trace,
    formula: &'a Formula,
    columns: Columns<'a>,
    circuit: Circuit<'a>,
    guard: WidthGuard,
    level: Level,
    spare: Level,
    row: Vec<u64>,
    holds: Vec<bool>,
    depth: usize,
    cuts: u64,
    widest: usize,
    witness: Option<Cut>,
}

impl<'a> Sweep<'a> {
    /// Starts at the level of the initial cut.
    pub fn new(trace: &'a Trace, formula: &'a Formula, max_width: usize) -> Self {
        let (columns, circuit) = (Columns::new(trace, formula), Circuit::new(formula));
        let mut row = vec![0; columns.key_words + circuit.words];
        let inputs = &mut row[columns.key_words..];
        circuit.mark_initial(inputs);
        columns.initial_bits().for_each(|bit| set_bit(inputs, bit));
        let mut sweep = Self {
            trace,
            formula,
            guard: WidthGuard::new(max_width, row.len()),
            level: Level::new(columns.key_words, circuit.words),
            spare: Level::new(columns.key_words, circuit.words),
            columns,
            circuit,
            row,
            holds: Vec::new(),
            depth: 0,
            cuts: 0,
            widest: 0,
            witness: None,
        };
        sweep.level.merge(&sweep.row);
        sweep.evaluate_level();
        sweep
    }

    /// Moves up one level, unless this is the last. `edge` gets each cut of
    /// the old level with an event and the cut of the new level that it leads to.
    pub fn advance(&mut self, mut edge: impl FnMut(usize, Event<'a>, usize)) -> Result<bool, TooWide> {
        if self.depth == self.trace.len() {
            return Ok(false);
        }
        self.guard.look_ahead(self.depth + 1, self.cuts, self.trace)?;
        self.spare.reset(self.level.len());
        for from in 0..self.level.len() {
            self.row.copy_from_slice(self.level.row(from));
            self.columns.successors(&mut self.row, |event, row| {
                edge(from, self.trace.event(event), self.spare.merge(row));
            });
            self.guard.admit(self.spare.len(), self.trace)?;
        }
        std::mem::swap(&mut self.level, &mut self.spare);
        self.depth += 1;
        self.evaluate_level();
        Ok(true)
    }

    fn evaluate_level(&mut self) {
        self.holds.clear();
        for index in 0..self.level.len() {
            let (key, bits) = self.level.parts_mut(index);
            self.columns.label(key, bits);
            let truth = self.circuit.evaluate(bits);
            self.holds.push(truth.formula);
            if self.witness.is_none() && truth.sought {
                self.witness = Some(self.columns.cut(key));
            }
        }
        self.cuts += self.level.len() as u64;
        self.widest = self.widest.max(self.level.len());
    }

    /// The number of cuts in this level.
    pub fn width(&self) -> usize {
        self.level.len()
    }

    pub fn cut(&self, index: usize) -> Cut {
        self.columns.cut(self.level.row(index))
    }

    pub fn holds(&self, index: usize) -> bool {
        self.holds[index]
    }

    pub fn find(&self, counts: &[u32]) -> Option<usize> {
        (0..self.width()).find(|&index| self.columns.has_counts(self.level.row(index), counts))
    }

    /// Runs through the remaining levels.
    pub fn finish(mut self) -> Result<Outcome, TooWide> {
        while self.advance(|_, _, _| {})? {}
        let absent = self.formula.propositions.iter().filter(|&(_, &bit)| !self.columns.mentioned[bit]);
        let mut unmentioned: Vec<_> = absent.map(|(name, _)| name.clone()).collect();
        unmentioned.sort();
        Ok(Outcome { verdict: self.holds[0], cuts: self.cuts, width: self.widest, witness: self.witness, unmentioned })
    }
}
