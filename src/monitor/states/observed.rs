//! The variables that make up the state.

use alloc::format;
use alloc::string::{String, ToString};
use alloc::vec::Vec;
use core::ops::Range;

use unthread_engine::model::event::text;
use unthread_engine::model::{Fingerprint, ThreadId};

use super::frame::Frame;
use super::identity;
use crate::cx::Cx;
use crate::sched::{entry, me, task};
use crate::sys::user::User;

/// A variable with more elements than this is shown an element at a time.
const SHOWN_WHOLE: usize = 8;
/// At most this many elements of one variable are shown at once.
const SHOWN_APART: usize = 12;

struct Variable {
    name: String,
    bytes: Range<usize>,
    /// The thread whose stack or TLS holds it.
    owner: Option<ThreadId>,
    frame: Option<Frame>,
    /// Tells it from other variables, but not from the same local of an interchangeable thread.
    key: Fingerprint,
    /// The value in the log.
    logged: Option<Vec<u8>>,
}

pub struct Observed {
    variables: Vec<Variable>,
    begun: bool,
}

impl Observed {
    pub const NEW: Observed = Observed { variables: Vec::new(), begun: false };
}

/// Whether the program has made its promise about the state.
#[inline]
pub fn has_begun(cx: &Cx) -> bool {
    cx.observed.begun
}

/// How far below the top of the thread's stack and TLS this address is, if it is there.
#[inline]
pub fn depth_in(cx: &Cx, thread: ThreadId, address: usize) -> Option<usize> {
    let frames = task::stack_bounds(cx, thread);
    let top = if cx.tasks[thread].stack.is_some() { cx.tasks[thread].descriptor.0 } else { frames.end };
    (frames.start..top).contains(&address).then(|| top - address)
}

/// The thread whose stack or TLS holds the address and the depth there, or else no thread and the address itself.
pub fn locate(cx: &Cx, address: usize) -> (Option<ThreadId>, usize) {
    let local = cx.model.threads.ids().find_map(|thread| Some((thread, depth_in(cx, thread, address)?)));
    local.map_or((None, address), |(thread, depth)| (Some(thread), depth))
}

pub fn add(cx: &mut Cx, name: &[u8], bytes: Range<usize>, frame: Option<Frame>) {
    cx.observed.begun = true;
    // A struct stays observed when its first member gets a name too.
    let is_replaced =
        |old: &Variable| old.bytes.start == bytes.start && (old.bytes.end <= bytes.end || old.name.as_bytes() == name);
    cx.observed.variables.retain(|old| !is_replaced(old));
    let (owner, place) = locate(cx, bytes.start);
    let key = Fingerprint::START.and_bytes(name).and(place as u64);
    let key = owner.map_or(key, |owner| key.and(identity::name_of(cx, owner)));
    cx.observed.variables.push(Variable {
        name: String::from_utf8_lossy(name).into(),
        bytes,
        owner,
        frame,
        key,
        logged: None,
    });
}

/// Says whether anything was observed there.
pub fn forget(cx: &mut Cx, address: usize) -> bool {
    cx.observed.variables.extract_if(.., |variable| variable.bytes.start == address).count() > 0
}

pub fn forget_within(cx: &mut Cx, block: &Range<usize>) {
    cx.observed.variables.retain(|variable| !block.contains(&variable.bytes.start));
}

pub fn ranges(cx: &Cx) -> impl Iterator<Item = Range<usize>> {
    cx.observed.variables.iter().map(|variable| variable.bytes.clone())
}

pub fn forget_locals(cx: &mut Cx) {
    cx.observed.variables.retain(|variable| variable.owner != Some(me()));
}

