//! The functions that start, replace and wait for processes.

use alloc::vec::Vec;
use core::ffi::c_int;

use libc::{AT_EMPTY_PATH, SYS_execve, SYS_execveat, SYS_vfork, SYS_wait4, SYS_waitid};
use unthread_engine::model::OpKind;

use super::export::system_call;
use super::io::system_calls;
use crate::cx::Cx;
use crate::runtime::process::{self, birth, exec};
use crate::sched::{call_out, entry, op, step};
use crate::signal;
use crate::sys::dispatch;
use crate::sys::user::{Callback, User};

unsafe extern "C" {
    static mut environ: usize;
}

fn environment() -> User<usize> {
    // SAFETY: it is glibc's variable.
    unsafe { User::at(&raw mut environ as usize) }
}

system_calls! {
    wait(status) => SYS_wait4(-1isize, status);
    waitpid(pid, status, options) => SYS_wait4(pid, status, options);
    wait3(status, options, usage) => SYS_wait4(-1isize, status, options, usage);
    wait4(pid, status, options, usage) => SYS_wait4(pid, status, options, usage);
    waitid(kind, id, info, options) => SYS_waitid(kind, id, info, options);

    execve(path, arguments, variables) => SYS_execve(path, arguments, variables);
    execv(path, arguments) => SYS_execve(path, arguments, environment().read());
    execveat(directory, path, arguments, variables, flags) => SYS_execveat(directory, path, arguments, variables, flags);
    fexecve(fd, arguments, variables) => SYS_execveat(fd, c"".as_ptr(), arguments, variables, AT_EMPTY_PATH);
}

/// Executes a program that glibc looks for in `PATH`.
fn search(cx: &mut Cx, file: usize, arguments: usize, variables: usize) -> isize {
    process::point(cx);
    let function = real!(execvpe);
    let execute = |cx: &mut Cx, variables| call_out(cx, function, [file, arguments, variables]) as c_int as isize;
    if dispatch::is_trapping() { execute(cx, variables) } else { exec::replace(cx, variables, execute) }
}

/// The arguments of `execl` and its like, up to the null and with it, and the word that follows if `has_more`.
fn listed(in_registers: [usize; 5], has_more: bool) -> (Vec<usize>, usize) {
    // SAFETY: the list ends with a null, and the caller reads at most the word after that.
    let on_stack = (0..).map(|index| unsafe { entry().stack_argument(index) });
    let mut words = in_registers.into_iter().chain(on_stack);
    let arguments = words.by_ref().take_while(|&word| word != 0).chain([0]).collect();
    (arguments, if has_more { words.next().unwrap_or(0) } else { environment().read() })
}

/// Calls `spawn`, which has glibc start a program in a child, with the environment to give that.
fn spawning(cx: &mut Cx, variables: usize, spawn: impl FnOnce(&mut Cx, usize) -> usize) -> usize {
    if dispatch::is_trapping() {
        return spawn(cx, variables);
    }
    exec::with_environment(variables, &birth::next_path(), None, |variables| {
        birth::born(cx, None);
        signal::before_exec(cx);
        let result = spawn(cx, variables);
        signal::after_failed_exec(cx);
        result
    })
}

/// For `system` and `popen`, which take the environment from `environ`.
fn through_shell<const N: usize>(cx: &mut Cx, function: Callback, arguments: [usize; N]) -> usize {
    let own = environment().read();
    spawning(cx, own, |cx, variables| {
        environment().write(variables);
        let result = call_out(cx, function, arguments);
        if variables != own {
            environment().write(own);
        }
        result
    })
}

fn spawn(cx: &mut Cx, function: Callback, [pid, path, actions, attributes, arguments, variables]: [usize; 6]) -> c_int {
    process::point(cx);
    spawning(cx, variables, |cx, variables| {
        call_out(cx, function, [pid, path, actions, attributes, arguments, variables])
    }) as c_int
}

export! {
    |cx|
    fn fork | __fork() -> c_int {
        process::point(cx);
        call_out(cx, real!(fork), []) as c_int
    }

    /// What `pthread_atfork` calls.
    fn __register_atfork(before: usize, in_parent: usize, in_child: usize, library: usize) -> c_int {
        if step::needs_point(cx) {
            process::point(cx);
        }
        call_out(cx, real!(__register_atfork), [before, in_parent, in_child, library]) as c_int
    }

    fn vfork | __vfork() -> isize {
        system_call(cx, SYS_vfork, [])
    }

    fn execvp(file: usize, arguments: usize) -> isize {
        search(cx, file, arguments, environment().read())
    }

    fn execvpe(file: usize, arguments: usize, variables: usize) -> isize {
        search(cx, file, arguments, variables)
    }

    fn execl(path: usize, a: usize, b: usize, c: usize, d: usize, e: usize) -> isize {
        let (arguments, variables) = listed([a, b, c, d, e], false);
        system_call(cx, SYS_execve, [path, arguments.as_ptr() as usize, variables])
    }

    fn execle(path: usize, a: usize, b: usize, c: usize, d: usize, e: usize) -> isize {
        let (arguments, variables) = listed([a, b, c, d, e], true);
        system_call(cx, SYS_execve, [path, arguments.as_ptr() as usize, variables])
    }

    fn execlp(file: usize, a: usize, b: usize, c: usize, d: usize, e: usize) -> isize {
        let (arguments, variables) = listed([a, b, c, d, e], false);
        search(cx, file, arguments.as_ptr() as usize, variables)
    }

    fn posix_spawn(pid: usize, path: usize, actions: usize, attributes: usize, arguments: usize, variables: usize) -> c_int {
        spawn(cx, real!(posix_spawn), [pid, path, actions, attributes, arguments, variables])
    }

    fn posix_spawnp(pid: usize, file: usize, actions: usize, attributes: usize, arguments: usize, variables: usize) -> c_int {
        spawn(cx, real!(posix_spawnp), [pid, file, actions, attributes, arguments, variables])
    }

    fn system(line: usize) -> c_int {
        step::cancellation_point(cx, op(OpKind::Fork, 0));
        through_shell(cx, real!(system), [line]) as c_int
    }

    fn popen(line: usize, mode: usize) -> usize {
        process::point(cx);
        through_shell(cx, real!(popen), [line, mode])
    }
}
