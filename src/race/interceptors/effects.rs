//! What a call of a C function does to the program's memory, in terms of the call's arguments and result.

use alloc::ffi::CString;
use core::ffi::{CStr, c_int};
use core::sync::atomic::AtomicU8;

use unthread_engine::memory::cell::Kind;
use unthread_engine::memory::conversions::{self, Precision, Printed, Scanned, WIDE};

use crate::cx::Cx;
use crate::race::buffers::LONGEST;
use crate::race::unordered::{Use, Watcher};
use crate::race::{access, libc_locks, unordered};
use crate::sched::call_out;
use crate::sys::arch::{ThunkFrame, VaList};
use crate::sys::glibc;
use crate::sys::user::{self, Callback, User};

/// The position of an argument, from 0, or [`RESULT`].
type Index = u8;
pub const RESULT: Index = 6;

/// The effects of a row happen in order. A row with no [`Effect::Call`] ends with a jump to the function, which
/// suits a function of any signature, and one that looks at its caller's address. A null pointer has no effect.
#[derive(Clone, Copy)]
pub enum Effect {
    Read(Index, Size),
    Write(Index, Size),
    /// Writes a string into a buffer if the result is that buffer.
    WriteIfReturned(Index),
    /// Replaces an argument, for the effects that follow, with the pointer that it points to.
    Follow(Index),
    /// Reads two strings up to their first difference in any letter case, or up to the limit in an argument.
    CompareLetters(Option<Index>),
    /// The function is variadic. Its further arguments count as a `va_list` at this position.
    Variadic(Index),
    /// Reads a format of `printf`, and the strings in the `va_list` after it.
    Print(Index),
    /// Reads a format of `scanf`, and writes what the result says was assigned through the `va_list` after it.
    Scan(Index),
    /// Takes the lock of a `FILE`.
    Stream(Index),
    /// Takes the lock of `stdin`, or of `stdout`.
    Stdin,
    Stdout,
    /// Holds one of [`libc_locks`], also while it calls the program back.
    Lock(u64),
    /// Registers a handler, which a later holder of this lock calls.
    Register(u64),
    /// Uses state that glibc or the kernel keeps under a lock. The variable stands for that state. Like the next two,
    /// this concerns only a [`Watcher`].
    Locked(&'static AtomicU8, Kind),
    /// The same without a lock.
    Hidden(&'static AtomicU8, Kind),
    /// May write the object that an argument points to.
    MayWrite(Index),
    /// Calls the function, whose arguments and result are integers or pointers. The rest of the row needs success.
    Call(Success),
}

#[derive(Clone, Copy)]
pub enum Success {
    Always,
    /// An `int`.
    Zero,
    /// An `int`.
    NotNegative,
    /// A pointer, or a size that is -1 after a failure.
    Positive,
}

#[derive(Clone, Copy)]
pub enum Size {
    Bytes(usize),
    /// As many bytes as an argument or the result says.
    Length(Index),
    /// The same, for an `int`.
    IntLength(Index),
    /// As many bytes as the result says, but at most as many as an argument says.
    LengthUpTo(Index),
    /// As many bytes as the `socklen_t` says that an argument points to.
    LengthAt(Index),
    /// A count, and the size of each item.
    Array(Index, usize),
    /// The same, with the size in an argument.
    Items(Index, Index),
    /// A string with its terminator.
    Text,
    /// The same, but at most as many characters as an argument says.
    TextUpTo(Index),
    Wide,
    WideUpTo(Index),
    /// A string that goes to the kernel, and so may be a bad pointer.
    Path,
    /// As much as the result counts, and a terminator.
    Counted,
    /// Up to and including the byte that the result points to or, if the result is null, the whole string.
    UntilFound,
    /// Up to the byte that a second pointer, which an argument points to, points to. One byte if there is none.
    UntilEnd(Index),
}

/// The arguments of a call, and then its result.
#[derive(Clone, Copy)]
struct Words([usize; 7]);

impl Words {
    fn of(frame: &ThunkFrame) -> Words {
        let mut words = Words([0; 7]);
        words.0[..6].copy_from_slice(&frame.arguments);
        words
    }

    fn get(&self, index: Index) -> usize {
        self.0[usize::from(index)]
    }

    fn pointer<T>(&self, index: Index) -> User<T> {
        // SAFETY: the table says that the program passes, or that the function gives, such a pointer here.
        unsafe { User::at(self.get(index)) }
    }

    fn size(&self, index: Index, size: Size) -> usize {
        let start = self.pointer(index);
        match size {
            Size::Bytes(bytes) => bytes,
            Size::Length(length) => self.get(length),
            Size::IntLength(length) => (self.get(length) as c_int).max(0) as usize,
            Size::LengthUpTo(limit) => self.get(RESULT).min(self.get(limit)),
            Size::LengthAt(length) => self.pointer::<libc::socklen_t>(length).read_if_given().unwrap_or(0) as usize,
            Size::Array(count, bytes) => (self.get(count) as u32 as usize).saturating_mul(bytes),
            Size::Items(count, bytes) => self.get(count).saturating_mul(self.get(bytes)),
            Size::Text => text_size(start, 1, LONGEST),
            Size::TextUpTo(limit) => text_size(start, 1, self.get(limit)),
            Size::Wide => text_size(start, WIDE, LONGEST),
            Size::WideUpTo(limit) => text_size(start, WIDE, self.get(limit)),
            Size::Path => path_size(start),
            Size::Counted => self.get(RESULT) as u32 as usize + 1,
            Size::UntilFound if self.get(RESULT) == 0 => text_size(start, 1, LONGEST),
            Size::UntilFound => self.get(RESULT) - start.address() + 1,
            Size::UntilEnd(end) => self.pointer::<usize>(end).read_if_given().map_or(1, |end| end - start.address()),
        }
    }

    /// As much of a size as is known before the call, and without reading the buffer.
    fn least_size(&self, index: Index, size: Size) -> usize {
        use Size::*;
        match size {
            Length(RESULT) | IntLength(RESULT) | Array(RESULT, _) | Items(RESULT, _) | LengthAt(_) => 0,
            Bytes(_) | Length(_) | IntLength(_) | Array(..) | Items(..) => self.size(index, size),
            LengthUpTo(limit) | TextUpTo(limit) | WideUpTo(limit) => self.get(limit).min(1),
            Text | Wide | Path | Counted | UntilFound | UntilEnd(_) => 1,
        }
    }

    fn succeeded(&self, success: Success) -> bool {
        match success {
            Success::Always => true,
            Success::Zero => self.get(RESULT) as c_int == 0,
            Success::NotNegative => self.get(RESULT) as c_int >= 0,
            Success::Positive => self.get(RESULT) as isize > 0,
        }
    }
}

/// Tells `watcher` what the call is about to use.
pub fn announce(cx: &mut Cx, frame: &ThunkFrame, effects: &[Effect], watcher: &Watcher) {
    let (words, mut list) = (Words::of(frame), None);
    let mut announce = |address: usize, size: usize, kind, is_locked| {
        if address != 0 {
            (watcher.announce)(cx, Use { address: address as u64, size: size.min(LONGEST) as u64, kind, is_locked });
        }
    };
    let address = |state: &AtomicU8| core::ptr::from_ref(state) as usize;
    for &effect in effects {
        match effect {
            Effect::Read(index, size) => announce(words.get(index), words.least_size(index, size), Kind::Read, false),
            Effect::Write(index, size) => announce(words.get(index), words.least_size(index, size), Kind::Write, false),
            Effect::MayWrite(index) => announce(words.get(index), 1, Kind::Write, false),
            Effect::CompareLetters(limit) => {
                let size = limit.map_or(1, |limit| words.get(limit).min(1));
                [0, 1].into_iter().for_each(|side| announce(words.get(side), size, Kind::Read, false));
            }
            Effect::Variadic(index) => list = Some(frame.variadic(index.into())),
            Effect::Print(format) if words.get(format) != 0 => {
                let list = list.unwrap_or_else(|| words.pointer(format + 1).read());
                printed(words.pointer(format), list, |start, _, most, kind| {
                    announce(start.address(), most.min(1), kind, false)
                });
            }
            // The order of lines on the standard streams is no reason to switch threads.
            Effect::Stream(index) if !glibc::standard_streams()[1..].contains(&words.get(index)) => {
                announce(words.get(index), 1, Kind::Write, true)
            }
            Effect::Locked(state, kind) => announce(address(state), 1, kind, true),
            Effect::Hidden(state, kind) => announce(address(state), 1, kind, false),
            Effect::Follow(_) => break,
            _ => {}
        }
    }
}

/// Gives the call's result if the call has been made.
pub fn apply(cx: &mut Cx, frame: &ThunkFrame, effects: &[Effect], function: Callback) -> Option<usize> {
    let mut words = Words::of(frame);
    let (mut arguments, mut result) = (frame.arguments, None);
    // The function uses up the list that it is given, so the effects after the call need a copy.
    let (mut passed, mut kept) = (None, None);
    for &effect in effects {
        match effect {
            Effect::Read(index, _) | Effect::Write(index, _) | Effect::Follow(index) if words.get(index) == 0 => {}
            Effect::Read(index, size) => check(cx, words.get(index) as u64, words.size(index, size), Kind::Read),
            Effect::Write(index, size) => check(cx, words.get(index) as u64, words.size(index, size), Kind::Write),
            Effect::WriteIfReturned(index) if words.get(index) != words.get(RESULT) => {}
            Effect::WriteIfReturned(index) => {
                check(cx, words.get(index) as u64, words.size(index, Size::Text), Kind::Write)
            }
            Effect::Follow(index) => words.0[usize::from(index)] = words.pointer(index).read(),
            Effect::CompareLetters(limit) => compare_letters(cx, &words, limit.map_or(LONGEST, |it| words.get(it))),
            Effect::Variadic(index) => {
                arguments[usize::from(index)] =
                    core::ptr::from_mut(passed.insert(frame.variadic(index.into()))) as usize;
                words.0[usize::from(index)] = arguments[usize::from(index)];
            }
            Effect::Print(format) | Effect::Scan(format) if words.get(format) == 0 => {}
            Effect::Print(format) => print(cx, words.pointer(format), words.pointer(format + 1).read()),
            Effect::Scan(format) => scan(cx, words.pointer(format), kept?, words.get(RESULT) as c_int),
            // No step shows these locks to a search of schedules, so they must not hide the accesses around them.
            Effect::Stream(_) | Effect::Stdin | Effect::Stdout | Effect::Lock(_) | Effect::Register(_)
                if unordered::buffer_watcher().is_some() => {}
            Effect::Hidden(..) | Effect::MayWrite(_) if unordered::buffer_watcher().is_none() => {}
            Effect::Hidden(state, kind) => check(cx, core::ptr::from_ref(state) as u64, 1, kind),
            Effect::MayWrite(index) => {
                check(cx, words.get(index) as u64, usize::from(words.get(index) != 0), Kind::Write)
            }
            Effect::Locked(..) => {}
            Effect::Stream(index) => libc_locks::hold_stream(cx, words.get(index)),
            Effect::Stdin => libc_locks::hold_stream(cx, glibc::standard_streams()[0]),
            Effect::Stdout => libc_locks::hold_stream(cx, glibc::standard_streams()[1]),
            Effect::Lock(lock) => libc_locks::hold(cx, lock),
            Effect::Register(lock) => libc_locks::release(cx, lock),
            Effect::Call(success) => {
                if let Some(&Effect::Scan(format)) = effects.last() {
                    kept = Some(words.pointer(format + 1).read());
                }
                words.0[usize::from(RESULT)] = *result.insert(call_out(cx, function, arguments));
                if !words.succeeded(success) {
                    break;
                }
            }
        }
    }
    result
}

/// The name of the function to call for a variadic one: `__isoc99_vsscanf` for `__isoc99_sscanf`.
pub fn va_list_form(name: &CStr, effects: &[Effect]) -> Option<CString> {
    effects.iter().find(|effect| matches!(effect, Effect::Variadic(_)))?;
    let name = name.to_bytes();
    let prefix = ["__isoc99_", "__isoc23_", "__", ""].into_iter().find(|prefix| name.starts_with(prefix.as_bytes()))?;
    CString::new([prefix.as_bytes(), b"v", &name[prefix.len()..]].concat()).ok()
}

fn check(cx: &mut Cx, address: u64, size: usize, kind: Kind) {
    let check = unordered::buffer_watcher().map_or(access::in_library_call as _, |watcher| watcher.record);
    check(cx, address, size.min(LONGEST) as u64, kind);
}

/// The bytes of a string with its terminator, or of its first `limit` characters.
fn text_size(start: User<u8>, unit: usize, limit: usize) -> usize {
    let is_end = |&index: &usize| match unit {
        1 => start.field::<u8>(index).read() == 0,
        _ => start.field::<u32>(index * WIDE).read() == 0,
    };
    let limit = limit.min(LONGEST);
    (0..limit).find(is_end).map_or(limit, |end| end + 1) * unit
}

/// Zero for a path that the kernel refuses as unreadable or too long.
fn path_size(start: User<u8>) -> usize {
    let bytes = (0..libc::PATH_MAX as usize).map(|at| start.field::<u8>(at));
    let mut readable = bytes.take_while(|byte| user::is_readable(byte.address(), 1));
    readable.position(|byte| byte.read() == 0).map_or(0, |end| end + 1)
}

fn compare_letters(cx: &mut Cx, words: &Words, limit: usize) {
    let letter = |side, at| words.pointer::<u8>(side).field::<u8>(at).read().to_ascii_lowercase();
    let size = (0..limit).find(|&at| letter(0, at) != letter(1, at) || letter(0, at) == 0).map_or(limit, |end| end + 1);
    [0, 1].into_iter().for_each(|side| check(cx, words.get(side) as u64, size, Kind::Read));
}

fn next_pointer(list: &mut VaList) -> User<u8> {
    // SAFETY: the call is under way, and its format says that it has this argument.
    unsafe { User::at(list.word()) }
}

fn print(cx: &mut Cx, format: User<u8>, list: VaList) {
    check(cx, format.key(), format.text().len() + 1, Kind::Read);
    printed(format, list, |start, unit, most, kind| {
        check(cx, start.key(), if kind == Kind::Read { text_size(start, unit, most) } else { most }, kind);
    });
}

/// Gives `visit` each string and count of a `printf`: its start, the size of its units, and the most units that are used.
fn printed(format: User<u8>, mut list: VaList, mut visit: impl FnMut(User<u8>, usize, usize, Kind)) {
    let mut latest_integer = 0;
    for argument in conversions::printed(format.text()) {
        match argument {
            Printed::Integer => latest_integer = next_pointer(&mut list).address() as c_int,
            Printed::Double => list.skip_double(),
            Printed::LongDouble => list.skip_long_double(),
            Printed::Count(size) => visit(next_pointer(&mut list), 1, size, Kind::Write),
            Printed::Text { unit, precision } => {
                let limit = match precision {
                    Precision::None => LONGEST,
                    Precision::Fixed(limit) => limit,
                    Precision::Argument => usize::try_from(latest_integer).unwrap_or(LONGEST),
                };
                // The precision counts bytes of output, of which a wide character may make several.
                if let Some(text) = Some(next_pointer(&mut list)).filter(|text| !text.is_null()) {
                    visit(text, unit, limit / unit, Kind::Read);
                }
            }
        }
    }
}

fn scan(cx: &mut Cx, format: User<u8>, mut list: VaList, mut assigned: c_int) {
    check(cx, format.key(), format.text().len() + 1, Kind::Read);
    for argument in conversions::scanned(format.text()) {
        // The scan may have failed before a `%n` that follows the last assignment.
        if assigned <= 0 {
            break;
        }
        let target = next_pointer(&mut list);
        let size = match argument {
            Scanned::Bytes(size) | Scanned::Count(size) => size,
            Scanned::Text { unit } => text_size(target, unit, LONGEST),
        };
        assigned -= c_int::from(!matches!(argument, Scanned::Count(_)));
        check(cx, target.key(), size, Kind::Write);
    }
}
