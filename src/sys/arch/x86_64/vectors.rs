//! Vector instructions, where the processor has them.

use core::arch::x86_64::*;

use crate::sys::process_cell::ProcessCell;

static HAS_AVX2: ProcessCell<bool> = ProcessCell::new(false);

/// Only a worker calls this, since `cpuid` is slow in a virtual machine.
pub fn detect_vectors() {
    const OSXSAVE: u32 = 1 << 27;
    const SSE_AND_AVX_STATE: u64 = 6;
    const AVX2: u32 = 1 << 5;
    // SAFETY: `xgetbv` exists where the first bit is set.
    HAS_AVX2.set(
        __cpuid(1).ecx & OSXSAVE != 0
            && unsafe { _xgetbv(0) } & SSE_AND_AVX_STATE == SSE_AND_AVX_STATE
            && __cpuid_count(7, 0).ebx & AVX2 != 0,
    );
}

#[inline(always)]
pub(super) fn has_avx2() -> bool {
    HAS_AVX2.get()
}

/// A bit for each word in which two cache lines differ.
#[inline(always)]
pub fn differing_words(one: &[u32; 16], other: &[u32; 16]) -> u16 {
    // SAFETY: each load is of a quarter of an array, and every x86-64 has SSE2.
    unsafe {
        let load = |words: &[u32; 16], quarter| _mm_loadu_si128(words.as_ptr().cast::<__m128i>().add(quarter));
        let same = |quarter| _mm_cmpeq_epi32(load(one, quarter), load(other, quarter));
        let bytes = _mm_packs_epi16(_mm_packs_epi32(same(0), same(1)), _mm_packs_epi32(same(2), same(3)));
        !(_mm_movemask_epi8(bytes) as u16)
    }
}

/// Does `work` with the widest vectors there are, if it is marked `#[inline(always)]`.
#[inline(always)]
pub fn vectorised<R>(work: impl FnOnce() -> R) -> R {
    #[target_feature(enable = "avx2")]
    fn with_avx2<R>(work: impl FnOnce() -> R) -> R {
        work()
    }
    // SAFETY: the processor has been asked.
    if has_avx2() { unsafe { with_avx2(work) } } else { work() }
}
