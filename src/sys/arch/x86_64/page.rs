//! Making a page equal to another, writing only where they differ.

use core::arch::x86_64::*;

use crate::sys::PAGE;
use crate::sys::global::Global;

/// A run changes a few small parts of a page, so blocks of this size are compared before any is copied.
const BLOCK: usize = 256;

static HAS_AVX2: Global<bool> = Global::new(false);

/// Only a worker calls this, since `cpuid` is slow in a virtual machine.
pub fn detect_page_features() {
    *HAS_AVX2.get() = has_avx2();
}

fn has_avx2() -> bool {
    const OSXSAVE: u32 = 1 << 27;
    const SSE_AND_AVX_STATE: u64 = 6;
    const AVX2: u32 = 1 << 5;
    // SAFETY: `xgetbv` exists where the first bit is set.
    __cpuid(1).ecx & OSXSAVE != 0 && unsafe { _xgetbv(0) } & SSE_AND_AVX_STATE == SSE_AND_AVX_STATE && __cpuid_count(7, 0).ebx & AVX2 != 0
}

/// Says whether anything differed.
///
/// # Safety
/// Both must be whole pages, and `page` must be writable where they differ.
#[inline]
pub unsafe fn restore_page(page: usize, original: usize) -> bool {
    // SAFETY: the caller's promise, and the processor has been asked.
    unsafe { if *HAS_AVX2.get() { restore_with_avx2(page, original) } else { restore_plainly(page, original) } }
}

unsafe fn restore_plainly(page: usize, original: usize) -> bool {
    let mut changed = false;
    for offset in (0..PAGE).step_by(8) {
        let (word, original) = ((page + offset) as *mut u64, (original + offset) as *const u64);
        // SAFETY: within the two pages.
        unsafe {
            if word.read_volatile() != *original {
                word.write_volatile(*original);
                changed = true;
            }
        }
    }
    changed
}

#[target_feature(enable = "avx2")]
unsafe fn restore_with_avx2(page: usize, original: usize) -> bool {
    const LANES: usize = BLOCK / size_of::<__m256i>();
    let mut changed = false;
    for offset in (0..PAGE).step_by(BLOCK) {
        let (block, original) = ((page + offset) as *mut __m256i, (original + offset) as *const __m256i);
        // SAFETY: within the two pages, and aligned.
        unsafe {
            let wanted: [__m256i; LANES] = core::array::from_fn(|lane| original.add(lane).read());
            let mut difference = _mm256_setzero_si256();
            for (lane, &wanted) in wanted.iter().enumerate() {
                difference = _mm256_or_si256(difference, _mm256_xor_si256(wanted, block.add(lane).read()));
            }
            if _mm256_testz_si256(difference, difference) == 0 {
                wanted.iter().enumerate().for_each(|(lane, &wanted)| block.add(lane).write_volatile(wanted));
                changed = true;
            }
        }
    }
    changed
}