/// Forgets the running thread's locals in functions that have returned.
#[inline]
pub fn forget_dead_frames(cx: &mut Cx) {
    let (thread, top) = (Some(me()), entry().stack);
    let is_dead = |variable: &Variable| {
        variable.owner == thread
            && (variable.bytes.start < top || variable.frame.as_ref().is_some_and(Frame::has_ended))
    };
    // A signal handler may be on another stack.
    if cx.observed.variables.iter().any(is_dead) && task::running_stack().contains(&top) {
        cx.observed.variables.retain(|variable| !is_dead(variable));
    }
}

/// Tells `part` the owner and the hash of each variable.
#[inline]
pub fn identify(cx: &Cx, mut part: impl FnMut(Option<ThreadId>, Fingerprint)) {
    for variable in cx.observed.variables.iter() {
        part(variable.owner, variable.key.and_bytes(variable.value()));
    }
}

/// Each aligned word of each variable, with the variable's owner.
pub fn words(cx: &Cx) -> impl Iterator<Item = (Option<ThreadId>, u64)> {
    cx.observed.variables.iter().flat_map(|variable| {
        let unaligned = variable.bytes.start.next_multiple_of(size_of::<u64>()) - variable.bytes.start;
        let (words, _) = variable.value().get(unaligned..).unwrap_or_default().as_chunks();
        words.iter().map(|&word| (variable.owner, u64::from_le_bytes(word)))
    })
}

pub fn log_changes(cx: &mut Cx) {
    for variable in
        cx.observed.variables.iter_mut().filter(|variable| variable.logged.as_deref() != Some(variable.value()))
    {
        for line in variable.describe(variable.logged.as_deref()) {
            cx.model.threads.log.push_text(text::OBSERVED, me(), line.as_bytes());
        }
        variable.logged = Some(variable.value().into());
    }
}

/// Each value as `name = value`. A large variable's zeros are left out.
pub fn values(cx: &Cx) -> Vec<String> {
    let lines = cx.observed.variables.iter().flat_map(|variable| {
        let owner = variable.owner.filter(|&owner| owner != ThreadId::MAIN).map(|owner| cx.model.threads.path(owner));
        let suffix = owner.map_or_else(String::new, |path| format!(" in thread {path}"));
        variable.describe(None).into_iter().map(move |line| line + &suffix)
    });
    lines.collect()
}

impl Variable {
    #[inline]
    fn value(&self) -> &'static [u8] {
        // SAFETY: the program has given these bytes, which are forgotten when their memory ends.
        (unsafe { User::<u8>::at(self.bytes.start) }).bytes(self.bytes.len())
    }

    /// Types are unknown, so what is no integer counts as `int`s, or else as bytes.
    fn describe(&self, before: Option<&[u8]>) -> Vec<String> {
        let (name, value) = (&self.name, self.value());
        if matches!(value.len(), 1 | 2 | 4 | 8) {
            return Vec::from([format!("{name} = {}", number(value))]);
        }
        let width = if value.len().is_multiple_of(4) { 4 } else { 1 };
        let elements = value.chunks(width);
        if elements.len() <= SHOWN_WHOLE {
            return Vec::from([format!("{name} = {{{}}}", elements.map(number).collect::<Vec<_>>().join(", "))]);
        }
        let mut changed = elements.enumerate().filter(|&(index, element)| match before {
            Some(before) => before[index * width..][..width] != *element,
            None => element.iter().any(|&byte| byte != 0),
        });
        let show = |(index, element)| format!("{name}+{} = {}", index * width, number(element));
        let mut lines: Vec<String> = changed.by_ref().take(SHOWN_APART).map(show).collect();
        lines.extend(Some(changed.count()).filter(|&more| more > 0).map(|more| format!("{name}: {more} more parts")));
        lines
    }
}

/// A signed integer, in hexadecimal if it looks like an address or a mask.
fn number(bytes: &[u8]) -> String {
    let mut word = [0; 8];
    word[8 - bytes.len()..].copy_from_slice(bytes);
    let value = i64::from_le_bytes(word) >> (64 - 8 * bytes.len());
    if i32::try_from(value).is_ok() { value.to_string() } else { format!("{value:#x}") }
}
