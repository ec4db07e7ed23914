//! Races that are not reported. The user's patterns are names, so the command turns them into addresses for us.

use alloc::ffi::CString;
use alloc::format;
use alloc::vec::Vec;
use core::ffi::{CStr, c_int};
use core::ops::Range;

use unthread_engine::format::ending::Stop;
use unthread_engine::format::report::{Module, Report};
use unthread_engine::memory::stack_depot::{StackDepot, StackId};

use crate::cx::Cx;
use crate::sched::end;
use crate::sys::{environment, syscall};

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

/// Asks what the patterns name in those of `modules` that are new.
pub fn resolve(cx: &mut Cx, modules: &[Module]) {
    let Some(file) = environment::raw("UNTHREAD_SUPPRESSIONS") else { return };
    let suppressed = &mut *cx.suppressions;
    let new: Vec<_> = modules.iter().filter(|module| !suppressed.resolved.contains(&module.start)).collect();
    let paths: Vec<_> = new.iter().map(|module| CString::new(module.path.clone()).unwrap_or_default()).collect();
    let command = environment::raw("UNTHREAD_COMMAND").unwrap_or_else(|| {
        let message =
            "UNTHREAD_SUPPRESSIONS needs the command: use `unthread run`, or set UNTHREAD_COMMAND to its path";
        end::stop_at_start(Stop::Failure, Report::new(message))
    });
    let words = [command, c"suppressed", c"--", file].into_iter().chain(paths.iter().map(CString::as_c_str));
    let answer = output_of(words).unwrap_or_else(|| {
        end::stop_at_start(
            Stop::Io,
            Report::new(format!("{command:?} could not read UNTHREAD_SUPPRESSIONS, which is {file:?}")),
        )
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
