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

/// A bit for each block of a page that is all zeros, and so need not be read to be compared with.
#[derive(Clone, Copy, Default)]
pub struct ZeroBlocks(u16);

impl ZeroBlocks {
    pub fn of(page: &[u64; PAGE / 8]) -> ZeroBlocks {
        let is_zero = |block: &[u64]| block.iter().fold(0, |any, word| any | word) == 0;
        ZeroBlocks(page.chunks(BLOCK / 8).rfold(0, |bits, block| bits << 1 | u16::from(is_zero(block))))
    }

    pub fn are_all(self) -> bool {
        self.0 == u16::MAX
    }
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
    if *HAS_AVX2.get() { unsafe { with_avx2(work) } } else { work() }
}

/// Says whether anything differed.
///
/// # Safety
/// Both must be whole pages, `page` must be writable where they differ, and `zeros` must be the original's.
#[inline]
pub unsafe fn restore_page(page: usize, original: usize, zeros: ZeroBlocks) -> bool {
    // SAFETY: the caller's promise, and the processor has been asked.
    unsafe { if *HAS_AVX2.get() { restore_with_avx2(page, original, zeros) } else { restore_plainly(page, original) } }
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
unsafe fn restore_with_avx2(page: usize, original: usize, zeros: ZeroBlocks) -> bool {
    type Block = [__m256i; BLOCK / size_of::<__m256i>()];
    let restore = |offset: usize, wanted: Block| {
        let block = (page + offset) as *mut Block;
        // SAFETY: within the page, and aligned.
        let lanes = unsafe { block.read() }.into_iter().zip(wanted);
        let difference = lanes.fold(_mm256_setzero_si256(), |any, (is, was)| _mm256_or_si256(any, _mm256_xor_si256(is, was)));
        let differs = _mm256_testz_si256(difference, difference) == 0;
        if differs {
            // SAFETY: as above, and the caller's promise. Lane by lane, or it would become a call.
            (0..wanted.len()).for_each(|lane| unsafe { block.cast::<__m256i>().add(lane).write_volatile(wanted[lane]) });
        }
        differs
    };
    let mut changed = false;
    for index in 0..PAGE / BLOCK {
        let offset = index * BLOCK;
        changed |= if zeros.0 >> index & 1 != 0 {
            restore(offset, [_mm256_setzero_si256(); _])
        } else {
            // SAFETY: within the original, and aligned.
            restore(offset, unsafe { ((original + offset) as *const Block).read() })
        };
    }
    changed
}
