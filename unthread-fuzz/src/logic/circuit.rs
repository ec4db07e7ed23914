//! Evaluates a formula in one cut.
//!
//! A cut's *inputs* are one bit for each proposition and one for each temporal
//! operator. The latter is the OR of what the predecessors *hand on*: for an `E`
//! operator that its operand held, and for an `A` operator that it failed.

use super::formula::{Formula, Node, Paths};

const MEMO_BITS: u32 = 8;

#[derive(Clone, Copy, Default)]
pub(super) struct Truth {
    pub formula: bool,
    /// The value of `Formula::sought`.
    pub sought: bool,
}

pub(super) struct Circuit<'a> {
    formula: &'a Formula,
    sought: Option<usize>,
    /// The length of a cut's inputs.
    pub words: usize,
    values: Vec<bool>,
    /// Inputs, what they hand on, and their truth. Most lattices have few distinct inputs.
    memo: Vec<Option<(u64, u64, Truth)>>,
}

pub(super) fn set_bit(words: &mut [u64], bit: usize) {
    words[bit / 64] |= 1 << (bit % 64);
}

fn bit(words: &[u64], bit: usize) -> bool {
    words[bit / 64] >> (bit % 64) & 1 == 1
}

fn temporal_nodes(formula: &Formula) -> impl Iterator<Item = (usize, Node)> {
    let nodes = formula.nodes.iter().copied().enumerate();
    nodes.filter(|(_, node)| matches!(node, Node::Yesterday(..) | Node::Since(..)))
}

impl<'a> Circuit<'a> {
    pub fn new(formula: &'a Formula) -> Self {
        let bits = formula.propositions.len() + temporal_nodes(formula).count();
        Self {
            formula,
            sought: formula.sought(),
            words: bits.div_ceil(64).max(1),
            values: vec![false; formula.nodes.len()],
            memo: vec![None; 1 << MEMO_BITS],
        }
    }

    /// `A(f S g)` needs a predecessor, so the initial cut acts as if it had one that failed.
    pub fn mark_initial(&self, inputs: &mut [u64]) {
        for (bit, (_, node)) in (self.formula.propositions.len()..).zip(temporal_nodes(self.formula)) {
            if matches!(node, Node::Since(Paths::All, ..)) {
                set_bit(inputs, bit);
            }
        }
    }

    /// Replaces a cut's inputs with what it hands on.
    #[inline]
    pub fn evaluate(&mut self, bits: &mut [u64]) -> Truth {
        let [inputs] = *bits else {
            return self.compute(bits);
        };
        let slot = (inputs.wrapping_mul(super::level::MIXER) >> (64 - MEMO_BITS)) as usize;
        if let Some((known, handed_on, truth)) = self.memo[slot]
            && known == inputs
        {
            bits[0] = handed_on;
            return truth;
        }
        let truth = self.compute(bits);
        self.memo[slot] = Some((inputs, bits[0], truth));
        truth
    }

    fn compute(&mut self, bits: &mut [u64]) -> Truth {
        let values = &mut self.values;
        let mut temporal_bits = self.formula.propositions.len()..;
        let mut before = |paths| temporal_bits.next().is_some_and(|at| bit(bits, at) == (paths == Paths::Some));
        for (index, &node) in self.formula.nodes.iter().enumerate() {
            values[index] = match node {
                Node::True => true,
                Node::Proposition(at) => bit(bits, at),
                Node::Not(operand) => !values[operand],
                Node::And(left, right) => values[left] & values[right],
                Node::Or(left, right) => values[left] | values[right],
                Node::Iff(left, right) => values[left] == values[right],
                Node::Yesterday(paths, _) => before(paths),
                Node::Since(paths, left, right) => values[right] | (values[left] & before(paths)),
            };
        }
        bits.fill(0);
        for (at, (index, node)) in (self.formula.propositions.len()..).zip(temporal_nodes(self.formula)) {
            let handed_on = match node {
                Node::Yesterday(paths, operand) => values[operand] == (paths == Paths::Some),
                _ => values[index] == matches!(node, Node::Since(Paths::Some, ..)),
            };
            if handed_on {
                set_bit(bits, at);
            }
        }
        Truth { formula: values[self.formula.root], sought: self.sought.is_some_and(|node| values[node]) }
    }
}
