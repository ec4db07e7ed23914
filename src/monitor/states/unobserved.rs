//! The words that belong to a state although the program has not observed them: atomic variables, and the words in
//! which synchronisation objects keep their kind and their mark of destruction.
//!
//! A word counts with the value that it had after the latest step that was seen to write it. It is not read again, since
//! its memory may be in other use by then.

use alloc::collections::BTreeMap;
use core::ops::Range;

use unthread_engine::model::{Fingerprint, ThreadId};
use unthread_engine::strategy::states::MAX_ATOMIC_GROWTH;

use super::frame::Frame;
use super::observed;
use crate::cx::Cx;
use crate::sched::{entry, me, task};
use crate::sys::arch;

#[derive(Default)]
struct Word {
    size: usize,
    /// The thread whose stack or TLS holds the word.
    owner: Option<ThreadId>,
    /// The address, or else the depth in the owner's stack.
    place: usize,
    /// The call whose local it is, if the owner has written it. What a later call leaves there must not be read.
    frame: Option<Frame>,
    value: [u64; 2],
    /// Whether the running step has written the word.
    is_written: bool,
    /// Whether the program has said that the word decides nothing.
    is_ignored: bool,
    /// The least and the greatest value in this run, and how often a value lay outside those before it.
    extremes: Option<([u64; 2], [u64; 2])>,
    growth: u32,
}

pub struct Unobserved {
    /// By address.
    words: BTreeMap<usize, Word>,
    /// Whether some word seems to count without end.
    pub has_counter: bool,
}

impl Unobserved {
    pub const NEW: Unobserved = Unobserved { words: BTreeMap::new(), has_counter: false };
}

fn word_at(cx: &mut Cx, address: usize) -> &mut Word {
    let known = cx.unobserved.words.get(&address).map(|word| (word.owner, word.place));
    let (owner, place) = known.unwrap_or_else(|| observed::locate(cx, address));
    cx.unobserved.words.entry(address).or_insert(Word { owner, place, ..Word::default() })
}

/// The running step writes a word of up to 16 bytes.
pub fn note_write(cx: &mut Cx, address: usize, size: usize) {
    if !observed::ranges(cx).any(|range| range.start <= address && address + size <= range.end) {
        let frame = Frame::holding(cx, address);
        let word = word_at(cx, address);
        (word.size, word.frame, word.is_written) = (size, frame.or(word.frame), !word.is_ignored);
    }
}

pub fn ignore(cx: &mut Cx, address: usize) {
    let word = word_at(cx, address);
    (word.is_written, word.is_ignored) = (false, true);
}

pub fn addresses(cx: &Cx) -> impl Iterator<Item = usize> {
    cx.unobserved.words.keys().copied()
}

pub fn forget_within(cx: &mut Cx, block: &Range<usize>) {
    cx.unobserved.words.retain(|address, _| !block.contains(address));
}

/// Reads the words that the step has written, and forgets those in frames that have ended.
#[inline]
pub fn note_step(cx: &mut Cx) {
    if !cx.unobserved.words.is_empty() {
        update(cx);
    }
}

#[inline(never)]
fn update(cx: &mut Cx) {
    let (top, has_finished) = (entry().stack, cx.model.threads[me()].finished);
    // A signal handler may be on another stack.
    let is_on_stack = task::running_stack().contains(&top);
    let Unobserved { words, has_counter } = &mut *cx.unobserved;
    words.retain(|&address, word| {
        let is_dead = || is_on_stack && (address < top || word.frame.as_ref().is_some_and(Frame::has_ended));
        if word.owner == Some(me()) && (has_finished || is_dead()) {
            return false;
        }
        let is_mapped = !core::mem::take(&mut word.is_written) || word.read(address).is_some();
        *has_counter |= word.growth > MAX_ATOMIC_GROWTH;
        is_mapped
    });
}

impl Word {
    fn read(&mut self, address: usize) -> Option<()> {
        let (address, size) = (address as u64, self.size as u64);
        let high = if size > 8 { arch::try_load(address + 8, size.min(16) - 8)? } else { 0 };
        self.value = [high, arch::try_load(address, size.min(8))?];
        let (least, greatest) = self.extremes.unwrap_or((self.value, self.value));
        self.growth += u32::from(!(least..=greatest).contains(&self.value));
        self.extremes = Some((least.min(self.value), greatest.max(self.value)));
        Some(())
    }
}

/// Tells `part` the owner and the hash of each word.
#[inline]
pub fn identify(cx: &Cx, mut part: impl FnMut(Option<ThreadId>, Fingerprint)) {
    for word in cx.unobserved.words.values().filter(|word| !word.is_ignored) {
        part(word.owner, Fingerprint::START.and(word.place as u64).and(word.value[0]).and(word.value[1]));
    }
}

/// Each value, in halves, with the word's owner.
pub fn words(cx: &Cx) -> impl Iterator<Item = (Option<ThreadId>, u64)> {
    let words = cx.unobserved.words.values().filter(|word| !word.is_ignored);
    words.flat_map(|word| word.value.map(|half| (word.owner, half)))
}
