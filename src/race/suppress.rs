//! Races that are not reported. Patterns are names, which the library cannot look up, so it runs the command
//! to turn them into addresses.

use alloc::ffi::CString;
use alloc::format;
use alloc::vec::Vec;
use core::ffi::{CStr, c_int};
use core::ops::Range;

use unthread_engine::format::channel::Answers;
use unthread_engine::format::ending::Stop;
use unthread_engine::format::report::{Module, Report};
use unthread_engine::memory::stack_depot::{StackDepot, StackId};
use unthread_engine::mix;

use crate::cx::Cx;
use crate::sched::{call_out, channel, end};
use crate::sys::user::{Callback, User};
use crate::sys::{environment, modules, syscall};

pub struct Suppressed {
    /// Each is sorted: the addresses that count anywhere in a stack, and those that count only on top.
    ranges: [Vec<Range<u64>>; 2],
    /// Where each module that has been looked at starts.
    resolved: Vec<u64>,
}

impl Suppressed {
    pub const NEW: Suppressed = Suppressed { ranges: [Vec::new(), Vec::new()], resolved: Vec::new() };
}

pub fn any(cx: &Cx) -> bool {
    cx.suppressions.ranges.iter().any(|ranges| !ranges.is_empty())
}

/// Whether a pattern names the variable at `address`, or a frame of either access.
pub fn applies(cx: &Cx, stacks: &StackDepot, accesses: [StackId; 2], address: u64) -> bool {
    let contains = |ranges: &[Range<u64>], address| {
        ranges.get(ranges.partition_point(|range| range.end <= address)).is_some_and(|range| range.contains(&address))
    };
    let [anywhere, on_top] = &cx.suppressions.ranges;
    let is_named = |&stack_id: &StackId| {
        let calls = || stacks.stack(stack_id).map(|site| site.wrapping_sub(1));
        calls().any(|call| contains(anywhere, call)) || calls().take(1).any(|call| contains(on_top, call))
    };
    contains(anywhere, address) || accesses.iter().any(is_named)
}

/// Whether a default suppression names the innermost frame of either access.
/// Most programs never have a race, so the command is asked about one address at a time, when that address has one.
pub fn applies_by_default(stacks: &StackDepot, accesses: [StackId; 2]) -> bool {
    static WITHOUT_CHANNEL: Answers = Answers::new();
    let answers = channel::header().map_or(&WITHOUT_CHANNEL, |header| &header.default_suppressions);
    let mut calls = accesses.into_iter().filter_map(|stack_id| stacks.stack(stack_id).next()).map(|site| site - 1);
    calls.any(|call| answers.get_or_ask(mix(call, modules::fingerprint()), || ask_about(call).is_some()))
}

/// None unless the command says that `address` is suppressed.
fn ask_about(address: u64) -> Option<()> {
    let module = modules::list().into_iter().find(|module| (module.start..module.end).contains(&address))?;
    let (command, path) = (command()?, CString::new(module.path).ok()?);
    let at = option("--default-at=", format!("{}", address - module.bias).as_bytes());
    output_of([&*command, c"suppressed", &at, c"--", &path].into_iter()).filter(|ranges| !ranges.is_empty()).map(drop)
}

/// Asks what the patterns name in those of `modules` that are new.
pub fn resolve(cx: &mut Cx, modules: &[Module]) {
    let file = environment::raw("UNTHREAD_SUPPRESSIONS").map(|path| option("--file=", path.to_bytes()));
    let sources: Vec<_> = file.into_iter().chain(from_program(cx).map(|text| option("--text=", text))).collect();
    if sources.is_empty() {
        return;
    }
    let suppressed = &mut *cx.suppressions;
    let new: Vec<_> = modules.iter().filter(|module| !suppressed.resolved.contains(&module.start)).collect();
    let paths: Vec<_> = new.iter().map(|module| CString::new(module.path.clone()).unwrap_or_default()).collect();
    let command = command().unwrap_or_else(|| {
        let message = "suppressions need the command: use `unthread run`, or set UNTHREAD_COMMAND to its path";
        end::stop_at_start(Stop::Failure, Report::new(message))
    });
    let words = [&*command, c"suppressed"].into_iter().chain(sources.iter().map(CString::as_c_str));
    let words = words.chain([c"--"]).chain(paths.iter().map(CString::as_c_str));
    let answer = output_of(words).unwrap_or_else(|| {
        let sources = "UNTHREAD_SUPPRESSIONS and the program's `__tsan_default_suppressions`";
        end::stop_at_start(Stop::Io, Report::new(format!("{command:?} could not read the suppressions in {sources}")))
    });
    let numbers: Vec<_> = answer.as_chunks().0.iter().copied().map(u64::from_ne_bytes).collect();
    for &[index, start, end, on_top] in numbers.as_chunks().0 {
        if let Some(module) = new.get(index as usize) {
            let loaded = |address: u64| address.saturating_add(module.bias).clamp(module.start, module.end);
            suppressed.ranges[usize::from(on_top != 0)].push(loaded(start)..loaded(end));
        }
    }
    suppressed.ranges.iter_mut().for_each(|ranges| ranges.sort_unstable_by_key(|range| range.start));
    suppressed.resolved.extend(new.iter().map(|module| module.start));
}

