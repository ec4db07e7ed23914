//! The bodies of the exports that instrumented code calls most often. Each tests a word and jumps, saving nothing.

/// Returns at once.
macro_rules! empty_shim {
    () => {
        core::arch::naked_asm!(".cfi_startproc", "ret", ".cfi_endproc")
    };
}
pub(crate) use empty_shim;

/// Goes on in `$target`, with the first argument and, as the second, where the return address is.
macro_rules! pass_return_slot_shim {
    ($target:path) => {
        core::arch::naked_asm!(".cfi_startproc", "mov rsi, rsp", "jmp {}", ".cfi_endproc", sym $target)
    };
}
pub(crate) use pass_return_slot_shim;

/// Counts an access down. While the count lasts it is [`pass_return_slot_shim`] to `$fast`, and then it jumps to `$slow`.
macro_rules! countdown_shim {
    ($fast:path, $slow:path) => {
        core::arch::naked_asm!(
            ".cfi_startproc",
            "mov rax, [rip + unthread_access@GOTTPOFF]",
            "sub qword ptr fs:[rax + {countdown}], 1",
            "js {slow}",
            "mov rsi, rsp",
            "jmp {fast}",
            ".cfi_endproc",
            countdown = const $crate::sys::arch::COUNTDOWN,
            slow = sym $slow,
            fast = sym $fast,
        )
    };
}
pub(crate) use countdown_shim;

/// Jumps to `$checked` if a condition holds, and otherwise to the address in the first word of `$next`.
/// While that word is zero, `$route`, a [`route_shim`](super::route_shim), is asked for the address.
macro_rules! forward_shim {
    // The condition is that one of three flags, each a byte, is set.
    ($checked:path, $next:path, $route:path, if $flag:path, or $other:path, or $third:path) => {
        $crate::sys::arch::forward_shim!(
            @after ["movzx r11d, byte ptr [rip + {flag}]", "or r11b, [rip + {other}]", "or r11b, [rip + {third}]", "jne {checked}"],
            $checked, $next, $route, flag = sym $flag, other = sym $other, third = sym $third
        )
    };
    ($checked:path, $next:path, $route:path, if $flag:path, or $other:path $(; before [$($first:literal),*], $($operand:tt)*)?) => {
        $crate::sys::arch::forward_shim!(
            @after [$($($first,)*)? "movzx r11d, byte ptr [rip + {flag}]", "or r11b, [rip + {other}]", "jne {checked}"],
            $checked, $next, $route, flag = sym $flag, other = sym $other $(, $($operand)*)?
        )
    };
    ($checked:path, $next:path, $route:path, if_called_from_instrumented_code_or $code:path $(; before [$($first:literal),*], $($operand:tt)*)?) => {
        $crate::sys::arch::forward_shim!(
            @after [
                $($($first,)*)?
                "mov r11, [rip + unthread_access@GOTTPOFF]", "cmp rsp, fs:[r11 + {caller}]", "je {checked}",
                // `code` is a start and a length.
                "mov r11, [rsp]", "sub r11, [rip + {code}]", "cmp r11, [rip + {code} + 8]", "jb {checked}"
            ],
            $checked, $next, $route, code = sym $code, caller = const $crate::sys::arch::CALLER $(, $($operand)*)?
        )
    };
    ($checked:path, $next:path, $route:path, if $flag:path) => {
        $crate::sys::arch::forward_shim!(
            @after ["cmp byte ptr [rip + {flag}], 0", "jne {checked}"], $checked, $next, $route, flag = sym $flag
        )
    };
    (@after [$($test:literal),*], $checked:path, $next:path, $route:path, $($operand:tt)*) => {
        core::arch::naked_asm!(
            ".cfi_startproc",
            $($test,)*
            "mov r11, [rip + {next}]",
            "test r11, r11",
            "jz 2f",
            "jmp r11",
            "2:",
            "lea r10, [rip + {next}]",
            "call {route}",
            "jmp r11",
            ".cfi_endproc",
            checked = sym $checked, next = sym $next, route = sym $route, $($operand)*
        )
    };
}
pub(crate) use forward_shim;

/// Takes the time that glibc needs for a large block off the running thread's `call_time_left`, if the caller is within
/// `$code`, a start and a length. Then goes on as `$shim`. `$size` are instructions that leave the block's size in r10.
macro_rules! timed_shim {
    ([$($size:literal),*], $code:path, $($shim:tt)*) => {
        $crate::sys::arch::forward_shim!(
            $($shim)*;
            before [
                $($size,)*
                // The unwinder clears smaller blocks, and only recorded runs call it.
                "shr r10, 10", "jz 3f",
                "mov r11, [rsp]", "sub r11, [rip + {timed}]", "cmp r11, [rip + {timed} + 8]", "jae 3f",
                "imul r10d, r10d, {time}", "mov r11, [rip + unthread_probe@GOTTPOFF]", "sub fs:[r11 + {left}], r10d",
                "3:"
            ],
            timed = sym $code,
            time = const 1024 / unthread_rewriter::BYTES_PER_NANOSECOND,
            left = const core::mem::offset_of!($crate::sys::arch::ProbeWords, call_time_left)
        )
    };
}
pub(crate) use timed_shim;
