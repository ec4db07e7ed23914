//! Spots a thread that rereads the same values at the same places and changes nothing.

use smallvec::SmallVec;

use super::stack_depot::StackId;
use crate::model::Model;
use crate::model::event::flag;

/// The most reads that one round of a spin can have.
pub const LONGEST_ROUND: usize = 128;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Reading {
    pub stack_id: StackId,
    pub size: u8,
    pub address: u64,
    /// The value, or a hash of a wide one.
    pub value: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Novelty {
    New,
    /// The thread has read this before, and learnt and changed nothing since.
    Repeat,
    /// A repeat of the first read that ever repeated. That read marks the start of each round of the loop.
    Round,
}

/// One thread's reads since it last changed anything or saw anything change.
#[derive(Clone, Debug, Default)]
pub struct Spin {
    readings: SmallVec<[Reading; 4]>,
    /// The index of the reading that marks rounds.
    anchor: Option<u8>,
    /// Where the next read is likely to be found.
    cursor: u8,
}

impl Spin {
    #[inline]
    pub fn reset(&mut self) {
        self.readings.clear();
        self.anchor = None;
    }

    pub fn readings(&self) -> &[Reading] {
        &self.readings
    }

    #[inline(always)]
    pub fn read(&mut self, reading: Reading) -> Novelty {
        let is_same_read = |known: &Reading| known.stack_id == reading.stack_id && known.address == reading.address;
        let expected = Some(usize::from(self.cursor)).filter(|&at| self.readings.get(at).is_some_and(is_same_read));
        match expected.or_else(|| self.readings.iter().position(is_same_read)) {
            Some(at) if self.readings[at].value == reading.value => {
                self.cursor = at as u8 + 1;
                return if *self.anchor.get_or_insert(at as u8) == at as u8 { Novelty::Round } else { Novelty::Repeat };
            }
            None if self.readings.len() < LONGEST_ROUND => self.anchor = None,
            _ => self.reset(),
        }
        self.readings.push(reading);
        Novelty::New
    }
}

/// Like [`Model::mark_no_progress`], for a thread that may be computing between its reads, so that time must not race ahead.
pub fn mark_polling(model: &mut Model) {
    let me = model.threads.current();
    model.threads[me].no_progress = true;
    model.threads.log.flag_step(flag::NO_PROGRESS);
}