fn option(name: &str, value: &[u8]) -> CString {
    CString::new([name.as_bytes(), value].concat()).unwrap_or_default()
}

/// What the program's `__tsan_default_suppressions` returns.
fn from_program(cx: &mut Cx) -> Option<&'static [u8]> {
    // SAFETY: the name is terminated, and whatever has it is a function of no arguments.
    let function =
        unsafe { Callback::at(libc::dlsym(libc::RTLD_DEFAULT, c"__tsan_default_suppressions".as_ptr()) as usize) };
    let text = if function.is_null() { 0 } else { super::unobserved(cx, |cx| call_out(cx, function, [])) };
    // SAFETY: the function returns a string that lasts, or null.
    Some(unsafe { User::<u8>::at(text) }).filter(|text| !text.is_null()).map(User::text).filter(|text| !text.is_empty())
}

/// The path of `unthread`. A program that runs by itself finds it from the library, in a checkout or an installed tree.
fn command() -> Option<CString> {
    environment::raw("UNTHREAD_COMMAND").map(CString::from).or_else(|| {
        let is_ours = |module: &Module| (module.start..module.end).contains(&(command as *const () as u64));
        let library = modules::list().into_iter().find(is_ours)?.path;
        let directory = &library[..library.iter().rposition(|&byte| byte == b'/')?];
        let mut paths = ["/unthread", "/../../bin/unthread"]
            .into_iter()
            .flat_map(|name| CString::new([directory, name.as_bytes()].concat()));
        // SAFETY: the path is terminated.
        paths.find(|path| unsafe { raw_syscall!(libc::SYS_access, path.as_ptr(), libc::X_OK) } == 0)
    })
}

/// Runs a command with no environment, and so not under control, and gives its output if it succeeds.
fn output_of<'word>(words: impl Iterator<Item = &'word CStr>) -> Option<Vec<u8>> {
    let arguments: Vec<_> = words.map(CStr::as_ptr).chain([core::ptr::null()]).collect();
    let mut ends: [c_int; 2] = [0; 2];
    // SAFETY: the kernel gets valid pointers, and the children only make system calls.
    let child = unsafe {
        syscall::check(raw_syscall!(libc::SYS_pipe2, ends.as_mut_ptr(), libc::O_CLOEXEC)).ok()?;
        // A child that does not exec can end with no signal, so the program never learns of either.
        let child = raw_syscall!(libc::SYS_clone, 0);
        if child == 0 {
            let grandchild = raw_syscall!(libc::SYS_clone, 0);
            if grandchild == 0 {
                raw_syscall!(libc::SYS_dup2, ends[1], 1);
                raw_syscall!(
                    libc::SYS_execve,
                    arguments[0],
                    arguments.as_ptr(),
                    &raw const arguments[arguments.len() - 1]
                );
                syscall::exit(1);
            }
            syscall::exit(u8::from(!succeeds(grandchild)));
        }
        child
    };
    syscall::close(ends[1]);
    let (mut output, mut buffer) = (Vec::new(), [0; 1024]);
    while let Ok(length @ 1..) = syscall::read(ends[0], &mut buffer) {
        output.extend_from_slice(&buffer[..length]);
    }
    syscall::close(ends[0]);
    succeeds(child).then_some(output)
}

/// Waits for a child. With SIGCHLD ignored its status is lost, and counts as good.
fn succeeds(child: isize) -> bool {
    let mut status: c_int = 0;
    // SAFETY: the kernel writes one `int`.
    let mut wait = || unsafe { raw_syscall!(libc::SYS_wait4, child, &raw mut status, libc::__WALL) };
    while child > 0 && wait() == syscall::failure(libc::EINTR) {}
    child > 0 && status == 0
}
