//! A trace laid out by process, for the two questions asked of every cut:
//! which events can come next, and which propositions hold.

use super::circuit::set_bit;
use super::{Cut, Formula, Trace};

const NONE: u32 = u32::MAX;

/// A process after some number of its events.
#[derive(Clone, Copy)]
struct Position {
    /// Which of the formula's first 64 propositions the process contributes.
    propositions: u64,
    /// The event that set those propositions.
    label: u32,
    /// The next event, if this process is the one participant that proposes it.
    proposal: u32,
    /// Whether that event has no other participant to wait for.
    alone: bool,
}

/// Where a process has its count in a cut's key, and its positions.
#[derive(Clone, Copy)]
struct Column {
    word: usize,
    shift: u32,
    mask: u64,
    start: usize,
}

impl Column {
    #[inline]
    fn count(&self, key: &[u64]) -> u32 {
        (key[self.word] >> self.shift & self.mask) as u32
    }
}

pub(super) struct Columns<'a> {
    trace: &'a Trace,
    formula: &'a Formula,
    pub key_words: usize,
    columns: Vec<Column>,
    positions: Vec<Position>,
    /// A lock is a process too, but is in neither of these lists, and so costs a cut no time.
    proposing: Vec<Column>,
    labelled: Vec<Column>,
    /// For each of the formula's propositions, whether the trace has it.
    pub mentioned: Vec<bool>,
}

impl<'a> Columns<'a> {
    pub fn new(trace: &'a Trace, formula: &'a Formula) -> Self {
        let (mut word, mut shift, mut start) = (0, 0, 0);
        let mut columns = Vec::with_capacity(trace.processes());
        for &length in &trace.lengths {
            let bits = u32::BITS - length.leading_zeros();
            if shift + bits.max(1) > 64 {
                (word, shift) = (word + 1, 0);
            }
            columns.push(Column { word, shift, mask: (1 << bits) - 1, start });
            shift += bits;
            start += length as usize + 1;
        }
        let mut this = Self {
            trace,
            formula,
            key_words: word + 1,
            columns,
            positions: vec![Position { propositions: 0, label: NONE, proposal: NONE, alone: false }; start],
            proposing: Vec::new(),
            labelled: Vec::new(),
            mentioned: vec![false; formula.propositions.len()],
        };
        this.place_events();
        this
    }

    fn place_events(&mut self) {
        let mut proposes = vec![false; self.columns.len()];
        let mut is_labelled = proposes.clone();
        self.initial_bits().for_each(|bit| self.mentioned[bit] = true);
        for &number in &self.trace.order {
            let event = self.trace.event(number);
            let (mut propositions, mut matters) = (0, false);
            for bit in self.bits_of(number) {
                self.mentioned[bit] = true;
                propositions |= 1u64.unbounded_shl(bit as u32);
                matters = true;
            }
            let participants = event.participants();
            let proposer =
                participants.iter().find(|p| proposes[p.process as usize]).unwrap_or(&participants[0]).process;
            proposes[proposer as usize] = true;
            for participant in participants {
                let at = self.columns[participant.process as usize].start + participant.rank as usize;
                self.positions[at + 1] = match event.propositions() {
                    Some(_) => Position { propositions, label: number, proposal: NONE, alone: false },
                    None => self.positions[at],
                };
                if participant.process == proposer {
                    self.positions[at].proposal = number;
                    self.positions[at].alone = participants.len() == 1;
                }
                is_labelled[participant.process as usize] |= matters;
            }
        }
        let chosen = |flags: Vec<bool>| {
            self.columns.iter().zip(flags).filter_map(|(column, flag)| flag.then_some(*column)).collect()
        };
        (self.proposing, self.labelled) = (chosen(proposes), chosen(is_labelled));
    }

    fn bits_of(&self, event: u32) -> impl Iterator<Item = usize> + use<'a> {
        let known = &self.formula.propositions;
        self.trace.event(event).propositions().into_iter().flatten().filter_map(|name| known.get(name).copied())
    }

    pub fn initial_bits(&self) -> impl Iterator<Item = usize> + use<'a> {
        let known = &self.formula.propositions;
        self.trace.initial.iter().filter_map(|name| known.get(name).copied())
    }

    #[inline]
    fn position(&self, column: &Column, key: &[u64]) -> &Position {
        &self.positions[column.start + column.count(key) as usize]
    }

    /// Calls `visit` with each event that extends the cut, and with `row` changed to the cut that it gives.
    #[inline]
    pub fn successors(&self, row: &mut [u64], mut visit: impl FnMut(u32, &[u64])) {
        for column in &self.proposing {
            let Position { proposal: event, alone, .. } = *self.position(column, row);
            if event == NONE {
                continue;
            }
            if alone {
                row[column.word] += 1 << column.shift;
                visit(event, row);
                row[column.word] -= 1 << column.shift;
                continue;
            }
            let participants = self.trace.participants_of(event);
            let columns = participants.iter().map(|participant| &self.columns[participant.process as usize]);
            if columns.clone().zip(participants).all(|(column, participant)| column.count(row) == participant.rank) {
                columns.clone().for_each(|column| row[column.word] += 1 << column.shift);
                visit(event, row);
                columns.for_each(|column| row[column.word] -= 1 << column.shift);
            }
        }
    }

    /// Sets the bits of the propositions that the processes contribute to the cut.
    #[inline]
    pub fn label(&self, key: &[u64], bits: &mut [u64]) {
        for column in &self.labelled {
            let position = self.position(column, key);
            bits[0] |= position.propositions;
            if self.mentioned.len() > 64 && position.label != NONE {
                self.bits_of(position.label).for_each(|bit| set_bit(bits, bit));
            }
        }
    }

    pub fn has_counts(&self, key: &[u64], counts: &[u32]) -> bool {
        self.columns.iter().zip(counts).all(|(column, &count)| column.count(key) == count)
    }

    pub fn cut(&self, key: &[u64]) -> Cut {
        let counts: Vec<_> = self.columns.iter().map(|column| column.count(key)).collect();
        let propositions = if counts.iter().all(|&count| count == 0) {
            self.trace.initial.clone()
        } else {
            let labels =
                self.columns.iter().map(|column| self.position(column, key).label).filter(|&label| label != NONE);
            labels.filter_map(|label| self.trace.event(label).propositions()).flatten().map(String::from).collect()
        };
        Cut { counts, propositions }
    }
}
