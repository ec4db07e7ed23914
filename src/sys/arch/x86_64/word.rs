//! The processor's own atomic instructions, at each width.

use core::arch::asm;
use core::sync::atomic::{AtomicU8, AtomicU16, AtomicU32, AtomicU64, Ordering};

use crate::sys::user::User;

/// An integer that the program accesses atomically.
pub trait Word: Copy + Eq + Into<u128> {
    fn truncate(value: u128) -> Self;
    fn load(at: User<Self>) -> Self;
    /// Gives what was there.
    fn compare_exchange(at: User<Self>, expected: Self, new: Self) -> Self;
}

macro_rules! words {
    ($($word:ident $atomic:ident)*) => {$(
        impl Word for $word {
            #[inline]
            fn truncate(value: u128) -> $word {
                value as $word
            }

            #[inline]
            fn load(at: User<$word>) -> $word {
                // SAFETY: the program has asked for an atomic access here.
                (unsafe { $atomic::from_ptr(at.as_ptr()) }).load(Ordering::SeqCst)
            }

            #[inline]
            fn compare_exchange(at: User<$word>, expected: $word, new: $word) -> $word {
                // SAFETY: as in `load`.
                let word = unsafe { $atomic::from_ptr(at.as_ptr()) };
                word.compare_exchange(expected, new, Ordering::SeqCst, Ordering::SeqCst).unwrap_or_else(|found| found)
            }
        }
    )*};
}
words!(u8 AtomicU8 u16 AtomicU16 u32 AtomicU32 u64 AtomicU64);

impl Word for u128 {
    fn truncate(value: u128) -> u128 {
        value
    }

    fn load(at: User<u128>) -> u128 {
        let value: core::arch::x86_64::__m128i;
        // SAFETY: the program has asked for an atomic access here, and the two types are 16 plain bytes.
        unsafe {
            asm!("movdqu {}, [{}]", out(xmm_reg) value, in(reg) at.as_ptr(), options(nostack, preserves_flags));
            core::mem::transmute::<core::arch::x86_64::__m128i, u128>(value)
        }
    }

    fn compare_exchange(at: User<u128>, expected: u128, new: u128) -> u128 {
        let (mut low, mut high) = (expected as u64, (expected >> 64) as u64);
        // SAFETY: the program has asked for an atomic access here; rbx, which Rust reserves, is put back.
        unsafe {
            asm!(
                "xchg rsi, rbx", "lock cmpxchg16b [rdi]", "mov rbx, rsi",
                in("rdi") at.as_ptr(), inout("rsi") new as u64 => _, in("rcx") (new >> 64) as u64,
                inout("rax") low, inout("rdx") high, options(nostack),
            );
        }
        u128::from(high) << 64 | u128::from(low)
    }
}
